#include "export/feed/state/marks.h"

#include "export/feed/state/failed_keys.h"

bool state_mark_keys(State *state, Scope scope, Lane lane, const ByteSet *keys, uint32_t first_index,
                     uint32_t key_count, int64_t *generation, GError **error) {
    g_assert(lane < LANE_COUNT && first_index + key_count <= keys->count);
    g_auto(Transaction) transaction = transaction_begin_write(state);
    *generation = pending_mark(state, scope, lane, keys, first_index, key_count);
    return transaction_commit(&transaction, error);
}

bool state_retry_failed_keys(State *state, Scope scope, int64_t now, bool *has_marked, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    *has_marked = failed_keys_are_due(state, scope, now);
    if (!transaction_commit(&transaction, error))
        return false;
    if (!*has_marked)
        return true;
    transaction = transaction_begin_write(state);
    failed_keys_retry(state, scope, now);
    return transaction_commit(&transaction, error);
}

bool state_check_delivery(State *state, Scope scope, Lane lane, int64_t generation, bool *is_delivered,
                          GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    *is_delivered = !pending_has_marks_up_to(state, scope, lane, generation);
    return transaction_commit(&transaction, error);
}
