#include "export/transport/feed_reader.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "base/file.h"
#include "export/transport/file/feed_files.h"
#include "tests/export/transport/transport_fixture.h"

/* The mock cluster requires almost a session timeout to rebalance, and evicts a member whose timeout is below
 * its initial delay of 3 s. */
#define SHORT_SESSIONS ", session.timeout.ms: 4000, heartbeat.interval.ms: 100"

constexpr int POSITION_LOST = -1;
constexpr int READ_FAILED = -2;

typedef struct {
    FeedReadRequest request;
    int64_t flush_delay; /* microseconds that each flush sleeps */
    bool should_fail_flush;
    size_t consumed_count, max_document_size;
    int64_t version_sum;
    atomic_size_t flushed_count;
    ErrorCode error_code;
} CountingReader;

static bool count_message(void *context, const Message *message, GError **) {
    CountingReader *reader = context;
    reader->consumed_count++;
    reader->version_sum += message->version;
    reader->max_document_size = MAX(reader->max_document_size, message->document.size);
    return true;
}

static bool flush_messages(void *context, const json_t *, GError **error) {
    CountingReader *reader = context;
    cancel_sleep(nullptr, reader->flush_delay);
    reader->flushed_count = reader->consumed_count;
    if (reader->should_fail_flush)
        return fail_with_code(error, ERROR_FAILED, "injected flush failure");
    return true;
}

static CountingReader make_reader(const TransportFixture *fixture, FeedReadRequest request) {
    request.config = fixture->config;
    request.dataset = fixture->dataset;
    request.stop_at_end = !request.cancel;
    request.consume = count_message;
    request.flush = flush_messages;
    return (CountingReader){.request = request};
}

static void *read_feed(void *argument) {
    CountingReader *reader = argument;
    reader->request.context = reader;
    g_autoptr(GError) error = nullptr;
    if (feed_read(&reader->request, &error))
        return reader;
    reader->error_code = (ErrorCode)error->code;
    return nullptr;
}

/* Returns the count of flushed messages, POSITION_LOST or READ_FAILED. */
static int count_messages_to_end(const TransportFixture *fixture, FeedReadRequest request) {
    CountingReader reader = make_reader(fixture, request);
    return read_feed(&reader)                         ? (int)reader.flushed_count
           : reader.error_code == ERROR_POSITION_LOST ? POSITION_LOST
                                                      : READ_FAILED;
}

static void wait_until_flushed(const CountingReader *reader, size_t expected_count) {
    for (int64_t deadline = clock_get_monotonic() + MINUTE;
         reader->flushed_count < expected_count && clock_get_monotonic() < deadline;)
        cancel_sleep(nullptr, 5 * MILLISECOND);
}

static void restart_publisher(TransportFixture *fixture) {
    transport_close(fixture->transport);
    fixture->transport = transport_open(fixture->config, nullptr);
}

#define TEST_EACH_TRANSPORT(name)                                                                            \
    static void name(TransportFixture *fixture);                                                             \
    TEST(name##_in_files) {                                                                                  \
        g_auto(TransportFixture) fixture = transport_fixture_open_files("");                                 \
        name(&fixture);                                                                                      \
    }                                                                                                        \
    TEST(name##_in_kafka) {                                                                                  \
        g_auto(TransportFixture) fixture = transport_fixture_open_kafka(SHORT_SESSIONS);                     \
        name(&fixture);                                                                                      \
    }                                                                                                        \
    static void name(TransportFixture *fixture)

