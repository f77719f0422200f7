#include "export/transport/kafka/fenced_writer.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/lock.h"
#include "export/transport/kafka/transaction.h"

constexpr int64_t FENCE_TIMEOUT = 10 * SECOND;
constexpr int64_t CANCEL_CHECK_INTERVAL = 50 * MILLISECOND;

struct FencedWriter {
    const Config *config;
    const char *topic;
    RefReplicator ref_replicator;
    KafkaProducer *producer; /* used by the thread that is first in `waiters` */

    pthread_mutex_t mutex; /* guards the members below */
    pthread_cond_t changed;
    GQueue waiters; /* served in order, so that consecutive large transactions delay no other for long */
    GError *disabled_reason;
    int64_t version_floor;
    size_t size_limit;
};

FencedWriter *fenced_writer_new(const Config *config, const char *topic, RefReplicator ref_replicator) {
    FencedWriter *writer = g_new(FencedWriter, 1);
    *writer = (FencedWriter){.config = config,
                             .topic = topic,
                             .ref_replicator = ref_replicator,
                             .mutex = PTHREAD_MUTEX_INITIALIZER,
                             .size_limit = SIZE_MAX};
    clock_init_condition(&writer->changed);
    error_set(&writer->disabled_reason, ERROR_UNAVAILABLE, "the Kafka topic `%s` is still being taken over",
              topic);
    return writer;
}

void fenced_writer_free(FencedWriter *writer) {
    g_clear_pointer(&writer->producer, kafka_producer_unref);
    g_clear_error(&writer->disabled_reason);
    pthread_cond_destroy(&writer->changed);
    g_free(writer);
}

/* On success the caller has exclusive use of the producer until release_producer. */
static bool acquire_producer(FencedWriter *writer, CancelToken *cancel, GError **error) {
    SCOPED_LOCK(&writer->mutex);
    g_queue_push_tail(&writer->waiters, nullptr);
    GList *waiter = writer->waiters.tail;
    while (writer->waiters.head != waiter) {
        if (!cancel_check(cancel, error)) {
            g_queue_delete_link(&writer->waiters, waiter);
            return false;
        }
        clock_wait_until(&writer->changed, &writer->mutex, clock_get_monotonic() + CANCEL_CHECK_INTERVAL);
    }
    return true;
}

static void release_producer(FencedWriter *writer) {
    SCOPED_LOCK(&writer->mutex);
    if (writer->producer) {
        KafkaBatch *batch = kafka_batch_new(writer->producer, writer->topic, nullptr);
        writer->size_limit = kafka_batch_get_size_limit(batch);
        kafka_batch_free(batch);
    }
    g_queue_pop_head(&writer->waiters);
    pthread_cond_broadcast(&writer->changed);
}

bool fenced_writer_fence(FencedWriter *writer, CancelToken *cancel, GError **error) {
    g_assert(!fenced_writer_is_enabled(writer));
    if (!acquire_producer(writer, cancel, error))
        return false;
    g_clear_pointer(&writer->producer, kafka_producer_unref);
    writer->producer = kafka_producer_new_for_topic(writer->config, writer->topic, true, error);
    bool is_fenced = writer->producer &&
                     kafka_transaction_init(writer->producer, writer->topic, FENCE_TIMEOUT, cancel, error);
    release_producer(writer);
    return is_fenced;
}

void fenced_writer_enable(FencedWriter *writer, int64_t version_floor) {
    SCOPED_LOCK(&writer->mutex);
    g_clear_error(&writer->disabled_reason);
    writer->version_floor = version_floor;
}

void fenced_writer_disable(FencedWriter *writer, const GError *cause) {
    SCOPED_LOCK(&writer->mutex);
    g_clear_error(&writer->disabled_reason);
    writer->disabled_reason = g_error_copy(cause);
}

bool fenced_writer_is_enabled(FencedWriter *writer) {
    SCOPED_LOCK(&writer->mutex);
    return !writer->disabled_reason;
}

size_t fenced_writer_get_size_limit(FencedWriter *writer) {
    SCOPED_LOCK(&writer->mutex);
    return writer->size_limit;
}

/* A batch can reserve its version before the floor is known. */
static bool check_enabled(FencedWriter *writer, int64_t version, GError **error) {
    SCOPED_LOCK(&writer->mutex);
    if (writer->disabled_reason) {
        g_propagate_error(error, g_error_copy(writer->disabled_reason));
        return false;
    }
    if (version > writer->version_floor)
        return true;
    return fail_with_code(error, ERROR_UNAVAILABLE,
                          "the batch for the Kafka topic `%s` predates the takeover: its version is %" PRId64
                          ", expected more than %" PRId64,
                          writer->topic, version, writer->version_floor);
}

bool fenced_writer_commit(FencedWriter *writer, const KafkaTransaction *transaction, GError **error) {
    int64_t version = transaction->records[0]->record.message.version;
    /* The first check avoids waiting for a thread in fenced_writer_fence. */
    if (!check_enabled(writer, version, error) || !acquire_producer(writer, transaction->cancel, error))
        return false;
    g_autoptr(GError) local_error = nullptr;
    bool is_producer_usable = true;
    bool is_committed = check_enabled(writer, version, &local_error) &&
                        kafka_transaction_commit(writer->producer, writer->topic, transaction,
                                                 &is_producer_usable, &local_error);
    if (!is_producer_usable)
        fenced_writer_disable(writer, local_error);
    release_producer(writer);
    return is_committed || fail_with_cause(error, &local_error);
}

bool fenced_writer_send(FencedWriter *writer, const Message *message, CancelToken *cancel, GError **error) {
    g_autofree KafkaRejection *record =
        kafka_rejection_new(0, &(KafkaRecord){.message = *message}, RD_KAFKA_RESP_ERR_NO_ERROR, false);
    GQueue rejections = {};
    KafkaTransaction transaction = {
        .records = &record, .record_count = 1, .rejections = &rejections, .cancel = cancel};
    if (!fenced_writer_commit(writer, &transaction, error))
        return false;
    g_autofree KafkaRejection *rejection = g_queue_pop_head(&rejections);
    if (rejection)
        return fail_with_code(error, ERROR_FAILED, "the Kafka topic `%s` rejected a record of %zu bytes: %s",
                              writer->topic, message->document.size, rd_kafka_err2str(rejection->code));
    return true;
}

bool fenced_writer_replicate_ref(FencedWriter *writer, const Checksum *sha256, Bytes document,
                                 CancelToken *cancel, GError **error) {
    return writer->ref_replicator.replicate(writer->ref_replicator.context, sha256, document, cancel, error);
}
