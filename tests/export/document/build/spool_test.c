#include "export/document/build/spool.h"

#include <pthread.h>

#include "tests/unit.h"

static const Int128 BOUNDS[] = {0, 100};

/* A spool of rows with a join value and one other value. */
static Spool *create_spool(const char *directory, GError **error) {
    return spool_new(directory, 2, BOUNDS, G_N_ELEMENTS(BOUNDS), error);
}

static void add_row(Spool *spool, const char *join_value, const char *value) {
    Row row = {(char *[]){(char *)join_value, (char *)value},
               (unsigned long[]){join_value ? strlen(join_value) : 0, value ? strlen(value) : 0}};
    CU_ASSERT(spool_add(spool, &row, 0, nullptr));
}

static void append_row(void *context, const Row *row) {
    buffer_append(context, row_get_value(row, 0));
    buffer_append_char(context, '=');
    buffer_append(context, row->values[1] ? row_get_value(row, 1) : BYTES("NULL"));
    buffer_append_char(context, ';');
}

static void assert_rows(const Spool *spool, Int128 min_value, Int128 max_value, const char *expected) {
    g_auto(Buffer) scratch = {};
    g_auto(Buffer) actual = {};
    CU_ASSERT(spool_read(spool, min_value, max_value, &scratch, append_row, &actual, nullptr));
    ASSERT_BYTES(buffer_get_bytes(&actual), expected);
}

TEST(read_range_is_inclusive_across_bins_and_omits_null_join_values) {
    g_autoptr(Spool) spool = create_spool(unit_create_directory(), nullptr);
    REQUIRE(spool);
    const char *const join_values[] = {"101", "100", nullptr, "-2", "0", "99", "-1", "18446744073709551615"};
    for (size_t i = 0; i < G_N_ELEMENTS(join_values); i++)
        add_row(spool, join_values[i], "a");
    REQUIRE(spool_seal(spool, nullptr));
    assert_rows(spool, -1, 99, "-1=a;0=a;99=a;");
    assert_rows(spool, 99, 100, "99=a;100=a;");
    assert_rows(spool, 1, 98, "");
    assert_rows(spool, UINT64_MAX, UINT64_MAX, "18446744073709551615=a;");
}

TEST(values_round_trip_at_size_tag_and_block_boundaries) {
    g_autoptr(Spool) spool = create_spool(unit_create_directory(), nullptr);
    REQUIRE(spool);
    g_auto(Buffer) expected = {};
    add_row(spool, "1", nullptr);
    buffer_printf(&expected, "1=NULL;");
    const size_t sizes[] = {0, 253, 254, 255, 256, 16 * KIB, 1, 40 * KIB, 2};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        g_autofree char *value = g_strnfill(sizes[i], (char)('a' + i));
        add_row(spool, "1", value);
        buffer_printf(&expected, "1=%s;", value);
    }
    REQUIRE(spool_seal(spool, nullptr));
    assert_rows(spool, 1, 1, buffer_get_string(&expected));
}

constexpr unsigned ROWS_PER_THREAD = 5'000;

static void *add_rows_concurrently(void *spool) {
    Row row = {(char *[]){(char[]){"7"}, (char[]){"a"}}, (unsigned long[]){1, 1}};
    for (unsigned i = 0; i < ROWS_PER_THREAD; i++)
        if (!spool_add(spool, &row, 0, nullptr))
            return nullptr;
    return spool;
}

TEST(concurrent_writers_to_one_bin_lose_no_row) {
    g_autoptr(Spool) spool = create_spool(unit_create_directory(), nullptr);
    REQUIRE(spool);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, nullptr, add_rows_concurrently, spool) == 0);
    CU_ASSERT_PTR_NOT_NULL(add_rows_concurrently(spool));
    void *thread_result;
    pthread_join(thread, &thread_result);
    CU_ASSERT_PTR_NOT_NULL(thread_result);
    REQUIRE(spool_seal(spool, nullptr));
    g_auto(Buffer) expected = {};
    for (unsigned i = 0; i < 2 * ROWS_PER_THREAD; i++)
        buffer_append(&expected, BYTES("7=a;"));
    assert_rows(spool, 7, 7, buffer_get_string(&expected));
}

TEST(a_missing_directory_is_named_in_the_error) {
    g_autofree char *directory = g_build_filename(unit_create_directory(), "missing", nullptr);
    g_autoptr(GError) error = nullptr;
    CU_ASSERT_PTR_NULL(create_spool(directory, &error));
    CU_ASSERT_PTR_NOT_NULL(strstr(error_get_message(error), directory));
}
