/* Which host publishes under `feed.failover: auto`, as far as this process knows. Thread-safe. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "base/error.h"

/* The strings are interned. */
typedef struct {
    bool is_standby;
    const char *publisher_host; /* null if no host is known to publish */
    int64_t heartbeat_time;     /* monotonic; of the last sign of a publisher, or else of the start */
    int64_t idle_duration; /* the time for which the control topic was readable, and had no new heartbeat */
    const char
        *conflicting_server; /* the publisher's server, if this host reaches another that is writable too */
} ElectionView;

typedef struct {
    pthread_mutex_t mutex; /* guards the members below */
    ElectionView view;
    GError *error;
} ElectionStatus;

void election_status_init(ElectionStatus *status);
void election_status_clear(ElectionStatus *status);

/* Also forgets the publisher and the error. */
void election_status_set_standby(ElectionStatus *status, bool is_standby);

void election_status_set_view(ElectionStatus *status, ElectionView view);
ElectionView election_status_get_view(ElectionStatus *status);

/* Why the standby could not take over now. Both functions copy the error, and null means none. */
void election_status_set_error(ElectionStatus *status, const GError *standby_error);
GError *election_status_get_error(ElectionStatus *status);
