/* Parses JSON numbers and dates into binary values. Each function returns the length of the token that `text`
 * starts with, or 0 if that is not a value of the type. */
#pragma once

#include "export/document/value/schema_tree.h"

/* `*bits` is in two's complement. */
size_t scalar_parse_integer(Bytes text, const SchemaNode *type, uint64_t *bits);

/* `*unscaled_value` is the number multiplied by ten to the power of the type's scale. */
size_t scalar_parse_decimal(Bytes text, const SchemaNode *type, __int128 *unscaled_value);

/* Both round to the nearest value, and reject a number that overflows. */
size_t scalar_parse_double(Bytes text, double *value);
size_t scalar_parse_float(Bytes text, float *value);

/* `*value` counts from 1970 in the proleptic Gregorian calendar: days for SCHEMA_DATE, and microseconds for
 * SCHEMA_DATETIME and SCHEMA_TIMESTAMP. `*is_valid` is false for a day that the calendar lacks. */
size_t scalar_parse_date(Bytes text, SchemaKind kind, int64_t *value, bool *is_valid);
