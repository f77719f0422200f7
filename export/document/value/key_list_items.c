#include "export/document/value/key_list_items.h"

#include "export/document/value/key_list_text.h"

constexpr unsigned MAX_REPORTED_ERROR_COUNT = 20;

void key_list_clear(KeyList *list) {
    byte_set_clear(&list->keys);
    buffer_clear(&list->error_text);
    g_free(list->skipped_heading);
    *list = (KeyList){};
}

bool key_list_check(const KeyList *list, GError **error) {
    if (!list->error_count)
        return true;
    return fail_with_code(
        error, ERROR_USAGE, "nothing was sent: %.*s%s%s", (int)list->error_text.size, list->error_text.data,
        list->error_count > MAX_REPORTED_ERROR_COUNT ? "; more items are invalid" : "",
        list->has_ambiguous_item ? "; to pass keys exactly as written, use a JSON array" : "");
}

static bool is_word_separator(char character) {
    return character == ' ' || character == '_' || character == '-';
}

bool key_list_matches_name(Bytes text, const char *name) {
    for (size_t offset = 0;; offset++, name++) {
        while (offset < text.size && is_word_separator(text.data[offset]))
            offset++;
        while (is_word_separator(*name))
            name++;
        if (offset == text.size || !*name)
            return offset == text.size && !*name;
        if (g_ascii_tolower(text.data[offset]) != g_ascii_tolower(*name))
            return false;
    }
}

static bool has_any_prefix(Bytes text, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (text.data[0] == **prefixes && text_has_prefix(text, *prefixes))
            return true;
    return false;
}

/* Detects a fragment of JSON, or of a Python or SQL list, that was split at its commas. */
static bool starts_bracketed_list(Bytes text) {
    static const char opening_brackets[] = "[{(", closing_brackets[] = "]})";
    const char *bracket = memchr(opening_brackets, text.data[0], sizeof opening_brackets - 1);
    if (!bracket)
        return false;
    return !memchr(text.data, closing_brackets[bracket - opening_brackets], text.size) ||
           text_starts_with_any(bytes_trim(bytes_skip(text, 1)), "\"'");
}

static bool is_total_label(Bytes text) {
    static const char *const labels[] = {"total", "totals", "subtotal", "grand total", "合计", "总计"};
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
        if (key_list_matches_name(text, labels[i]))
            return true;
    return false;
}

/* Detects control characters and decomposed (NFD) characters. `text` is valid UTF-8. */
static const char *find_character_ambiguity(Bytes text) {
    gunichar previous = 0, composed;
    for (const char *cursor = text.data; cursor < text.data + text.size; cursor = g_utf8_next_char(cursor)) {
        gunichar character = g_utf8_get_char(cursor);
        if (g_unichar_iscntrl(character))
            return "has a control character";
        if (character > 0x7F && g_unichar_compose(previous, character, &composed))
            return "has a decomposed character (Unicode NFD)";
        previous = character;
    }
    return nullptr;
}

const char *key_list_find_ambiguity(Bytes text) {
    if (!text.size)
        return nullptr;
    if (text_trim_invisible(text).size != text.size)
        return "starts or ends with a space or an invisible character";
    if (bytes_equal(text, BYTES("NULL")) || bytes_equal(text, BYTES("\\N")) ||
        bytes_equal(text, BYTES("#N/A")))
        return "may be a missing value";
    if (starts_bracketed_list(text))
        return "starts like a list, but the input is not one valid JSON array";
    if (has_any_prefix(text, (const char *const[]){"\"", "=\"", "“", "‘", nullptr}) ||
        (text.size > 1 && text.data[0] == '\'' && text.data[text.size - 1] == '\''))
        return "has quotes that may not be part of the key";
    if (has_any_prefix(text,
                       (const char *const[]){"# ", "// ", "-- ", "- ", "* ", "---", "***", "|", nullptr}))
        return "may be a comment, a bullet or part of a table";
    if (is_total_label(text))
        return "may label a row of totals";
    return find_character_ambiguity(text);
}

