/* Removes what finished, superseded and abandoned pushes left in the work directory. */
#pragma once

#include "export/consumer/push/job.h"

/* Call when `job` has an outcome. Also aborts the uploads of each staging directory that it removes. */
[[nodiscard]] bool cleanup_work_directory(PushJob *job, GError **error);
