#include "base/byte_set.h"
#include "tests/unit.h"

TEST(entries_are_indexed_in_insertion_order) {
    g_auto(ByteSet) set = {};
    CU_ASSERT_EQUAL(byte_set_find(&set, BYTES("b")), BYTE_SET_ABSENT);
    CU_ASSERT_EQUAL(byte_set_add(&set, BYTES("b")), 0);
    CU_ASSERT_EQUAL(byte_set_add(&set, BYTES("a")), 1);
    CU_ASSERT_EQUAL(byte_set_add(&set, BYTES("b")), 0);
    CU_ASSERT_EQUAL(set.count, 2);
    ASSERT_BYTES(byte_set_get(&set, 1), "a");
}

TEST(entries_that_differ_in_any_byte_are_distinct) {
    const Bytes entries[] = {BYTES(""),
                             BYTES("0"),
                             BYTES("00"),
                             BYTES("1"),
                             BYTES("01"),
                             BYTES("-1"),
                             BYTES(":"),
                             BYTES("10"),
                             BYTES("\0"),
                             BYTES("a\0b"),
                             BYTES("a\0c"),
                             BYTES("999999999999999"),
                             BYTES("0999999999999999"),
                             BYTES("1999999999999999")};
    g_auto(ByteSet) set = {};
    for (uint32_t i = 0; i < G_N_ELEMENTS(entries); i++)
        CU_ASSERT_EQUAL(byte_set_add(&set, entries[i]), i);
    for (uint32_t i = 0; i < G_N_ELEMENTS(entries); i++)
        CU_ASSERT_EQUAL(byte_set_find(&set, entries[i]), i);
}

static Bytes format_entry(Buffer *text, uint32_t index) {
    text->size = 0;
    buffer_printf(text, "%s%u", index % 2 ? "key" : "", index);
    return buffer_get_bytes(text);
}

TEST(set_grows_and_is_reusable_after_reset) {
    const uint32_t entry_counts[] = {100, 100000, 3, 5000};
    g_auto(ByteSet) set = {};
    g_auto(Buffer) text = {};
    for (size_t round_index = 0; round_index < G_N_ELEMENTS(entry_counts); round_index++) {
        for (uint32_t index = 0; index < entry_counts[round_index]; index++)
            REQUIRE(byte_set_add(&set, format_entry(&text, index)) == index);
        for (uint32_t index = 0; index < entry_counts[round_index]; index++)
            REQUIRE(byte_set_find(&set, format_entry(&text, index)) == index);
        CU_ASSERT_EQUAL(byte_set_find(&set, format_entry(&text, entry_counts[round_index])), BYTE_SET_ABSENT);
        byte_set_reset(&set);
        CU_ASSERT_EQUAL(byte_set_find(&set, BYTES("0")), BYTE_SET_ABSENT);
    }
}
