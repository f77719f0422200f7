#include "db/gtid_set.h"

#include <inttypes.h>

#include "base/vector.h"

constexpr size_t UUID_TEXT_LENGTH = 36;
constexpr size_t MAX_TAG_LENGTH = 32;
constexpr uint64_t TAGGED_ENCODING = 1;

/* The transactions `first` to `last` of one origin: `UUID`, `UUID:TAG` or `DOMAIN-SERVER_ID`. */
typedef struct {
    char origin[UUID_TEXT_LENGTH + 1 + MAX_TAG_LENGTH + 1];
    uint64_t first, last;
} GtidInterval;

typedef VECTOR(GtidInterval) GtidIntervals;

static bool is_mysql_origin(const char *origin) {
    return strlen(origin) >= UUID_TEXT_LENGTH;
}

static bool parse_number(const char *text, uint64_t max_value, uint64_t *number) {
    return g_ascii_string_to_unsigned(text, 10, 0, max_value, number, nullptr);
}

static bool parse_mariadb_gtid(const char *text, GtidIntervals *intervals) {
    g_auto(GStrv) fields = g_strsplit(text, "-", 0);
    uint64_t domain, server_id;
    GtidInterval interval = {.first = 1};
    if (g_strv_length(fields) != 3 || !parse_number(fields[0], UINT32_MAX, &domain) ||
        !parse_number(fields[1], UINT32_MAX, &server_id) ||
        !parse_number(fields[2], UINT64_MAX, &interval.last))
        return false;
    g_snprintf(interval.origin, sizeof interval.origin, "%" PRIu64 "-%" PRIu64, domain, server_id);
    vector_append(intervals, interval);
    return true;
}

/* `text` is `N`, `N-M` or `N#THREAD`, and is modified. */
static bool parse_mysql_interval(char *text, GtidInterval *interval) {
    *strchrnul(text, '#') = '\0';
    char *dash = strchr(text, '-');
    if (dash)
        *dash = '\0';
    return parse_number(text, INT64_MAX, &interval->first) &&
           parse_number(dash ? dash + 1 : text, INT64_MAX, &interval->last) && interval->first >= 1 &&
           interval->first <= interval->last;
}

/* `text` is a UUID followed by intervals and tags. A tag applies to the intervals after it. */
static bool parse_mysql_gtids(const char *text, GtidIntervals *intervals) {
    g_auto(GStrv) fields = g_strsplit(text, ":", 0);
    if (!g_uuid_string_is_valid(fields[0]))
        return false;
    GtidInterval interval;
    g_strlcpy(interval.origin, fields[0], sizeof interval.origin);
    for (char **field = fields + 1; *field; field++) {
        if (g_ascii_isalpha(**field) || **field == '_') {
            if (strlen(*field) > MAX_TAG_LENGTH)
                return false;
            g_snprintf(interval.origin, sizeof interval.origin, "%s:%s", fields[0], *field);
            continue;
        }
        if (!parse_mysql_interval(*field, &interval))
            return false;
        vector_append(intervals, interval);
    }
    return true;
}

static int compare_intervals(const void *left_interval, const void *right_interval) {
    const GtidInterval *left = left_interval, *right = right_interval;
    int origin_order = strcmp(left->origin, right->origin);
    return origin_order ? origin_order : (left->first > right->first) - (left->first < right->first);
}

/* Sorts the intervals, and merges intervals that overlap or are adjacent. */
static void normalize_intervals(GtidIntervals *intervals) {
    if (!intervals->count)
        return;
    qsort(intervals->items, intervals->count, sizeof *intervals->items, compare_intervals);
    size_t count = 1;
    for (size_t i = 1; i < intervals->count; i++) {
        GtidInterval *previous = &intervals->items[count - 1];
        const GtidInterval *next = &intervals->items[i];
        if (g_str_equal(previous->origin, next->origin) && next->first - 1 <= previous->last)
            previous->last = MAX(previous->last, next->last);
        else
            intervals->items[count++] = *next;
    }
    intervals->count = count;
}

