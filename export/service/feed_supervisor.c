#include "export/service/feed_supervisor.h"

#include "base/lock.h"
#include "base/log.h"
#include "db/connection.h"
#include "export/feed/state/sweeps.h"
#include "export/service/pause_marker.h"
#include "sched/backoff.h"
#include "sched/thread.h"

constexpr char START_ACTIVITY[] = "start the feed";
constexpr int64_t START_TIMEOUT = 3 * SECOND;
constexpr int64_t REFRESH_POLL_INTERVAL = 10 * MILLISECOND;

struct FeedSupervisor {
    FeedContext *feed_context;
    CancelToken *cancel;
    pthread_t thread;
    pthread_mutex_t mutex; /* guards the members below */
    pthread_cond_t changed;
    FeedState state;
    CancelToken *session_cancel; /* set while a feed is starting, running or stopping */
    Feed *feed;
    GError *start_error, *marker_error;
};

static bool begin_session(FeedSupervisor *supervisor) {
    SCOPED_LOCK(&supervisor->mutex);
    while (supervisor->state == FEED_PAUSED || supervisor->state == FEED_STANDBY)
        pthread_cond_wait(&supervisor->changed, &supervisor->mutex);
    if (supervisor->state == FEED_OFF || cancel_is_requested(supervisor->cancel))
        return false;
    supervisor->session_cancel = cancel_new(supervisor->cancel);
    return true;
}

static void set_feed(FeedSupervisor *supervisor, Feed *feed, const GError *start_error) {
    SCOPED_LOCK(&supervisor->mutex);
    supervisor->feed = feed;
    g_clear_error(&supervisor->start_error);
    if (start_error && !cancel_is_requested(supervisor->session_cancel))
        supervisor->start_error = g_error_copy(start_error);
    pthread_cond_broadcast(&supervisor->changed);
}

/* Tests the connection first: feed_start retries without returning the error that the status must report. An
 * elected feed reports it itself, and follows the publisher meanwhile. */
static Feed *start_feed_if_reachable(FeedSupervisor *supervisor, GError **error) {
    if (supervisor->feed_context->config->feed.failover == FAILOVER_AUTO)
        return feed_start(supervisor->feed_context, supervisor->session_cancel, error);
    Connection *connection =
        connection_open(&supervisor->feed_context->config->source, supervisor->session_cancel, error);
    if (!connection)
        return nullptr;
    connection_close(connection);
    return feed_start(supervisor->feed_context, supervisor->session_cancel, error);
}

static void *supervise_feed(void *argument) {
    FeedSupervisor *supervisor = argument;
    for (Backoff backoff = {}; begin_session(supervisor);) {
        g_autoptr(GError) start_error = nullptr;
        Feed *feed = start_feed_if_reachable(supervisor, &start_error);
        set_feed(supervisor, feed, start_error);
        if (feed) {
            backoff_record_success(&backoff, START_ACTIVITY);
            while (cancel_sleep(feed->cancel, HOUR)) {
            }
            set_feed(supervisor, nullptr, nullptr);
            feed_stop(feed);
        } else {
            /* begin_session detects a cancellation, and other errors are retried without limit. */
            (void)backoff_wait(&backoff, START_ACTIVITY, &start_error, true, supervisor->session_cancel,
                               nullptr);
        }
        SCOPED_LOCK(&supervisor->mutex);
        g_clear_pointer(&supervisor->session_cancel, cancel_free);
        pthread_cond_broadcast(&supervisor->changed);
    }
    return nullptr;
}

/* Requires `supervisor->mutex`, so that the marker and the state change together. */
static void save_pause_marker(FeedSupervisor *supervisor, bool is_paused) {
    g_clear_error(&supervisor->marker_error);
    if (!pause_marker_write(supervisor->feed_context->config, is_paused, &supervisor->marker_error))
        log_error("cannot save that the feed is %s: %s", is_paused ? "paused" : "resumed",
                  error_get_message(supervisor->marker_error));
}

