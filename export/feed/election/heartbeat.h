/* The record in which a publisher announces itself, and where a successor would resume each topic. */
#pragma once

#include "export/feed/context/context.h"
#include "export/feed/election/control_record.h"

/* The members may be null, and belong to the JSON that they were parsed from. */
typedef struct {
    const char *binlog_position; /* every earlier change is delivered, or its key has failed */
    const char *read_gtid_set;
    json_t *settled_position; /* each aborted message before it has a committed successor */
    json_t *end_position;     /* no message before it has a version above `version` */
    int64_t version;
    bool is_unreachable; /* the publisher has not reached the topic for `feed.failover_timeout` */
} Checkpoint;

/* The caller owns the result. */
json_t *checkpoint_to_json(const Checkpoint *checkpoint);

/* The time between heartbeats, in microseconds. */
int64_t heartbeat_get_interval(const Config *config);

/* Takes ownership of `checkpoints`, which maps each topic to the result of checkpoint_to_json. */
json_t *heartbeat_new(const char *term_id, const Server *server, bool is_resigning, json_t *checkpoints);

/* The members of `heartbeat`, which may be null. An absent string is empty. */
typedef struct {
    const char *term_id, *host_name, *server_id, *server_name;
    bool is_writable;
    bool is_resigning; /* the term has ended */
} HeartbeatSender;

HeartbeatSender heartbeat_get_sender(const json_t *heartbeat);
Checkpoint heartbeat_get_checkpoint(const json_t *heartbeat, const FeedDataset *dataset);

/* Sets `*is_own` to whether `heartbeat` is of the last term of the state of `feed`. */
[[nodiscard]] bool heartbeat_check_is_own(const json_t *heartbeat, FeedContext *feed, bool *is_own,
                                          GError **error);

/* Stores the checkpoint of `dataset` in another host's `heartbeat`, so that capture would resume there. */
[[nodiscard]] bool heartbeat_adopt_checkpoint(const json_t *heartbeat, FeedContext *feed,
                                              const FeedDataset *dataset, GError **error);
