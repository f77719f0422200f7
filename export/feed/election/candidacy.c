#include "export/feed/election/candidacy.h"

#include <string.h>

constexpr int64_t MISSED_HEARTBEAT_COUNT = 2;

bool candidacy_may_take_over(const Candidate *candidate, const PublisherObservation *publisher) {
    /* The lease must not be held by a host that cannot publish. */
    if (!publisher->is_connected)
        return false;
    if (publisher->has_no_other_term)
        return true;
    /* Even after a resignation, because a publisher that reloads its configuration resumes without a sweep.
     */
    if (publisher->has_resigned || !candidate->server_id ||
        strcmp(candidate->server_id, publisher->server_id) == 0)
        return publisher->idle_duration > MISSED_HEARTBEAT_COUNT * candidate->heartbeat_interval;
    return (candidate->is_writable && !publisher->is_writable) ||
           publisher->idle_duration > candidate->failover_timeout;
}
