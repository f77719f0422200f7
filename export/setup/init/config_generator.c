#include "export/setup/init/config_generator.h"

#include <inttypes.h>

#include "base/suggest.h"
#include "db/sql.h"
#include "export/setup/init/yaml_quote.h"

constexpr unsigned MAX_CHILDREN_PER_PARENT = 1'000;
constexpr unsigned MAX_SCANNED_ROW_COUNT = 10'000;
constexpr int DATASET_INDENT = 4;
constexpr int CHILD_INDENT = 10;

typedef struct {
    Arena *arena;
    Buffer datasets;
    GPtrArray *dictionaries;     /* GraphTable, in order of first use */
    GPtrArray *dictionary_names; /* parallel to `dictionaries` */
    GHashTable *used_dictionary_names, *used_dataset_names;
    GHashTable *included_tables; /* each GraphTable that is part of a document */
} ConfigGenerator;

static GHashTable *create_set(Arena *arena, GHashFunc hash, GEqualFunc equal) {
    return arena_adopt(arena, g_hash_table_new(hash, equal), (GDestroyNotify)g_hash_table_unref);
}

/* Adds `preferred_name` to `used_names`, with a numeric suffix if it is in use. Returns the quoted name. */
static const char *reserve_name(ConfigGenerator *generator, GHashTable *used_names,
                                const char *preferred_name) {
    const char *name = arena_strdup(generator->arena, preferred_name);
    for (unsigned suffix = 2; g_hash_table_contains(used_names, name); suffix++)
        name = arena_printf(generator->arena, "%s_%u", preferred_name, suffix);
    g_hash_table_add(used_names, (void *)name);
    return quote_yaml_scalar(generator->arena, name);
}

/* Dataset and dictionary names are used in directory names and URLs. */
static const char *reserve_sanitized_name(ConfigGenerator *generator, GHashTable *used_names,
                                          const char *table) {
    g_autofree char *name = g_strdup(table);
    for (char *c = name; *c; c++)
        if ((unsigned char)*c < 0x80 && !g_ascii_isalnum(*c))
            *c = '_';
    const char *start = name + strspn(name, "_");
    return reserve_name(generator, used_names, *start ? start : "table");
}

static GHashTable *collect_column_names(ConfigGenerator *generator, const Table *table) {
    GHashTable *names = create_set(generator->arena, g_str_hash, g_str_equal);
    for (guint i = 0; i < table->columns->len; i++)
        g_hash_table_add(names, (void *)columns_get(table->columns, i)->name);
    return names;
}

static const char *pluralize_name(ConfigGenerator *generator, const char *name) {
    size_t length = strlen(name);
    char last_character = name[length - 1];
    if (g_str_has_suffix(name, "ss") || last_character == 'x' || g_str_has_suffix(name, "ch") ||
        g_str_has_suffix(name, "sh"))
        return arena_printf(generator->arena, "%ses", name);
    if (last_character == 'y' && length > 1 && !strchr("aeiou", name[length - 2]))
        return arena_printf(generator->arena, "%.*sies", (int)length - 1, name);
    return g_ascii_islower(last_character) && last_character != 's'
               ? arena_printf(generator->arena, "%ss", name)
               : name;
}

/* Records the table as included, and returns its quoted name. */
static const char *include_table(ConfigGenerator *generator, const GraphTable *graph_table) {
    const Table *table = graph_table->table;
    g_hash_table_add(generator->included_tables, (void *)graph_table);
    return quote_yaml_scalar(generator->arena,
                             strchr(table->name, '.')
                                 ? arena_printf(generator->arena, "%s.%s", table->database, table->name)
                                 : table->name);
}

static const char *format_join(ConfigGenerator *generator, const GPtrArray *columns,
                               const GPtrArray *other_columns) {
    g_auto(Buffer) pairs = {};
    for (guint i = 0; i < columns->len; i++)
        buffer_printf(&pairs, "%s%s: %s", i ? ", " : "",
                      quote_yaml_scalar(generator->arena, columns_get(columns, i)->name),
                      quote_yaml_scalar(generator->arena, columns_get(other_columns, i)->name));
    return arena_printf(generator->arena, "join: {%s}", buffer_get_string(&pairs));
}

