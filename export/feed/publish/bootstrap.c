#include "export/feed/publish/bootstrap.h"

#include <inttypes.h>

#include "base/log.h"
#include "export/feed/repair/topic_progress.h"
#include "export/feed/state/datasets.h"
#include "export/run/digest_file.h"
#include "export/run/runs.h"
#include "export/transport/feed_reader.h"
#include "export/transport/kafka/position.h"
#include "export/transport/kafka/topic_watcher.h"
#include "sched/backoff.h"

constexpr uint32_t RECORDS_PER_TRANSACTION = 50'000;

typedef struct {
    FeedContext *feed;
    const FeedDataset *dataset;
    CancelToken *cancel;
    bool is_rebuilding;  /* the previous state was lost */
    bool skips_messages; /* the topic cannot be read */
    GPtrArray *runs;     /* newest first */
    Buffer records;      /* not yet stored; a document size of 0 is a delete */
    uint32_t record_count;
    int64_t known_version;   /* messages up to this version are skipped */
    int64_t highest_version; /* of the other messages */
    TermElection *election;  /* set during a catch-up */
    bool has_skipped_message, has_other_publisher;
} Bootstrap;

static void clear_bootstrap(Bootstrap *bootstrap) {
    buffer_clear(&bootstrap->records);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Bootstrap, clear_bootstrap)

FileLock *bootstrap_acquire_lock(const Config *config, CancelToken *cancel, GError **error) {
    g_autofree char *directory = runs_get_directory(config, nullptr);
    g_autofree char *path = g_build_filename(directory, ".feed.lock", nullptr);
    return directory_create(directory, error) ? file_lock_acquire(path, cancel, error) : nullptr;
}

static bool store_records(Bootstrap *bootstrap, GError **error) {
    if (!state_store_digests(bootstrap->feed->state, bootstrap->dataset->scope,
                             buffer_get_bytes(&bootstrap->records), error))
        return false;
    bootstrap->records.size = 0;
    bootstrap->record_count = 0;
    return cancel_check(bootstrap->cancel, error);
}

static bool add_digest(void *context, Bytes key, Digest digest, GError **error) {
    Bootstrap *bootstrap = context;
    digest_record_append(&bootstrap->records, key, digest);
    bootstrap->record_count++;
    if (bootstrap->record_count < RECORDS_PER_TRANSACTION)
        return true;
    return store_records(bootstrap, error);
}

static void observe_term(Bootstrap *bootstrap, const Message *message) {
    Term term;
    if (!term_parse(message->term, &term))
        return;
    if (!g_str_equal(term.publisher_id, bootstrap->election->own_term.publisher_id))
        bootstrap->has_other_publisher = true;
    term_election_observe(bootstrap->election, message);
}

static bool add_message(void *context, const Message *message, GError **error) {
    Bootstrap *bootstrap = context;
    if (bootstrap->election)
        observe_term(bootstrap, message);
    if (message->version <= bootstrap->known_version) {
        bootstrap->has_skipped_message = true;
        return true;
    }
    bootstrap->has_other_publisher = true;
    bootstrap->highest_version = MAX(bootstrap->highest_version, message->version);
    return add_digest(bootstrap, message->key,
                      message->document.data ? compute_digest(message->document) : (Digest){}, error);
}

static bool add_observed_digest(void *diff, Bytes key, Digest digest, GError **) {
    digest_diff_add_observed(diff, key, digest.hash);
    return true;
}

bool bootstrap_mark_differences(FeedContext *feed, const FeedDataset *dataset, const char *run_directory,
                                GError **error) {
    g_autofree char *path = g_build_filename(run_directory, DIGESTS_NAME, nullptr);
    g_autoptr(DigestDiff) diff = digest_diff_new(feed->state, dataset->scope);
    g_auto(PendingKeyWriter) writer = {.feed = feed, .dataset = dataset, .lane = LANE_SWEEP};
    if (!digest_file_read(path, add_observed_digest, diff, error) ||
        !pending_key_writer_add_differences(&writer, diff, error))
        return false;
    if (writer.count)
        log_info("the run of `%s` and the feed differ on %" PRIu64 " keys, which the feed will publish",
                 dataset->config->name, writer.count);
    return true;
}

