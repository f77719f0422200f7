#include "export/feed/election/leadership.h"

#include "base/lock.h"
#include "base/log.h"
#include "export/feed/election/request_server.h"
#include "export/feed/election/topic_term.h"
#include "export/feed/state/checkpoints.h"
#include "export/feed/state/sweeps.h"
#include "sched/backoff.h"
#include "sched/thread.h"

constexpr char REQUEST_ACTIVITY[] = "serve the other hosts' requests";
constexpr int64_t RESIGN_POLL_INTERVAL = 10 * MILLISECOND;

struct Leadership {
    FeedContext *feed;
    ControlReader *reader;
    ControlId term_id;
    Server server;
    FencedWriter *control_writer;
    TopicTerm **topic_terms; /* by dataset index */
    RequestServer *request_server;

    CancelToken *cancel, *resign_signal;
    bool has_threads;
    pthread_t heartbeat_thread, request_thread;
    _Atomic int64_t heartbeat_time; /* monotonic; of the last success */
    atomic_bool has_resigned, is_handover_requested;

    pthread_mutex_t mutex; /* guards `heartbeat_error` */
    GError *heartbeat_error;
};

static void add_ref_key(void *keys, const LargeDocument *document) {
    if (document->ref)
        byte_set_add(keys, document->key);
}

typedef struct {
    Scope scope;
    ByteSet *keys;
} RefListing;

static void list_ref_keys(void *context, const PendingView *view) {
    const RefListing *listing = context;
    pending_view_visit_large_documents(view, listing->scope, add_ref_key, listing->keys);
}

/* The sweep covers what only the predecessor's state has: its failed keys, its sweep requests and, without
 * the binary log, its changes. It also retracts what a failover of the database has lost. The pointer of a
 * ref may name the predecessor's address. */
static bool adopt_other_term(FeedContext *feed, const FeedDataset *dataset, const json_t *heartbeat,
                             GError **error) {
    g_auto(ByteSet) ref_keys = {};
    return heartbeat_adopt_checkpoint(heartbeat, feed, dataset, error) &&
           state_request_sweep(feed->state, dataset->scope, "this host was elected to publish", error) &&
           state_read_pending(feed->state, list_ref_keys, &(RefListing){dataset->scope, &ref_keys}, error) &&
           feed_mark_keys(feed, dataset, LANE_SWEEP, &ref_keys, nullptr, error);
}

static bool fence_predecessor(Leadership *leadership, GError **error) {
    FeedContext *feed = leadership->feed;
    if (!fenced_writer_fence(leadership->control_writer, leadership->cancel, error) ||
        !control_reader_poll(leadership->reader, (ControlHandler){}, leadership->cancel, error))
        return false;
    fenced_writer_enable(leadership->control_writer, 0);
    const json_t *heartbeat = control_reader_get_heartbeat(leadership->reader);
    bool is_own;
    if (!heartbeat_check_is_own(heartbeat, feed, &is_own, error))
        return false;
    for (size_t i = 0; i < feed->dataset_count; i++) {
        if (!is_own && !adopt_other_term(feed, &feed->datasets[i], heartbeat, error))
            return false;
        leadership->topic_terms[i] =
            topic_term_new(feed, &feed->datasets[i], leadership->control_writer, heartbeat);
    }
    if (heartbeat && !is_own)
        log_info("taking over the feed from %s", heartbeat_get_sender(heartbeat).host_name);
    return true;
}

