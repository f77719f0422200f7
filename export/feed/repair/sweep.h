/* Builds every document, and marks the keys whose digest differs or whose row was deleted. */
#pragma once

#include "export/feed/context/context.h"
#include "sched/progress.h"

/* Adds the digest of every document of `dataset` to `diff`. Returns the fingerprint of the definition
 * used, which the caller frees, or null on error. Reads in short transactions, so a document that changes
 * meanwhile may get any digest. Fails with ERROR_SCHEMA_CHANGED if DDL changes the fingerprint meanwhile. */
char *sweep_collect_digests(const Config *config, const SourceConfig *source, const DatasetConfig *dataset,
                            DigestDiff *diff, Progress *progress, CancelToken *cancel, GError **error);

static inline Progress sweep_create_progress() {
    return (Progress){.activity = "sweep", .interval = MINUTE};
}

/* Clears the sweep requests made before the call. `reason` is logged if there were none. */
[[nodiscard]] bool sweep_dataset(FeedContext *feed, const FeedDataset *dataset, const char *reason,
                                 Progress *progress, CancelToken *cancel, GError **error);
