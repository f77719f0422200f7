#include "export/service/feed_status.h"

#include <inttypes.h>

#include "export/feed/state/reports.h"
#include "export/service/election_faults.h"

constexpr unsigned MAX_REPORTED_KEY_COUNT = 1'000;

typedef struct {
    DatasetFeedStatus status; /* without `error_message` */
    int64_t max_lag;          /* a greater lag is FAULT_FEED_STUCK */
    bool is_waiting_for_replica, is_locked, is_publish_failing;
    GError *state_error, *sweep_error;
} DatasetSample;

static void clear_sample(DatasetSample *sample) {
    g_clear_error(&sample->state_error);
    g_clear_error(&sample->sweep_error);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DatasetSample, clear_sample)

/* Requires the supervisor lock that was acquired for `view`. */
static DatasetSample sample_dataset(const ServiceContext *context, FeedView view,
                                    const FeedDataset *dataset) {
    FeedContext *feed = context->feed_context;
    DatasetSample sample = {.status.topic = dataset->config->topic,
                            .max_lag = context->config->feed.stuck_after +
                                       config_get_interval(feed->config, dataset->config, 0)};
    DatasetFeedStatus *status = &sample.status;
    DatasetBacklog backlog;
    (void)state_read_backlog(feed->state, dataset->scope, &backlog,
                             &sample.state_error); /* the caller reports it */
    status->counts = backlog.counts;
    status->failed_key_count = backlog.failed_key_count;
    status->has_sweep_request = backlog.is_sweep_requested;
    int64_t sweep_request_time = backlog.sweep_request_time,
            oldest_pending_time = backlog.oldest_pending_time;

    int64_t captured_until = feed_get_captured_until(feed, dataset), now = clock_get_realtime();
    if (view.feed) {
        status->sweep = sweeper_get_status(view.feed->sweeper, dataset);
        sample.sweep_error = sweeper_get_error(view.feed->sweeper, dataset);
        if (view.feed->mode == CAPTURE_SWEEP) {
            captured_until = status->sweep.start_time;
            sample.max_lag += status->sweep.period + 2 * status->sweep.duration;
        }
    }
    int64_t delivered_until = MIN(captured_until ? captured_until : context->start_time,
                                  oldest_pending_time ? oldest_pending_time : now);
    if (sweep_request_time && sweep_request_time < delivered_until) {
        /* A sweep has no time limit. Repeated sweep failures are a separate fault. */
        sample.max_lag += delivered_until - sweep_request_time;
        delivered_until = sweep_request_time;
    }
    int64_t replicated_until = view.feed ? feed->capture_status.replicated_until : 0;
    sample.is_waiting_for_replica = replicated_until && replicated_until < delivered_until;
    if (sample.is_waiting_for_replica)
        delivered_until = replicated_until;
    if (view.state != FEED_STANDBY && view.state != FEED_OFF)
        status->lag = MAX(now - delivered_until, 0);
    return sample;
}

LagSample feed_status_sample_lag(const ServiceContext *context) {
    LagSample total = {.time = clock_get_realtime()};
    FeedView view = feed_supervisor_lock(context->feed_supervisor);
    for (size_t i = 0; i < context->feed_context->dataset_count; i++) {
        g_auto(DatasetSample) sample = sample_dataset(context, view, &context->feed_context->datasets[i]);
        total.lag = MAX(total.lag, sample.status.lag);
        total.pending_count += sample.status.counts.pending;
    }
    feed_supervisor_unlock(context->feed_supervisor);
    return total;
}

/* Adds `fault` if there is a `cause`. Stores the message of `cause` in `*first_cause` if that is null. */
static void add_fault_if_failed(ServiceStatus *status, ServiceFault fault, const GError *cause,
                                const char *summary, const char **first_cause) {
    if (!cause)
        return;
    if (fault.dataset_name)
        service_status_add_fault(status, fault, cause->message, "%s `%s`", summary, fault.dataset_name);
    else
        service_status_add_fault(status, fault, cause->message, "%s", summary);
    if (first_cause && !*first_cause)
        *first_cause = arena_strdup(status->arena, cause->message);
}

