#include "export/setup/check/check.h"
#include "export/document/bind/table_uses.h"

#include "base/clock.h"
#include "export/document/bind/key_check.h"
#include "export/setup/check/checks.h"
#include "export/transport/transport.h"

int64_t check_get_retained_age(const Config *config, const DatasetConfig *dataset, int64_t *run_count) {
    const RetentionLimit *limit = &config->retention.keep;
    int64_t period = DAY;
    if (dataset->schedule) {
        int64_t next_run_time = cron_get_next_time(dataset->schedule, config->timezone, clock_get_realtime());
        period = cron_get_next_time(dataset->schedule, config->timezone, next_run_time) - next_run_time;
    }
    *run_count = limit->run_count ? limit->run_count : MAX(limit->age / period, 1);
    if (limit->age)
        return limit->age;
    return dataset->schedule ? limit->run_count * period : 0;
}

/* `catalog` is null if the dataset does not match the schema; `errors` then contains the causes. */
typedef struct {
    const Catalog *catalog;
    GPtrArray *errors; /* GError */
} DatasetBindResult;

static bool check_keys(CheckContext *context, const Catalog *catalog) {
    bool keys_valid = true;
    const GPtrArray *definition_lists[] = {catalog->datasets, catalog->dictionaries};
    for (size_t i = 0; i < G_N_ELEMENTS(definition_lists); i++)
        for (guint j = 0; j < definition_lists[i]->len; j++) {
            const BoundDefinition *definition = definition_lists[i]->pdata[j];
            if (!definition)
                continue;
            g_autoptr(LockGuard) guard = definition_guard_locks(definition, context->connection);
            g_autoptr(GError) local_error = nullptr;
            if (!key_check(definition, context->connection, &local_error)) {
                findings_add_error(context->findings, local_error);
                keys_valid = false;
            }
        }
    return keys_valid;
}

static void check_dataset(CheckContext *context, const DatasetConfig *dataset,
                          DatasetBindResult bind_result) {
    findings_add_heading(context->findings, "Dataset %s", dataset->name);
    for (guint i = 0; i < bind_result.errors->len; i++)
        findings_add_error(context->findings, bind_result.errors->pdata[i]);
    if (!bind_result.catalog)
        return;
    const BoundDefinition *definition = bind_result.catalog->datasets->pdata[0];
    unsigned previous_error_count = context->findings->counts[FINDING_ERROR];
    for (guint i = 0; i < bind_result.catalog->tables->len; i++)
        schema_refine_row_estimate(bind_result.catalog->tables->pdata[i], context->connection);
    bool keys_valid = check_keys(context, bind_result.catalog);
    check_indexes(context, definition);
    check_secrets(context, definition);
    /* Planning executes the joins, so without the indexes it would scan tables as an export would. */
    if (keys_valid && context->findings->counts[FINDING_ERROR] == previous_error_count)
        check_plan(context, bind_result.catalog);
    if (dataset->topic)
        check_changes(context, definition);
}

static void check_datasets(CheckContext *context) {
    const GPtrArray *datasets = context->config->datasets;
    Arena *arena = context->arena;
    DatasetBindResult *bind_results = arena_alloc(arena, DatasetBindResult, datasets->len);
    GPtrArray *catalogs = arena_new_array(arena), *definitions = arena_new_array(arena);
    for (guint i = 0; i < datasets->len; i++) {
        bind_results[i].errors =
            arena_adopt(arena, g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free),
                        (GDestroyNotify)g_ptr_array_unref);
        bind_results[i].catalog =
            arena_adopt(arena,
                        catalog_bind_collecting_errors(context->config, datasets->pdata[i],
                                                       context->connection, bind_results[i].errors),
                        (GDestroyNotify)catalog_free);
        if (!bind_results[i].catalog)
            continue;
        g_ptr_array_add(catalogs, (void *)bind_results[i].catalog);
        g_ptr_array_add(definitions, bind_results[i].catalog->datasets->pdata[0]);
    }
    check_snapshot(context, catalogs);
    check_capture_mode(context, definitions);
    for (guint i = 0; i < datasets->len && !cancel_is_requested(context->cancel); i++)
        check_dataset(context, datasets->pdata[i], bind_results[i]);
}

void check_run_all(const Config *config, CancelToken *cancel, Findings *findings) {
    g_autoptr(Arena) arena = arena_new();
    CheckContext context = {.config = config, .cancel = cancel, .findings = findings, .arena = arena};
    check_database(&context);
    if (context.connection)
        check_datasets(&context);
    if (transport_uses_kafka(config))
        check_kafka(&context);
    check_disk(&context);
    g_clear_pointer(&context.connection, connection_close);
}
