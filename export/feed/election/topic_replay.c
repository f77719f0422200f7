#include "export/feed/election/topic_replay.h"

#include "export/feed/repair/topic_progress.h"
#include "export/feed/state/datasets.h"

TopicScan topic_replay_create_scan(const FeedContext *feed, const FeedDataset *dataset, CancelToken *cancel) {
    return (TopicScan){.topic = dataset->config->topic,
                       .cancel = cancel,
                       .fetch_timeout = feed->config->feed.failover_timeout};
}

json_t *topic_replay_get_end(FeedContext *feed, const FeedDataset *dataset, TopicWatcher *watcher,
                             const json_t *position, GError **error) {
    g_autoptr(GError) query_error = nullptr;
    json_t *end_position =
        topic_watcher_verify_position(watcher, dataset->config->topic, position, &query_error);
    if (error_has_code(query_error, ERROR_POSITION_LOST)) {
        g_autoptr(json_t) empty_position = topic_progress_reset(feed, dataset, query_error->message, error);
        if (!empty_position)
            return nullptr;
    }
    if (query_error)
        g_propagate_error(error, g_steal_pointer(&query_error));
    return end_position;
}

bool topic_replay_check_position(FeedContext *feed, const FeedDataset *dataset, TopicWatcher *watcher,
                                 const json_t *position, GError **error) {
    g_autoptr(json_t) first_position = topic_watcher_get_start(watcher, dataset->config->topic, error);
    if (!first_position)
        return false;
    if (!topic_position_exceeds(first_position, position))
        return true;
    if (!state_start_bootstrap(feed->state, dataset->scope, error))
        return false;
    return fail_with_code(
        error, ERROR_POSITION_LOST,
        "the Kafka topic `%s` no longer has the position of this host's digests, so they are "
        "loaded again",
        dataset->config->topic);
}

static bool mark_key(void *writer, const TopicRecord *record, GError **error) {
    return pending_key_writer_add(writer, record->message.key, error);
}

bool topic_replay_mark_keys(FeedContext *feed, const FeedDataset *dataset, TopicWatcher *watcher,
                            const json_t *start_position, const json_t *end_position, CancelToken *cancel,
                            GError **error) {
    g_auto(PendingKeyWriter) writer = {.feed = feed, .dataset = dataset, .lane = LANE_SWEEP};
    TopicScan scan = topic_replay_create_scan(feed, dataset, cancel);
    scan.visit = mark_key;
    scan.context = &writer;
    return topic_watcher_read_range(watcher, &scan, start_position, end_position, error) &&
           pending_key_writer_flush(&writer, error);
}
