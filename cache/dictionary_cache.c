#include "cache/dictionary_cache.h"

#include "base/lock.h"

struct DictionaryCache {
    pthread_mutex_t mutex;
    GPtrArray *dictionaries;
    uint64_t *generations;
};

DictionaryCache *dictionary_cache_new(size_t count) {
    DictionaryCache *cache = g_new(DictionaryCache, 1);
    *cache = (DictionaryCache){.mutex = PTHREAD_MUTEX_INITIALIZER,
                               .dictionaries = dictionary_array_new(count),
                               .generations = g_new0(uint64_t, count)};
    return cache;
}

void dictionary_cache_free(DictionaryCache *cache) {
    g_ptr_array_unref(cache->dictionaries);
    g_free(cache->generations);
    g_free(cache);
}

GPtrArray *dictionary_cache_pin(DictionaryCache *cache) {
    SCOPED_LOCK(&cache->mutex);
    GPtrArray *pinned = dictionary_array_new(cache->dictionaries->len);
    for (guint i = 0; i < pinned->len; i++)
        pinned->pdata[i] = dictionary_ref(cache->dictionaries->pdata[i]);
    return pinned;
}

void dictionary_cache_invalidate(DictionaryCache *cache, size_t index) {
    SCOPED_LOCK(&cache->mutex);
    dictionary_unref(g_steal_pointer(&cache->dictionaries->pdata[index]));
    cache->generations[index]++;
}

void dictionary_cache_invalidate_all(DictionaryCache *cache) {
    for (guint i = 0; i < cache->dictionaries->len; i++)
        dictionary_cache_invalidate(cache, i);
}

uint64_t dictionary_cache_get_generation(DictionaryCache *cache, size_t index) {
    SCOPED_LOCK(&cache->mutex);
    return cache->generations[index];
}

bool dictionary_cache_install(DictionaryCache *cache, size_t index, uint64_t generation,
                              Dictionary *dictionary) {
    SCOPED_LOCK(&cache->mutex);
    if (generation != cache->generations[index])
        return false;
    dictionary_unref(cache->dictionaries->pdata[index]);
    cache->dictionaries->pdata[index] = dictionary_ref(dictionary);
    return true;
}
