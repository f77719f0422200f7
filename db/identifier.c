#include "db/identifier.h"

#include <glib.h>

/* Unicode's simple lowercase mapping. g_unichar_tolower omits the characters that are not letters. */
static gunichar convert_to_lowercase(gunichar character) {
    if (character >= U'Ⅰ' && character <= U'Ⅿ')
        return character - U'Ⅰ' + U'ⅰ';
    if (character >= U'Ⓐ' && character <= U'Ⓩ')
        return character - U'Ⓐ' + U'ⓐ';
    return g_unichar_tolower(character);
}

/* Advances `*text` by one character. An invalid byte becomes U+FFFD. */
static gunichar read_lowercase_character(const char **text) {
    gunichar character = g_utf8_get_char_validated(*text, -1);
    bool is_valid = g_unichar_validate(character);
    *text = is_valid ? g_utf8_next_char(*text) : *text + 1;
    return is_valid ? convert_to_lowercase(character) : 0xFFFD;
}

char *identifier_to_lowercase(const char *name) {
    GString *lowercase_name = g_string_new(nullptr);
    while (*name)
        g_string_append_unichar(lowercase_name, read_lowercase_character(&name));
    return g_string_free(lowercase_name, false);
}

bool identifier_equals_ignoring_case(const char *left, const char *right) {
    while (*left && *right)
        if (read_lowercase_character(&left) != read_lowercase_character(&right))
            return false;
    return !*left && !*right;
}

/* Returns the next character in upper case and without accents, and advances `*text` past it. */
static gunichar read_base_character(const char **text) {
    gunichar character = read_lowercase_character(text);
    for (const char *next = *text; *next && g_unichar_ismark(read_lowercase_character(&next));)
        *text = next;
    if (g_unichar_iswide(character)) /* a Hangul syllable decomposes into letters, not accents */
        return character;
    gunichar decomposition[G_UNICHAR_MAX_DECOMPOSITION_LENGTH];
    g_unichar_fully_decompose(character, true, decomposition, G_N_ELEMENTS(decomposition));
    return decomposition[0] == U'ß' ? 'S' : g_unichar_toupper(decomposition[0]);
}

bool identifier_equals_ignoring_accents(const char *left, const char *right) {
    while (*left && *right)
        if (read_base_character(&left) != read_base_character(&right))
            return false;
    return !*left && !*right;
}
