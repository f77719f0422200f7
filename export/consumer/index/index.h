/* Synchronizes an OpenSearch or Elasticsearch alias with a dataset: loads its newest run, applies its feed,
 * and replaces the index when the definition or the mapping changes. */
#pragma once

#include "export/consumer/index/request.h"

/* Fails if the alias's index ends with more than `max_rejected_count` rejected keys, or if a new index is
 * needed and has failed. With `follow`, cancellation is success. With `is_service`, returns only then. */
[[nodiscard]] bool index_dataset(const IndexRequest *request, GError **error);
