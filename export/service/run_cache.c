#include "export/service/run_cache.h"

#include <stdatomic.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/lock.h"

/* A directory that changed within this time can change again without a new timestamp. */
constexpr int64_t MAX_TIMESTAMP_GRANULARITY = 100 * MILLISECOND;

typedef struct {
    RunList list; /* first, so that run_list_unref can cast */
    atomic_uint reference_count;
    int64_t change_time; /* of the directory; -1 if it was too recent to validate the entry */
} RunCacheEntry;

struct RunCache {
    const Config *config;
    pthread_mutex_t mutex; /* guards `entries` */
    GHashTable *entries;   /* from DatasetConfig to RunCacheEntry */
};

void run_list_unref(RunList *list) {
    RunCacheEntry *entry = (RunCacheEntry *)list;
    if (--entry->reference_count)
        return;
    g_ptr_array_unref(list->runs);
    g_free(entry);
}

RunCache *run_cache_new(const Config *config) {
    RunCache *cache = g_new(RunCache, 1);
    *cache = (RunCache){.config = config,
                        .mutex = PTHREAD_MUTEX_INITIALIZER,
                        .entries =
                            g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)run_list_unref)};
    return cache;
}

void run_cache_free(RunCache *cache) {
    g_hash_table_unref(cache->entries);
    g_free(cache);
}

/* Returns 0 if stat fails. */
static int64_t get_change_time(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return 0;
    return status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec / 1'000;
}

RunList *run_cache_get(RunCache *cache, const DatasetConfig *dataset, GError **error) {
    g_assert(dataset);
    g_autofree char *directory = runs_get_directory(cache->config, dataset->name);
    SCOPED_LOCK(&cache->mutex);
    int64_t change_time = get_change_time(directory);
    RunCacheEntry *entry = g_hash_table_lookup(cache->entries, dataset);
    if (!entry || entry->change_time != change_time) {
        bool is_stable = llabs(clock_get_realtime() - change_time) > MAX_TIMESTAMP_GRANULARITY;
        GPtrArray *runs = runs_list(directory, error);
        if (!runs)
            return nullptr;
        entry = g_new(RunCacheEntry, 1);
        *entry = (RunCacheEntry){
            .list = {runs}, .reference_count = 1, .change_time = is_stable ? change_time : -1};
        g_hash_table_insert(cache->entries, (void *)dataset, entry);
    }
    entry->reference_count++;
    return &entry->list;
}

bool run_cache_get_summaries(RunCache *cache, const DatasetConfig *dataset, Arena *arena,
                             RunSummaryList *summaries, GError **error) {
    g_autoptr(RunList) list = run_cache_get(cache, dataset, error);
    if (!list)
        return false;
    const GPtrArray *runs = list->runs;
    RunSummary *items = g_new(RunSummary, runs->len);
    arena_adopt(arena, items, g_free);
    for (guint i = 0; i < runs->len; i++) {
        const Run *run = runs->pdata[i];
        const Manifest *manifest = run->manifest;
        items[i] = (RunSummary){.name = arena_strdup(arena, manifest->run),
                                .sequence = manifest->sequence,
                                .document_count = manifest->document_count,
                                .size = manifest->size,
                                .raw_size = manifest->raw_size,
                                .file_count = manifest->file_count,
                                .snapshot = arena_strdup(arena, manifest->snapshot),
                                .start_time = manifest->started,
                                .snapshot_time = manifest->snapshot_time,
                                .finish_time = manifest->finished};
    }
    *summaries = (RunSummaryList){.items = items, .count = runs->len};
    return true;
}