/* Adds the faults that concern every dataset. Returns the first cause that can delay the feed, or null. */
static const char *add_shared_faults(const ServiceContext *context, FeedView view, ServiceStatus *status) {
    const char *first_cause = nullptr;
    /* An outage ends without an operator, so it becomes critical only as lag. */
    FaultSeverity start_severity =
        error_is_retryable(view.start_error) ? SEVERITY_WARNING : SEVERITY_CRITICAL_IF_SUSTAINED;
    add_fault_if_failed(status, (ServiceFault){.kind = FAULT_FEED_START_FAILING, .severity = start_severity},
                        view.start_error, "cannot start the feed", &first_cause);
    g_autoptr(GError) capture_error =
        view.feed ? capture_status_get_error(&context->feed_context->capture_status) : nullptr;
    add_fault_if_failed(status, (ServiceFault){.kind = FAULT_CAPTURE_FAILING}, capture_error,
                        "the feed cannot read changes", &first_cause);
    g_autoptr(GError) source_error = health_probes_get_source_error(context->health_probes);
    add_fault_if_failed(status, (ServiceFault){.kind = FAULT_SOURCE_UNAVAILABLE}, source_error,
                        "cannot open a new connection to the source", &first_cause);
    g_autoptr(GError) kafka_error = health_probes_get_kafka_error(context->health_probes);
    add_fault_if_failed(status, (ServiceFault){.kind = FAULT_KAFKA_UNAVAILABLE}, kafka_error,
                        "cannot query Kafka", &first_cause);
    if (health_probes_is_replica_stopped(context->health_probes))
        service_status_add_fault(status, (ServiceFault){.kind = FAULT_REPLICA_STOPPED}, nullptr,
                                 "the source is a replica that is not replicating");
    add_fault_if_failed(status, (ServiceFault){.kind = FAULT_PAUSE_NOT_SAVED}, view.marker_error,
                        "a restart may undo the last pause or resume", nullptr);
    return first_cause;
}

/* Returns whether there is a fault. */
static bool add_bind_fault(const ServiceContext *context, FeedView view, size_t dataset_index,
                           ServiceStatus *status) {
    DatasetStatus *dataset = &status->datasets.items[dataset_index];
    g_autoptr(GError) bind_error = health_probes_get_bind_error(context->health_probes, dataset_index);
    bool should_publish = dataset->has_feed && (view.state == FEED_RUNNING || view.state == FEED_STARTING);
    ServiceFault fault = {.kind = FAULT_BIND_FAILING,
                          .severity = should_publish ? SEVERITY_CRITICAL_IF_SUSTAINED : SEVERITY_WARNING,
                          .dataset_name = dataset->name};
    add_fault_if_failed(status, fault, bind_error, "the schema does not match the definition of",
                        &dataset->feed.error_message);
    return bind_error != nullptr;
}

/* Returns whether there is a fault. */
static bool add_lock_fault(const ServiceContext *context, size_t dataset_index, ServiceStatus *status) {
    DatasetStatus *dataset = &status->datasets.items[dataset_index];
    g_autoptr(GError) lock_error = table_locks_get_error(&context->feed_context->table_locks,
                                                         context->config->datasets->pdata[dataset_index]);
    add_fault_if_failed(status, (ServiceFault){.kind = FAULT_TABLE_LOCKED, .dataset_name = dataset->name},
                        lock_error, "a table lock blocks", &dataset->feed.error_message);
    return lock_error != nullptr;
}

static void add_capture_fault(const ServiceContext *context, const FeedDataset *dataset,
                              DatasetStatus *dataset_status, ServiceStatus *status) {
    g_autoptr(GError) capture_error = feed_get_capture_error(context->feed_context, dataset);
    add_fault_if_failed(
        status, (ServiceFault){.kind = FAULT_CAPTURE_FAILING, .dataset_name = dataset_status->name},
        capture_error, "the feed cannot read changes of", &dataset_status->feed.error_message);
}

static void add_topic_fault(const ServiceContext *context, const FeedDataset *dataset,
                            DatasetStatus *dataset_status, ServiceStatus *status) {
    g_autoptr(GError) topic_error = health_probes_get_topic_error(context->health_probes, dataset);
    add_fault_if_failed(status,
                        (ServiceFault){.kind = FAULT_KAFKA_UNAVAILABLE, .dataset_name = dataset_status->name},
                        topic_error, "cannot query the topic of", &dataset_status->feed.error_message);
}

