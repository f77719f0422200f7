/* Logs the start and the end of a Kafka outage, and a periodic warning in between. */
#pragma once

#include <librdkafka/rdkafka.h>

/* Zero-initialized means no outage. Owned by one thread. */
typedef struct {
    int64_t start_time, last_log_time; /* 0 outside an outage */
    bool brokers_down;
    char reason[512];
} KafkaOutage;

/* Stores an error from librdkafka for the next log line. */
void kafka_outage_record_error(KafkaOutage *outage, rd_kafka_resp_err_t code, const char *reason);
const char *kafka_outage_get_reason(const KafkaOutage *outage);

/* Whether a connection has failed. Otherwise only some topics may be affected. */
static inline bool kafka_outage_has_cause(const KafkaOutage *outage) {
    return outage->brokers_down || *outage->reason;
}

/* Both may be called repeatedly. `now` is from clock_get_monotonic(). */
void kafka_outage_continue(KafkaOutage *outage, int64_t now);
void kafka_outage_end(KafkaOutage *outage, int64_t now);
