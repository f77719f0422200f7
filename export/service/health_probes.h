/* Background checks of the source, Kafka and the definitions. They detect a fault while nothing uses the
 * failed component, and keep network requests out of status sampling. Thread-safe. */
#pragma once

#include "base/jansson_util.h"
#include "export/feed/context/context.h"

typedef struct HealthProbes HealthProbes;

/* `feed` must outlive the result. */
HealthProbes *health_probes_start(FeedContext *feed, CancelToken *cancel);
void health_probes_stop(HealthProbes *probes);

/* Each returns a copy of the latest error, or null. `dataset_index` is an index into `config->datasets`. */
GError *health_probes_get_source_error(HealthProbes *probes);
GError *health_probes_get_kafka_error(HealthProbes *probes);
GError *health_probes_get_topic_error(HealthProbes *probes, const FeedDataset *dataset);
GError *health_probes_get_bind_error(HealthProbes *probes, size_t dataset_index);

/* Returns a copy of the shape (see index/mapping.h) that a dataset with `index` had at `*time`. Returns null
 * before the first probe, and sets `error` too if no index can hold the dataset. */
json_t *health_probes_get_index_shape(HealthProbes *probes, size_t dataset_index, int64_t *time,
                                      GError **error);

bool health_probes_is_replica_stopped(HealthProbes *probes);
