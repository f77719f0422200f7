#include "base/clock.h"
#include "sched/cron.h"
#include "tests/unit.h"

static int64_t parse_time(const char *text) {
    int64_t time = 0;
    CU_ASSERT(clock_parse_time(text, &time));
    return time;
}

static int64_t get_next_time(const char *schedule, const char *zone_name, int64_t after) {
    g_autoptr(GTimeZone) zone = g_time_zone_new_identifier(zone_name);
    Cron cron;
    return zone && cron_parse(schedule, &cron, nullptr) ? cron_get_next_time(&cron, zone, after) : -1;
}

#define ASSERT_NEXT_TIME(schedule, zone, after, expected)                                                    \
    CU_ASSERT_EQUAL(get_next_time(schedule, zone, parse_time(after ":00Z")), parse_time(expected ":00Z"))

TEST(next_time_is_strictly_later) {
    ASSERT_NEXT_TIME("0 2 * * *", "UTC", "2027-01-02T01:59", "2027-01-02T02:00");
    ASSERT_NEXT_TIME("0 2 * * *", "UTC", "2027-01-02T02:00", "2027-01-03T02:00");
    ASSERT_NEXT_TIME("0 2 * * *", "Asia/Shanghai", "2027-01-02T00:00", "2027-01-02T18:00");
}

TEST(lists_ranges_steps_and_names_are_parsed) {
    ASSERT_NEXT_TIME("5,10-40/15 * * * *", "UTC", "2027-01-02T00:10", "2027-01-02T00:25");
    ASSERT_NEXT_TIME("0 0 1 Mar *", "UTC", "2027-01-02T00:00", "2027-03-01T00:00");
    ASSERT_NEXT_TIME("0 0 * * 7", "UTC", "2027-01-01T00:00", "2027-01-03T00:00");
    ASSERT_NEXT_TIME("0 0 * * sat-sun", "UTC", "2027-01-02T00:00", "2027-01-03T00:00");
    ASSERT_NEXT_TIME("0 0 29 2 *", "UTC", "2096-03-01T00:00", "2104-02-29T00:00");
}

TEST(either_day_field_matches_when_both_are_restricted) {
    ASSERT_NEXT_TIME("0 0 5 * mon", "UTC", "2027-01-02T00:00", "2027-01-04T00:00");
    ASSERT_NEXT_TIME("0 0 5 * mon", "UTC", "2027-01-04T00:00", "2027-01-05T00:00");
}

TEST(invalid_schedules_are_usage_errors) {
    const char *const invalid_schedules[] = {
        "",          "@daily",      "0 0 2 * * *", "60 * * * *",   "* 24 * * *",
        "* * 0 * *", "*/0 * * * *", "9-3 * * * *", "1,,2 * * * *", "* * * * friday",
        "0 0 30 2 *"};
    for (size_t i = 0; i < G_N_ELEMENTS(invalid_schedules); i++) {
        g_autoptr(GError) error = nullptr;
        Cron cron;
        CU_ASSERT(!cron_parse(invalid_schedules[i], &cron, &error) && error_has_code(error, ERROR_USAGE));
    }
}

/* New York skips 02:00 to 03:00 on 14 March 2027, and repeats 01:00 to 02:00 on 7 November. */
TEST(skipped_time_runs_at_end_of_dst_gap) {
    ASSERT_NEXT_TIME("30 2 * * *", "America/New_York", "2027-03-13T07:30", "2027-03-14T07:00");
    ASSERT_NEXT_TIME("30 2 * * *", "America/New_York", "2027-03-14T07:00", "2027-03-15T06:30");
}

TEST(repeated_time_runs_at_first_occurrence) {
    ASSERT_NEXT_TIME("30 1 * * *", "America/New_York", "2027-11-06T05:30", "2027-11-07T05:30");
    ASSERT_NEXT_TIME("30 1 * * *", "America/New_York", "2027-11-07T05:30", "2027-11-08T06:30");
    ASSERT_NEXT_TIME("30 1 * * *", "America/New_York", "2027-11-07T06:10", "2027-11-08T06:30");
}

/* Also checks that every start time between two runs produces the same next time. */
static unsigned count_runs_in_week(const char *schedule, const char *zone, int64_t start_time) {
    unsigned run_count = 0;
    for (int64_t time = start_time;; run_count++) {
        int64_t due_time = get_next_time(schedule, zone, time);
        if (due_time <= time || due_time > start_time + 7 * DAY)
            break;
        for (; time < due_time; time += 47 * MINUTE)
            CU_ASSERT_EQUAL(get_next_time(schedule, zone, time), due_time);
        time = due_time;
    }
    return run_count;
}

TEST(dst_transition_neither_skips_nor_duplicates_runs) {
    /* Each starts near local noon. Santiago changes at midnight, and Lord Howe by half an hour. */
    const char *const weeks[][2] = {
        {"America/New_York", "2027-03-11T17:00:00Z"},    {"America/New_York", "2027-11-04T17:00:00Z"},
        {"America/Santiago", "2023-03-30T16:00:00Z"},    {"America/Santiago", "2023-08-31T16:00:00Z"},
        {"Australia/Lord_Howe", "2023-03-30T01:00:00Z"}, {"Australia/Lord_Howe", "2023-09-28T01:00:00Z"},
    };
    const char *const daily_schedules[] = {"0 0 * * *", "45 1 * * *", "15 2 * * *", "30 23 * * *"};
    for (size_t i = 0; i < G_N_ELEMENTS(weeks); i++) {
        int64_t start_time = parse_time(weeks[i][1]);
        for (size_t j = 0; j < G_N_ELEMENTS(daily_schedules); j++)
            CU_ASSERT_EQUAL(count_runs_in_week(daily_schedules[j], weeks[i][0], start_time), 7);
        CU_ASSERT_EQUAL(count_runs_in_week("0 0 * * sun", weeks[i][0], start_time), 1);
        CU_ASSERT_EQUAL(count_runs_in_week("*/30 * * * *", weeks[i][0], start_time), 7 * 48);
    }
}
