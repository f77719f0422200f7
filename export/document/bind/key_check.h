#pragma once

#include "export/document/bind/definition.h"

/* Queries whether the key is unique, never null and unchanged by a UTF-8 round trip, unless the schema
 * guarantees it. Key ranges would otherwise silently skip or repeat rows. A violation is an ERROR_FAILED. */
[[nodiscard]] bool key_check(const BoundDefinition *definition, Connection *connection, GError **error);
