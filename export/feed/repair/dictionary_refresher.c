#include "export/feed/repair/dictionary_refresher.h"

#include "base/hash.h"
#include "base/lock.h"
#include "base/log.h"
#include "db/snapshot.h"
#include "export/document/bind/catalog.h"
#include "export/document/bind/table_uses.h"
#include "export/document/build/dictionaries.h"
#include "export/feed/context/binding.h"
#include "export/feed/state/dictionaries.h"
#include "export/feed/state/sweeps.h"
#include "sched/thread.h"

constexpr int64_t RETRY_DELAY = 10 * SECOND;
constexpr int64_t CACHE_START_DELAY = 200 * MILLISECOND;

/* An invalidated dictionary is reloaded no sooner than MIN_RELOAD_DELAY plus RELOAD_DELAY_FACTOR times the
 * duration of its last load. */
constexpr int64_t MIN_RELOAD_DELAY = 5 * SECOND;
constexpr int64_t RELOAD_DELAY_FACTOR = 50;

typedef struct {
    DictionaryStatus status;
    int64_t next_refresh_time;
    int64_t min_reload_time; /* applies after invalidation; 0 if the dictionary is not cacheable */
    bool running;
} RefreshSchedule;

struct DictionaryRefresher {
    FeedContext *feed;
    CaptureMode mode;
    bool only_for_cache;
    CancelToken *cancel;
    pthread_t thread;
    pthread_mutex_t mutex; /* guards `schedules` */
    RefreshSchedule *schedules;
};

typedef struct {
    FeedContext *feed;
    size_t dictionary_index;
    Connection *connection;
    Dictionary *dictionary;
    bool fully_logged;
    ByteSet changed_keys;
} DictionaryRefresh;

static const DictionaryConfig *get_dictionary_config(const FeedContext *feed, size_t dictionary_index) {
    return feed->config->dictionaries->pdata[dictionary_index];
}

static bool add_changed_key(void *changed_keys, Bytes key, const uint64_t *, GError **) {
    byte_set_add(changed_keys, key);
    return true;
}

static bool mark_referencing_roots(DictionaryRefresh *refresh, const FeedDataset *dataset, GError **error) {
    FeedContext *feed = refresh->feed;
    g_auto(Binding) binding = {};
    if (!binding_refresh_traced(&binding, feed, dataset, refresh->connection, error))
        return false;
    const Trace *trace = binding.trace;
    g_auto(ChangedTuples) changes;
    changed_tuples_init(&changes, trace);
    for (guint i = 0; i < trace->definition->nodes->len; i++) {
        const Node *node = trace->definition->nodes->pdata[i];
        if (node->dictionary_index != refresh->dictionary_index || !node->watched)
            continue;
        for (uint32_t j = 0; j < refresh->changed_keys.count; j++)
            byte_set_add(&changes.stages[i], byte_set_get(&refresh->changed_keys, j));
    }
    g_auto(ByteSet) keys = {};
    bool limit_exceeded;
    if (!changed_tuples_resolve_roots(&changes, refresh->connection, &keys, &limit_exceeded, error))
        return false;
    if (!limit_exceeded)
        return feed_mark_keys(feed, dataset, LANE_CHANGE, &keys, nullptr, error);
    return state_request_sweep(feed->state, dataset->scope,
                               "a dictionary's change affects over a million rows", error);
}

static bool uses_dictionary(const DictionaryRefresh *refresh, const FeedDataset *dataset) {
    return catalog_uses_dictionary(refresh->feed->config, dataset->config, refresh->dictionary_index);
}

/* A dataset whose roots cannot be found, as when its table is locked or altered, is swept instead, so that it
 * does not fail the others. */
