#include <sys/stat.h>
#include <utime.h>

#include "base/clock.h"
#include "export/transport/feed_reader.h"
#include "export/transport/kafka/offsets.h"
#include "export/transport/kafka/topic_watcher.h"
#include "export/transport/message/refs.h"
#include "tests/export/transport/transport_fixture.h"

#define TOO_LARGE RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE

static int64_t count_messages(const TransportFixture *fixture) {
    g_autoptr(json_t) position =
        transport_get_end_position(fixture->config, fixture->dataset, nullptr, nullptr);
    g_autoptr(Offsets) end_offsets = kafka_offsets_from_position("video", position);
    int64_t message_count = 0;
    for (int i = 0; end_offsets && i < end_offsets->cnt; i++)
        message_count += end_offsets->elems[i].offset;
    return end_offsets && end_offsets->cnt == PARTITION_COUNT ? message_count : -1;
}

/* Maps each key to "PARTITION HEADERS VALUE" of its last message. Does not use rowfold's reader. */
static GHashTable *read_topic(const TransportFixture *fixture) {
    rd_kafka_conf_t *settings = rd_kafka_conf_new();
    kafka_set_property(settings, "bootstrap.servers", rd_kafka_mock_cluster_bootstraps(fixture->cluster));
    kafka_set_property(settings, "group.id", "test");
    kafka_set_property(settings, "fetch.wait.max.ms", "5");
    rd_kafka_t *client = rd_kafka_new(RD_KAFKA_CONSUMER, settings, nullptr, 0);
    g_autoptr(Offsets) start_offsets = rd_kafka_topic_partition_list_new(0);
    kafka_offsets_extend(start_offsets, "video", PARTITION_COUNT, 0);
    rd_kafka_assign(client, start_offsets);
    GHashTable *records = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (int64_t remaining_count = count_messages(fixture); remaining_count > 0; remaining_count--) {
        rd_kafka_message_t *kafka_message = rd_kafka_consumer_poll(client, 30'000);
        if (!kafka_message)
            break;
        GString *text = g_string_new(nullptr);
        g_string_printf(text, "%d ", kafka_message->partition);
        rd_kafka_headers_t *headers;
        rd_kafka_message_headers(kafka_message, &headers);
        const char *name;
        const void *value;
        for (size_t i = 0, size; !rd_kafka_header_get_all(headers, i, &name, &value, &size); i++)
            g_string_append_printf(text, "%s=%s ", name, (const char *)value);
        g_string_append_len(text, kafka_message->payload ? kafka_message->payload : "NULL",
                            kafka_message->payload ? (gssize)kafka_message->len : -1);
        g_hash_table_insert(records, g_strndup(kafka_message->key, kafka_message->key_len),
                            g_string_free(text, false));
        rd_kafka_message_destroy(kafka_message);
    }
    rd_kafka_destroy(client);
    return records;
}

static const char *get_record_text(GHashTable *records, const char *key) {
    const char *text = g_hash_table_lookup(records, key);
    return text ? text + 2 : "missing";
}

static Delivery *deliver_document(const TransportFixture *fixture, const char *key, size_t size) {
    g_autofree char *document = transport_fixture_make_document(size);
    Delivery *delivery = delivery_new(fixture->transport, fixture->dataset, nullptr);
    CU_ASSERT(delivery_send(delivery,
                            &(Message){.key = bytes_from_string(key),
                                       .document = bytes_from_string(document),
                                       .version = 1,
                                       .cause = CAUSE_CHANGE},
                            nullptr));
    CU_ASSERT(delivery_finish(delivery, nullptr));
    return delivery;
}

static bool is_delivered_as_ref(const TransportFixture *fixture, const char *key, size_t size) {
    g_autoptr(Delivery) delivery = deliver_document(fixture, key, size);
    CU_ASSERT_PTR_NULL(delivery_get_result(delivery, 0).failure);
    return delivery_get_result(delivery, 0).ref != nullptr;
}

TEST(partitioning_matches_java_clients) {
    /* The hashes are from Kafka's Utils.murmur2. */
    static const struct {
        const char *key;
        int32_t hash;
    } cases[] = {{"21", -973932308},
                 {"foobar", -790332482},
                 {"a-little-bit-long-string", -985981536},
                 {"abc", 479470107},
                 {"", 275646681}};
    g_auto(TransportFixture) fixture = transport_fixture_open_kafka("");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        CU_ASSERT_FALSE(is_delivered_as_ref(&fixture, cases[i].key, 2));
    g_autoptr(GHashTable) records = read_topic(&fixture);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const char *text = g_hash_table_lookup(records, cases[i].key);
        CU_ASSERT(text && text[0] - '0' == (cases[i].hash & INT32_MAX) % PARTITION_COUNT);
    }
}

