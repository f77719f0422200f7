#include "export/document/build/builder.h"

#include "export/document/bind/binder.h"
#include "export/document/build/dictionaries.h"
#include "tests/export/document/build/fake_connection.h"
#include "tests/unit.h"

/* One dataset on `video`, bound to the tables of create_tables. */
typedef struct {
    Catalog catalog;
    const BoundDefinition *definition;
    FakeConnection *connection;
    Builder *builder;
    GPtrArray *dictionaries;
    unsigned window_count;
    Buffer output;
} BuilderFixture;

/* `columns` lists `name:type`, with the type letters of the fake connection. The first is the primary key. */
static void add_table(Arena *arena, GHashTable *tables, const char *name, const char *columns) {
    Table *table = arena_alloc(arena, Table, 1);
    *table = (Table){.name = name,
                     .quoted_name = name,
                     .columns = arena_new_array(arena),
                     .indexes = arena_new_array(arena)};
    char **declarations = arena_adopt(arena, g_strsplit(columns, " ", -1), (GDestroyNotify)g_strfreev);
    for (unsigned i = 0; declarations[i]; i++) {
        char *colon = strchr(declarations[i], ':');
        *colon = '\0';
        Column *column = arena_alloc(arena, Column, 1);
        *column = (Column){.name = declarations[i],
                           .quoted_name = declarations[i],
                           .position = i,
                           .data_type = "any",
                           .nullable = i > 0,
                           .format.type = colon[1] == 'i'   ? TYPE_INTEGER
                                          : colon[1] == 'd' ? TYPE_DATETIME
                                                            : TYPE_TEXT};
        g_ptr_array_add(table->columns, column);
    }
    Index *primary_key = arena_alloc(arena, Index, 1);
    *primary_key = (Index){.quoted_name = "PRIMARY",
                           .primary = true,
                           .unique = true,
                           .seekable = true,
                           .columns = arena_new_array(arena)};
    g_ptr_array_add(primary_key->columns, table->columns->pdata[0]);
    g_ptr_array_add(table->indexes, primary_key);
    table->identity = primary_key;
    g_hash_table_insert(tables, (void *)name, table);
}

static GHashTable *create_tables(Arena *arena) {
    GHashTable *tables = g_hash_table_new(g_str_hash, g_str_equal);
    add_table(arena, tables, "video", "id:i title:t area_id:i");
    add_table(arena, tables, "tag", "id:i video_id:i name:t score:i created:d area_id:i");
    add_table(arena, tables, "area", "id:i name:t");
    return tables;
}

/* `fields` follow `id` in the dataset. Binding sends no query, because the tables are already loaded. */
static BuilderFixture *fixture_new(const char *fields) {
    Arena *arena = arena_new();
    const char *path = arena_printf(arena, "%s/rowfold.yaml", unit_create_directory());
    const char *yaml = arena_printf(arena,
                                    "source: {database: test}\n"
                                    "max_document: 1MiB\n"
                                    "dictionaries: {area: {table: area, value: name}}\n"
                                    "datasets: {video: {table: video, fields: [id, %s]}}\n",
                                    fields);
    g_autoptr(GError) error = nullptr;
    g_file_set_contents_full(path, yaml, -1, G_FILE_SET_CONTENTS_NONE, 0600, &error);
    g_assert_no_error(error);
    Config *config = config_load(path, &error);
    g_assert_no_error(error);
    arena_adopt(arena, config, (GDestroyNotify)config_unref);

    BuilderFixture *fixture = g_new0(BuilderFixture, 1);
    fixture->catalog = (Catalog){.arena = arena, .config = config, .dictionaries = arena_new_array(arena)};
    g_autoptr(GHashTable) tables = create_tables(arena);
    Binder binder = {.catalog = &fixture->catalog, .arena = arena, .tables = tables};
    const DatasetConfig *dataset = config->datasets->pdata[0];
    fixture->definition = binder_bind_definition(&binder, dataset->name, &dataset->node, dataset, &error);
    g_assert_no_error(error);
    const DictionaryConfig *dictionary = config->dictionaries->pdata[0];
    g_ptr_array_add(
        fixture->catalog.dictionaries,
        (void *)binder_bind_definition(&binder, dictionary->name, &dictionary->node, nullptr, &error));
    g_assert_no_error(error);
    fixture->connection = fake_connection_new();
    fixture->builder = builder_new(fixture->definition);
    builder_select_range(fixture->builder, (KeyRange){});
    return fixture;
}

