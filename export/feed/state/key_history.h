/* Transactions on what the state knows about one key. */
#pragma once

#include "export/feed/state/state.h"

typedef struct {
    bool is_bootstrapped; /* if false, the state does not know what consumers have */
    bool is_sweep_requested;
    bool is_published; /* consumers have the document with `hash` */
    uint64_t hash;
    MessageStamp last_message; /* its version is 0 if it is unknown, as for a key that was read from a run */
    int64_t pending_since;     /* 0 if the key is not pending */
    char *failure_reason;      /* null unless the key is on the failed list */
} KeyHistory;

static inline void key_history_clear(KeyHistory *history) {
    g_free(history->failure_reason);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(KeyHistory, key_history_clear)

[[nodiscard]] bool state_read_key_history(State *state, Scope scope, Bytes key, KeyHistory *history,
                                          GError **error);

/* Removes the records of deletes that were sent before `cutoff_time`, in transactions of bounded size. */
[[nodiscard]] bool state_remove_old_deletes(State *state, int64_t cutoff_time, GError **error);
