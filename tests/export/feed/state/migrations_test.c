#include "export/feed/state/transaction.h"
#include "tests/unit.h"

/* Creates a state in the current format, with one fact. The caller frees the path. */
static char *create_state_file(void) {
    char *path = g_build_filename(unit_create_directory(), "feed.db", nullptr);
    g_autoptr(State) state = state_open(path, nullptr);
    g_auto(Transaction) transaction = transaction_begin_write(state);
    state_set_integer(state, GLOBAL_SCOPE, FACT_VERSION, 42);
    CU_ASSERT(transaction_commit(&transaction, nullptr));
    return path;
}

static void execute_sql(const char *path, const char *sql) {
    Database database;
    database_open(&database, path);
    database_execute_script(&database, sql);
    CU_ASSERT(database_check(&database, nullptr));
    database_close(&database);
}

TEST(a_schema_that_a_newer_process_migrated_is_not_corruption) {
    g_autofree char *path = create_state_file();
    g_autoptr(State) state = state_open(path, nullptr);
    execute_sql(path, "ALTER TABLE scopes RENAME TO renamed; PRAGMA user_version = 1000");
    g_autoptr(GError) error = nullptr;
    g_auto(Transaction) transaction = transaction_begin_write(state);
    state_get_scope(state, "dataset", "video");
    CU_ASSERT(!transaction_commit(&transaction, &error) && error_has_code(error, ERROR_TOO_NEW));
    CU_ASSERT(!state_is_lost(state) && g_file_test(path, G_FILE_TEST_EXISTS));
}

TEST(a_missing_table_in_the_current_format_is_corruption) {
    g_autofree char *path = create_state_file();
    g_autoptr(State) state = state_open(path, nullptr);
    execute_sql(path, "DROP TABLE scopes");
    g_autoptr(GError) error = nullptr;
    g_auto(Transaction) transaction = transaction_begin_write(state);
    state_get_scope(state, "dataset", "video");
    CU_ASSERT(!transaction_commit(&transaction, &error) && error_has_code(error, ERROR_CORRUPT));
    CU_ASSERT(state_is_lost(state));
}

/* Opens `path` with the current migrations followed by `script`, to simulate a newer release. */
static State *open_with_extra_migration(const char *path, const char *script, GError **error) {
    size_t script_count = (size_t)state_migrations.latest_format;
    g_autofree const char **scripts = g_new(const char *, script_count + 1);
    for (size_t i = 0; i < script_count; i++)
        scripts[i] = state_migrations.scripts[i];
    scripts[script_count] = script;
    return state_open_with_migrations(path, &(Migrations){scripts, (int64_t)script_count + 1}, error);
}

static void assert_version_fact(State *state, int64_t expected) {
    REQUIRE(state != nullptr);
    g_auto(Transaction) transaction = transaction_begin_read(state);
    CU_ASSERT_EQUAL(state_get_integer(state, GLOBAL_SCOPE, FACT_VERSION), expected);
    CU_ASSERT(transaction_commit(&transaction, nullptr));
}

TEST(an_older_format_is_migrated_exactly_once) {
    g_autofree char *path = create_state_file();
    for (int i = 0; i < 2; i++) {
        g_autoptr(State) state = open_with_extra_migration(
            path, "UPDATE facts SET value = value + 1 WHERE name = 'version'", nullptr);
        assert_version_fact(state, 43);
    }
    g_autoptr(GError) error = nullptr;
    CU_ASSERT(!state_open(path, &error) && error_has_code(error, ERROR_TOO_NEW));
}

TEST(a_failed_migration_is_rolled_back_and_is_not_corruption) {
    g_autofree char *path = create_state_file();
    g_autoptr(GError) error = nullptr;
    CU_ASSERT(!open_with_extra_migration(path, "DELETE FROM facts; DROP TABLE missing", &error));
    CU_ASSERT(error_has_code(error, ERROR_FAILED) && strstr(error->message, "cannot migrate"));
    g_autoptr(State) state = state_open(path, nullptr);
    assert_version_fact(state, 42);
}
