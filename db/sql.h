/* SQL quoting. Every value from a user or a row must be escaped with these functions. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

static inline void sql_append(Buffer *sql, const char *fragment) {
    buffer_append(sql, bytes_from_string(fragment));
}

void sql_append_string(Buffer *sql, Bytes utf8);
void sql_append_binary(Buffer *sql, Bytes bytes);

const char *sql_quote_identifier(Arena *arena, const char *name);
const char *sql_quote_string(Arena *arena, const char *utf8);

/* Parenthesizes SQL from the configuration, so that a trailing comment or an OR cannot affect the
 * enclosing query. */
const char *sql_parenthesize(Arena *arena, const char *expression);
