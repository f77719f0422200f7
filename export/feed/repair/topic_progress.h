/* The stored position in a dataset's Kafka topic, and the recovery from a topic that has lost its messages:
 * one that was re-created or truncated, or that is in another cluster. */
#pragma once

#include "base/jansson_util.h"
#include "export/feed/context/context.h"

/* Sets `*start_position` to the stored position and `*end_position` to the end of the topic; the caller owns
 * both. If the topic has lost its messages, first calls topic_progress_reset. */
[[nodiscard]] bool topic_progress_verify(FeedContext *feed, const FeedDataset *dataset,
                                         json_t **start_position, json_t **end_position, CancelToken *cancel,
                                         GError **error);

/* Marks every published key and every key of a retained run, and then stores and returns the position of an
 * empty topic. `reason` is logged. */
json_t *topic_progress_reset(FeedContext *feed, const FeedDataset *dataset, const char *reason,
                             GError **error);