static bool mark_changed_keys(DictionaryRefresh *refresh, GError **error) {
    FeedContext *feed = refresh->feed;
    for (size_t i = 0; refresh->changed_keys.count && i < feed->dataset_count; i++) {
        const FeedDataset *dataset = &feed->datasets[i];
        g_autoptr(GError) local_error = nullptr;
        if (!uses_dictionary(refresh, dataset) || mark_referencing_roots(refresh, dataset, &local_error))
            continue;
        /* The next refresh finds the same keys from the stored hashes, but not from a replaced cache entry.
         */
        if (!refresh->fully_logged && !connection_is_usable(refresh->connection))
            return fail_with_cause(error, &local_error);
        log_warning("cannot find the documents of `%s` that use changed entries of the dictionary `%s`; "
                    "requesting a sweep: %s",
                    dataset->config->name, get_dictionary_config(feed, refresh->dictionary_index)->name,
                    local_error->message);
        if (!state_request_sweep(feed->state, dataset->scope, "a dictionary's change could not be traced",
                                 error))
            return false;
    }
    return true;
}

/* The hashes are stored after the marks, so a crash in between cannot lose a change. */
static bool mark_differences(DictionaryRefresh *refresh, const BoundDefinition *definition, GError **error) {
    FeedContext *feed = refresh->feed;
    State *state = feed->state;
    const Dictionary *dictionary = refresh->dictionary;
    Scope scope;
    uint64_t stored_fingerprint;
    if (!state_register_dictionary(state, definition->name, &scope, &stored_fingerprint, error))
        return false;
    /* Hashes from another definition are not comparable; the sweep for the new definition covers the
     * change. */
    bool comparable = stored_fingerprint == definition->fingerprint;
    g_autoptr(DigestDiff) diff = digest_diff_new(state, scope);
    for (uint32_t i = 0; i < dictionary->keys.count; i++)
        digest_diff_add_observed(diff, byte_set_get(&dictionary->keys, i),
                                 hash_bytes(dictionary_get_value(dictionary, i)));
    if (!digest_diff_finish(diff, add_changed_key, &refresh->changed_keys, error))
        return false;
    if (comparable && !mark_changed_keys(refresh, error))
        return false;

    return state_save_dictionary_hashes(state, scope, dictionary, &refresh->changed_keys,
                                        definition->fingerprint, error);
}

/* A cached dictionary that no event has invalidated should equal the source. A difference means that the
 * log may have missed a change, as it does under sql_log_bin = 0. */
static bool replace_cached_dictionary(DictionaryRefresh *refresh, uint64_t generation, GError **error) {
    FeedContext *feed = refresh->feed;
    g_autoptr(GPtrArray) cached = dictionary_cache_pin(feed->schema_cache.dictionaries);
    const Dictionary *versions[] = {cached->pdata[refresh->dictionary_index], refresh->dictionary};
    for (size_t version_index = 0; versions[0] && version_index < 2; version_index++)
        for (uint32_t i = 0; i < versions[version_index]->keys.count; i++) {
            Bytes key = byte_set_get(&versions[version_index]->keys, i);
            Bytes other_value = dictionary_find(versions[1 - version_index], key);
            if (!other_value.data ||
                !bytes_equal(other_value, dictionary_get_value(versions[version_index], i)))
                byte_set_add(&refresh->changed_keys, key);
        }
    dictionary_cache_install(feed->schema_cache.dictionaries, refresh->dictionary_index, generation,
                             refresh->dictionary);
    return mark_changed_keys(refresh, error);
}

static bool check_dictionary_fully_logged(const BoundDefinition *definition, Connection *connection,
                                          bool *fully_logged, GError **error) {
    g_autoptr(Trace) trace = trace_new(definition, connection, error);
    if (!trace)
        return false;
    *fully_logged = !trace->untraceable_reason;
    for (guint i = 0; i < definition->nodes->len; i++) {
        const Node *node = definition->nodes->pdata[i];
        *fully_logged &= node->watched;
    }
    return true;
}

