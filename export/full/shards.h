/* Writes the parts of staged runs on one thread pool. */
#pragma once

#include "export/full/staged_run.h"
#include "export/scan/scan.h"

/* The shards whose index modulo `count` is `index`. */
typedef struct {
    size_t index, count;
} WorkerPartition;

#define ALL_SHARDS ((WorkerPartition){0, 1})

/* Fills the `parts` of each staged run that is not shared. A resumed run keeps the parts with valid
 * checksums. */
[[nodiscard]] bool shards_write(Scan *scan, const GPtrArray *staged_runs, WorkerPartition partition,
                                GError **error);
