#include "export/feed/publish/batch.h"

#include <inttypes.h>

#include "base/log.h"
#include "db/gtid.h"
#include "db/snapshot.h"
#include "export/document/bind/table_uses.h"
#include "export/document/build/bisection.h"
#include "export/transport/message/refs.h"

typedef struct {
    Batch *batch;
    const PublishContext *context;
    const GPtrArray *dictionaries;
    size_t message_count;
    Buffer text;
    bool is_source_checked;
} BatchSender;

void batch_add(Batch *batch, Bytes key, int64_t generation, bool was_large) {
    byte_set_add(&batch->keys, key);
    vector_append(&batch->generations, generation);
    vector_append(&batch->results, (KeyResult){.was_large = was_large});
}

void batch_clear(Batch *batch) {
    g_assert(!batch->delivery);
    byte_set_clear(&batch->keys);
    vector_clear(&batch->generations);
    vector_clear(&batch->results);
    g_clear_pointer(&batch->arena, arena_free);
    g_free(batch->read_gtid_set);
    *batch = (Batch){};
}

static Cause get_lane_cause(Lane lane) {
    if (lane == LANE_CHANGE)
        return CAUSE_CHANGE;
    return lane == LANE_SWEEP ? CAUSE_SWEEP : CAUSE_RESEND;
}

/* Null data in `document` sends a delete. */
static bool send_message(BatchSender *sender, uint32_t key_index, Bytes document, GError **error) {
    Batch *batch = sender->batch;
    KeyResult *result = &batch->results.items[key_index];
    result->status = document.data ? KEY_SENT : KEY_DELETED;
    result->message_index = sender->message_count++;
    if (document.data)
        result->digest = compute_digest(document);
    batch->document_size += document.size;
    Message message = {.key = byte_set_get(&batch->keys, key_index),
                       .is_key_json = key_is_json(&builder_get_definition(sender->context->builder)->key),
                       .document = document,
                       .version = batch->version,
                       .cause = get_lane_cause(batch->lane)};
    return delivery_send(batch->delivery, &message, error);
}

static void record_failure(Batch *batch, uint32_t key_index, const char *reason) {
    KeyResult *result = &batch->results.items[key_index];
    result->status = KEY_FAILED;
    result->reason = arena_strdup(batch->arena, reason);
}

static bool is_key_unprocessed(const Batch *batch, uint32_t key_index) {
    return batch->results.items[key_index].status == KEY_UNPROCESSED;
}

/* Each window has a snapshot of its own, which ends before any wait for the transport. */
static bool fetch_window(const BatchSender *sender, GError **error) {
    Connection *connection = sender->context->connection;
    g_autoptr(LockGuard) guard =
        definition_guard_locks(builder_get_definition(sender->context->builder), connection);
    if (!snapshot_begin(connection, error))
        return false;
    bool is_fetched = builder_fetch_window(sender->context->builder, connection, sender->dictionaries, error);
    return snapshot_end(connection, is_fetched ? error : nullptr) && is_fetched;
}

static bool send_document(BatchSender *sender, uint32_t key_index, const BuiltDocument *document,
                          GError **error) {
    Batch *batch = sender->batch;
    Builder *builder = sender->context->builder;
    if (document->is_oversize) {
        g_autoptr(GError) size_error = nullptr;
        (void)builder_fail_oversize(builder, document, &size_error); /* always false */
        record_failure(batch, key_index, error_get_message(size_error));
        batch->results.items[key_index].digest.size =
            (uint32_t)MAX(builder_get_definition(builder)->max_size, HEAVY_DOCUMENT_SIZE);
        return true;
    }
    if (!is_key_unprocessed(batch, key_index)) {
        record_failure(batch, key_index, "several rows have this key");
        return true;
    }
    return send_message(sender, key_index, document->json, error);
}

/* Sends the documents of the unprocessed keys among `key_count` from `first_index`. A failed query sets
 * `*build_error` and returns true. */
