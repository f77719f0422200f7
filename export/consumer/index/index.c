#include "export/consumer/index/index.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/retry.h"
#include "export/consumer/index/alias_lock.h"
#include "export/consumer/index/mapping.h"
#include "export/consumer/index/origin.h"
#include "export/consumer/index/replacement.h"
#include "sched/thread.h"

constexpr int64_t POLL_INTERVAL = 200 * MILLISECOND;
constexpr int64_t ALIAS_CHECK_INTERVAL = 5 * SECOND;
constexpr int64_t RUN_LISTING_INTERVAL = 30 * SECOND;
constexpr int64_t FIRST_LOAD_RETRY_DELAY = 30 * SECOND;
constexpr int64_t MAX_LOAD_RETRY_DELAY = 6 * HOUR;
constexpr int64_t LOCK_TIMEOUT = 100 * MILLISECOND;

/* The last failed load, which is repeated after a delay, or at once with another origin. */
typedef struct {
    json_t *origin;
    GError *error;
    unsigned count;
    int64_t retry_time; /* monotonic */
} LoadFailure;

/* What lasts across sessions. */
typedef struct {
    const IndexRequest *request;
    LoadFailure load_failure;
    bool has_seen_alias_move;
    unsigned load_count;
} Indexer;

/* The time for which this process holds the alias, and no other writer has moved it. */
typedef struct {
    Indexer *indexer;
    IndexRequest request; /* with the session's own `cancel` */
    SearchClient *client;
    LiveIndex live;
    atomic_bool is_handover_requested;

    Run *run;          /* the newest; may be null */
    json_t *run_shape; /* null if `run` is null, or if there is a `run_error` */
    GError *run_error;
    char *latest_link;
    int64_t next_listing_time; /* monotonic */
} Session;

static void clear_load_failure(LoadFailure *failure) {
    json_decref(failure->origin);
    g_clear_error(&failure->error);
    *failure = (LoadFailure){};
}

static void clear_run(Session *session) {
    g_clear_pointer(&session->run, run_free);
    json_decref(g_steal_pointer(&session->run_shape));
    g_clear_error(&session->run_error);
    g_clear_pointer(&session->latest_link, g_free);
}

static void session_clear(Session *session) {
    live_index_clear(&session->live);
    clear_run(session);
    g_clear_pointer(&session->client, search_client_free);
    cancel_free(session->request.cancel);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Session, session_clear)

/* Reads the manifests only if `latest` has changed, or after RUN_LISTING_INTERVAL. */
static void refresh_newest_run(Session *session) {
    const IndexRequest *request = &session->request;
    g_autofree char *directory = runs_get_directory(request->config, request->dataset->name);
    g_autofree char *link_path = g_build_filename(directory, LATEST_NAME, nullptr);
    g_autofree char *latest_link = g_file_read_link(link_path, nullptr);
    if (g_strcmp0(latest_link, session->latest_link) == 0 &&
        clock_get_monotonic() < session->next_listing_time)
        return;
    clear_run(session);
    session->latest_link = g_steal_pointer(&latest_link);
    session->next_listing_time = clock_get_monotonic() + RUN_LISTING_INTERVAL;
    if (!runs_find_newest(request->config, request->dataset->name, &session->run, &session->run_error))
        return;
    if (session->run)
        session->run_shape = index_mapping_describe_run_shape(session->run->manifest, &session->run_error);
    else
        error_set(&session->run_error, ERROR_FAILED, "`%s` has no finished run; run `rowfold export` first",
                  request->dataset->name);
}

static bool load_run(Session *session, const json_t *origin, GError **error) {
    session->indexer->load_count++;
    return index_replace_with_run(&session->request, session->client, &session->live, session->run, origin,
                                  error);
}

static bool synchronize_once(Session *session, GError **error) {
    const IndexRequest *request = &session->request;
    g_autoptr(json_t) origin = index_origin_create(request, session->run, session->run_shape);
    if (index_origin_compare(request, &session->live, origin) == INDEX_CURRENT) {
        if (!live_index_catch_up(&session->live, session->client, error))
            return false;
        if (!session->live.is_position_lost)
            return true;
    }
    return load_run(session, origin, error);
}

/* Logs `cause` unless it is the reported one. A null `cause` ends the report. */
static void report_outdated_index(Session *session, const GError *cause) {
    LoadFailure *failure = &session->indexer->load_failure;
    index_monitor_set_error(session->request.monitor, INDEX_ERROR_LOAD, nullptr, cause);
    if (cause && (!failure->error || !g_str_equal(failure->error->message, cause->message)))
        log_warning("the index `%s` is not replaced: %s", session->request.alias, cause->message);
    g_clear_error(&failure->error);
    failure->error = cause ? g_error_copy(cause) : nullptr;
}

