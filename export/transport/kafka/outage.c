#include "export/transport/kafka/outage.h"

#include "base/clock.h"
#include "base/log.h"

constexpr int64_t LOG_INTERVAL = 30 * SECOND;

/* Earlier versions repeat the client nonce in their SCRAM proof, which Kafka 4 rejects. */
constexpr int MIN_SCRAM_VERSION = 0x020601ff;

void kafka_outage_record_error(KafkaOutage *outage, rd_kafka_resp_err_t code, const char *reason) {
    /* ALL_BROKERS_DOWN is less specific than the last broker's error, so it does not replace `reason`. */
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
        outage->brokers_down = true;
    else
        g_strlcpy(outage->reason, reason, sizeof outage->reason);
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION && strstr(reason, "SCRAM") &&
        rd_kafka_version() < MIN_SCRAM_VERSION)
        g_snprintf(outage->reason, sizeof outage->reason,
                   "%.380s; SCRAM on Kafka 4 needs librdkafka 2.6.1 or later, and this is %s", reason,
                   rd_kafka_version_str());
}

const char *kafka_outage_get_reason(const KafkaOutage *outage) {
    return *outage->reason ? outage->reason : outage->brokers_down ? "every broker is down" : "no response";
}

void kafka_outage_continue(KafkaOutage *outage, int64_t now) {
    if (!outage->start_time) {
        outage->start_time = outage->last_log_time = now;
        log_warning("Kafka is unavailable (%s); waiting for it", kafka_outage_get_reason(outage));
    } else if (now - outage->last_log_time >= LOG_INTERVAL) {
        outage->last_log_time = now;
        log_warning("Kafka is still unavailable after %.0f s (%s)",
                    clock_to_seconds(now - outage->start_time), kafka_outage_get_reason(outage));
    }
}

void kafka_outage_end(KafkaOutage *outage, int64_t now) {
    if (outage->start_time)
        log_info("Kafka is available again after %.0f s", clock_to_seconds(now - outage->start_time));
    *outage = (KafkaOutage){};
}
