/* The service's exports: scheduled, requested, retried and resumed. Thread-safe. */
#pragma once

#include "config/config.h"
#include "export/service/status.h"
#include "sched/pool.h"

typedef struct ExportScheduler ExportScheduler;

/* Exports run as jobs on `pool`, until `cancel` is requested. */
ExportScheduler *export_scheduler_new(Pool *pool, CancelToken *cancel);

/* The pool must have no queued or running export. */
void export_scheduler_free(ExportScheduler *scheduler);

/* Acquires a reference to `config`. Running exports keep their configuration. */
void export_scheduler_configure(ExportScheduler *scheduler, Config *config, int64_t now);

/* Submits the datasets that are due as one job, so that they share a snapshot. Does not block. */
void export_scheduler_start_due_exports(ExportScheduler *scheduler, int64_t now);

/* Fails with ERROR_BUSY if the dataset is being exported, by this or another process. */
[[nodiscard]] bool export_scheduler_start(ExportScheduler *scheduler, const char *dataset_name,
                                          GError **error);

/* Stops the export of the dataset, deletes its unfinished run and skips its missed ticks. The other datasets
 * of its job restart. Does not block. Fails with ERROR_BUSY if this process is not exporting the dataset. */
[[nodiscard]] bool export_scheduler_cancel(ExportScheduler *scheduler, const char *dataset_name,
                                           GError **error);

/* Allocates the strings of the result in `arena`. */
ExportStatus export_scheduler_get_status(ExportScheduler *scheduler, const char *dataset_name, int64_t now,
                                         Arena *arena);
