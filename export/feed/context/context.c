#include "export/feed/context/context.h"

#include "base/file.h"
#include "export/feed/state/datasets.h"
#include "export/feed/state/marks.h"
#include "export/feed/state/positions.h"
#include "sched/backoff.h"

constexpr char STATE_FILE_NAME[] = "feed.db";
constexpr uint32_t KEYS_PER_TRANSACTION = 16'384;

char *feed_get_state_path(const Config *config, const char *file_name) {
    return g_build_filename(config->data_dir, "state", file_name, nullptr);
}

bool feed_has_state(const Config *config) {
    g_autofree char *path = feed_get_state_path(config, STATE_FILE_NAME);
    bool exists;
    return !file_check_exists(path, &exists, nullptr) || exists;
}

static bool open_state(FeedContext *feed, GError **error) {
    g_autofree char *directory = feed_get_state_path(feed->config, nullptr);
    g_autofree char *path = feed_get_state_path(feed->config, STATE_FILE_NAME);
    if (!directory_create(directory, error))
        return false;
    feed->state = state_open(path, error);
    if (!feed->state)
        return false;
    g_autofree const char **names = g_new(const char *, feed->dataset_count);
    for (size_t i = 0; i < feed->dataset_count; i++)
        names[i] = feed->datasets[i].config->name;
    if (!state_register_datasets(feed->state, names, feed->dataset_count, feed->scopes, error))
        return false;
    for (size_t i = 0; i < feed->dataset_count; i++)
        feed->datasets[i].scope = feed->scopes[i];
    return true;
}

static void select_datasets(FeedContext *feed) {
    const GPtrArray *configs = feed->config->datasets;
    feed->datasets = g_new0(FeedDataset, configs->len);
    feed->scopes = g_new0(Scope, configs->len);
    feed->dataset_configs = g_ptr_array_new();
    for (guint i = 0; i < configs->len; i++) {
        DatasetConfig *dataset = configs->pdata[i];
        if (!dataset->topic)
            continue;
        feed->datasets[feed->dataset_count] = (FeedDataset){.config = dataset, .index = feed->dataset_count};
        capture_status_init(&feed->datasets[feed->dataset_count].capture_status);
        feed->dataset_count++;
        g_ptr_array_add(feed->dataset_configs, dataset);
    }
}

FeedContext *feed_context_open(const Config *config, GError **error) {
    g_autoptr(FeedContext) feed = g_new0(FeedContext, 1);
    feed->config = config;
    select_datasets(feed);
    schema_cache_init(&feed->schema_cache, config);
    capture_status_init(&feed->capture_status);
    election_status_init(&feed->election_status);
    source_pin_init(&feed->source_pin, &config->source);
    table_locks_init(&feed->table_locks, config);
    notifier_init(&feed->keys_marked);
    notifier_init(&feed->batch_completed);
    g_autoptr(GError) open_error = nullptr;
    if (open_state(feed, &open_error))
        return g_steal_pointer(&feed);
    if (!feed->state || !state_is_lost(feed->state)) {
        g_propagate_error(error, g_steal_pointer(&open_error));
        return nullptr;
    }
    /* The corrupt file is now quarantined, so the second attempt creates a new one. */
    g_clear_pointer(&feed->state, state_close);
    return open_state(feed, error) ? g_steal_pointer(&feed) : nullptr;
}

bool feed_run_with_context(const Config *config, FeedContextCallback callback, void *context,
                           bool retry_forever, CancelToken *cancel, GError **error) {
    for (Backoff backoff = {};;) {
        g_autoptr(GError) local_error = nullptr;
        g_autoptr(FeedContext) feed = feed_context_open(config, &local_error);
        if (feed && callback(context, feed, &local_error))
            return true;
        if (feed ? !state_is_lost(feed->state) : !backoff.failure_count)
            return fail_with_cause(error, &local_error);
        g_clear_pointer(&feed, feed_context_close);
        if (!backoff_wait(&backoff, "use the feed's state", &local_error, retry_forever, cancel, error))
            return false;
    }
}

void feed_context_close(FeedContext *feed) {
    g_clear_pointer(&feed->state, state_close);
    capture_status_clear(&feed->capture_status);
    for (size_t i = 0; i < feed->dataset_count; i++)
        capture_status_clear(&feed->datasets[i].capture_status);
    table_locks_clear(&feed->table_locks);
    election_status_clear(&feed->election_status);
    source_pin_clear(&feed->source_pin);
    notifier_clear(&feed->keys_marked);
    notifier_clear(&feed->batch_completed);
    schema_cache_clear(&feed->schema_cache);
    g_ptr_array_unref(feed->dataset_configs);
    g_free(feed->scopes);
    g_free(feed->datasets);
    g_free(feed);
}

