#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/number_text.h"
#include "export/document/value/raw_json.h"
#include "tests/unit.h"

static int count_significant_digits(const char *text) {
    int digit_count = 0, significant_count = 0;
    for (text += strspn(text, "-0."); *text && *text != 'e'; text++) {
        digit_count += *text != '.';
        if (*text > '0')
            significant_count = digit_count;
    }
    return significant_count;
}

static int count_printf_round_trip_digits(float value) {
    for (int digit_count = 1;; digit_count++) {
        char text[32];
        snprintf(text, sizeof text, "%.*e", digit_count - 1, (double)value);
        if (strtof(text, nullptr) == value)
            return digit_count;
    }
}

static void append_float(Buffer *output, float value) {
    buffer_commit(output, number_write_float(buffer_reserve(output, NUMBER_BUFFER_SIZE), value));
}

static bool is_exact_and_shortest(float value) {
    g_auto(Buffer) output = {};
    append_float(&output, value);
    return raw_json_scan_number(buffer_get_bytes(&output)) == output.size &&
           strtof(buffer_get_string(&output), nullptr) == value &&
           count_significant_digits(output.data) <= count_printf_round_trip_digits(value);
}

TEST(floats_use_the_server_double_format) {
    const struct {
        float value;
        const char *text;
    } cases[] = {{0, "0"},
                 {-0.0F, "-0"},
                 {0.1F, "0.1"},
                 {-2.5F, "-2.5"},
                 {16777216, "16777216"},
                 {1e14F, "100000000000000"},
                 {1e15F, "1e15"},
                 {1e-15F, "0.000000000000001"},
                 {1e-16F, "1e-16"},
                 {FLT_MAX, "3.4028235e38"},
                 {FLT_TRUE_MIN, "1e-45"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Buffer) output = {};
        append_float(&output, cases[i].value);
        ASSERT_BYTES(buffer_get_bytes(&output), cases[i].text);
    }
}

TEST(floats_round_trip_with_no_more_digits_than_printf) {
    for (uint32_t bits = 1; bits < 0x7F800000; bits += 20011) {
        float value;
        memcpy(&value, &bits, sizeof value);
        REQUIRE(is_exact_and_shortest(value));
    }
}

static bool is_exact_and_shortest_with_neighbors(float value) {
    return is_exact_and_shortest(nextafterf(value, 0)) && is_exact_and_shortest(value) &&
           is_exact_and_shortest(nextafterf(value, FLT_MAX));
}

TEST(neighbors_of_powers_of_two_and_ten_are_exact_and_shortest) {
    for (int exponent = -149; exponent <= 127; exponent++)
        CU_ASSERT(is_exact_and_shortest_with_neighbors(ldexpf(1, exponent)));
    for (int exponent = -45; exponent <= 38; exponent++)
        CU_ASSERT(is_exact_and_shortest_with_neighbors((float)pow(10, exponent)));
}

TEST(doubles_round_trip_with_minimal_digit_count) {
    g_autoptr(GRand) generator = g_rand_new_with_seed(1);
    for (uint64_t i = 1; i < 200000; i++) {
        /* Powers of two, their neighbors, and random values. */
        uint64_t bits = (i % 2047) << 52 |
                        (i < 5000 ? i / 2047 : (uint64_t)g_rand_int(generator) << 20 ^ g_rand_int(generator));
        double value;
        memcpy(&value, &bits, sizeof value);
        char text[NUMBER_BUFFER_SIZE], shorter_text[NUMBER_BUFFER_SIZE];
        *number_write_double(text, value) = '\0';
        REQUIRE(strtod(text, nullptr) == value);
        snprintf(shorter_text, sizeof shorter_text, "%.*e", count_significant_digits(text) - 2, value);
        REQUIRE(count_significant_digits(text) == 1 || strtod(shorter_text, nullptr) != value);
    }
}

TEST(integers_of_every_length_match_printf) {
    for (uint64_t number = 1, previous = 0; number > previous; previous = number, number += number / 9 + 1) {
        char text[NUMBER_BUFFER_SIZE], expected[NUMBER_BUFFER_SIZE];
        *number_write_unsigned(text, number - 1) = '\0';
        snprintf(expected, sizeof expected, "%" PRIu64, number - 1);
        CU_ASSERT_STRING_EQUAL(text, expected);
        *number_write_signed(text, (int64_t)-number) = '\0';
        snprintf(expected, sizeof expected, "%" PRId64, (int64_t)-number);
        CU_ASSERT_STRING_EQUAL(text, expected);
    }
}
