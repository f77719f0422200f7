/* Encodes column values, in the server's text format, as JSON. */
#pragma once

#include "db/connection.h"

/* `value` is not NULL. */
typedef void (*Encoder)(Buffer *out, Bytes value);

/* AS_HMAC has no Encoder; see hmac.h. */
Encoder value_get_encoder(ValueType type, Conversion conversion);

/* Returns the text of `value` that `as: string` quotes, but with invalid UTF-8 unchanged. The result is
 * `value`, or the new content of `scratch`. */
Bytes value_get_text(ValueType type, Bytes value, Buffer *scratch);

bool value_accepts_raw_float(Encoder encode);

/* Returns the SQL that selects `expression` as exact, canonical text. */
const char *value_get_select_expression(Arena *arena, const char *expression, ValueFormat format);

static inline void value_append(Buffer *out, Encoder encode, Bytes value) {
    if (value.data)
        encode(out, value);
    else
        buffer_append(out, BYTES("null"));
}

/* Appends a loosely formatted number (` +007.`) as JSON. If `text` is invalid, appends nothing and returns
 * false. */
bool value_append_number(Buffer *out, Bytes text);

/* Parses 32 hex digits, with or without dashes, into `uuid`. */
bool value_parse_uuid(Bytes text, char uuid[16]);

/* Appends the bytes that the hex string `text` encodes. Returns false if `text` is invalid. */
bool value_append_decoded_hex(Buffer *out, Bytes text);