static bool check_digests(const Run *run, GError **error) {
    g_autofree char *path = g_build_filename(run->path, DIGESTS_NAME, nullptr);
    Checksum checksum;
    if (sha256_hash_file(path, &checksum, nullptr) &&
        g_str_equal(checksum.text, run->manifest->digests_sha256.text))
        return true;
    return fail_with_code(
        error, ERROR_FAILED,
        "%s is missing or corrupt, so the feed cannot load the run's digests; run `rowfold export "
        "%s`",
        path, run->manifest->dataset);
}

static bool read_run(Bootstrap *bootstrap, const Run *run, GError **error) {
    g_autofree char *path = g_build_filename(run->path, DIGESTS_NAME, nullptr);
    return digest_file_read(path, add_digest, bootstrap, error);
}

static bool skip_flush(void *, const json_t *, GError **) {
    return true;
}

/* Reads from `start_position` (null: the oldest retained message) to the end of the feed. */
static bool read_feed(Bootstrap *bootstrap, const json_t *start_position, GError **error) {
    /* A ref's pointer matches no document, so the sweep that follows publishes it again from this host. The
     * host that stores the ref may no longer exist. A delete that is missed is also published again. */
    FeedReadRequest request = {.config = bootstrap->feed->config,
                               .dataset = bootstrap->dataset->config,
                               .position = start_position,
                               .stop_at_end = true,
                               .keep_ref_pointers = true,
                               .allow_missing_deletes = true,
                               .cancel = bootstrap->cancel,
                               .consume = add_message,
                               .flush = skip_flush,
                               .context = bootstrap};
    g_autoptr(GError) read_error = nullptr;
    if (feed_read(&request, &read_error))
        return true;
    if (!error_has_code(read_error, ERROR_POSITION_LOST))
        return fail_with_cause(error, &read_error);
    log_warning("reading from the oldest retained message: %s", error_get_message(read_error));
    request.position = nullptr;
    return feed_read(&request, error);
}

static bool read_messages(Bootstrap *bootstrap, const json_t *start_position, const json_t *end_position,
                          GError **error) {
    bool is_at_end = json_equal(start_position, end_position) ||
                     kafka_position_has_equal_offsets(start_position, end_position);
    if (!is_at_end && !bootstrap->skips_messages && !read_feed(bootstrap, start_position, error))
        return false;
    return store_records(bootstrap, error);
}

static bool load_newest_run(Bootstrap *bootstrap, const json_t *end_position, GError **error) {
    const Run *run = bootstrap->runs->len ? bootstrap->runs->pdata[0] : nullptr;
    if (run && !read_run(bootstrap, run, error))
        return false;
    if (!read_messages(bootstrap, run ? run->manifest->feed_position : nullptr, end_position, error))
        return false;
    if (run)
        log_info("the feed of `%s` starts from the run %s", bootstrap->dataset->config->name, run->name);
    return true;
}

/* The lost state's pending keys for consumers of older runs are unknown, and so is its highest version. So
 * every message is read, and every run is compared with the resulting digests, as during its export. */
static bool rebuild_digests(Bootstrap *bootstrap, const json_t *end_position, GError **error) {
    GPtrArray *runs = bootstrap->runs;
    for (guint i = runs->len; i > 1; i--)
        if (!check_digests(runs->pdata[i - 1], nullptr))
            g_ptr_array_remove_index(runs, i - 1);
    log_info("rebuilding the state of `%s` from its runs and messages", bootstrap->dataset->config->name);
    if (runs->len && !read_run(bootstrap, runs->pdata[runs->len - 1], error))
        return false;
    if (!read_messages(bootstrap, nullptr, end_position, error))
        return false;
    for (guint i = 0; i < runs->len; i++) {
        const Run *run = runs->pdata[i];
        if (!cancel_check(bootstrap->cancel, error))
            return false;
        if (!bootstrap_mark_differences(bootstrap->feed, bootstrap->dataset, run->path, error))
            return false;
    }
    return true;
}

