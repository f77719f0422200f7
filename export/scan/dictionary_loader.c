#include "export/scan/dictionary_loader.h"

#include "export/document/bind/key_check.h"
#include "export/document/build/dictionaries.h"
#include "export/plan/sections.h"

constexpr uint64_t MAX_SECTION_ROW_COUNT = 100'000;

typedef struct DictionaryLoader DictionaryLoader;

typedef struct {
    DictionaryLoader *loader;
    KeyRange range;
} DictionaryLoadJob;

struct DictionaryLoader {
    Pool *pool;
    unsigned thread_count;
    Snapshot *snapshot;
    const BoundDefinition *definition;
    Dictionary *dictionary;
    pthread_mutex_t insert_mutex;
    Sections sections;
    DictionaryLoadJob *jobs;
};

static bool read_section(void *context, Connection *connection, GError **error) {
    const DictionaryLoadJob *job = context;
    DictionaryLoader *loader = job->loader;
    return dictionary_load_range(loader->dictionary, &loader->insert_mutex, loader->definition, job->range,
                                 connection, error);
}

static bool run_load_job(void *argument, unsigned, GError **error) {
    DictionaryLoadJob *job = argument;
    return snapshot_read(job->loader->snapshot, read_section, job, error);
}

static bool find_sections(void *context, Connection *connection, GError **error) {
    DictionaryLoader *loader = context;
    if (!key_check(loader->definition, connection, error))
        return false;
    if (!sections_can_split(loader->definition))
        return true;
    unsigned section_count =
        sections_compute_count(loader->definition->root->table, loader->thread_count, MAX_SECTION_ROW_COUNT);
    return sections_find(&loader->sections, loader->definition, section_count, 0, connection, error);
}

static bool start_loading(void *argument, unsigned, GError **error) {
    DictionaryLoader *loader = argument;
    if (!snapshot_read(loader->snapshot, find_sections, loader, error))
        return false;
    uint32_t section_count = loader->sections.starts.count;
    loader->jobs = g_new(DictionaryLoadJob, MAX(section_count, 1));
    for (uint32_t i = 0; i < MAX(section_count, 1); i++) {
        loader->jobs[i] = (DictionaryLoadJob){.loader = loader};
        if (section_count)
            loader->jobs[i].range = sections_get_range(&loader->sections, i);
        pool_submit(loader->pool, run_load_job, &loader->jobs[i]);
    }
    return true;
}

GPtrArray *dictionaries_load(const Catalog *catalog, Pool *pool, unsigned thread_count, Snapshot *snapshot,
                             GError **error) {
    g_autoptr(GPtrArray) dictionaries = dictionary_array_new(catalog->dictionaries->len);
    g_autofree DictionaryLoader *loaders = g_new(DictionaryLoader, dictionaries->len);
    for (guint i = 0; i < dictionaries->len; i++) {
        const BoundDefinition *definition = catalog->dictionaries->pdata[i];
        dictionaries->pdata[i] = definition ? dictionary_new() : nullptr;
        loaders[i] = (DictionaryLoader){.pool = pool,
                                        .thread_count = thread_count,
                                        .snapshot = snapshot,
                                        .definition = definition,
                                        .dictionary = dictionaries->pdata[i],
                                        .insert_mutex = PTHREAD_MUTEX_INITIALIZER};
        if (definition)
            pool_submit(pool, start_loading, &loaders[i]);
    }
    bool ok = pool_finish(pool, error);
    for (guint i = 0; i < dictionaries->len; i++) {
        sections_clear(&loaders[i].sections);
        g_free(loaders[i].jobs);
    }
    return ok ? g_steal_pointer(&dictionaries) : nullptr;
}