/* Returns the columns that are not secrets as a YAML list. Unlike "*", it excludes columns added later. */
static const char *format_public_columns(ConfigGenerator *generator, const GraphTable *graph_table) {
    const GPtrArray *columns = graph_table->table->columns;
    g_auto(Buffer) names = {};
    for (guint i = 0; i < columns->len; i++) {
        const Column *column = columns_get(columns, i);
        if (columns_contain(graph_table->secrets.columns, column))
            continue;
        buffer_printf(&names, "%s%s", names.size ? ", " : "",
                      g_str_equal(column->name, "*") ? "{\"*\": {column: \"*\"}}"
                                                     : quote_yaml_scalar(generator->arena, column->name));
    }
    return arena_printf(generator->arena, "[%s]", buffer_get_string(&names));
}

/* Returns a trailing comment that names what is omitted from the table, or an empty string. */
static const char *format_secrets_comment(ConfigGenerator *generator, const GraphTable *graph_table) {
    const TableSecrets *secrets = &graph_table->secrets;
    if (!secrets->columns->len && !secrets->entry_names)
        return "";
    return arena_printf(generator->arena, "  # omitted, since they look like secrets: %s%s%s",
                        format_yaml_column_names(generator->arena, secrets->columns),
                        secrets->columns->len && secrets->entry_names ? ", and " : "",
                        secrets->entry_names ? "the rows that `where` excludes" : "");
}

/* Returns the `where` key that excludes the secret rows of a name/value table, or null if it has none. */
static const char *format_secrets_filter(ConfigGenerator *generator, const GraphTable *graph_table) {
    const TableSecrets *secrets = &graph_table->secrets;
    if (!secrets->entry_names)
        return nullptr;
    g_auto(Buffer) condition = {};
    buffer_printf(&condition, "COALESCE(%s, '') NOT IN (", secrets->entry_name_column->quoted_name);
    for (guint i = 0; i < secrets->entry_names->len; i++) {
        const char *name = secrets->entry_names->pdata[i];
        buffer_printf(&condition, "%s%s", i ? ", " : "", sql_quote_string(generator->arena, name));
    }
    buffer_append_char(&condition, ')');
    return arena_printf(generator->arena, "where: %s",
                        quote_yaml_scalar(generator->arena, buffer_get_string(&condition)));
}

/* Writes a node's `where` and `fields` at `indent` spaces. If `has_nested_fields`, the caller appends them as
 * list items. */
static void write_columns(ConfigGenerator *generator, const GraphTable *graph_table, int indent,
                          bool has_nested_fields) {
    Buffer *out = &generator->datasets;
    const char *filter = format_secrets_filter(generator, graph_table);
    if (filter)
        buffer_printf(out, "%*s%s\n", indent, "", filter);
    buffer_printf(out, "%*sfields:", indent, "");
    if (has_nested_fields)
        buffer_printf(out, "\n%*s  -", indent, "");
    buffer_printf(out, " %s%s\n", format_public_columns(generator, graph_table),
                  format_secrets_comment(generator, graph_table));
}

static bool is_lookup(const TableReference *reference) {
    if (reference->parent->role != ROLE_DICTIONARY)
        return false;
    const GPtrArray *key = reference->parent->table->identity->columns;
    return key->len == reference->parent_columns->len &&
           memcmp(key->pdata, reference->parent_columns->pdata, key->len * sizeof(void *)) == 0;
}

/* Records the dictionary as included, and returns its quoted name. */
static const char *include_dictionary(ConfigGenerator *generator, GraphTable *dictionary) {
    guint dictionary_index = generator->dictionaries->len;
    if (!g_ptr_array_find(generator->dictionaries, dictionary, &dictionary_index)) {
        g_ptr_array_add(generator->dictionaries, dictionary);
        g_ptr_array_add(generator->dictionary_names,
                        (void *)reserve_sanitized_name(generator, generator->used_dictionary_names,
                                                       dictionary->table->name));
        g_hash_table_add(generator->included_tables, dictionary);
    }
    return generator->dictionary_names->pdata[dictionary_index];
}

