#include "export/document/value/key_list.h"

#include "export/document/value/key_list_numbers.h"
#include "export/document/value/key_list_table.h"
#include "export/document/value/key_list_text.h"
#include "export/document/value/raw_json.h"

#define SEPARATORS "," LINE_ENDS
#define PADDING " \t" SEPARATORS

static bool check_encoding(Bytes text, GError **error) {
    const char *valid_end;
    if (g_utf8_validate_len(text.data, text.size, &valid_end))
        return true;
    return fail_with_code(
        error, ERROR_USAGE,
        "nothing was sent: the key list is not UTF-8 text (byte 0x%02X at offset %td); save it as UTF-8",
        (uint8_t)*valid_end, valid_end - text.data);
}

/* `array` is compact and valid. */
static bool parse_json_array(KeyListParser *parser, Bytes array, GError **error) {
    g_auto(Buffer) item = {};
    Bytes element;
    while (raw_json_next_element(&array, &element)) {
        if (parser->key->columns->len == 1 && element.data[0] != '"' && !raw_json_scan_number(element)) {
            if (!key_list_reject_item(parser, element, "is not a string or a number", error))
                return false;
            continue;
        }
        item.size = 0;
        raw_json_append_unquoted(&item, element);
        if (!key_list_add_item(parser, buffer_get_bytes(&item), error))
            return false;
    }
    return true;
}

/* Returns the array in {"ids":[...]}, or else `json`, which is compact and valid. */
static Bytes unwrap_ids_member(Bytes json) {
    if (!text_has_prefix(json, "{\"ids\":["))
        return json;
    Bytes remaining = bytes_skip(json, strlen("{\"ids\":"));
    size_t array_size = raw_json_scan_value(remaining);
    return array_size + 1 == remaining.size ? (Bytes){remaining.data, array_size} : json;
}

/* One composite key is an array too; a list of composite keys starts with an array or a quoted array. */
static bool is_array_of_keys(const Key *key, Bytes text) {
    if (!text_has_prefix(text, "[") || text.data[text.size - 1] != ']')
        return false;
    Bytes content = bytes_trim(bytes_skip(text, 1));
    return key->columns->len == 1 || text_starts_with_any(content, "[]") || text_has_prefix(content, "\"[");
}

static size_t get_bracketed_length(Bytes text) {
    for (size_t offset = 1, step = 1; offset < text.size && step; offset += step) {
        if (text.data[offset] == ']')
            return offset + 1;
        step = text.data[offset] == '"' ? raw_json_scan_scalar(bytes_skip(text, offset)) : 1;
    }
    return text.size;
}

static bool parse_composite_keys(KeyListParser *parser, Bytes text, GError **error) {
    g_auto(Buffer) item = {};
    for (text = text_skip_any(text, PADDING); text.size; text = text_skip_any(text, PADDING)) {
        parser->position = text.data;
        if (text.data[0] == '[') {
            item.size = 0;
            buffer_append(&item, (Bytes){text.data, get_bracketed_length(text)});
            text = bytes_skip(text, item.size);
        } else {
            text_read_cell(&text, SEPARATORS, &item);
        }
        if (!key_list_add_item(parser, buffer_get_bytes(&item), error))
            return false;
    }
    return true;
}

/* Whether `text` ends with the word `name`, as `Product Code` and `p.code` do for `code`. */
static bool ends_with_name(Bytes text, const char *name) {
    size_t name_size = strlen(name);
    if (text.size <= name_size)
        return false;
    Bytes suffix = bytes_skip(text, text.size - name_size - 1);
    return text_starts_with_any(suffix, " _.") && key_list_matches_name(bytes_skip(suffix, 1), name);
}

static bool has_other_separator(Bytes text) {
    return text_contains_any(text, "\t;") || g_strstr_len(text.data, (gssize)text.size, "，") ||
           g_strstr_len(text.data, (gssize)text.size, "、") ||
           g_strstr_len(text.data, (gssize)text.size, "；");
}

/* Almost any text is a valid key, and one that is not in the source is published as a delete. Ambiguous items
 * are therefore rejected. */
static const char *find_text_ambiguity(const Key *key, Bytes item, bool is_quoted, bool is_first_line) {
    const char *field_name = key->field_names[0], *column_name = columns_get(key->columns, 0)->name;
    if (key_list_matches_name(item, field_name) || key_list_matches_name(item, column_name) ||
        (is_first_line && (ends_with_name(item, field_name) || ends_with_name(item, column_name))))
        return "may be a heading";
    if (is_quoted)
        return nullptr;
    return has_other_separator(item) ? "may be several keys or columns" : key_list_find_ambiguity(item);
}