TEST_EACH_TRANSPORT(reads_from_the_start_the_end_or_a_position) {
    CU_ASSERT_EQUAL(count_messages_to_end(fixture, (FeedReadRequest){}), 0);
    g_autoptr(json_t) initial_position =
        transport_get_end_position(fixture->config, fixture->dataset, nullptr, nullptr);
    REQUIRE(transport_fixture_publish(fixture, 0, 10, nullptr, nullptr));
    g_autoptr(json_t) middle_position =
        transport_get_end_position(fixture->config, fixture->dataset, nullptr, nullptr);
    g_autoptr(json_t) other_topic_position = json_pack("{ss s{si}}", "topic", "other", "offsets", "0", 5);
    restart_publisher(fixture);
    REQUIRE(transport_fixture_publish(fixture, 10, 30, nullptr, nullptr));
    CU_ASSERT_EQUAL(count_messages_to_end(fixture, (FeedReadRequest){}), 30);
    CU_ASSERT_EQUAL(count_messages_to_end(fixture, (FeedReadRequest){.position = initial_position}), 30);
    CU_ASSERT_EQUAL(count_messages_to_end(fixture, (FeedReadRequest){.position = middle_position}), 20);
    CU_ASSERT_EQUAL(count_messages_to_end(fixture, (FeedReadRequest){.position = other_topic_position}), 30);
    CU_ASSERT_EQUAL(count_messages_to_end(fixture, (FeedReadRequest){.from_end = true}), 0);
}

TEST_EACH_TRANSPORT(group_resumes_after_last_flushed_message) {
    REQUIRE(transport_fixture_publish(fixture, 0, 10, nullptr, nullptr));
    FeedReadRequest request = {.group = "../a group", .from_end = true};
    CU_ASSERT_EQUAL(count_messages_to_end(fixture, request), 0);
    REQUIRE(transport_fixture_publish(fixture, 10, 30, nullptr, nullptr));
    CountingReader failing_reader = make_reader(fixture, request);
    failing_reader.should_fail_flush = true;
    CU_ASSERT_PTR_NULL(read_feed(&failing_reader));
    CU_ASSERT_EQUAL(count_messages_to_end(fixture, request), 20);
    CU_ASSERT_EQUAL(count_messages_to_end(fixture, (FeedReadRequest){.group = request.group}), 0);
}

TEST_EACH_TRANSPORT(readers_in_a_group_share_the_messages) {
    constexpr int MESSAGE_COUNT = 20'000;
    REQUIRE(transport_fixture_publish(fixture, 0, MESSAGE_COUNT, nullptr, nullptr));
    CountingReader first_reader = make_reader(fixture, (FeedReadRequest){.group = "g"}),
                   second_reader = first_reader;
    first_reader.flush_delay = second_reader.flush_delay = 10 * MILLISECOND;
    pthread_t thread;
    pthread_create(&thread, nullptr, read_feed, &second_reader);
    CU_ASSERT_PTR_NOT_NULL(read_feed(&first_reader));
    pthread_join(thread, nullptr);
    CU_ASSERT(first_reader.flushed_count > 0 && second_reader.flushed_count > 0);
    /* Kafka redelivers uncommitted messages when a reader leaves the group. */
    CU_ASSERT(fixture->cluster ? first_reader.flushed_count + second_reader.flushed_count >= MESSAGE_COUNT
                               : first_reader.version_sum + second_reader.version_sum ==
                                     MESSAGE_COUNT * (MESSAGE_COUNT - 1) / 2);
}

TEST_EACH_TRANSPORT(reader_continues_across_restarts_until_canceled) {
    g_autoptr(CancelToken) cancel = cancel_new(nullptr);
    CountingReader reader = make_reader(fixture, (FeedReadRequest){.cancel = cancel});
    pthread_t thread;
    pthread_create(&thread, nullptr, read_feed, &reader);
    for (int restart_count = 1; restart_count <= 3; restart_count++) {
        CU_ASSERT(transport_fixture_publish(fixture, 0, 10, nullptr, nullptr));
        wait_until_flushed(&reader, (size_t)restart_count * 10);
        if (fixture->cluster) {
            rd_kafka_mock_broker_set_down(fixture->cluster, BROKER_ID);
            rd_kafka_mock_broker_set_up(fixture->cluster, BROKER_ID);
        }
        restart_publisher(fixture);
    }
    cancel_request(cancel);
    pthread_join(thread, nullptr);
    CU_ASSERT(reader.flushed_count == 30 && reader.error_code == ERROR_CANCELLED);
}

