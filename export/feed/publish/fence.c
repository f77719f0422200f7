#include "export/feed/publish/fence.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/lock.h"
#include "base/log.h"
#include "export/feed/publish/bootstrap.h"
#include "export/feed/repair/topic_progress.h"
#include "export/feed/state/batches.h"
#include "export/feed/state/datasets.h"
#include "export/transport/kafka/topic_watcher.h"
#include "sched/backoff.h"
#include "sched/thread.h"

constexpr char WATCH_ACTIVITY[] = "check the topics for other publishers";
constexpr int64_t WATCH_INTERVAL = SECOND;
constexpr int64_t POSITION_SAVE_INTERVAL = MINUTE;
constexpr uint32_t MAX_BUFFERED_KEY_COUNT = 16'384;

/* A term counts as live for this long after a message, which equals the lease's idle timeout. */
constexpr int64_t LIVENESS_TIMEOUT = 30 * SECOND;
constexpr int64_t TAIL_RECORD_COUNT = 256;

typedef struct {
    Fence *fence;
    const FeedDataset *dataset;
    json_t *position; /* each message before it is this term's, or its key was marked */
    int64_t next_save_time;
    ByteSet keys;            /* of other terms' messages; not yet marked */
    int64_t highest_version; /* of other terms' messages */
} WatchedTopic;

struct Fence {
    FeedContext *feed;
    CancelToken *signal;
    TermElection election; /* the thread writes it only before it sets `is_lost` */
    atomic_bool is_lost;

    /* Set while the thread runs. */
    CancelToken *watch_cancel;
    OffsetTracker *own_offsets;
    TopicWatcher *watcher;
    WatchedTopic *topics; /* by dataset index */
    pthread_t thread;

    pthread_mutex_t mutex; /* guards `topic_errors` */
    GError **topic_errors; /* by dataset index */
};

/* A missing or invalid file is replaced, with a new ID. */
static bool load_publisher_id(const Config *config, Term *term, GError **error) {
    g_autofree char *path = feed_get_state_path(config, "publisher.id");
    g_autofree char *id = nullptr;
    if (!g_file_get_contents(path, &id, nullptr, nullptr) ||
        strspn(id, "0123456789abcdef") != TERM_ID_LENGTH) {
        g_free(id);
        id = g_strdup_printf("%08x%08x\n", g_random_int(), g_random_int());
        if (!file_replace(path, bytes_from_string(id), error))
            return false;
    }
    g_strlcpy(term->publisher_id, id, sizeof term->publisher_id);
    return true;
}

Fence *fence_new(FeedContext *feed, CancelToken *stop_signal, GError **error) {
    Server server = source_pin_get_server(&feed->source_pin);
    Term term = {.is_writable = server.is_writable, .start_time = TERM_NOT_STARTED};
    if (transport_uses_kafka(feed->config) && !load_publisher_id(feed->config, &term, error))
        return nullptr;
    Checksum server_hash = sha256_hash_bytes(bytes_from_string(server.source.pinned_server));
    g_strlcpy(term.server_id, server_hash.text, sizeof term.server_id);
    g_strlcpy(term.host_name, g_get_host_name(), sizeof term.host_name);
    g_strlcpy(term.server_name, server.name, sizeof term.server_name);
    Fence *fence = g_new(Fence, 1);
    *fence = (Fence){.feed = feed,
                     .signal = cancel_new(stop_signal),
                     .election.own_term = term,
                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                     .topic_errors = g_new0(GError *, feed->dataset_count)};
    return fence;
}

void fence_free(Fence *fence) {
    g_assert(!fence->watcher);
    cancel_free(fence->signal);
    for (size_t i = 0; i < fence->feed->dataset_count; i++)
        g_clear_error(&fence->topic_errors[i]);
    g_free(fence->topic_errors);
    g_free(fence);
}

GError *fence_get_topic_error(Fence *fence, const FeedDataset *dataset) {
    SCOPED_LOCK(&fence->mutex);
    const GError *topic_error = fence->topic_errors[dataset->index];
    return topic_error ? g_error_copy(topic_error) : nullptr;
}

static void set_topic_error(Fence *fence, const FeedDataset *dataset, const GError *topic_error) {
    SCOPED_LOCK(&fence->mutex);
    g_clear_error(&fence->topic_errors[dataset->index]);
    fence->topic_errors[dataset->index] = topic_error ? g_error_copy(topic_error) : nullptr;
}

static bool is_topic_skipped(Fence *fence, const FeedDataset *dataset) {
    SCOPED_LOCK(&fence->mutex);
    return fence->topic_errors[dataset->index] != nullptr;
}

CancelToken *fence_get_signal(Fence *fence) {
    return fence->signal;
}

static bool fail_outranked_term(const Term *own_term, const Term *winner, const char *hint, GError **error) {
    return fail_with_code(
        error, ERROR_FAILED,
        "another host, %s, publishes from the %s server %s, so this host does not publish from the %s "
        "server %s; %s",
        winner->host_name, winner->is_writable ? "writable" : "read-only", winner->server_name,
        own_term->is_writable ? "writable" : "read-only", own_term->server_name, hint);
}

