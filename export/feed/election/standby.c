#include "export/feed/election/standby.h"

#include "base/lock.h"
#include "base/log.h"
#include "export/feed/election/candidacy.h"
#include "export/feed/election/forwarder.h"
#include "export/feed/election/heartbeat.h"
#include "export/feed/repair/sweep.h"
#include "export/feed/state/checkpoints.h"
#include "export/feed/state/marks.h"
#include "export/feed/state/sweeps.h"
#include "sched/backoff.h"
#include "sched/thread.h"

constexpr char CONTROL_ACTIVITY[] = "follow the publisher";
constexpr char SWEEP_ACTIVITY[] = "sweep on this standby";
constexpr int64_t SWEEP_POLL_INTERVAL = SECOND / 2;
constexpr int64_t SWEEP_RETRY_DELAY_FACTOR = 4;

struct Standby {
    FeedContext *feed;
    CancelToken *cancel;
    Follower *follower;
    pthread_t control_thread, sweep_thread;

    /* Owned by `control_thread`. */
    ControlReader *reader;
    ControlSender *sender; /* null until there is a publisher, and after a failure */
    Forwarder *forwarder;
    json_t *heartbeat; /* the last that was applied */
    bool has_polled, has_seen_other_term;
    bool is_live; /* `heartbeat` was written by another host after the first poll */
    ElectionView view;

    pthread_mutex_t mutex; /* guards the members below */
    PublisherObservation publisher;
    int64_t idle_start_time;        /* monotonic */
    const char *writable_server_id; /* that this host reaches; null if unknown or read-only */
    GError *error;
};

static bool has_unreachable_topic(const FeedContext *feed, const json_t *heartbeat) {
    for (size_t i = 0; i < feed->dataset_count; i++)
        if (heartbeat_get_checkpoint(heartbeat, &feed->datasets[i]).is_unreachable)
            return true;
    return false;
}

static bool apply_heartbeat(Standby *standby, json_t *heartbeat, GError **error) {
    FeedContext *feed = standby->feed;
    bool is_own;
    if (!heartbeat_check_is_own(heartbeat, feed, &is_own, error))
        return false;
    for (size_t i = 0; heartbeat && !is_own && i < feed->dataset_count; i++)
        if (!heartbeat_adopt_checkpoint(heartbeat, feed, &feed->datasets[i], error))
            return false;
    if (heartbeat && !is_own && !standby->has_seen_other_term &&
        !state_save_election_value(feed->state, ELECTION_TERM, "", error))
        return false;
    standby->has_seen_other_term |= heartbeat && !is_own;
    HeartbeatSender sender = heartbeat_get_sender(heartbeat);
    json_decref(standby->heartbeat);
    standby->heartbeat = json_incref(heartbeat);
    standby->is_live = standby->has_polled && !is_own && !sender.is_resigning;
    if (standby->is_live)
        standby->view.heartbeat_time = clock_get_monotonic();
    SCOPED_LOCK(&standby->mutex);
    /* After a handover, this host leaves the lease to the other. */
    standby->publisher.has_no_other_term = !heartbeat || (is_own && !has_unreachable_topic(feed, heartbeat));
    standby->publisher.has_resigned = sender.is_resigning;
    const char *server_id = g_intern_string(sender.server_id);
    if (server_id != standby->publisher.server_id) /* this host's last probe may precede the same failover */
        standby->writable_server_id = nullptr;
    standby->publisher.server_id = server_id;
    standby->publisher.is_writable = sender.is_writable;
    standby->idle_start_time = clock_get_monotonic();
    if (is_own && !standby->publisher.has_no_other_term)
        standby->idle_start_time += feed->config->feed.failover_timeout;
    return true;
}

static bool observe_record(void *forwarder, ControlRecord record, GError **) {
    forwarder_observe_record(forwarder, record);
    return true;
}

static bool request_handover(Standby *standby, const char *term_id, GError **error) {
    g_autoptr(json_t) header = control_header_new(CONTROL_HANDOVER, "{ss}", "term", term_id);
    g_auto(Buffer) payload = {};
    control_record_append(&payload, (ControlRecord){.header = header});
    return control_sender_send(standby->sender, buffer_get_bytes(&payload), standby->cancel, error);
}

static bool send_requests(Standby *standby, GError **error) {
    FeedContext *feed = standby->feed;
    if (!standby->sender)
        standby->sender = control_sender_new(feed->config, error);
    if (!standby->sender)
        return false;
    for (size_t i = 0; i < feed->dataset_count; i++) {
        bool has_marked;
        if (!state_retry_failed_keys(feed->state, feed->scopes[i], clock_get_realtime(), &has_marked, error))
            return false;
    }
    const char *term_id = heartbeat_get_sender(standby->heartbeat).term_id;
    g_autoptr(GError) source_error = election_status_get_error(&feed->election_status);
    bool needs_handover = !source_error && has_unreachable_topic(feed, standby->heartbeat) &&
                          follower_has_reached_topics(standby->follower, feed->config->feed.failover_timeout);
    if (needs_handover && !request_handover(standby, term_id, error))
        return false;
    return forwarder_send_requests(standby->forwarder, standby->sender, term_id, standby->cancel, error);
}

static bool follow_publisher(Standby *standby, GError **error) {
    if (!control_reader_poll(standby->reader, (ControlHandler){observe_record, standby->forwarder},
                             standby->cancel, error))
        return false;
    json_t *heartbeat = control_reader_get_heartbeat(standby->reader);
    if ((!standby->has_polled || heartbeat != standby->heartbeat) &&
        !apply_heartbeat(standby, heartbeat, error))
        return false;
    standby->has_polled = true;
    if (clock_get_monotonic() - standby->view.heartbeat_time > standby->feed->config->feed.failover_timeout)
        standby->is_live = false;
    if (!forwarder_complete_requests(standby->forwarder, standby->follower, error))
        return false;
    if (!standby->is_live || send_requests(standby, error))
        return true;
    g_clear_pointer(&standby->sender, control_sender_free);
    return false;
}

