/* Validates the items of a key list, and collects its keys and its errors. */
#pragma once

#include "base/byte_set.h"
#include "export/document/value/key.h"

constexpr int MAX_LISTED_KEY_COUNT = 1'000'000;
constexpr size_t MAX_LISTED_KEY_SIZE = 64 * KIB;

/* A zero-initialized KeyList is empty. */
typedef struct {
    ByteSet keys;
    char *skipped_heading; /* null if there was none */
    Buffer error_text;
    unsigned error_count;
    bool is_key_type_reported, has_ambiguous_item;
} KeyList;

void key_list_clear(KeyList *list);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(KeyList, key_list_clear)

/* Fails with ERROR_USAGE, naming each invalid item, if `list` has any. */
[[nodiscard]] bool key_list_check(const KeyList *list, GError **error);

typedef struct {
    const Key *key;
    KeyList *list;
    Bytes input;
    const char
        *position; /* of the current item in `input`, for its line number; null if there are no lines */
    Buffer normalized_key;
} KeyListParser;

static inline void key_list_parser_clear(KeyListParser *parser) {
    buffer_clear(&parser->normalized_key);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(KeyListParser, key_list_parser_clear)

static inline bool key_is_numeric(const Key *key) {
    return key->columns->len == 1 && type_is_number(columns_get(key->columns, 0)->format.type);
}

/* Whether `text` is `name`, ignoring ASCII case, spaces, hyphens and underscores. */
bool key_list_matches_name(Bytes text, const char *name);

/* Returns why the unquoted UTF-8 `text` is ambiguous, or null. */
const char *key_list_find_ambiguity(Bytes text);

/* These functions record an invalid item and return true, so that parsing continues. They fail once the limit
 * on errors, on keys or on the size of `item` is exceeded. `reason` is a predicate, such as "is empty". */
[[nodiscard]] bool key_list_add_item(KeyListParser *parser, Bytes item, GError **error);
[[nodiscard]] bool key_list_reject_item(KeyListParser *parser, Bytes item, const char *reason,
                                        GError **error);
[[nodiscard]] bool key_list_reject_ambiguous_item(KeyListParser *parser, Bytes item, const char *reason,
                                                  GError **error);
