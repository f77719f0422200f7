#pragma once

#include "export/document/build/builder.h"

/* Builds the current documents of `keys` in a new snapshot, and appends them to `text`. `documents`
 * receives one entry per key, in order, that points into `text`; its data is null if no document exists. */
[[nodiscard]] bool fetch_documents(const BoundDefinition *definition, Connection *connection,
                                   const ByteSet *keys, Buffer *text, Bytes *documents, GError **error);
