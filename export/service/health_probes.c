#include "export/service/health_probes.h"

#include "base/jansson_util.h"
#include "base/lock.h"
#include "db/replica.h"
#include "export/consumer/index/mapping.h"
#include "export/document/bind/schema_derivation.h"
#include "export/feed/context/binding.h"
#include "export/full/staged_run.h"
#include "export/transport/kafka/inspect.h"
#include "export/transport/transport.h"
#include "sched/thread.h"

constexpr int64_t SOURCE_PROBE_INTERVAL = 2 * SECOND;
constexpr int64_t KAFKA_PROBE_INTERVAL = 5 * SECOND;
constexpr int64_t BIND_PROBE_INTERVAL = 10 * SECOND;
/* Replaces the Kafka and bind intervals while there is an error, to detect its end sooner. */
constexpr int64_t RETRY_INTERVAL = SECOND;
constexpr int64_t SCHEMA_POLL_INTERVAL = 250 * MILLISECOND;

/* A server that has stalled must be reported without waiting for `source.timeout`. */
constexpr int64_t SOURCE_PROBE_TIMEOUT = 5 * SECOND;

typedef struct {
    json_t *shape;
    GError *error;
    int64_t time;
} IndexShapeProbe;

/* Each probe has its own thread, so that one that blocks delays no other. */
struct HealthProbes {
    FeedContext *feed;
    CancelToken *cancel;
    VECTOR(pthread_t) threads;
    atomic_bool is_replica_stopped;
    pthread_mutex_t mutex; /* guards the members below */
    GError *source_error, *kafka_error;
    GError **topic_errors;         /* by index in FeedContext.datasets */
    GError **bind_errors;          /* by index in Config.datasets */
    IndexShapeProbe *index_shapes; /* by index in Config.datasets */
};

static void store_error(HealthProbes *probes, GError **destination, const GError *probe_error) {
    if (cancel_is_requested(probes->cancel))
        return;
    SCOPED_LOCK(&probes->mutex);
    g_clear_error(destination);
    *destination = probe_error ? g_error_copy(probe_error) : nullptr;
}

static GError *copy_error(HealthProbes *probes, GError *const *stored_error) {
    SCOPED_LOCK(&probes->mutex);
    return *stored_error ? g_error_copy(*stored_error) : nullptr;
}

static void probe_source(HealthProbes *probes) {
    SourceConfig source = source_pin_get_source(&probes->feed->source_pin);
    source.timeout = MIN(source.timeout, SOURCE_PROBE_TIMEOUT);
    g_autoptr(GError) probe_error = nullptr;
    ReplicaStatus replica = {};
    /* The publisher already probes a pinned server, but does not distinguish a stopped replica from a slow
     * one. */
    if (!source.pinned_server || probes->feed->capture_status.replicated_until) {
        g_autoptr(Connection) connection = connection_open(&source, probes->cancel, &probe_error);
        if (connection)
            (void)replica_update_status(connection, &replica, &probe_error); /* stored below */
    }
    store_error(probes, &probes->source_error, probe_error);
    probes->is_replica_stopped = replica.state == REPLICA_STOPPED;
}

static void *run_source_probe(void *argument) {
    HealthProbes *probes = argument;
    do
        probe_source(probes);
    while (cancel_sleep(probes->cancel, SOURCE_PROBE_INTERVAL));
    return nullptr;
}

/* Fails only if no broker responds. The failure of one topic is a fault of its dataset. */
static bool probe_topics(HealthProbes *probes, GError **error) {
    FeedContext *feed = probes->feed;
    g_autoptr(KafkaInspector) inspector = kafka_inspector_new(feed->config, error);
    if (!inspector)
        return false;
    for (size_t i = 0; i < feed->dataset_count; i++) {
        g_autoptr(GError) topic_error = nullptr;
        json_decref(kafka_inspector_get_end_position(inspector, feed->datasets[i].config->topic, nullptr,
                                                     probes->cancel, &topic_error));
        if (topic_error && kafka_inspector_is_disconnected(inspector))
            return fail_with_cause(error, &topic_error);
        store_error(probes, &probes->topic_errors[i], topic_error);
    }
    return true;
}