static size_t get_line_number(const KeyListParser *parser) {
    size_t line_number = 1;
    for (const char *cursor = parser->input.data; cursor < parser->position; cursor++)
        line_number +=
            *cursor == '\r' || (*cursor == '\n' && (cursor == parser->input.data || cursor[-1] != '\r'));
    return line_number;
}

static bool record_error(KeyListParser *parser, const char *message, GError **error) {
    KeyList *list = parser->list;
    list->error_count++;
    if (list->error_count > MAX_REPORTED_ERROR_COUNT)
        return key_list_check(list, error);
    if (list->error_text.size)
        buffer_append(&list->error_text, BYTES("; "));
    if (parser->position)
        buffer_printf(&list->error_text, "line %zu: ", get_line_number(parser));
    /* The item may have been truncated within a character. */
    g_autofree char *valid_message = g_utf8_make_valid(message, -1);
    buffer_append(&list->error_text, bytes_from_string(valid_message));
    return true;
}

static bool check_item_size(Bytes item, GError **error) {
    if (item.size > MAX_LISTED_KEY_SIZE)
        return fail_with_code(error, ERROR_TOO_LARGE,
                              "a key is at most %zu KiB, but the one that starts with `%.*s` has %zu bytes",
                              MAX_LISTED_KEY_SIZE / KIB, BYTES_PRINTF_ARGS(item), item.size);
    return true;
}

bool key_list_reject_item(KeyListParser *parser, Bytes item, const char *reason, GError **error) {
    if (!check_item_size(item, error))
        return false;
    g_autofree char *message = g_strdup_printf("`%.*s` %s", BYTES_PRINTF_ARGS(item), reason);
    return record_error(parser, message, error);
}

bool key_list_reject_ambiguous_item(KeyListParser *parser, Bytes item, const char *reason, GError **error) {
    parser->list->has_ambiguous_item = true;
    g_autofree char *predicate = g_strconcat("is ambiguous, because it ", reason, nullptr);
    return key_list_reject_item(parser, item, predicate, error);
}

/* Data frames write `42.0` if a column has a missing value. A longer number may have been rounded to a
 * double, so it is not accepted. */
static Bytes strip_zero_fraction(Bytes number) {
    constexpr size_t MAX_EXACT_DIGIT_COUNT = 15;
    bool has_zero_fraction = number.size > 2 && number.size <= MAX_EXACT_DIGIT_COUNT + 2 &&
                             bytes_equal(bytes_skip(number, number.size - 2), BYTES(".0")) &&
                             !memchr(number.data, '.', number.size - 2);
    return (Bytes){number.data, number.size - (has_zero_fraction ? 2 : 0)};
}

bool key_list_add_item(KeyListParser *parser, Bytes item, GError **error) {
    const Key *key = parser->key;
    KeyList *list = parser->list;
    if (!check_item_size(item, error))
        return false;
    if (key_is_numeric(key))
        item = text_trim_invisible(item);
    if (key->columns->len == 1 && type_is_integral(columns_get(key->columns, 0)->format.type) &&
        key->conversions[0] != AS_HEX)
        item = strip_zero_fraction(item);
    parser->normalized_key.size = 0;
    g_autoptr(GError) key_error = nullptr;
    if (!key_normalize(key, item, &parser->normalized_key, &key_error)) {
        if (list->is_key_type_reported)
            return key_list_reject_item(parser, item, "is not a key", error);
        list->is_key_type_reported = true;
        return record_error(parser, key_error->message, error);
    }
    byte_set_add(&list->keys, buffer_get_bytes(&parser->normalized_key));
    if (list->keys.count > MAX_LISTED_KEY_COUNT)
        return fail_with_code(
            error, ERROR_TOO_LARGE,
            "a list contains at most %d keys; send it in parts, or use `rowfold resend --where`",
            MAX_LISTED_KEY_COUNT);
    return true;
}