TEST_EACH_TRANSPORT(large_document_is_read_completely) {
    g_autofree char *document = transport_fixture_make_document(3 * MIB);
    g_autoptr(Delivery) delivery = delivery_new(fixture->transport, fixture->dataset, nullptr);
    REQUIRE(delivery_send(
        delivery,
        &(Message){
            .key = BYTES("k"), .document = bytes_from_string(document), .version = 1, .cause = CAUSE_CHANGE},
        nullptr));
    REQUIRE(delivery_finish(delivery, nullptr));
    CountingReader reader = make_reader(fixture, (FeedReadRequest){});
    CU_ASSERT(read_feed(&reader) && reader.flushed_count == 1 && reader.max_document_size == 3 * MIB);
}

TEST(missing_file_is_an_error_and_partial_line_is_skipped) {
    g_auto(TransportFixture) fixture = transport_fixture_open_files("");
    g_autoptr(json_t) start_position =
        transport_get_end_position(fixture.config, fixture.dataset, nullptr, nullptr);
    for (int i = 0; i < 3; i++) {
        REQUIRE(transport_fixture_publish(&fixture, 0, 10, nullptr, nullptr));
        restart_publisher(&fixture);
    }
    g_autofree char *directory = feed_files_get_directory(fixture.config, fixture.dataset);
    AUTO_VECTOR(FeedFile) files = {};
    REQUIRE(feed_files_list(directory, &files, nullptr));
    g_autofree char *second_path = g_build_filename(directory, files.items[1].name, nullptr);
    g_autoptr(json_t) mid_line_position = file_position_to_json((FilePosition){1, 5});
    CU_ASSERT_EQUAL(count_messages_to_end(&fixture, (FeedReadRequest){.position = mid_line_position}),
                    POSITION_LOST);
    REQUIRE(file_replace(second_path, BYTES("{\"op\":\"ups"), nullptr));
    CU_ASSERT_EQUAL(count_messages_to_end(&fixture, (FeedReadRequest){}), 20);
    REQUIRE(file_replace(second_path, BYTES("invalid\n"), nullptr));
    CU_ASSERT_EQUAL(count_messages_to_end(&fixture, (FeedReadRequest){}), READ_FAILED);
    REQUIRE(directory_remove_tree(second_path, nullptr));
    CU_ASSERT_EQUAL(count_messages_to_end(&fixture, (FeedReadRequest){}), POSITION_LOST);
    REQUIRE(feed_files_remove_old(fixture.config, fixture.dataset, INT64_MAX, nullptr, false, nullptr));
    CU_ASSERT_EQUAL(count_messages_to_end(&fixture, (FeedReadRequest){}), 10);
    CU_ASSERT_EQUAL(count_messages_to_end(&fixture, (FeedReadRequest){.position = start_position}),
                    POSITION_LOST);
}

TEST(offset_outside_topic_retention_is_position_lost) {
    g_auto(TransportFixture) fixture =
        transport_fixture_open_kafka(SHORT_SESSIONS ", compression.codec: none");
    g_autoptr(json_t) start_position =
        transport_get_end_position(fixture.config, fixture.dataset, nullptr, nullptr);
    CU_ASSERT_EQUAL(count_messages_to_end(&fixture, (FeedReadRequest){.group = "g"}), 0);
    g_autofree char *document = transport_fixture_make_document(900 * KIB);
    for (int i = 0; i < 10; i++) { /* twice the mock cluster's retention limit */
        g_autoptr(Delivery) delivery = delivery_new(fixture.transport, fixture.dataset, nullptr);
        REQUIRE(delivery_send(delivery,
                              &(Message){.key = BYTES("k"),
                                         .document = bytes_from_string(document),
                                         .version = i,
                                         .cause = CAUSE_CHANGE},
                              nullptr));
        REQUIRE(delivery_finish(delivery, nullptr));
    }
    CU_ASSERT(count_messages_to_end(&fixture, (FeedReadRequest){}) > 0);
    CU_ASSERT_EQUAL(count_messages_to_end(&fixture, (FeedReadRequest){.position = start_position}),
                    POSITION_LOST);
    CU_ASSERT_EQUAL(count_messages_to_end(&fixture, (FeedReadRequest){.group = "g"}), POSITION_LOST);
}