static bool load_in_snapshot(DictionaryRefresh *refresh, const BoundDefinition *definition, GError **error) {
    g_autoptr(LockGuard) guard = definition_guard_locks(definition, refresh->connection);
    if (!snapshot_begin(refresh->connection, error))
        return false;
    refresh->dictionary = dictionary_load(definition, refresh->connection, error);
    return refresh->dictionary && snapshot_end(refresh->connection, error);
}

static bool reload_dictionary(DictionaryRefresher *refresher, DictionaryRefresh *refresh, GError **error) {
    FeedContext *feed = refresher->feed;
    uint64_t generation =
        dictionary_cache_get_generation(feed->schema_cache.dictionaries, refresh->dictionary_index);
    bool is_used = false;
    for (size_t i = 0; !is_used && i < feed->dataset_count; i++)
        is_used = uses_dictionary(refresh, &feed->datasets[i]);
    if (!is_used)
        return true;
    if (!binding_connect(&refresh->connection, feed, refresher->cancel, error))
        return false;
    g_autoptr(Catalog) catalog =
        catalog_bind_dictionary(feed->config, refresh->dictionary_index, refresh->connection, error);
    if (!catalog)
        return false;
    const BoundDefinition *definition = catalog->dictionaries->pdata[refresh->dictionary_index];
    if (refresher->mode == CAPTURE_BINLOG &&
        !check_dictionary_fully_logged(definition, refresh->connection, &refresh->fully_logged, error))
        return false;
    if (refresher->only_for_cache && !refresh->fully_logged)
        return true;
    if (!load_in_snapshot(refresh, definition, error))
        return false;
    return refresh->fully_logged ? replace_cached_dictionary(refresh, generation, error)
                                 : mark_differences(refresh, definition, error);
}

static void refresh_dictionary(DictionaryRefresher *refresher, size_t dictionary_index) {
    FeedContext *feed = refresher->feed;
    const DictionaryConfig *config = get_dictionary_config(feed, dictionary_index);
    DictionaryRefresh refresh = {.feed = feed, .dictionary_index = dictionary_index};
    g_autoptr(GError) local_error = nullptr;
    int64_t start_time = clock_get_monotonic();
    if (!reload_dictionary(refresher, &refresh, &local_error) &&
        !error_has_code(local_error, ERROR_CANCELLED))
        log_warning("cannot refresh the dictionary `%s`; keeping the previous entries: %s", config->name,
                    error_get_message(local_error));
    {
        SCOPED_LOCK(&refresher->mutex);
        RefreshSchedule *schedule = &refresher->schedules[dictionary_index];
        /* Shortens the first period by a different fraction for each dictionary, to stagger the refreshes. */
        int64_t dictionary_count = feed->config->dictionaries->len;
        int64_t period = schedule->status.refresh_time ? config->refresh
                                                       : config->refresh / dictionary_count *
                                                             (dictionary_count - (int64_t)dictionary_index);
        schedule->next_refresh_time =
            MIN(schedule->next_refresh_time,
                clock_get_monotonic() + (local_error ? MIN(config->refresh, RETRY_DELAY) : period));
        schedule->running = false;
        schedule->min_reload_time = refresh.fully_logged && !local_error
                                        ? clock_get_monotonic() + MIN_RELOAD_DELAY +
                                              RELOAD_DELAY_FACTOR * (clock_get_monotonic() - start_time)
                                        : 0;
        schedule->status.attempt_count++;
        g_free(schedule->status.error_message);
        schedule->status.error_message = local_error ? g_strdup(local_error->message) : nullptr;
        if (!local_error) {
            schedule->status.refresh_time = clock_get_realtime();
            schedule->status.entry_count = refresh.dictionary ? refresh.dictionary->keys.count : 0;
            schedule->status.size =
                refresh.dictionary
                    ? refresh.dictionary->values.size + byte_set_get_memory_size(&refresh.dictionary->keys)
                    : 0;
        }
    }
    g_clear_pointer(&refresh.connection, connection_close);
    dictionary_unref(refresh.dictionary);
    byte_set_clear(&refresh.changed_keys);
    log_debug("refresh of dictionary `%s` ended after %.3f s", config->name,
              clock_to_seconds(clock_get_monotonic() - start_time));
    notifier_notify(&feed->batch_completed);
}

