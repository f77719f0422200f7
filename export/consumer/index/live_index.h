/* The index that an alias points at, and the thread that applies the feed to it. Owned by one thread. */
#pragma once

#include "export/consumer/index/target.h"

typedef struct {
    IndexRequest request; /* with the follower's own `cancel` */
    CancelToken *parent_cancel;
    IndexTarget *target; /* null unless the alias points at one index, which rowfold created */
    bool is_position_lost;
    bool is_resuming; /* see FollowMode */
    Pool *follower;   /* null unless it is started; `target->record` then belongs to its thread */
} LiveIndex;

/* Reads the alias. `live` must be zero-initialized, and cleared even after a failure. */
[[nodiscard]] bool live_index_open(LiveIndex *live, const IndexRequest *request, SearchClient *client,
                                   GError **error);

void live_index_clear(LiveIndex *live);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LiveIndex, live_index_clear)

/* Starts the follower unless it is running or has nothing to follow. Fails if it has stopped with an error
 * other than a lost position, which sets `is_position_lost`. */
[[nodiscard]] bool live_index_ensure_following(LiveIndex *live, GError **error);

void live_index_stop_following(LiveIndex *live);

/* Applies the feed up to its end on this thread, and refreshes. A lost position sets `is_position_lost`. */
[[nodiscard]] bool live_index_catch_up(LiveIndex *live, SearchClient *client, GError **error);

/* Sets `*has_moved` to whether another writer has changed the alias. */
[[nodiscard]] bool live_index_check_alias(const LiveIndex *live, SearchClient *client, bool *has_moved,
                                          GError **error);

/* Takes ownership of `target`, which the alias now points at, and which is up to date. */
void live_index_replace(LiveIndex *live, IndexTarget *target);
