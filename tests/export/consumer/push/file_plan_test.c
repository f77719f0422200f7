#include "export/consumer/push/file_plan.h"

#include "tests/unit.h"

/* `pattern` is repeated `repeat_count` times, and has the size of each part in MiB. `expected` has the part
 * count of each file. */
static void assert_groups(const char *pattern, size_t repeat_count, const char *expected) {
    g_auto(GStrv) sizes = g_strsplit(pattern, " ", -1);
    size_t pattern_length = g_strv_length(sizes), part_count = pattern_length * repeat_count;
    g_autofree PartSummary *parts = g_new(PartSummary, part_count);
    for (size_t i = 0; i < part_count; i++) {
        uint64_t size = g_ascii_strtoull(sizes[i % pattern_length], nullptr, 10) * MIB;
        parts[i] = (PartSummary){.size = size, .raw_size = 5 * size};
    }
    g_autofree size_t *part_counts = g_new(size_t, part_count);
    size_t file_count = file_plan_group_parts(parts, part_count, part_counts);
    REQUIRE(file_count <= part_count);
    g_auto(Buffer) actual = {};
    for (size_t i = 0; i < file_count; i++)
        buffer_printf(&actual, "%s%zu", i ? " " : "", part_counts[i]);
    ASSERT_BYTES(buffer_get_bytes(&actual), expected);
}

TEST(a_small_run_becomes_one_file) {
    assert_groups("0", 3, "3");
    assert_groups("1", 63, "63");
}

TEST(a_medium_run_has_a_file_for_each_thread) {
    assert_groups("1", 64, "32 32");
    assert_groups("10", 100, "25 25 25 25");
}

TEST(a_large_run_has_files_of_at_least_one_block) {
    assert_groups("16", 64, "8 8 8 8 8 8 8 8");
}

TEST(large_and_empty_parts_are_all_assigned) {
    assert_groups("900", 2, "1 1");
    assert_groups("500 0 0", 1, "3");
    assert_groups("1 1 500 1", 1, "2 1 1");
}
