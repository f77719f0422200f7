/* The rule by which a standby decides to try for the lease. Between hosts on one database server the lease
 * decides; this rule keeps hosts on different servers from fencing each other in turn. */
#pragma once

#include <stdint.h>

/* What a standby has read from the control topic. Durations are in microseconds. */
typedef struct {
    bool is_connected;      /* its last read succeeded */
    bool has_no_other_term; /* there is no heartbeat, or the last one was this host's */
    bool has_resigned;      /* the last heartbeat ended its term */
    int64_t idle_duration;  /* the time without a heartbeat, during which the topic was readable */
    const char *server_id;  /* of the publisher; interned */
    bool is_writable;       /* the role of the publisher's server */
} PublisherObservation;

typedef struct {
    int64_t heartbeat_interval, failover_timeout;
    const char *server_id; /* that this host reaches; null if it has not looked */
    bool is_writable;
} Candidate;

/* With a null `candidate->server_id`, assumes the publisher's server. */
bool candidacy_may_take_over(const Candidate *candidate, const PublisherObservation *publisher);
