/* Caches the finished runs of each dataset until its directory changes. Thread-safe. */
#pragma once

#include "export/run/runs.h"
#include "export/service/status.h"

typedef struct RunCache RunCache;

RunCache *run_cache_new(const Config *config);
void run_cache_free(RunCache *cache);

/* The result of runs_list. It is shared, and must not be modified. */
typedef struct {
    GPtrArray *runs;
} RunList;

/* The caller releases the result with run_list_unref. */
RunList *run_cache_get(RunCache *cache, const DatasetConfig *dataset, GError **error);
void run_list_unref(RunList *list);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RunList, run_list_unref)

/* Fills `summaries`, newest first, with memory from `arena`. */
[[nodiscard]] bool run_cache_get_summaries(RunCache *cache, const DatasetConfig *dataset, Arena *arena,
                                           RunSummaryList *summaries, GError **error);
