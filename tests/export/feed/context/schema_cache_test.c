#include "export/feed/context/schema_cache.h"

#include "tests/unit.h"

TEST(invalidating_a_dataset_keeps_other_bindings_and_unused_dictionaries) {
    g_autofree char *path = g_build_filename(unit_create_directory(), "rowfold.yaml", nullptr);
    const char *yaml = "source: {database: test}\n"
                       "dictionaries:\n"
                       "  country: {table: country, value: name}\n"
                       "  city: {table: city, value: {lookup: country, by: country_id}}\n"
                       "  tag: {table: tag, value: name}\n"
                       "datasets:\n"
                       "  shop: {table: shop, fields: [id, {city: {lookup: city, by: city_id}}]}\n"
                       "  video: {table: video, fields: [id, {tag: {lookup: tag, by: tag_id}}]}\n";
    g_autoptr(GError) error = nullptr;
    g_file_set_contents_full(path, yaml, -1, G_FILE_SET_CONTENTS_NONE, 0600, &error);
    g_assert_no_error(error);
    Config *config = config_load(path, &error);
    g_assert_no_error(error);
    const DatasetConfig *shop = config->datasets->pdata[0], *video = config->datasets->pdata[1];
    SchemaCache cache;
    schema_cache_init(&cache, config);

    schema_cache_invalidate_dataset(&cache, shop);
    CU_ASSERT_EQUAL(schema_cache_get_dataset_version(&cache, shop), 1);
    CU_ASSERT_EQUAL(schema_cache_get_dataset_version(&cache, video), 0);
    CU_ASSERT_EQUAL(dictionary_cache_get_generation(cache.dictionaries, 0), 1);
    CU_ASSERT_EQUAL(dictionary_cache_get_generation(cache.dictionaries, 1), 1);
    CU_ASSERT_EQUAL(dictionary_cache_get_generation(cache.dictionaries, 2), 0);
    schema_cache_invalidate(&cache);
    CU_ASSERT_EQUAL(schema_cache_get_dataset_version(&cache, shop), 2);
    CU_ASSERT_EQUAL(schema_cache_get_dataset_version(&cache, video), 1);
    schema_cache_clear(&cache);
    config_unref(config);
}
