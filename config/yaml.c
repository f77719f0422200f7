#include "config/yaml.h"

#include <yaml.h>

#include "base/bounded_read.h"

constexpr size_t MAX_FILE_SIZE = MIB;
constexpr size_t MAX_EXPANDED_SIZE = 8 * MIB;
constexpr int MAX_NESTING_DEPTH = 100;
constexpr size_t NODE_OVERHEAD_SIZE = 16; /* what each node adds to `expanded_size` */

typedef struct {
    Arena *arena;
    const char *file;
    yaml_parser_t parser;
    yaml_event_t event;
    GHashTable *anchors;
    size_t text_size; /* the total size of the scalars loaded, in bytes */
} ConfigYamlLoader;

void config_yaml_set_error(GError **error, const ConfigYaml *error_node, const char *path, const char *format,
                           ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    error_set(error, ERROR_USAGE, "%s:%u: %s%s%s", error_node->file, error_node->line, path,
              *path ? ": " : "", message);
}

const ConfigYaml *config_yaml_find(const ConfigYaml *map, const char *key) {
    for (guint i = 0; i < map->keys->len; i++)
        if (g_str_equal(config_yaml_get_key(map, i)->text, key))
            return config_yaml_get_item(map, i);
    return nullptr;
}

/* Text pasted from web pages and word processors may contain U+00A0, which looks like a space. */
static bool has_no_break_space(const yaml_parser_t *parser, unsigned line) {
    g_auto(GStrv) lines = g_strsplit((const char *)parser->input.string.start, "\n", -1);
    return line && line <= g_strv_length(lines) && strstr(lines[line - 1], "\u00A0");
}

static bool read_next_event(ConfigYamlLoader *loader, GError **error) {
    yaml_event_delete(&loader->event);
    if (yaml_parser_parse(&loader->parser, &loader->event))
        return true;
    const yaml_parser_t *parser = &loader->parser;
    ConfigYaml error_node = {.file = loader->file, .line = (unsigned)parser->problem_mark.line + 1};
    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < parser->problem_offset; i++)
            error_node.line += parser->input.string.start[i] == '\n';
        return config_yaml_fail(error, &error_node, "", "%s; save the file as UTF-8", parser->problem);
    }
    /* The parser often reports the error one line late. */
    for (ConfigYaml candidate = error_node; candidate.line + 1 >= error_node.line && candidate.line;
         candidate.line--)
        if (has_no_break_space(parser, candidate.line))
            return config_yaml_fail(
                error, &candidate, "",
                "not valid YAML: %s; retype this line's no-break space (U+00A0) as an ASCII space",
                parser->problem);
    return config_yaml_fail(
        error, &error_node, "",
        "not valid YAML: %s%s%s; indent with spaces, and quote a value that starts with a symbol "
        "or contains `: `",
        parser->problem, parser->context ? " " : "", parser->context ? parser->context : "");
}

static bool fail_expansion_limit(const ConfigYaml *error_node, GError **error) {
    return config_yaml_fail(error, error_node, "", "aliases and ${NAME} expand the file to more than %zu MiB",
                            MAX_EXPANDED_SIZE / MIB);
}

