/* Applies the feed to an index, starting at the position in the index's record, and advances that position.
 * One batch is in flight while the next is read, which preserves the message order of each key. */
#pragma once

#include "export/consumer/index/target.h"

typedef struct {
    bool stop_at_end; /* otherwise the index is the live one, whose lag is reported */
    bool resuming;    /* the index may contain messages from after its stored position */
} FollowMode;

/* Also retries the rejected documents. Does nothing for a dataset without a feed. Fails with
 * ERROR_POSITION_LOST if the position is no longer retained, or with ERROR_CANCELLED. */
[[nodiscard]] bool index_follow(const IndexRequest *request, IndexTarget *target, FollowMode mode,
                                GError **error);

/* Fails with ERROR_POSITION_LOST if the feed cannot be read from `position`. Reads at most one message. */
[[nodiscard]] bool index_check_position(const IndexRequest *request, const json_t *position, GError **error);
