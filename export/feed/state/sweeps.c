#include "export/feed/state/sweeps.h"

#include "base/clock.h"
#include "export/feed/state/pending.h"
#include "export/feed/state/sweep_requests.h"

bool state_request_sweep(State *state, Scope scope, const char *reason, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    sweep_request_add(state, scope, reason);
    return transaction_commit(&transaction, error);
}

bool state_request_sweep_unless_pending(State *state, Scope scope, const char *reason, bool *was_pending,
                                        GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    *was_pending = sweep_request_is_pending(state, scope);
    if (!*was_pending)
        sweep_request_add(state, scope, reason);
    return transaction_commit(&transaction, error);
}

bool state_request_sweeps_if_redefined(State *state, const Scope *scopes, char *const *fingerprints,
                                       size_t scope_count, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    for (size_t i = 0; i < scope_count; i++)
        if (!state_value_equals(state, scopes[i], FACT_DEFINITION, fingerprints[i]) &&
            !sweep_request_is_pending(state, scopes[i]))
            sweep_request_add(state, scopes[i], "its definition or its tables changed");
    return transaction_commit(&transaction, error);
}

bool state_read_sweep_conditions(State *state, Scope scope, SweepConditions *conditions, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    conditions->is_requested = sweep_request_is_pending(state, scope);
    conditions->is_restarting = pending_is_restarting(state, scope);
    return transaction_commit(&transaction, error);
}

bool state_record_comparison(State *state, Scope scope, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    state_set_integer(state, scope, FACT_COMPARED_AT, clock_get_realtime());
    return transaction_commit(&transaction, error);
}

bool state_get_comparison_time(State *state, Scope scope, int64_t *time, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    *time = state_get_integer(state, scope, FACT_COMPARED_AT);
    if (!transaction_commit(&transaction, error))
        return false;
    int64_t now = clock_get_realtime();
    if (*time <= now)
        return true;
    *time = now;
    return state_record_comparison(state, scope, error);
}

bool state_read_sweep_request(State *state, Scope scope, int64_t *sequence, Buffer *reason, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    *sequence = state_get_integer(state, scope, FACT_SWEEP_REQUESTED);
    if (sweep_request_is_pending(state, scope))
        state_get_bytes(state, scope, FACT_SWEEP_REASON, reason);
    return transaction_commit(&transaction, error);
}

bool state_restart_batches(State *state, Scope scope, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    pending_restart(state, scope);
    return transaction_commit(&transaction, error);
}

bool state_complete_sweep(State *state, Scope scope, int64_t sequence, int64_t start_time,
                          const char *fingerprint, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    state_set_integer(state, scope, FACT_SWEEP_DONE, sequence);
    state_set_integer(state, scope, FACT_COMPARED_AT, clock_get_realtime());
    state_set_integer(state, scope, FACT_SWEEP_PENDING_SINCE, start_time);
    state_set_bytes(state, scope, FACT_DEFINITION, bytes_from_string(fingerprint));
    return transaction_commit(&transaction, error);
}
