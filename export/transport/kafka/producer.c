#include "export/transport/kafka/producer.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "export/transport/kafka/client.h"
#include "export/transport/kafka/errors.h"
#include "export/transport/kafka/outage.h"
#include "sched/thread.h"

constexpr int64_t OUTAGE_TIMEOUT = 5 * SECOND;
constexpr int64_t BROKERS_DOWN_OUTAGE_TIMEOUT = SECOND / 2;
constexpr int64_t IN_FLIGHT_TIMEOUT = 10 * SECOND;
constexpr int64_t CANCEL_CHECK_INTERVAL = 50 * MILLISECOND;
constexpr int POLL_TIMEOUT_MS = 100;
constexpr size_t MIN_SIZE_LIMIT = KIB;
constexpr size_t MIN_WINDOW_SIZE = 16 * KIB;

static_assert(sizeof(void *) >= 2 * sizeof(uint32_t)); /* a tag encodes a batch ID and a record index */

typedef struct {
    rd_kafka_topic_t *handle;
    atomic_size_t size_limit;
    size_t in_flight_size; /* in bytes */
    size_t window_size; /* bounds `in_flight_size`, to keep requests below a size that the broker rejected */
    unsigned exclusive_waiter_count;
    bool exclusive;
} ProducerTopic;

struct KafkaProducer {
    rd_kafka_t *client;
    rd_kafka_queue_t *events;
    pthread_t event_thread;
    size_t size_limit;
    atomic_uint reference_count;
    KafkaOutage outage; /* owned by `event_thread` */

    pthread_mutex_t mutex; /* guards the members below, and every topic and batch */
    pthread_cond_t changed;
    GHashTable *topics, *batches;
    OffsetTracker *own_offsets; /* may be null */
    uint32_t last_batch_id;
    unsigned capacity_waiter_count;
    bool batch_completed; /* since the last broadcast */
    char *fatal_error;    /* set after a fatal error, once no request is in flight */
};

struct KafkaBatch {
    KafkaProducer *producer;
    ProducerTopic *topic;
    CancelToken *cancel;
    uint32_t id;
    size_t unacknowledged_count;
    size_t send_id; /* in `own_offsets`, while `unacknowledged_count` is not 0 */
    rd_kafka_resp_err_t failure;
    GQueue rejections;
};

static inline bool is_size_error(rd_kafka_resp_err_t code) {
    return code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
}

static Bytes copy_bytes(char *storage, Bytes bytes) {
    return bytes.data ? (Bytes){memcpy(storage, bytes.data, bytes.size), bytes.size} : bytes;
}

/* Requires the producer's mutex. */
static void set_unacknowledged_count(KafkaBatch *batch, size_t count) {
    OffsetTracker *own_offsets = batch->producer->own_offsets;
    if (own_offsets && count && !batch->unacknowledged_count)
        batch->send_id = offset_tracker_begin_send(own_offsets);
    else if (own_offsets && !count && batch->unacknowledged_count)
        offset_tracker_end_send(own_offsets, batch->send_id);
    batch->unacknowledged_count = count;
}

KafkaRejection *kafka_rejection_new(uint32_t record_index, const KafkaRecord *record,
                                    rd_kafka_resp_err_t code, bool is_cause) {
    Bytes key = record->message.key, document = record->message.document, term = record->message.term;
    KafkaRejection *rejection = g_malloc(sizeof *rejection + key.size + document.size + term.size);
    *rejection = (KafkaRejection){.index = record_index,
                                  .code = code,
                                  .too_large = is_size_error(code),
                                  .is_cause = is_cause,
                                  .record = *record};
    rejection->record.message.key = copy_bytes(rejection->storage, key);
    rejection->record.message.document = copy_bytes(rejection->storage + key.size, document);
    rejection->record.message.term = copy_bytes(rejection->storage + key.size + document.size, term);
    return rejection;
}

