/* Data that the feed derives from the source and must discard after DDL: the cached dictionaries, and every
 * Binding, which is valid for one schema_cache_get_dataset_version. Thread-safe. */
#pragma once

#include <stdatomic.h>

#include "cache/dictionary_cache.h"
#include "config/config.h"

typedef struct {
    const Config *config;
    atomic_uint version;
    atomic_uint *dataset_versions; /* by index in Config.datasets */
    DictionaryCache *dictionaries;
} SchemaCache;

void schema_cache_init(SchemaCache *cache, const Config *config);
void schema_cache_clear(SchemaCache *cache);

/* Call when the source may differ from the cached dictionaries or the bindings, before marking the affected
 * keys. */
void schema_cache_invalidate(SchemaCache *cache);

/* Like schema_cache_invalidate, for only the bindings of `dataset` and the dictionaries that it uses. */
void schema_cache_invalidate_dataset(SchemaCache *cache, const DatasetConfig *dataset);

/* Changes with each invalidation that affects `dataset`. */
unsigned schema_cache_get_dataset_version(const SchemaCache *cache, const DatasetConfig *dataset);
