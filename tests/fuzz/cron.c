/* Input: one byte that selects a time zone, four that select a start time, then a cron expression. */
#include "sched/cron.h"

#include <time.h>

#include "base/clock.h"
#include "tests/fuzz/fuzz.h"

constexpr int MINUTES_PER_DAY = 24 * 60;
constexpr int EXHAUSTIVE_SCAN_MINUTES = 2 * MINUTES_PER_DAY;
constexpr int64_t YEAR_2020 = INT64_C(1'577'836'800) * SECOND;

/* Includes zones with DST transitions at midnight, of 30 minutes and of two hours. */
static GTimeZone *select_time_zone(uint64_t selector) {
    static const char *const names[] = {"UTC",
                                        "America/New_York",
                                        "America/Santiago",
                                        "Asia/Kathmandu",
                                        "Australia/Lord_Howe",
                                        "Antarctica/Troll",
                                        "America/Nuuk",
                                        "Africa/Casablanca"};
    static GTimeZone *zones[G_N_ELEMENTS(names)];
    size_t i = selector % G_N_ELEMENTS(names);
    if (!zones[i])
        zones[i] = g_time_zone_new_identifier(names[i]);
    EXPECT(zones[i]);
    return zones[i];
}

static int64_t to_local_minute(GTimeZone *zone, int64_t minute) {
    int interval = g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, minute * 60);
    return minute + g_time_zone_get_offset(zone, interval) / 60;
}

static bool is_matching_day(const Cron *cron, int64_t local_minute) {
    struct tm fields;
    gmtime_r(&(time_t){local_minute * 60}, &fields);
    uint64_t match_count = (cron->days >> fields.tm_mday & 1) + (cron->weekdays >> fields.tm_wday & 1);
    return cron->months >> (fields.tm_mon + 1) & 1 && match_count >= (cron->matches_either_day ? 1U : 2U);
}

static bool is_matching_minute(const Cron *cron, int64_t local_minute) {
    return cron->minutes >> local_minute % 60 & 1 && cron->hours >> local_minute / 60 % 24 & 1 &&
           is_matching_day(cron, local_minute);
}

/* The first due minute from `first_minute` to `last_minute`, found by scanning every local minute, or 0. */
static int64_t find_first_due_minute(const Cron *cron, GTimeZone *zone, int64_t first_minute,
                                     int64_t last_minute) {
    bool is_hourly = cron->hours == (1U << 24) - 1;
    int64_t start_minute = first_minute - 150, latest_local_minute = to_local_minute(zone, start_minute);
    for (int64_t minute = start_minute; minute <= last_minute; minute++) {
        int64_t local_minute = to_local_minute(zone, minute);
        if (is_hourly)
            latest_local_minute = local_minute - 1;
        while (latest_local_minute < local_minute)
            if (is_matching_minute(cron, ++latest_local_minute) && minute >= first_minute)
                return minute;
    }
    return 0;
}

static void check_next_time(const Cron *cron, GTimeZone *zone, int64_t after) {
    int64_t next_time = cron_get_next_time(cron, zone, after), first_minute = after / MINUTE + 1,
            due_minute = next_time / MINUTE;
    EXPECT(next_time > after && next_time % MINUTE == 0);
    EXPECT(find_first_due_minute(cron, zone, MAX(first_minute, due_minute - EXHAUSTIVE_SCAN_MINUTES),
                                 due_minute) == due_minute);
    if (due_minute - first_minute <= EXHAUSTIVE_SCAN_MINUTES)
        return;
    EXPECT(!find_first_due_minute(cron, zone, first_minute, first_minute + EXHAUSTIVE_SCAN_MINUTES));
    for (int64_t local_minute = to_local_minute(zone, first_minute) + MINUTES_PER_DAY;
         local_minute < due_minute - EXHAUSTIVE_SCAN_MINUTES; local_minute += MINUTES_PER_DAY)
        EXPECT(!is_matching_day(cron, local_minute) ||
               find_first_due_minute(cron, zone, local_minute - MINUTES_PER_DAY, due_minute) == due_minute);
}

static bool is_within_range(uint64_t bits, unsigned min_bit, unsigned max_bit) {
    return bits && bits >> min_bit << min_bit == bits && !(bits >> max_bit >> 1);
}

void fuzz_cron(Bytes input) {
    GTimeZone *zone = select_time_zone(fuzz_consume_integer(&input, 1));
    int64_t after = YEAR_2020 + (int64_t)fuzz_consume_integer(&input, 4) * SECOND;
    g_autofree char *text = g_strndup(input.data, input.size);
    g_autoptr(GError) error = nullptr;
    Cron cron;
    if (!cron_parse(text, &cron, &error)) {
        EXPECT(error_has_code(error, ERROR_USAGE));
        return;
    }
    EXPECT(is_within_range(cron.minutes, 0, 59) && is_within_range(cron.hours, 0, 23));
    EXPECT(is_within_range(cron.days, 1, 31) && is_within_range(cron.months, 1, 12));
    EXPECT(is_within_range(cron.weekdays, 0, 7) && cron.weekdays & 0x7f);
    check_next_time(&cron, zone, after);
}