/* Returns an empty string for a null `position`. */
static char *format_position(const json_t *position) {
    char *text = position ? json_dumps(position, JSON_COMPACT) : nullptr;
    return text ? text : g_strdup("");
}

/* Returns null if no sweep is needed. */
static const char *get_sweep_reason(const Bootstrap *bootstrap) {
    if (bootstrap->is_rebuilding)
        return "the feed's state was lost";
    if (!bootstrap->runs->len)
        return "there is no run to start from, so every document is published";
    if (bootstrap->skips_messages)
        return "its topic could not be read at its first start";
    return bootstrap->feed->config->feed.standby ? "this standby was promoted" : nullptr;
}

static bool complete_bootstrap(const Bootstrap *bootstrap, const json_t *digest_position, GError **error) {
    FeedContext *feed = bootstrap->feed;
    const GPtrArray *runs = bootstrap->runs;
    const Run *newest_run = runs->len ? runs->pdata[0] : nullptr;
    /* On a standby, consumers may have loaded any run of the other host, whose pending keys are unknown. */
    const Run *replayed_run =
        newest_run && feed->config->feed.standby ? runs->pdata[runs->len - 1] : newest_run;
    g_autofree char *topic_position = format_position(digest_position);
    g_autofree char *binlog_position =
        format_position(replayed_run ? replayed_run->manifest->source_position : nullptr);
    g_autofree char *destination = transport_get_destination(feed->config, bootstrap->dataset->config);
    BootstrapResult result = {.topic = {topic_position, bootstrap->highest_version},
                              .binlog_position = binlog_position,
                              .fingerprint = newest_run ? newest_run->manifest->definition : "",
                              .destination = destination,
                              .sweep_reason = get_sweep_reason(bootstrap)};
    return state_complete_bootstrap(feed->state, bootstrap->dataset->scope, &result, error);
}

/* Returns the position of digests that reflect no message. The caller owns it. */
static json_t *get_run_position(const Bootstrap *bootstrap) {
    const char *topic = bootstrap->dataset->config->topic;
    const Run *run = bootstrap->runs->len && !bootstrap->is_rebuilding ? bootstrap->runs->pdata[0] : nullptr;
    g_autoptr(Offsets) offsets =
        run ? kafka_offsets_from_position(topic, run->manifest->feed_position) : nullptr;
    return offsets ? json_deep_copy(run->manifest->feed_position)
                   : json_pack("{ss s{}}", "topic", topic, "offsets");
}

/* `end_position` is stored as the position of the digests. With `skips_messages` it may be null. */
static bool load_digests(Bootstrap *bootstrap, const json_t *end_position, GError **error) {
    FeedContext *feed = bootstrap->feed;
    const DatasetConfig *dataset = bootstrap->dataset->config;
    g_autoptr(FileLock) lock = bootstrap_acquire_lock(feed->config, bootstrap->cancel, error);
    if (!lock)
        return false;
    g_autofree char *directory = runs_get_directory(feed->config, dataset->name);
    g_autoptr(GPtrArray) runs = runs_list(directory, error);
    if (!runs || (runs->len && !check_digests(runs->pdata[0], error)))
        return false;
    bootstrap->runs = runs;
    bootstrap->records.size = 0;
    bootstrap->record_count = 0;
    bootstrap->highest_version = 0;
    if (!state_start_bootstrap(feed->state, bootstrap->dataset->scope, error))
        return false;
    bool is_loaded = bootstrap->is_rebuilding ? rebuild_digests(bootstrap, end_position, error)
                                              : load_newest_run(bootstrap, end_position, error);
    g_autoptr(json_t) run_position = end_position ? nullptr : get_run_position(bootstrap);
    return is_loaded && complete_bootstrap(bootstrap, end_position ? end_position : run_position, error);
}

bool bootstrap_is_topic_error(const GError *cause) {
    return error_is_retryable(cause) || error_has_code(cause, ERROR_DENIED);
}

