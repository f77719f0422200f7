#include "export/transport/kafka/transaction.h"

#include "base/clock.h"
#include "export/transport/kafka/errors.h"

/* librdkafka resumes an operation that timed out, so this only bounds the delay of a cancellation. */
constexpr int CALL_TIMEOUT_MS = 200;
constexpr unsigned MAX_ATTEMPT_COUNT = 3;
constexpr int64_t RETRY_DELAY = 10 * MILLISECOND;

typedef struct {
    KafkaProducer *producer;
    const char *topic;
    CancelToken *cancel;
    int64_t deadline; /* monotonic */
    GQueue *rejections;
    bool is_producer_usable, has_rejection;
} TransactionSender;

bool kafka_transaction_fail(GError **error, const rd_kafka_error_t *cause, const char *operation,
                            const char *topic) {
    rd_kafka_resp_err_t code = rd_kafka_error_code(cause);
    if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        return kafka_fail_topic(error, code, "deliver to", "Write", topic);
    if (code != RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
        return fail_with_code(error, ERROR_UNAVAILABLE, "cannot %s for the Kafka topic `%s`: %s", operation,
                              topic, rd_kafka_error_string(cause));
    g_autofree char *id = g_strconcat(TRANSACTIONAL_ID_PREFIX, topic, nullptr);
    g_autofree char *hint = kafka_format_acl_hint("Write", "--transactional-id", id);
    return fail_with_code(error, ERROR_DENIED, "cannot use the transactional ID `%s`: %s", id, hint);
}

static bool run_operation(const TransactionSender *sender, const char *operation,
                          rd_kafka_error_t *(*call)(rd_kafka_t *client, int timeout_ms), GError **error) {
    do {
        g_autoptr(rd_kafka_error_t) cause =
            call(kafka_producer_get_client(sender->producer), CALL_TIMEOUT_MS);
        if (!cause)
            return true;
        if (!rd_kafka_error_is_retriable(cause) || clock_get_monotonic() > sender->deadline)
            return kafka_transaction_fail(error, cause, operation, sender->topic);
    } while (cancel_sleep(sender->cancel, RETRY_DELAY));
    return cancel_check(sender->cancel, error);
}

bool kafka_transaction_init(KafkaProducer *producer, const char *topic, int64_t timeout, CancelToken *cancel,
                            GError **error) {
    TransactionSender sender = {
        .producer = producer, .topic = topic, .cancel = cancel, .deadline = clock_get_monotonic() + timeout};
    return run_operation(&sender, "initialize transactions", rd_kafka_init_transactions, error);
}

static rd_kafka_error_t *begin_transaction(rd_kafka_t *client, int) {
    return rd_kafka_begin_transaction(client);
}

static bool exceeds_size_limit(const KafkaBatch *batch, const KafkaRecord *record) {
    return record->message.document.data && !record->is_ref &&
           kafka_record_get_size(record) + record->envelope_header_size > kafka_batch_get_size_limit(batch);
}

/* A record over a size limit that an earlier rejection has revealed is added to `rejections` unsent. */
static bool send_records(KafkaBatch *batch, KafkaRejection *const *records, size_t record_count,
                         GQueue *rejections, GError **error) {
    for (size_t i = 0; i < record_count; i++) {
        const KafkaRecord *record = &records[i]->record;
        if (exceeds_size_limit(batch, record))
            g_queue_push_tail(rejections, kafka_rejection_new(records[i]->index, record,
                                                              RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE, true));
        else if (!kafka_batch_add(batch, records[i]->index, record, false, error))
            return false;
    }
    return kafka_batch_wait(batch, error);
}

/* Runs one transaction. If the topic rejects a record, aborts it, sets `*rejection` and returns true. */
static bool run_transaction(TransactionSender *sender, KafkaRejection *const *records, size_t record_count,
                            KafkaRejection **rejection, GError **error) {
    sender->is_producer_usable = false;
    if (!run_operation(sender, "begin a transaction", begin_transaction, error))
        return false;
    KafkaBatch *batch = kafka_batch_new(sender->producer, sender->topic, sender->cancel);
    g_autoptr(GError) send_error = nullptr;
    GQueue oversize_records = {};
    bool is_sent = send_records(batch, records, record_count, &oversize_records, &send_error);
    *rejection = kafka_batch_pop_rejection(batch);
    bool is_committed =
        is_sent && !*rejection &&
        run_operation(sender, "commit a transaction", rd_kafka_commit_transaction, &send_error);
    sender->is_producer_usable =
        is_committed || (!cancel_is_requested(sender->cancel) &&
                         run_operation(sender, "abort a transaction", rd_kafka_abort_transaction,
                                       send_error ? nullptr : &send_error));
    /* The abort waits for every delivery report, and the rejection's may follow those that it caused. */
    if (!*rejection)
        *rejection = kafka_batch_pop_rejection(batch);
    kafka_batch_free(batch);
    while (is_committed && oversize_records.length)
        g_queue_push_tail(sender->rejections, g_queue_pop_head(&oversize_records));
    g_queue_clear_full(&oversize_records, g_free);
    if (is_committed || (*rejection && sender->is_producer_usable))
        return true;
    return cancel_check(sender->cancel, error) && fail_with_cause(error, &send_error);
}

/* A broker rejects an entire request, so the records are bisected until one is rejected alone. */
static bool commit_records(TransactionSender *sender, KafkaRejection *const *records, size_t record_count,
                           GError **error) {
    g_autofree KafkaRejection *rejection = nullptr;
    for (unsigned attempt = 1;; attempt++) {
        g_autoptr(GError) attempt_error = nullptr;
        if (run_transaction(sender, records, record_count, &rejection, &attempt_error))
            break;
        /* A rejection can leave a gap in the sequence numbers, which fails the next transaction. */
        if (!sender->has_rejection || !sender->is_producer_usable || attempt == MAX_ATTEMPT_COUNT)
            return fail_with_cause(error, &attempt_error);
    }
    if (!rejection)
        return true;
    sender->has_rejection = true;
    if (record_count == 1) {
        rejection->is_cause = true;
        g_queue_push_tail(sender->rejections, g_steal_pointer(&rejection));
        return true;
    }
    size_t half_count = record_count / 2;
    return commit_records(sender, records, half_count, error) &&
           commit_records(sender, records + half_count, record_count - half_count, error);
}

bool kafka_transaction_commit(KafkaProducer *producer, const char *topic, const KafkaTransaction *transaction,
                              bool *is_producer_usable, GError **error) {
    TransactionSender sender = {.producer = producer,
                                .topic = topic,
                                .cancel = transaction->cancel,
                                .deadline = INT64_MAX,
                                .rejections = transaction->rejections};
    bool is_committed = commit_records(&sender, transaction->records, transaction->record_count, error);
    *is_producer_usable = sender.is_producer_usable;
    return is_committed;
}
