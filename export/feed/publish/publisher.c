#include "export/feed/publish/publisher.h"

#include "base/file.h"
#include "base/lock.h"
#include "base/log.h"
#include "export/feed/election/leadership.h"
#include "export/feed/election/standby.h"
#include "export/feed/publish/failover.h"
#include "export/feed/publish/fence.h"
#include "export/feed/publish/publisher_state.h"
#include "export/feed/publish/workers.h"
#include "export/feed/state/datasets.h"
#include "export/feed/state/marks.h"
#include "export/feed/state/sweeps.h"
#include "sched/backoff.h"
#include "sched/thread.h"

constexpr char ACTIVITY[] = "publish";
constexpr char CANDIDACY_ACTIVITY[] = "take over the feed";
constexpr int64_t STOP_TIMEOUT = 4 * SECOND;
constexpr int64_t RESIGN_TIMEOUT = 2 * SECOND;
constexpr int64_t CHECK_INTERVAL = 100 * MILLISECOND;
constexpr int64_t MAINTENANCE_INTERVAL = SECOND;
constexpr int64_t SERVER_PROBE_INTERVAL = 5 * SECOND;

struct Publisher {
    FeedContext *feed;
    bool is_auto, skip_delays;
    CancelToken *stop_signal;
    FileLock *lock;
    bool has_thread;
    pthread_t thread;

    /* Owned by `thread`. */
    Backoff backoff;
    Lease *lease;
    Transport *transport;
    Fence *fence;                  /* with FAILOVER_MANUAL */
    ControlReader *control_reader; /* with FAILOVER_AUTO */

    /* Other threads use these only after the election, and `thread` then keeps them. */
    SourceMonitor *monitor; /* set while a server is pinned */
    BatchScheduler *scheduler;

    pthread_mutex_t mutex; /* guards the members below, which only `thread` writes, except the signal */
    PublisherState state;
    bool is_elected;
    Leadership *leadership; /* with FAILOVER_AUTO */
    GError *error;          /* the last failure, until PUBLISHER_PUBLISHING */
    bool is_error_persistent;
    CancelToken *restart_signal;
};

static bool retry_failed_keys(FeedContext *feed, int64_t now, GError **error) {
    for (size_t i = 0; i < feed->dataset_count; i++) {
        bool has_marked;
        if (!state_retry_failed_keys(feed->state, feed->scopes[i], now, &has_marked, error))
            return false;
        if (has_marked)
            notifier_notify(&feed->keys_marked);
    }
    return true;
}

/* Makes the transition for `event`. `cause` is the error of the state that ends, or null. */
static void handle_event(Publisher *publisher, PublisherEvent event, const GError *cause) {
    FeedContext *feed = publisher->feed;
    SCOPED_LOCK(&publisher->mutex);
    publisher->state = publisher_state_get_next(publisher->state, event, feed->config->feed.failover);
    log_debug("the publisher is %s", publisher_state_get_name(publisher->state));
    if (publisher->state == PUBLISHER_BACKING_OFF)
        backoff_record_failure(&publisher->backoff, ACTIVITY, cause);
    if (publisher->state == PUBLISHER_OUTRANKED)
        log_error("the feed has stopped: %s", cause->message);
    if (publisher->state == PUBLISHER_PUBLISHING) {
        backoff_record_success(&publisher->backoff, ACTIVITY);
        publisher->is_elected = true;
    }
    if (cause || publisher->state == PUBLISHER_PUBLISHING) {
        g_clear_error(&publisher->error);
        publisher->error = cause ? g_error_copy(cause) : nullptr;
        publisher->is_error_persistent =
            publisher_state_is_final(publisher->state) || backoff_is_exhausted(&publisher->backoff);
        if (publisher->is_auto && !publisher_state_is_final(publisher->state))
            election_status_set_error(&feed->election_status, cause);
    }
    if (publisher->state == PUBLISHER_RESIGNED && publisher->restart_signal)
        cancel_request(publisher->restart_signal);
    notifier_notify(&feed->batch_completed);
}