/* Returns whether there is a fault. */
static bool add_publish_fault(Publisher *publisher, const FeedDataset *dataset, DatasetStatus *dataset_status,
                              ServiceStatus *status) {
    g_autoptr(GError) publish_error = publisher_get_error(publisher, dataset, true);
    ServiceFault fault = {.kind = FAULT_PUBLISH_FAILING,
                          .severity = publish_error ? SEVERITY_CRITICAL_IF_SUSTAINED : SEVERITY_WARNING,
                          .dataset_name = dataset_status->name};
    if (!publish_error)
        publish_error = publisher_get_error(publisher, dataset, false);
    add_fault_if_failed(status, fault, publish_error, "the feed cannot publish",
                        &dataset_status->feed.error_message);
    return publish_error != nullptr;
}

static const char *get_lag_explanation(FeedView view, const DatasetSample *sample) {
    if (view.state == FEED_PAUSED)
        return ": it is paused";
    if (sample->is_locked)
        return ": one of its tables is locked";
    if (sample->is_waiting_for_replica)
        return ": its source is a replica that is stopped or behind";
    return sample->is_publish_failing ? ": it cannot publish" : "";
}

static void add_backlog_faults(FeedView view, const DatasetSample *sample, const DatasetStatus *dataset,
                               ServiceStatus *status) {
    const DatasetFeedStatus *feed = &dataset->feed;
    if (feed->failed_key_count)
        service_status_add_fault(status,
                                 (ServiceFault){.kind = FAULT_FAILED_KEYS, .dataset_name = dataset->name},
                                 nullptr, "`%s` has %" PRId64 " failed key%s; see /failed", dataset->name,
                                 feed->failed_key_count, feed->failed_key_count == 1 ? "" : "s");
    add_fault_if_failed(status, (ServiceFault){.kind = FAULT_SWEEP_FAILING, .dataset_name = dataset->name},
                        sample->sweep_error, "cannot sweep", nullptr);
    if (feed->sweep.postponed_until)
        service_status_add_fault(
            status, (ServiceFault){.kind = FAULT_SWEEP_POSTPONED, .dataset_name = dataset->name}, nullptr,
            "a sweep of `%s` was cancelled, and is still due; POST /sweep/%s starts it now", dataset->name,
            dataset->name);
    ServiceFault stuck_fault = {
        .kind = FAULT_FEED_STUCK, .severity = SEVERITY_CRITICAL, .dataset_name = dataset->name};
    if (feed->lag > sample->max_lag)
        service_status_add_fault(status, stuck_fault, feed->error_message,
                                 "the feed of `%s` is stuck, %.0f s behind%s", dataset->name,
                                 clock_to_seconds(feed->lag), get_lag_explanation(view, sample));
    else if (feed->sweep.failing_since && clock_get_realtime() - feed->sweep.failing_since > sample->max_lag)
        service_status_add_fault(status, stuck_fault, error_get_message(sample->sweep_error),
                                 "the feed of `%s` is stuck, as its sweeps fail", dataset->name);
}

/* `shared_cause` is the result of add_shared_faults. */
static void sample_dataset_status(const ServiceContext *context, FeedView view, size_t dataset_index,
                                  const char *shared_cause, ServiceStatus *status) {
    DatasetStatus *dataset_status = &status->datasets.items[dataset_index];
    const FeedDataset *dataset = feed_find_dataset(context->feed_context, dataset_status->name, nullptr);
    bool is_locked = add_lock_fault(context, dataset_index, status);
    if (!dataset) {
        add_bind_fault(context, view, dataset_index, status);
        return;
    }
    g_auto(DatasetSample) sample = sample_dataset(context, view, dataset);
    DatasetFeedStatus *feed = &dataset_status->feed;
    dataset_status->has_feed = true;
    sample.status.error_message = feed->error_message;
    sample.is_locked = is_locked;
    *feed = sample.status;
    /* The sweeper may be freed once the supervisor is unlocked. */
    if (feed->sweep.periodic_reason)
        feed->sweep.periodic_reason = arena_strdup(status->arena, feed->sweep.periodic_reason);
    add_fault_if_failed(status,
                        (ServiceFault){.kind = FAULT_STATE_UNREADABLE, .dataset_name = dataset_status->name},
                        sample.state_error, "cannot read the feed state of", &feed->error_message);
    if (view.feed)
        sample.is_publish_failing = add_publish_fault(view.feed->publisher, dataset, dataset_status, status);
    if (!add_bind_fault(context, view, dataset_index, status) && !is_locked && view.feed)
        add_capture_fault(context, dataset, dataset_status, status);
    add_topic_fault(context, dataset, dataset_status, status);
    if (!feed->error_message)
        feed->error_message = shared_cause;
    add_backlog_faults(view, &sample, dataset_status, status);
    if (!status->feed.error_message)
        status->feed.error_message = feed->error_message;
    status->feed.lag = MAX(status->feed.lag, feed->lag);
}