/* Requires the producer's mutex. */
static void add_rejection(KafkaBatch *batch, uint32_t record_index, const KafkaRecord *record,
                          rd_kafka_resp_err_t code, bool is_cause) {
    g_queue_push_tail(&batch->rejections, kafka_rejection_new(record_index, record, code, is_cause));
}

/* The broker rejects an entire request, so this infers whether the record of `size` bytes was the cause. It
 * also lowers the topic's limits. */
static bool attribute_rejection(ProducerTopic *topic, rd_kafka_resp_err_t code, size_t size,
                                size_t request_size) {
    if (!is_size_error(code))
        return size == request_size;
    bool is_cause = size == request_size || (size > request_size / 2 && size > MIN_WINDOW_SIZE);
    if (size < request_size)
        topic->window_size = MIN(topic->window_size, MAX(request_size / 2, MIN_WINDOW_SIZE));
    if (is_cause && size > MIN_SIZE_LIMIT && size <= topic->size_limit) {
        topic->size_limit = size - 1;
        log_warning("kafka: topic `%s` rejected a message of %zu bytes, so messages of that size or more are "
                    "now sent as refs; "
                    "set message.max.bytes to the topic's own limit",
                    rd_kafka_topic_name(topic->handle), size);
    }
    return is_cause;
}

/* A retry that the broker discarded as a duplicate may be reported without an offset. */
static void track_offsets(OffsetTracker *own_offsets, const rd_kafka_message_t *const *reports,
                          size_t report_count) {
    const rd_kafka_message_t *first = reports[0], *last = reports[report_count - 1];
    if (!first->err && first->offset >= 0 && last->offset - first->offset + 1 == (int64_t)report_count)
        offset_tracker_add_range(own_offsets, rd_kafka_topic_name(first->rkt), first->partition,
                                 (OffsetRange){first->offset, last->offset + 1});
}

/* One event reports on the records of one request to one partition. Returns whether they were delivered. */
static bool handle_delivery_reports(KafkaProducer *producer, rd_kafka_event_t *event) {
    size_t report_count = rd_kafka_event_message_count(event), request_size = 0;
    g_autofree const rd_kafka_message_t **reports = g_new(const rd_kafka_message_t *, report_count);
    report_count = rd_kafka_event_message_array(event, reports, report_count);
    if (!report_count)
        return false;
    for (size_t i = 0; i < report_count; i++)
        request_size += kafka_record_estimate_size(reports[i]->key_len, reports[i]->len);

    SCOPED_LOCK(&producer->mutex);
    ProducerTopic *topic = g_hash_table_lookup(producer->topics, rd_kafka_topic_name(reports[0]->rkt));
    topic->in_flight_size -= request_size;
    if (producer->own_offsets)
        track_offsets(producer->own_offsets, reports, report_count);
    KafkaBatch *batch = nullptr;
    for (size_t i = 0; i < report_count; i++) {
        uintptr_t tag = (uintptr_t)reports[i]->_private;
        if (!batch || batch->id != tag >> 32)
            batch = g_hash_table_lookup(producer->batches, GUINT_TO_POINTER(tag >> 32));
        if (!batch)
            continue;
        set_unacknowledged_count(batch, batch->unacknowledged_count - 1);
        rd_kafka_resp_err_t code = reports[i]->err;
        KafkaRecord record;
        size_t size = kafka_record_estimate_size(reports[i]->key_len, reports[i]->len);
        if ((is_size_error(code) || code == RD_KAFKA_RESP_ERR_INVALID_RECORD) &&
            kafka_record_parse(reports[i], &record))
            add_rejection(batch, (uint32_t)tag, &record, code,
                          attribute_rejection(topic, code, size, request_size));
        else if (code)
            batch->failure = code;
        producer->batch_completed |= !batch->unacknowledged_count || batch->failure;
    }
    return !reports[0]->err;
}

