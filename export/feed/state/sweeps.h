/* Transactions that request, start and complete sweeps. Only a sweep that starts after a request clears it.
 */
#pragma once

#include "export/feed/state/state.h"

[[nodiscard]] bool state_request_sweep(State *state, Scope scope, const char *reason, GError **error);

/* Changes nothing if a request is pending, which `*was_pending` reports. */
[[nodiscard]] bool state_request_sweep_unless_pending(State *state, Scope scope, const char *reason,
                                                      bool *was_pending, GError **error);

/* Requests a sweep of each of `scopes` whose digests were not built with its entry of `fingerprints`, unless
 * a request is pending. */
[[nodiscard]] bool state_request_sweeps_if_redefined(State *state, const Scope *scopes,
                                                     char *const *fingerprints, size_t scope_count,
                                                     GError **error);

typedef struct {
    bool is_requested;
    bool
        is_restarting; /* keys are pending, and no batch selected since state_restart_batches has completed */
} SweepConditions;

[[nodiscard]] bool state_read_sweep_conditions(State *state, Scope scope, SweepConditions *conditions,
                                               GError **error);

/* Records that every document was just compared with its digest. state_complete_sweep does so too. */
[[nodiscard]] bool state_record_comparison(State *state, Scope scope, GError **error);

/* Gets the real time of the last comparison. A time in the future, which a backward clock step leaves, is
 * replaced durably with the current time. */
[[nodiscard]] bool state_get_comparison_time(State *state, Scope scope, int64_t *time, GError **error);

/* Call before the sweep's snapshot. Sets `*sequence` for state_complete_sweep, and appends the reason of the
 * pending request, if there is one, to `reason`. */
[[nodiscard]] bool state_read_sweep_request(State *state, Scope scope, int64_t *sequence, Buffer *reason,
                                            GError **error);

/* Keeps every key of an in-flight batch pending, as if it were marked again. */
[[nodiscard]] bool state_restart_batches(State *state, Scope scope, GError **error);

/* Clears the requests up to `sequence`; a later one counts as pending since `start_time`. `fingerprint` is
 * that of the definition that the sweep used. */
[[nodiscard]] bool state_complete_sweep(State *state, Scope scope, int64_t sequence, int64_t start_time,
                                        const char *fingerprint, GError **error);
