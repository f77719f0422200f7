/* Decodes the rows of an event against a table that is generated to match its table map. */
#pragma once

#include "db/binlog/event.h"

/* Checks each cell's text, and appends it to `trace`. Returns false if the rows are corrupt. */
[[nodiscard]] bool check_rows(const Event *event, Buffer *trace, GError **error);
