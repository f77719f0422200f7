/* Moves an alias to another index, which is first complete and at least as recent as the live one. A failure
 * leaves the alias unchanged, but may stop the follower of `live`. */
#pragma once

#include "export/consumer/index/live_index.h"

/* Loads `run` into a new index with `origin`, while `live` keeps following. Fails with ERROR_POSITION_LOST or
 * ERROR_CORRUPT if `run` is unusable, and with ERROR_USAGE if the cluster refuses the mapping. */
[[nodiscard]] bool index_replace_with_run(const IndexRequest *request, SearchClient *client, LiveIndex *live,
                                          const Run *run, const json_t *origin, GError **error);

/* Returns the alias to its previous index. A process that follows the alias hands it over meanwhile. */
[[nodiscard]] bool index_roll_back(const IndexRequest *request, GError **error);
