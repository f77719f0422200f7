/* Transactions of `feed.failover: auto`: the progress that a publisher announces, and that a standby adopts.
 */
#pragma once

#include "export/feed/state/state.h"

/* An empty buffer is a value that is not stored. */
typedef struct {
    Buffer binlog_position, read_gtid_set;
    Buffer topic_position;   /* the digests reflect every message before it */
    Buffer settled_position; /* each aborted message before it has a committed successor */
    int64_t version;    /* at least that of every message sent from this state, or before `topic_position` */
    int64_t generation; /* every change before `binlog_position` has a mark of at most this generation */
} DatasetProgress;

void dataset_progress_clear(DatasetProgress *progress);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DatasetProgress, dataset_progress_clear)

/* `progress` must be zero-initialized. */
[[nodiscard]] bool state_read_progress(State *state, Scope scope, DatasetProgress *progress, GError **error);

/* A null string keeps the stored value. */
typedef struct {
    const char *binlog_position; /* also erases the poll watermark, which another host's term has outdated */
    const char *read_gtid_set, *topic_position, *settled_position;
    int64_t min_version; /* the stored version is raised to it */
} ProgressUpdate;

[[nodiscard]] bool state_update_progress(State *state, Scope scope, const ProgressUpdate *update,
                                         GError **error);

typedef enum {
    ELECTION_TERM,            /* the ID of this state's last term, until another host has had one */
    ELECTION_CONTROL_POSITION /* where reading of the control topic resumes */
} ElectionValue;

/* Appends the stored value to `text`; nothing if there is none. */
[[nodiscard]] bool state_read_election_value(State *state, ElectionValue value, Buffer *text, GError **error);
[[nodiscard]] bool state_save_election_value(State *state, ElectionValue value, const char *text,
                                             GError **error);
