/* Reads ranges of a dataset's topic, including the records of aborted transactions. */
#pragma once

#include "export/feed/context/context.h"
#include "export/transport/kafka/topic_watcher.h"

/* Returns a scan of the topic of `dataset` that has no visitor yet. */
TopicScan topic_replay_create_scan(const FeedContext *feed, const FeedDataset *dataset, CancelToken *cancel);

/* `position` is that of the digests. Returns the end of the topic, which the caller owns. If the topic was
 * re-created, calls topic_progress_reset and fails with ERROR_POSITION_LOST. */
json_t *topic_replay_get_end(FeedContext *feed, const FeedDataset *dataset, TopicWatcher *watcher,
                             const json_t *position, GError **error);

/* Checks that the topic retains every message after `position`, that of the digests. Otherwise makes the
 * bootstrap of `dataset` incomplete, and fails with ERROR_POSITION_LOST. */
[[nodiscard]] bool topic_replay_check_position(FeedContext *feed, const FeedDataset *dataset,
                                               TopicWatcher *watcher, const json_t *position, GError **error);

/* Marks the key of each retained message from `start_position` to `end_position`, in LANE_SWEEP. */
[[nodiscard]] bool topic_replay_mark_keys(FeedContext *feed, const FeedDataset *dataset,
                                          TopicWatcher *watcher, const json_t *start_position,
                                          const json_t *end_position, CancelToken *cancel, GError **error);
