/* Checks the server, the account and the binary log. */
#include "export/setup/check/checks.h"

#include "base/clock.h"
#include "db/grants.h"
#include "db/lock_targets.h"
#include "db/position.h"
#include "db/replica.h"
#include "db/result.h"
#include "db/server_selection.h"
#include "db/sql.h"
#include "export/feed/capture/mode.h"
#include "export/feed/feed.h"

/* The lease, the binlog stream and its query connection, three publisher workers, a sweep and a dictionary
 * refresh. */
constexpr unsigned FEED_CONNECTION_COUNT = 8;

static void check_replica(CheckContext *context) {
    Findings *findings = context->findings;
    ReplicaStatus replica = {};
    if (!replica_update_status(context->connection, &replica, nullptr) || replica.state == REPLICA_NONE)
        return;
    if (replica_get_staleness_reason(&replica)) {
        findings_add(findings, FINDING_WARNING, "the source %s, so runs and the feed are out of date",
                     replica_get_staleness_reason(&replica));
        findings_add_hint(findings,
                          "see SHOW REPLICA STATUS; if it is no longer a replica, RESET REPLICA ALL;");
    } else if (replica.state == REPLICA_UNKNOWN) {
        g_autofree char *grant = grants_format_statement(
            context->connection, replica_get_required_privilege(context->connection), "*.*");
        findings_add(
            findings, FINDING_WARNING,
            "the source is read-only; if it is a replica, this account cannot read its replication lag");
        findings_add_hint(findings, "%s;", grant);
    } else {
        findings_add(findings, FINDING_OK, "a replica, %.0f s behind", clock_to_seconds(replica.lag));
    }
}

/* `feed_error` is only a warning if no dataset has a feed. */
static void report_feed_error(CheckContext *context, const GError *feed_error) {
    bool has_feed = false;
    for (guint i = 0; i < context->config->datasets->len; i++) {
        const DatasetConfig *dataset = context->config->datasets->pdata[i];
        has_feed |= dataset->topic != nullptr;
    }
    findings_add(context->findings, has_feed ? FINDING_ERROR : FINDING_WARNING, "%s", feed_error->message);
}

void check_database(CheckContext *context) {
    Findings *findings = context->findings;
    const Config *config = context->config;
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(GError) selection_error = nullptr;
    g_autoptr(GError) named_lock_error = nullptr;
    findings_add_heading(findings, "Database");
    /* A server that the feed rejects may still accept a connection, so the other checks can run. */
    Server selected_server;
    bool is_selected =
        server_select(&config->source, nullptr, false, context->cancel, &selected_server, &selection_error);
    Connection *connection = context->connection = connection_open(
        is_selected ? &selected_server.source : &config->source, context->cancel, &local_error);
    g_autoptr(Result) session =
        connection ? result_query(connection,
                                  "SELECT SUBSTRING_INDEX(VERSION(), '-', 1), CURRENT_USER(), "
                                  "IF(@@max_user_connections > 0, LEAST(@@max_user_connections, "
                                  "@@max_connections), @@max_connections)",
                                  &local_error)
                   : nullptr;
    if (!session) {
        findings_add_error(findings, local_error);
        if (error_has_code(local_error, ERROR_DENIED))
            findings_add_hint(
                findings,
                "check source.user and source.password, and GRANT SELECT on the database to that account");
        else if (!error_has_code(local_error, ERROR_FAILED)) /* ERROR_FAILED messages include a hint */
            findings_add_hint(findings,
                              "check `source` in the configuration, and that the server is running");
        g_clear_pointer(&context->connection, connection_close);
        return;
    }
    const Server *server = connection_get_server(connection);
    findings_add(findings, FINDING_OK, "%s %s, as %s, on the %s server %s",
                 connection_is_mariadb(connection) ? "MariaDB" : "MySQL", result_get_string(session, 0, 0),
                 result_get_string(session, 0, 1), server->is_writable ? "writable" : "read-only",
                 server->name);
    if (selection_error)
        report_feed_error(context, selection_error);
    if (!grants_check_named_locks(connection, &named_lock_error))
        report_feed_error(context, named_lock_error);
    check_replica(context);
    unsigned required_connection_count = (unsigned)config->threads + FEED_CONNECTION_COUNT;
    if (result_get_unsigned(session, 0, 2) < required_connection_count) {
        findings_add(findings, FINDING_WARNING,
                     "this account may have %s connections; an export and the feed together need %u",
                     result_get_string(session, 0, 2), required_connection_count);
        findings_add_hint(findings,
                          "lower `threads`, or raise max_connections and the account's MAX_USER_CONNECTIONS");
    }
}

/* Adds a warning, and returns false, if the account cannot lock tables in `database`. */
static bool check_lock_grant(CheckContext *context, const char *database, const char *consequence) {
    g_autoptr(GError) probe_error = nullptr;
    if (grants_check_lock_tables(context->connection, database, &probe_error))
        return true;
    bool is_denied = error_has_code(probe_error, ERROR_DENIED);
    findings_add(context->findings, FINDING_WARNING, "without a brief table lock in `%s`, %s%s%s", database,
                 consequence, is_denied ? "" : ": ", is_denied ? "" : probe_error->message);
    if (is_denied) {
        g_autofree char *grant = grants_format_statement(
            context->connection, "LOCK TABLES",
            arena_printf(context->arena, "%s.*", sql_quote_identifier(context->arena, database)));
        findings_add_hint(context->findings, "%s;", grant);
    }
    return false;
}

