#include <stdio.h>

#include "tests/export/run/sample_run.h"

static void assert_run_name(const char *directory, const char *zone_name, int64_t start_time,
                            const char *expected) {
    g_autoptr(GTimeZone) zone = g_time_zone_new_identifier(zone_name);
    g_autoptr(GPtrArray) runs = runs_list(directory, nullptr);
    g_autofree char *name = runs_choose_name(directory, runs, zone, start_time);
    ASSERT_BYTES(bytes_from_string(name), expected);
}

TEST(run_name_is_the_local_date) {
    assert_run_name(unit_create_directory(), "UTC", SAMPLE_DAY + 20 * HOUR, "2027-01-02");
    assert_run_name(unit_create_directory(), "+08:00", SAMPLE_DAY + 20 * HOUR, "2027-01-03");
}

TEST(later_runs_of_a_day_have_a_time_suffix) {
    const char *directory = unit_create_directory();
    create_sample_run(directory, "2027-01-02", 1, SAMPLE_DAY);
    assert_run_name(directory, "UTC", SAMPLE_DAY + HOUR, "2027-01-02_010000");
    assert_run_name(directory, "UTC", SAMPLE_DAY + DAY, "2027-01-03");
}

TEST(a_name_is_not_reused_after_retention_or_a_clock_step) {
    const char *directory = unit_create_directory();
    create_sample_run(directory, "2027-01-02_010000", 2, SAMPLE_DAY + HOUR);
    assert_run_name(directory, "UTC", SAMPLE_DAY + HOUR, "2027-01-02_010001");
    assert_run_name(directory, "UTC", SAMPLE_DAY + MINUTE, "2027-01-02_010001");
}

TEST(existing_file_name_is_not_reused) {
    const char *directory = unit_create_directory();
    create_sample_file(directory, "2027-01-02");
    assert_run_name(directory, "UTC", SAMPLE_DAY + HOUR, "2027-01-02_010000");
}

TEST(only_finished_runs_are_listed_in_sequence_order) {
    const char *directory = unit_create_directory();
    create_sample_run(directory, "2027-01-03", 1, SAMPLE_DAY + DAY);
    create_sample_run(directory, "2027-01-02", 2, SAMPLE_DAY);
    create_sample_run(directory, "2027-01-04", 3, SAMPLE_DAY + 2 * DAY);
    g_autofree char *marker_path = g_build_filename(directory, "2027-01-04", "_SUCCESS", nullptr);
    REQUIRE(remove(marker_path) == 0);
    g_autoptr(GPtrArray) runs = runs_list(directory, nullptr);
    REQUIRE(runs->len == 2);
    CU_ASSERT_STRING_EQUAL(((const Run *)runs->pdata[0])->name, "2027-01-02");
}
