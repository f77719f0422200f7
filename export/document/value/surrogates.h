/* UTF-16 surrogates in the server's UTF-8 (CESU-8), three bytes each. Some clients store a character above
 * U+FFFF in a utf8mb3 or ucs2 column as such a pair. */
#pragma once

#include "base/buffer.h"

constexpr uint8_t SURROGATE_LEAD = 0xED;
constexpr size_t SURROGATE_SIZE = 3;

static inline bool surrogate_starts_at(const char *cursor, const char *end) {
    return end - cursor >= (ptrdiff_t)SURROGATE_SIZE && (uint8_t)cursor[0] == SURROGATE_LEAD &&
           (cursor[1] & 0xE0) == 0xA0 && (cursor[2] & 0xC0) == 0x80;
}

/* Returns the character of the surrogate pair at `cursor`, or 0 if there is none. */
gunichar surrogates_decode_pair(const char *cursor, const char *end);

bool surrogates_occur_in(Bytes text);

/* Returns `text` with each pair replaced by its character. Lone surrogates remain. The result is `text`, or
 * the new content of `scratch`. */
Bytes surrogates_join_pairs(Bytes text, Buffer *scratch);

/* Appends `text` with a pair for each character above U+FFFF. */
void surrogates_append_split(Buffer *out, Bytes text);
