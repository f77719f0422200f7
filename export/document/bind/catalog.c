#include "export/document/bind/catalog.h"

#include "export/document/bind/binder.h"

static bool bind_dictionary(Binder *binder, size_t dictionary_index, GError **error) {
    Catalog *catalog = binder->catalog;
    const DictionaryConfig *config = catalog->config->dictionaries->pdata[dictionary_index];
    catalog->dictionaries->pdata[dictionary_index] =
        (void *)binder_bind_definition(binder, config->name, &config->node, nullptr, error);
    return catalog->dictionaries->pdata[dictionary_index] != nullptr;
}

static bool bind_used_dictionaries(Binder *binder, const BoundDefinition *definition, GError **error) {
    for (guint i = 0; i < definition->nodes->len; i++) {
        const Node *node = definition->nodes->pdata[i];
        if (node->dictionary_index == NO_DICTIONARY ||
            binder->catalog->dictionaries->pdata[node->dictionary_index])
            continue;
        if (!bind_dictionary(binder, node->dictionary_index, error))
            return false;
    }
    return true;
}

static Catalog *create_catalog(const Config *config, const Connection *connection) {
    Catalog *catalog = g_new(Catalog, 1);
    Arena *arena = arena_new();
    *catalog = (Catalog){.arena = arena,
                         .config = config,
                         .source = connection_get_server(connection)->source,
                         .datasets = arena_new_array(arena),
                         .dictionaries = arena_new_array(arena),
                         .tables = arena_new_array(arena),
                         .expressions = arena_new_array(arena)};
    g_ptr_array_set_size(catalog->dictionaries, (gint)config->dictionaries->len);
    return catalog;
}

static Catalog *bind_catalog(const Config *config, const GPtrArray *datasets, Connection *connection,
                             GPtrArray *errors, GError **error) {
    g_autoptr(Catalog) catalog = create_catalog(config, connection);
    g_autoptr(GHashTable) tables = g_hash_table_new(g_str_hash, g_str_equal);
    Binder binder = {.catalog = catalog,
                     .arena = catalog->arena,
                     .connection = connection,
                     .tables = tables,
                     .errors = errors};
    for (guint i = 0; i < datasets->len; i++) {
        const DatasetConfig *dataset = datasets->pdata[i];
        const BoundDefinition *definition =
            binder_bind_definition(&binder, dataset->name, &dataset->node, dataset, error);
        if (!definition || !bind_used_dictionaries(&binder, definition, error))
            return nullptr;
        g_ptr_array_add(catalog->datasets, (void *)definition);
    }
    return g_steal_pointer(&catalog);
}

Catalog *catalog_bind(const Config *config, const GPtrArray *datasets, Connection *connection,
                      GError **error) {
    return bind_catalog(config, datasets, connection, nullptr, error);
}

Catalog *catalog_bind_collecting_errors(const Config *config, const DatasetConfig *dataset,
                                        Connection *connection, GPtrArray *errors) {
    g_assert(errors->len == 0);
    g_autoptr(GPtrArray) datasets = g_ptr_array_new();
    g_ptr_array_add(datasets, (void *)dataset);
    GError *fatal_error = nullptr;
    Catalog *catalog = bind_catalog(config, datasets, connection, errors, &fatal_error);
    if (fatal_error)
        g_ptr_array_add(errors, fatal_error);
    return catalog;
}

Catalog *catalog_bind_dataset(const Config *config, const DatasetConfig *dataset, Connection *connection,
                              GError **error) {
    g_autoptr(GPtrArray) datasets = g_ptr_array_new();
    g_ptr_array_add(datasets, (void *)dataset);
    return catalog_bind(config, datasets, connection, error);
}

Catalog *catalog_bind_dictionary(const Config *config, size_t dictionary_index, Connection *connection,
                                 GError **error) {
    g_autoptr(Catalog) catalog = create_catalog(config, connection);
    g_autoptr(GHashTable) tables = g_hash_table_new(g_str_hash, g_str_equal);
    Binder binder = {.catalog = catalog, .arena = catalog->arena, .connection = connection, .tables = tables};
    return bind_dictionary(&binder, dictionary_index, error) ? g_steal_pointer(&catalog) : nullptr;
}

static void collect_node_dictionaries(const Config *config, const NodeConfig *node, GHashTable *dictionaries);

/* `field` may be null. */
static void collect_field_dictionaries(const Config *config, const FieldConfig *field,
                                       GHashTable *dictionaries) {
    if (!field)
        return;
    if (field->kind == FIELD_ONE || field->kind == FIELD_MANY)
        collect_node_dictionaries(config, &field->node, dictionaries);
    for (guint i = 0; field->kind == FIELD_OBJECT && i < field->members->len; i++)
        collect_field_dictionaries(config, field->members->pdata[i], dictionaries);
    const DictionaryConfig *dictionary =
        field->kind == FIELD_LOOKUP ? config_find_dictionary(config, field->source.text, nullptr) : nullptr;
    if (dictionary && g_hash_table_add(dictionaries, (void *)dictionary))
        collect_node_dictionaries(config, &dictionary->node, dictionaries);
}

static void collect_node_dictionaries(const Config *config, const NodeConfig *node,
                                      GHashTable *dictionaries) {
    collect_field_dictionaries(config, node->value, dictionaries);
    collect_field_dictionaries(config, node->keyed_by, dictionaries);
    collect_field_dictionaries(config, node->grouped_by, dictionaries);
}

bool catalog_uses_dictionary(const Config *config, const DatasetConfig *dataset, size_t dictionary_index) {
    g_autoptr(GHashTable) dictionaries = g_hash_table_new(nullptr, nullptr);
    collect_node_dictionaries(config, &dataset->node, dictionaries);
    return g_hash_table_contains(dictionaries, config->dictionaries->pdata[dictionary_index]);
}

Catalog *catalog_connect_and_bind(const Config *config, const GPtrArray *datasets, CancelToken *cancel,
                                  GError **error) {
    g_autoptr(Connection) connection = connection_open(&config->source, cancel, error);
    return connection ? catalog_bind(config, datasets, connection, error) : nullptr;
}

void catalog_free(Catalog *catalog) {
    arena_free(catalog->arena);
    g_free(catalog);
}
