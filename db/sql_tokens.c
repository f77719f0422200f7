#include "db/sql_tokens.h"

#include "db/identifier.h"
#include "db/result.h"

GHashTable *sql_load_function_names(Connection *connection, GError **error) {
    g_autoptr(Result) rows = result_query(connection,
                                          "SELECT ROUTINE_NAME FROM information_schema.ROUTINES WHERE "
                                          "ROUTINE_TYPE = 'FUNCTION' AND ROUTINE_SCHEMA <> 'sys'",
                                          error);
    if (!rows)
        return nullptr;
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    for (size_t row_index = 0; row_index < rows->row_count; row_index++)
        g_hash_table_add(names, identifier_to_lowercase(result_get_string(rows, row_index, 0)));
    return names;
}

static gboolean is_same_function(void *function_name, void *, void *token) {
    return identifier_equals_ignoring_accents(function_name, token);
}

bool sql_is_stored_function(GHashTable *function_names, const char *token) {
    return g_hash_table_find(function_names, is_same_function, (void *)token) != nullptr;
}

static bool is_identifier_character(char c) {
    return g_ascii_isalnum(c) || c == '_' || c == '$' || (unsigned char)c >= 0x80;
}

static const char *skip_string_literal(const char *c) {
    char quote = *c++;
    for (; *c && *c != quote; c++)
        c += *c == '\\' && c[1];
    return c + (*c != '\0');
}

const char *sql_read_token(const char *sql, Buffer *token) {
    const char *c = sql;
    token->size = 0;
    while (*c && *c != '`' && !is_identifier_character(*c)) {
        if (*c == '\'' || *c == '"')
            c = skip_string_literal(c);
        else if (*c == '#' || (g_str_has_prefix(c, "--") && g_ascii_isspace(c[2])))
            c = strchrnul(c, '\n');
        else if (g_str_has_prefix(c, "/*") && c[2] != '!' && c[2] != 'M' && strstr(c + 2, "*/"))
            c = strstr(c + 2, "*/") + 2;
        else
            c++;
    }
    if (*c != '`') {
        while (is_identifier_character(*c))
            buffer_append_char(token, *c++);
        return token->size ? c : nullptr;
    }
    for (c++; *c && (*c != '`' || c[1] == '`'); c++) {
        c += *c == '`';
        buffer_append_char(token, *c);
    }
    return c + (*c != '\0');
}

bool sql_is_subquery_keyword(const char *token) {
    return g_ascii_strcasecmp(token, "select") == 0 || g_ascii_strcasecmp(token, "table") == 0;
}
