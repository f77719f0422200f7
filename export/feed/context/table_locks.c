#include "export/feed/context/table_locks.h"

#include "base/clock.h"
#include "base/lock.h"
#include "db/lock_probe.h"
#include "db/sql.h"

constexpr int64_t PROBE_TIMEOUT = 15 * MILLISECOND;
constexpr int64_t MIN_PROBE_INTERVAL = 50 * MILLISECOND;
/* Probes of locked tables take at most one part in this many of the time. */
constexpr int64_t PROBE_DELAY_FACTOR = 4;

void table_locks_init(TableLocks *locks, const Config *config) {
    *locks = (TableLocks){.config = config,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .probe_times = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
}

void table_locks_clear(TableLocks *locks) {
    g_clear_pointer(&locks->probe_times, g_hash_table_unref);
}

static bool fail_locked(const char *quoted_name, GError **error) {
    return fail_with_code(error, ERROR_UNAVAILABLE,
                          "table %s is locked, by LOCK TABLES or by DDL that is running or waiting",
                          quoted_name);
}

typedef enum { TABLE_NOT_LOCKED, TABLE_LOCKED, TABLE_PROBE_DUE } TableState;

static TableState get_table_state(TableLocks *locks, const char *quoted_name) {
    SCOPED_LOCK(&locks->mutex);
    const int64_t *probe_time = g_hash_table_lookup(locks->probe_times, quoted_name);
    if (!probe_time)
        return TABLE_NOT_LOCKED;
    return clock_get_monotonic() < MAX(*probe_time, locks->next_probe_time) ? TABLE_LOCKED : TABLE_PROBE_DUE;
}

static bool check_table(TableLocks *locks, const Table *table, Connection *connection, GError **error) {
    const char *quoted_name = table->quoted_name;
    int64_t start_time = clock_get_monotonic();
    bool is_locked;
    if (!lock_probe_sample_tables(connection, &table, 1, PROBE_TIMEOUT, &is_locked, error))
        return false;
    SCOPED_LOCK(&locks->mutex);
    if (!is_locked) {
        g_hash_table_remove(locks->probe_times, quoted_name);
        return true;
    }
    int64_t now = clock_get_monotonic();
    int64_t delay = PROBE_DELAY_FACTOR * MIN(now - start_time, 2 * PROBE_TIMEOUT);
    locks->next_probe_time = now + delay;
    /* Leaves time for the probes of all other locked tables. */
    int64_t probe_time = now + MIN_PROBE_INTERVAL + 2 * delay * g_hash_table_size(locks->probe_times);
    g_hash_table_insert(locks->probe_times, g_strdup(quoted_name), g_memdup2(&probe_time, sizeof probe_time));
    return fail_locked(quoted_name, error);
}

bool table_locks_check(TableLocks *locks, const GPtrArray *tables, Connection *connection, GError **error) {
    const Table *const *items = (const Table *const *)tables->pdata;
    for (guint i = 0; i < tables->len; i++) {
        TableState state = get_table_state(locks, items[i]->quoted_name);
        if (state == TABLE_LOCKED)
            return fail_locked(items[i]->quoted_name, error);
        if (state == TABLE_PROBE_DUE && !check_table(locks, items[i], connection, error))
            return false;
    }
    bool may_be_locked;
    if (!lock_probe_sample_tables(connection, items, tables->len, PROBE_TIMEOUT, &may_be_locked, error))
        return false;
    /* Finds the table. The second probe also keeps one slow response from counting as a lock. */
    for (guint i = 0; may_be_locked && i < tables->len; i++)
        if (!check_table(locks, items[i], connection, error))
            return false;
    return true;
}

typedef struct {
    const Config *config;
    Arena *arena;
    GPtrArray *tables;         /* Table, with only its names set */
    GHashTable *visited_nodes; /* a dictionary can be looked up many times */
} TableListing;

static void add_field_tables(TableListing *listing, const FieldConfig *field);

static void add_node_tables(TableListing *listing, const NodeConfig *node) {
    if (!g_hash_table_add(listing->visited_nodes, (void *)node))
        return;
    Arena *arena = listing->arena;
    const char *name = node->table.text, *dot = strchr(name, '.');
    Table *table = arena_alloc(arena, Table, 1);
    *table = (Table){.database = dot ? arena_printf(arena, "%.*s", (int)(dot - name), name)
                                     : listing->config->source.database};
    if (!table->database) /* binding reports it */
        return;
    table->quoted_name = arena_printf(arena, "%s.%s", sql_quote_identifier(arena, table->database),
                                      sql_quote_identifier(arena, dot ? dot + 1 : name));
    g_ptr_array_add(listing->tables, table);
    add_field_tables(listing, node->value);
    add_field_tables(listing, node->keyed_by);
    add_field_tables(listing, node->grouped_by);
}

/* `field` may be null. */
static void add_field_tables(TableListing *listing, const FieldConfig *field) {
    if (!field)
        return;
    if (field->node.table.text)
        add_node_tables(listing, &field->node);
    const DictionaryConfig *dictionary =
        field->kind == FIELD_LOOKUP ? config_find_dictionary(listing->config, field->source.text, nullptr)
                                    : nullptr;
    if (dictionary)
        add_node_tables(listing, &dictionary->node);
    for (guint i = 0; field->members && i < field->members->len; i++)
        add_field_tables(listing, field->members->pdata[i]);
}

/* Reads the configuration instead of a binding, because binding itself waits for locks. */
static const GPtrArray *list_tables(Arena *arena, const Config *config, const DatasetConfig *dataset) {
    g_autoptr(GHashTable) visited_nodes = g_hash_table_new(nullptr, nullptr);
    TableListing listing = {config, arena, arena_new_array(arena), visited_nodes};
    add_node_tables(&listing, &dataset->node);
    return listing.tables;
}

bool table_locks_check_dataset(TableLocks *locks, const DatasetConfig *dataset, Connection *connection,
                               int64_t deadline, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    const GPtrArray *tables = list_tables(arena, locks->config, dataset);
    while (true) {
        g_autoptr(GError) check_error = nullptr;
        if (table_locks_check(locks, tables, connection, &check_error))
            return true;
        if (!table_locks_is_lock_error(check_error, connection) || clock_get_monotonic() >= deadline)
            return fail_with_cause(error, &check_error);
        g_usleep(MIN_PROBE_INTERVAL); /* a cancellation fails the next probe */
    }
}

bool table_locks_limit_wait(Connection *connection, GError **error) {
    return connection_execute(connection, "SET lock_wait_timeout = 1", error);
}

GError *table_locks_get_error(TableLocks *locks, const DatasetConfig *dataset) {
    SCOPED_LOCK(&locks->mutex);
    if (!g_hash_table_size(locks->probe_times))
        return nullptr;
    g_autoptr(Arena) arena = arena_new();
    const GPtrArray *tables = list_tables(arena, locks->config, dataset);
    GError *lock_error = nullptr;
    for (guint i = 0; !lock_error && i < tables->len; i++) {
        const Table *table = tables->pdata[i];
        if (g_hash_table_contains(locks->probe_times, table->quoted_name))
            fail_locked(table->quoted_name, &lock_error);
    }
    return lock_error;
}
