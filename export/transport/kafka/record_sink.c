#include "export/transport/kafka/record_sink.h"

#include "export/transport/kafka/transaction.h"

constexpr size_t MAX_BUFFERED_SIZE = 32 * MIB;

static size_t get_batch_size_limit(void *batch) {
    return kafka_batch_get_size_limit(batch);
}

static bool add_to_batch(void *batch, uint32_t record_index, const KafkaRecord *record, bool exclusive,
                         GError **error) {
    return kafka_batch_add(batch, record_index, record, exclusive, error);
}

static bool wait_for_batch(void *batch, GError **error) {
    return kafka_batch_wait(batch, error);
}

static KafkaRejection *pop_batch_rejection(void *batch) {
    return kafka_batch_pop_rejection(batch);
}

static void free_batch(void *batch) {
    kafka_batch_free(batch);
}

RecordSink record_sink_new(KafkaProducer *producer, const char *topic, CancelToken *cancel) {
    static const RecordSinkOperations operations = {.get_size_limit = get_batch_size_limit,
                                                    .add = add_to_batch,
                                                    .wait = wait_for_batch,
                                                    .pop_rejection = pop_batch_rejection,
                                                    .free = free_batch};
    return (RecordSink){&operations, kafka_batch_new(producer, topic, cancel)};
}

typedef struct {
    FencedWriter *writer;
    CancelToken *cancel;
    size_t size_limit, buffered_size;
    GPtrArray *records; /* of KafkaRejection, which is a record that owns its bytes */
    GQueue rejections;
} RecordBuffer;

static size_t get_buffer_size_limit(void *batch) {
    const RecordBuffer *buffer = batch;
    return buffer->size_limit;
}

static bool flush_buffer(void *batch, GError **error) {
    RecordBuffer *buffer = batch;
    if (!buffer->records->len)
        return true;
    KafkaTransaction transaction = {.records = (KafkaRejection *const *)buffer->records->pdata,
                                    .record_count = buffer->records->len,
                                    .rejections = &buffer->rejections,
                                    .cancel = buffer->cancel};
    bool is_committed = fenced_writer_commit(buffer->writer, &transaction, error);
    g_ptr_array_set_size(buffer->records, 0);
    buffer->buffered_size = 0;
    buffer->size_limit = fenced_writer_get_size_limit(buffer->writer);
    return is_committed;
}

/* A transaction finds the cause of a rejection itself, so no record needs to be exclusive. */
static bool add_to_buffer(void *batch, uint32_t record_index, const KafkaRecord *record, bool,
                          GError **error) {
    RecordBuffer *buffer = batch;
    g_ptr_array_add(buffer->records,
                    kafka_rejection_new(record_index, record, RD_KAFKA_RESP_ERR_NO_ERROR, false));
    buffer->buffered_size += record->message.document.size;
    return buffer->buffered_size < MAX_BUFFERED_SIZE || flush_buffer(buffer, error);
}

static KafkaRejection *pop_buffer_rejection(void *batch) {
    RecordBuffer *buffer = batch;
    return g_queue_pop_tail(&buffer->rejections);
}

static void free_buffer(void *batch) {
    RecordBuffer *buffer = batch;
    g_ptr_array_unref(buffer->records);
    g_queue_clear_full(&buffer->rejections, g_free);
    g_free(buffer);
}

static bool replicate_ref(void *batch, const Checksum *sha256, Bytes document, GError **error) {
    const RecordBuffer *buffer = batch;
    return fenced_writer_replicate_ref(buffer->writer, sha256, document, buffer->cancel, error);
}

RecordSink record_sink_new_fenced(FencedWriter *writer, CancelToken *cancel) {
    static const RecordSinkOperations operations = {.get_size_limit = get_buffer_size_limit,
                                                    .add = add_to_buffer,
                                                    .wait = flush_buffer,
                                                    .pop_rejection = pop_buffer_rejection,
                                                    .free = free_buffer,
                                                    .replicate_ref = replicate_ref};
    RecordBuffer *buffer = g_new(RecordBuffer, 1);
    *buffer = (RecordBuffer){.writer = writer,
                             .cancel = cancel,
                             .size_limit = fenced_writer_get_size_limit(writer),
                             .records = g_ptr_array_new_with_free_func(g_free)};
    return (RecordSink){&operations, buffer};
}
