/* Parses user-supplied key lists, in the formats that docs/http.md describes. */
#pragma once

#include "export/document/value/key_list_items.h"

constexpr size_t MAX_KEY_LIST_SIZE = 64 * MIB;

/* Both add the canonical form of each key to `list`, and record each invalid item there, so call
 * key_list_check after the last input. They fail with ERROR_TOO_LARGE, or with ERROR_USAGE if parsing cannot
 * continue. */
[[nodiscard]] bool key_list_parse(const Key *key, Bytes text, KeyList *list, GError **error);

/* Each of `arguments` is exactly one key or, for a numeric key, a list without a heading. */
[[nodiscard]] bool key_list_parse_arguments(const Key *key, char *const *arguments, size_t argument_count,
                                            KeyList *list, GError **error);