/* Adds `set` to `intervals`, and normalizes them. */
static bool parse_set(const char *set, GtidIntervals *intervals) {
    g_autofree char *lowercase_set = g_ascii_strdown(set, -1);
    g_auto(GStrv) items = g_strsplit(lowercase_set, ",", 0);
    for (char **item = items; *item; item++) {
        const char *text = g_strstrip(*item);
        if (*text && !(strchr(text, ':') ? parse_mysql_gtids : parse_mariadb_gtid)(text, intervals))
            return false;
    }
    normalize_intervals(intervals);
    return true;
}

static bool is_origin_start(const GtidIntervals *intervals, size_t index) {
    return index == 0 || !g_str_equal(intervals->items[index - 1].origin, intervals->items[index].origin);
}

char *gtid_set_merge(const char *set, const char *other_set) {
    AUTO_VECTOR(GtidInterval) intervals = {};
    if (!parse_set(set, &intervals) || !parse_set(other_set, &intervals))
        return nullptr;
    g_auto(Buffer) text = {};
    for (size_t i = 0; i < intervals.count; i++) {
        const GtidInterval *interval = &intervals.items[i];
        if (is_origin_start(&intervals, i))
            buffer_printf(&text, "%s%s", i ? "," : "", interval->origin);
        if (is_mysql_origin(interval->origin))
            buffer_printf(&text, ":%" PRIu64, interval->first);
        if (!is_mysql_origin(interval->origin) || interval->last > interval->first)
            buffer_printf(&text, "-%" PRIu64, interval->last);
    }
    return g_strdup(buffer_get_string(&text));
}

bool gtid_set_contains(const char *set, const char *subset) {
    g_autofree char *canonical_set = gtid_set_merge(set, "");
    g_autofree char *set_union = gtid_set_merge(set, subset);
    return set_union && g_strcmp0(canonical_set, set_union) == 0;
}

static void append_uint64(Buffer *output, uint64_t number) {
    uint64_t little_endian = GUINT64_TO_LE(number);
    buffer_append(output, (Bytes){(const char *)&little_endian, sizeof little_endian});
}

static void append_origin(Buffer *output, const char *origin, bool has_tags) {
    for (const char *digit = origin; digit < origin + UUID_TEXT_LENGTH; digit += 2) {
        digit += *digit == '-';
        buffer_append_char(output,
                           (char)(g_ascii_xdigit_value(digit[0]) << 4 | g_ascii_xdigit_value(digit[1])));
    }
    if (!has_tags)
        return;
    Bytes tag = bytes_from_string(origin[UUID_TEXT_LENGTH] ? origin + UUID_TEXT_LENGTH + 1 : "");
    buffer_append_char(output, (char)(tag.size << 1)); /* a variable-length integer of one byte */
    buffer_append(output, tag);
}

bool gtid_set_encode(const char *set, Buffer *output) {
    AUTO_VECTOR(GtidInterval) intervals = {};
    if (!parse_set(set, &intervals))
        return false;
    uint64_t origin_count = 0;
    bool has_tags = false;
    for (size_t i = 0; i < intervals.count; i++) {
        if (!is_mysql_origin(intervals.items[i].origin))
            return false;
        origin_count += is_origin_start(&intervals, i);
        has_tags |= intervals.items[i].origin[UUID_TEXT_LENGTH] != '\0';
    }
    /* Servers before 8.3 have no tags, and accept only the plain count. */
    append_uint64(output,
                  has_tags ? TAGGED_ENCODING << 56 | origin_count << 8 | TAGGED_ENCODING : origin_count);
    for (size_t start = 0, end; start < intervals.count; start = end) {
        end = start + 1;
        while (end < intervals.count && !is_origin_start(&intervals, end))
            end++;
        append_origin(output, intervals.items[start].origin, has_tags);
        append_uint64(output, end - start);
        for (size_t i = start; i < end; i++) {
            append_uint64(output, intervals.items[i].first);
            append_uint64(output, intervals.items[i].last + 1);
        }
    }
    return true;
}
