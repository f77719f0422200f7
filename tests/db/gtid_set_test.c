#include "db/gtid_set.h"

#include "tests/unit.h"

#define FIRST_UUID "3e11fa47-71ca-11e1-9e33-c80aa9429562"
#define SECOND_UUID "4e11fa47-71ca-11e1-9e33-c80aa9429500"

static void assert_union(const char *set, const char *other_set, const char *expected) {
    g_autofree char *actual = gtid_set_merge(set, other_set);
    ASSERT_BYTES(bytes_from_string(actual ? actual : "malformed"), expected);
}

static void assert_encoding(const char *set, const char *expected_hex) {
    g_auto(Buffer) encoded = {};
    g_auto(Buffer) hex = {};
    CU_ASSERT(gtid_set_encode(set, &encoded));
    buffer_append_hex(&hex, buffer_get_bytes(&encoded));
    ASSERT_BYTES(buffer_get_bytes(&hex), expected_hex);
}

TEST(merge_joins_overlapping_and_adjacent_intervals) {
    assert_union(SECOND_UUID ":7,\n" FIRST_UUID ":1-5:9", FIRST_UUID ":3-6:8:11",
                 FIRST_UUID ":1-6:8-9:11," SECOND_UUID ":7");
    assert_union("", "", "");
}

TEST(merge_accepts_owned_gtids_and_tags) {
    assert_union(FIRST_UUID ":1-5:Blue:1-2", FIRST_UUID ":6#41:8#42," FIRST_UUID ":blue:3#7",
                 FIRST_UUID ":1-6:8," FIRST_UUID ":blue:1-3");
}

TEST(merge_keeps_the_last_mariadb_sequence_of_each_server) {
    assert_union("0-1-100,1-1-1", "0-1-90,0-2-105", "0-1-100,0-2-105,1-1-1");
}

TEST(malformed_sets_are_rejected) {
    const char *const sets[] = {"0-1",          "0-1-x", "x:1", FIRST_UUID ":0", FIRST_UUID ":5-4",
                                FIRST_UUID ":", "0-1-1'"};
    for (size_t i = 0; i < G_N_ELEMENTS(sets); i++) {
        assert_union(sets[i], "", "malformed");
        CU_ASSERT(!gtid_set_contains(sets[i], "") && !gtid_set_contains("", sets[i]));
    }
}

TEST(contains_detects_a_missing_transaction) {
    CU_ASSERT(gtid_set_contains(FIRST_UUID ":1-9," SECOND_UUID ":1", FIRST_UUID ":1-4:9"));
    CU_ASSERT(!gtid_set_contains(FIRST_UUID ":1-4:6-9", FIRST_UUID ":1-6"));
    CU_ASSERT(!gtid_set_contains(FIRST_UUID ":1-9", FIRST_UUID ":tag:1"));
    CU_ASSERT(gtid_set_contains("0-1-100,0-2-105", "0-1-100"));
    CU_ASSERT(!gtid_set_contains("0-1-100,0-2-105", "0-1-101"));
}

TEST(encode_writes_exclusive_interval_ends) {
    assert_encoding(FIRST_UUID ":1-5:7", "0100000000000000"
                                         "3e11fa4771ca11e19e33c80aa9429562"
                                         "0200000000000000"
                                         "01000000000000000600000000000000"
                                         "07000000000000000800000000000000");
    assert_encoding(FIRST_UUID ":ab:1", "0101000000000001"
                                        "3e11fa4771ca11e19e33c80aa9429562046162"
                                        "0100000000000000"
                                        "01000000000000000200000000000000");
    g_auto(Buffer) encoded = {};
    CU_ASSERT(!gtid_set_encode("0-1-100", &encoded));
}
