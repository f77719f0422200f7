/* A document's key has two forms: the tuple of its columns, for SQL, and the user-visible text. */
#pragma once

#include "db/schema.h"
#include "export/document/value/tuple.h"

typedef struct {
    GPtrArray *columns;
    const char **field_names;
    Conversion *conversions;
} Key;

/* In a tuple, a value of a legacy character set that does not round-trip through Unicode is its text, this
 * marker, and its stored bytes in hex. The marker has a lone surrogate, so it fails key_check_text. */
#define KEY_LEGACY_MARKER                                                                                    \
    "\xED\xBF\xBF"                                                                                           \
    "0x"

/* Removes the marker and the hex digits from `*value`, and returns the digits; null data if it has none. */
Bytes key_split_legacy_value(const Column *column, Bytes *value);

/* Appends the key as text: its field without quotes, or a JSON array of its fields. Distinct tuples have
 * distinct texts: bytes that Unicode cannot represent are copied, and fail key_check_text. */
void key_append_text(const Key *key, Bytes tuple, Buffer *text);

/* Whether the key's text is a JSON value as it is: a number, or the array of a composite key. */
bool key_is_json(const Key *key);

/* Whether the key's text contains bytes of its columns, so that key_check_text can fail. */
bool key_has_text_column(const Key *key);

/* Fails with ERROR_DOCUMENT unless the key text `text` is valid UTF-8, and can therefore be published. */
[[nodiscard]] bool key_check_text(Bytes text, GError **error);

/* Whether the key text `text` passes key_check_text, and the server can look it up. */
bool key_is_representable(const Key *key, Bytes text);

/* Appends the tuple that `text` denotes. Fails with ERROR_USAGE if `text` is invalid for the key's types. */
[[nodiscard]] bool key_parse(const Key *key, Bytes text, Buffer *tuple, GError **error);

/* Appends the canonical form of `text`: `007` becomes `7`. Fails like key_parse, also if the result
 * would fail key_check_text. */
[[nodiscard]] bool key_normalize(const Key *key, Bytes text, Buffer *normalized, GError **error);