static void restore_pause_state(FeedSupervisor *supervisor) {
    SCOPED_LOCK(&supervisor->mutex);
    if (supervisor->state == FEED_STANDBY || supervisor->state == FEED_OFF)
        return;
    bool has_marker = false;
    bool is_read =
        pause_marker_read(supervisor->feed_context->config, &has_marker, &supervisor->marker_error);
    if (supervisor->state == FEED_PAUSED && !has_marker) {
        save_pause_marker(supervisor, true); /* a reload changed data_dir, or the previous write failed */
    } else if (supervisor->state == FEED_STARTING && (has_marker || !is_read)) {
        supervisor->state = FEED_PAUSED;
        log_warning("the feed remains paused until POST /feed/resume");
    }
}

FeedSupervisor *feed_supervisor_new(FeedContext *feed_context, FeedState state, CancelToken *cancel) {
    FeedSupervisor *supervisor = g_new(FeedSupervisor, 1);
    *supervisor = (FeedSupervisor){.feed_context = feed_context,
                                   .cancel = cancel,
                                   .mutex = PTHREAD_MUTEX_INITIALIZER,
                                   .state = feed_context->dataset_count ? state : FEED_OFF};
    clock_init_condition(&supervisor->changed);
    restore_pause_state(supervisor);
    supervisor->thread = thread_start("feed", supervise_feed, supervisor);
    return supervisor;
}

/* Cancels the session and waits for it to end. Returns the previous state. */
static FeedState stop_session(FeedSupervisor *supervisor, FeedState state) {
    SCOPED_LOCK(&supervisor->mutex);
    FeedState previous_state = supervisor->state;
    if (state == FEED_PAUSED && previous_state != FEED_OFF)
        save_pause_marker(supervisor, true);
    g_clear_error(&supervisor->start_error);
    if (supervisor->state == FEED_STARTING || state == FEED_OFF)
        supervisor->state = state;
    pthread_cond_broadcast(&supervisor->changed);
    if (supervisor->session_cancel)
        cancel_request(supervisor->session_cancel);
    while (supervisor->session_cancel && supervisor->state != FEED_STARTING)
        pthread_cond_wait(&supervisor->changed, &supervisor->mutex);
    return previous_state;
}

FeedState feed_supervisor_stop(FeedSupervisor *supervisor) {
    FeedState previous_state = stop_session(supervisor, FEED_OFF);
    pthread_join(supervisor->thread, nullptr);
    return previous_state;
}

void feed_supervisor_free(FeedSupervisor *supervisor) {
    pthread_cond_destroy(&supervisor->changed);
    g_clear_error(&supervisor->start_error);
    g_clear_error(&supervisor->marker_error);
    g_free(supervisor);
}

void feed_supervisor_pause(FeedSupervisor *supervisor) {
    stop_session(supervisor, FEED_PAUSED);
}

/* Requires `supervisor->mutex`. */
static FeedState get_visible_state(const FeedSupervisor *supervisor) {
    if (supervisor->state != FEED_STARTING)
        return supervisor->state;
    if (supervisor->feed)
        return FEED_RUNNING;
    /* Between two terms the publisher is replaced, which is no start of the service. */
    const FeedContext *context = supervisor->feed_context;
    return context->config->feed.failover == FAILOVER_AUTO && !supervisor->start_error ? FEED_STANDBY
                                                                                       : FEED_STARTING;
}

/* Requires `supervisor->mutex`. `deadline` is a monotonic time. */
static void wait_for_start(FeedSupervisor *supervisor, int64_t deadline) {
    while (supervisor->state == FEED_STARTING && !supervisor->feed) {
        if (!clock_wait_until(&supervisor->changed, &supervisor->mutex, deadline))
            return;
    }
}