/* Transactions that a replica has not applied are undelivered too, so they count toward the feed's lag. */
static void update_replica_lag(Publisher *publisher, ReplicaStatus *replica) {
    ReplicaStatus new_status = *replica;
    if (!lease_update_replica_status(publisher->lease, &new_status))
        return;
    const char *staleness_reason = replica_get_staleness_reason(&new_status);
    if (staleness_reason && staleness_reason != replica_get_staleness_reason(replica))
        log_warning("the source %s, so the feed lags too", staleness_reason);
    *replica = new_status;
    _Atomic int64_t *replicated_until = &publisher->feed->capture_status.replicated_until;
    if (new_status.state != REPLICA_STOPPED)
        *replicated_until = new_status.lag ? clock_get_realtime() - new_status.lag : 0;
    else if (!*replicated_until)
        *replicated_until = clock_get_realtime();
}

static void release_source(Publisher *publisher) {
    g_clear_pointer(&publisher->lease, lease_release);
    if (publisher->monitor) {
        g_clear_pointer(&publisher->monitor, source_monitor_stop);
        source_pin_release(&publisher->feed->source_pin);
    }
}

static bool pin_server(Publisher *publisher, CancelToken *cancel, GError **error) {
    if (!source_pin_acquire(&publisher->feed->source_pin, cancel, error))
        return false;
    publisher->monitor = source_monitor_start(&publisher->feed->source_pin);
    return true;
}

static bool acquire_lease(Publisher *publisher, GError **error) {
    publisher->lease = lease_acquire(publisher->feed, source_monitor_get_signal(publisher->monitor), error);
    return publisher->lease != nullptr;
}

static void set_leadership(Publisher *publisher, Leadership *leadership) {
    SCOPED_LOCK(&publisher->mutex);
    publisher->leadership = leadership;
}

/* The consumers of this host's runs may lack changes that preceded the publisher's start, so a sweep follows
 * each bootstrap. */
static bool bootstrap_standby(FeedContext *feed, CancelToken *cancel, GError **error) {
    for (size_t i = 0; i < feed->dataset_count; i++) {
        g_autofree char *destination = transport_get_destination(feed->config, feed->datasets[i].config);
        BootstrapStatus status;
        if (!state_read_bootstrap_status(feed->state, feed->scopes[i], destination, &status, error))
            return false;
        if (!status.is_complete &&
            !state_request_sweep(feed->state, feed->scopes[i], "this host joins the feed", error))
            return false;
    }
    return bootstrap_datasets(feed, cancel, error);
}

/* Succeeds without the lease if this host must leave the feed to another. */
static bool try_candidacy(Publisher *publisher, Standby *standby, GError **error) {
    if (!pin_server(publisher, publisher->stop_signal, error))
        return false;
    Server server = source_pin_get_server(&publisher->feed->source_pin);
    g_autoptr(GError) lease_error = nullptr;
    /* The second check covers the time that the lease took. */
    if (standby_may_take_over(standby, &server) && acquire_lease(publisher, &lease_error) &&
        standby_may_take_over(standby, &server))
        return true;
    release_source(publisher);
    return !lease_error || error_has_code(lease_error, ERROR_BUSY) || fail_with_cause(error, &lease_error);
}

/* `cause` may be null. */
static void report_standby_error(Publisher *publisher, const GError *cause, bool is_persistent) {
    election_status_set_error(&publisher->feed->election_status, cause);
    SCOPED_LOCK(&publisher->mutex);
    g_clear_error(&publisher->error);
    publisher->error = cause ? g_error_copy(cause) : nullptr;
    publisher->is_error_persistent = is_persistent;
}

