/* Maintains DATASET_runs, from which the view of the current table learns the newest complete partition and
 * its `min_version`: query engines cannot read a manifest. Applies if the destination has `changes`, or
 * already has that table. */
#pragma once

#include "export/consumer/push/job.h"

/* Writes the row of the partition `job->date`, if that is complete. */
[[nodiscard]] bool run_table_add_partition(const PushJob *job, GError **error);

/* With `keep`, removes the rows of partitions that no longer exist, and the change files that no remaining
 * partition needs. */
[[nodiscard]] bool run_table_remove_expired(const PushJob *job, GError **error);