static void fixture_free(BuilderFixture *fixture) {
    builder_free(fixture->builder);
    fake_connection_free(fixture->connection);
    g_clear_pointer(&fixture->dictionaries, g_ptr_array_unref);
    buffer_clear(&fixture->output);
    arena_free(fixture->catalog.arena);
    g_free(fixture);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BuilderFixture, fixture_free)

static void expect_query(BuilderFixture *fixture, const char *sql_substring, const char *types,
                         const char *rows) {
    fake_connection_expect_query(fixture->connection, sql_substring, types, rows);
}

static bool fetch_window(BuilderFixture *fixture, GError **error) {
    fixture->window_count++;
    return builder_fetch_window(fixture->builder, (Connection *)fixture->connection, fixture->dictionaries,
                                error);
}

/* Returns the concatenated documents, with `'` instead of `"`, or the message of the first error. */
static Bytes build_documents(BuilderFixture *fixture) {
    Buffer *output = &fixture->output;
    output->size = 0;
    while (!builder_is_done(fixture->builder)) {
        g_autoptr(GError) error = nullptr;
        if (!fetch_window(fixture, &error)) {
            output->size = 0;
            buffer_printf(output, "%s", error->message);
            break;
        }
        for (BuiltDocument built_document; builder_next_document(fixture->builder, output, &built_document);)
            if (built_document.is_oversize)
                buffer_printf(output, "<oversize %.*s>", BYTES_PRINTF_ARGS(built_document.key));
    }
    for (size_t i = 0; i < output->size; i++)
        if (output->data[i] == '"')
            output->data[i] = '\'';
    return buffer_get_bytes(output);
}

/* Returns one row for each id from `first_id` to `last_id`: the id, then `suffix`. */
static const char *format_rows(BuilderFixture *fixture, int first_id, int last_id, const char *suffix) {
    g_auto(Buffer) rows = {};
    for (int id = first_id; id <= last_id; id++)
        buffer_printf(&rows, "%s%d%s", id > first_id ? ";" : "", id, suffix);
    return arena_strdup(fixture->catalog.arena, buffer_get_string(&rows));
}

static Dictionary *add_area_dictionary(BuilderFixture *fixture) {
    Dictionary *dictionary = dictionary_new();
    dictionary_add(dictionary, BYTES("7"), BYTES("\"north\""));
    fixture->dictionaries = dictionary_array_new(1);
    fixture->dictionaries->pdata[0] = dictionary;
    return dictionary;
}

#define TAGS(options) "{tags: {many: tag, join: {video_id: id}, " options "}}"

TEST(placeholders_are_replaced_at_every_depth) {
    g_autoptr(BuilderFixture) fixture =
        fixture_new(TAGS("fields: [{area: {one: area, join: {id: area_id}, value: name}}, name]") ", title");
    expect_query(fixture, "FROM video", "it", "1,a;2,NULL");
    expect_query(fixture, "video_id IN (1,2)", "itii", "7,x,1,1;NULL,y,2,1;8,z,3,1");
    expect_query(fixture, "id IN (7,8)", "ti", "north,7");
    ASSERT_BYTES(build_documents(fixture),
                 "{'id':1,'tags':[{'area':'north','name':'x'},{'area':null,'name':'y'},"
                 "{'area':null,'name':'z'}],'title':'a'}{'id':2,'tags':[],'title':null}");
}

TEST(a_child_shared_by_several_parents_is_queried_once) {
    g_autoptr(BuilderFixture) fixture = fixture_new("{area: {one: area, join: {id: area_id}, value: name}}");
    expect_query(fixture, "FROM video", "ii", "1,7;2,7");
    expect_query(fixture, "id IN (7)", "ti", "north,7");
    ASSERT_BYTES(build_documents(fixture), "{'id':1,'area':'north'}{'id':2,'area':'north'}");
}

