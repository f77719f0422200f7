#include "export/document/value/surrogates.h"

constexpr gunichar FIRST_HIGH_SURROGATE = 0xD800;
constexpr gunichar FIRST_LOW_SURROGATE = 0xDC00;
constexpr gunichar FIRST_SUPPLEMENTARY_CHARACTER = 0x10000;
constexpr unsigned SURROGATE_BIT_COUNT = 10;
constexpr size_t SUPPLEMENTARY_CHARACTER_SIZE = 4;

static void append_character(Buffer *out, gunichar character) {
    out->size += (size_t)g_unichar_to_utf8(character, buffer_reserve(out, SUPPLEMENTARY_CHARACTER_SIZE));
}

gunichar surrogates_decode_pair(const char *cursor, const char *end) {
    if (!surrogate_starts_at(cursor, end) || !surrogate_starts_at(cursor + SURROGATE_SIZE, end))
        return 0;
    gunichar high = g_utf8_get_char(cursor), low = g_utf8_get_char(cursor + SURROGATE_SIZE);
    if (high >= FIRST_LOW_SURROGATE || low < FIRST_LOW_SURROGATE)
        return 0;
    return FIRST_SUPPLEMENTARY_CHARACTER + ((high - FIRST_HIGH_SURROGATE) << SURROGATE_BIT_COUNT) +
           (low - FIRST_LOW_SURROGATE);
}

bool surrogates_occur_in(Bytes text) {
    while (text.size) {
        const char *lead = memchr(text.data, SURROGATE_LEAD, text.size);
        if (!lead)
            return false;
        if (surrogate_starts_at(lead, text.data + text.size))
            return true;
        text = bytes_skip(text, (size_t)(lead - text.data) + 1);
    }
    return false;
}

Bytes surrogates_join_pairs(Bytes text, Buffer *scratch) {
    if (!surrogates_occur_in(text))
        return text;
    scratch->size = 0;
    while (text.size) {
        gunichar character = surrogates_decode_pair(text.data, text.data + text.size);
        if (character)
            append_character(scratch, character);
        else
            buffer_append_char(scratch, text.data[0]);
        text = bytes_skip(text, character ? 2 * SURROGATE_SIZE : 1);
    }
    return buffer_get_bytes(scratch);
}

void surrogates_append_split(Buffer *out, Bytes text) {
    while (text.size) {
        if (text.size < SUPPLEMENTARY_CHARACTER_SIZE || (uint8_t)text.data[0] < 0xF0 ||
            !g_utf8_validate_len(text.data, SUPPLEMENTARY_CHARACTER_SIZE, nullptr)) {
            buffer_append_char(out, text.data[0]);
            text = bytes_skip(text, 1);
            continue;
        }
        gunichar offset = g_utf8_get_char(text.data) - FIRST_SUPPLEMENTARY_CHARACTER;
        append_character(out, FIRST_HIGH_SURROGATE + (offset >> SURROGATE_BIT_COUNT));
        append_character(out, FIRST_LOW_SURROGATE + offset % (1U << SURROGATE_BIT_COUNT));
        text = bytes_skip(text, SUPPLEMENTARY_CHARACTER_SIZE);
    }
}
