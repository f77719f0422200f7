#include "export/transport/kafka/transaction_check.h"

#include "export/transport/kafka/client.h"
#include "export/transport/kafka/transaction.h"

constexpr char INVALID_TIMEOUT_MS[] = "2000000000"; /* 23 days; a broker's default limit is 15 minutes */
constexpr int REQUEST_TIMEOUT_MS = 10'000;

static void ignore_error(rd_kafka_t *, int, const char *, void *) {}

bool transaction_check_permission(const Config *config, const char *topic, GError **error) {
    rd_kafka_conf_t *settings = kafka_settings_new(config, RD_KAFKA_PRODUCER, error);
    if (!settings)
        return false;
    g_autofree char *id = g_strconcat(TRANSACTIONAL_ID_PREFIX, topic, nullptr);
    kafka_set_property(settings, "transactional.id", id);
    kafka_set_property(settings, "transaction.timeout.ms", INVALID_TIMEOUT_MS);
    kafka_set_property(settings, "socket.timeout.ms", "10000"); /* by default it follows the timeout above */
    kafka_set_property(settings, "log_level", "0");             /* the expected rejection is a fatal error */
    rd_kafka_conf_set_error_cb(settings, ignore_error);
    rd_kafka_t *client = kafka_client_new(config, RD_KAFKA_PRODUCER, settings, error);
    if (!client)
        return false;
    g_autoptr(rd_kafka_error_t) cause = rd_kafka_init_transactions(client, REQUEST_TIMEOUT_MS);
    rd_kafka_destroy(client);
    if (!cause || rd_kafka_error_code(cause) == RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT)
        return true;
    return kafka_transaction_fail(error, cause, "initialize transactions", topic);
}
