#include "export/feed/export_hooks.h"

#include "base/log.h"
#include "export/feed/election/topic_replay.h"
#include "export/feed/min_version.h"
#include "export/feed/publish/bootstrap.h"
#include "export/feed/state/checkpoints.h"
#include "export/feed/state/datasets.h"
#include "export/feed/state/sweeps.h"
#include "export/run/runs.h"

static json_t *get_feed_position(void *context, const DatasetConfig *dataset, int64_t *min_version,
                                 GError **error) {
    const FeedExportHooks *feed_hooks = context;
    if (!min_version_read(feed_hooks->config, dataset, feed_hooks->cancel, min_version, error))
        return nullptr;
    g_autoptr(GError) transport_error = nullptr;
    json_t *end_position =
        transport_get_end_position(feed_hooks->config, dataset, feed_hooks->cancel, &transport_error);
    if (!error_has_code(transport_error, ERROR_UNAVAILABLE)) {
        if (transport_error)
            g_propagate_error(error, g_steal_pointer(&transport_error));
        return end_position;
    }
    /* An earlier position only makes the replay longer. */
    log_warning("the run of `%s` uses the last known feed position: %s", dataset->name,
                transport_error->message);
    g_autoptr(Run) newest_run = nullptr;
    if (!runs_find_newest(feed_hooks->config, dataset->name, &newest_run, error))
        return nullptr;
    return newest_run ? json_incref(newest_run->manifest->feed_position) : json_null();
}

/* A standby's digests can be behind the run's feed position. They then say nothing about the keys of the
 * messages in between, which the run's consumers do not replay. */
static bool mark_unread_keys(FeedContext *feed, const FeedDataset *dataset, const json_t *run_position,
                             CancelToken *cancel, GError **error) {
    g_auto(DatasetProgress) progress = {};
    if (!state_read_progress(feed->state, dataset->scope, &progress, error))
        return false;
    g_autoptr(json_t) digest_position = topic_position_parse(&progress.topic_position);
    if (!topic_position_exceeds(run_position, digest_position))
        return true;
    g_autoptr(TopicWatcher) watcher = topic_watcher_new(feed->config, error);
    if (!watcher)
        return false;
    g_autoptr(GError) read_error = nullptr;
    if (topic_replay_mark_keys(feed, dataset, watcher, digest_position, run_position, cancel, &read_error))
        return true;
    if (!error_is_retryable(read_error))
        return fail_with_cause(error, &read_error);
    log_warning("the run of `%s` is compared only with the messages that this host has read: %s",
                dataset->config->name, read_error->message);
    return true;
}

typedef struct {
    const StagedRun *staged_run;
    CancelToken *cancel;
} RunComparison;

static bool mark_run_differences(void *context, FeedContext *feed, GError **error) {
    const RunComparison *comparison = context;
    const StagedRun *staged_run = comparison->staged_run;
    const FeedDataset *dataset = feed_find_dataset(feed, staged_run->definition->name, error);
    if (!dataset)
        return false;
    BootstrapStatus status;
    if (!state_read_bootstrap_status(feed->state, dataset->scope, nullptr, &status, error))
        return false;
    if (!status.is_complete)
        return true;
    if (feed->config->feed.failover == FAILOVER_AUTO &&
        !mark_unread_keys(feed, dataset, staged_run->feed_position, comparison->cancel, error))
        return false;
    if (!bootstrap_mark_differences(feed, dataset, staged_run->path, error))
        return false;
    return state_record_comparison(feed->state, dataset->scope, error);
}

static bool reconcile_run(void *context, const StagedRun *staged_run, GError **error) {
    FeedExportHooks *feed_hooks = context;
    if (!staged_run->definition->dataset->topic)
        return true;
    if (!feed_hooks->bootstrap_lock)
        feed_hooks->bootstrap_lock = bootstrap_acquire_lock(feed_hooks->config, feed_hooks->cancel, error);
    if (!feed_hooks->bootstrap_lock)
        return false;
    if (!feed_has_state(feed_hooks->config))
        return true;
    return feed_run_with_context(feed_hooks->config, mark_run_differences,
                                 &(RunComparison){staged_run, feed_hooks->cancel}, false, feed_hooks->cancel,
                                 error);
}

static void release_bootstrap_lock(void *context) {
    FeedExportHooks *feed_hooks = context;
    g_clear_pointer(&feed_hooks->bootstrap_lock, file_lock_free);
}

void feed_export_hooks_init(FeedExportHooks *feed_hooks, const Config *config, CancelToken *cancel) {
    *feed_hooks =
        (FeedExportHooks){.hooks = {feed_hooks, get_feed_position, reconcile_run, release_bootstrap_lock},
                          .config = config,
                          .cancel = cancel};
}
