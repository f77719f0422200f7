/* Commits statements at a steady rate, and times each until a message for its key is read from Kafka.
 *
 *     feed_load SOCKET DATABASE BROKER PARTITIONS RATE TOPIC... <PLAN
 *
 * A line of the plan is "TOPIC/KEY<tab>STATEMENT", with no duplicate key, or "-<tab>STATEMENT" for one that
 * is not timed. Prints the total write duration, then each timed statement's latency, in seconds,
 * or "inf" if no message was received. A latency is measured from before the send, so it includes the commit.
 */
#include <glib.h>
#include <librdkafka/rdkafka.h>
#include <math.h>
#include <mysql.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int WRITER_COUNT = 4;
constexpr int FIXED_ARGUMENT_COUNT = 6;
constexpr int RECEIVE_TIMEOUT_SECONDS = 60;
constexpr int KAFKA_TIMEOUT_MS = 10'000;

typedef struct {
    char *statement;
    bool is_timed;
    _Atomic gint64 send_time;
    gint64 receive_time;
} PlannedWrite;

/* Shared by the writer threads. Only the atomic members change after they start. */
typedef struct {
    const char *socket;
    const char *database;
    double rate; /* transactions per second */
    GPtrArray *writes;
    GHashTable *timed_writes_by_key;
    gint64 start_time;
    atomic_uint next_write_index;
    _Atomic gint64 last_commit_time;
} FeedLoad;

[[noreturn]] static void exit_with_error(const char *message) {
    fprintf(stderr, "feed_load: %s\n", message);
    _Exit(EXIT_FAILURE);
}

static void free_write(void *item) {
    PlannedWrite *write = item;
    g_free(write->statement);
    g_free(write);
}

static void read_plan(FeedLoad *load) {
    load->writes = g_ptr_array_new_with_free_func(free_write);
    load->timed_writes_by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    char line[1024];
    while (fgets(line, sizeof line, stdin)) {
        char *tab = strchr(line, '\t');
        if (!tab)
            exit_with_error("a line of the plan has no tab");
        *tab = '\0';
        PlannedWrite *write = g_new0(PlannedWrite, 1);
        write->statement = g_strdup(tab + 1);
        write->is_timed = strcmp(line, "-") != 0;
        g_ptr_array_add(load->writes, write);
        if (write->is_timed && !g_hash_table_insert(load->timed_writes_by_key, g_strdup(line), write))
            exit_with_error("the plan contains a duplicate TOPIC/KEY");
    }
}

static void *commit_writes(void *argument) {
    FeedLoad *load = argument;
    MYSQL *connection = mysql_init(nullptr);
    if (!connection)
        exit_with_error("out of memory");
    if (!mysql_real_connect(connection, "localhost", "root", "", load->database, 0, load->socket, 0))
        exit_with_error(mysql_error(connection));
    for (unsigned write_index = load->next_write_index++; write_index < load->writes->len;
         write_index = load->next_write_index++) {
        PlannedWrite *write = load->writes->pdata[write_index];
        gint64 wait_time =
            load->start_time + (gint64)(write_index / load->rate * G_USEC_PER_SEC) - g_get_monotonic_time();
        if (wait_time > 0)
            g_usleep((gulong)wait_time);
        write->send_time = g_get_monotonic_time();
        if (mysql_query(connection, write->statement) != 0)
            exit_with_error(mysql_error(connection));
        load->last_commit_time = g_get_monotonic_time();
    }
    mysql_close(connection);
    return nullptr;
}

static rd_kafka_t *open_consumer(const char *broker) {
    /* The mock broker delays an empty fetch for all of fetch.wait.max.ms, even if a message arrives
     * meanwhile. */
    const char *settings[][2] = {{"bootstrap.servers", broker},
                                 {"group.id", "feed_load"},
                                 {"enable.auto.commit", "false"},
                                 {"fetch.wait.max.ms", "5"}};
    char error_message[256];
    rd_kafka_conf_t *configuration = rd_kafka_conf_new();
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        if (rd_kafka_conf_set(configuration, settings[i][0], settings[i][1], error_message,
                              sizeof error_message))
            exit_with_error(error_message);
    rd_kafka_t *consumer =
        rd_kafka_new(RD_KAFKA_CONSUMER, configuration, error_message, sizeof error_message);
    if (!consumer)
        exit_with_error(error_message);
    return consumer;
}

