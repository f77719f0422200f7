/* One term of the elected publisher: the control topic's writer, the heartbeats, the standbys' requests, and
 * a TopicTerm for each dataset. Only the publisher's thread calls these functions, unless stated. */
#pragma once

#include "export/feed/election/control_reader.h"
#include "export/transport/transport.h"

typedef struct Leadership Leadership;

/* Requires the lease. Fences the predecessor out of the control topic, and stores its last checkpoints.
 * Unless that was this state's own term, also requests a sweep and marks every ref. `reader` must outlive the
 * result. */
Leadership *leadership_acquire(FeedContext *feed, ControlReader *reader, CancelToken *cancel, GError **error);

/* Starts the threads, and makes `transport` deliver through the topics' writers. */
[[nodiscard]] bool leadership_start(Leadership *leadership, Transport *transport, GError **error);

/* Fails if the term must end: another host has fenced this one or can reach more topics, no heartbeat was
 * committed for `feed.failover_timeout`, or a topic has lost its position. */
[[nodiscard]] bool leadership_check(Leadership *leadership, GError **error);

/* Whether the topic of `dataset` accepts messages. If a failure prevents that, sets `*cause`. */
bool leadership_is_writable(Leadership *leadership, const FeedDataset *dataset, GError **cause);

/* Sets `*is_current` to whether the keys of the predecessor's last messages of `dataset` are marked. Fails if
 * that needs an operator. Thread-safe. */
[[nodiscard]] bool leadership_check_is_current(Leadership *leadership, const FeedDataset *dataset,
                                               bool *is_current, GError **error);

/* Call after the last delivery. Tries for up to `timeout` microseconds to announce the end of the term, so
 * that a standby resumes from a current checkpoint. */
void leadership_resign(Leadership *leadership, int64_t timeout);
void leadership_free(Leadership *leadership);
