#include "db/binlog/lexer.h"

#include "db/binlog/cursor.h"
#include "db/identifier.h"

static bool skip_prefix(Bytes *text, Bytes prefix) {
    bool found = text->size >= prefix.size && memcmp(text->data, prefix.data, prefix.size) == 0;
    *text = bytes_skip(*text, found ? prefix.size : 0);
    return found;
}

static void skip_past_delimiter(Bytes *text, Bytes delimiter) {
    const char *found = memmem(text->data, text->size, delimiter.data, delimiter.size);
    *text = bytes_skip(*text, found ? (size_t)(found - text->data) + delimiter.size : text->size);
}

/* A versioned comment is code: the server logs one that it did not run as a plain comment. */
static void skip_whitespace_and_comments(Bytes *text) {
    while (text->size) {
        if (g_ascii_isspace(text->data[0]) || text->data[0] == '\v')
            *text = bytes_skip(*text, 1);
        else if (skip_prefix(text, BYTES("/*!")) || skip_prefix(text, BYTES("/*M!")))
            while (text->size && g_ascii_isdigit(text->data[0]))
                *text = bytes_skip(*text, 1);
        else if (skip_prefix(text, BYTES("/*")))
            skip_past_delimiter(text, BYTES("*/"));
        else if (skip_prefix(text, BYTES("#")) ||
                 (text->size > 2 && (uint8_t)text->data[2] <= ' ' && skip_prefix(text, BYTES("--"))))
            skip_past_delimiter(text, BYTES("\n"));
        else if (!skip_prefix(text, BYTES("*/")))
            return;
    }
}

Bytes lexer_read_token(Bytes *text) {
    skip_whitespace_and_comments(text);
    Bytes start = *text;
    if (!start.size)
        return start;
    char first_character = start.data[0];
    *text = bytes_skip(*text, 1);
    if (first_character == '\'' || first_character == '"' || first_character == '`')
        skip_past_delimiter(text, (Bytes){start.data, 1});
    while (lexer_is_word_character(first_character) && text->size && lexer_is_word_character(text->data[0]))
        *text = bytes_skip(*text, 1);
    return (Bytes){start.data, start.size - text->size};
}

bool lexer_is_keyword(Bytes token, const char *keywords) {
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): strcspn and strspn stop at the terminator */
    while (*keywords) {
        size_t size = strcspn(keywords, " ");
        if (size == token.size && g_ascii_strncasecmp(keywords, token.data, size) == 0)
            return true;
        keywords += size;
        keywords += strspn(keywords, " ");
    }
    return false;
}

bool lexer_accept(Bytes *text, const char *keywords) {
    Bytes remaining = *text;
    if (!lexer_is_keyword(lexer_read_token(&remaining), keywords))
        return false;
    *text = remaining;
    return true;
}

bool lexer_accept_sequence(Bytes *text, const char *keywords) {
    Bytes remaining = *text;
    while (*keywords) {
        size_t size = strcspn(keywords, " ");
        Bytes token = lexer_read_token(&remaining);
        if (token.size != size || g_ascii_strncasecmp(token.data, keywords, size) != 0)
            return false;
        keywords += size;
        keywords += strspn(keywords, " ");
    }
    *text = remaining;
    return true;
}

bool lexer_skip_set_statement(Bytes *text) {
    for (Bytes remaining = *text; lexer_accept(&remaining, "SET") && lexer_accept(&remaining, "STATEMENT");
         *text = remaining)
        for (int depth = 0; depth || !lexer_accept(&remaining, "FOR");) {
            Bytes token = lexer_read_token(&remaining);
            /* The meaning of a backslash depends on the session's sql_mode. */
            if (!token.size || memchr(token.data, '\\', token.size))
                return false;
            depth += (token.data[0] == '(') - (token.data[0] == ')');
        }
    return true;
}

static bool is_ambiguous_token(Bytes token) {
    char first_character = token.data[0];
    if (first_character != '\'' && first_character != '"' && first_character != '`')
        return (uint8_t)first_character >= 0x80 || strchr("\\[{;", first_character);
    if (token.size < 2 || token.data[token.size - 1] != first_character)
        return true;
    /* A backslash may escape the closing quote. In gbk, sjis and big5, a backtick can be the second byte of a
     * character. */
    uint8_t last_byte = (uint8_t)token.data[token.size - 2];
    return last_byte == '\\' || (first_character == '`' && last_byte >= 0x80);
}

