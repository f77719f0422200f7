#include "export/feed/state/checkpoints.h"

#include "export/feed/state/transaction.h"

void dataset_progress_clear(DatasetProgress *progress) {
    buffer_clear(&progress->binlog_position);
    buffer_clear(&progress->read_gtid_set);
    buffer_clear(&progress->topic_position);
    buffer_clear(&progress->settled_position);
}

bool state_read_progress(State *state, Scope scope, DatasetProgress *progress, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    state_get_bytes(state, scope, FACT_BINLOG, &progress->binlog_position);
    state_get_bytes(state, scope, FACT_READ_GTIDS, &progress->read_gtid_set);
    state_get_bytes(state, scope, FACT_TOPIC, &progress->topic_position);
    state_get_bytes(state, scope, FACT_SETTLED, &progress->settled_position);
    progress->version = state_get_integer(state, scope, FACT_VERSION);
    progress->generation = state_get_integer(state, GLOBAL_SCOPE, FACT_GENERATION);
    return transaction_commit(&transaction, error);
}

static void update_fact(State *state, Scope scope, const char *fact, const char *text) {
    if (text && !state_value_equals(state, scope, fact, text))
        state_set_bytes(state, scope, fact, bytes_from_string(text));
}

bool state_update_progress(State *state, Scope scope, const ProgressUpdate *update, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    update_fact(state, scope, FACT_BINLOG, update->binlog_position);
    update_fact(state, scope, FACT_POLL, update->binlog_position ? "" : nullptr);
    update_fact(state, scope, FACT_READ_GTIDS, update->read_gtid_set);
    update_fact(state, scope, FACT_TOPIC, update->topic_position);
    update_fact(state, scope, FACT_SETTLED, update->settled_position);
    if (update->min_version > state_get_integer(state, scope, FACT_VERSION))
        state_set_integer(state, scope, FACT_VERSION, update->min_version);
    return transaction_commit(&transaction, error);
}

static const char *get_election_fact(ElectionValue value) {
    return value == ELECTION_TERM ? FACT_TERM : FACT_CONTROL;
}

bool state_read_election_value(State *state, ElectionValue value, Buffer *text, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    state_get_bytes(state, GLOBAL_SCOPE, get_election_fact(value), text);
    return transaction_commit(&transaction, error);
}

bool state_save_election_value(State *state, ElectionValue value, const char *text, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    update_fact(state, GLOBAL_SCOPE, get_election_fact(value), text);
    return transaction_commit(&transaction, error);
}
