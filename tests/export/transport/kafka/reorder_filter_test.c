#include "export/transport/kafka/reorder_filter.h"

#include "tests/unit.h"

static bool accept_message(ReorderFilter *filter, const char *key, int64_t version, int partition) {
    return reorder_filter_accept(filter, &(Message){.key = bytes_from_string(key), .version = version},
                                 partition);
}

TEST(only_a_lower_version_in_another_partition_is_superseded) {
    ReorderFilter filter = {};
    CU_ASSERT(accept_message(&filter, "a", 5, 4));
    CU_ASSERT_FALSE(accept_message(&filter, "a", 3, 1));
    CU_ASSERT_FALSE(accept_message(&filter, "a", 4, 1));
    CU_ASSERT(accept_message(&filter, "b", 3, 1));
    CU_ASSERT(accept_message(&filter, "a", 5, 4));
    CU_ASSERT(accept_message(&filter, "a", 6, 1));
    CU_ASSERT(accept_message(&filter, "a", 2, 1));
    reorder_filter_clear(&filter);
}

TEST(key_is_discarded_by_the_second_rotation) {
    ReorderFilter filter = {};
    CU_ASSERT(accept_message(&filter, "a", 5, 4));
    CU_ASSERT(accept_message(&filter, "b", 5, 4));
    reorder_filter_rotate(&filter);
    CU_ASSERT_FALSE(accept_message(&filter, "a", 3, 1));
    reorder_filter_rotate(&filter);
    CU_ASSERT(accept_message(&filter, "b", 3, 1));
    reorder_filter_clear(&filter);
}

/* Of 4 partitions, Kafka's Java client selects 0 for the key "a", and 2 for "c". */
TEST(only_offsets_are_stored_until_a_key_is_in_an_unexpected_partition) {
    ReorderFilter filter = {.partition_count = 4};
    CU_ASSERT(reorder_filter_skip(&filter, BYTES("a"), 0, 10));
    reorder_filter_rotate(&filter);
    CU_ASSERT(reorder_filter_skip(&filter, BYTES("a"), 0, 11));
    CU_ASSERT(reorder_filter_skip(&filter, BYTES("c"), 2, 0));
    reorder_filter_rotate(&filter);
    CU_ASSERT(reorder_filter_skip(&filter, BYTES("a"), 0, 15));
    CU_ASSERT_FALSE(reorder_filter_skip(&filter, BYTES("a"), 1, 7));
    CU_ASSERT_FALSE(reorder_filter_skip(&filter, BYTES("a"), 4, 7));
    CU_ASSERT_EQUAL(filter.current.keys.count + filter.previous.keys.count, 0);
    const OffsetRange expected_ranges[] = {{11, 16}, {}, {0, 1}, {}};
    for (int i = 0; i < 4; i++) {
        OffsetRange range = reorder_filter_get_skipped_range(&filter, i);
        CU_ASSERT(range.start == expected_ranges[i].start && range.end == expected_ranges[i].end);
    }
    reorder_filter_clear(&filter);
}
