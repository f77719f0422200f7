/* Loads a run's documents into an index. Reader threads fill batches from the parts, and sender threads send
 * them. */
#pragma once

#include "export/consumer/index/target.h"

/* Fails early once the feed cannot bring the rejected keys of `target` down to `max_rejected_count`. */
[[nodiscard]] bool index_load_run(const IndexRequest *request, const Run *run, const IndexTarget *target,
                                  GError **error);