static void *run_kafka_probe(void *argument) {
    HealthProbes *probes = argument;
    for (int64_t delay = RETRY_INTERVAL; cancel_sleep(probes->cancel, delay);) {
        g_autoptr(GError) probe_error = nullptr;
        delay = probe_topics(probes, &probe_error) ? KAFKA_PROBE_INTERVAL : RETRY_INTERVAL;
        store_error(probes, &probes->kafka_error, probe_error);
    }
    return nullptr;
}

static bool needs_frequent_probe(HealthProbes *probes, size_t dataset_index) {
    FeedContext *feed = probes->feed;
    const DatasetConfig *config = feed->config->datasets->pdata[dataset_index];
    const FeedDataset *dataset = feed_find_dataset(feed, config->name, nullptr);
    g_autoptr(GError) bind_error = health_probes_get_bind_error(probes, dataset_index);
    g_autoptr(GError) lock_error = table_locks_get_error(&feed->table_locks, config);
    g_autoptr(GError) capture_error = dataset ? feed_get_capture_error(feed, dataset) : nullptr;
    /* Only this thread writes `index_shapes`. */
    bool needs_shape = config->index.url && !probes->index_shapes[dataset_index].time;
    return bind_error || lock_error || capture_error || needs_shape;
}

static void clear_index_shape(IndexShapeProbe *probe) {
    json_decref(probe->shape);
    g_clear_error(&probe->error);
}

static void store_index_shape(HealthProbes *probes, size_t dataset_index, const BoundDefinition *definition,
                              int64_t bind_time) {
    g_autoptr(Arena) arena = arena_new();
    g_autofree char *fingerprint = definition_format_fingerprint(definition);
    /* A run has no schema either if it is too large. */
    const SchemaNode *schema = definition_derive_schema(arena, definition, nullptr);
    IndexShapeProbe probe = {.time = bind_time};
    probe.shape = index_mapping_describe_shape(definition->name, fingerprint, schema, &probe.error);
    SCOPED_LOCK(&probes->mutex);
    clear_index_shape(&probes->index_shapes[dataset_index]);
    probes->index_shapes[dataset_index] = probe;
}

/* Returns false after an outage, which keeps the previous results: probe_source reports it. */
static bool probe_bindings(HealthProbes *probes, bool only_frequent) {
    FeedContext *feed = probes->feed;
    g_autoptr(Connection) connection = nullptr;
    for (guint i = 0; i < feed->config->datasets->len; i++) {
        const DatasetConfig *dataset = feed->config->datasets->pdata[i];
        if (only_frequent && !needs_frequent_probe(probes, i))
            continue;
        if (!binding_connect(&connection, feed, probes->cancel, nullptr))
            return false;
        g_autoptr(GError) bind_error = nullptr;
        g_autoptr(Catalog) catalog = nullptr;
        int64_t bind_time = clock_get_realtime();
        if (table_locks_check_dataset(&feed->table_locks, dataset, connection, 0, &bind_error))
            catalog = catalog_bind_dataset(feed->config, dataset, connection, &bind_error);
        if (!connection_is_usable(connection))
            return false;
        if (catalog && dataset->index.url)
            store_index_shape(probes, i, catalog->datasets->pdata[0], bind_time);
        if (!error_is_retryable(bind_error))
            store_error(probes, &probes->bind_errors[i], bind_error);
    }
    return true;
}

/* The service has just bound the configuration, so the first probe of every dataset is not due immediately.
 */