const FeedDataset *feed_find_dataset(const FeedContext *feed, const char *name, GError **error) {
    for (size_t i = 0; i < feed->dataset_count; i++)
        if (g_str_equal(feed->datasets[i].config->name, name))
            return &feed->datasets[i];
    if (config_find_dataset(feed->config, name, error))
        error_set(error, ERROR_USAGE, "`%s` is excluded from the feed by `topic: false`", name);
    return nullptr;
}

void feed_set_capture_error(FeedContext *feed, const FeedDataset *dataset, const GError *capture_error) {
    CaptureStatus *status = &feed->datasets[dataset->index].capture_status;
    int64_t captured_until = feed_get_captured_until(feed, dataset);
    capture_status_set_error(status, capture_error);
    if (!capture_error)
        status->captured_until = 0;
    else
        status->captured_until = captured_until ? captured_until : clock_get_realtime();
}

GError *feed_get_capture_error(FeedContext *feed, const FeedDataset *dataset) {
    return capture_status_get_error(&feed->datasets[dataset->index].capture_status);
}

int64_t feed_get_captured_until(const FeedContext *feed, const FeedDataset *dataset) {
    int64_t captured_until = dataset->capture_status.captured_until;
    return captured_until ? captured_until : feed->capture_status.captured_until;
}

bool feed_reset_positions(FeedContext *feed, const char *reason, GError **error) {
    schema_cache_invalidate(&feed->schema_cache);
    g_autofree PositionUpdate *updates = g_new(PositionUpdate, feed->dataset_count);
    for (size_t i = 0; i < feed->dataset_count; i++) {
        feed->datasets[i].untraceable_reason = g_intern_string(reason);
        updates[i] = (PositionUpdate){.scope = feed->scopes[i], .position = BYTES("")};
    }
    return state_save_positions(feed->state, POSITION_BINLOG, updates, feed->dataset_count, error);
}

bool feed_mark_keys(FeedContext *feed, const FeedDataset *dataset, Lane lane, const ByteSet *keys,
                    int64_t *generation, GError **error) {
    for (uint32_t first_index = 0; first_index < keys->count; first_index += KEYS_PER_TRANSACTION) {
        uint32_t key_count = MIN(keys->count - first_index, KEYS_PER_TRANSACTION);
        int64_t mark_generation;
        if (!state_mark_keys(feed->state, dataset->scope, lane, keys, first_index, key_count,
                             &mark_generation, error))
            return false;
        notifier_notify(&feed->keys_marked);
        if (generation)
            *generation = mark_generation;
    }
    return true;
}

bool pending_key_writer_flush(PendingKeyWriter *writer, GError **error) {
    bool succeeded = feed_mark_keys(writer->feed, writer->dataset, writer->lane, &writer->keys,
                                    &writer->generation, error);
    writer->count += writer->keys.count;
    byte_set_reset(&writer->keys);
    return succeeded;
}

bool pending_key_writer_add(PendingKeyWriter *writer, Bytes key, GError **error) {
    byte_set_add(&writer->keys, key);
    if (writer->keys.count < KEYS_PER_TRANSACTION)
        return true;
    return pending_key_writer_flush(writer, error);
}

static bool mark_difference(void *writer, Bytes key, const uint64_t *, GError **error) {
    return pending_key_writer_add(writer, key, error);
}

bool pending_key_writer_add_differences(PendingKeyWriter *writer, DigestDiff *diff, GError **error) {
    return digest_diff_finish(diff, mark_difference, writer, error) &&
           pending_key_writer_flush(writer, error);
}

void pending_key_writer_clear(PendingKeyWriter *writer) {
    byte_set_clear(&writer->keys);
}

int64_t feed_get_extra_interval(const FeedContext *feed, const FeedDataset *dataset) {
    int64_t interval = config_get_interval(feed->config, dataset->config, 0), min_interval = interval;
    for (size_t i = 0; i < feed->dataset_count; i++)
        min_interval = MIN(min_interval, config_get_interval(feed->config, feed->datasets[i].config, 0));
    return interval - min_interval;
}