/* Returns the field definition for the referenced row, with a comment if columns are omitted. */
static const char *format_parent_field(ConfigGenerator *generator, const TableReference *reference) {
    Arena *arena = generator->arena;
    const GraphTable *parent = reference->parent;
    if (is_lookup(reference))
        return arena_printf(arena,
                            reference->columns->len > 1 ? "{lookup: %s, by: [%s]}" : "{lookup: %s, by: %s}",
                            include_dictionary(generator, reference->parent),
                            format_yaml_column_names(arena, reference->columns));
    const char *filter = format_secrets_filter(generator, parent);
    return arena_printf(arena, "{one: %s, %s, %s%sfields: %s}%s", include_table(generator, parent),
                        format_join(generator, reference->parent_columns, reference->columns),
                        filter ? filter : "", filter ? ", " : "", format_public_columns(generator, parent),
                        format_secrets_comment(generator, parent));
}

static const char *derive_parent_name(ConfigGenerator *generator, const TableReference *reference) {
    char *base_name =
        reference->columns->len == 1 ? strip_id_suffix(columns_get(reference->columns, 0)->name) : nullptr;
    return base_name ? arena_adopt(generator->arena, base_name, g_free) : reference->parent->table->name;
}

static const TableReference *get_other_reference(const TableReference *reference) {
    const GPtrArray *references = reference->child->outgoing;
    return references->pdata[references->pdata[0] == reference];
}

static const char *derive_child_name(ConfigGenerator *generator, GHashTable *used_names,
                                     const TableReference *reference, bool is_unique) {
    const GraphTable *child = reference->child;
    const char *parent = reference->parent->table->name;
    const char *name = child->table->name;
    if (child->role == ROLE_JUNCTION)
        name = derive_parent_name(generator, get_other_reference(reference));
    else if (child == reference->parent)
        return is_unique ? "child" : "children";
    else if (g_str_has_prefix(name, parent) && name[strlen(parent)] == '_' && name[strlen(parent) + 1])
        name += strlen(parent) + 1;
    name = is_unique ? name : pluralize_name(generator, name);
    for (guint i = 0; child->role != ROLE_JUNCTION && i < child->outgoing->len; i++) {
        const TableReference *sibling = child->outgoing->pdata[i];
        if (g_hash_table_contains(used_names, name) ||
            (sibling != reference && sibling->parent == reference->parent))
            return arena_printf(generator->arena, "%s_as_%s", name, derive_parent_name(generator, reference));
    }
    return name;
}

static void write_child_content(ConfigGenerator *generator, const TableReference *reference) {
    Buffer *out = &generator->datasets;
    const GraphTable *child = reference->child;
    if (child->role == ROLE_JUNCTION) {
        buffer_printf(out, "          value: %s\n",
                      format_parent_field(generator, get_other_reference(reference)));
        return;
    }
    g_autoptr(GPtrArray) lookups = g_ptr_array_new();
    for (guint i = 0; i < child->outgoing->len; i++)
        if (child->outgoing->pdata[i] != reference && is_lookup(child->outgoing->pdata[i]))
            g_ptr_array_add(lookups, child->outgoing->pdata[i]);
    write_columns(generator, child, CHILD_INDENT, lookups->len > 0);
    GHashTable *used_names = collect_column_names(generator, child->table);
    for (guint i = 0; i < lookups->len; i++) {
        const TableReference *lookup = lookups->pdata[i];
        buffer_printf(out, "            - %s: %s\n",
                      reserve_name(generator, used_names, derive_parent_name(generator, lookup)),
                      format_parent_field(generator, lookup));
    }
}

