/* The mock broker does not support DescribeConfigs, so the topic settings checks are tested here. */
#include "base/clock.h"
#include "export/setup/check/checks.h"
#include "tests/unit.h"

static Findings run_topic_check(KafkaTopicSettings settings) {
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    Cron nightly;
    CU_ASSERT_TRUE_FATAL(cron_parse("0 2 * * *", &nightly, nullptr));
    Config config = {.timezone = utc, .retention.keep.run_count = 4};
    Findings findings = {};
    check_topic_settings(
        &(CheckContext){.config = &config, .findings = &findings},
        &(DatasetConfig){.topic = "video", .schedule = &nightly}, settings,
        (KafkaProducerSettings){.bootstrap_servers = "broker:9092", .max_message_size = 1'000'000});
    return findings;
}

static void assert_findings(KafkaTopicSettings settings, unsigned expected_warning_count,
                            unsigned expected_error_count, const char *expected_text) {
    Findings findings = run_topic_check(settings);
    CU_ASSERT_EQUAL(findings.counts[FINDING_WARNING], expected_warning_count);
    CU_ASSERT_EQUAL(findings.counts[FINDING_ERROR], expected_error_count);
    CU_ASSERT_PTR_NOT_NULL(strstr(buffer_get_string(&findings.text), expected_text));
    buffer_clear(&findings.text);
}

TEST(default_topic_settings_produce_no_finding) {
    assert_findings((KafkaTopicSettings){.max_message_bytes = 1048588,
                                         .retention_ms = 7 * DAY / MILLISECOND,
                                         .retention_bytes = -1,
                                         .deletes_by_age = true},
                    0, 0, "");
}

TEST(topic_size_limit_below_producer_limit_is_a_warning) {
    assert_findings(
        (KafkaTopicSettings){
            .max_message_bytes = 500000, .retention_ms = -1, .retention_bytes = -1, .deletes_by_age = true},
        1, 0, "kafka.message.max.bytes to 500000");
}

TEST(topic_retention_below_run_retention_is_a_warning) {
    assert_findings((KafkaTopicSettings){.max_message_bytes = -1,
                                         .retention_ms = 2 * DAY / MILLISECOND,
                                         .retention_bytes = -1,
                                         .deletes_by_age = true},
                    1, 0, "retention.ms=432000000");
}

TEST(topic_retention_below_schedule_interval_is_an_error) {
    assert_findings((KafkaTopicSettings){.max_message_bytes = -1,
                                         .retention_ms = HOUR / MILLISECOND,
                                         .retention_bytes = -1,
                                         .deletes_by_age = true},
                    0, 1, "even the newest run");
}

TEST(compacted_topic_is_checked_by_its_retention_of_deletes) {
    KafkaTopicSettings settings = {.max_message_bytes = -1,
                                   .retention_ms = HOUR / MILLISECOND,
                                   .retention_bytes = 1,
                                   .delete_retention_ms = 7 * DAY / MILLISECOND,
                                   .is_compacted = true};
    assert_findings(settings, 0, 0, "");
    settings.delete_retention_ms = DAY / MILLISECOND;
    assert_findings(settings, 1, 0, "delete.retention.ms=432000000");
    settings.delete_retention_ms = HOUR / MILLISECOND;
    assert_findings(settings, 0, 1, "even the newest run");
}

TEST(retention_by_size_is_a_warning) {
    assert_findings((KafkaTopicSettings){.max_message_bytes = -1,
                                         .retention_ms = -1,
                                         .retention_bytes = 100 * MIB,
                                         .deletes_by_age = true},
                    1, 0, "retention.bytes=-1");
}

TEST(replicas_are_compared_with_the_required_count) {
    KafkaTopicSettings settings = {.max_message_bytes = -1,
                                   .min_in_sync_count = 2,
                                   .broker_count = 3,
                                   .replica_count = 3,
                                   .in_sync_count = 2};
    assert_findings(settings, 0, 0, "");
    settings.in_sync_count = 1;
    assert_findings(settings, 0, 1, "has 1 in-sync replicas");
    settings.replica_count = 1;
    assert_findings(settings, 1, 0, "only one broker");
    settings.broker_count = 1;
    assert_findings(settings, 0, 0, "");
}