static bool claim_refresh_if_due(DictionaryRefresher *refresher, size_t dictionary_index) {
    g_autoptr(GPtrArray) cached = dictionary_cache_pin(refresher->feed->schema_cache.dictionaries);
    SCOPED_LOCK(&refresher->mutex);
    RefreshSchedule *schedule = &refresher->schedules[dictionary_index];
    bool invalidated = schedule->min_reload_time && !cached->pdata[dictionary_index];
    schedule->running = schedule->next_refresh_time <= clock_get_monotonic() ||
                        (invalidated && schedule->min_reload_time <= clock_get_monotonic());
    if (schedule->running)
        schedule->next_refresh_time = INT64_MAX;
    return schedule->running;
}

static void *run_refresher(void *argument) {
    DictionaryRefresher *refresher = argument;
    if (refresher->only_for_cache && !cancel_sleep(refresher->cancel, CACHE_START_DELAY))
        return nullptr;
    do {
        for (size_t i = 0; i < refresher->feed->config->dictionaries->len; i++)
            if (claim_refresh_if_due(refresher, i))
                refresh_dictionary(refresher, i);
    } while (cancel_sleep(refresher->cancel, STATE_POLL_INTERVAL));
    return nullptr;
}

static DictionaryRefresher *start_refresher(FeedContext *feed, CaptureMode mode, bool only_for_cache,
                                            CancelToken *cancel) {
    DictionaryRefresher *refresher = g_new(DictionaryRefresher, 1);
    *refresher = (DictionaryRefresher){.feed = feed,
                                       .mode = mode,
                                       .only_for_cache = only_for_cache,
                                       .cancel = cancel,
                                       .mutex = PTHREAD_MUTEX_INITIALIZER,
                                       .schedules = g_new0(RefreshSchedule, feed->config->dictionaries->len)};
    refresher->thread = thread_start("dictionary", run_refresher, refresher);
    return refresher;
}

DictionaryRefresher *dictionary_refresher_start(FeedContext *feed, CaptureMode mode, CancelToken *cancel) {
    return start_refresher(feed, mode, false, cancel);
}

DictionaryRefresher *dictionary_refresher_start_for_cache(FeedContext *feed, CancelToken *cancel) {
    return start_refresher(feed, CAPTURE_BINLOG, true, cancel);
}

void dictionary_refresher_free(DictionaryRefresher *refresher) {
    pthread_join(refresher->thread, nullptr);
    /* Without binlog capture, the cache would become stale. */
    dictionary_cache_invalidate_all(refresher->feed->schema_cache.dictionaries);
    for (guint i = 0; i < refresher->feed->config->dictionaries->len; i++)
        g_free(refresher->schedules[i].status.error_message);
    g_free(refresher->schedules);
    g_free(refresher);
}

DictionaryStatus dictionary_refresher_get_status(DictionaryRefresher *refresher, size_t dictionary_index) {
    g_autoptr(GPtrArray) cached = dictionary_cache_pin(refresher->feed->schema_cache.dictionaries);
    SCOPED_LOCK(&refresher->mutex);
    DictionaryStatus status = refresher->schedules[dictionary_index].status;
    status.error_message = g_strdup(status.error_message);
    status.cached = cached->pdata[dictionary_index] != nullptr;
    return status;
}

uint64_t dictionary_refresher_request_refresh(DictionaryRefresher *refresher, size_t dictionary_index) {
    SCOPED_LOCK(&refresher->mutex);
    RefreshSchedule *schedule = &refresher->schedules[dictionary_index];
    schedule->next_refresh_time = 0;
    return schedule->status.attempt_count + 1 + schedule->running;
}
