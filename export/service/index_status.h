/* The status and the faults of a dataset's search index. */
#pragma once

#include "export/consumer/index/monitor.h"
#include "export/service/service_context.h"

/* Sets `index` of the dataset at `dataset_index` in `status`. `monitor` may be null. `is_running` is whether
 * this host keeps the index. */
void index_status_sample(const ServiceContext *context, size_t dataset_index, IndexMonitor *monitor,
                         bool is_running, ServiceStatus *status);
