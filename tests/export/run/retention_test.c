#include "export/run/retention.h"
#include "tests/export/run/sample_run.h"

/* Runs a, b, c and d, a day apart; d started on SAMPLE_DAY. */
static const char *create_four_runs(void) {
    const char *directory = unit_create_directory();
    for (int i = 0; i < 4; i++)
        create_sample_run(directory, (const char[]){(char)('a' + i), '\0'}, i + 1,
                          SAMPLE_DAY - (3 - i) * DAY);
    return directory;
}

static void assert_entry_names(const char *directory, const char *subdirectory, const char *expected,
                               unsigned line) {
    g_autofree char *path = g_build_filename(directory, subdirectory, nullptr);
    g_autoptr(GPtrArray) names = directory_list(path, nullptr);
    g_auto(Buffer) text = {};
    for (guint i = 0; i < names->len; i++)
        buffer_printf(&text, "%s%s", i ? " " : "", (const char *)names->pdata[i]);
    unit_assert_bytes(buffer_get_bytes(&text), expected, __FILE__, line);
}
#define ASSERT_NAMES(directory, subdirectory, expected)                                                      \
    assert_entry_names(directory, subdirectory, expected, __LINE__)

static bool apply_retention(const char *directory, RetentionLimit limit, const char *archive_directory,
                            int64_t now) {
    return retention_apply(
        directory,
        &(Config){.retention = {.keep = limit, .archive = archive_directory}, .destinations = &(GPtrArray){}},
        now, false, nullptr);
}

static void rename_entry(const char *directory, const char *old_name, const char *new_name) {
    g_autofree char *old_path = g_build_filename(directory, old_name, nullptr);
    g_autofree char *new_path = g_build_filename(directory, new_name, nullptr);
    CU_ASSERT(file_rename(old_path, new_path, nullptr));
}

TEST(count_limit_keeps_the_newest_runs) {
    const char *directory = create_four_runs();
    CU_ASSERT(apply_retention(directory, (RetentionLimit){.run_count = 2}, nullptr, SAMPLE_DAY + 100 * DAY));
    ASSERT_NAMES(directory, "", "c d latest");
}

TEST(age_limit_uses_start_time_and_keeps_the_newest_run) {
    const char *directory = create_four_runs();
    CU_ASSERT(apply_retention(directory, (RetentionLimit){.age = 2 * DAY}, nullptr, SAMPLE_DAY - SECOND));
    ASSERT_NAMES(directory, "", "b c d latest");
    CU_ASSERT(apply_retention(directory, (RetentionLimit){.age = 2 * DAY}, nullptr, SAMPLE_DAY));
    ASSERT_NAMES(directory, "", "c d latest");
    CU_ASSERT(apply_retention(directory, (RetentionLimit){.age = 2 * DAY}, nullptr, SAMPLE_DAY + 100 * DAY));
    ASSERT_NAMES(directory, "", "d latest");
}

TEST(a_dry_run_changes_nothing) {
    const char *directory = create_four_runs();
    CU_ASSERT(retention_apply(directory,
                              &(Config){.retention = {.keep.run_count = 1}, .destinations = &(GPtrArray){}},
                              SAMPLE_DAY, true, nullptr));
    ASSERT_NAMES(directory, "", "a b c d latest");
}

TEST(archiving_moves_every_file) {
    const char *directory = create_four_runs(), *archive_directory = unit_create_directory();
    CU_ASSERT(apply_retention(directory, (RetentionLimit){.run_count = 2}, archive_directory, SAMPLE_DAY));
    ASSERT_NAMES(directory, "", "c d latest");
    ASSERT_NAMES(archive_directory, "video", "a b");
    ASSERT_NAMES(archive_directory, "video/a",
                 "_SUCCESS _digests _manifest.json part-00000.jsonl part-00001.jsonl");
}

TEST(archive_name_collision_keeps_both_runs) {
    const char *directory = create_four_runs(), *archive_directory = unit_create_directory();
    g_autofree char *archived_dataset_directory = g_build_filename(archive_directory, "video", nullptr);
    create_sample_run(archived_dataset_directory, "a", 99, SAMPLE_DAY);
    CU_ASSERT_TRUE(
        apply_retention(directory, (RetentionLimit){.run_count = 3}, archive_directory, SAMPLE_DAY));
    ASSERT_NAMES(directory, "", "b c d latest");
    ASSERT_NAMES(archived_dataset_directory, "", "a a.2 latest");
}

TEST(unlisted_files_are_kept) {
    const char *directory = create_four_runs();
    create_sample_file(directory, "notes");
    create_sample_file(directory, "b/mine");
    rename_entry(directory, "a", "a-copy");
    CU_ASSERT(apply_retention(directory, (RetentionLimit){.run_count = 1}, nullptr, SAMPLE_DAY));
    ASSERT_NAMES(directory, "", "a-copy b d latest notes");
    ASSERT_NAMES(directory, "b", "mine");
}

TEST(interrupted_removal_is_completed) {
    const char *directory = create_four_runs();
    g_autofree char *latest_path = g_build_filename(directory, LATEST_NAME, nullptr);
    rename_entry(directory, "a", ".leaving-a");
    REQUIRE(file_replace_symlink(latest_path, "c", nullptr));
    CU_ASSERT(apply_retention(directory, (RetentionLimit){.run_count = 1}, nullptr, SAMPLE_DAY));
    ASSERT_NAMES(directory, "", "d latest");
    g_autofree char *target = g_file_read_link(latest_path, nullptr);
    CU_ASSERT_STRING_EQUAL(target, "d");
}