Leadership *leadership_acquire(FeedContext *feed, ControlReader *reader, CancelToken *cancel,
                               GError **error) {
    Leadership *leadership = g_new(Leadership, 1);
    *leadership = (Leadership){.feed = feed,
                               .reader = reader,
                               .term_id = control_generate_id(),
                               .server = source_pin_get_server(&feed->source_pin),
                               .control_writer = fenced_writer_new(
                                   feed->config, feed->config->feed.control_topic, (RefReplicator){}),
                               .topic_terms = g_new0(TopicTerm *, feed->dataset_count),
                               .request_server = request_server_new(feed),
                               .cancel = cancel_new(cancel),
                               .mutex = PTHREAD_MUTEX_INITIALIZER};
    bool is_fenced = fence_predecessor(leadership, error);
    /* The last heartbeat must be sent after `cancel` is requested. */
    cancel_free(leadership->cancel);
    leadership->cancel = cancel_new(nullptr);
    leadership->resign_signal = cancel_new(leadership->cancel);
    if (!is_fenced)
        g_clear_pointer(&leadership, leadership_free);
    return leadership;
}

static void send_heartbeat(Leadership *leadership, bool is_resigning) {
    FeedContext *feed = leadership->feed;
    json_t *checkpoints = json_object();
    for (size_t i = 0; i < feed->dataset_count; i++)
        json_object_set_new(checkpoints, feed->datasets[i].config->topic,
                            topic_term_get_checkpoint(leadership->topic_terms[i]));
    g_autoptr(json_t) heartbeat =
        heartbeat_new(leadership->term_id.text, &leadership->server, is_resigning, checkpoints);
    GError *send_error = nullptr;
    if (control_record_commit(leadership->control_writer, (ControlRecord){.header = heartbeat},
                              leadership->cancel, &send_error))
        leadership->heartbeat_time = clock_get_monotonic();
    SCOPED_LOCK(&leadership->mutex);
    g_clear_error(&leadership->heartbeat_error);
    leadership->heartbeat_error = send_error;
}

static void *send_heartbeats(void *argument) {
    Leadership *leadership = argument;
    do
        send_heartbeat(leadership, false);
    while (cancel_sleep(leadership->resign_signal, heartbeat_get_interval(leadership->feed->config)));
    if (!cancel_is_requested(leadership->cancel))
        send_heartbeat(leadership, true);
    leadership->has_resigned = true;
    return nullptr;
}

static bool handle_record(void *context, ControlRecord record, GError **error) {
    Leadership *leadership = context;
    if (!g_str_equal(control_get_string(record.header, "term"), leadership->term_id.text))
        return true;
    if (control_record_has_type(record, CONTROL_HANDOVER))
        leadership->is_handover_requested = true;
    if (control_record_has_type(record, CONTROL_REQUEST))
        return request_server_accept(leadership->request_server, record, error);
    return true;
}

static void *serve_requests(void *argument) {
    Leadership *leadership = argument;
    CancelToken *cancel = leadership->cancel;
    for (Backoff backoff = {}; cancel_sleep(cancel, CONTROL_POLL_INTERVAL);) {
        g_autoptr(GError) local_error = nullptr;
        if (control_reader_poll(leadership->reader, (ControlHandler){handle_record, leadership}, cancel,
                                &local_error) &&
            request_server_send_replies(leadership->request_server, leadership->control_writer, cancel,
                                        &local_error))
            backoff_record_success(&backoff, REQUEST_ACTIVITY);
        else
            backoff_record_failure(&backoff, REQUEST_ACTIVITY, local_error);
    }
    return nullptr;
}

bool leadership_start(Leadership *leadership, Transport *transport, GError **error) {
    FeedContext *feed = leadership->feed;
    if (!state_save_election_value(feed->state, ELECTION_TERM, leadership->term_id.text, error))
        return false;
    for (size_t i = 0; i < feed->dataset_count; i++) {
        transport_set_writer(transport, feed->datasets[i].config->topic,
                             topic_term_get_writer(leadership->topic_terms[i]));
        topic_term_start(leadership->topic_terms[i], leadership->cancel);
    }
    leadership->heartbeat_time = clock_get_monotonic();
    leadership->heartbeat_thread = thread_start("heartbeat", send_heartbeats, leadership);
    leadership->request_thread = thread_start("requests", serve_requests, leadership);
    leadership->has_threads = true;
    return true;
}

