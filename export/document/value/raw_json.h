/* Reads and writes JSON text without building a tree. */
#pragma once

#include "base/buffer.h"

/* Appends `utf8` as a JSON string. Each surrogate, which the server permits, becomes U+FFFD. Pairs are not
 * joined, so that a stored key with a pair remains distinct from the key with the decoded character. */
void raw_json_append_string(Buffer *out, Bytes utf8);

/* Like raw_json_append_string for a column value: a surrogate pair becomes its character. */
void raw_json_append_text(Buffer *out, Bytes utf8);

/* Like raw_json_append_string, but copies surrogates, so the result may be invalid UTF-8. */
void raw_json_append_lossless(Buffer *out, Bytes utf8);

/* Appends `json` without white space. If it is invalid, appends nothing and returns false. */
bool raw_json_append_compact(Buffer *out, Bytes json);

/* Appends compact, valid `json` with indentation. Numbers and strings are copied verbatim. */
void raw_json_append_pretty(Buffer *out, Bytes json);

/* The length of the JSON number that `text` starts with, or 0. */
size_t raw_json_scan_number(Bytes text);

/* The length of the valid string that `text` starts with, with its quotes, or 0. */
size_t raw_json_scan_string(Bytes text, bool *has_escapes);

/* The length of the valid string, number or literal that `text` starts with, or 0. */
size_t raw_json_scan_scalar(Bytes text);

/* The length of the compact value that `text` starts with, or 0 if it is truncated. Within an object or
 * array, only strings and the nesting depth are checked. Implemented in value_scan.c. */
size_t raw_json_scan_value(Bytes text);

/* Appends a valid scalar as plain text: a string is unquoted and unescaped. */
void raw_json_append_unquoted(Buffer *out, Bytes scalar);

/* Sets `*element` to the next element of a compact, valid array. `*remaining` starts as the entire array. */
bool raw_json_next_element(Bytes *remaining, Bytes *element);
