/* The server does not log rows changed by a foreign key's ON DELETE or ON UPDATE action, so the tables
 * that start such a cascade are watched instead, transitively. */
#pragma once

#include "export/feed/trace/model.h"

/* Adds watches and stages for cascades. `trace` must already have those of its nodes. */
[[nodiscard]] bool cascades_add(Trace *trace, Connection *connection, GError **error);
