/* The `read` operation of the file transport. */
#pragma once

#include "export/transport/message/read_request.h"

/* Feed files contain no refs, so the resolver is unused. */
[[nodiscard]] bool feed_read_files(const FeedReadRequest *request, RefResolver *, GError **error);
