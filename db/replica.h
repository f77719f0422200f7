/* Replication state and lag. */
#pragma once

#include "db/connection.h"

typedef enum {
    REPLICA_NONE,
    REPLICA_RUNNING,
    REPLICA_STOPPED, /* or disconnected from its primary */
    REPLICA_UNKNOWN, /* the server is read-only, and the account cannot query replica status */
} ReplicaState;

/* Zero-initialize before the first replica_update_status. */
typedef struct {
    ReplicaState state;
    int64_t lag;        /* microseconds; valid for REPLICA_RUNNING */
    bool access_denied; /* avoids repeating a statement that was denied */
} ReplicaStatus;

[[nodiscard]] bool replica_update_status(Connection *connection, ReplicaStatus *replica, GError **error);

/* Why reads may be stale, as a phrase that follows "the source", or null. */
const char *replica_get_staleness_reason(const ReplicaStatus *replica);

/* The privilege needed to query replica status. */
const char *replica_get_required_privilege(const Connection *connection);
