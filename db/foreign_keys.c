/* Read from SHOW CREATE TABLE: information_schema omits referential actions for a SELECT-only account. */
#include "db/foreign_keys.h"

#include "db/result.h"

#define NAME_PATTERN "`(?:[^`]|``)*`"
#define NAME_LIST_PATTERN "((?:" NAME_PATTERN "[,. ]*)+)"
#define ACTION_PATTERN "([A-Z]+(?: NULL| DEFAULT| ACTION)?)"
#define CONSTRAINT_PATTERN                                                                                   \
    "^  CONSTRAINT " NAME_PATTERN " FOREIGN KEY \\(" NAME_LIST_PATTERN "\\) REFERENCES " NAME_LIST_PATTERN   \
    "\\(" NAME_LIST_PATTERN "\\)(?: ON DELETE " ACTION_PATTERN ")?(?: ON UPDATE " ACTION_PATTERN ")?"
enum { GROUP_COLUMNS = 1, GROUP_PARENT, GROUP_PARENT_COLUMNS, GROUP_ON_DELETE, GROUP_ON_UPDATE };

static GPtrArray *unquote_names(Arena *arena, const GMatchInfo *match, int group) {
    g_autofree char *list = g_match_info_fetch(match, group);
    GPtrArray *names = arena_new_array(arena);
    for (const char *c = strchr(list, '`'); c; c = strchr(c + 1, '`')) {
        g_auto(Buffer) name = {};
        for (c++; *c != '`' || c[1] == '`'; c++) {
            c += *c == '`';
            buffer_append_char(&name, *c);
        }
        g_ptr_array_add(names, (void *)arena_strdup(arena, buffer_get_string(&name)));
    }
    return names;
}

static ReferentialAction parse_referential_action(const GMatchInfo *match, int group) {
    g_autofree char *action = g_match_info_fetch(match, group);
    return g_strcmp0(action, "CASCADE") == 0           ? REFERENTIAL_CASCADE
           : action && g_str_has_prefix(action, "SET") ? REFERENTIAL_SET_NULL
                                                       : REFERENTIAL_NO_ACTION;
}

static ForeignKey *parse_foreign_key(Arena *arena, const Table *table, const GMatchInfo *match,
                                     GError **error) {
    const GPtrArray *parent_names = unquote_names(arena, match, GROUP_PARENT);
    ForeignKey *key = arena_alloc(arena, ForeignKey, 1);
    *key = (ForeignKey){.columns = unquote_names(arena, match, GROUP_COLUMNS),
                        .parent_database = parent_names->len > 1 ? parent_names->pdata[0] : table->database,
                        .parent_table = parent_names->pdata[parent_names->len - 1],
                        .parent_columns = unquote_names(arena, match, GROUP_PARENT_COLUMNS),
                        .on_delete = parse_referential_action(match, GROUP_ON_DELETE),
                        .on_update = parse_referential_action(match, GROUP_ON_UPDATE)};
    for (guint i = 0; i < key->columns->len; i++) {
        const Column *column = table_find_column(table, key->columns->pdata[i], error);
        if (!column)
            return nullptr;
        key->columns->pdata[i] = (void *)column;
    }
    return key;
}

GPtrArray *load_foreign_keys(Arena *arena, Connection *connection, const Table *table, GError **error) {
    GPtrArray *keys = arena_new_array(arena);
    if (table->is_view)
        return keys;
    g_autofree char *sql = g_strconcat("SHOW CREATE TABLE ", table->quoted_name, nullptr);
    if (!connection_execute(connection, "SET sql_quote_show_create = 1", error))
        return nullptr;
    g_autoptr(Result) create_table = result_query(connection, sql, error);
    if (!create_table)
        return nullptr;
    /* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): the enum is a set of flags */
    g_autoptr(GRegex) pattern = g_regex_new(CONSTRAINT_PATTERN, G_REGEX_MULTILINE | G_REGEX_RAW, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;
    Bytes text = result_get_bytes(create_table, 0, 1);
    for (g_regex_match_full(pattern, text.data, (gssize)text.size, 0, 0, &match, nullptr);
         g_match_info_matches(match); g_match_info_next(match, nullptr)) {
        ForeignKey *key = parse_foreign_key(arena, table, match, error);
        if (!key)
            return nullptr;
        g_ptr_array_add(keys, key);
    }
    return keys;
}
