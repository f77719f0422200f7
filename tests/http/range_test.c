#include "http/range.h"
#include "tests/unit.h"

#define ASSERT_RANGE(header, size, expected_kind, expected_offset, expected_length)                          \
    do {                                                                                                     \
        ByteRange range = range_parse(header, size);                                                         \
        CU_ASSERT(range.kind == (expected_kind) && range.offset == (expected_offset) &&                      \
                  range.length == (expected_length));                                                        \
    } while (0)
#define ASSERT_PARTIAL(header, offset, length) ASSERT_RANGE(header, 100, RANGE_PARTIAL, offset, length)
#define ASSERT_FULL(header) ASSERT_RANGE(header, 100, RANGE_FULL, 0, 100)
#define ASSERT_UNSATISFIABLE(header, size) CU_ASSERT(range_parse(header, size).kind == RANGE_UNSATISFIABLE)

TEST(bounds_are_inclusive_and_optional) {
    ASSERT_PARTIAL("bytes=0-0", 0, 1);
    ASSERT_PARTIAL("Bytes= 10-19 ", 10, 10);
    ASSERT_PARTIAL("bytes=99-", 99, 1);
    ASSERT_PARTIAL("bytes=-10", 90, 10);
}

TEST(range_is_clamped_to_file_size) {
    ASSERT_PARTIAL("bytes=90-100", 90, 10);
    ASSERT_PARTIAL("bytes=-101", 0, 100);
    ASSERT_PARTIAL("bytes=1-18446744073709551617", 1, 99);
}

TEST(range_outside_file_is_unsatisfiable) {
    ASSERT_UNSATISFIABLE("bytes=100-", 100);
    ASSERT_UNSATISFIABLE("bytes=18446744073709551616-", 100);
    ASSERT_UNSATISFIABLE("bytes=-0", 100);
    ASSERT_UNSATISFIABLE("bytes=0-", 0);
}

TEST(malformed_or_multiple_ranges_select_full_file) {
    ASSERT_FULL(nullptr);
    ASSERT_FULL("");
    ASSERT_FULL("bytes=");
    ASSERT_FULL("bytes=-");
    ASSERT_FULL("bytes=5");
    ASSERT_FULL("bytes=9-5");
    ASSERT_FULL("bytes=18446744073709551615-18446744073709551614");
    ASSERT_FULL("bytes=1-2x");
    ASSERT_FULL("bytes=0-1,4-5");
    ASSERT_FULL("lines=0-1");
}

TEST(offset_and_length_can_exceed_4_gib) {
    const uint64_t four_gib = UINT64_C(1) << 32;
    ASSERT_RANGE("bytes=4294967297-", 3 * four_gib, RANGE_PARTIAL, four_gib + 1, 2 * four_gib - 1);
}
