/* Sends the files of a push to the destination, where they stay invisible until the commit. */
#pragma once

#include "export/consumer/push/job.h"

/* Stages the files that are not yet staged, in parallel, converting them if the format is Parquet. */
[[nodiscard]] bool staging_stage_files(PushJob *job, GError **error);

/* Makes the next staging_stage_files check each file at the destination again. */
void staging_invalidate_files(PushJob *job);
