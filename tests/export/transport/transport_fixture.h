/* A configuration with the dataset `video` in a temporary directory, and for Kafka a mock cluster. */
#pragma once

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include "export/transport/transport.h"
#include "tests/unit.h"

constexpr int PARTITION_COUNT = 7;
constexpr int32_t BROKER_ID = 1;
constexpr int16_t PRODUCE_API_KEY = 0;

typedef struct {
    Config *config;
    const DatasetConfig *dataset;
    rd_kafka_t *cluster_client;
    rd_kafka_mock_cluster_t *cluster;
    Transport *transport;
} TransportFixture;

static inline void transport_fixture_clear(TransportFixture *fixture) {
    g_clear_pointer(&fixture->transport, transport_close);
    g_clear_pointer(&fixture->cluster, rd_kafka_mock_cluster_destroy);
    g_clear_pointer(&fixture->cluster_client, rd_kafka_destroy);
    g_clear_pointer(&fixture->config, config_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TransportFixture, transport_fixture_clear)

/* `yaml` starts on line 3. */
static inline Config *transport_fixture_load_config(const char *yaml) {
    g_autofree char *path = g_build_filename(unit_create_directory(), "rowfold.yaml", nullptr);
    g_autofree char *text =
        g_strconcat("source: {database: d}\ndatasets: {video: {table: v}}\n", yaml, nullptr);
    g_autoptr(GError) error = nullptr;
    Config *config = g_file_set_contents(path, text, -1, &error) ? config_load(path, &error) : nullptr;
    if (!config)
        g_error("%s", error->message);
    return config;
}

static inline TransportFixture transport_fixture_open_files(const char *yaml) {
    TransportFixture fixture = {.config = transport_fixture_load_config(yaml)};
    g_autoptr(GError) error = nullptr;
    fixture.dataset = fixture.config->datasets->pdata[0];
    fixture.transport = transport_open(fixture.config, &error);
    g_assert_no_error(error);
    return fixture;
}

/* `properties` is empty, or starts with a comma. */
static inline TransportFixture transport_fixture_open_kafka(const char *properties) {
    rd_kafka_conf_t *settings = rd_kafka_conf_new();
    rd_kafka_conf_set(settings, "log_level", "3", nullptr, 0);
    rd_kafka_t *cluster_client = rd_kafka_new(RD_KAFKA_PRODUCER, settings, nullptr, 0);
    rd_kafka_mock_cluster_t *cluster = rd_kafka_mock_cluster_new(cluster_client, 1);
    rd_kafka_mock_topic_create(cluster, "video", PARTITION_COUNT, 1);
    g_autofree char *yaml = g_strdup_printf("kafka: {bootstrap.servers: '%s'%s}",
                                            rd_kafka_mock_cluster_bootstraps(cluster), properties);
    TransportFixture fixture = transport_fixture_open_files(yaml);
    fixture.cluster_client = cluster_client;
    fixture.cluster = cluster;
    return fixture;
}

/* Delivers the keys from `first_key` up to, but excluding, `end_key`. Each message's version equals its key.
 */
[[nodiscard]] static inline bool transport_fixture_publish(const TransportFixture *fixture, int first_key,
                                                           int end_key, CancelToken *cancel, GError **error) {
    g_autoptr(Delivery) delivery = delivery_new(fixture->transport, fixture->dataset, cancel);
    for (int i = first_key; i < end_key; i++) {
        char key[16], document[32];
        g_snprintf(key, sizeof key, "%d", i);
        g_snprintf(document, sizeof document, "{\"id\":%d}", i);
        if (!delivery_send(delivery,
                           &(Message){.key = bytes_from_string(key),
                                      .document = bytes_from_string(document),
                                      .version = i,
                                      .cause = CAUSE_CHANGE},
                           error))
            return false;
    }
    return delivery_finish(delivery, error);
}

/* A JSON string of exactly `size` bytes. */
static inline char *transport_fixture_make_document(size_t size) {
    char *text = g_strnfill(size, 'x');
    text[0] = text[size - 1] = '"';
    return text;
}