static bool has_other_available_topic(const Bootstrap *bootstrap) {
    const FeedContext *feed = bootstrap->feed;
    for (size_t i = 0; transport_uses_kafka(feed->config) && i < feed->dataset_count; i++) {
        if (i == bootstrap->dataset->index)
            continue;
        g_autoptr(json_t) end_position =
            transport_get_end_position(feed->config, feed->datasets[i].config, bootstrap->cancel, nullptr);
        if (end_position)
            return true;
    }
    return false;
}

/* Returns null if the topic cannot be queried. */
static json_t *query_start_position(const Bootstrap *bootstrap) {
    g_autoptr(TopicWatcher) watcher = topic_watcher_new(bootstrap->feed->config, nullptr);
    return watcher ? topic_watcher_get_start(watcher, bootstrap->dataset->config->topic, nullptr) : nullptr;
}

static bool bootstrap_dataset(void *context, GError **error) {
    Bootstrap *bootstrap = context;
    const DatasetConfig *dataset = bootstrap->dataset->config;
    g_autoptr(GError) topic_error = nullptr;
    /* Before the lock, which must not be held through an outage: exports continue while Kafka is down. */
    g_autoptr(json_t) end_position =
        transport_get_end_position(bootstrap->feed->config, dataset, bootstrap->cancel, &topic_error);
    bootstrap->skips_messages = false;
    if (end_position && load_digests(bootstrap, end_position, &topic_error))
        return true;
    if (!bootstrap_is_topic_error(topic_error) || !has_other_available_topic(bootstrap))
        return fail_with_cause(error, &topic_error);
    log_warning("the feed starts without the messages of `%s`: %s", dataset->name, topic_error->message);
    bootstrap->skips_messages = true;
    /* A run's position that has expired would cause this bootstrap again, as long as only reading fails. */
    g_autoptr(json_t) start_position = end_position ? query_start_position(bootstrap) : nullptr;
    return load_digests(bootstrap, start_position, error);
}

bool bootstrap_datasets(FeedContext *feed, CancelToken *cancel, GError **error) {
    for (size_t i = 0; i < feed->dataset_count; i++) {
        const FeedDataset *dataset = &feed->datasets[i];
        g_autofree char *destination = transport_get_destination(feed->config, dataset->config);
        BootstrapStatus status;
        if (!state_read_bootstrap_status(feed->state, dataset->scope, destination, &status, error))
            return false;
        if (status.is_complete)
            continue;
        g_auto(Bootstrap) bootstrap = {
            .feed = feed, .dataset = dataset, .cancel = cancel, .is_rebuilding = status.is_rebuilding};
        if (!backoff_retry("start the feed", bootstrap_dataset, &bootstrap, false, cancel, error))
            return false;
    }
    return state_complete_rebuild(feed->state, error);
}

bool bootstrap_catch_up(FeedContext *feed, const FeedDataset *dataset, TermElection *election,
                        CancelToken *cancel, GError **error) {
    g_auto(Bootstrap) bootstrap = {.feed = feed, .dataset = dataset, .cancel = cancel, .election = election};
    g_autoptr(json_t) start_position = nullptr;
    g_autoptr(json_t) end_position = nullptr;
    if (!topic_progress_verify(feed, dataset, &start_position, &end_position, cancel, error))
        return false;
    g_auto(Buffer) stored_position = {};
    if (!state_read_topic_progress(feed->state, dataset->scope, &stored_position, &bootstrap.known_version,
                                   error))
        return false;
    if (!read_messages(&bootstrap, start_position, end_position, error))
        return false;
    /* Two publishers' versions can interleave, so a skipped message may be from the other publisher, or may
     * follow one of its messages. */
    if (bootstrap.has_other_publisher && bootstrap.has_skipped_message) {
        bootstrap.known_version = 0;
        if (!read_messages(&bootstrap, start_position, end_position, error))
            return false;
    }
    g_autofree char *position = format_position(end_position);
    return state_save_topic_progress(feed->state, dataset->scope,
                                     (TopicProgress){position, bootstrap.highest_version}, error);
}
