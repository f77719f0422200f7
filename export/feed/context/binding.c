#include "export/feed/context/binding.h"

/* With no publisher to monitor the address, only a new connection follows a failover. */
constexpr int64_t MAX_UNPINNED_CONNECTION_AGE = 2 * SECOND;

static bool refresh_binding(Binding *binding, FeedContext *feed, const DatasetConfig *dataset,
                            Connection *connection, GError **error) {
    if (!table_locks_check_dataset(&feed->table_locks, dataset, connection, 0, error))
        return false;
    unsigned schema_version = schema_cache_get_dataset_version(&feed->schema_cache, dataset);
    if (binding->catalog && !binding->is_stale && binding->schema_version == schema_version)
        return true;
    Catalog *catalog = catalog_bind_dataset(feed->config, dataset, connection, error);
    if (!catalog)
        return false;
    binding_clear(binding);
    *binding = (Binding){.catalog = catalog,
                         .definition = catalog->datasets->pdata[0],
                         .schema_version = schema_version,
                         .bind_time = clock_get_monotonic()};
    return true;
}

bool binding_refresh_traced(Binding *binding, FeedContext *feed, const FeedDataset *dataset,
                            Connection *connection, GError **error) {
    if (!refresh_binding(binding, feed, dataset->config, connection, error))
        return false;
    if (!binding->trace)
        binding->trace = trace_new(binding->definition, connection, error);
    return binding->trace != nullptr;
}

Builder *binding_get_builder(Binding *binding) {
    g_assert(binding->definition);
    if (!binding->builder)
        binding->builder = builder_new(binding->definition);
    return binding->builder;
}

void binding_clear(Binding *binding) {
    g_clear_pointer(&binding->builder, builder_free);
    g_clear_pointer(&binding->trace, trace_free);
    g_clear_pointer(&binding->catalog, catalog_free);
    *binding = (Binding){};
}

bool binding_connect(Connection **connection, FeedContext *feed, CancelToken *cancel, GError **error) {
    SourceConfig source = source_pin_get_source(&feed->source_pin);
    bool is_current = *connection && connection_is_usable(*connection) &&
                      (!source.pinned_server ||
                       source.pinned_server == connection_get_server(*connection)->source.pinned_server);
    if (is_current)
        return true;
    g_clear_pointer(connection, connection_close);
    g_autoptr(Connection) new_connection = connection_open(&source, cancel, error);
    if (!new_connection || !table_locks_limit_wait(new_connection, error))
        return false;
    *connection = g_steal_pointer(&new_connection);
    return true;
}

BindingCache *binding_cache_new(FeedContext *feed, int64_t max_age, CancelToken *cancel) {
    BindingCache *cache = g_new(BindingCache, 1);
    *cache = (BindingCache){.feed = feed,
                            .cancel = cancel,
                            .max_age = max_age,
                            .bindings = g_new0(Binding, feed->config->datasets->len)};
    return cache;
}

void binding_cache_free(BindingCache *cache) {
    for (guint i = 0; i < cache->feed->config->datasets->len; i++)
        binding_clear(&cache->bindings[i]);
    g_clear_pointer(&cache->connection, connection_close);
    g_free(cache->bindings);
    g_free(cache);
}

bool binding_cache_refresh(BindingCache *cache, const DatasetConfig *dataset, GError **error) {
    int64_t now = clock_get_monotonic();
    if (!source_pin_get_source(&cache->feed->source_pin).pinned_server &&
        now - cache->connect_time >= MAX_UNPINNED_CONNECTION_AGE) {
        g_clear_pointer(&cache->connection, connection_close);
        cache->connect_time = now;
    }
    if (!binding_connect(&cache->connection, cache->feed, cache->cancel, error))
        return false;
    Binding *binding = binding_cache_get(cache, dataset);
    if (cache->max_age && now - binding->bind_time >= cache->max_age)
        binding->is_stale = true;
    return refresh_binding(binding, cache->feed, dataset, cache->connection, error);
}

bool binding_cache_is_current(BindingCache *cache, const DatasetConfig *dataset) {
    const Binding *binding = binding_cache_get(cache, dataset);
    bool is_expired = cache->max_age && clock_get_monotonic() - binding->bind_time >= cache->max_age;
    return binding->catalog && !binding->is_stale && !is_expired &&
           binding->schema_version == schema_cache_get_dataset_version(&cache->feed->schema_cache, dataset);
}

Binding *binding_cache_get(BindingCache *cache, const DatasetConfig *dataset) {
    guint index = 0;
    bool is_configured = g_ptr_array_find(cache->feed->config->datasets, dataset, &index);
    g_assert(is_configured);
    return &cache->bindings[index];
}
