/* Formats binlog numbers and times as the server does. `raw` must have the size specified by the column's
 * metadata. */
#pragma once

#include "db/binlog/layout.h"

/* Appends `value`, zero-padded to `width`, which is 1 to 20. */
void digits_append(Buffer *text, uint64_t value, size_t width);

void digits_append_integer(Buffer *text, Bytes raw, bool is_unsigned);

/* Return false if `raw` is not a valid encoding. */
bool digits_append_decimal(Buffer *text, const LoggedColumn *column, Bytes raw);
bool digits_append_temporal(Buffer *text, const LoggedColumn *column, Bytes raw);