bool fence_check(Fence *fence, GError **error) {
    if (!fence->is_lost)
        return true;
    return fail_outranked_term(&fence->election.own_term, &fence->election.winner,
                               "stop one host or correct its source.host, then restart this feed", error);
}

static bool apply_election_result(Fence *fence, GError **error) {
    if (fence->election.is_lost) {
        fence->is_lost = true;
        cancel_request(fence->signal);
    }
    return fence_check(fence, error);
}

static bool reject_live_writable_term(void *context, const TopicRecord *record, GError **error) {
    const Term *own_term = context;
    int64_t now = clock_get_realtime();
    Term term;
    if (record->timestamp < now - LIVENESS_TIMEOUT || record->timestamp > now + LIVENESS_TIMEOUT)
        return true;
    if (!term_parse(record->message.term, &term) || !term.is_writable)
        return true;
    /* The file lock has ended this data_dir's earlier terms, and the lease has ended those on this server. */
    if (g_str_equal(term.publisher_id, own_term->publisher_id) ||
        g_str_equal(term.server_id, own_term->server_id))
        return true;
    return fail_outranked_term(own_term, &term, "it can start 30 s after that host's last message", error);
}

static bool check_no_live_writable_term(Fence *fence, const FeedDataset *dataset, CancelToken *cancel,
                                        GError **error) {
    if (fence->election.own_term.is_writable)
        return true;
    g_autoptr(TopicWatcher) watcher = topic_watcher_new(fence->feed->config, error);
    TopicScan scan = {.topic = dataset->config->topic,
                      .cancel = cancel,
                      .visit = reject_live_writable_term,
                      .context = &fence->election.own_term};
    return watcher && topic_watcher_read_tail(watcher, &scan, TAIL_RECORD_COUNT, error);
}

/* Versions are timestamps too, so the term starts after every version that was read, regardless of clock
 * skew. */
static bool start_term(Fence *fence, GError **error) {
    FeedContext *feed = fence->feed;
    int64_t start_time = clock_get_realtime();
    for (size_t i = 0; i < feed->dataset_count; i++) {
        /* A catch-up takes the messages up to a reserved version for this state's own. */
        if (is_topic_skipped(fence, &feed->datasets[i]))
            continue;
        int64_t version;
        if (!state_reserve_version(feed->state, feed->scopes[i], &version, error))
            return false;
        start_time = MAX(start_time, version);
    }
    fence->election.own_term.start_time = start_time;
    return true;
}

bool fence_catch_up(Fence *fence, GError **error) {
    /* Feed files have no other writer than the process that has locked this data_dir. */
    if (!transport_uses_kafka(fence->feed->config))
        return true;
    FeedContext *feed = fence->feed;
    bool has_started = fence->election.own_term.start_time != TERM_NOT_STARTED;
    for (size_t i = 0, skipped_count = 0; i < feed->dataset_count; i++) {
        const FeedDataset *dataset = &feed->datasets[i];
        bool is_checked = has_started && !is_topic_skipped(fence, dataset);
        g_autoptr(GError) topic_error = nullptr;
        bool is_current =
            (is_checked || check_no_live_writable_term(fence, dataset, fence->signal, &topic_error)) &&
            bootstrap_catch_up(feed, dataset, &fence->election, fence->signal, &topic_error);
        if (!is_current && (!bootstrap_is_topic_error(topic_error) || ++skipped_count == feed->dataset_count))
            return fail_with_cause(error, &topic_error);
        set_topic_error(fence, dataset, topic_error);
    }
    return has_started ? apply_election_result(fence, error) : start_term(fence, error);
}

/* The version is raised first, so that the messages for these keys have higher versions than the other
 * term's. */
static bool mark_buffered_keys(WatchedTopic *topic, GError **error) {
    FeedContext *feed = topic->fence->feed;
    Scope scope = topic->dataset->scope;
    if (!topic->keys.count)
        return true;
    g_auto(Buffer) stored_position = {};
    int64_t stored_version;
    if (!state_read_topic_progress(feed->state, scope, &stored_position, &stored_version, error))
        return false;
    TopicProgress progress = {buffer_get_string(&stored_position), topic->highest_version};
    if (topic->highest_version > stored_version &&
        !state_save_topic_progress(feed->state, scope, progress, error))
        return false;
    if (!feed_mark_keys(feed, topic->dataset, LANE_SWEEP, &topic->keys, nullptr, error))
        return false;
    log_warning("the topic `%s` has messages from another publisher, so %" PRIu32 " keys are published again",
                topic->dataset->config->topic, topic->keys.count);
    byte_set_reset(&topic->keys);
    return true;
}

static bool handle_other_message(void *context, const TopicRecord *record, GError **error) {
    WatchedTopic *topic = context;
    const Message *message = &record->message;
    term_election_observe(&topic->fence->election, message);
    if (!apply_election_result(topic->fence, error))
        return false;
    /* bootstrap_catch_up recognizes a delivery by its first message, so the stored position is not advanced
     * until the remaining messages must have arrived. */
    topic->next_save_time = clock_get_monotonic() + POSITION_SAVE_INTERVAL;
    topic->highest_version = MAX(topic->highest_version, message->version);
    byte_set_add(&topic->keys, message->key);
    return topic->keys.count < MAX_BUFFERED_KEY_COUNT || mark_buffered_keys(topic, error);
}