static void check_kafka_error(rd_kafka_resp_err_t code) {
    if (code)
        exit_with_error(rd_kafka_err2str(code));
}

static void assign_end_offsets(rd_kafka_t *consumer, char **topics, int partition_count) {
    rd_kafka_topic_partition_list_t *assignment = rd_kafka_topic_partition_list_new(partition_count);
    for (; *topics; topics++) {
        for (int partition = 0; partition < partition_count; partition++) {
            int64_t start_offset = 0;
            int64_t *end_offset = &rd_kafka_topic_partition_list_add(assignment, *topics, partition)->offset;
            check_kafka_error(rd_kafka_query_watermark_offsets(consumer, *topics, partition, &start_offset,
                                                               end_offset, KAFKA_TIMEOUT_MS));
        }
    }
    check_kafka_error(rd_kafka_assign(consumer, assignment));
    rd_kafka_topic_partition_list_destroy(assignment);
    /* The first fetch can be delayed by a second, which must not be included in the write latencies. */
    g_usleep(2UL * G_USEC_PER_SEC);
}

static void receive_messages(FeedLoad *load, rd_kafka_t *consumer) {
    unsigned missing_count = g_hash_table_size(load->timed_writes_by_key);
    while (missing_count && g_get_monotonic_time() - load->last_commit_time <
                                (gint64)RECEIVE_TIMEOUT_SECONDS * G_USEC_PER_SEC) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(consumer, 100);
        if (!message)
            continue;
        check_kafka_error(message->err);
        char name[256];
        snprintf(name, sizeof name, "%s/%.*s", rd_kafka_topic_name(message->rkt), (int)message->key_len,
                 (const char *)message->key);
        PlannedWrite *write = g_hash_table_lookup(load->timed_writes_by_key, name);
        if (write && write->send_time && !write->receive_time) {
            write->receive_time = g_get_monotonic_time();
            missing_count--;
        }
        rd_kafka_message_destroy(message);
    }
}

static void print_seconds(gint64 start_time, gint64 end_time) {
    printf("%f\n", end_time ? (double)(end_time - start_time) / G_USEC_PER_SEC : (double)INFINITY);
}

int main(int argc, char **argv) {
    if (argc <= FIXED_ARGUMENT_COUNT)
        exit_with_error("usage: feed_load SOCKET DATABASE BROKER PARTITIONS RATE TOPIC... <PLAN");
    FeedLoad load = {.socket = argv[1], .database = argv[2], .rate = strtod(argv[5], nullptr)};
    int partition_count = (int)strtol(argv[4], nullptr, 10);
    if (!(load.rate > 0) || partition_count < 1)
        exit_with_error("PARTITIONS and RATE must be positive");
    if (mysql_library_init(0, nullptr, nullptr) != 0)
        exit_with_error("mysql_library_init failed");
    read_plan(&load);
    rd_kafka_t *consumer = open_consumer(argv[3]);
    assign_end_offsets(consumer, argv + FIXED_ARGUMENT_COUNT, partition_count);

    pthread_t writers[WRITER_COUNT];
    load.last_commit_time = load.start_time = g_get_monotonic_time();
    for (int i = 0; i < WRITER_COUNT; i++)
        if (pthread_create(&writers[i], nullptr, commit_writes, &load) != 0)
            exit_with_error("cannot start a thread");
    receive_messages(&load, consumer);
    for (int i = 0; i < WRITER_COUNT; i++)
        pthread_join(writers[i], nullptr);

    print_seconds(load.start_time, load.last_commit_time);
    for (unsigned i = 0; i < load.writes->len; i++) {
        const PlannedWrite *write = load.writes->pdata[i];
        if (write->is_timed)
            print_seconds(write->send_time, write->receive_time);
    }
    rd_kafka_consumer_close(consumer);
    rd_kafka_destroy(consumer);
    g_hash_table_unref(load.timed_writes_by_key);
    g_ptr_array_unref(load.writes);
    mysql_library_end();
    return EXIT_SUCCESS;
}
