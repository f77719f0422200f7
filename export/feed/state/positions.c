#include "export/feed/state/positions.h"

#include "export/feed/state/read_gtids.h"
#include "export/feed/state/sweep_requests.h"

static const char *get_position_fact(PositionKind kind) {
    return kind == POSITION_BINLOG ? FACT_BINLOG : FACT_POLL;
}

bool state_read_position(State *state, PositionKind kind, Scope scope, Buffer *position, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    state_get_bytes(state, scope, get_position_fact(kind), position);
    return transaction_commit(&transaction, error);
}

bool state_save_positions(State *state, PositionKind kind, const PositionUpdate *updates, size_t update_count,
                          GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    for (size_t i = 0; i < update_count; i++) {
        const PositionUpdate *update = &updates[i];
        if (update->sweep_reason)
            sweep_request_add(state, update->scope, update->sweep_reason);
        if (update->position.data)
            state_set_bytes(state, update->scope, get_position_fact(kind), update->position);
        read_gtids_add(state, update->scope, update->read_gtid_set);
    }
    return transaction_commit(&transaction, error);
}

bool state_read_binlog_progress(State *state, Scope scope, Buffer *position, Buffer *read_gtid_set,
                                GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    state_get_bytes(state, scope, FACT_BINLOG, position);
    state_get_bytes(state, scope, FACT_READ_GTIDS, read_gtid_set);
    return transaction_commit(&transaction, error);
}

bool state_save_binlog_progress(State *state, Scope scope, const char *position, const char *read_gtid_set,
                                GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    if (position)
        state_set_bytes(state, scope, FACT_BINLOG, bytes_from_string(position));
    state_set_bytes(state, scope, FACT_READ_GTIDS, bytes_from_string(read_gtid_set));
    return transaction_commit(&transaction, error);
}

bool state_add_read_gtids(State *state, Scope scope, const char *gtid_set, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    read_gtids_add(state, scope, gtid_set);
    return transaction_commit(&transaction, error);
}
