#include "export/feed/publish/publisher_state.h"

PublisherState publisher_state_get_next(PublisherState state, PublisherEvent event, FailoverMode mode) {
    g_assert(!publisher_state_is_final(state));
    bool is_auto = mode == FAILOVER_AUTO;
    switch (event) {
    case PUBLISHER_EVENT_STOP_REQUESTED:
        return PUBLISHER_STOPPED;
    case PUBLISHER_EVENT_SERVER_CHANGED:
        return PUBLISHER_RESIGNED;
    case PUBLISHER_EVENT_OUTRANKED:
        return PUBLISHER_OUTRANKED;
    case PUBLISHER_EVENT_FAILED:
        /* Capture must stop with the term, because a standby stores the other host's positions. */
        return is_auto && state == PUBLISHER_PUBLISHING ? PUBLISHER_RESIGNED : PUBLISHER_BACKING_OFF;
    case PUBLISHER_EVENT_SUCCEEDED:
        break;
    }
    if (state == PUBLISHER_BACKING_OFF)
        return is_auto ? PUBLISHER_STANDBY : PUBLISHER_PREPARING;
    g_assert(state != PUBLISHER_PUBLISHING);
    return state == PUBLISHER_STANDBY ? PUBLISHER_PREPARING : PUBLISHER_PUBLISHING;
}

bool publisher_state_is_final(PublisherState state) {
    return state >= PUBLISHER_RESIGNED;
}

const char *publisher_state_get_name(PublisherState state) {
    static const char *const names[] = {
        [PUBLISHER_STANDBY] = "standby",       [PUBLISHER_PREPARING] = "preparing",
        [PUBLISHER_PUBLISHING] = "publishing", [PUBLISHER_BACKING_OFF] = "backing off",
        [PUBLISHER_RESIGNED] = "resigned",     [PUBLISHER_OUTRANKED] = "outranked",
        [PUBLISHER_STOPPED] = "stopped"};
    g_assert(state < G_N_ELEMENTS(names));
    return names[state];
}
