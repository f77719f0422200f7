/* Pushes the local runs that the configured destinations lack. */
#pragma once

#include "base/cancel.h"
#include "config/config.h"

/* Pushes each pending run of `dataset` to `destination`, newest first, and records it. Waits for another
 * thread or process that does the same. A run that fails does not hold up the others, unless the destination
 * is unavailable; the first error is returned. `retry_timeout` is that of PushRequest. */
[[nodiscard]] bool deliveries_push_pending(const Config *config, const DestinationConfig *destination,
                                           const char *dataset, int64_t retry_timeout, CancelToken *cancel,
                                           GError **error);

/* Calls deliveries_push_pending for each destination of `datasets` (DatasetConfig), and logs the failures. */
void deliveries_push_datasets(const Config *config, const GPtrArray *datasets, CancelToken *cancel);
