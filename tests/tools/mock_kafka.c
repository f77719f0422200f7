/* Hosts librdkafka's mock cluster on loopback until standard input ends. Prints its address, then responds
 * to each command with one line, `ok` or an error message:
 *
 *     topic NAME PARTITIONS | down | up | delay MILLISECONDS | fail_produce ERROR_NAME...
 *     | leader TOPIC PARTITION BROKER_ID (-1 for none)
 */
#include <glib.h>
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>

constexpr int BROKER_ID = 1;
constexpr int PRODUCE_API_KEY = 0;

static const char *format_response(rd_kafka_resp_err_t code) {
    return code ? rd_kafka_err2str(code) : "ok";
}

static int parse_integer(const char *text) {
    return (int)g_ascii_strtoll(text, nullptr, 10);
}

static const char *inject_produce_error(rd_kafka_mock_cluster_t *cluster, const char *name) {
    const struct rd_kafka_err_desc *descriptions;
    size_t description_count;
    rd_kafka_get_err_descs(&descriptions, &description_count);
    for (size_t i = 0; i < description_count; i++)
        if (g_strcmp0(descriptions[i].name, name) == 0) {
            rd_kafka_mock_push_request_errors_array(cluster, PRODUCE_API_KEY, 1, &descriptions[i].code);
            return nullptr;
        }
    return "no such error name";
}

static const char *execute_command(rd_kafka_mock_cluster_t *cluster, char **arguments) {
    guint argument_count = g_strv_length(arguments);
    if (argument_count == 3 && g_str_equal(arguments[0], "topic"))
        return format_response(
            rd_kafka_mock_topic_create(cluster, arguments[1], parse_integer(arguments[2]), 1));
    if (argument_count == 4 && g_str_equal(arguments[0], "leader"))
        return format_response(rd_kafka_mock_partition_set_leader(
            cluster, arguments[1], parse_integer(arguments[2]), parse_integer(arguments[3])));
    if (argument_count == 1 && g_str_equal(arguments[0], "down"))
        return format_response(rd_kafka_mock_broker_set_down(cluster, BROKER_ID));
    if (argument_count == 1 && g_str_equal(arguments[0], "up"))
        return format_response(rd_kafka_mock_broker_set_up(cluster, BROKER_ID));
    if (argument_count == 2 && g_str_equal(arguments[0], "delay"))
        return format_response(rd_kafka_mock_broker_set_rtt(cluster, BROKER_ID, parse_integer(arguments[1])));
    if (argument_count == 0 || !g_str_equal(arguments[0], "fail_produce"))
        return "no such command";
    const char *error_message = nullptr;
    for (guint i = 1; i < argument_count && !error_message; i++)
        error_message = inject_produce_error(cluster, arguments[i]);
    return error_message ? error_message : "ok";
}

/* The mock does not disable Nagle's algorithm, which delays small responses by 40 ms. Accepted connections
 * inherit TCP_NODELAY from its listening socket, whose descriptor is not exposed. */
static void disable_nagle_algorithm(void) {
    constexpr int MAX_DESCRIPTOR_COUNT = 64;
    for (int descriptor = 0; descriptor < MAX_DESCRIPTOR_COUNT; descriptor++)
        setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

int main(void) {
    char line[4096];
    rd_kafka_conf_t *configuration = rd_kafka_conf_new();
    rd_kafka_conf_set(configuration, "log_level", "3", nullptr, 0);
    rd_kafka_t *client = rd_kafka_new(RD_KAFKA_PRODUCER, configuration, line, sizeof line);
    rd_kafka_mock_cluster_t *cluster = client ? rd_kafka_mock_cluster_new(client, 1) : nullptr;
    if (!cluster) {
        fputs("cannot start the mock cluster\n", stderr);
        return EXIT_FAILURE;
    }
    disable_nagle_algorithm();
    setvbuf(stdout, nullptr, _IOLBF, 0);
    puts(rd_kafka_mock_cluster_bootstraps(cluster));
    while (fgets(line, sizeof line, stdin)) {
        g_auto(GStrv) arguments = g_strsplit(g_strstrip(line), " ", 0);
        puts(execute_command(cluster, arguments));
    }
    rd_kafka_mock_cluster_destroy(cluster);
    rd_kafka_destroy(client);
    return EXIT_SUCCESS;
}