static void sample_dictionaries(const Config *config, FeedView view, ServiceStatus *status) {
    for (guint i = 0; i < config->dictionaries->len; i++) {
        const DictionaryConfig *dictionary = config->dictionaries->pdata[i];
        DictionaryStatus sample =
            view.feed ? dictionary_refresher_get_status(view.feed->refresher, i) : (DictionaryStatus){};
        arena_adopt(status->arena, sample.error_message, g_free);
        if (sample.error_message)
            service_status_add_fault(
                status, (ServiceFault){.kind = FAULT_DICTIONARY_FAILING, .dictionary_name = dictionary->name},
                sample.error_message, "cannot refresh the dictionary `%s`", dictionary->name);
        vector_append(&status->dictionaries, (DictionarySummary){.name = dictionary->name,
                                                                 .entry_count = sample.entry_count,
                                                                 .size = sample.size,
                                                                 .is_cached = sample.cached,
                                                                 .refresh_time = sample.refresh_time,
                                                                 .error_message = sample.error_message});
    }
}

void feed_status_sample(const ServiceContext *context, ServiceStatus *status) {
    g_assert(status->datasets.count == context->config->datasets->len);
    FeedView view = feed_supervisor_lock(context->feed_supervisor);
    status->feed.state = view.state;
    status->feed.capture_mode = view.feed ? capture_mode_get_name(view.feed->mode) : nullptr;
    status->feed.transport = transport_uses_kafka(context->config) ? "kafka" : "files";
    if (view.feed)
        status->feed.server_name = source_pin_get_server(&context->feed_context->source_pin).name;
    const char *shared_cause = add_shared_faults(context, view, status);
    if (view.start_error)
        status->feed.error_message = shared_cause;
    for (size_t i = 0; i < status->datasets.count; i++)
        sample_dataset_status(context, view, i, shared_cause, status);
    election_faults_sample(context->feed_context, status);
    sample_dictionaries(context->config, view, status);
    feed_supervisor_unlock(context->feed_supervisor);
}

typedef struct {
    json_t *list;
    const FeedContext *feed;
} FailedKeyListing;

static void append_failed_key(void *context, size_t dataset_index, const FailedKey *failed_key) {
    const FailedKeyListing *listing = context;
    g_autofree char *key = g_utf8_make_valid(failed_key->key.data, (gssize)failed_key->key.size);
    json_array_append_new(listing->list, json_pack("{ss ss so sI so}", "dataset",
                                                   listing->feed->datasets[dataset_index].config->name, "key",
                                                   key, "reason", jansson_new_string(failed_key->reason),
                                                   "attempts", (json_int_t)failed_key->attempt_count,
                                                   "retry_at", jansson_new_time(failed_key->retry_at)));
}

json_t *feed_status_list_failed_keys(const ServiceContext *context, GError **error) {
    FeedContext *feed = context->feed_context;
    g_autoptr(json_t) list = json_array();
    FailedKeyQuery query = {.scopes = feed->scopes,
                            .scope_count = feed->dataset_count,
                            .max_key_count = MAX_REPORTED_KEY_COUNT,
                            .visit_key = append_failed_key,
                            .context = &(FailedKeyListing){list, feed}};
    if (!state_visit_failed_keys(feed->state, &query, error))
        return nullptr;
    return json_pack("{sO}", "failed", list);
}