/* Adds warnings, and returns false, if an export of some catalog cannot lock its tables. */
static bool check_table_lock(CheckContext *context, const GPtrArray *catalogs, const char *consequence) {
    g_autoptr(GHashTable) checked_databases = g_hash_table_new(g_str_hash, g_str_equal);
    bool can_lock = true;
    for (guint i = 0; i < catalogs->len; i++) {
        const Catalog *catalog = catalogs->pdata[i];
        g_autoptr(GError) list_error = nullptr;
        const GPtrArray *targets = lock_targets_list(context->arena, context->connection, catalog->tables,
                                                     catalog->expressions, &list_error);
        if (!targets) {
            findings_add(context->findings, FINDING_WARNING, "without a brief table lock, %s: %s",
                         consequence, list_error->message);
            can_lock = false;
        }
        for (guint j = 0; targets && j < targets->len; j++) {
            const LockTarget *target = targets->pdata[j];
            if (g_hash_table_add(checked_databases, (void *)target->database))
                can_lock &= check_lock_grant(context, target->database, consequence);
        }
    }
    return can_lock;
}

static void check_snapshot_method(CheckContext *context, const GPtrArray *catalogs) {
    Findings *findings = context->findings;
    bool trusts_log = context->config->source.trust_binlog;
    g_autoptr(GError) log_error = nullptr;
    bool is_log_usable = position_check_identifies_snapshot(context->connection, &log_error);
    if (trusts_log && is_log_usable) {
        findings_add(findings, FINDING_OK,
                     "an export's connections share a snapshot by log position (source.trust_binlog)");
        check_table_lock(context, catalogs,
                         "an export under continuous writes may read on fewer connections");
        return;
    }
    if (trusts_log)
        findings_add(findings, FINDING_WARNING, "source.trust_binlog has no effect while %s",
                     log_error->message);
    if (check_table_lock(context, catalogs, "an export reads on one connection"))
        findings_add(findings, FINDING_OK, "an export's connections share a snapshot by a brief table lock");
    else if (is_log_usable)
        findings_add_hint(findings, "or set source.trust_binlog, if every write is logged");
}

void check_snapshot(CheckContext *context, const GPtrArray *catalogs) {
    if (context->config->threads > 1 && catalogs->len)
        check_snapshot_method(context, catalogs);
    g_autoptr(GHashTable) checked_names = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < catalogs->len; i++) {
        const Catalog *catalog = catalogs->pdata[i];
        for (guint j = 0; j < catalog->tables->len; j++) {
            const Table *table = catalog->tables->pdata[j];
            if (table->transactional || !g_hash_table_add(checked_names, (void *)table->quoted_name))
                continue;
            findings_add(context->findings, FINDING_WARNING,
                         "`%s` %s, so a run that reads it has no snapshot", table->name,
                         table->is_view ? "may read a table that is not transactional"
                                        : "is not transactional");
            if (!table->is_view)
                findings_add_hint(context->findings, "ALTER TABLE %s ENGINE = InnoDB;", table->quoted_name);
        }
    }
}

static void check_binlog_settings(CheckContext *context) {
    Findings *findings = context->findings;
    g_autoptr(Result) log_settings =
        result_query(context->connection,
                     "SELECT @@global.binlog_row_image, @@global.binlog_expire_logs_seconds", nullptr);
    if (log_settings && result_cell_equals(log_settings, 0, 0, "MINIMAL")) {
        findings_add(findings, FINDING_WARNING,
                     "binlog_row_image is MINIMAL: a change to a row whose join column is not in its key "
                     "requires a sweep");
        findings_add_hint(findings,
                          "SET GLOBAL binlog_row_image = 'FULL'; and put that in the server's options");
    }
    int64_t expiry = log_settings ? (int64_t)result_get_unsigned(log_settings, 0, 1) * SECOND : 0;
    if (expiry && expiry < DAY) {
        g_autofree char *expiry_text = findings_format_duration(expiry);
        findings_add(findings, FINDING_WARNING,
                     "the binary log is retained for %s: a longer feed outage requires a sweep", expiry_text);
        findings_add_hint(
            findings, "SET GLOBAL binlog_expire_logs_seconds = 604800; and put that in the server's options");
    }
}

void check_capture_mode(CheckContext *context, const GPtrArray *definitions) {
    g_autoptr(GError) binlog_error = nullptr;
    context->mode = capture_mode_choose(context->config, definitions, context->connection, context->cancel,
                                        &binlog_error);
    const char *mode_name = capture_mode_get_name(context->mode);
    if (context->mode == CAPTURE_BINLOG && binlog_error) {
        findings_add(context->findings, FINDING_ERROR, "feed.changes is binlog, but %s",
                     binlog_error->message);
    } else if (context->mode == CAPTURE_BINLOG) {
        findings_add(context->findings, FINDING_OK, "the feed follows changes by binlog");
        check_binlog_settings(context);
    } else if (binlog_error) {
        findings_add(context->findings, FINDING_WARNING,
                     "the feed follows changes by %s, which is slower than binlog: %s", mode_name,
                     binlog_error->message);
    } else {
        findings_add(context->findings, FINDING_OK, "the feed follows changes by %s, as configured",
                     mode_name);
    }
}
