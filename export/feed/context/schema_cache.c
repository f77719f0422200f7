#include "export/feed/context/schema_cache.h"

#include "export/document/bind/catalog.h"

void schema_cache_init(SchemaCache *cache, const Config *config) {
    *cache = (SchemaCache){.config = config,
                           .dataset_versions = g_new0(atomic_uint, config->datasets->len),
                           .dictionaries = dictionary_cache_new(config->dictionaries->len)};
}

void schema_cache_clear(SchemaCache *cache) {
    g_clear_pointer(&cache->dictionaries, dictionary_cache_free);
    g_clear_pointer(&cache->dataset_versions, g_free);
}

void schema_cache_invalidate(SchemaCache *cache) {
    cache->version++;
    dictionary_cache_invalidate_all(cache->dictionaries);
}

static atomic_uint *find_dataset_version(const SchemaCache *cache, const DatasetConfig *dataset) {
    guint index = 0;
    bool is_configured = g_ptr_array_find(cache->config->datasets, dataset, &index);
    g_assert(is_configured);
    return &cache->dataset_versions[index];
}

void schema_cache_invalidate_dataset(SchemaCache *cache, const DatasetConfig *dataset) {
    ++*find_dataset_version(cache, dataset);
    for (guint i = 0; i < cache->config->dictionaries->len; i++)
        if (catalog_uses_dictionary(cache->config, dataset, i))
            dictionary_cache_invalidate(cache->dictionaries, i);
}

unsigned schema_cache_get_dataset_version(const SchemaCache *cache, const DatasetConfig *dataset) {
    return cache->version + *find_dataset_version(cache, dataset);
}