static bool parse_text_keys(KeyListParser *parser, Bytes text, GError **error) {
    g_auto(Buffer) item = {};
    size_t line_count = 0;
    const char *multi_item_line = nullptr; /* the first line with several items */
    const char *line_start = nullptr, *end = text.data + text.size;
    for (text = text_skip_any(text, PADDING); text.size;) {
        if (!line_start) {
            line_start = text.data;
            line_count++;
        } else if (!multi_item_line) {
            multi_item_line = line_start;
        }
        parser->position = text.data;
        bool is_quoted = text_read_cell(&text, SEPARATORS, &item);
        Bytes remaining = text_skip_any(text, PADDING);
        if (text_contains_any((Bytes){text.data, text.size - remaining.size}, LINE_ENDS))
            line_start = nullptr;
        text = remaining;
        Bytes value = buffer_get_bytes(&item);
        const char *ambiguity =
            find_text_ambiguity(parser->key, value, is_quoted, line_count == 1 && !line_start && text.size);
        if (ambiguity ? !key_list_reject_ambiguous_item(parser, value, ambiguity, error)
                      : !key_list_add_item(parser, value, error))
            return false;
    }
    if (line_count == 1 || !multi_item_line)
        return true;
    parser->position = multi_item_line;
    Bytes line = {multi_item_line, MIN((size_t)(end - multi_item_line), MAX_LISTED_KEY_SIZE)};
    g_autofree char *reason = g_strdup_printf("may be a table row, and the first line has no heading `%s`",
                                              parser->key->field_names[0]);
    return key_list_reject_ambiguous_item(parser, text_read_line(&line), reason, error);
}

static bool parse_without_heading(KeyListParser *parser, Bytes text, GError **error) {
    const Key *key = parser->key;
    bool is_numeric = key_is_numeric(key), is_composite = key->columns->len > 1;
    text = is_numeric ? text_trim_invisible(text) : bytes_trim(text);
    g_auto(Buffer) compact = {};
    if (text_starts_with_any(text, "[{") && raw_json_append_compact(&compact, text)) {
        Bytes json = unwrap_ids_member(buffer_get_bytes(&compact));
        if (is_array_of_keys(key, json))
            return parse_json_array(parser, json, error);
        if (text_has_prefix(json, "{"))
            return key_list_reject_item(parser, json, "is neither a JSON array nor {\"ids\":[...]}", error);
    }
    if (!is_numeric && !is_composite)
        return parse_text_keys(parser, text, error);
    if (is_array_of_keys(key, text)) /* not strict JSON, such as ['1', '2',] */
        text = (Bytes){text.data + 1, text.size - 2};
    return is_numeric ? key_list_parse_numbers(parser, text, error)
                      : parse_composite_keys(parser, text, error);
}

bool key_list_parse(const Key *key, Bytes text, KeyList *list, GError **error) {
    if (text.size > MAX_KEY_LIST_SIZE)
        return fail_with_code(error, ERROR_TOO_LARGE,
                              "a list of keys is at most %zu MiB, but this one has %zu bytes",
                              MAX_KEY_LIST_SIZE / MIB, text.size);
    if (!check_encoding(text, error))
        return false;
    g_auto(KeyListParser) parser = {.key = key, .list = list, .input = text};
    if (text_has_prefix(text, "\uFEFF"))
        text = bytes_skip(text, strlen("\uFEFF"));
    /* Skips empty lines, but not a tab before the heading, which ends an empty first cell. */
    size_t offset = text.size - text_skip_any(text, " \t" LINE_ENDS).size;
    while (offset && text.data[offset - 1] == '\t')
        offset--;
    text = bytes_skip(text, offset);
    if (key_list_is_boxed_table(text))
        return key_list_parse_boxed_table(&parser, text, error);
    const char *delimiters = key_list_detect_heading(key, text);
    if (delimiters)
        return key_list_parse_delimited_table(&parser, text, delimiters, error);
    return parse_without_heading(&parser, text, error);
}

bool key_list_parse_arguments(const Key *key, char *const *arguments, size_t argument_count, KeyList *list,
                              GError **error) {
    g_auto(KeyListParser) parser = {.key = key, .list = list};
    g_auto(Buffer) numbers = {};
    for (size_t i = 0; i < argument_count; i++) {
        Bytes argument = bytes_from_string(arguments[i]);
        if (!key_is_numeric(key) || !argument.size || text_starts_with_any(argument, "[{")) {
            bool is_json = key_is_numeric(key) && argument.size;
            if (is_json ? !key_list_parse(key, argument, list, error)
                        : !key_list_add_item(&parser, argument, error))
                return false;
            continue;
        }
        /* The arguments are parsed as one list, so that `12,345 13,456` is recognized as ambiguous. */
        buffer_append(&numbers, argument);
        buffer_append_char(&numbers, ';');
    }
    parser.input = buffer_get_bytes(&numbers);
    if (!check_encoding(parser.input, error))
        return false;
    return key_list_parse_numbers(&parser, parser.input, error);
}