/* Runs PUBLISHER_STANDBY until this host has the lease. It keeps following the topics through an outage. */
static bool stand_by(Publisher *publisher, GError **error) {
    FeedContext *feed = publisher->feed;
    if (!bootstrap_standby(feed, publisher->stop_signal, error))
        return false;
    if (!publisher->control_reader)
        publisher->control_reader = control_reader_new(feed, error);
    if (!publisher->control_reader)
        return false;
    g_autoptr(Standby) standby = standby_start(feed, publisher->control_reader, publisher->stop_signal);
    g_autoptr(GError) source_error = nullptr;
    g_autoptr(GError) term_error = publisher->error ? g_error_copy(publisher->error) : nullptr;
    Backoff backoff = {};
    for (int64_t next_probe_time = 0; cancel_sleep(publisher->stop_signal, CHECK_INTERVAL);) {
        g_autoptr(GError) standby_error = standby_get_error(standby);
        if (standby_error && !error_is_retryable(standby_error))
            return fail_with_cause(error, &standby_error);
        int64_t now = clock_get_monotonic();
        if (now >= next_probe_time || (!source_error && standby_may_take_over(standby, nullptr))) {
            g_clear_error(&source_error);
            if (try_candidacy(publisher, standby, &source_error))
                backoff_record_success(&backoff, CANDIDACY_ACTIVITY);
            else
                backoff_record_failure(&backoff, CANDIDACY_ACTIVITY, source_error);
            next_probe_time =
                clock_get_monotonic() + (source_error ? MAINTENANCE_INTERVAL : SERVER_PROBE_INTERVAL);
            if (publisher->lease)
                return true;
        }
        /* The failure of the last term stands until this host or another publishes. */
        if (election_status_get_view(&feed->election_status).publisher_host)
            g_clear_error(&term_error);
        if (source_error)
            report_standby_error(publisher, source_error, backoff_is_exhausted(&backoff));
        else if (standby_error)
            report_standby_error(publisher, standby_error, false);
        else
            report_standby_error(publisher, term_error, backoff_is_exhausted(&publisher->backoff));
    }
    return cancel_check(publisher->stop_signal, error);
}

static bool prepare_elected_term(Publisher *publisher, GError **error) {
    FeedContext *feed = publisher->feed;
    set_leadership(publisher,
                   leadership_acquire(feed, publisher->control_reader, publisher->stop_signal, error));
    if (!publisher->leadership || !failover_adopt_server(feed, publisher->stop_signal, error))
        return false;
    g_clear_pointer(&publisher->scheduler, batch_scheduler_free);
    publisher->scheduler = batch_scheduler_new(feed, publisher->skip_delays, error);
    if (!publisher->scheduler || !lease_check(publisher->lease, error))
        return false;
    publisher->transport = transport_open(feed->config, error);
    if (!publisher->transport || !leadership_start(publisher->leadership, publisher->transport, error))
        return false;
    /* The lag counts from the predecessor's last heartbeat, not from this process's start. */
    int64_t heartbeat_age =
        clock_get_monotonic() - election_status_get_view(&feed->election_status).heartbeat_time;
    feed->capture_status.captured_until = clock_get_realtime() - heartbeat_age;
    election_status_set_view(&feed->election_status,
                             (ElectionView){.publisher_host = g_intern_string(g_get_host_name()),
                                            .heartbeat_time = clock_get_monotonic()});
    log_info("this host was elected to publish the feed");
    return true;
}

static bool prepare_manual_term(Publisher *publisher, GError **error) {
    if (!publisher->lease && !acquire_lease(publisher, error))
        return false;
    if (!fence_catch_up(publisher->fence, error) || !lease_check(publisher->lease, error))
        return false;
    publisher->transport = transport_open(publisher->feed->config, error);
    return publisher->transport && fence_start_watching(publisher->fence, publisher->transport, error);
}

static bool check_term(Publisher *publisher, GError **error) {
    if (!lease_check_last_renewal(publisher->lease, error))
        return false;
    const GError *server_change = source_monitor_get_reason(publisher->monitor);
    if (server_change)
        return fail_with_code(error, ERROR_UNAVAILABLE, "%s", server_change->message);
    return publisher->is_auto ? leadership_check(publisher->leadership, error)
                              : fence_check(publisher->fence, error);
}

/* Blocks each dataset whose topic is not yet taken over, and unblocks the others. */
static void update_blocked_datasets(Publisher *publisher) {
    for (size_t i = 0; i < publisher->feed->dataset_count; i++) {
        const FeedDataset *dataset = &publisher->feed->datasets[i];
        g_autoptr(GError) cause =
            publisher->is_auto ? nullptr : fence_get_topic_error(publisher->fence, dataset);
        bool is_blocked = publisher->is_auto ? !leadership_is_writable(publisher->leadership, dataset, &cause)
                                             : cause != nullptr;
        batch_scheduler_set_blocked(publisher->scheduler, dataset, is_blocked, cause);
    }
}