TEST(headers_contain_metadata_and_delete_is_tombstone) {
    g_auto(TransportFixture) fixture =
        transport_fixture_open_kafka(", group.id: consumers-only, fetch.min.bytes: 1");
    g_autoptr(Delivery) delivery = delivery_new(fixture.transport, fixture.dataset, nullptr);
    REQUIRE(delivery_send(
        delivery,
        &(Message){.key = BYTES("a"), .document = BYTES("{}"), .version = INT64_MAX, .cause = CAUSE_RESEND},
        nullptr));
    REQUIRE(delivery_send(delivery,
                          &(Message){.key = BYTES("b"), .document = {}, .version = 7, .cause = CAUSE_SWEEP},
                          nullptr));
    REQUIRE(delivery_finish(delivery, nullptr));
    g_autoptr(GHashTable) records = read_topic(&fixture);
    ASSERT_BYTES(bytes_from_string(get_record_text(records, "a")),
                 "op=upsert cause=resend version=9223372036854775807 {}");
    ASSERT_BYTES(bytes_from_string(get_record_text(records, "b")), "op=delete cause=sweep version=7 NULL");
}

static bool append_key_and_term(void *text, const TopicRecord *record, GError **) {
    const Message *message = &record->message;
    buffer_printf(text, "%.*s:%.*s;", BYTES_PRINTF_ARGS(message->key), BYTES_PRINTF_ARGS(message->term));
    return true;
}

TEST(watcher_visits_only_messages_of_other_producers) {
    g_autoptr(OffsetTracker) own_offsets = offset_tracker_new();
    g_autoptr(OffsetTracker) other_offsets = offset_tracker_new();
    g_auto(TransportFixture) fixture = transport_fixture_open_kafka("");
    g_autoptr(Transport) other_transport = transport_open(fixture.config, nullptr);
    TransportFixture other_host = {.dataset = fixture.dataset, .transport = other_transport};
    transport_set_term(fixture.transport, "own", own_offsets);
    transport_set_term(other_transport, "other", other_offsets);
    g_autoptr(json_t) start_position =
        transport_get_end_position(fixture.config, fixture.dataset, nullptr, nullptr);
    REQUIRE(transport_fixture_publish(&fixture, 0, 100, nullptr, nullptr));
    REQUIRE(transport_fixture_publish(&other_host, 5, 7, nullptr, nullptr));
    REQUIRE(transport_fixture_publish(&fixture, 0, 100, nullptr, nullptr));

    g_autoptr(TopicWatcher) watcher = topic_watcher_new(fixture.config, nullptr);
    g_auto(Buffer) text = {};
    TopicScan scan = {.topic = "video", .visit = append_key_and_term, .context = &text};
    g_autoptr(json_t) end_position =
        topic_watcher_read_gaps(watcher, &scan, start_position, own_offsets, nullptr);
    REQUIRE(end_position != nullptr);
    const char *visited = buffer_get_string(&text);
    CU_ASSERT(g_str_equal(visited, "5:other;6:;") || g_str_equal(visited, "6:;5:other;"));

    text.size = 0;
    REQUIRE(transport_fixture_publish(&other_host, 8, 9, nullptr, nullptr));
    g_autoptr(json_t) next_end_position =
        topic_watcher_read_gaps(watcher, &scan, end_position, own_offsets, nullptr);
    ASSERT_BYTES(buffer_get_bytes(&text), "8:other;");
}

