#include "export/format/parquet/scalars.h"

#include "base/number_text.h"
#include "tests/unit.h"

static bool is_integer(const char *text, unsigned bit_width, bool is_unsigned) {
    SchemaNode type = {.bit_width = bit_width, .is_unsigned = is_unsigned};
    return scalar_parse_integer(bytes_from_string(text), &type, &(uint64_t){}) > 0;
}

TEST(integer_outside_its_range_is_rejected) {
    CU_ASSERT(is_integer("-128", 8, false) && !is_integer("-129", 8, false));
    CU_ASSERT(is_integer("127", 8, false) && !is_integer("128", 8, false));
    CU_ASSERT(is_integer("255", 8, true) && !is_integer("256", 8, true) && !is_integer("-1", 8, true));
    CU_ASSERT(is_integer("-9223372036854775808", 64, false) && !is_integer("9223372036854775808", 64, false));
    CU_ASSERT(is_integer("18446744073709551615", 64, true) && !is_integer("18446744073709551616", 64, true));
    CU_ASSERT(!is_integer("-", 64, false) && !is_integer("", 64, false) && !is_integer("01", 64, false));
}

TEST(decimal_is_scaled_and_never_rounded) {
    const SchemaNode type = {.precision = 4, .scale = 2};
    __int128 value;
    CU_ASSERT(scalar_parse_decimal(BYTES("-99.5,"), &type, &value) == 5 && value == -9950);
    CU_ASSERT(scalar_parse_decimal(BYTES("7"), &type, &value) == 1 && value == 700);
    CU_ASSERT(scalar_parse_decimal(BYTES("0.0100"), &type, &value) == 6 && value == 1);
    CU_ASSERT(!scalar_parse_decimal(BYTES("0.001"), &type, &value));
    CU_ASSERT(!scalar_parse_decimal(BYTES("100"), &type, &value));
}

TEST(printed_floats_and_doubles_parse_to_the_same_value) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 20'000; i++) {
        double wide = g_rand_int(random) / (i % 2 ? 1000.0 : -7.0) / (double)(UINT64_C(1) << i % 3 * 30),
               parsed_wide;
        float narrow = (float)wide, parsed_narrow;
        char text[NUMBER_BUFFER_SIZE];
        Bytes number = {text, (size_t)(number_write_double(text, wide) - text)};
        REQUIRE(scalar_parse_double(number, &parsed_wide) == number.size && parsed_wide == wide);
        number.size = (size_t)(number_write_float(text, narrow) - text);
        REQUIRE(scalar_parse_float(number, &parsed_narrow) == number.size && parsed_narrow == narrow);
    }
    CU_ASSERT(!scalar_parse_double(BYTES("1e999"), &(double){}) &&
              !scalar_parse_float(BYTES("1e39"), &(float){}));
}

TEST(dates_agree_with_glib) {
    GDate epoch = {};
    g_date_set_dmy(&epoch, 1, G_DATE_JANUARY, 1970);
    for (GDateYear year = 1; year <= 9999; year = (GDateYear)(year + (year < 1890 || year > 2110 ? 99 : 1)))
        for (GDateMonth month = 0; month <= G_DATE_DECEMBER; month++)
            for (GDateDay day = 0; day <= 31; day = (GDateDay)(day == 1 ? 28 : day + 1)) {
                g_autofree char *text = g_strdup_printf("\"%04d-%02d-%02d\"", year, (int)month, day);
                int64_t day_count;
                bool is_valid;
                REQUIRE(scalar_parse_date(bytes_from_string(text), SCHEMA_DATE, &day_count, &is_valid) == 12);
                REQUIRE(is_valid == (bool)g_date_valid_dmy(day, month, year));
                if (!is_valid)
                    continue;
                GDate date = {};
                g_date_set_dmy(&date, day, month, year);
                REQUIRE(day_count == g_date_days_between(&epoch, &date));
            }
}
