#include "db/sql.h"

void sql_append_string(Buffer *sql, Bytes utf8) {
    char *output = buffer_reserve(sql, 2 * utf8.size + 2);
    *output++ = '\'';
    for (size_t i = 0; i < utf8.size; i++) {
        char c = utf8.data[i];
        if (c == '\'' || c == '\\' || c == '\0')
            *output++ = '\\';
        *output++ = (char)(c ? c : '0');
    }
    *output++ = '\'';
    buffer_commit(sql, output);
}

void sql_append_binary(Buffer *sql, Bytes bytes) {
    sql_append(sql, "X'");
    buffer_append_hex(sql, bytes);
    buffer_append_char(sql, '\'');
}

const char *sql_quote_identifier(Arena *arena, const char *name) {
    g_autoptr(GString) escaped = g_string_new(name);
    g_string_replace(escaped, "`", "``", 0);
    return arena_printf(arena, "`%s`", escaped->str);
}

const char *sql_quote_string(Arena *arena, const char *utf8) {
    g_auto(Buffer) quoted = {};
    sql_append_string(&quoted, bytes_from_string(utf8));
    return arena_strdup(arena, buffer_get_string(&quoted));
}

const char *sql_parenthesize(Arena *arena, const char *expression) {
    return arena_printf(arena, "(%s\n)", expression);
}
