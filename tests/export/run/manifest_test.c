#include "tests/export/run/sample_run.h"

static Manifest *read_sample_manifest(void) {
    const char *directory = unit_create_directory();
    create_sample_run(directory, "2027-01-02", 7, SAMPLE_DAY);
    g_autofree char *path = g_build_filename(directory, LATEST_NAME, nullptr);
    return manifest_read(path, nullptr);
}

TEST(manifest_round_trips_with_totals) {
    g_autoptr(Manifest) manifest = read_sample_manifest();
    REQUIRE(manifest && manifest->file_count == 2);
    CU_ASSERT_STRING_EQUAL(manifest->run, "2027-01-02");
    CU_ASSERT(manifest->sequence == 7 && manifest->started == SAMPLE_DAY &&
              manifest->finished == SAMPLE_DAY + MINUTE);
    CU_ASSERT(manifest->document_count == 3 && manifest->size == 6 &&
              manifest->raw_size == (UINT64_C(1) << 40) + 3);
    g_autoptr(GPtrArray) names = manifest_list_file_names(manifest);
    CU_ASSERT_STRING_EQUAL(names->pdata[names->len - 1], "_SUCCESS");
}

/* Whether the sample is rejected, with `expected_text` in the message, after `key` is set to `value`. */
static bool is_rejected(bool in_part, const char *key, json_t *value, const char *expected_text) {
    g_autoptr(Manifest) manifest = read_sample_manifest();
    json_object_set_new(
        in_part ? json_array_get(json_object_get(manifest->json, "files"), 1) : manifest->json, key, value);
    g_autoptr(GError) error = nullptr;
    g_autoptr(Manifest) modified_manifest = manifest_from_json(manifest->json, &error);
    return !modified_manifest && strstr(error->message, expected_text);
}

TEST(path_traversal_names_are_rejected) {
    CU_ASSERT(is_rejected(false, "run", json_string(".."), "plain"));
    CU_ASSERT(is_rejected(false, "dataset", json_string("a/b"), "plain"));
    CU_ASSERT(is_rejected(false, "marker", json_string("_/../x"), "plain"));
    CU_ASSERT(is_rejected(true, "name", json_string("part-/../../x"), "plain"));
}

TEST(corruption_and_newer_formats_are_reported) {
    CU_ASSERT(is_rejected(false, "format", json_integer(MANIFEST_FORMAT + 1), "upgrade"));
    CU_ASSERT(is_rejected(false, "documents", json_string("3"), "damaged"));
    CU_ASSERT(is_rejected(false, "started", json_string("yesterday"), "damaged"));
    CU_ASSERT(is_rejected(true, "sha256", json_string("abc"), "checksum"));
}

TEST(missing_manifest_is_not_found) {
    g_autoptr(GError) error = nullptr;
    CU_ASSERT(!manifest_read(unit_create_directory(), &error) && error_has_code(error, ERROR_NOT_FOUND));
}
