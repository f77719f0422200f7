#include "export/feed/capture/statement_filter.h"

#include "base/log.h"
#include "db/binlog/ddl.h"
#include "db/side_effects.h"

/* Bounds the delay until a changed grant or an unlogged trigger is noticed. */
constexpr int64_t CACHE_LIFETIME = MINUTE;
constexpr unsigned MAX_CACHED_TABLE_COUNT = 4096;

static const char GENERAL_REASON[] = "a change logged as a statement";

typedef struct {
    TableName table;
    SideEffects side_effects;
    int64_t expiry_time; /* monotonic */
} CachedTable;

static bool may_change_side_effects(const Event *ddl, const TableName *name) {
    Table table = {.database = name->database, .name = name->name, .ignores_name_case = true};
    return ddl_may_name(ddl, &table) || ddl_may_drop_trigger(ddl, name->database);
}

/* The server reports the table as it is now, which proves nothing if it was altered after the statement. */
static bool query_side_effects(LogReader *reader, const TableName *table, SideEffects *side_effects,
                               GError **error) {
    g_autoptr(Connection) connection =
        connection_open(&connection_get_server(reader->connection)->source, reader->cancel, error);
    if (!connection || !side_effects_query(connection, table->database, table->name, side_effects, error))
        return false;
    g_clear_pointer(&connection, connection_close);
    if (*side_effects == SIDE_EFFECTS_UNKNOWN)
        return true;
    if (!log_reader_look_ahead(reader, error))
        return false;
    for (const GList *link = reader->lookahead.statements.head; link; link = link->next) {
        const UpcomingDdl *ddl = link->data;
        if (may_change_side_effects(&ddl->event, table))
            *side_effects = SIDE_EFFECTS_UNKNOWN;
    }
    return true;
}

static SideEffects get_side_effects(StatementFilter *filter, LogReader *reader, const TableName *table) {
    if (!filter->tables)
        filter->tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    /* The separator is not valid UTF-8, so no name contains it. */
    g_autofree char *key = g_strconcat(table->database, "\xff", table->name, nullptr);
    const CachedTable *cached = g_hash_table_lookup(filter->tables, key);
    if (cached && clock_get_monotonic() < cached->expiry_time)
        return cached->side_effects;

    CachedTable entry = {.table = *table};
    g_autoptr(GError) query_error = nullptr;
    if (!query_side_effects(reader, table, &entry.side_effects, &query_error)) {
        log_debug("cannot check `%s`.`%s` for triggers: %s", table->database, table->name,
                  error_get_message(query_error));
        entry.side_effects = SIDE_EFFECTS_UNKNOWN;
    }
    entry.expiry_time = clock_get_monotonic() + (query_error ? SECOND : CACHE_LIFETIME);
    if (g_hash_table_size(filter->tables) == MAX_CACHED_TABLE_COUNT)
        g_hash_table_remove_all(filter->tables);
    g_hash_table_insert(filter->tables, g_steal_pointer(&key), g_memdup2(&entry, sizeof entry));
    return entry.side_effects;
}

static bool is_ignored(const LocatedStrings *patterns, const TableName *table) {
    g_autofree char *name = g_strconcat(table->database, ".", table->name, nullptr);
    for (size_t i = 0; i < patterns->count; i++)
        if (g_pattern_match_simple(patterns->items[i].text, name))
            return true;
    return false;
}

static const char *format_trigger_reason(const TableName *table, SideEffects side_effects) {
    g_autofree char *reason = g_strdup_printf(
        "%s on `%s`.`%s`, %s", GENERAL_REASON, table->database, table->name,
        side_effects == SIDE_EFFECTS_TRIGGERS
            ? "which has triggers; if they change no document, add it to feed.ignore_tables"
            : "whose triggers this account cannot see; GRANT TRIGGER on it, or add it to feed.ignore_tables");
    return g_intern_string(reason);
}

const char *statement_filter_list_tables(StatementFilter *filter, const Event *event, LogReader *reader,
                                         const LocatedStrings *ignored_tables, TableReferences *references) {
    if (!dml_list_tables(event, references))
        return GENERAL_REASON;
    for (size_t i = 0; i < references->count; i++) {
        const TableReference *reference = &references->items[i];
        if (is_ignored(ignored_tables, &reference->table))
            continue;
        SideEffects side_effects = get_side_effects(filter, reader, &reference->table);
        if (side_effects == SIDE_EFFECTS_UNKNOWN)
            return GENERAL_REASON;
        if (side_effects != SIDE_EFFECTS_NONE && reference->may_be_written)
            return format_trigger_reason(&reference->table, side_effects);
    }
    return nullptr;
}

static gboolean is_outdated(void *, void *value, void *ddl) {
    const CachedTable *cached = value;
    return may_change_side_effects(ddl, &cached->table);
}

void statement_filter_apply_ddl(StatementFilter *filter, const Event *event) {
    if (filter->tables)
        g_hash_table_foreach_remove(filter->tables, is_outdated, (void *)event);
}

void statement_filter_clear(StatementFilter *filter) {
    g_clear_pointer(&filter->tables, g_hash_table_unref);
}
