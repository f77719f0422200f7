#include "export/feed/context/partial_catalog.h"

static Catalog *bind_remaining_datasets(const PartialCatalog *result, const Config *config,
                                        const GPtrArray *datasets, Connection *connection, GError **error) {
    g_autoptr(GPtrArray) remaining_datasets = g_ptr_array_new();
    for (guint i = 0; i < datasets->len; i++)
        if (!result->errors.items[i])
            g_ptr_array_add(remaining_datasets, datasets->pdata[i]);
    return catalog_bind(config, remaining_datasets, connection, error);
}

static bool find_bind_errors(PartialCatalog *result, const Config *config, const GPtrArray *datasets,
                             Connection *connection, GError **error) {
    for (guint i = 0; i < datasets->len; i++) {
        GError **bind_error = &result->errors.items[i];
        if (*bind_error)
            continue;
        g_autoptr(Catalog) catalog = catalog_bind_dataset(config, datasets->pdata[i], connection, bind_error);
        if (!catalog && !connection_is_usable(connection))
            return fail_with_cause(error, bind_error);
    }
    return true;
}

bool partial_catalog_bind(PartialCatalog *result, const GPtrArray *datasets, TableLocks *locks,
                          int64_t lock_timeout, Connection *connection, GError **error) {
    partial_catalog_clear(result);
    if (!table_locks_limit_wait(connection, error))
        return false;
    int64_t deadline = clock_get_monotonic() + lock_timeout;
    for (guint i = 0; i < datasets->len; i++) {
        GError *lock_error = nullptr;
        if (!table_locks_check_dataset(locks, datasets->pdata[i], connection, deadline, &lock_error) &&
            !connection_is_usable(connection))
            return fail_with_cause(error, &lock_error);
        vector_append(&result->errors, lock_error);
    }
    /* One catalog loads each table once, so the datasets are bound separately only to attribute an error. */
    g_autoptr(GError) bind_error = nullptr;
    result->catalog = bind_remaining_datasets(result, locks->config, datasets, connection, &bind_error);
    if (result->catalog)
        return true;
    if (!connection_is_usable(connection))
        return fail_with_cause(error, &bind_error);
    if (!find_bind_errors(result, locks->config, datasets, connection, error))
        return false;
    result->catalog = bind_remaining_datasets(result, locks->config, datasets, connection, error);
    return result->catalog != nullptr;
}

bool partial_catalog_check_usable(const PartialCatalog *result, GError **error) {
    for (size_t i = 0; i < result->errors.count; i++)
        if (!result->errors.items[i] || error_is_retryable(result->errors.items[i]))
            return true;
    if (!result->errors.count)
        return true;
    g_propagate_error(error, g_error_copy(result->errors.items[0]));
    return false;
}

void partial_catalog_clear(PartialCatalog *result) {
    g_clear_pointer(&result->catalog, catalog_free);
    for (size_t i = 0; i < result->errors.count; i++)
        g_clear_error(&result->errors.items[i]);
    vector_clear(&result->errors);
}
