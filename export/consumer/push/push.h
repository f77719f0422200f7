/* Delivers a finished run as the partition URL/DATASET/dt=DATE. */
#pragma once

#include "export/consumer/push/request.h"

/* Resumes an interrupted push of the same run, retries with back-off, removes expired partitions, and logs
 * the outcome. Succeeds with every outcome that leaves nothing to deliver. Fails with ERROR_CORRUPT if the
 * run is damaged, and with ERROR_UNSUPPORTED if it has no schema for Parquet. Thread-safe, also between
 * hosts. */
[[nodiscard]] bool push_run(const PushRequest *request, GError **error);