/* `${NAME}` and `${NAME:-default}`; `$${` is a literal `${`. */
static bool expand_environment(ConfigYamlLoader *loader, ConfigYaml *node, GError **error) {
    g_auto(Buffer) text = {};
    for (const char *cursor = node->text; *cursor;) {
        if (loader->text_size + text.size > MAX_EXPANDED_SIZE)
            return fail_expansion_limit(node, error);
        if (cursor[0] == '$' && cursor[1] == '$' && cursor[2] == '{') {
            buffer_append(&text, BYTES("${"));
            cursor += 3;
        } else if (cursor[0] == '$' && cursor[1] == '{') {
            const char *name_end =
                cursor + 2 + strspn(cursor + 2, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");
            const char *end = strchr(name_end, '}');
            if (!end || name_end == cursor + 2 || (end != name_end && strncmp(name_end, ":-", 2) != 0))
                return config_yaml_fail(error, node, "",
                                        "write ${NAME} or ${NAME:-default}, or $${ for a literal ${");
            g_autofree char *name = g_strndup(cursor + 2, (size_t)(name_end - cursor - 2));
            const char *value = g_getenv(name);
            if (end != name_end && (!value || !*value))
                buffer_append(&text, (Bytes){name_end + 2, (size_t)(end - name_end - 2)});
            else if (value)
                buffer_append(&text, bytes_from_string(value));
            else
                return config_yaml_fail(
                    error, node, "",
                    "the environment variable %s is not set; set it, or write ${%s:-default}", name, name);
            cursor = end + 1;
        } else {
            buffer_append_char(&text, *cursor++);
        }
    }
    node->text = arena_strdup(loader->arena, buffer_get_string(&text));
    node->expanded_size += text.size;
    loader->text_size += text.size;
    return true;
}

static bool load_scalar(ConfigYamlLoader *loader, ConfigYaml *node, GError **error) {
    static const char *const null_literals[] = {"", "~", "null", "Null", "NULL", nullptr};
    node->text = (const char *)loader->event.data.scalar.value;
    bool is_plain = loader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    const char *tag = (const char *)loader->event.data.scalar.tag;
    node->is_string = tag ? g_str_equal(tag, YAML_STR_TAG) : !is_plain;
    node->kind =
        is_plain && g_strv_contains(null_literals, node->text) ? CONFIG_YAML_NULL : CONFIG_YAML_SCALAR;
    if (strlen(node->text) != loader->event.data.scalar.length)
        return config_yaml_fail(
            error, node, "",
            "a value cannot contain a NUL; in single quotes, `\\0` is two literal characters");
    if (loader->event.data.scalar.tag && loader->event.data.scalar.tag[0] == '!')
        return config_yaml_fail(error, node, "", "YAML reads a leading `!` as a tag; quote the value");
    return expand_environment(loader, node, error);
}

static const ConfigYaml *load_node(ConfigYamlLoader *loader, unsigned depth, GError **error);

static void add_entry(ConfigYaml *map, GHashTable *keys_by_name, const ConfigYaml *key,
                      const ConfigYaml *value) {
    g_hash_table_insert(keys_by_name, (void *)key->text, (void *)key);
    g_ptr_array_add(map->keys, (void *)key);
    g_ptr_array_add(map->items, (void *)value);
}

static bool merge_entries(ConfigYaml *map, GHashTable *keys_by_name, const ConfigYaml *source,
                          GError **error) {
    if (!source->items)
        return config_yaml_fail(error, source, "", "`<<` requires a map, or a list of maps");
    for (guint i = 0; i < source->items->len; i++) {
        if (source->kind == CONFIG_YAML_LIST &&
            !merge_entries(map, keys_by_name, config_yaml_get_item(source, i), error))
            return false;
        if (source->kind == CONFIG_YAML_MAP &&
            !g_hash_table_contains(keys_by_name, config_yaml_get_key(source, i)->text))
            add_entry(map, keys_by_name, config_yaml_get_key(source, i), config_yaml_get_item(source, i));
    }
    return true;
}

static bool load_child(ConfigYamlLoader *loader, ConfigYaml *parent, unsigned depth, const ConfigYaml **child,
                       GError **error) {
    *child = load_node(loader, depth + 1, error);
    if (!*child)
        return false;
    parent->expanded_size += (*child)->expanded_size;
    if (parent->expanded_size > MAX_EXPANDED_SIZE)
        return fail_expansion_limit(parent, error);
    parent->height = MAX(parent->height, (*child)->height + 1);
    if (depth + parent->height > MAX_NESTING_DEPTH + 1)
        return config_yaml_fail(error, parent, "", "aliases nest this more than %d deep", MAX_NESTING_DEPTH);
    return read_next_event(loader, error);
}

static bool load_map(ConfigYamlLoader *loader, ConfigYaml *map, unsigned depth, GError **error) {
    g_autoptr(GHashTable) keys_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    const ConfigYaml *merge_source = nullptr, *key, *value;
    map->keys = arena_new_array(loader->arena);
    while (loader->event.type != YAML_MAPPING_END_EVENT) {
        if (!load_child(loader, map, depth, &key, error) || !load_child(loader, map, depth, &value, error))
            return false;
        if (!key->text)
            return config_yaml_fail(error, key, "", "a key must be plain text; quote a ${NAME} inside { }");
        const ConfigYaml *previous_key = g_hash_table_lookup(keys_by_name, key->text);
        if (previous_key)
            return config_yaml_fail(error, key, "", "`%s` is repeated from line %u; keep one", key->text,
                                    previous_key->line);
        if (g_str_equal(key->text, "<<")) {
            g_hash_table_insert(keys_by_name, (void *)key->text, (void *)key);
            merge_source = value;
        } else {
            add_entry(map, keys_by_name, key, value);
        }
    }
    return !merge_source || merge_entries(map, keys_by_name, merge_source, error);
}

static bool load_collection(ConfigYamlLoader *loader, ConfigYaml *node, unsigned depth, GError **error) {
    node->kind = loader->event.type == YAML_MAPPING_START_EVENT ? CONFIG_YAML_MAP : CONFIG_YAML_LIST;
    node->items = arena_new_array(loader->arena);
    if (depth > MAX_NESTING_DEPTH)
        return config_yaml_fail(error, node, "", "nested more than %d deep", MAX_NESTING_DEPTH);
    if (!read_next_event(loader, error))
        return false;
    if (node->kind == CONFIG_YAML_MAP)
        return load_map(loader, node, depth, error);
    for (const ConfigYaml *item; loader->event.type != YAML_SEQUENCE_END_EVENT;) {
        if (!load_child(loader, node, depth, &item, error))
            return false;
        g_ptr_array_add(node->items, (void *)item);
    }
    return true;
}

/* Starts at the node's first event and stops at its last. */
static const ConfigYaml *load_node(ConfigYamlLoader *loader, unsigned depth, GError **error) {
    const yaml_event_t *event = &loader->event;
    ConfigYaml *node = arena_alloc(loader->arena, ConfigYaml, 1);
    *node = (ConfigYaml){.file = loader->file,
                         .line = (unsigned)event->start_mark.line + 1,
                         .expanded_size = NODE_OVERHEAD_SIZE};
    if (event->type == YAML_ALIAS_EVENT) {
        const ConfigYaml *target = g_hash_table_lookup(loader->anchors, event->data.alias.anchor);
        if (!target)
            config_yaml_set_error(error, node, "",
                                  "an alias with no anchor before it; quote a value that starts with `*`");
        return target;
    }
    const yaml_char_t *name = event->type == YAML_SCALAR_EVENT          ? event->data.scalar.anchor
                              : event->type == YAML_MAPPING_START_EVENT ? event->data.mapping_start.anchor
                                                                        : event->data.sequence_start.anchor;
    const char *anchor = arena_strdup(loader->arena, (const char *)name);
    if (!(event->type == YAML_SCALAR_EVENT ? load_scalar(loader, node, error)
                                           : load_collection(loader, node, depth, error)))
        return nullptr;
    if (anchor)
        g_hash_table_insert(loader->anchors, (void *)anchor, node);
    return node;
}

static bool load_stream(ConfigYamlLoader *loader, const ConfigYaml **root, GError **error) {
    do {
        if (!read_next_event(loader, error))
            return false;
        if (loader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        if (!read_next_event(loader, error))
            return false;
        const ConfigYaml *document = load_node(loader, 0, error);
        if (!document)
            return false;
        if (document->kind == CONFIG_YAML_NULL)
            continue;
        if (*root)
            return config_yaml_fail(error, document, "",
                                    "a second YAML document starts here; remove the `---`");
        *root = document;
    } while (loader->event.type != YAML_STREAM_END_EVENT);
    if (!*root)
        return fail_with_code(error, ERROR_USAGE, "%s:1: the file is empty; it needs `source` and `datasets`",
                              loader->file);
    return true;
}

const ConfigYaml *config_yaml_load(Arena *arena, const char *path, GError **error) {
    g_auto(Buffer) content = {};
    g_autoptr(GError) local_error = nullptr;
    if (!file_read_bounded(path, MAX_FILE_SIZE, &content, &local_error)) {
        error_set(error, ERROR_USAGE, "%s", local_error->message);
        return nullptr;
    }
    g_autoptr(GHashTable) anchors = g_hash_table_new(g_str_hash, g_str_equal);
    ConfigYamlLoader loader = {.arena = arena, .file = arena_strdup(arena, path), .anchors = anchors};
    yaml_parser_initialize(&loader.parser);
    yaml_parser_set_input_string(&loader.parser, (const unsigned char *)buffer_get_string(&content),
                                 content.size);
    const ConfigYaml *root = nullptr;
    bool ok = load_stream(&loader, &root, error);
    yaml_event_delete(&loader.event);
    yaml_parser_delete(&loader.parser);
    return ok ? root : nullptr;
}