/* After a fatal error, waits for in-flight requests, which could otherwise arrive after the requests of the
 * next producer. `idle_time` is the time since the last delivery. */
static void drain_failed_producer(KafkaProducer *producer, int64_t idle_time) {
    rd_kafka_purge(producer->client,
                   RD_KAFKA_PURGE_F_QUEUE | (idle_time > IN_FLIGHT_TIMEOUT ? RD_KAFKA_PURGE_F_INFLIGHT : 0));
    SCOPED_LOCK(&producer->mutex);
    if (producer->fatal_error || rd_kafka_outq_len(producer->client) > 0)
        return;
    char reason[512];
    rd_kafka_fatal_error(producer->client, reason, sizeof reason);
    producer->fatal_error = g_strdup(reason);
}

static void *run_event_loop(void *argument) {
    KafkaProducer *producer = argument;
    for (int64_t last_progress_time = clock_get_monotonic(); producer->reference_count;) {
        rd_kafka_event_t *event = rd_kafka_queue_poll(producer->events, POLL_TIMEOUT_MS);
        int64_t now = clock_get_monotonic();
        if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_ERROR) {
            kafka_outage_record_error(&producer->outage, rd_kafka_event_error(event),
                                      rd_kafka_event_error_string(event));
        } else if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR &&
                   handle_delivery_reports(producer, event)) {
            kafka_outage_end(&producer->outage, now);
            last_progress_time = now;
        }
        rd_kafka_event_destroy(event);

        int64_t outage_timeout = producer->outage.brokers_down ? BROKERS_DOWN_OUTAGE_TIMEOUT : OUTAGE_TIMEOUT;
        if (rd_kafka_fatal_error(producer->client, nullptr, 0))
            drain_failed_producer(producer, now - last_progress_time);
        else if (rd_kafka_outq_len(producer->client) == 0)
            last_progress_time = now;
        else if (now - last_progress_time > outage_timeout && kafka_outage_has_cause(&producer->outage))
            kafka_outage_continue(&producer->outage, now);
        /* A batch is reported in many events, and waking its sender for each would cost more than sending. */
        SCOPED_LOCK(&producer->mutex);
        if (producer->batch_completed || producer->capacity_waiter_count || producer->fatal_error)
            pthread_cond_broadcast(&producer->changed);
        producer->batch_completed = false;
    }
    return nullptr;
}

static void free_topic(void *value) {
    ProducerTopic *topic = value;
    rd_kafka_topic_destroy(topic->handle);
    g_free(topic);
}

/* Takes ownership of `settings`. */
static KafkaProducer *create_producer(const Config *config, rd_kafka_conf_t *settings, GError **error) {
    rd_kafka_conf_set_events(settings, RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR);
    /* A record larger than the queue would wait for capacity forever. */
    size_t size_limit = MIN(kafka_get_size_property(settings, "message.max.bytes"),
                            kafka_get_size_property(settings, "queue.buffering.max.kbytes") * KIB);
    rd_kafka_t *client = kafka_client_new(config, RD_KAFKA_PRODUCER, settings, error);
    if (!client)
        return nullptr;
    KafkaProducer *producer = g_new(KafkaProducer, 1);
    *producer = (KafkaProducer){.client = client,
                                .events = rd_kafka_queue_get_main(client),
                                .size_limit = size_limit,
                                .reference_count = 1,
                                .topics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_topic),
                                .batches = g_hash_table_new(nullptr, nullptr)};
    pthread_mutex_init(&producer->mutex, nullptr);
    clock_init_condition(&producer->changed);
    producer->event_thread = thread_start("kafka-events", run_event_loop, producer);
    return producer;
}

KafkaProducer *kafka_producer_new(const Config *config, GError **error) {
    rd_kafka_conf_t *settings = kafka_settings_new(config, RD_KAFKA_PRODUCER, error);
    return settings ? create_producer(config, settings, error) : nullptr;
}