static bool send_documents(BatchSender *sender, uint32_t first_index, uint32_t key_count,
                           GError **build_error, GError **error) {
    Batch *batch = sender->batch;
    Builder *builder = sender->context->builder;
    g_auto(ByteSet) keys = {};
    g_autofree uint32_t *batch_indexes = g_new(uint32_t, key_count);
    for (uint32_t i = first_index; i < first_index + key_count; i++)
        if (is_key_unprocessed(batch, i))
            batch_indexes[byte_set_add(&keys, byte_set_get(&batch->keys, i))] = i;
    builder_select_keys(builder, &keys);
    while (!builder_is_done(builder) && fetch_window(sender, build_error)) {
        BuiltDocument document;
        while (builder_next_document(builder, &sender->text, &document)) {
            if (!send_document(sender, batch_indexes[document.key_index], &document, error))
                return false;
            buffer_reset(&sender->text, HEAVY_DOCUMENT_SIZE);
        }
    }
    return true;
}

/* A resend, or the comparison with a run, can name a row that exists only on a new primary before the monitor
 * has detected the failover. The keys of LANE_CHANGE are read from the pinned server itself. */
static bool send_delete(BatchSender *sender, uint32_t key_index, GError **error) {
    if (sender->batch->lane != LANE_CHANGE && !sender->is_source_checked &&
        !source_monitor_check(sender->context->monitor, error))
        return false;
    sender->is_source_checked = true;
    return send_message(sender, key_index, (Bytes){}, error);
}

static bool send_keys(void *context, uint32_t first_index, uint32_t key_count, GError **build_error,
                      GError **error) {
    BatchSender *sender = context;
    if (!send_documents(sender, first_index, key_count, build_error, error))
        return false;
    /* Only queries that succeeded can prove that a key has no document. */
    if (*build_error)
        return true;
    for (uint32_t i = first_index; i < first_index + key_count; i++)
        if (is_key_unprocessed(sender->batch, i) && !send_delete(sender, i, error))
            return false;
    return true;
}

static void record_build_failure(void *context, uint32_t key_index, const GError *build_error) {
    BatchSender *sender = context;
    record_failure(sender->batch, key_index, build_error->message);
}

/* A key that is not valid UTF-8 cannot be in a message. Any other key may have been published before its
 * column changed, and then needs a delete. */
static bool resolve_absent_key(BatchSender *sender, uint32_t key_index, GError **error) {
    Batch *batch = sender->batch;
    Bytes key = byte_set_get(&batch->keys, key_index);
    bool is_published;
    if (!state_read_is_published(sender->context->feed->state, batch->dataset->scope, key, &is_published,
                                 error))
        return false;
    if (is_published && key_check_text(key, nullptr))
        return send_delete(sender, key_index, error);
    batch->results.items[key_index].status = KEY_DISCARDED;
    return true;
}

/* An unrepresentable key fails to build whether or not its row exists. It remains KEY_FAILED only if the row
 * exists. */
static bool resolve_unrepresentable_keys(BatchSender *sender, GError **error) {
    const Batch *batch = sender->batch;
    const BoundDefinition *definition = builder_get_definition(sender->context->builder);
    g_auto(ByteSet) keys = {};
    for (uint32_t i = 0; i < batch->keys.count; i++)
        if (batch->results.items[i].status == KEY_FAILED &&
            !key_is_representable(&definition->key, byte_set_get(&batch->keys, i)))
            byte_set_add(&keys, byte_set_get(&batch->keys, i));
    if (!keys.count)
        return true;
    g_auto(ByteSet) existing_keys = {};
    g_autoptr(GError) query_error = nullptr;
    if (!query_find_existing_keys(sender->context->connection, definition, &keys, &existing_keys,
                                  &query_error)) {
        if (builder_is_row_error(query_error)) /* `where` failed on some row, so the keys remain failed */
            return true;
        return fail_with_cause(error, &query_error);
    }
    for (uint32_t i = 0; i < keys.count; i++) {
        Bytes key = byte_set_get(&keys, i);
        if (byte_set_find(&existing_keys, key) == BYTE_SET_ABSENT &&
            !resolve_absent_key(sender, byte_set_find(&batch->keys, key), error))
            return false;
    }
    return true;
}

