#include "sched/cron.h"

#include <string.h>
#include <time.h>

#include "base/clock.h"

constexpr uint64_t ALL_HOURS_MASK = (UINT64_C(1) << 24) - 1;
constexpr int64_t MAX_OFFSET_CHANGE_MINUTES = 180;
constexpr int64_t MINUTES_PER_DAY = DAY / MINUTE;

typedef struct {
    const char *label;
    unsigned min_value, max_value;
    const char *names; /* three letters each, starting at `min_value` */
} CronField;

static const CronField fields[] = {
    {.label = "minute", .min_value = 0, .max_value = 59, .names = ""},
    {.label = "hour", .min_value = 0, .max_value = 23, .names = ""},
    {.label = "day of month", .min_value = 1, .max_value = 31, .names = ""},
    {.label = "month", .min_value = 1, .max_value = 12, .names = "janfebmaraprmayjunjulaugsepoctnovdec"},
    {.label = "day of week", .min_value = 0, .max_value = 7, .names = "sunmontuewedthufrisat"},
};

static bool has_bit(uint64_t bits, int value) {
    return bits >> value & 1;
}

static bool parse_value(const CronField *field, const char *text, guint64 *value) {
    for (size_t i = 0; strlen(text) == 3 && field->names[3 * i]; i++)
        if (g_ascii_strncasecmp(text, field->names + 3 * i, 3) == 0) {
            *value = field->min_value + i;
            return true;
        }
    return g_ascii_string_to_unsigned(text, 10, field->min_value, field->max_value, value, nullptr);
}

/* One of `*`, `A`, `A-B`, each with an optional `/STEP`. */
static bool parse_item(const CronField *field, char *item, uint64_t *bits) {
    guint64 first = field->min_value, last = field->max_value, step = 1;
    char *slash = strchr(item, '/');
    if (slash) {
        *slash = '\0';
        if (!g_ascii_string_to_unsigned(slash + 1, 10, 1, field->max_value + 1, &step, nullptr))
            return false;
    }
    char *dash = strchr(item, '-');
    if (dash)
        *dash = '\0';
    if (dash || !g_str_equal(item, "*")) {
        if (!parse_value(field, item, &first) || (dash && !parse_value(field, dash + 1, &last)))
            return false;
        if (!dash && !slash)
            last = first;
    }
    if (field->max_value == 7 && last == 0 && first > 0) /* as in `sat-sun` */
        last = 7;
    for (guint64 value = first; value <= last; value += step)
        *bits |= UINT64_C(1) << value;
    return first <= last;
}

static bool has_existing_date(const Cron *cron) {
    for (int month = 1; month <= 12; month++)
        for (int day = 1; day <= g_date_get_days_in_month((GDateMonth)month, 2000); day++)
            if (has_bit(cron->months, month) && (cron->matches_either_day || has_bit(cron->days, day)))
                return true;
    return false;
}

bool cron_parse(const char *text, Cron *cron, GError **error) {
    *cron = (Cron){};
    uint64_t *bits[] = {&cron->minutes, &cron->hours, &cron->days, &cron->months, &cron->weekdays};
    const char *field_texts[G_N_ELEMENTS(fields)];
    size_t field_count = 0;
    g_auto(GStrv) tokens = g_strsplit_set(text, " \t\r\n", -1);
    for (char **token = tokens; *token; token++)
        if (**token && field_count++ < G_N_ELEMENTS(fields))
            field_texts[field_count - 1] = *token;
    if (field_count != G_N_ELEMENTS(fields))
        return fail_with_code(
            error, ERROR_USAGE,
            "`%s` has %zu fields; write five: minute, hour, day of month, month, day of week, "
            "as in \"0 2 * * *\"",
            text, field_count);

    for (size_t i = 0; i < field_count; i++) {
        g_auto(GStrv) items = g_strsplit(field_texts[i], ",", -1);
        for (char **item = items; *item; item++)
            if (!parse_item(&fields[i], *item, bits[i]))
                return fail_with_code(
                    error, ERROR_USAGE,
                    "`%s` is not a valid %s; use *, or values and ascending ranges from %u to %u",
                    field_texts[i], fields[i].label, fields[i].min_value, fields[i].max_value);
    }
    cron->weekdays |= cron->weekdays >> 7;
    cron->matches_either_day = field_texts[2][0] != '*' && field_texts[4][0] != '*';
    if (!has_existing_date(cron))
        return fail_with_code(error, ERROR_USAGE, "`%s` matches no existing date", text);
    return true;
}

/* Local times are counted in minutes, as if they were UTC. */
static int64_t convert_to_local_minute(GTimeZone *zone, int64_t minute) {
    int interval = g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, minute * 60);
    return minute + g_time_zone_get_offset(zone, interval) / 60;
}

static struct tm split_local_minute(int64_t local_minute) {
    time_t seconds = local_minute * 60;
    struct tm calendar_time;
    gmtime_r(&seconds, &calendar_time);
    return calendar_time;
}

static bool is_matching_day(const Cron *cron, const struct tm *calendar_time) {
    bool is_day_match = has_bit(cron->days, calendar_time->tm_mday),
         is_weekday_match = has_bit(cron->weekdays, calendar_time->tm_wday);
    return has_bit(cron->months, calendar_time->tm_mon + 1) &&
           (cron->matches_either_day ? is_day_match || is_weekday_match : is_day_match && is_weekday_match);
}

static bool is_matching_minute(const Cron *cron, int64_t local_minute) {
    struct tm calendar_time = split_local_minute(local_minute);
    return is_matching_day(cron, &calendar_time) && has_bit(cron->hours, calendar_time.tm_hour) &&
           has_bit(cron->minutes, calendar_time.tm_min);
}

int64_t cron_get_next_time(const Cron *cron, GTimeZone *zone, int64_t after) {
    int64_t first_minute = after / MINUTE + 1;
    /* The maximum local time scanned. The scan starts before `first_minute` to detect a repeated hour. */
    int64_t max_local_minute = convert_to_local_minute(zone, first_minute - MAX_OFFSET_CHANGE_MINUTES - 1);
    for (int64_t minute = first_minute - MAX_OFFSET_CHANGE_MINUTES;; minute++) {
        int64_t local_minute = convert_to_local_minute(zone, minute);
        if (minute >= first_minute) {
            if (cron->hours == ALL_HOURS_MASK && is_matching_minute(cron, local_minute))
                return minute * MINUTE;
            for (int64_t candidate = max_local_minute + 1;
                 cron->hours != ALL_HOURS_MASK && candidate <= local_minute; candidate++)
                if (is_matching_minute(cron, candidate))
                    return minute * MINUTE;
        }
        max_local_minute = MAX(max_local_minute, local_minute);

        struct tm calendar_time = split_local_minute(local_minute);
        int64_t skipped_minutes =
            MINUTES_PER_DAY - MAX_OFFSET_CHANGE_MINUTES - local_minute % MINUTES_PER_DAY;
        if (!is_matching_day(cron, &calendar_time) && skipped_minutes > 0) {
            minute += skipped_minutes;
            max_local_minute = convert_to_local_minute(zone, minute);
        }
    }
}