KafkaProducer *kafka_producer_new_for_topic(const Config *config, const char *topic, bool is_transactional,
                                            GError **error) {
    rd_kafka_conf_t *settings = kafka_settings_new(config, RD_KAFKA_PRODUCER, error);
    if (!settings)
        return nullptr;
    g_autofree char *transactional_id = g_strconcat(TRANSACTIONAL_ID_PREFIX, topic, nullptr);
    if (is_transactional)
        kafka_set_property(settings, "transactional.id", transactional_id);
    /* The configured limits are those of the datasets' topics. */
    if (g_str_equal(topic, config->feed.control_topic)) {
        kafka_set_property(settings, "message.max.bytes", "1000000");
        kafka_set_property(settings, "queue.buffering.max.kbytes", "65536");
    }
    return create_producer(config, settings, error);
}

rd_kafka_t *kafka_producer_get_client(KafkaProducer *producer) {
    return producer->client;
}

void kafka_producer_unref(KafkaProducer *producer) {
    if (--producer->reference_count)
        return;
    rd_kafka_queue_yield(producer->events);
    pthread_join(producer->event_thread, nullptr);
    rd_kafka_purge(producer->client, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    for (rd_kafka_event_t *event = rd_kafka_queue_poll(producer->events, 0); event;
         event = rd_kafka_queue_poll(producer->events, 0))
        rd_kafka_event_destroy(event);
    g_hash_table_unref(producer->topics);
    g_hash_table_unref(producer->batches);
    rd_kafka_queue_destroy(producer->events);
    rd_kafka_destroy(producer->client);
    pthread_cond_destroy(&producer->changed);
    pthread_mutex_destroy(&producer->mutex);
    g_free(producer->fatal_error);
    g_free(producer);
}

void kafka_producer_track_offsets(KafkaProducer *producer, OffsetTracker *own_offsets) {
    SCOPED_LOCK(&producer->mutex);
    producer->own_offsets = own_offsets;
}

bool kafka_producer_needs_replacement(KafkaProducer *producer) {
    SCOPED_LOCK(&producer->mutex);
    return producer->fatal_error != nullptr;
}

KafkaBatch *kafka_batch_new(KafkaProducer *producer, const char *topic, CancelToken *cancel) {
    SCOPED_LOCK(&producer->mutex);
    producer->reference_count++;
    KafkaBatch *batch = g_new(KafkaBatch, 1);
    *batch = (KafkaBatch){.producer = producer,
                          .topic = g_hash_table_lookup(producer->topics, topic),
                          .cancel = cancel,
                          .id = ++producer->last_batch_id};
    g_hash_table_insert(producer->batches, GUINT_TO_POINTER(batch->id), batch);
    if (batch->topic)
        return batch;
    rd_kafka_topic_t *handle = rd_kafka_topic_new(producer->client, topic, nullptr);
    if (!handle) {
        batch->failure = RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION;
        return batch;
    }
    batch->topic = g_new(ProducerTopic, 1);
    *batch->topic =
        (ProducerTopic){.handle = handle, .size_limit = producer->size_limit, .window_size = SIZE_MAX};
    g_hash_table_insert(producer->topics, g_strdup(topic), batch->topic);
    return batch;
}

void kafka_batch_free(KafkaBatch *batch) {
    {
        SCOPED_LOCK(&batch->producer->mutex);
        set_unacknowledged_count(batch, 0);
        g_hash_table_remove(batch->producer->batches, GUINT_TO_POINTER(batch->id));
    }
    kafka_producer_unref(batch->producer);
    g_queue_clear_full(&batch->rejections, g_free);
    g_free(batch);
}

size_t kafka_batch_get_size_limit(const KafkaBatch *batch) {
    return batch->topic ? batch->topic->size_limit : SIZE_MAX;
}

/* check_batch, wait_for_change and wait_for_capacity require the producer's mutex. */
static bool check_batch(const KafkaBatch *batch, GError **error) {
    KafkaProducer *producer = batch->producer;
    if (producer->fatal_error)
        return fail_with_code(error, ERROR_UNAVAILABLE, "the Kafka producer failed and is replaced: %s",
                              producer->fatal_error);
    /* A fatal error is reported only once the caller's next attempt would get a new producer. */
    if (!batch->failure || (batch->topic && rd_kafka_fatal_error(producer->client, nullptr, 0)))
        return true;
    /* A refused permission may be granted at any time, so the keys stay pending as in an outage. */
    g_autoptr(GError) cause = nullptr;
    (void)kafka_fail_topic(&cause, batch->failure, "deliver to", "Write",
                           batch->topic ? rd_kafka_topic_name(batch->topic->handle) : "...");
    return fail_with_code(error, ERROR_UNAVAILABLE, "%s", cause->message);
}

static bool wait_for_change(const KafkaBatch *batch, GError **error) {
    KafkaProducer *producer = batch->producer;
    if (!cancel_check(batch->cancel, error))
        return false;
    clock_wait_until(&producer->changed, &producer->mutex, clock_get_monotonic() + CANCEL_CHECK_INTERVAL);
    return check_batch(batch, error);
}

static bool wait_for_capacity(const KafkaBatch *batch, GError **error) {
    batch->producer->capacity_waiter_count++;
    bool succeeded = wait_for_change(batch, error);
    batch->producer->capacity_waiter_count--;
    return succeeded;
}

static bool has_capacity(const ProducerTopic *topic, size_t size, bool exclusive) {
    if (!exclusive && topic->exclusive_waiter_count)
        return false;
    return !topic->in_flight_size ||
           (!exclusive && !topic->exclusive && topic->in_flight_size + size <= topic->window_size);
}

static bool reserve_capacity(KafkaBatch *batch, size_t size, bool exclusive, GError **error) {
    SCOPED_LOCK(&batch->producer->mutex);
    if (!check_batch(batch, error))
        return false;
    ProducerTopic *topic = batch->topic;
    bool succeeded = true;
    topic->exclusive_waiter_count += exclusive;
    while (succeeded && !has_capacity(topic, size, exclusive))
        succeeded = wait_for_capacity(batch, error);
    topic->exclusive_waiter_count -= exclusive;
    if (succeeded) {
        topic->exclusive = exclusive;
        topic->in_flight_size += size;
        set_unacknowledged_count(batch, batch->unacknowledged_count + 1);
    }
    return succeeded;
}

bool kafka_batch_add(KafkaBatch *batch, uint32_t record_index, const KafkaRecord *record, bool exclusive,
                     GError **error) {
    size_t size = kafka_record_get_size(record);
    void *tag = (void *)((uintptr_t)batch->id << 32 | record_index);
    while (reserve_capacity(batch, size, exclusive, error)) {
        rd_kafka_resp_err_t code =
            kafka_record_produce(batch->producer->client, batch->topic->handle, record, tag);
        if (!code)
            return true;
        SCOPED_LOCK(&batch->producer->mutex);
        batch->topic->in_flight_size -= size;
        set_unacknowledged_count(batch, batch->unacknowledged_count - 1);
        if (is_size_error(code)) {
            add_rejection(batch, record_index, record, code, true);
            return true;
        }
        if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL)
            batch->failure = code;
        if (!wait_for_capacity(batch, error))
            return false;
    }
    return false;
}

bool kafka_batch_wait(KafkaBatch *batch, GError **error) {
    SCOPED_LOCK(&batch->producer->mutex);
    bool succeeded = check_batch(batch, error);
    while (succeeded && (batch->unacknowledged_count || batch->failure))
        succeeded = wait_for_change(batch, error);
    return succeeded;
}

KafkaRejection *kafka_batch_pop_rejection(KafkaBatch *batch) {
    SCOPED_LOCK(&batch->producer->mutex);
    return g_queue_pop_tail(&batch->rejections);
}
