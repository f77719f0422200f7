#include "export/consumer/index/follower.h"

#include "base/clock.h"
#include "base/lock.h"
#include "export/consumer/index/bulk.h"
#include "export/transport/feed_reader.h"
#include "sched/pool.h"

/* Each save updates the cluster state, which is replicated to every node. */
constexpr int64_t SAVE_INTERVAL = 5 * SECOND;
constexpr int64_t CANCEL_CHECK_INTERVAL = SECOND / 10;
/* The time after which a reader that has passed no message is considered to be at the end of the feed. */
constexpr int64_t START_PERIOD = SECOND;

/* The version of each key's last delete. */
typedef struct {
    ByteSet keys;
    VECTOR(int64_t) versions;
} DeleteVersions;

typedef struct {
    IndexTarget *target;
    BulkSink sink;
    bool is_live;
    SearchClient *client; /* owned by the sender thread */
    CancelToken *cancel;
    DeleteVersions later_deletes; /* immutable once the sender thread has started */

    pthread_mutex_t mutex; /* guards the members below */
    pthread_cond_t changed;
    Bulk pending_bulk;
    int64_t pending_since; /* the oldest version in `pending_bulk`, which is a time; 0 if it is empty */
    json_t *position;      /* may be saved once `pending_bulk` is sent; null if unchanged */
    bool is_reading_finished;
} IndexFollower;

static bool record_delete(void *context, const Message *message, GError **) {
    DeleteVersions *deletes = context;
    if (message->document.data)
        return true;
    uint32_t key_index = byte_set_add(&deletes->keys, message->key);
    if (key_index == deletes->versions.count)
        vector_append(&deletes->versions, 0);
    int64_t *version = &deletes->versions.items[key_index];
    *version = MAX(*version, message->version);
    return true;
}

static bool ignore_position(void *, const json_t *, GError **) {
    return true;
}

/* The cluster may have applied a later delete and already discarded its tombstone, and would then accept an
 * older document. So a replay first collects the deletes, and skips the messages that they supersede. */
static bool find_deletes(FeedReadRequest read_request, DeleteVersions *deletes, GError **error) {
    read_request.stop_at_end = read_request.keep_ref_pointers = true;
    read_request.consume = record_delete;
    read_request.flush = ignore_position;
    read_request.context = deletes;
    return feed_read(&read_request, error);
}

static bool is_outdated(const DeleteVersions *deletes, const Message *message) {
    uint32_t key_index = byte_set_find(&deletes->keys, message->key);
    return key_index != BYTE_SET_ABSENT && message->version < deletes->versions.items[key_index];
}

/* Requires the mutex. */
static bool wait_for_change(IndexFollower *follower, GError **error) {
    clock_wait_until(&follower->changed, &follower->mutex, clock_get_monotonic() + CANCEL_CHECK_INTERVAL);
    return cancel_check(follower->cancel, error);
}

static bool add_message(void *context, const Message *message, GError **error) {
    IndexFollower *follower = context;
    if (is_outdated(&follower->later_deletes, message))
        return true;
    SCOPED_LOCK(&follower->mutex);
    while (bulk_is_full(&follower->pending_bulk))
        if (!wait_for_change(follower, error))
            return false;
    bulk_add(&follower->pending_bulk, message);
    if (!follower->pending_since || message->version < follower->pending_since)
        follower->pending_since = message->version;
    return true;
}

static bool record_position(void *context, const json_t *position, GError **) {
    IndexFollower *follower = context;
    SCOPED_LOCK(&follower->mutex);
    json_decref(follower->position);
    follower->position = json_deep_copy(position);
    pthread_cond_broadcast(&follower->changed);
    return true;
}

/* Swaps the empty `bulk` with `pending_bulk`. If `pending_bulk` is empty, first waits up to
 * CANCEL_CHECK_INTERVAL. */
static bool swap_pending_bulk(IndexFollower *follower, Bulk *bulk, json_t **position,
                              bool *is_reading_finished, GError **error) {
    SCOPED_LOCK(&follower->mutex);
    if (!follower->pending_bulk.keys.count && !follower->is_reading_finished &&
        !wait_for_change(follower, error))
        return false;
    Bulk empty_bulk = *bulk;
    *bulk = follower->pending_bulk;
    follower->pending_bulk = empty_bulk;
    if (follower->is_live && follower->pending_since)
        follower->sink.monitor->unwritten_since = follower->pending_since;
    follower->pending_since = 0;
    *position = g_steal_pointer(&follower->position);
    *is_reading_finished = follower->is_reading_finished;
    pthread_cond_broadcast(&follower->changed);
    return true;
}

typedef struct {
    IndexFollower *follower;
    Bulk *bulk;
} RetryBatch;

static bool add_retried_message(void *context, const Message *message, GError **error) {
    const RetryBatch *batch = context;
    IndexFollower *follower = batch->follower;
    if (!is_outdated(&follower->later_deletes, message))
        bulk_add(batch->bulk, message);
    return !bulk_is_full(batch->bulk) || bulk_send(batch->bulk, follower->client, &follower->sink, error);
}

