#include "export/document/value/key_list_numbers.h"

#include "export/document/value/key_list_text.h"

#define WORD_SEPARATORS "; \t" LINE_ENDS
#define SEPARATORS "," WORD_SEPARATORS

/* Replaces full-width separators and invisible characters with ASCII separators. An invisible character
 * between digits may be a thousands separator, so it is preserved, and makes the item invalid. */
static void append_with_ascii_separators(Buffer *output, Bytes text) {
    const char *end = text.data + text.size;
    for (const char *cursor = text.data, *next; cursor < end; cursor = next) {
        next = g_utf8_next_char(cursor);
        gunichar character = g_utf8_get_char(cursor);
        bool is_between_digits =
            cursor > text.data && g_ascii_isdigit(cursor[-1]) && next < end && g_ascii_isdigit(*next);
        if (character == U'，' || character == U'、')
            buffer_append_char(output, ',');
        else if (character == U'；')
            buffer_append_char(output, ';');
        else if (character == U'\u3000' ||
                 (character > 0x7F && text_is_invisible(character) && !is_between_digits))
            buffer_append_char(output, ' ');
        else
            buffer_append(output, (Bytes){cursor, (size_t)(next - cursor)});
    }
}

static size_t consume_digits(Bytes *text) {
    size_t size = text->size;
    *text = text_skip_any(*text, G_CSET_DIGITS);
    return size - text->size;
}

/* Whether `text` may be one number with `separator` between its thousands. If it is the entire list, as in
 * `?ids=12,345`, only a group with a leading zero suggests that. */
static bool has_digit_groups(Bytes text, const char *separator, bool is_entire_list) {
    text = text_skip_any(text, "+-");
    if (text_has_prefix(text, "0"))
        return false;
    size_t digit_count = consume_digits(&text);
    if (digit_count < 1 || digit_count > 3 || !text_has_prefix(text, separator))
        return false;
    bool has_leading_zero = false;
    while (text_has_prefix(text, separator)) {
        text = bytes_skip(text, 1);
        has_leading_zero |= text_has_prefix(text, "0");
        if (consume_digits(&text) != 3)
            return false;
    }
    if (text_has_prefix(text, "."))
        text = text_skip_any(bytes_skip(text, 1), G_CSET_DIGITS);
    return !text.size && (has_leading_zero || !is_entire_list);
}

static bool has_decimal_comma(Bytes text) {
    text = text_skip_any(text, "+-");
    if (!consume_digits(&text) || !text_has_prefix(text, ","))
        return false;
    text = bytes_skip(text, 1);
    return consume_digits(&text) && !text.size;
}

static Bytes trim_separators(Bytes text) {
    text = text_skip_any(text, SEPARATORS);
    while (text.size && text_starts_with_any(bytes_skip(text, text.size - 1), SEPARATORS))
        text.size--;
    return text;
}

/* `word` contains no separator other than commas. */
static bool parse_word(KeyListParser *parser, Bytes word, bool is_entire_list, Buffer *cell, GError **error) {
    bool is_integral = type_is_integral(columns_get(parser->key->columns, 0)->format.type);
    if (has_digit_groups(word, ",", is_entire_list))
        return key_list_reject_ambiguous_item(parser, word, "may have thousands separators", error);
    if (!is_integral && !is_entire_list && has_decimal_comma(word))
        return key_list_reject_ambiguous_item(parser, word, "may have a decimal comma", error);
    for (; word.size; word = text_skip_any(word, ",")) {
        text_read_cell(&word, ",", cell);
        if (cell->size && !key_list_add_item(parser, buffer_get_bytes(cell), error))
            return false;
    }
    return true;
}

static bool parse_line(KeyListParser *parser, Bytes line, bool is_entire_list, Buffer *cell, GError **error) {
    if (has_digit_groups(line, " ", is_entire_list))
        return key_list_reject_ambiguous_item(parser, line, "may have thousands separators", error);
    for (Bytes remaining = line; remaining.size; remaining = text_skip_any(remaining, SEPARATORS)) {
        Bytes word = text_get_prefix_until(remaining, WORD_SEPARATORS);
        remaining = bytes_skip(remaining, word.size);
        if (!parse_word(parser, trim_separators(word), is_entire_list && word.size == line.size, cell, error))
            return false;
    }
    return true;
}

static bool has_tab_in_every_line(Bytes text) {
    while (text.size)
        if (!text_contains_any(text_read_line(&text), "\t"))
            return false;
    return true;
}

static bool parse_lines(KeyListParser *parser, Bytes text, GError **error) {
    text = trim_separators(text);
    bool is_single_line = !text_contains_any(text, LINE_ENDS);
    if (!is_single_line && has_tab_in_every_line(text)) {
        parser->position = text.data;
        return key_list_reject_ambiguous_item(parser, text_read_line(&text),
                                              "has several columns, but no heading names the key", error);
    }
    g_auto(Buffer) cell = {};
    while (text.size) {
        parser->position = is_single_line ? nullptr : text.data;
        if (!parse_line(parser, trim_separators(text_read_line(&text)), is_single_line, &cell, error))
            return false;
    }
    return true;
}

bool key_list_parse_numbers(KeyListParser *parser, Bytes text, GError **error) {
    /* The copy starts with the preceding text, so that line numbers are unchanged. */
    g_auto(Buffer) copy = {};
    size_t offset = (size_t)(text.data - parser->input.data);
    buffer_append(&copy, (Bytes){parser->input.data, offset});
    append_with_ascii_separators(&copy, text);
    g_auto(KeyListParser) copy_parser = {
        .key = parser->key, .list = parser->list, .input = buffer_get_bytes(&copy)};
    return parse_lines(&copy_parser, bytes_skip(copy_parser.input, offset), error);
}