static void record_result(Standby *standby, const GError *poll_error) {
    HeartbeatSender sender = heartbeat_get_sender(standby->heartbeat);
    const char *publisher_host =
        standby->is_live && !poll_error ? g_intern_string(sender.host_name) : nullptr;
    if (publisher_host && publisher_host != standby->view.publisher_host)
        log_info("standing by: %s publishes the feed", publisher_host);
    SCOPED_LOCK(&standby->mutex);
    if (!standby->publisher.is_connected)
        standby->idle_start_time = MAX(standby->idle_start_time, clock_get_monotonic());
    standby->publisher.is_connected = !poll_error;
    standby->publisher.idle_duration = clock_get_monotonic() - standby->idle_start_time;
    g_clear_error(&standby->error);
    standby->error = poll_error ? g_error_copy(poll_error) : nullptr;
    bool has_server_conflict = publisher_host && sender.is_writable && standby->writable_server_id &&
                               !g_str_equal(standby->writable_server_id, sender.server_id);
    standby->view.publisher_host = publisher_host;
    standby->view.idle_duration = poll_error ? 0 : standby->publisher.idle_duration;
    standby->view.conflicting_server = has_server_conflict ? g_intern_string(sender.server_name) : nullptr;
    election_status_set_view(&standby->feed->election_status, standby->view);
}

static void *run_control(void *argument) {
    Standby *standby = argument;
    Backoff backoff = {};
    do {
        g_autoptr(GError) poll_error = nullptr;
        if (follow_publisher(standby, &poll_error))
            backoff_record_success(&backoff, CONTROL_ACTIVITY);
        else
            backoff_record_failure(&backoff, CONTROL_ACTIVITY, poll_error);
        record_result(standby, poll_error);
    } while (cancel_sleep(standby->cancel, CONTROL_POLL_INTERVAL));
    return nullptr;
}

static bool sweep_if_requested(Standby *standby, const FeedDataset *dataset, GError **error) {
    SweepConditions conditions;
    if (!state_read_sweep_conditions(standby->feed->state, dataset->scope, &conditions, error))
        return false;
    /* Digests that are behind the topic would make every recent key differ. */
    if (!conditions.is_requested || !follower_get_read_time(standby->follower, dataset) ||
        !election_status_get_view(&standby->feed->election_status).publisher_host)
        return true;
    Progress progress = sweep_create_progress();
    return sweep_dataset(standby->feed, dataset, "it was requested", &progress, standby->cancel, error);
}

static void *run_sweeps(void *argument) {
    Standby *standby = argument;
    for (Backoff backoff = {}; cancel_sleep(standby->cancel, SWEEP_POLL_INTERVAL);) {
        int64_t start_time = clock_get_monotonic();
        g_autoptr(GError) sweep_error = nullptr;
        for (size_t i = 0; i < standby->feed->dataset_count; i++)
            sweep_if_requested(standby, &standby->feed->datasets[i], sweep_error ? nullptr : &sweep_error);
        if (!sweep_error) {
            backoff_record_success(&backoff, SWEEP_ACTIVITY);
            continue;
        }
        backoff_record_failure(&backoff, SWEEP_ACTIVITY, sweep_error);
        int64_t now = clock_get_monotonic();
        cancel_sleep(standby->cancel, backoff.next_attempt_time - now +
                                          SWEEP_RETRY_DELAY_FACTOR * MIN(now - start_time, MINUTE));
    }
    return nullptr;
}

Standby *standby_start(FeedContext *feed, ControlReader *reader, CancelToken *cancel) {
    Standby *standby = g_new(Standby, 1);
    *standby = (Standby){.feed = feed,
                         .cancel = cancel_new(cancel),
                         .follower = follower_start(feed, cancel),
                         .reader = reader,
                         .forwarder = forwarder_new(feed),
                         .view = election_status_get_view(&feed->election_status),
                         .mutex = PTHREAD_MUTEX_INITIALIZER};
    standby->control_thread = thread_start("standby", run_control, standby);
    standby->sweep_thread = thread_start("sweep", run_sweeps, standby);
    return standby;
}

void standby_stop(Standby *standby) {
    cancel_request(standby->cancel);
    pthread_join(standby->control_thread, nullptr);
    pthread_join(standby->sweep_thread, nullptr);
    follower_stop(standby->follower);
    forwarder_free(standby->forwarder);
    g_clear_pointer(&standby->sender, control_sender_free);
    json_decref(standby->heartbeat);
    g_clear_error(&standby->error);
    cancel_free(standby->cancel);
    g_free(standby);
}

bool standby_may_take_over(Standby *standby, const Server *server) {
    const Config *config = standby->feed->config;
    Candidate candidate = {.heartbeat_interval = heartbeat_get_interval(config),
                           .failover_timeout = config->feed.failover_timeout,
                           .server_id = server ? server->source.pinned_server : nullptr,
                           .is_writable = server && server->is_writable};
    SCOPED_LOCK(&standby->mutex);
    if (server)
        standby->writable_server_id = candidate.is_writable ? candidate.server_id : nullptr;
    return candidacy_may_take_over(&candidate, &standby->publisher);
}

GError *standby_get_error(Standby *standby) {
    if (follower_has_lost_position(standby->follower))
        return g_error_new_literal(ROWFOLD_ERROR, ERROR_POSITION_LOST,
                                   "a topic no longer has the position of this host's digests");
    SCOPED_LOCK(&standby->mutex);
    return standby->error ? g_error_copy(standby->error) : nullptr;
}