/* `bulk` is empty before and after. */
static bool retry_rejected_documents(IndexFollower *follower, Bulk *bulk, GError **error) {
    if (!rejections_retry_if_due(follower->sink.rejections, add_retried_message,
                                 &(RetryBatch){follower, bulk}, error))
        return false;
    return bulk_send(bulk, follower->client, &follower->sink, error);
}

static void report_batch_written(IndexFollower *follower) {
    index_monitor_set_error(follower->sink.monitor, INDEX_ERROR_FOLLOW, nullptr, nullptr);
    SCOPED_LOCK(&follower->mutex);
    follower->sink.monitor->unwritten_since = follower->pending_since;
}

static bool send_batches(void *argument, unsigned, GError **error) {
    IndexFollower *follower = argument;
    IndexTarget *target = follower->target;
    g_auto(Bulk) bulk = {};
    int64_t next_save_time = 0, start_time = clock_get_monotonic();
    for (bool is_reading_finished = false, has_unsaved_change = false; !is_reading_finished;) {
        g_autoptr(json_t) position = nullptr;
        if (!swap_pending_bulk(follower, &bulk, &position, &is_reading_finished, error))
            return false;
        bool has_messages = bulk.keys.count > 0;
        if (!bulk_send(&bulk, follower->client, &follower->sink, error) ||
            !retry_rejected_documents(follower, &bulk, error))
            return false;
        if (position && !json_equal(position, json_object_get(target->record, "feed_position"))) {
            json_object_set(target->record, "feed_position", position);
            has_unsaved_change = true;
        }
        int64_t now = clock_get_monotonic();
        if (follower->is_live && !is_reading_finished && (has_messages || now - start_time >= START_PERIOD))
            report_batch_written(follower);
        if (!is_reading_finished && now < next_save_time)
            continue;
        has_unsaved_change |= rejections_store(target->rejections, target->record);
        if (!has_unsaved_change)
            continue;
        if (!index_target_save(follower->client, target, error))
            return false;
        has_unsaved_change = false;
        next_save_time = clock_get_monotonic() + SAVE_INTERVAL;
    }
    return true;
}

static void finish_reading(IndexFollower *follower) {
    SCOPED_LOCK(&follower->mutex);
    follower->is_reading_finished = true;
    pthread_cond_broadcast(&follower->changed);
}

static bool read_and_send(IndexFollower *follower, const FeedReadRequest *read_request, GError **error) {
    g_autoptr(Pool) sender = pool_new("index-sender", 1, follower->cancel);
    pool_submit(sender, send_batches, follower);
    g_autoptr(GError) read_error = nullptr;
    bool succeeded = feed_read(read_request, &read_error);
    finish_reading(follower);
    if (!pool_finish(sender, error))
        return false;
    if (!succeeded)
        return fail_with_cause(error, &read_error);
    return true;
}

bool index_follow(const IndexRequest *request, IndexTarget *target, FollowMode mode, GError **error) {
    if (!request->dataset->topic)
        return true;
    g_autoptr(CancelToken) cancel = cancel_new(request->cancel);
    g_autoptr(SearchClient) client = search_client_new(request, cancel, error);
    if (!client)
        return false;
    IndexFollower follower = {
        .target = target,
        .sink = {.index = target->name, .rejections = target->rejections, .monitor = request->monitor},
        .is_live = !mode.stop_at_end,
        .client = client,
        .cancel = cancel,
        .mutex = PTHREAD_MUTEX_INITIALIZER};
    clock_init_condition(&follower.changed);
    g_autoptr(json_t) start_position = json_deep_copy(json_object_get(target->record, "feed_position"));
    FeedReadRequest read_request = {.config = request->config,
                                    .dataset = request->dataset,
                                    .position = start_position,
                                    .stop_at_end = mode.stop_at_end,
                                    .refs = request->refs,
                                    .cancel = cancel,
                                    .consume = add_message,
                                    .flush = record_position,
                                    .context = &follower};
    bool succeeded = !mode.resuming || find_deletes(read_request, &follower.later_deletes, error);
    if (succeeded)
        succeeded = read_and_send(&follower, &read_request, error);
    if (follower.is_live && !request->monitor->unwritten_since)
        request->monitor->unwritten_since = clock_get_realtime();
    byte_set_clear(&follower.later_deletes.keys);
    vector_clear(&follower.later_deletes.versions);
    bulk_clear(&follower.pending_bulk);
    json_decref(follower.position);
    pthread_cond_destroy(&follower.changed);
    return succeeded;
}

static bool stop_at_message(void *has_message, const Message *, GError **error) {
    *(bool *)has_message = true;
    return fail_with_code(error, ERROR_CANCELLED, "the position is readable");
}

bool index_check_position(const IndexRequest *request, const json_t *position, GError **error) {
    bool has_message = false;
    FeedReadRequest read_request = {.config = request->config,
                                    .dataset = request->dataset,
                                    .position = position,
                                    .stop_at_end = true,
                                    .refs = request->refs,
                                    .keep_ref_pointers = true,
                                    .cancel = request->cancel,
                                    .consume = stop_at_message,
                                    .flush = ignore_position,
                                    .context = &has_message};
    g_autoptr(GError) read_error = nullptr;
    if (!request->dataset->topic || feed_read(&read_request, &read_error) || has_message)
        return true;
    return fail_with_cause(error, &read_error);
}
