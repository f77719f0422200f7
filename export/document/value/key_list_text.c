#include "export/document/value/key_list_text.h"

static bool is_any_of(char character, const char *characters) {
    return character && strchr(characters, character);
}

bool text_has_prefix(Bytes text, const char *prefix) {
    size_t size = strlen(prefix);
    return text.size >= size && memcmp(text.data, prefix, size) == 0;
}

bool text_starts_with_any(Bytes text, const char *characters) {
    return text.size && is_any_of(text.data[0], characters);
}

bool text_contains_any(Bytes text, const char *characters) {
    return text_get_prefix_until(text, characters).size < text.size;
}

Bytes text_skip_any(Bytes text, const char *characters) {
    size_t length = 0;
    while (length < text.size && is_any_of(text.data[length], characters))
        length++;
    return bytes_skip(text, length);
}

Bytes text_get_prefix_until(Bytes text, const char *characters) {
    size_t length = 0;
    while (length < text.size && !is_any_of(text.data[length], characters))
        length++;
    return (Bytes){text.data, length};
}

Bytes text_read_line(Bytes *remaining) {
    Bytes line = text_get_prefix_until(*remaining, LINE_ENDS);
    *remaining = text_skip_any(bytes_skip(*remaining, line.size), LINE_ENDS);
    return bytes_trim(line);
}

bool text_is_invisible(gunichar character) {
    return g_unichar_validate(character) &&
           (g_unichar_isspace(character) || g_unichar_type(character) == G_UNICODE_FORMAT);
}

Bytes text_trim_invisible(Bytes text) {
    while (text.size && text_is_invisible(g_utf8_get_char_validated(text.data, (gssize)text.size)))
        text = bytes_skip(text, (size_t)(g_utf8_next_char(text.data) - text.data));
    while (text.size) {
        const char *end = text.data + text.size, *last = g_utf8_find_prev_char(text.data, end);
        if (!last || !text_is_invisible(g_utf8_get_char_validated(last, end - last)))
            break;
        text.size = (size_t)(last - text.data);
    }
    return text;
}

/* Reads a quoted cell, in which quotes are doubled. Returns its length, or 0 if it is unterminated. */
static size_t read_quoted_cell(Bytes text, Buffer *cell) {
    char quote = text.data[0];
    for (size_t offset = 1; offset < text.size; offset++) {
        if (text.data[offset] == quote) {
            offset++;
            if (offset == text.size || text.data[offset] != quote)
                return offset;
        }
        buffer_append_char(cell, text.data[offset]);
    }
    return 0;
}

static Bytes skip_padding(Bytes text, const char *delimiters) {
    while (text_starts_with_any(text, " \t") && !text_starts_with_any(text, delimiters))
        text = bytes_skip(text, 1);
    return text;
}

bool text_read_cell(Bytes *remaining, const char *delimiters, Buffer *cell) {
    Bytes text = skip_padding(*remaining, delimiters);
    cell->size = 0;
    size_t quoted_length = text_starts_with_any(text, "\"'") ? read_quoted_cell(text, cell) : 0;
    if (quoted_length) {
        *remaining = skip_padding(bytes_skip(text, quoted_length), delimiters);
        if (!remaining->size || text_starts_with_any(*remaining, delimiters))
            return true;
    }
    cell->size = 0; /* any quote is part of the cell, as in 'tis */
    Bytes unquoted = text_get_prefix_until(text, delimiters);
    buffer_append(cell, bytes_trim(unquoted));
    *remaining = bytes_skip(text, unquoted.size);
    return false;
}
