/* The origin of an index, in its record: {dataset, run, started, mapping} and the run's shape (see
 * mapping.h). `mapping` is the hash of the overlay. Decides whether an index must be replaced. */
#pragma once

#include "export/consumer/index/live_index.h"

/* Returns the origin of a load with `shape`. `run` may be null. */
json_t *index_origin_create(const IndexRequest *request, const Run *run, const json_t *shape);

typedef enum {
    INDEX_CURRENT,
    INDEX_OUTDATED,
    INDEX_ROLLED_BACK, /* outdated, but the expected origin is that of the index that a rollback replaced */
} IndexVerdict;

IndexVerdict index_origin_compare(const IndexRequest *request, const LiveIndex *live,
                                  const json_t *expected_origin);

/* Stores a `definition` in the origin of `live` if it has none: that of its run, or else the expected one. */
[[nodiscard]] bool index_origin_ensure_definition(const IndexRequest *request, SearchClient *client,
                                                  LiveIndex *live, const json_t *expected_origin,
                                                  GError **error);
