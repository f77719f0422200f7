/* Tokens and names of a logged statement, which is in its client's character set and sql_mode. Each function
 * that takes a `Bytes *text` advances it past what it reads. */
#pragma once

#include "base/buffer.h"
#include "db/schema.h"

/* An identifier has at most 64 characters of up to three bytes. */
constexpr size_t MAX_NAME_SIZE = 192;

/* UTF-8. */
typedef struct {
    char database[MAX_NAME_SIZE + 1], name[MAX_NAME_SIZE + 1];
} TableName;

static inline bool lexer_is_word_character(char character) {
    return g_ascii_isalnum(character) || character == '_' || character == '$';
}

/* Returns an ASCII word, a quoted string or one other byte; empty at the end of `text`. */
Bytes lexer_read_token(Bytes *text);

/* Whether `token` is one of the space-separated `keywords`, ignoring case. */
bool lexer_is_keyword(Bytes token, const char *keywords);

/* Consumes the next token if it is one of `keywords`. */
bool lexer_accept(Bytes *text, const char *keywords);

/* Consumes all of the space-separated `keywords` in order, or nothing. */
bool lexer_accept_sequence(Bytes *text, const char *keywords);

/* Skips MariaDB's `SET STATEMENT name = value FOR`. Returns false if its end is ambiguous. */
bool lexer_skip_set_statement(Bytes *text);

/* Whether some character set or sql_mode makes the server read other tokens in `text` than this lexer. */
bool lexer_is_ambiguous(Bytes text);

/* Reads an ASCII identifier into `name`, without its quotes. Returns false for any other token. */
bool lexer_read_name(Bytes *text, char name[static MAX_NAME_SIZE + 1]);

/* Reads `table` or `database.table`. Returns false as lexer_read_name does. */
bool lexer_read_table_name(Bytes *text, Bytes default_database, TableName *table);

/* Whether `text` may contain `identifier`, which is UTF-8, in any character set. Also searches strings and
 * comments, so the result holds for an ambiguous `text`. */
bool lexer_may_contain_identifier(Bytes text, const char *identifier, bool ignores_case);
