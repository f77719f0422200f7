#include "db/lock_probe.h"

#include <inttypes.h>
#include <mysqld_error.h>

#include "base/clock.h"
#include "db/client.h"
#include "db/sql.h"

constexpr unsigned MYSQL_QUERY_TIMED_OUT = 3024;

/* One timeout can also be a table cache flush on MariaDB, or a thread that got no CPU on MySQL. */
constexpr unsigned CONFIRMATION_COUNT = 2;
constexpr int64_t MARIADB_CONFIRMATION_DELAY = 50 * MILLISECOND;

/* For MySQL, whose lock_wait_timeout is at least one second. */
constexpr int64_t PROBE_TIMEOUT = 100 * MILLISECOND;

#define QUERY_BODY " 1 FROM DUAL WHERE FALSE"

typedef enum { PROBE_PASSED, PROBE_BLOCKED, PROBE_DENIED, PROBE_REJECTED } ProbeResult;

/* The server opens every table that a statement names, before it discards the condition. */
static char *format_condition(const TableUse *use) {
    g_auto(Buffer) sql = {};
    sql_append(&sql, " AND EXISTS (SELECT 1");
    for (guint i = 0; use->expressions && i < use->expressions->len; i++)
        if (strchr(use->expressions->pdata[i], '(')) /* else it has neither a subquery nor a function call */
            buffer_printf(&sql, ", (%s\n)", (const char *)use->expressions->pdata[i]);
    return g_strdup_printf("%s FROM %s self)", buffer_get_string(&sql), use->table->quoted_name);
}

static char *format_conditions(const TableUses *uses, const Table *ignored_table) {
    g_autoptr(GHashTable) conditions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_auto(Buffer) sql = {};
    for (size_t i = 0; i < uses->count; i++) {
        if (uses->items[i].table == ignored_table)
            continue;
        char *condition = format_condition(&uses->items[i]);
        if (g_hash_table_add(conditions, condition))
            sql_append(&sql, condition);
    }
    return g_strdup(buffer_get_string(&sql));
}

char *lock_probe_format_query(const TableUses *uses) {
    g_autofree char *conditions = format_conditions(uses, nullptr);
    return g_strconcat("SELECT" QUERY_BODY, conditions, nullptr);
}

static bool run_probe(Connection *connection, const char *conditions, int64_t timeout, ProbeResult *result,
                      GError **error) {
    g_autofree char *sql =
        connection->is_mariadb
            ? g_strconcat("SET STATEMENT lock_wait_timeout = 0 FOR SELECT" QUERY_BODY, conditions, nullptr)
            : g_strdup_printf("SELECT /*+ MAX_EXECUTION_TIME(%" PRId64 ") */" QUERY_BODY "%s",
                              timeout / MILLISECOND, conditions);
    g_autoptr(GError) query_error = nullptr;
    *result = PROBE_PASSED;
    if (connection_execute(connection, sql, &query_error))
        return true;
    if (!connection_is_usable(connection) || error_has_code(query_error, ERROR_CANCELLED))
        return fail_with_cause(error, &query_error);
    unsigned error_number = mysql_errno(connection->handle);
    if (error_number == ER_LOCK_WAIT_TIMEOUT || error_number == MYSQL_QUERY_TIMED_OUT)
        *result = PROBE_BLOCKED;
    else
        *result = error_has_code(query_error, ERROR_DENIED) ? PROBE_DENIED : PROBE_REJECTED;
    return true;
}

/* A read of a MyISAM table also waits for the table-level lock of any write. The server requests that lock
 * after it has opened all tables, so naming an absent table last leaves only the metadata locks. An account
 * with table-level grants cannot name one, and keeps `*result`. */
static bool exclude_table_level_lock(Connection *connection, const Table *table, const char *condition,
                                     int64_t timeout, ProbeResult *result, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    const char *conditions = arena_printf(arena, "%s AND EXISTS (SELECT 1 FROM %s.rowfold_absent_table)",
                                          condition, sql_quote_identifier(arena, table->database));
    ProbeResult metadata_result;
    if (!run_probe(connection, conditions, timeout, &metadata_result, error))
        return false;
    if (metadata_result != PROBE_DENIED)
        *result = metadata_result;
    return true;
}

static bool probe_use(Connection *connection, const TableUse *use, ProbeResult *result, GError **error) {
    g_autofree char *condition = format_condition(use);
    *result = PROBE_BLOCKED;
    for (unsigned i = 0; i < CONFIRMATION_COUNT && *result == PROBE_BLOCKED; i++) {
        if (!run_probe(connection, condition, PROBE_TIMEOUT, result, error))
            return false;
        if (*result == PROBE_BLOCKED && connection->is_mariadb)
            cancel_sleep(connection->cancel, MARIADB_CONFIRMATION_DELAY);
    }
    if (*result != PROBE_BLOCKED || use->table->transactional)
        return true;
    return exclude_table_level_lock(connection, use->table, condition, PROBE_TIMEOUT, result, error);
}

bool lock_probe_sample_tables(Connection *connection, const Table *const *tables, size_t table_count,
                              int64_t timeout, bool *may_be_blocked, GError **error) {
    g_assert(timeout >= MILLISECOND);
    TableUses uses = {};
    for (size_t i = 0; i < table_count; i++)
        vector_append(&uses, (TableUse){tables[i], nullptr});
    g_autofree char *conditions = format_conditions(&uses, nullptr);
    vector_clear(&uses);
    ProbeResult result = PROBE_PASSED;
    if (table_count && !run_probe(connection, conditions, timeout, &result, error))
        return false;
    if (table_count == 1 && result == PROBE_BLOCKED && !tables[0]->transactional &&
        !exclude_table_level_lock(connection, tables[0], conditions, timeout, &result, error))
        return false;
    /* A table that is missing or denied hides the state of the others. */
    *may_be_blocked = table_count == 1 ? result == PROBE_BLOCKED : result != PROBE_PASSED;
    return true;
}

bool lock_probe_find_blocked_table(Connection *connection, const TableUses *uses, const Table *ignored_table,
                                   const Table **blocked_table, GError **error) {
    *blocked_table = nullptr;
    g_autofree char *conditions = format_conditions(uses, ignored_table);
    ProbeResult result;
    if (!run_probe(connection, conditions, PROBE_TIMEOUT, &result, error))
        return false;
    if (result == PROBE_PASSED)
        return true;
    for (const TableUse *use = uses->items; use < uses->items + uses->count && !*blocked_table; use++) {
        if (use->table == ignored_table)
            continue;
        if (!probe_use(connection, use, &result, error))
            return false;
        if (result == PROBE_BLOCKED)
            *blocked_table = use->table;
    }
    return true;
}
