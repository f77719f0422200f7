#include "export/feed/election/follower.h"

#include "base/bounded_read.h"
#include "export/feed/election/topic_replay.h"
#include "export/feed/state/batches.h"
#include "export/feed/state/checkpoints.h"
#include "export/transport/message/refs.h"
#include "sched/backoff.h"
#include "sched/thread.h"

constexpr int64_t READ_INTERVAL = SECOND / 2;
constexpr int64_t MAX_RETRY_DELAY = SECOND;
constexpr uint32_t KEYS_PER_TRANSACTION = 16'384;

/* After partitions are added a key is in two, so its messages are ordered by version while they are buffered.
 */
constexpr uint32_t MAX_BUFFERED_KEY_COUNT = 2'000'000;

typedef struct {
    Follower *follower;
    const FeedDataset *dataset;
    pthread_t thread;
    TopicWatcher *watcher;
    _Atomic int64_t read_time;
    _Atomic int64_t reachable_since; /* monotonic; 0 after a failure */

    /* The messages that are not yet stored. */
    ByteSet keys;
    VECTOR(KeyResult) results; /* by key index, like `stamps` */
    VECTOR(MessageStamp) stamps;
    int64_t highest_version;
} FollowedTopic;

struct Follower {
    FeedContext *feed;
    CancelToken *cancel;
    atomic_bool has_lost_position;
    FollowedTopic *topics; /* by dataset index */
};

static void discard_messages(FollowedTopic *topic) {
    for (size_t i = 0; i < topic->results.count; i++)
        g_free((char *)topic->results.items[i].ref);
    byte_set_clear(&topic->keys);
    vector_clear(&topic->results);
    vector_clear(&topic->stamps);
}

static void touch_superseded_ref(void *config, const char *checksum) {
    refs_touch(config, checksum);
}

static bool store_messages(FollowedTopic *topic, GError **error) {
    FeedContext *feed = topic->follower->feed;
    DeliveredBatch messages = {.scope = topic->dataset->scope,
                               .keys = &topic->keys,
                               .results = topic->results.items,
                               .on_ref_superseded = touch_superseded_ref,
                               .context = (void *)feed->config};
    for (uint32_t i = 0; i < topic->keys.count; i += KEYS_PER_TRANSACTION)
        if (!cancel_check(topic->follower->cancel, error) ||
            !state_store_messages(feed->state, &messages, topic->stamps.items, i,
                                  MIN(topic->keys.count - i, KEYS_PER_TRANSACTION), error))
            return false;
    discard_messages(topic);
    return true;
}

/* If the mirrored copy is absent, the pointer's digest remains. It matches no document, so the next
 * comparison publishes the key again. */
static void describe_ref(const Config *config, Bytes pointer, KeyResult *result) {
    g_autoptr(json_t) json = json_loadb(pointer.data, pointer.size, 0, nullptr);
    const char *sha256;
    json_int_t size;
    if (json_unpack(json, "{s{ss sI}}", "_ref", "sha256", &sha256, "bytes", &size) != 0)
        return;
    g_autofree char *path = refs_get_path(config, sha256);
    if (!path)
        return;
    result->ref = g_strdup(sha256);
    g_auto(Buffer) document = {};
    if (file_read_bounded(path, (size_t)size, &document, nullptr))
        result->digest = compute_digest(buffer_get_bytes(&document));
}

static bool buffer_message(void *context, const TopicRecord *record, GError **error) {
    FollowedTopic *topic = context;
    const Message *message = &record->message;
    uint32_t index = byte_set_add(&topic->keys, message->key);
    if (index == topic->results.count) {
        vector_append(&topic->results, (KeyResult){});
        vector_append(&topic->stamps, (MessageStamp){});
    }
    if (message->version < topic->stamps.items[index].version)
        return true;
    topic->stamps.items[index] = (MessageStamp){message->version, message->cause};
    topic->highest_version = MAX(topic->highest_version, message->version);
    KeyResult *result = &topic->results.items[index];
    g_free((char *)result->ref);
    *result = message->document.data
                  ? (KeyResult){.status = KEY_SENT, .digest = compute_digest(message->document)}
                  : (KeyResult){.status = KEY_DELETED};
    if (record->is_ref)
        describe_ref(topic->follower->feed->config, message->document, result);
    return topic->keys.count < MAX_BUFFERED_KEY_COUNT || store_messages(topic, error);
}