/* Runs PUBLISHER_PUBLISHING. Succeeds only if it is stopped. */
static bool publish_batches(Publisher *publisher, GError **error) {
    FeedContext *feed = publisher->feed;
    update_blocked_datasets(publisher);
    PublisherWorkers *workers = publisher_workers_start(feed, publisher->scheduler, publisher->lease,
                                                        publisher->monitor, publisher->transport);
    ReplicaStatus replica = {};
    int64_t next_maintenance_time = 0;
    bool is_exclusive = true;
    for (bool is_running = true; is_running && is_exclusive;) {
        if (clock_get_monotonic() >= next_maintenance_time) {
            retry_failed_keys(feed, clock_get_realtime(), nullptr); /* the workers report state errors */
            update_replica_lag(publisher, &replica);
            next_maintenance_time = clock_get_monotonic() + MAINTENANCE_INTERVAL;
        }
        is_running = cancel_sleep(publisher->stop_signal, CHECK_INTERVAL);
        is_exclusive = check_term(publisher, error);
        update_blocked_datasets(publisher);
    }
    /* Otherwise a message still queued here could arrive after another host's newer one. */
    publisher_workers_stop(workers, is_exclusive ? STOP_TIMEOUT : 0);
    if (publisher->is_auto && is_exclusive)
        leadership_resign(publisher->leadership, RESIGN_TIMEOUT);
    return is_exclusive;
}

/* Releases what PUBLISHER_PREPARING acquired. */
static void end_term(Publisher *publisher) {
    g_clear_pointer(&publisher->transport, transport_close); /* purges the queued messages */
    if (!publisher->is_auto) {
        fence_stop_watching(publisher->fence);
        if (publisher->lease &&
            !(fence_check(publisher->fence, nullptr) && lease_check_last_renewal(publisher->lease, nullptr)))
            g_clear_pointer(&publisher->lease, lease_release);
        return;
    }
    /* The lease is released first, because threads can wait seconds for unreachable brokers. */
    g_clear_pointer(&publisher->lease, lease_release);
    Leadership *leadership = publisher->leadership;
    set_leadership(publisher, nullptr);
    g_clear_pointer(&leadership, leadership_free);
    if (publisher->is_elected)
        election_status_set_view(&publisher->feed->election_status,
                                 (ElectionView){.heartbeat_time = clock_get_monotonic()});
    else
        release_source(publisher);
}

static bool run_state(Publisher *publisher, GError **error) {
    switch (publisher->state) {
    case PUBLISHER_STANDBY:
        return stand_by(publisher, error);
    case PUBLISHER_PREPARING:
        return publisher->is_auto ? prepare_elected_term(publisher, error)
                                  : prepare_manual_term(publisher, error);
    case PUBLISHER_PUBLISHING:
        return publish_batches(publisher, error);
    case PUBLISHER_BACKING_OFF:
        cancel_sleep(publisher->stop_signal, publisher->backoff.next_attempt_time - clock_get_monotonic());
        return true;
    default:
        g_assert_not_reached();
    }
}

/* Returns the event that follows run_state. Replaces `*cause` if that is not the reason of the event. */
static PublisherEvent find_event(Publisher *publisher, GError **cause) {
    const GError *server_change =
        publisher->is_elected ? source_monitor_get_reason(publisher->monitor) : nullptr;
    if (server_change) {
        g_clear_error(cause);
        *cause = g_error_copy(server_change);
        return PUBLISHER_EVENT_SERVER_CHANGED;
    }
    g_autoptr(GError) fence_error = nullptr;
    if (publisher->fence && !fence_check(publisher->fence, &fence_error)) {
        g_clear_error(cause);
        *cause = g_steal_pointer(&fence_error);
        return PUBLISHER_EVENT_OUTRANKED;
    }
    if (cancel_is_requested(publisher->stop_signal))
        return PUBLISHER_EVENT_STOP_REQUESTED;
    return *cause ? PUBLISHER_EVENT_FAILED : PUBLISHER_EVENT_SUCCEEDED;
}

static void *run_publisher(void *argument) {
    Publisher *publisher = argument;
    while (!publisher_state_is_final(publisher->state)) {
        g_autoptr(GError) cause = nullptr;
        run_state(publisher, &cause);
        PublisherEvent event = find_event(publisher, &cause);
        if (event != PUBLISHER_EVENT_SUCCEEDED)
            end_term(publisher);
        handle_event(publisher, event, cause);
    }
    return nullptr;
}

