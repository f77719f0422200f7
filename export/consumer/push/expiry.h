/* The `keep` limit of a destination. Only complete partitions that a push wrote count towards it. */
#pragma once

#include "export/consumer/push/job.h"

/* Sets `job->outcome` to PUSH_EXPIRED if the job's partition would be removed as soon as it is delivered. */
[[nodiscard]] bool expiry_check_run(PushJob *job, GError **error);

[[nodiscard]] bool expiry_remove_partitions(PushJob *job, GError **error);
