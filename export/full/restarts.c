#include "export/full/restarts.h"

#include "base/log.h"
#include "base/retry.h"
#include "db/connection_limit.h"
#include "db/schema_wait.h"
#include "export/document/bind/catalog.h"
#include "export/document/bind/table_uses.h"

/* The time without a schema change that a restart waits for doubles, until it exceeds the pauses between the
 * statements of a migration. */
constexpr int64_t FIRST_STABLE_PERIOD = SECOND;
constexpr int64_t MAX_STABLE_PERIOD = MINUTE;

/* One reads, and one is the probe connection of the LockGuard. */
constexpr unsigned MIN_CONNECTION_COUNT = 2;

static bool wait_for_stable_schema(const RestartableExport *export, Connection *connection,
                                   const Catalog *catalog, int64_t stable_period, GError **error) {
    AUTO_VECTOR(TableUse) uses = {};
    table_uses_add_catalog(&uses, catalog);
    export->progress->wait_reason = WAIT_SCHEMA_CHANGE;
    bool is_stable =
        schema_wait_until_stable(connection, &uses, stable_period, export->config->source.timeout, error);
    export->progress->wait_reason = WAIT_NONE;
    return is_stable;
}

/* `previous_catalog` is that of the attempt that failed, or null. */
static Catalog *bind_stable_schema(const RestartableExport *export, const Catalog *previous_catalog,
                                   unsigned failure_count, GError **error) {
    g_autoptr(Connection) connection = connection_limit_open(&export->config->source, export->cancel, error);
    if (!connection || !connection_limit_check(connection, MIN_CONNECTION_COUNT, "an export", error))
        return nullptr;
    if (previous_catalog &&
        !wait_for_stable_schema(export, connection, previous_catalog,
                                retry_compute_delay(FIRST_STABLE_PERIOD, MAX_STABLE_PERIOD, failure_count),
                                error))
        return nullptr;
    g_autoptr(Catalog) catalog = catalog_bind(export->config, export->datasets, connection, error);
    if (!catalog || !wait_for_stable_schema(export, connection, catalog, 0, error))
        return nullptr;
    return g_steal_pointer(&catalog);
}

static bool fail_restart_limit(const RestartableExport *export, const GError *attempt_error, GError **error) {
    return fail_with_code(
        error, ERROR_FAILED,
        "the export reached source.max_export_restarts (%u): %s; export when no migration is "
        "running%s",
        (unsigned)export->config->source.max_export_restarts, attempt_error->message,
        export->keeps_parts ? "" : ", or use --resume, which keeps finished parts");
}

bool restarts_run_export(const RestartableExport *export, GError **error) {
    g_autoptr(Catalog) catalog = nullptr;
    uint64_t finished_part_count = 0;
    for (unsigned failure_count = 0;; export->progress->restart_count++) {
        progress_reset(export->progress);
        g_autoptr(Catalog) previous_catalog = g_steal_pointer(&catalog);
        catalog = bind_stable_schema(export, previous_catalog, failure_count, error);
        if (!catalog)
            return false;
        g_autoptr(GError) attempt_error = nullptr;
        if (export->attempt(export->context, catalog, &attempt_error))
            return true;
        if (!error_has_code(attempt_error, ERROR_SCHEMA_CHANGED))
            return fail_with_cause(error, &attempt_error);
        if (export->keeps_parts && export->progress->shard_count > finished_part_count) {
            finished_part_count = export->progress->shard_count;
            failure_count = 0;
        }
        if (++failure_count > export->config->source.max_export_restarts)
            return fail_restart_limit(export, attempt_error, error);
        log_warning("restarting the export after a schema change: %s", attempt_error->message);
    }
}