static void read_delivery_results(Batch *batch, const Delivery *delivery) {
    for (uint32_t i = 0; i < batch->keys.count; i++) {
        KeyResult *result = &batch->results.items[i];
        if (result->status == KEY_FAILED || result->status == KEY_DISCARDED)
            continue;
        DeliveryResult delivery_result = delivery_get_result(delivery, result->message_index);
        if (delivery_result.failure)
            record_failure(batch, i, delivery_result.failure);
        else if (delivery_result.ref)
            result->ref = arena_strdup(batch->arena, delivery_result.ref->text);
    }
}

static void log_first_failure(const Batch *batch) {
    for (uint32_t i = 0; i < batch->keys.count; i++) {
        const KeyResult *result = &batch->results.items[i];
        if (result->status != KEY_FAILED)
            continue;
        Bytes key = byte_set_get(&batch->keys, i);
        log_warning("key %.*s of `%s` failed, and will be retried: %s", BYTES_PRINTF_ARGS(key),
                    batch->dataset->config->name, result->reason);
        return;
    }
}

/* Retention counts the age of a superseded ref from now. */
static void touch_superseded_ref(void *context, const char *checksum) {
    const FeedContext *feed = context;
    refs_touch(feed->config, checksum);
}

static bool store_results(const Batch *batch, FeedContext *feed, GError **error) {
    DeliveredBatch delivered_batch = {.scope = batch->dataset->scope,
                                      .lane = batch->lane,
                                      .restart_count = batch->restart_count,
                                      .stamp = {batch->version, get_lane_cause(batch->lane)},
                                      .keys = &batch->keys,
                                      .generations = batch->generations.items,
                                      .results = batch->results.items,
                                      .read_gtid_set = batch->read_gtid_set,
                                      .on_ref_superseded = touch_superseded_ref,
                                      .context = feed};
    return state_complete_batch(feed->state, &delivered_batch, error);
}

bool batch_send(Batch *batch, const PublishContext *context, GError **error) {
    g_assert(batch->dataset && !batch->arena);
    FeedContext *feed = context->feed;
    batch->start_time = clock_get_monotonic();
    batch->arena = arena_new();
    if (!state_reserve_version(feed->state, batch->dataset->scope, &batch->version, error))
        return false;
    /* The binary log invalidates the cache. Any other mark may be for a change that the log omits. */
    if (batch->lane == LANE_SWEEP)
        dictionary_cache_invalidate_all(feed->schema_cache.dictionaries);
    g_autoptr(GPtrArray) dictionaries =
        batch->lane == LANE_CHANGE ? dictionary_cache_pin(feed->schema_cache.dictionaries) : nullptr;
    batch->delivery = delivery_new(context->transport, batch->dataset->config, context->cancel);
    BatchSender sender = {.batch = batch, .context = context, .dictionaries = dictionaries};
    bool is_sent =
        bisection_build(&(Bisection){send_keys, record_build_failure, &sender}, 0, batch->keys.count, error);
    if (is_sent)
        is_sent = resolve_unrepresentable_keys(&sender, error);
    buffer_clear(&sender.text);
    batch->read_gtid_set = is_sent ? gtid_read_upper_bound(context->connection, error) : nullptr;
    return batch->read_gtid_set != nullptr;
}

void batch_abort(Batch *batch) {
    g_autoptr(Delivery) delivery = g_steal_pointer(&batch->delivery);
    if (delivery)
        (void)delivery_finish(delivery, nullptr); /* the caller has the batch's error */
}

bool batch_complete(Batch *batch, FeedContext *feed, GError **error) {
    g_autoptr(Delivery) delivery = g_steal_pointer(&batch->delivery);
    if (!delivery_finish(delivery, error))
        return false;
    read_delivery_results(batch, delivery);
    log_first_failure(batch);
    log_debug("delivered a batch of `%s`: lane %d, %u keys, %" PRIu64 " bytes, version %" PRId64 ", %.3f s",
              batch->dataset->config->name, (int)batch->lane, batch->keys.count, batch->document_size,
              batch->version, clock_to_seconds(clock_get_monotonic() - batch->start_time));
    return store_results(batch, feed, error);
}