TEST(client_sort_orders_null_then_integers_and_breaks_ties_by_primary_key) {
    const char *const cases[][2] = {
        {TAGS("value: name, order: score"), "{'id':1,'tags':['e','c','d','b','a']}"},
        {TAGS("value: name, order: score desc"), "{'id':1,'tags':['a','d','b','c','e']}"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(BuilderFixture) fixture = fixture_new(cases[i][0]);
        expect_query(fixture, "FROM video", "i", "1");
        expect_query(fixture, "FROM tag", "tiii", "a,10,1,1;b,9,5,1;c,-3,3,1;d,9,4,1;e,NULL,2,1");
        ASSERT_BYTES(build_documents(fixture), cases[i][1]);
    }
}

TEST(client_sort_orders_datetimes_to_the_microsecond) {
    g_autoptr(BuilderFixture) fixture = fixture_new(TAGS("value: name, order: created"));
    expect_query(fixture, "FROM video", "i", "1");
    expect_query(fixture, "FROM tag", "tdii",
                 "a,9999-12-31 23:59:59.999999,1,1;b,2020-01-01 00:00:00.000001,2,1;"
                 "c,2020-01-01 00:00:00.000000,3,1;d,2019-12-31 23:59:59.999999,4,1");
    ASSERT_BYTES(build_documents(fixture), "{'id':1,'tags':['d','c','b','a']}");
}

TEST(limit_applies_per_parent_in_server_order) {
    g_autoptr(BuilderFixture) fixture = fixture_new(TAGS("value: name, order: score desc, limit: 2"));
    expect_query(fixture, "FROM video", "i", "1;2");
    expect_query(fixture, "ORDER BY self.video_id, self.score DESC, self.id", "ti", "c,1;a,1;b,1;d,2");
    ASSERT_BYTES(build_documents(fixture), "{'id':1,'tags':['c','a']}{'id':2,'tags':['d']}");
}

TEST(a_root_without_a_required_child_is_omitted) {
    g_autoptr(BuilderFixture) fixture =
        fixture_new("{area: {one: area, join: {id: area_id}, value: name, required: true}}");
    expect_query(fixture, "FROM video", "ii", "1,NULL;2,7;3,8");
    expect_query(fixture, "id IN (7,8)", "ti", "north,7");
    ASSERT_BYTES(build_documents(fixture), "{'id':2,'area':'north'}");
}

TEST(rows_without_a_required_child_do_not_count_toward_the_limit) {
    g_autoptr(BuilderFixture) fixture =
        fixture_new(TAGS("limit: 2, fields: [name, {area: {lookup: area, by: area_id, required: true}}]"));
    expect_query(fixture, "FROM video", "i", "1");
    expect_query(fixture, "FROM tag", "tii", "a,8,1;b,7,1;c,7,1;d,7,1");
    expect_query(fixture, "id IN (8,7)", "ti", "north,7");
    ASSERT_BYTES(build_documents(fixture),
                 "{'id':1,'tags':[{'name':'b','area':'north'},{'name':'c','area':'north'}]}");
}

TEST(keyed_node_uses_the_first_row_per_name_and_skips_null_names) {
    g_autoptr(BuilderFixture) fixture = fixture_new(TAGS("keyed_by: name, value: score"));
    expect_query(fixture, "FROM video", "i", "1;2;3");
    expect_query(fixture, "FROM tag", "tiii", "b,10,1,1;NULL,20,2,1;a,30,3,1;b,40,4,1;b,50,5,2");
    ASSERT_BYTES(build_documents(fixture),
                 "{'id':1,'tags':{'b':10,'a':30}}{'id':2,'tags':{'b':50}}{'id':3,'tags':{}}");
}

TEST(grouped_node_collects_rows_per_name_and_quotes_numeric_names) {
    g_autoptr(BuilderFixture) fixture = fixture_new(TAGS("grouped_by: score, value: name"));
    expect_query(fixture, "FROM video", "i", "1");
    expect_query(fixture, "FROM tag", "itii", "5,a,1,1;-1,b,2,1;NULL,c,3,1;5,d,4,1;5,e,5,1");
    ASSERT_BYTES(build_documents(fixture), "{'id':1,'tags':{'5':['a','d','e'],'-1':['b']}}");
}

TEST(cached_dictionary_resolves_lookups_without_a_query_at_any_size) {
    const int extra_entry_counts[] = {0, 100'001};
    for (size_t i = 0; i < G_N_ELEMENTS(extra_entry_counts); i++) {
        g_autoptr(BuilderFixture) fixture = fixture_new("{area: {lookup: area, by: area_id}}");
        Dictionary *dictionary = add_area_dictionary(fixture);
        for (int entry_index = 0; entry_index < extra_entry_counts[i]; entry_index++) {
            g_autofree char *key = g_strdup_printf("%d", 100 + entry_index);
            dictionary_add(dictionary, bytes_from_string(key), BYTES("0"));
        }
        CU_ASSERT_EQUAL(dictionary_is_large(dictionary), extra_entry_counts[i] > 0);
        expect_query(fixture, "FROM video", "ii", "1,8;2,7;3,NULL");
        ASSERT_BYTES(build_documents(fixture),
                     "{'id':1,'area':null}{'id':2,'area':'north'}{'id':3,'area':null}");
    }
}

TEST(dictionary_load_stores_rendered_values_by_key) {
    g_autoptr(BuilderFixture) fixture = fixture_new("title");
    expect_query(fixture, "FROM area", "it", "7,north;8,NULL");
    g_autoptr(Dictionary) dictionary =
        dictionary_load(fixture->catalog.dictionaries->pdata[0], (Connection *)fixture->connection, nullptr);
    REQUIRE(dictionary);
    ASSERT_BYTES(dictionary_find(dictionary, BYTES("7")), "\"north\"");
    ASSERT_BYTES(dictionary_find(dictionary, BYTES("8")), "null");
    CU_ASSERT_PTR_NULL(dictionary_find(dictionary, BYTES("9")).data);
}

TEST(a_document_one_byte_over_max_document_is_oversize) {
    g_autoptr(BuilderFixture) fixture = fixture_new("title");
    g_autofree char *title = g_strnfill(MIB - strlen("{'id':1,'title':''}"), 'x');
    g_autofree char *rows = g_strdup_printf("1,%s;2,%sx;3,a", title, title);
    expect_query(fixture, "FROM video", "it", rows);
    Bytes documents = build_documents(fixture);
    REQUIRE(documents.size > MIB);
    ASSERT_BYTES(bytes_skip(documents, MIB - 3), "x'}<oversize 2>{'id':3,'title':'a'}");
}

TEST(the_next_window_starts_after_the_last_root_key) {
    g_autoptr(BuilderFixture) fixture = fixture_new("title");
    expect_query(fixture, "LIMIT 64", "it", format_rows(fixture, 1, 64, ",a"));
    expect_query(fixture, "(self.id > 64) ORDER BY self.id LIMIT 512", "it", "65,b");
    build_documents(fixture);
    CU_ASSERT_EQUAL(fixture->window_count, 2);
    CU_ASSERT(
        g_str_has_suffix(buffer_get_string(&fixture->output), "{'id':64,'title':'a'}{'id':65,'title':'b'}"));
}

TEST(an_overflowed_window_is_retried_with_fewer_roots) {
    g_autoptr(BuilderFixture) fixture = fixture_new(TAGS("value: name"));
    g_autofree char *name = g_strnfill(9 * MIB, 'x');
    g_autofree char *rows = g_strdup_printf("%s,1,1;a,2,2", name);
    expect_query(fixture, "LIMIT 64", "i", "1;2");
    expect_query(fixture, "IN (1,2)", "tii", rows);
    expect_query(fixture, "LIMIT 1", "i", "1");
    *strchr(rows, ';') = '\0';
    expect_query(fixture, "IN (1)", "tii", rows);
    expect_query(fixture, "self.id > 1", "i", "2");
    expect_query(fixture, "IN (2)", "tii", "a,2,2");
    expect_query(fixture, "self.id > 2", "i", "");
    ASSERT_BYTES(build_documents(fixture), "<oversize 1>{'id':2,'tags':['a']}");
}

TEST(children_of_many_roots_are_read_by_range_and_orphans_are_ignored) {
    g_autoptr(BuilderFixture) fixture = fixture_new(TAGS("value: name"));
    expect_query(fixture, "FROM video", "i",
                 arena_printf(fixture->catalog.arena, "1;%s", format_rows(fixture, 3, 40, "")));
    expect_query(fixture, "(self.video_id >= 1) AND (self.video_id <= 40)", "tii", "a,1,1;b,2,2;c,3,3");
    build_documents(fixture);
    CU_ASSERT(g_str_has_prefix(buffer_get_string(&fixture->output),
                               "{'id':1,'tags':['a']}{'id':3,'tags':['c']}{'id':4,'tags':[]}"));
}

TEST(a_spooled_node_is_read_without_a_query) {
    g_autoptr(BuilderFixture) fixture = fixture_new(TAGS("value: name"));
    g_autoptr(Spool) spool = spool_new(unit_create_directory(), 3, (Int128[]){2}, 1, nullptr);
    REQUIRE(spool);
    char rows[][3][2] = {{"b", "2", "1"}, {"c", "3", "2"}, {"a", "1", "1"}};
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        Row row = {(char *[]){rows[i][0], rows[i][1], rows[i][2]}, (unsigned long[]){1, 1, 1}};
        REQUIRE(spool_add(spool, &row, 2, nullptr));
    }
    REQUIRE(spool_seal(spool, nullptr));
    Spool *spools_by_node[] = {nullptr, spool};
    builder_use_spools(fixture->builder, spools_by_node);
    expect_query(fixture, "FROM video", "i", "1;2");
    ASSERT_BYTES(build_documents(fixture), "{'id':1,'tags':['a','b']}{'id':2,'tags':['c']}");
}

TEST(key_selection_skips_noncanonical_keys_and_reports_the_key_index) {
    g_autoptr(BuilderFixture) fixture = fixture_new("title");
    g_auto(ByteSet) keys = {};
    const char *const key_texts[] = {"abc", "007", "5", "3"};
    for (size_t i = 0; i < G_N_ELEMENTS(key_texts); i++)
        byte_set_add(&keys, bytes_from_string(key_texts[i]));
    builder_select_keys(fixture->builder, &keys);
    expect_query(fixture, "id IN (5,3)", "it", "3,a");
    REQUIRE(fetch_window(fixture, nullptr));
    BuiltDocument built_document;
    REQUIRE(builder_next_document(fixture->builder, &fixture->output, &built_document));
    ASSERT_BYTES(built_document.key, "3");
    CU_ASSERT_EQUAL(built_document.key_index, 3);
    CU_ASSERT_FALSE(builder_next_document(fixture->builder, &fixture->output, &built_document));
    CU_ASSERT(builder_is_done(fixture->builder));
}

TEST(a_failed_window_can_be_fetched_again) {
    g_autoptr(BuilderFixture) fixture = fixture_new(TAGS("value: name"));
    expect_query(fixture, "FROM video", "i", "1");
    expect_query(fixture, "FROM tag", "tii", nullptr);
    ASSERT_BYTES(build_documents(fixture), "reading `tag`: scripted failure");
    expect_query(fixture, "WHERE TRUE ORDER BY", "i", "1");
    expect_query(fixture, "FROM tag", "tii", "a,1,1");
    ASSERT_BYTES(build_documents(fixture), "{'id':1,'tags':['a']}");
}

TEST(an_integer_column_returned_as_text_is_a_schema_change) {
    g_autoptr(BuilderFixture) fixture = fixture_new("area_id");
    expect_query(fixture, "FROM video", "it", "1,north");
    g_autoptr(GError) error = nullptr;
    CU_ASSERT_FALSE(fetch_window(fixture, &error));
    CU_ASSERT(error_has_code(error, ERROR_SCHEMA_CHANGED));
}
