#include "export/feed/state/datasets.h"

#include "base/clock.h"
#include "export/feed/state/digests.h"
#include "export/feed/state/pending.h"
#include "export/feed/state/sweep_requests.h"
#include "export/run/digest_file.h"

/* The number of messages that were delivered before the current topic was first used. */
constexpr char FACT_EARLIER_DELIVERY_COUNT[] = "earlier_deliveries";

static int64_t count_deliveries(State *state, Scope scope) {
    FeedCounts counts = pending_get_counts(state, scope);
    return counts.sent + counts.deleted;
}

bool state_register_datasets(State *state, const char *const *names, size_t name_count, Scope *scopes,
                             GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    for (size_t i = 0; i < name_count; i++) {
        scopes[i] = state_get_scope(state, "dataset", names[i]);
        if (!state_get_integer(state, scopes[i], FACT_COMPARED_AT))
            state_set_integer(state, scopes[i], FACT_COMPARED_AT, clock_get_realtime());
    }
    return transaction_commit(&transaction, error);
}

bool state_read_bootstrap_status(State *state, Scope scope, const char *destination, BootstrapStatus *status,
                                 GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    status->is_complete = state_get_integer(state, scope, FACT_STARTED) &&
                          (!destination || state_value_equals(state, scope, FACT_DESTINATION, destination));
    status->is_rebuilding = state_get_integer(state, GLOBAL_SCOPE, FACT_REBUILDING);
    return transaction_commit(&transaction, error);
}

bool state_start_bootstrap(State *state, Scope scope, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    state_set_integer(state, scope, FACT_STARTED, false);
    digests_remove_all(state, scope);
    return transaction_commit(&transaction, error);
}

typedef struct {
    State *state;
    Scope scope;
} DigestDestination;

static bool store_digest(void *context, Bytes key, Digest digest, GError **) {
    const DigestDestination *destination = context;
    if (digest.size)
        digests_set(destination->state, destination->scope, key, digest.hash);
    else
        digests_remove(destination->state, destination->scope, key);
    if (digest.size >= HEAVY_DOCUMENT_SIZE)
        large_documents_set(destination->state, destination->scope,
                            &(LargeDocument){.key = key, .size = digest.size});
    return true;
}

bool state_store_digests(State *state, Scope scope, Bytes records, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    if (!digest_records_visit(&records, store_digest, &(DigestDestination){state, scope}, error))
        return false;
    return transaction_commit(&transaction, error);
}

static void set_topic_progress(State *state, Scope scope, TopicProgress progress) {
    state_set_bytes(state, scope, FACT_TOPIC, bytes_from_string(progress.position));
    if (!progress.highest_version)
        return;
    if (progress.highest_version > state_get_integer(state, scope, FACT_VERSION))
        state_set_integer(state, scope, FACT_VERSION, progress.highest_version);
    sweep_request_add(state, scope, "it takes over a feed that it has no record of");
}

bool state_complete_bootstrap(State *state, Scope scope, const BootstrapResult *result, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    set_topic_progress(state, scope, result->topic);
    state_set_integer(state, scope, FACT_EARLIER_DELIVERY_COUNT, count_deliveries(state, scope));
    state_set_bytes(state, scope, FACT_BINLOG, bytes_from_string(result->binlog_position));
    state_set_bytes(state, scope, FACT_DEFINITION, bytes_from_string(result->fingerprint));
    state_set_bytes(state, scope, FACT_DESTINATION, bytes_from_string(result->destination));
    state_set_integer(state, scope, FACT_STARTED, true);
    if (result->sweep_reason)
        sweep_request_add(state, scope, result->sweep_reason);
    return transaction_commit(&transaction, error);
}

bool state_complete_rebuild(State *state, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    if (state_get_integer(state, GLOBAL_SCOPE, FACT_REBUILDING))
        state_set_integer(state, GLOBAL_SCOPE, FACT_REBUILDING, false);
    return transaction_commit(&transaction, error);
}

bool state_read_topic_progress(State *state, Scope scope, Buffer *position, int64_t *version,
                               GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    state_get_bytes(state, scope, FACT_TOPIC, position);
    *version = state_get_integer(state, scope, FACT_VERSION);
    return transaction_commit(&transaction, error);
}

bool state_save_topic_progress(State *state, Scope scope, TopicProgress progress, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    set_topic_progress(state, scope, progress);
    return transaction_commit(&transaction, error);
}

bool state_reset_topic_progress(State *state, Scope scope, const char *position, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    set_topic_progress(state, scope, (TopicProgress){.position = position});
    state_set_integer(state, scope, FACT_EARLIER_DELIVERY_COUNT, count_deliveries(state, scope));
    return transaction_commit(&transaction, error);
}

bool state_read_has_delivered(State *state, Scope scope, bool *has_delivered, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_read(state);
    *has_delivered =
        count_deliveries(state, scope) > state_get_integer(state, scope, FACT_EARLIER_DELIVERY_COUNT);
    return transaction_commit(&transaction, error);
}