bool lexer_is_ambiguous(Bytes text) {
    /* MySQL skips MariaDB's versioned comments, and the lexer mistakes a product for the end of a comment. */
    if (text.size && (memmem(text.data, text.size, "/*M!", 4) || memmem(text.data, text.size, "*/*", 3)))
        return true;
    for (Bytes token = lexer_read_token(&text); token.size; token = lexer_read_token(&text))
        if (is_ambiguous_token(token))
            return true;
    return false;
}

static bool copy_name(char name[static MAX_NAME_SIZE + 1], Bytes value) {
    if (!value.size || value.size > MAX_NAME_SIZE)
        return false;
    memcpy(name, value.data, value.size);
    name[value.size] = '\0';
    return true;
}

bool lexer_read_name(Bytes *text, char name[static MAX_NAME_SIZE + 1]) {
    Bytes token = lexer_read_token(text);
    if (!token.size || !bytes_are_ascii(token))
        return false;
    char first_character = token.data[0];
    uint8_t next_byte = text->size ? (uint8_t)text->data[0] : 0;
    if (lexer_is_word_character(first_character))
        return next_byte < 0x80 && copy_name(name, token);
    /* A doubled quote continues the name. */
    if ((first_character != '`' && first_character != '"') || next_byte == (uint8_t)first_character ||
        token.size < 2)
        return false;
    return copy_name(name, (Bytes){token.data + 1, token.size - 2});
}

bool lexer_read_table_name(Bytes *text, Bytes default_database, TableName *table) {
    if (!lexer_read_name(text, table->name))
        return false;
    if (!lexer_accept(text, "."))
        return copy_name(table->database, default_database);
    memcpy(table->database, table->name, sizeof table->database);
    return lexer_read_name(text, table->name);
}

/* A word may follow the digits of a versioned comment with no space. */
static bool is_word_start(Bytes text, size_t offset) {
    size_t digit_count = 0;
    while (digit_count < offset && digit_count < 6 && g_ascii_isdigit(text.data[offset - digit_count - 1]))
        digit_count++;
    return !offset || !lexer_is_word_character(text.data[offset - 1]) ||
           (digit_count < offset && text.data[offset - digit_count - 1] == '!');
}

static bool may_fold_to_i_or_k(char c) {
    return (uint8_t)c >= 0x80 || g_ascii_tolower(c) == 'i' || g_ascii_tolower(c) == 'k';
}

/* Whether `text` starts with the complete identifier `name`, which is ASCII, and in lower case if
 * `ignores_case`. */
static bool starts_with_identifier(Bytes text, const char *name, bool ignores_case) {
    size_t offset = 0;
    for (; *name; name++) {
        if (offset == text.size)
            return false;
        char character = text.data[offset++];
        /* U+0130 and U+212A have the lowercase forms i and k. Their encoding depends on the client, so a run
         * of non-ASCII bytes matches any run of those letters. */
        if (ignores_case && (uint8_t)character >= 0x80 && strchr("ik", *name)) {
            while (offset < text.size && may_fold_to_i_or_k(text.data[offset]))
                offset++;
            name += strspn(name, "ik") - 1;
        } else if ((ignores_case ? g_ascii_tolower(character) : character) != *name) {
            return false;
        }
    }
    return offset == text.size || !lexer_is_word_character(text.data[offset]);
}

bool lexer_may_contain_identifier(Bytes text, const char *identifier, bool ignores_case) {
    g_autofree char *name = ignores_case ? identifier_to_lowercase(identifier) : g_strdup(identifier);
    /* The statement is in its client's character set, and doubles the quotes in a name. */
    if (!bytes_are_ascii(bytes_from_string(name)))
        return !bytes_are_ascii(text);
    if (strpbrk(name, "`\""))
        return true;
    for (size_t offset = 0; offset < text.size; offset++)
        if (starts_with_identifier(bytes_skip(text, offset), name, ignores_case) &&
            is_word_start(text, offset))
            return true;
    return false;
}
