#include "config/message.h"

#include <stddef.h>

#include "base/suggest.h"
#include "config/settings.h"

/* A template is repeated in every message, and must leave room for a ref within any topic's size limit. */
constexpr size_t MAX_TEMPLATE_SIZE = 16 * 1024;

static const char *const variable_names[] = {
    [VARIABLE_DOCUMENT] = "$document", [VARIABLE_KEY] = "$key",         [VARIABLE_OP] = "$op",
    [VARIABLE_CAUSE] = "$cause",       [VARIABLE_DATASET] = "$dataset", [VARIABLE_VERSION] = "$version",
    [VARIABLE_TIME] = "$time",
};

static const char *const reserved_header_names[] = {"op", "cause", "version", "term", "document", nullptr};

MessageVariable message_get_variable(const ConfigYaml *yaml) {
    for (unsigned i = VARIABLE_DOCUMENT; !yaml->items && i < G_N_ELEMENTS(variable_names); i++)
        if (g_str_equal(yaml->text, variable_names[i]))
            return i;
    return VARIABLE_NONE;
}

const char *message_get_literal(const ConfigYaml *yaml) {
    return yaml->text + g_str_has_prefix(yaml->text, "$$");
}

/* Rejects text that looks like a variable, which would otherwise be sent as it is. */
static bool check_literal(const ConfigYaml *yaml, const char *path, GError **error) {
    const char *text = yaml->text;
    if (g_str_has_prefix(text, "$$"))
        return true;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (unsigned i = VARIABLE_DOCUMENT; i < G_N_ELEMENTS(variable_names); i++) {
        const char *match = strstr(text, variable_names[i]);
        if (match && !g_ascii_isalnum(match[strlen(variable_names[i])]))
            return config_yaml_fail(error, yaml, path, "`%s` is replaced only where it is the whole value",
                                    variable_names[i]);
        g_ptr_array_add(names, (void *)variable_names[i]);
    }
    if (text[0] != '$' || !g_ascii_isalpha(text[1]))
        return true;
    g_autofree char *suggestion = suggest_name(text, names);
    return config_yaml_fail(error, yaml, path, "unknown variable `%s` (write `$%s` for the text itself)%s",
                            text, text, suggestion);
}

/* Adds the occurrences of `$document` to `*document_count`. */
static bool check_values(const ConfigYaml *yaml, const char *path, unsigned *document_count, GError **error) {
    MessageVariable variable = message_get_variable(yaml);
    *document_count += variable == VARIABLE_DOCUMENT;
    if (!yaml->items)
        return variable != VARIABLE_NONE || check_literal(yaml, path, error);
    for (guint i = 0; i < yaml->items->len; i++)
        if (!check_values(config_yaml_get_item(yaml, i), path, document_count, error))
            return false;
    return true;
}

static bool parse_template(const Setting *setting, unsigned expected_document_count, GError **error) {
    const ConfigYaml *yaml = setting->yaml;
    *(const ConfigYaml **)setting->target = yaml;
    if (yaml->expanded_size > MAX_TEMPLATE_SIZE)
        return config_yaml_fail(error, yaml, setting->path, "the template is larger than %zu bytes",
                                MAX_TEMPLATE_SIZE);
    unsigned document_count = 0;
    if (!check_values(yaml, setting->path, &document_count, error))
        return false;
    if (document_count == expected_document_count)
        return true;
    if (!expected_document_count)
        return config_yaml_fail(error, yaml, setting->path, "only `upsert` can contain `$document`");
    return config_yaml_fail(error, yaml, setting->path,
                            "the template must contain `$document` once, but contains it %u times",
                            document_count);
}

static bool parse_upsert(const Setting *setting, GError **error) {
    return parse_template(setting, 1, error);
}

static bool parse_delete(const Setting *setting, GError **error) {
    return parse_template(setting, 0, error);
}

static bool parse_headers(const Setting *setting, GError **error) {
    const ConfigYaml *map = setting->yaml;
    if (map->kind != CONFIG_YAML_MAP)
        return config_yaml_fail(error, map, setting->path, "expected a map, such as `{producer: catalogue}`");
    for (guint i = 0; i < map->keys->len; i++) {
        const ConfigYaml *key = config_yaml_get_key(map, i);
        if (g_strv_contains(reserved_header_names, key->text))
            return config_yaml_fail(error, key, setting->path,
                                    "rowfold sets the header `%s` itself; choose another name", key->text);
        if (config_yaml_get_item(map, i)->kind != CONFIG_YAML_SCALAR)
            return config_yaml_fail(error, key, setting->path,
                                    "the header `%s` needs one value, not a list, a map or nothing",
                                    key->text);
    }
    return parse_template(setting, 0, error);
}

#define OFFSET(member) offsetof(MessageConfig, member)
const Option message_options[] = {
    {"upsert", parse_upsert, OFFSET(upsert), "the [template](kafka.md#message-templates) of a Kafka value",
     .documented_default = "`$document`"},
    {"delete", parse_delete, OFFSET(delete), "the template of a delete's value",
     .documented_default = "null"},
    {"headers", parse_headers, OFFSET(headers), .help = "more Kafka headers, by name"},
    {},
};
#undef OFFSET
