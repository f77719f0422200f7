#include "export/run/retention.h"
#include "export/service/export_schedule.h"
#include "tests/export/run/sample_run.h"

/* An ExportSchedule on a simulated clock, called as ExportScheduler calls it. All times are UTC. */
typedef struct {
    Cron cron;
    GTimeZone *zone;
    ExportSchedule schedule;
    int64_t now, run_duration;
    bool is_failing;
    Buffer start_times;
} ScheduleSimulation;

static void clear_simulation(ScheduleSimulation *simulation) {
    g_time_zone_unref(simulation->zone);
    buffer_clear(&simulation->start_times);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ScheduleSimulation, clear_simulation)

/* Parses a time in 2027, such as "03-28 01:00". */
static int64_t parse_time(const char *time_text) {
    g_autofree char *text = g_strdup_printf("2027-%.5sT%s:00Z", time_text, time_text + 6);
    int64_t time = 0;
    CU_ASSERT(clock_parse_time(text, &time));
    return time;
}

static void init_simulation(ScheduleSimulation *simulation, const char *cron_text, const char *zone,
                            const char *time_text) {
    *simulation =
        (ScheduleSimulation){.zone = g_time_zone_new_identifier(zone), .now = parse_time(time_text)};
    CU_ASSERT(cron_parse(cron_text, &simulation->cron, nullptr));
    export_schedule_set_cron(&simulation->schedule, &simulation->cron, simulation->zone, simulation->now);
}

/* Advances the clock to `end_time`, and returns the start times of the runs. */
static Bytes run_until(ScheduleSimulation *simulation, int64_t end_time) {
    simulation->start_times.size = 0;
    for (; simulation->now < end_time; simulation->now += SECOND) {
        int64_t start_time = simulation->now;
        if (!export_schedule_is_due(&simulation->schedule, start_time))
            continue;
        g_autoptr(GDateTime) date_time = g_date_time_new_from_unix_utc(start_time / SECOND);
        g_autofree char *text = g_date_time_format(date_time, "%d %H:%M");
        buffer_printf(&simulation->start_times, "%s%s", simulation->start_times.size ? ", " : "", text);
        simulation->now += simulation->run_duration;
        if (simulation->is_failing)
            export_schedule_record_failure(&simulation->schedule, simulation->now);
        else
            export_schedule_record_success(&simulation->schedule, start_time, simulation->now);
    }
    return buffer_get_bytes(&simulation->start_times);
}

#define START_SIMULATION(cron_text, zone, time_text)                                                         \
    g_auto(ScheduleSimulation) simulation;                                                                   \
    init_simulation(&simulation, cron_text, zone, time_text)
#define ASSERT_START_TIMES(end_time, expected)                                                               \
    ASSERT_BYTES(run_until(&simulation, parse_time(end_time)), expected)

TEST(daily_schedule_runs_seven_times_per_week) {
    START_SIMULATION("0 2 * * *", "Asia/Shanghai", "01-04 00:00");
    simulation.run_duration = 3 * HOUR;
    ASSERT_START_TIMES("01-11 00:00", "04 18:00, 05 18:00, 06 18:00, 07 18:00, 08 18:00, 09 18:00, 10 18:00");
}

TEST(weekday_schedule_runs_five_times_per_week) {
    START_SIMULATION("30 6 * * mon-fri", "UTC", "01-02 00:00");
    ASSERT_START_TIMES("01-11 00:00", "04 06:30, 05 06:30, 06 06:30, 07 06:30, 08 06:30");
}

TEST(time_in_dst_gap_runs_at_end_of_gap) {
    START_SIMULATION("30 2 * * *", "Europe/Berlin", "03-27 00:00");
    ASSERT_START_TIMES("03-30 00:00", "27 01:30, 28 01:00, 29 00:30");
}

TEST(time_in_dst_overlap_runs_once) {
    START_SIMULATION("30 2 * * *", "Europe/Berlin", "10-30 00:00");
    ASSERT_START_TIMES("11-02 00:00", "30 00:30, 31 00:30, 01 01:30");
}

TEST(hourly_schedule_runs_every_hour_during_dst_overlap) {
    START_SIMULATION("15 * * * *", "Europe/Berlin", "10-30 23:00");
    ASSERT_START_TIMES("10-31 03:00", "30 23:15, 31 00:15, 31 01:15, 31 02:15");
}

TEST(missed_ticks_coalesce_into_one_run) {
    START_SIMULATION("0 2 * * *", "UTC", "01-04 00:00");
    simulation.now = parse_time("01-08 12:00");
    ASSERT_START_TIMES("01-10 00:00", "08 12:00, 09 02:00");
}

TEST(ticks_during_long_run_coalesce_into_one_run) {
    START_SIMULATION("0 * * * *", "UTC", "01-04 00:30");
    simulation.run_duration = 210 * MINUTE;
    ASSERT_START_TIMES("01-04 01:01", "04 01:00");
    simulation.run_duration = MINUTE;
    ASSERT_START_TIMES("01-04 05:30", "04 04:30, 04 05:00");
}