/* A command has nothing to do without a usable index, and exits for a mapping that is refused at its start.
 */
static bool is_load_error_fatal(const Session *session, const GError *load_error) {
    if (cancel_is_requested(session->request.cancel))
        return true;
    if (session->request.is_service)
        return false;
    return !session->live.target || session->live.is_position_lost ||
           (error_has_code(load_error, ERROR_USAGE) && session->indexer->load_count == 1);
}

static bool load_unless_delayed(Session *session, const json_t *origin, GError **error) {
    LoadFailure *failure = &session->indexer->load_failure;
    if (!json_equal(failure->origin, origin)) {
        report_outdated_index(session, nullptr);
        clear_load_failure(failure);
    }
    if (clock_get_monotonic() < failure->retry_time)
        return true;
    g_autoptr(GError) load_error = nullptr;
    if (load_run(session, origin, &load_error)) {
        report_outdated_index(session, nullptr);
        clear_load_failure(failure);
        return true;
    }
    if (is_load_error_fatal(session, load_error))
        return fail_with_cause(error, &load_error);
    report_outdated_index(session, load_error);
    json_decref(failure->origin);
    failure->origin = json_deep_copy(origin);
    failure->count++;
    failure->retry_time = clock_get_monotonic() +
                          retry_compute_delay(FIRST_LOAD_RETRY_DELAY, MAX_LOAD_RETRY_DELAY, failure->count);
    return true;
}

static bool has_unusable_run(const Session *session, const json_t *origin) {
    const LoadFailure *failure = &session->indexer->load_failure;
    return json_equal(failure->origin, origin) && (error_has_code(failure->error, ERROR_POSITION_LOST) ||
                                                   error_has_code(failure->error, ERROR_CORRUPT));
}

static void report_rollback(Session *session) {
    g_autoptr(GError) cause = nullptr;
    error_set(&cause, ERROR_FAILED,
              "an index with the current mapping and definition was rolled back; change either, or roll back "
              "again to return to it");
    report_outdated_index(session, cause);
}

/* Loads a new index if one is needed and a suitable run exists. Sets `*needs_run` if none exists. */
static bool replace_outdated_index(Session *session, bool *needs_run, GError **error) {
    const IndexRequest *request = &session->request;
    int64_t shape_time = 0;
    g_autoptr(json_t) shape = request->is_service ? index_monitor_get_shape(request->monitor, &shape_time)
                                                  : json_incref(session->run_shape);
    if (!shape && !request->is_service) {
        if (is_load_error_fatal(session, nullptr))
            return fail_with_cause(error, &session->run_error);
        report_outdated_index(session, session->run_error);
    }
    if (!shape)
        return true;
    g_autoptr(json_t) origin = index_origin_create(request, session->run, shape);
    if (!index_origin_ensure_definition(request, session->client, &session->live, origin, error))
        return false;
    IndexVerdict verdict = index_origin_compare(request, &session->live, origin);
    if (verdict != INDEX_OUTDATED) {
        if (verdict == INDEX_ROLLED_BACK)
            report_rollback(session);
        else
            report_outdated_index(session, nullptr);
        json_decref(g_steal_pointer(&session->indexer->load_failure.origin));
        return true;
    }
    if (!json_equal(shape, session->run_shape)) {
        /* A later run than `shape` may have seen a schema change that the service has yet to see. */
        int64_t run_start_time = session->run ? session->run->manifest->started : 0;
        *needs_run = run_start_time < shape_time || run_start_time > clock_get_realtime();
        return true;
    }
    *needs_run = has_unusable_run(session, origin);
    if (!*needs_run)
        request->monitor->run_request_time = 0;
    return live_index_ensure_following(&session->live, error) && load_unless_delayed(session, origin, error);
}

/* Succeeds when another writer has moved the alias. */
static bool follow_alias(Session *session, GError **error) {
    const IndexRequest *request = &session->request;
    for (int64_t check_time = clock_get_monotonic() + ALIAS_CHECK_INTERVAL;;) {
        int64_t listing_time = clock_get_realtime();
        refresh_newest_run(session);
        bool needs_run = false;
        if (!replace_outdated_index(session, &needs_run, error) ||
            !live_index_ensure_following(&session->live, error))
            return false;
        request->monitor->run_request_time = needs_run ? listing_time : 0;
        if (!cancel_sleep(request->cancel, POLL_INTERVAL))
            return cancel_check(request->cancel, error);
        if (clock_get_monotonic() < check_time)
            continue;
        check_time = clock_get_monotonic() + ALIAS_CHECK_INTERVAL;
        bool has_moved;
        if (!live_index_check_alias(&session->live, session->client, &has_moved, error))
            return false;
        if (has_moved) {
            log_warning("another writer has changed the alias `%s`", request->alias);
            session->indexer->has_seen_alias_move = true;
            return true;
        }
    }
}

