/* Keeps a standby's digests equal to the last message of each key, by a thread for each topic. So a takeover
 * needs no long read, and the standby's exports can be compared with the feed. Thread-safe. */
#pragma once

#include "export/feed/context/context.h"

/* Requires a complete bootstrap of every dataset. */
typedef struct Follower Follower;
Follower *follower_start(FeedContext *feed, CancelToken *cancel);

/* Does not wait for the end of a read. The stored position then precedes some of the stored digests. */
void follower_stop(Follower *follower);

/* The digests of `dataset` reflect every message that was in its topic at this monotonic time; 0 at first. */
int64_t follower_get_read_time(Follower *follower, const FeedDataset *dataset);

/* Whether every topic has been readable for the last `duration` microseconds. */
bool follower_has_reached_topics(Follower *follower, int64_t duration);

/* Whether messages expired before they were read. That dataset's bootstrap is then incomplete again. */
bool follower_has_lost_position(Follower *follower);