static bool read_new_messages(FollowedTopic *topic, GError **error) {
    FeedContext *feed = topic->follower->feed;
    g_auto(DatasetProgress) progress = {};
    if (!state_read_progress(feed->state, topic->dataset->scope, &progress, error))
        return false;
    if (!topic->watcher)
        topic->watcher = topic_watcher_new(feed->config, error);
    if (!topic->watcher)
        return false;
    TopicScan scan = topic_replay_create_scan(feed, topic->dataset, topic->follower->cancel);
    scan.visit = buffer_message;
    scan.context = topic;
    g_autoptr(json_t) start_position = topic_position_parse(&progress.topic_position);
    g_autoptr(json_t) end_position =
        topic_replay_get_end(feed, topic->dataset, topic->watcher, start_position, error);
    if (!end_position)
        return false;
    if (!topic_position_exceeds(end_position, start_position))
        return true;
    if (!topic_replay_check_position(feed, topic->dataset, topic->watcher, start_position, error) ||
        !topic_watcher_read_range(topic->watcher, &scan, start_position, end_position, error) ||
        !store_messages(topic, error))
        return false;
    g_autofree char *position = json_dumps(end_position, JSON_COMPACT);
    ProgressUpdate update = {.topic_position = position, .min_version = topic->highest_version};
    /* Until a checkpoint says otherwise, any of these messages may have been aborted. */
    if (!progress.settled_position.size)
        update.settled_position = buffer_get_string(&progress.topic_position);
    return state_update_progress(feed->state, topic->dataset->scope, &update, error);
}

static void *follow_topic(void *argument) {
    FollowedTopic *topic = argument;
    Follower *follower = topic->follower;
    g_autofree char *activity = g_strdup_printf("follow the topic `%s`", topic->dataset->config->topic);
    Backoff backoff = {};
    do {
        int64_t start_time = clock_get_monotonic();
        g_autoptr(GError) read_error = nullptr;
        if (read_new_messages(topic, &read_error)) {
            topic->read_time = start_time;
            if (!topic->reachable_since)
                topic->reachable_since = clock_get_monotonic();
            backoff_record_success(&backoff, activity);
            continue;
        }
        discard_messages(topic);
        topic->reachable_since = 0;
        backoff_record_failure(&backoff, activity, read_error);
        if (error_has_code(read_error, ERROR_POSITION_LOST)) {
            follower->has_lost_position = true;
            break;
        }
    } while (cancel_sleep(follower->cancel, backoff.failure_count ? MAX_RETRY_DELAY : READ_INTERVAL));
    g_clear_pointer(&topic->watcher, topic_watcher_free);
    return nullptr;
}

Follower *follower_start(FeedContext *feed, CancelToken *cancel) {
    Follower *follower = g_new(Follower, 1);
    *follower = (Follower){
        .feed = feed, .cancel = cancel_new(cancel), .topics = g_new(FollowedTopic, feed->dataset_count)};
    for (size_t i = 0; i < feed->dataset_count; i++) {
        follower->topics[i] = (FollowedTopic){.follower = follower, .dataset = &feed->datasets[i]};
        follower->topics[i].thread = thread_start("follower", follow_topic, &follower->topics[i]);
    }
    return follower;
}

void follower_stop(Follower *follower) {
    cancel_request(follower->cancel);
    for (size_t i = 0; i < follower->feed->dataset_count; i++)
        pthread_join(follower->topics[i].thread, nullptr);
    cancel_free(follower->cancel);
    g_free(follower->topics);
    g_free(follower);
}

int64_t follower_get_read_time(Follower *follower, const FeedDataset *dataset) {
    return follower->topics[dataset->index].read_time;
}

bool follower_has_reached_topics(Follower *follower, int64_t duration) {
    for (size_t i = 0; i < follower->feed->dataset_count; i++) {
        int64_t reachable_since = follower->topics[i].reachable_since;
        if (!reachable_since || follower->topics[i].read_time - reachable_since < duration)
            return false;
    }
    return true;
}

bool follower_has_lost_position(Follower *follower) {
    return follower->has_lost_position;
}
