#include "config/config.h"
#include "tests/unit.h"

/* Loads a valid configuration with `line` appended as line 3. */
static Config *load_config_with_line(const char *line, GError **error) {
    g_autofree char *path = g_build_filename(unit_create_directory(), "rowfold.yaml", nullptr);
    g_autofree char *text = g_strconcat("source: {database: d}\ndatasets: {t: {table: t}}\n", line, nullptr);
    return g_file_set_contents(path, text, -1, error) ? config_load(path, error) : nullptr;
}

TEST(timezone_accepts_name_or_utc_offset) {
    const char *const lines[] = {"timezone: Asia/Shanghai", "timezone: +08:00"};
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autoptr(Config) config = load_config_with_line(lines[i], nullptr);
        REQUIRE(config);
        int interval = g_time_zone_find_interval(config->timezone, G_TIME_TYPE_UNIVERSAL, 1700000000);
        CU_ASSERT_EQUAL(g_time_zone_get_offset(config->timezone, interval), 8 * 3600);
    }
}

TEST(ambiguous_posix_timezone_is_rejected) {
    const char *const lines[] = {"timezone: UTC+8", "timezone: GMT-05:00"};
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autoptr(GError) error = nullptr;
        g_autoptr(Config) config = load_config_with_line(lines[i], &error);
        CU_ASSERT(error_has_code(error, ERROR_USAGE) && strstr(error->message, "rowfold.yaml:3: timezone"));
    }
}

TEST(table_pattern_that_could_not_match_is_rejected) {
    const char *const lines[] = {"feed: {ignore_tables: ['a.b, c.d']}", "feed: {ignore_tables: ['`a`.`b`']}",
                                 "feed: {ignore_tables: [b]}"};
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autoptr(GError) error = nullptr;
        g_autoptr(Config) config = load_config_with_line(lines[i], &error);
        CU_ASSERT(error_has_code(error, ERROR_USAGE) && strstr(error->message, "expected `database.table`"));
    }
}