void feed_supervisor_resume(FeedSupervisor *supervisor) {
    int64_t deadline = clock_get_monotonic() + START_TIMEOUT;
    SCOPED_LOCK(&supervisor->mutex);
    if (supervisor->state == FEED_OFF)
        return;
    save_pause_marker(supervisor, false);
    supervisor->state = FEED_STARTING;
    pthread_cond_broadcast(&supervisor->changed);
    wait_for_start(supervisor, deadline);
}

FeedView feed_supervisor_lock(FeedSupervisor *supervisor) {
    pthread_mutex_lock(&supervisor->mutex);
    return (FeedView){.state = get_visible_state(supervisor),
                      .feed = supervisor->feed,
                      .start_error = supervisor->start_error,
                      .marker_error = supervisor->marker_error};
}

void feed_supervisor_unlock(FeedSupervisor *supervisor) {
    pthread_mutex_unlock(&supervisor->mutex);
}

FeedState feed_supervisor_get_state(FeedSupervisor *supervisor) {
    FeedState state = feed_supervisor_lock(supervisor).state;
    feed_supervisor_unlock(supervisor);
    return state;
}

bool feed_supervisor_request_sweep(FeedSupervisor *supervisor, const FeedDataset *dataset, GError **error) {
    FeedContext *feed_context = supervisor->feed_context;
    SCOPED_LOCK(&supervisor->mutex);
    if (supervisor->feed && sweeper_get_status(supervisor->feed->sweeper, dataset).running)
        return fail_with_code(error, ERROR_BUSY, "a sweep of `%s` is already running", dataset->config->name);
    bool was_postponed = supervisor->feed && sweeper_skip_delay(supervisor->feed->sweeper, dataset);
    bool was_requested;
    if (!state_request_sweep_unless_pending(feed_context->state, dataset->scope, "an operator requested it",
                                            &was_requested, error))
        return false;
    if (was_requested && !was_postponed)
        return fail_with_code(error, ERROR_BUSY, "a sweep of `%s` is already requested",
                              dataset->config->name);
    return true;
}

bool feed_supervisor_cancel_sweep(FeedSupervisor *supervisor, const FeedDataset *dataset,
                                  int64_t *postponed_until, GError **error) {
    SCOPED_LOCK(&supervisor->mutex);
    if (!supervisor->feed)
        return fail_with_code(error, ERROR_BUSY, "no sweep of `%s` is running, because the feed is not",
                              dataset->config->name);
    return sweeper_cancel_sweep(supervisor->feed->sweeper, dataset, postponed_until, error);
}

bool feed_supervisor_refresh_dictionary(FeedSupervisor *supervisor, size_t dictionary_index,
                                        uint64_t *entry_count, GError **error) {
    g_assert(dictionary_index < supervisor->feed_context->config->dictionaries->len);
    int64_t deadline = clock_get_monotonic() + START_TIMEOUT;
    SCOPED_LOCK(&supervisor->mutex);
    wait_for_start(supervisor, deadline);
    const Feed *feed = supervisor->feed;
    uint64_t expected_attempt_count =
        feed ? dictionary_refresher_request_refresh(feed->refresher, dictionary_index) : 0;
    while (feed && supervisor->feed == feed) {
        DictionaryStatus status = dictionary_refresher_get_status(feed->refresher, dictionary_index);
        g_autofree char *error_message = status.error_message;
        *entry_count = status.entry_count;
        if (status.attempt_count >= expected_attempt_count) {
            if (error_message)
                return fail_with_code(error, ERROR_UNAVAILABLE,
                                      "cannot refresh the dictionary; its entries are unchanged: %s",
                                      error_message);
            return true;
        }
        clock_wait_until(&supervisor->changed, &supervisor->mutex,
                         clock_get_monotonic() + REFRESH_POLL_INTERVAL);
    }
    return fail_with_code(
        error, ERROR_UNAVAILABLE,
        "cannot refresh the dictionary: the feed is not running; it loads dictionaries when it starts");
}
