/* The states of a publisher, and its one transition function. */
#pragma once

#include "config/settings.h"

typedef enum {
    PUBLISHER_STANDBY,     /* with FAILOVER_AUTO: follows the topics, and waits for the lease */
    PUBLISHER_PREPARING,   /* has a pinned server; takes over the topics */
    PUBLISHER_PUBLISHING,  /* the workers are running */
    PUBLISHER_BACKING_OFF, /* waits after an error */

    /* The final states. */
    PUBLISHER_RESIGNED,  /* its server or its term has ended, so its owner must start another publisher */
    PUBLISHER_OUTRANKED, /* with FAILOVER_MANUAL: a host on another server publishes */
    PUBLISHER_STOPPED,
} PublisherState;

typedef enum {
    PUBLISHER_EVENT_SUCCEEDED, /* the work of the state is done */
    PUBLISHER_EVENT_FAILED,
    PUBLISHER_EVENT_SERVER_CHANGED,
    PUBLISHER_EVENT_OUTRANKED,
    PUBLISHER_EVENT_STOP_REQUESTED,
} PublisherEvent;

/* `state` must not be final. */
PublisherState publisher_state_get_next(PublisherState state, PublisherEvent event, FailoverMode mode);

bool publisher_state_is_final(PublisherState state);
const char *publisher_state_get_name(PublisherState state);