static bool check_heartbeats(Leadership *leadership, GError **error) {
    int64_t timeout = leadership->feed->config->feed.failover_timeout;
    SCOPED_LOCK(&leadership->mutex);
    const GError *cause = leadership->heartbeat_error;
    if (cause && !fenced_writer_is_enabled(leadership->control_writer))
        return fail_with_code(error, (ErrorCode)cause->code, "%s", cause->message);
    if (clock_get_monotonic() - leadership->heartbeat_time <= timeout)
        return true;
    return fail_with_code(error, ERROR_UNAVAILABLE, "Kafka has not committed a heartbeat for %g s%s%s",
                          clock_to_seconds(timeout), cause ? ": " : "", cause ? cause->message : "");
}

bool leadership_check(Leadership *leadership, GError **error) {
    if (leadership->is_handover_requested)
        return fail_with_code(error, ERROR_UNAVAILABLE, "another host reaches a topic that this host cannot");
    for (size_t i = 0; i < leadership->feed->dataset_count; i++) {
        if (topic_term_get_phase(leadership->topic_terms[i]) == TOPIC_TERM_POSITION_LOST) {
            g_propagate_error(error, topic_term_get_error(leadership->topic_terms[i]));
            return false;
        }
    }
    return check_heartbeats(leadership, error);
}

bool leadership_is_writable(Leadership *leadership, const FeedDataset *dataset, GError **cause) {
    TopicTerm *term = leadership->topic_terms[dataset->index];
    if (fenced_writer_is_enabled(topic_term_get_writer(term)))
        return true;
    g_autoptr(GError) term_error = topic_term_get_error(term);
    /* A lost position ends the term instead. */
    if (term_error && !error_has_code(term_error, ERROR_POSITION_LOST))
        g_propagate_error(cause, g_steal_pointer(&term_error));
    return false;
}

bool leadership_check_is_current(Leadership *leadership, const FeedDataset *dataset, bool *is_current,
                                 GError **error) {
    TopicTerm *term = leadership->topic_terms[dataset->index];
    g_autoptr(GError) term_error = topic_term_get_error(term);
    *is_current = topic_term_get_phase(term) == TOPIC_TERM_CURRENT;
    return !error_has_code(term_error, ERROR_DENIED) || fail_with_cause(error, &term_error);
}

void leadership_resign(Leadership *leadership, int64_t timeout) {
    int64_t start_time = clock_get_monotonic();
    for (size_t i = 0; i < leadership->feed->dataset_count; i++)
        topic_term_finish(leadership->topic_terms[i]);
    for (size_t i = 0; i < leadership->feed->dataset_count; i++)
        while (topic_term_get_phase(leadership->topic_terms[i]) < TOPIC_TERM_FINISHED &&
               clock_get_monotonic() - start_time < timeout / 2)
            cancel_sleep(leadership->cancel, RESIGN_POLL_INTERVAL);
    cancel_request(leadership->resign_signal);
    while (!leadership->has_resigned && clock_get_monotonic() - start_time < timeout)
        cancel_sleep(leadership->cancel, RESIGN_POLL_INTERVAL);
}

void leadership_free(Leadership *leadership) {
    cancel_request(leadership->cancel);
    if (leadership->has_threads) {
        pthread_join(leadership->heartbeat_thread, nullptr);
        pthread_join(leadership->request_thread, nullptr);
    }
    for (size_t i = 0; i < leadership->feed->dataset_count; i++)
        g_clear_pointer(&leadership->topic_terms[i], topic_term_free);
    g_free(leadership->topic_terms);
    request_server_free(leadership->request_server);
    fenced_writer_free(leadership->control_writer);
    cancel_free(leadership->resign_signal);
    cancel_free(leadership->cancel);
    g_clear_error(&leadership->heartbeat_error);
    g_free(leadership);
}
