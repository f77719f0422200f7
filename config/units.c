#include "config/units.h"

#include <string.h>

#include "base/clock.h"

typedef struct {
    const char *names; /* each name is delimited by spaces */
    int64_t factor;
} QuantityUnit;

static const QuantityUnit size_units[] = {
    {"  b byte bytes ", 1},  {" kb ", 1000},          {" mb ", 1000000},       {" gb ", 1000000000},
    {" k ki kib ", 1 << 10}, {" m mi mib ", 1 << 20}, {" g gi gib ", 1 << 30}, {},
};

static const QuantityUnit time_units[] = {
    {" ms msec millisecond milliseconds ", MILLISECOND},
    {" s sec secs second seconds ", SECOND},
    {" m min mins minute minutes ", MINUTE},
    {" h hr hrs hour hours ", HOUR},
    {" d day days ", DAY},
    {" w week weeks ", 7 * DAY},
    {},
};

/* Adds a number with a unit from `units` to `*total`, and advances `*text`. */
static bool read_quantity(const char **text, const QuantityUnit *units, double *total) {
    const char *cursor = *text + strspn(*text, " ");
    size_t digit_count = strspn(cursor, G_CSET_DIGITS ".");
    g_autofree char *number = g_strndup(cursor, digit_count);
    char *number_end;
    double value = g_ascii_strtod(number, &number_end);
    if (!digit_count || *number_end)
        return false;
    cursor += digit_count + strspn(cursor + digit_count, " ");
    size_t letter_count = strspn(cursor, G_CSET_A_2_Z G_CSET_a_2_z);
    g_autofree char *name = g_ascii_strdown(cursor, (gssize)letter_count);
    g_autofree char *padded_name = g_strdup_printf(" %s ", name);
    *text = cursor + letter_count + strspn(cursor + letter_count, " ");
    for (const QuantityUnit *unit = units; unit->names; unit++)
        if (strstr(unit->names, padded_name)) {
            *total += value * (double)unit->factor;
            return *total < 1e18;
        }
    return false;
}

bool units_parse_count(const char *text, int64_t *count, GError **error) {
    g_autoptr(GString) digits = g_string_new(text);
    if (g_regex_match_simple("^\\d{1,3}([,_ ]\\d{3})+$", text, 0, 0))
        for (const char *const *separator = (const char *const[]){",", "_", " ", nullptr}; *separator;
             separator++)
            g_string_replace(digits, *separator, "", 0);
    if (!g_ascii_string_to_signed(g_strstrip(digits->str), 10, INT64_MIN, INT64_MAX, count, nullptr))
        return fail_with_code(error, ERROR_USAGE, "`%s` is not an integer", text);
    return true;
}

bool units_parse_size(const char *text, int64_t *bytes, GError **error) {
    const char *remaining = text;
    double total = 0;
    if (!read_quantity(&remaining, size_units, &total) || *remaining)
        return fail_with_code(error, ERROR_USAGE, "`%s` is not a size; write one like 256MiB or 4 MB", text);
    *bytes = (int64_t)(total + 0.5);
    return true;
}

bool units_parse_duration(const char *text, int64_t *duration, GError **error) {
    const char *remaining = text;
    double total = 0;
    do {
        if (!read_quantity(&remaining, time_units, &total))
            return fail_with_code(error, ERROR_USAGE,
                                  "`%s` is not a duration; specify a unit, as in 100ms, 10s, 5m, 2h or 4d",
                                  text);
    } while (*remaining);
    *duration = (int64_t)(total + 0.5);
    return true;
}

bool units_parse_boolean(const char *text, bool *value, GError **error) {
    static const char *const true_names[] = {"true", "yes", "on", "1", nullptr};
    static const char *const false_names[] = {"false", "no", "off", "0", nullptr};
    g_autofree char *normalized_text = g_strstrip(g_ascii_strdown(text, -1));
    *value = g_strv_contains(true_names, normalized_text);
    if (*value)
        return true;
    if (g_strv_contains(false_names, normalized_text))
        return true;
    return fail_with_code(error, ERROR_USAGE, "`%s` is neither true nor false", text);
}