static void produce_to_partition(const TransportFixture *fixture, int partition, const char *key,
                                 const char *version) {
    rd_kafka_t *client = rd_kafka_new(
        RD_KAFKA_PRODUCER, kafka_settings_new(fixture->config, RD_KAFKA_PRODUCER, nullptr), nullptr, 0);
    CU_ASSERT_FALSE(rd_kafka_producev(client, RD_KAFKA_V_TOPIC("video"), RD_KAFKA_V_PARTITION(partition),
                                      RD_KAFKA_V_KEY(key, strlen(key)), RD_KAFKA_V_HEADER("op", "delete", -1),
                                      RD_KAFKA_V_HEADER("cause", "change", -1),
                                      RD_KAFKA_V_HEADER("version", version, -1), RD_KAFKA_V_END));
    CU_ASSERT_FALSE(rd_kafka_flush(client, 30'000));
    rd_kafka_destroy(client);
}

typedef struct {
    const TransportFixture *fixture;
    CancelToken *cancel;
    Buffer keys;
} ReorderedRead;

/* After the first message, another partition gets an older one for its key, and then the last message. */
static bool consume_and_reorder(void *context, const Message *message, GError **) {
    ReorderedRead *read = context;
    if (!read->keys.size) {
        produce_to_partition(read->fixture, 0, "abc", "3");
        produce_to_partition(read->fixture, 0, "last", "4");
    }
    buffer_printf(&read->keys, "%.*s;", BYTES_PRINTF_ARGS(message->key));
    if (message->version == 4)
        cancel_request(read->cancel);
    return true;
}

static bool skip_flush(void *, const json_t *, GError **) {
    return true;
}

TEST(reader_skips_a_message_that_was_superseded_before_any_key_had_moved) {
    g_auto(TransportFixture) fixture = transport_fixture_open_kafka("");
    produce_to_partition(&fixture, 479470107 % PARTITION_COUNT, "abc", "5"); /* the key's murmur2 hash */
    ReorderedRead read = {.fixture = &fixture, .cancel = cancel_new(nullptr)};
    FeedReadRequest request = {.config = fixture.config,
                               .dataset = fixture.dataset,
                               .cancel = read.cancel,
                               .consume = consume_and_reorder,
                               .flush = skip_flush,
                               .context = &read};
    CU_ASSERT_FALSE(feed_read(&request, nullptr));
    ASSERT_BYTES(buffer_get_bytes(&read.keys), "abc;last;");
    buffer_clear(&read.keys);
    cancel_free(read.cancel);
}

TEST(invalid_property_error_has_location_and_omits_value) {
    static const char *const cases[][2] = {
        {"acks: 0", "acks"},
        {"request.required.acks: 1", "request.required.acks"},
        {"enable.idempotence: false", "enable.idempotence"},
        {"transactional.id: hunter2", "transactional.id"},
        {"partitioner: random", "partitioner"},
        {"security.protocol: hunter2", "security.protocol"},
        {"sasl.pasword: hunter2", "did you mean `sasl.password`"},
        {"max.in.flight: 9", "max.in.flight"},
        {"security.protocol: sasl_plaintext, sasl.mechanism: hunter2", "mechanism"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *yaml = g_strdup_printf("kafka: {%s, bootstrap.servers: ' '}", cases[i][0]);
        g_autoptr(Config) config = transport_fixture_load_config(yaml);
        g_autoptr(GError) error = nullptr;
        g_autoptr(Transport) transport = transport_open(config, &error);
        REQUIRE(error_has_code(error, ERROR_USAGE));
        CU_ASSERT(strstr(error->message, "rowfold.yaml:3") && strstr(error->message, cases[i][1]));
        CU_ASSERT_PTR_NULL(strstr(error->message, "hunter2"));
    }
}

TEST(document_over_the_limit_is_stored_and_sent_as_a_ref) {
    g_auto(TransportFixture) fixture = transport_fixture_open_kafka(", message.max.bytes: 10000");
    CU_ASSERT_FALSE(is_delivered_as_ref(&fixture, "fits", 9800));
    g_autoptr(Delivery) delivery = deliver_document(&fixture, "large", 9990);
    const Checksum *ref = delivery_get_result(delivery, 0).ref;
    REQUIRE(ref);
    g_autofree char *path = refs_get_path(fixture.config, ref->text);
    Checksum stored_sha256;
    CU_ASSERT(sha256_hash_file(path, &stored_sha256, nullptr) && g_str_equal(stored_sha256.text, ref->text));
    g_autoptr(GHashTable) records = read_topic(&fixture);
    g_autofree char *expected =
        g_strdup_printf("op=ref cause=change version=1 {\"_ref\":{\"url\":"
                        "\"http://127.0.0.1:8460/refs/%s\",\"bytes\":9990,\"sha256\":\"%s\"}}",
                        ref->text, ref->text);
    ASSERT_BYTES(bytes_from_string(get_record_text(records, "large")), expected);

    struct stat status;
    utime(path, &(struct utimbuf){1, 1});
    CU_ASSERT(is_delivered_as_ref(&fixture, "same", 9990) && stat(path, &status) == 0 && status.st_mtime > 1);
    CU_ASSERT_PTR_NULL(refs_get_path(fixture.config, "../rowfold.yaml"));
}

TEST(broker_size_rejection_lowers_size_limit) {
    g_auto(TransportFixture) fixture = transport_fixture_open_kafka("");
    rd_kafka_mock_push_request_errors(fixture.cluster, PRODUCE_API_KEY, 1, TOO_LARGE);
    CU_ASSERT(is_delivered_as_ref(&fixture, "a", 500000));
    CU_ASSERT(is_delivered_as_ref(&fixture, "b", 500001));
    CU_ASSERT_FALSE(is_delivered_as_ref(&fixture, "c", 400000));
    CU_ASSERT_EQUAL(count_messages(&fixture), 3);
}

TEST(small_messages_of_rejected_request_are_resent_unchanged) {
    g_auto(TransportFixture) fixture = transport_fixture_open_kafka(", linger.ms: 20");
    /* Records accumulate while the broker is down, so each request contains several. */
    rd_kafka_mock_broker_set_down(fixture.cluster, BROKER_ID);
    rd_kafka_mock_push_request_errors(fixture.cluster, PRODUCE_API_KEY, 1, TOO_LARGE);
    g_autoptr(Delivery) delivery = delivery_new(fixture.transport, fixture.dataset, nullptr);
    for (char key[2] = "0"; *key < '0' + 70; ++*key)
        REQUIRE(delivery_send(
            delivery,
            &(Message){
                .key = bytes_from_string(key), .document = BYTES("{}"), .version = 5, .cause = CAUSE_SWEEP},
            nullptr));
    rd_kafka_mock_broker_set_up(fixture.cluster, BROKER_ID);
    REQUIRE(delivery_finish(delivery, nullptr));
    g_autoptr(GHashTable) records = read_topic(&fixture);
    for (char key[2] = "0"; *key < '0' + 70; ++*key)
        ASSERT_BYTES(bytes_from_string(get_record_text(records, key)), "op=upsert cause=sweep version=5 {}");
    CU_ASSERT_EQUAL(count_messages(&fixture), 70);
}

TEST(rejected_ref_fails_only_its_own_message) {
    g_auto(TransportFixture) fixture = transport_fixture_open_kafka("");
    rd_kafka_mock_push_request_errors(fixture.cluster, PRODUCE_API_KEY, 2, TOO_LARGE, TOO_LARGE);
    g_autoptr(Delivery) delivery = deliver_document(&fixture, "a", 500000);
    DeliveryResult result = delivery_get_result(delivery, 0);
    CU_ASSERT(!result.ref && result.failure && strstr(result.failure, "even as a ref"));
    CU_ASSERT_FALSE(is_delivered_as_ref(&fixture, "b", 100));
    CU_ASSERT_EQUAL(count_messages(&fixture), 1);
}

TEST(fatal_error_fails_delivery_and_replaces_producer) {
    g_auto(TransportFixture) fixture = transport_fixture_open_kafka("");
    rd_kafka_mock_push_request_errors(fixture.cluster, PRODUCE_API_KEY, 1,
                                      RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER);
    g_autoptr(GError) error = nullptr;
    CU_ASSERT_FALSE(transport_fixture_publish(&fixture, 0, 100, nullptr, &error));
    CU_ASSERT(error_has_code(error, ERROR_UNAVAILABLE) && strstr(error->message, "replaced"));
    CU_ASSERT(transport_fixture_publish(&fixture, 0, 100, nullptr, nullptr));
}

static void *cancel_after_delay(void *cancel) {
    cancel_sleep(nullptr, 300 * MILLISECOND);
    cancel_request(cancel);
    return nullptr;
}

TEST(full_queue_blocks_until_canceled) {
    g_auto(TransportFixture) fixture = transport_fixture_open_kafka(", queue.buffering.max.messages: 10");
    rd_kafka_mock_broker_set_down(fixture.cluster, BROKER_ID);
    g_autoptr(CancelToken) cancel = cancel_new(nullptr);
    g_autoptr(GError) error = nullptr;
    pthread_t thread;
    pthread_create(&thread, nullptr, cancel_after_delay, cancel);
    CU_ASSERT(!transport_fixture_publish(&fixture, 0, 100, cancel, &error) &&
              error_has_code(error, ERROR_CANCELLED));
    pthread_join(thread, nullptr);
    rd_kafka_mock_broker_set_up(fixture.cluster, BROKER_ID);
    CU_ASSERT(transport_fixture_publish(&fixture, 0, 100, nullptr, nullptr));
    CU_ASSERT_EQUAL(count_messages(&fixture), 110);
}

static void *publish_4000_messages(void *fixture) {
    return GINT_TO_POINTER(transport_fixture_publish(fixture, 0, 4000, nullptr, nullptr));
}

TEST(outage_blocks_deliveries_and_fails_end_position_query) {
    g_auto(TransportFixture) fixture = transport_fixture_open_kafka(", queue.buffering.max.messages: 5000");
    REQUIRE(transport_fixture_publish(&fixture, 0, 1, nullptr, nullptr));
    rd_kafka_mock_broker_set_down(fixture.cluster, BROKER_ID);
    pthread_t threads[3];
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        pthread_create(&threads[i], nullptr, publish_4000_messages, &fixture);
    g_autoptr(GError) error = nullptr;
    CU_ASSERT(!transport_get_end_position(fixture.config, fixture.dataset, nullptr, &error) &&
              error_has_code(error, ERROR_UNAVAILABLE));
    cancel_sleep(nullptr, SECOND / 2);
    rd_kafka_mock_broker_set_up(fixture.cluster, BROKER_ID);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++) {
        void *delivered;
        pthread_join(threads[i], &delivered);
        CU_ASSERT_PTR_NOT_NULL(delivered);
    }
    CU_ASSERT_EQUAL(count_messages(&fixture), 12001);
}