static void *run_bind_probe(void *argument) {
    HealthProbes *probes = argument;
    FeedContext *feed = probes->feed;
    unsigned schema_version = feed->schema_cache.version;
    int64_t last_probe_time = clock_get_monotonic(), last_full_probe_time = last_probe_time;
    bool needs_full_probe = false;
    while (cancel_sleep(probes->cancel, SCHEMA_POLL_INTERVAL)) {
        g_autoptr(GError) source_error = health_probes_get_source_error(probes);
        g_autoptr(GError) capture_error = capture_status_get_error(&feed->capture_status);
        int64_t now = clock_get_monotonic();
        needs_full_probe |= source_error || capture_error || schema_version != feed->schema_cache.version ||
                            now - last_full_probe_time >= BIND_PROBE_INTERVAL;
        if (source_error || now - last_probe_time < RETRY_INTERVAL)
            continue;
        schema_version = feed->schema_cache.version;
        bool is_complete = probe_bindings(probes, !needs_full_probe);
        last_probe_time = clock_get_monotonic();
        if (needs_full_probe)
            last_full_probe_time = last_probe_time;
        needs_full_probe = !is_complete;
    }
    return nullptr;
}

HealthProbes *health_probes_start(FeedContext *feed, CancelToken *cancel) {
    HealthProbes *probes = g_new(HealthProbes, 1);
    *probes = (HealthProbes){.feed = feed,
                             .cancel = cancel_new(cancel),
                             .mutex = PTHREAD_MUTEX_INITIALIZER,
                             .topic_errors = g_new0(GError *, feed->dataset_count),
                             .index_shapes = g_new0(IndexShapeProbe, feed->config->datasets->len),
                             .bind_errors = g_new0(GError *, feed->config->datasets->len)};
    vector_append(&probes->threads, thread_start("source-probe", run_source_probe, probes));
    vector_append(&probes->threads, thread_start("bind-probe", run_bind_probe, probes));
    if (feed->dataset_count && transport_uses_kafka(feed->config))
        vector_append(&probes->threads, thread_start("kafka-probe", run_kafka_probe, probes));
    return probes;
}

void health_probes_stop(HealthProbes *probes) {
    cancel_request(probes->cancel);
    for (size_t i = 0; i < probes->threads.count; i++)
        pthread_join(probes->threads.items[i], nullptr);
    vector_clear(&probes->threads);
    for (guint i = 0; i < probes->feed->config->datasets->len; i++) {
        g_clear_error(&probes->bind_errors[i]);
        clear_index_shape(&probes->index_shapes[i]);
    }
    g_free(probes->index_shapes);
    g_free(probes->bind_errors);
    for (size_t i = 0; i < probes->feed->dataset_count; i++)
        g_clear_error(&probes->topic_errors[i]);
    g_free(probes->topic_errors);
    g_clear_error(&probes->source_error);
    g_clear_error(&probes->kafka_error);
    cancel_free(probes->cancel);
    g_free(probes);
}

GError *health_probes_get_source_error(HealthProbes *probes) {
    SourcePin *pin = &probes->feed->source_pin;
    if (source_pin_get_source(pin).pinned_server)
        return source_pin_get_probe_error(pin);
    return copy_error(probes, &probes->source_error);
}

GError *health_probes_get_kafka_error(HealthProbes *probes) {
    return copy_error(probes, &probes->kafka_error);
}

GError *health_probes_get_topic_error(HealthProbes *probes, const FeedDataset *dataset) {
    return copy_error(probes, &probes->topic_errors[dataset->index]);
}

GError *health_probes_get_bind_error(HealthProbes *probes, size_t dataset_index) {
    g_assert(dataset_index < probes->feed->config->datasets->len);
    return copy_error(probes, &probes->bind_errors[dataset_index]);
}

json_t *health_probes_get_index_shape(HealthProbes *probes, size_t dataset_index, int64_t *time,
                                      GError **error) {
    SCOPED_LOCK(&probes->mutex);
    const IndexShapeProbe *probe = &probes->index_shapes[dataset_index];
    if (probe->error)
        g_propagate_error(error, g_error_copy(probe->error));
    *time = probe->time;
    return json_deep_copy(probe->shape);
}

bool health_probes_is_replica_stopped(HealthProbes *probes) {
    return probes->is_replica_stopped;
}
