#include "export/feed/state/sweep_requests.h"

#include "base/clock.h"

void sweep_request_add(State *state, Scope scope, const char *reason) {
    if (!sweep_request_is_pending(state, scope))
        state_set_integer(state, scope, FACT_SWEEP_PENDING_SINCE, clock_get_realtime());
    state_add_integer(state, scope, FACT_SWEEP_REQUESTED, 1);
    state_set_bytes(state, scope, FACT_SWEEP_REASON, bytes_from_string(reason));
}

bool sweep_request_is_pending(State *state, Scope scope) {
    return state_get_integer(state, scope, FACT_SWEEP_REQUESTED) >
           state_get_integer(state, scope, FACT_SWEEP_DONE);
}
