#include "db/schema_wait.h"

#include "base/clock.h"
#include "db/client.h"
#include "db/result.h"
#include "db/sql.h"

constexpr int64_t POLL_INTERVAL = 100 * MILLISECOND;

/* Both servers reset CREATE_TIME with every ALTER TABLE, an instant one too. */
static char *read_create_times(Connection *connection, const TableUses *uses, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GHashTable) tables = g_hash_table_new(nullptr, nullptr);
    g_auto(Buffer) times = {};
    for (size_t i = 0; i < uses->count; i++) {
        const Table *table = uses->items[i].table;
        if (!g_hash_table_add(tables, (void *)table))
            continue;
        const char *sql = arena_printf(
            arena,
            "SELECT CREATE_TIME FROM information_schema.TABLES WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s",
            sql_quote_string(arena, table->database), sql_quote_string(arena, table->name));
        g_autoptr(Result) create_time = result_query(connection, sql, error);
        if (!create_time)
            return nullptr;
        buffer_append(&times, result_get_bytes(create_time, 0, 0));
        buffer_append_char(&times, ',');
    }
    return g_strdup(buffer_get_string(&times));
}

static bool wait_until_unblocked(Connection *connection, const TableUses *uses, int64_t deadline,
                                 int64_t timeout, GError **error) {
    for (;; cancel_sleep(connection->cancel, POLL_INTERVAL)) {
        const Table *blocked_table;
        if (!lock_probe_find_blocked_table(connection, uses, nullptr, &blocked_table, error))
            return false;
        if (!blocked_table)
            return true;
        if (clock_get_monotonic() >= deadline)
            return fail_with_code(
                error, ERROR_UNAVAILABLE,
                "a schema change or LOCK TABLES still blocks reads of %s after source.timeout (%g s)",
                blocked_table->quoted_name, clock_to_seconds(timeout));
    }
}

bool schema_wait_until_stable(Connection *connection, const TableUses *uses, int64_t stable_period,
                              int64_t timeout, GError **error) {
    int64_t deadline = clock_get_monotonic() + timeout;
    g_autofree char *previous_times = nullptr;
    for (;; cancel_sleep(connection->cancel, stable_period)) {
        if (!wait_until_unblocked(connection, uses, deadline, timeout, error))
            return false;
        if (!stable_period || clock_get_monotonic() >= deadline)
            return true;
        g_autofree char *times = read_create_times(connection, uses, error);
        if (!times)
            return false;
        if (g_strcmp0(times, previous_times) == 0)
            return true;
        g_free(previous_times);
        previous_times = g_steal_pointer(&times);
    }
}
