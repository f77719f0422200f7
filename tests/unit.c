#include "tests/unit.h"

#include <CUnit/Basic.h>

#include "base/file.h"

static GPtrArray *temporary_directories;

void unit_register(const char *file, const char *name, CU_TestFunc test) {
    if (!CU_registry_initialized())
        CU_initialize_registry();
    CU_pSuite suite = CU_get_suite(file);
    CU_add_test(suite ? suite : CU_add_suite(file, nullptr, nullptr), name, test);
}

void unit_assert_bytes(Bytes actual, const char *expected, const char *file, unsigned line) {
    g_autofree char *message =
        g_strdup_printf("actual %.*s, expected %s", BYTES_PRINTF_ARGS(actual), expected);
    CU_assertImplementation(actual.data && bytes_equal(actual, bytes_from_string(expected)), line, message,
                            file, "", CU_FALSE);
}

const char *unit_create_directory(void) {
    char *path = g_dir_make_tmp("rowfold-unit-XXXXXX", nullptr);
    g_ptr_array_add(temporary_directories, path);
    return path;
}

static void remove_directory(void *path) {
    /* A leftover temporary directory does not fail the tests. */
    (void)directory_remove_tree(path, nullptr);
    g_free(path);
}

static void select_tests(const char *filter) {
    CU_set_fail_on_inactive(CU_FALSE);
    for (CU_pSuite suite = CU_get_registry()->pSuite; suite; suite = suite->pNext)
        for (CU_pTest test = suite->pTest; test; test = test->pNext)
            CU_set_test_active(test, strstr(suite->pName, filter) || strstr(test->pName, filter));
}

/* With an argument, runs only the tests whose file or name contains argv[1]. */
int main(int argc, char **argv) {
    if (argc > 1)
        select_tests(argv[1]);
    temporary_directories = g_ptr_array_new_with_free_func(remove_directory);
    CU_basic_set_mode(CU_BRM_NORMAL);
    CU_basic_run_tests();
    bool passed = CU_get_number_of_tests_run() > 0 && CU_get_number_of_failures() == 0;
    CU_cleanup_registry();
    g_ptr_array_unref(temporary_directories);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
