/* Groups a run's parts into Parquet files. */
#pragma once

#include "export/format/part_summary.h"

#define PARQUET_EXTENSION ".parquet"

/* Each conversion uses about 80 MiB. */
constexpr unsigned DEFAULT_PARQUET_THREAD_COUNT = 4;

/* Returns the file count, and sets the number of consecutive `parts` of each file in `part_counts`, which has
 * capacity for `part_count` items. The result depends only on `parts`, so any host can resume the push. */
size_t file_plan_group_parts(const PartSummary *parts, size_t part_count, size_t *part_counts);
