#include "base/clock.h"
#include "config/units.h"
#include "tests/unit.h"

constexpr int REJECTED = -999;

/* Returns REJECTED on failure, which must be a usage error that quotes the text. */
static int64_t parse_or_reject(bool (*parse)(const char *, int64_t *, GError **), const char *text) {
    g_autoptr(GError) error = nullptr;
    int64_t value = 0;
    if (parse(text, &value, &error))
        return value;
    CU_ASSERT(error_has_code(error, ERROR_USAGE) && strstr(error->message, text));
    return REJECTED;
}

TEST(counts_accept_thousands_separators) {
    CU_ASSERT_EQUAL(parse_or_reject(units_parse_count, "600"), 600);
    CU_ASSERT_EQUAL(parse_or_reject(units_parse_count, "1,000,000"), 1000000);
    CU_ASSERT_EQUAL(parse_or_reject(units_parse_count, "50_000"), 50000);
    const char *const invalid_inputs[] = {"", "1,5", "1.000", "1e3", "10k", "0x10", "9223372036854775808"};
    for (size_t i = 0; i < G_N_ELEMENTS(invalid_inputs); i++)
        CU_ASSERT_EQUAL(parse_or_reject(units_parse_count, invalid_inputs[i]), REJECTED);
}

TEST(sizes_distinguish_decimal_and_binary_units) {
    CU_ASSERT_EQUAL(parse_or_reject(units_parse_size, "1000"), 1000);
    CU_ASSERT_EQUAL(parse_or_reject(units_parse_size, "4 MB"), 4000000);
    CU_ASSERT_EQUAL(parse_or_reject(units_parse_size, "256MiB"), 256 << 20);
    CU_ASSERT_EQUAL(parse_or_reject(units_parse_size, "1.5k"), 1536);
    const char *const invalid_inputs[] = {"", "MiB", "-1", "1,5 MB", "1.2.3", "1MB 2kB", "9999999999999 GB"};
    for (size_t i = 0; i < G_N_ELEMENTS(invalid_inputs); i++)
        CU_ASSERT_EQUAL(parse_or_reject(units_parse_size, invalid_inputs[i]), REJECTED);
}

TEST(durations_require_units_and_sum_components) {
    CU_ASSERT_EQUAL(parse_or_reject(units_parse_duration, "100ms"), 100 * MILLISECOND);
    CU_ASSERT_EQUAL(parse_or_reject(units_parse_duration, "1h30m"), 90 * MINUTE);
    CU_ASSERT_EQUAL(parse_or_reject(units_parse_duration, "0.5 Days"), 12 * HOUR);
    const char *const invalid_inputs[] = {"", "10", "1h30", "-1s", "1 month", "99999999999w"};
    for (size_t i = 0; i < G_N_ELEMENTS(invalid_inputs); i++)
        CU_ASSERT_EQUAL(parse_or_reject(units_parse_duration, invalid_inputs[i]), REJECTED);
}

TEST(booleans_accept_synonyms_in_any_case) {
    bool value = false;
    CU_ASSERT(units_parse_boolean("Yes", &value, nullptr) && value);
    CU_ASSERT(units_parse_boolean("OFF", &value, nullptr) && !value);
    CU_ASSERT_FALSE(units_parse_boolean("maybe", &value, nullptr));
}