static void write_child(ConfigGenerator *generator, GHashTable *used_names, const TableReference *reference) {
    Buffer *out = &generator->datasets;
    const Table *table = reference->child->table;
    const char *quoted_name = quote_yaml_scalar(generator->arena, table->name);
    uint64_t rows_per_parent =
        table->estimated_row_count / MAX(reference->parent->table->estimated_row_count, 1);
    if (reference->child->secrets.table_reason) {
        buffer_printf(out, "      # %s is omitted: it %s.\n", quoted_name,
                      reference->child->secrets.table_reason);
    } else if (rows_per_parent > MAX_CHILDREN_PER_PARENT) {
        buffer_printf(out, "      # %s is omitted: it would add about %" PRIu64 " rows to each document.\n",
                      quoted_name, rows_per_parent);
    } else if (table->estimated_row_count > MAX_SCANNED_ROW_COUNT &&
               !table_find_index(table, reference->columns)) {
        buffer_printf(out, "      # %s is omitted: it has no index on %s.\n", quoted_name,
                      format_yaml_column_names(generator->arena, reference->columns));
    } else {
        bool is_unique = table_is_unique_on(table, reference->columns);
        buffer_printf(out, "      - %s:\n          %s: %s\n          %s\n",
                      reserve_name(generator, used_names,
                                   derive_child_name(generator, used_names, reference, is_unique)),
                      is_unique ? "one" : "many", include_table(generator, reference->child),
                      format_join(generator, reference->columns, reference->parent_columns));
        write_child_content(generator, reference);
    }
}

/* Returns why the table cannot be a dataset even if it is named, or null. */
static const char *get_unusable_reason(const GraphTable *graph_table) {
    const Index *key = graph_table->table->identity;
    if (!key)
        return graph_table->table->is_view ? "is a view; define its dataset with a `key`"
                                           : "has no primary key; define its dataset with a `key`";
    for (guint i = 0; i < key->columns->len; i++)
        if (columns_contain(graph_table->secrets.columns, columns_get(key->columns, i)))
            return "has a key that looks like a secret";
    return nullptr;
}

static const char *get_exclusion_reason(const GraphTable *graph_table) {
    return graph_table->secrets.table_reason ? graph_table->secrets.table_reason
                                             : get_unusable_reason(graph_table);
}

static void write_dataset(ConfigGenerator *generator, const GraphTable *graph_table) {
    Buffer *out = &generator->datasets;
    buffer_printf(out, "%s  %s:\n    table: %s\n", out->size ? "\n" : "",
                  reserve_sanitized_name(generator, generator->used_dataset_names, graph_table->table->name),
                  include_table(generator, graph_table));
    if (graph_table->secrets.table_reason)
        buffer_printf(out, "    # Warning: this table %s. Review it before you publish it.\n",
                      graph_table->secrets.table_reason);
    write_columns(generator, graph_table, DATASET_INDENT,
                  graph_table->outgoing->len || graph_table->incoming->len);
    GHashTable *used_names = collect_column_names(generator, graph_table->table);
    for (guint i = 0; i < graph_table->outgoing->len; i++) {
        const TableReference *reference = graph_table->outgoing->pdata[i];
        buffer_printf(out, "      - %s: %s\n",
                      reserve_name(generator, used_names, derive_parent_name(generator, reference)),
                      format_parent_field(generator, reference));
    }
    for (guint i = 0; i < graph_table->incoming->len; i++)
        write_child(generator, used_names, graph_table->incoming->pdata[i]);
}

static bool write_named_dataset(ConfigGenerator *generator, const SchemaGraph *graph, const char *name,
                                GError **error) {
    const GraphTable *graph_table = schema_graph_find_table(graph, name);
    if (!graph_table) {
        g_autoptr(GPtrArray) names = g_ptr_array_new();
        for (guint i = 0; i < graph->tables->len; i++) {
            const GraphTable *candidate = graph->tables->pdata[i];
            g_ptr_array_add(names, (void *)candidate->table->name);
        }
        g_autofree char *suggestion = suggest_name(name, names);
        return fail_with_code(error, ERROR_USAGE, "there is no table `%s` that this account may read%s", name,
                              suggestion);
    }
    if (get_unusable_reason(graph_table))
        return fail_with_code(error, ERROR_USAGE, "`%s` %s", name, get_unusable_reason(graph_table));
    write_dataset(generator, graph_table);
    return true;
}