/* Pins a server, acquires the lease on it, and prepares the state for it. Starts again after an outage, which
 * may have been a failover, but fails immediately with ERROR_BUSY if another host holds the lease. */
static bool acquire_source(Publisher *publisher, CancelToken *cancel, GError **error) {
    for (Backoff backoff = {};; release_source(publisher)) {
        g_autoptr(GError) local_error = nullptr;
        if (pin_server(publisher, cancel, &local_error) && acquire_lease(publisher, &local_error)) {
            if (!bootstrap_datasets(publisher->feed, cancel, error))
                return false;
            if (failover_adopt_server(publisher->feed, cancel, &local_error))
                return true;
        }
        if (error_has_code(local_error, ERROR_BUSY) || state_is_lost(publisher->feed->state))
            return fail_with_cause(error, &local_error);
        if (!backoff_wait(&backoff, "reach the database", &local_error, false, cancel, error))
            return false;
    }
}

static bool lock_data_dir(Publisher *publisher, GError **error) {
    g_autofree char *path = feed_get_state_path(publisher->feed->config, "publisher.lock");
    publisher->lock = file_lock_try_acquire(path, error);
    if (!publisher->lock)
        return fail_with_prefix(error, "another feed is already running on this data_dir: ");
    return true;
}

static bool prepare_manual_start(Publisher *publisher, CancelToken *cancel, GError **error) {
    if (!acquire_source(publisher, cancel, error))
        return false;
    publisher->scheduler = batch_scheduler_new(publisher->feed, publisher->skip_delays, error);
    if (!publisher->scheduler)
        return false;
    publisher->fence = fence_new(publisher->feed, publisher->stop_signal, error);
    publisher->is_elected = true;
    return publisher->fence != nullptr;
}

Publisher *publisher_start(FeedContext *feed, bool skip_delays, CancelToken *cancel, GError **error) {
    bool is_auto = feed->config->feed.failover == FAILOVER_AUTO;
    g_autoptr(Publisher) publisher = g_new(Publisher, 1);
    *publisher = (Publisher){.feed = feed,
                             .is_auto = is_auto,
                             .skip_delays = skip_delays,
                             .stop_signal = cancel_new(nullptr),
                             .mutex = PTHREAD_MUTEX_INITIALIZER,
                             .state = is_auto ? PUBLISHER_STANDBY : PUBLISHER_PREPARING};
    if (!transport_check(feed->config, error) || !lock_data_dir(publisher, error))
        return nullptr;
    if (!is_auto && !prepare_manual_start(publisher, cancel, error))
        return nullptr;
    election_status_set_standby(&feed->election_status, is_auto);
    publisher->thread = thread_start("publisher", run_publisher, publisher);
    publisher->has_thread = true;
    return g_steal_pointer(&publisher);
}

void publisher_stop(Publisher *publisher) {
    cancel_request(publisher->stop_signal);
    if (publisher->has_thread) {
        pthread_join(publisher->thread, nullptr);
        election_status_set_standby(&publisher->feed->election_status, false);
    }
    g_clear_pointer(&publisher->fence, fence_free);
    g_clear_pointer(&publisher->control_reader, control_reader_free);
    cancel_free(publisher->stop_signal);
    g_clear_pointer(&publisher->scheduler, batch_scheduler_free);
    release_source(publisher);
    g_clear_pointer(&publisher->lock, file_lock_free);
    g_clear_error(&publisher->error);
    g_free(publisher);
}

const GError *publisher_get_restart_reason(Publisher *publisher) {
    SCOPED_LOCK(&publisher->mutex);
    if (publisher->state == PUBLISHER_RESIGNED)
        return publisher->error;
    return publisher->is_elected ? source_monitor_get_reason(publisher->monitor) : nullptr;
}

void publisher_forward_restart(Publisher *publisher, CancelToken *signal) {
    source_monitor_forward_signal(publisher->monitor, signal);
    SCOPED_LOCK(&publisher->mutex);
    publisher->restart_signal = signal;
    if (publisher->state == PUBLISHER_RESIGNED)
        cancel_request(signal);
}

GError *publisher_get_error(Publisher *publisher, const FeedDataset *dataset, bool only_persistent) {
    SCOPED_LOCK(&publisher->mutex);
    if (publisher->error)
        return !only_persistent || publisher->is_error_persistent ? g_error_copy(publisher->error) : nullptr;
    return publisher->is_elected ? batch_scheduler_get_error(publisher->scheduler, dataset, only_persistent)
                                 : nullptr;
}