static void *watch_for_handover(void *argument) {
    Session *session = argument;
    while (cancel_sleep(session->request.cancel, POLL_INTERVAL))
        if (alias_lock_is_handover_requested(&session->request, search_get_url(session->client))) {
            session->is_handover_requested = true;
            cancel_request(session->request.cancel);
        }
    return nullptr;
}

static bool use_alias(Session *session, GError **error) {
    const IndexRequest *request = &session->request;
    if (!live_index_open(&session->live, request, session->client, error))
        return false;
    /* Two hosts with feed files would otherwise replace each other's index without end. */
    if (session->live.is_position_lost && session->indexer->has_seen_alias_move)
        return fail_with_code(error, ERROR_BUSY, "another host has taken over the alias `%s`",
                              request->alias);
    if (!index_target_remove_unused(request, session->client, error))
        return false;
    if (!session->live.target || !request->dataset->topic)
        index_monitor_set_error(request->monitor, INDEX_ERROR_FOLLOW, nullptr, nullptr);
    return request->follow ? follow_alias(session, error) : synchronize_once(session, error);
}

/* The result of a command that has finished or is stopped. */
static bool report_result(const Session *session, GError **error) {
    const IndexRequest *request = &session->request;
    const IndexTarget *target = session->live.target;
    if (!target)
        return cancel_check(request->cancel, error);
    log_info("index `%s`: %" PRIu64 " written, %" PRIu64 " rejected", request->alias,
             (uint64_t)request->monitor->written_count, rejections_get_summary(target->rejections).count);
    const LoadFailure *failure = &session->indexer->load_failure;
    if (failure->origin && failure->error)
        return fail_with_code(error, ERROR_FAILED, "the index was not replaced: %s", failure->error->message);
    return index_target_check_rejections(request, target, error);
}

static bool open_session(Session *session, FileLock **lock, GError **error) {
    const IndexRequest *request = &session->request;
    if (!index_request_check(request, error))
        return false;
    session->client = search_client_new(request, request->cancel, error);
    if (!session->client ||
        !alias_lock_acquire(request, search_get_url(session->client), LOCK_TIMEOUT, lock, error))
        return false;
    refresh_newest_run(session);
    return request->follow || !session->run_error || fail_with_cause(error, &session->run_error);
}

/* Sets `*should_restart` if another writer has moved the alias, or has rolled it back. */
static bool run_session(Indexer *indexer, bool *should_restart, GError **error) {
    const IndexRequest *request = indexer->request;
    g_autoptr(FileLock) lock = nullptr;
    g_auto(Session) session = {.indexer = indexer, .request = *request};
    session.request.cancel = cancel_new(request->cancel);
    if (!open_session(&session, &lock, error))
        return false;
    if (!request->follow)
        return use_alias(&session, error) && report_result(&session, error);
    pthread_t watcher = thread_start("index-handover", watch_for_handover, &session);
    g_autoptr(GError) session_error = nullptr;
    *should_restart = use_alias(&session, &session_error);
    cancel_request(session.request.cancel);
    pthread_join(watcher, nullptr);
    live_index_stop_following(&session.live);
    if (cancel_is_requested(request->cancel))
        return request->is_service || report_result(&session, error);
    if (!session.is_handover_requested)
        return *should_restart || fail_with_cause(error, &session_error);
    log_info("releasing `%s` for a rollback", request->alias);
    g_clear_pointer(&lock, file_lock_free);
    g_autoptr(FileLock) handover_lock =
        alias_lock_acquire_handover(request, search_get_url(session.client), error);
    *should_restart = true;
    return handover_lock != nullptr;
}

static bool run_sessions(Indexer *indexer, GError **error) {
    const IndexRequest *request = indexer->request;
    g_autofree char *activity = g_strdup_printf("keep the index `%s`", request->alias);
    request->monitor->unwritten_since = clock_get_realtime();
    for (Backoff backoff = {};;) {
        g_autoptr(GError) session_error = nullptr;
        bool should_restart = false;
        if (run_session(indexer, &should_restart, &session_error)) {
            if (!should_restart || cancel_is_requested(request->cancel))
                return true;
            continue;
        }
        if (!request->is_service)
            return fail_with_cause(error, &session_error);
        request->monitor->run_request_time = 0;
        if (cancel_is_requested(request->cancel))
            return true;
        index_monitor_set_error(request->monitor, INDEX_ERROR_FOLLOW, nullptr, session_error);
        if (!backoff_wait(&backoff, activity, &session_error, true, request->cancel, nullptr))
            return true;
    }
}

bool index_dataset(const IndexRequest *request, GError **error) {
    Indexer indexer = {.request = request};
    bool succeeded = run_sessions(&indexer, error);
    clear_load_failure(&indexer.load_failure);
    return succeeded;
}