/* Writes the entities, then each table with a key that is in no document yet. Lists the rest in
 * `comments`. */
static void write_all_datasets(ConfigGenerator *generator, const SchemaGraph *graph, Buffer *comments) {
    static const TableRole role_order[] = {ROLE_ENTITY, ROLE_DICTIONARY, ROLE_DEPENDENT, ROLE_JUNCTION};
    for (size_t role_index = 0; role_index < G_N_ELEMENTS(role_order); role_index++)
        for (guint i = 0; i < graph->tables->len; i++) {
            const GraphTable *graph_table = graph->tables->pdata[i];
            if (graph_table->role == role_order[role_index] && !get_exclusion_reason(graph_table) &&
                (role_index == 0 || !g_hash_table_contains(generator->included_tables, graph_table)))
                write_dataset(generator, graph_table);
        }
    for (guint i = 0; i < graph->tables->len; i++) {
        const GraphTable *graph_table = graph->tables->pdata[i];
        if (!g_hash_table_contains(generator->included_tables, graph_table))
            buffer_printf(comments, "# Omitted: %s %s.\n",
                          quote_yaml_scalar(generator->arena, graph_table->table->name),
                          get_exclusion_reason(graph_table));
    }
    for (guint i = 0; i < graph->unreadable_tables->len; i++)
        buffer_printf(comments, "# Omitted: %s cannot be read by this account.\n",
                      quote_yaml_scalar(generator->arena, graph->unreadable_tables->pdata[i]));
}

static void write_dictionaries(ConfigGenerator *generator, Buffer *out) {
    for (guint i = 0; i < generator->dictionaries->len; i++) {
        const GraphTable *dictionary = generator->dictionaries->pdata[i];
        if (!i)
            buffer_printf(out, "\n# Small tables, kept in memory.\ndictionaries:\n");
        buffer_printf(out,
                      dictionary->content_columns->len == 1 ? "  %s: {table: %s, value: %s}\n"
                                                            : "  %s: {table: %s, fields: [%s]}\n",
                      (const char *)generator->dictionary_names->pdata[i],
                      include_table(generator, dictionary),
                      format_yaml_column_names(generator->arena, dictionary->content_columns));
    }
}

bool config_generator_write_definitions(const SchemaGraph *graph, char *const *tables, size_t table_count,
                                        Buffer *out, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    ConfigGenerator generator = {.arena = arena,
                                 .dictionaries = arena_new_array(arena),
                                 .dictionary_names = arena_new_array(arena),
                                 .used_dictionary_names = create_set(arena, g_str_hash, g_str_equal),
                                 .used_dataset_names = create_set(arena, g_str_hash, g_str_equal),
                                 .included_tables = create_set(arena, nullptr, nullptr)};
    g_auto(Buffer) comments = {};
    bool ok = true;
    for (size_t i = 0; ok && i < table_count; i++)
        ok = write_named_dataset(&generator, graph, tables[i], error);
    if (!table_count)
        write_all_datasets(&generator, graph, &comments);
    if (ok && !generator.datasets.size)
        ok = fail_with_code(
            error, ERROR_USAGE,
            "the database has no table with a primary key that this account can read, other than "
            "tables of secrets");
    write_dictionaries(&generator, out);
    buffer_printf(out,
                  "\n# One document for each row. Only listed columns are exported. For `rowfold serve`, add "
                  "`schedule: "
                  "\"0 2 * * *\"`.\ndatasets:\n%s%s%s",
                  buffer_get_string(&generator.datasets), comments.size ? "\n" : "",
                  buffer_get_string(&comments));
    buffer_clear(&generator.datasets);
    return ok;
}