/* Requires `publisher->mutex`. Sets `*is_met`, or fails if the wait must end. */
typedef bool (*PublisherCondition)(Publisher *publisher, const FeedDataset *dataset, bool *is_met,
                                   GError **error);

static bool wait_for_condition(Publisher *publisher, PublisherCondition check, const FeedDataset *dataset,
                               CancelToken *cancel, GError **error) {
    Notifier *notifier = &publisher->feed->batch_completed;
    while (cancel_check(cancel, error)) {
        uint64_t sequence = notifier_get_sequence(notifier);
        {
            SCOPED_LOCK(&publisher->mutex);
            bool is_met = false;
            if (!check(publisher, dataset, &is_met, error))
                return false;
            if (is_met)
                return true;
        }
        notifier_wait(notifier, sequence, STATE_POLL_INTERVAL);
    }
    return false;
}

static bool check_no_persistent_error(const Publisher *publisher, GError **error) {
    if (publisher->error && publisher->is_error_persistent)
        return fail_with_code(error, ERROR_FAILED, "%s", publisher->error->message);
    return true;
}

static bool check_elected(Publisher *publisher, const FeedDataset *, bool *is_met, GError **error) {
    *is_met = publisher->is_elected;
    if (!*is_met && state_is_lost(publisher->feed->state))
        return fail_with_code(error, ERROR_CORRUPT, "the state database must be rebuilt");
    return true;
}

static bool check_elected_without_waiting(Publisher *publisher, const FeedDataset *, bool *is_met,
                                          GError **error) {
    if (!check_elected(publisher, nullptr, is_met, error))
        return false;
    if (*is_met)
        return true;
    ElectionView view = election_status_get_view(&publisher->feed->election_status);
    if (view.is_standby && view.publisher_host)
        return fail_with_code(error, ERROR_BUSY, "another host, %s, is publishing the feed",
                              view.publisher_host);
    return check_no_persistent_error(publisher, error);
}

bool publisher_wait_for_election(Publisher *publisher, bool stands_by, CancelToken *cancel, GError **error) {
    return wait_for_condition(publisher, stands_by ? check_elected : check_elected_without_waiting, nullptr,
                              cancel, error);
}

static bool check_ready(Publisher *publisher, const FeedDataset *dataset, bool *is_met, GError **error) {
    if (!check_no_persistent_error(publisher, error))
        return false;
    if (publisher->state != PUBLISHER_PUBLISHING)
        return true;
    if (publisher->is_auto)
        return !publisher->leadership ||
               leadership_check_is_current(publisher->leadership, dataset, is_met, error);
    g_autoptr(GError) topic_error = fence_get_topic_error(publisher->fence, dataset);
    *is_met = !topic_error;
    return !topic_error || error_is_retryable(topic_error) || fail_with_cause(error, &topic_error);
}

bool publisher_wait_until_ready(Publisher *publisher, const FeedDataset *dataset, CancelToken *cancel,
                                GError **error) {
    return wait_for_condition(publisher, check_ready, dataset, cancel, error);
}

bool publisher_retry_failed_keys(FeedContext *feed, GError **error) {
    return retry_failed_keys(feed, INT64_MAX, error);
}

bool publisher_wait_for_delivery(FeedContext *feed, Publisher *publisher, DeliveryBarrier barrier,
                                 int64_t timeout, bool *is_delivered, GError **error) {
    for (int64_t deadline = clock_get_monotonic() + timeout;;) {
        uint64_t sequence = notifier_get_sequence(&feed->batch_completed);
        if (!state_check_delivery(feed->state, barrier.dataset->scope, barrier.lane, barrier.generation,
                                  is_delivered, error))
            return false;
        if (*is_delivered || clock_get_monotonic() >= deadline)
            return true;
        g_autoptr(GError) local_error =
            publisher ? publisher_get_error(publisher, barrier.dataset, true) : nullptr;
        if (local_error)
            return fail_with_cause(error, &local_error);
        notifier_wait(&feed->batch_completed, sequence,
                      MIN(STATE_POLL_INTERVAL, deadline - clock_get_monotonic()));
    }
}