TEST(retry_delay_is_capped_at_30_minutes_and_reset_by_success) {
    START_SIMULATION("0 2 * * *", "UTC", "01-04 00:00");
    ExportSchedule *schedule = &simulation.schedule;
    const int64_t expected_delays[] = {5, 15, 45, 135, 405, 1215, 1800, 1800};
    int64_t now = export_schedule_get_next_time(schedule);
    for (size_t i = 0; i < G_N_ELEMENTS(expected_delays); i++) {
        export_schedule_record_failure(schedule, now);
        now += expected_delays[i] * SECOND;
        CU_ASSERT_FALSE(export_schedule_is_due(schedule, now - 1));
        CU_ASSERT(export_schedule_is_due(schedule, now));
    }
    export_schedule_record_success(schedule, now, now);
    CU_ASSERT_EQUAL(export_schedule_get_next_time(schedule), parse_time("01-05 02:00"));
    export_schedule_record_failure(schedule, parse_time("01-05 02:00"));
    CU_ASSERT_EQUAL(export_schedule_get_next_time(schedule), parse_time("01-05 02:00") + 5 * SECOND);
}

TEST(retry_delay_never_postpones_next_tick) {
    START_SIMULATION("*/10 * * * *", "UTC", "01-04 00:00");
    simulation.is_failing = true;
    run_until(&simulation, parse_time("01-07 00:05"));
    simulation.is_failing = false;
    ASSERT_START_TIMES("01-07 00:25", "07 00:10, 07 00:20");
}

TEST(small_backward_clock_step_repeats_no_run) {
    START_SIMULATION("0 2 * * *", "UTC", "01-04 00:00");
    ASSERT_START_TIMES("01-04 03:00", "04 02:00");
    simulation.now = parse_time("01-04 01:00");
    ASSERT_START_TIMES("01-05 03:00", "05 02:00");
}

TEST(large_backward_clock_step_resets_schedule_and_retry_time) {
    START_SIMULATION("0 2 * * *", "UTC", "06-01 00:00");
    ASSERT_START_TIMES("06-01 03:00", "01 02:00");
    export_schedule_record_failure(&simulation.schedule, simulation.now);
    simulation.now = parse_time("01-04 12:00");
    ASSERT_START_TIMES("01-05 03:00", "04 12:30, 05 02:00");
}

TEST(run_is_overdue_after_quarter_period_plus_twice_last_duration) {
    START_SIMULATION("0 * * * *", "UTC", "01-04 00:30");
    ExportSchedule *schedule = &simulation.schedule;
    CU_ASSERT_FALSE(export_schedule_is_overdue(schedule, parse_time("01-04 01:15")));
    export_schedule_record_failure(schedule, parse_time("01-04 01:15"));
    CU_ASSERT(export_schedule_is_overdue(schedule, parse_time("01-04 01:16")));
    export_schedule_record_success(schedule, parse_time("01-04 01:20"), parse_time("01-04 01:30"));
    CU_ASSERT_FALSE(export_schedule_is_overdue(schedule, parse_time("01-04 02:35")));
    CU_ASSERT(export_schedule_is_overdue(schedule, parse_time("01-04 02:36")));
}

TEST(without_cron_only_retry_is_due) {
    ExportSchedule schedule = {};
    export_schedule_set_cron(&schedule, nullptr, nullptr, 0);
    CU_ASSERT_FALSE(export_schedule_is_due(&schedule, SAMPLE_DAY));
    export_schedule_record_failure(&schedule, SAMPLE_DAY);
    CU_ASSERT(export_schedule_is_due(&schedule, SAMPLE_DAY + MINUTE));
    CU_ASSERT_FALSE(export_schedule_is_overdue(&schedule, SAMPLE_DAY + DAY));
    export_schedule_record_success(&schedule, SAMPLE_DAY + MINUTE, SAMPLE_DAY + HOUR);
    CU_ASSERT_EQUAL(export_schedule_get_next_time(&schedule), 0);
}

/* Exports fail on days 5 to 7. `expected` lists the retained runs at the end of each day. */
static void assert_retained_runs(RetentionLimit limit, const char *expected) {
    START_SIMULATION("0 2 * * *", "UTC", "01-01 00:00");
    const char *directory = unit_create_directory();
    g_auto(Buffer) retained_runs = {};
    for (int day = 1; day <= 8; day++) {
        int64_t covered_until = simulation.schedule.covered_until;
        simulation.is_failing = day >= 5 && day <= 7;
        run_until(&simulation, simulation.now + DAY);
        if (simulation.schedule.covered_until > covered_until)
            create_sample_run(directory, (const char[]){(char)('0' + day), '\0'}, day,
                              simulation.schedule.covered_until);
        CU_ASSERT(retention_apply(directory,
                                  &(Config){.retention = {.keep = limit}, .destinations = &(GPtrArray){}},
                                  simulation.now, false, nullptr));
        g_autoptr(GPtrArray) runs = runs_list(directory, nullptr);
        for (guint i = runs->len; i-- > 0;)
            buffer_printf(&retained_runs, "%s%s", ((const Run *)runs->pdata[i])->name, i ? "" : ";");
    }
    ASSERT_BYTES(buffer_get_bytes(&retained_runs), expected);
}

TEST(retention_keeps_newest_run_while_exports_fail) {
    assert_retained_runs((RetentionLimit){.run_count = 3}, "1;12;123;234;234;234;234;348;");
    assert_retained_runs((RetentionLimit){.age = 2 * DAY}, "1;12;23;34;4;4;4;8;");
}