static bool check_topic(WatchedTopic *topic, GError **error) {
    Fence *fence = topic->fence;
    TopicScan scan = {.topic = topic->dataset->config->topic,
                      .cancel = fence->watch_cancel,
                      .visit = handle_other_message,
                      .context = topic};
    g_autoptr(GError) read_error = nullptr;
    g_autoptr(json_t) end_position =
        topic_watcher_read_gaps(fence->watcher, &scan, topic->position, fence->own_offsets, &read_error);
    if (error_has_code(read_error, ERROR_POSITION_LOST))
        end_position = topic_progress_reset(fence->feed, topic->dataset, read_error->message, error);
    else if (read_error)
        return fail_with_cause(error, &read_error);
    if (!end_position || !mark_buffered_keys(topic, error))
        return false;
    json_decref(topic->position);
    topic->position = g_steal_pointer(&end_position);
    if (clock_get_monotonic() < topic->next_save_time)
        return true;
    /* Saving the position limits the messages that the next bootstrap_catch_up reads. */
    topic->next_save_time = clock_get_monotonic() + POSITION_SAVE_INTERVAL;
    g_autofree char *position = json_dumps(topic->position, JSON_COMPACT);
    return state_save_topic_progress(fence->feed->state, topic->dataset->scope,
                                     (TopicProgress){.position = position}, error);
}

/* The first success for a skipped topic lets its dataset be published. */
static bool watch_topic(WatchedTopic *topic, GError **error) {
    Fence *fence = topic->fence;
    if (!is_topic_skipped(fence, topic->dataset))
        return check_topic(topic, error);
    g_autoptr(GError) topic_error = nullptr;
    bool is_current = check_no_live_writable_term(fence, topic->dataset, fence->watch_cancel, &topic_error) &&
                      check_topic(topic, &topic_error);
    if (!error_has_code(topic_error, ERROR_CANCELLED))
        set_topic_error(fence, topic->dataset, topic_error);
    return is_current || fail_with_cause(error, &topic_error);
}

static void *watch_topics(void *argument) {
    Fence *fence = argument;
    CancelToken *cancel = fence->watch_cancel;
    for (Backoff backoff = {}; cancel_sleep(cancel, WATCH_INTERVAL);) {
        g_autoptr(GError) check_error = nullptr;
        for (size_t i = 0; i < fence->feed->dataset_count && !cancel_is_requested(cancel); i++)
            watch_topic(&fence->topics[i], check_error ? nullptr : &check_error);
        if (!check_error)
            backoff_record_success(&backoff, WATCH_ACTIVITY);
        else if (!cancel_is_requested(cancel))
            backoff_record_failure(&backoff, WATCH_ACTIVITY, check_error);
    }
    return nullptr;
}

static void free_topics(Fence *fence) {
    for (size_t i = 0; i < fence->feed->dataset_count; i++) {
        json_decref(fence->topics[i].position);
        byte_set_clear(&fence->topics[i].keys);
    }
    g_clear_pointer(&fence->topics, g_free);
}

static bool load_topics(Fence *fence, GError **error) {
    FeedContext *feed = fence->feed;
    fence->topics = g_new0(WatchedTopic, feed->dataset_count);
    for (size_t i = 0; i < feed->dataset_count; i++) {
        g_auto(Buffer) position = {};
        int64_t version;
        if (!state_read_topic_progress(feed->state, feed->scopes[i], &position, &version, error))
            return false;
        fence->topics[i] =
            (WatchedTopic){.fence = fence,
                           .dataset = &feed->datasets[i],
                           .position = json_loadb(buffer_get_string(&position), position.size, 0, nullptr),
                           .next_save_time = clock_get_monotonic() + POSITION_SAVE_INTERVAL};
    }
    return true;
}

bool fence_start_watching(Fence *fence, Transport *transport, GError **error) {
    if (!transport_uses_kafka(fence->feed->config))
        return true;
    fence->watcher = load_topics(fence, error) ? topic_watcher_new(fence->feed->config, error) : nullptr;
    if (!fence->watcher) {
        free_topics(fence);
        return false;
    }
    fence->watch_cancel = cancel_new(fence->signal);
    fence->own_offsets = offset_tracker_new();
    g_autofree char *term = term_format(&fence->election.own_term);
    transport_set_term(transport, term, fence->own_offsets);
    fence->thread = thread_start("topic-watcher", watch_topics, fence);
    return true;
}

void fence_stop_watching(Fence *fence) {
    if (!fence->watcher)
        return;
    cancel_request(fence->watch_cancel);
    pthread_join(fence->thread, nullptr);
    g_clear_pointer(&fence->watch_cancel, cancel_free);
    g_clear_pointer(&fence->watcher, topic_watcher_free);
    g_clear_pointer(&fence->own_offsets, offset_tracker_free);
    free_topics(fence);
}
