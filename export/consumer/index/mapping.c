#include "export/consumer/index/mapping.h"

#include "base/log.h"
#include "export/format/dialect/opensearch_mapping.h"

/* The cluster's default limits. */
constexpr json_int_t DEFAULT_FIELD_LIMIT = 1'000;
constexpr json_int_t DEFAULT_DEPTH_LIMIT = 20;

static bool is_object_or_absent(const json_t *value) {
    return !value || json_is_object(value);
}

json_t *index_mapping_read_overlay(const char *path, const char *option_name, GError **error) {
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(json_t) file = path ? jansson_read_file(path, &local_error) : json_object();
    if (!file) {
        error_set(error, ERROR_USAGE, "%s: %s", option_name, error_get_message(local_error));
        return nullptr;
    }
    json_t *settings = json_object_get(file, "settings"), *mappings = json_object_get(file, "mappings");
    g_autoptr(json_t) overlay =
        settings || mappings ? json_incref(file) : json_pack("{sO}", "mappings", file);
    if (json_is_object(file) && is_object_or_absent(settings) && is_object_or_absent(mappings) &&
        is_object_or_absent(json_object_get(json_object_get(overlay, "mappings"), "_meta")) &&
        json_object_size(overlay) == (settings && mappings ? 2 : 1))
        return g_steal_pointer(&overlay);
    error_set(error, ERROR_USAGE,
              "%s: %s must contain an object: the mappings, or only `settings` and `mappings`", option_name,
              path);
    return nullptr;
}

Checksum index_mapping_compute_hash(const json_t *json) {
    g_autofree char *text = json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS);
    return sha256_hash_bytes(bytes_from_string(text));
}

json_t *index_mapping_describe_shape(const char *dataset_name, const char *fingerprint,
                                     const SchemaNode *schema, GError **error) {
    if (!schema)
        return json_pack("{ss}", "definition", fingerprint);
    g_autoptr(json_t) mappings = opensearch_mapping_create(schema, dataset_name, error);
    if (!mappings)
        return nullptr;
    Checksum types = index_mapping_compute_hash(mappings);
    return json_pack("{ss ss}", "definition", fingerprint, "types", types.text);
}

json_t *index_mapping_describe_run_shape(const Manifest *manifest, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    const SchemaNode *schema = manifest->schema ? manifest_get_schema(manifest, arena, error) : nullptr;
    if (manifest->schema && !schema)
        return nullptr;
    return index_mapping_describe_shape(manifest->dataset, manifest->definition, schema, error);
}

/* Returns null if `field` implies no type. */
static const char *get_field_type(const json_t *field) {
    const char *type = json_string_value(json_object_get(field, "type"));
    if (type)
        return g_str_equal(type, "nested") ? "object" : type;
    bool is_object = json_object_get(field, "properties") || json_object_get(field, "enabled") ||
                     json_object_get(field, "dynamic");
    return is_object ? "object" : nullptr;
}

static bool is_dynamic_disabled(const json_t *field) {
    const json_t *dynamic = json_object_get(field, "dynamic");
    return json_is_false(dynamic) || g_strcmp0(json_string_value(dynamic), "false") == 0;
}

static json_t *merge_field(const json_t *default_field, const json_t *field, bool omits_unnamed);

/* Returns `properties` with each dotted name that starts with a default field as a member of that field. */
static json_t *expand_dotted_names(const json_t *default_properties, const json_t *properties) {
    json_t *expanded = json_deep_copy(properties);
    const char *name;
    json_t *field;
    json_object_foreach((json_t *)properties, name, field) {
        const char *dot = strchr(name, '.');
        g_autofree char *parent_name = dot ? g_strndup(name, (size_t)(dot - name)) : nullptr;
        if (!dot || !json_object_get(default_properties, parent_name))
            continue;
        g_autoptr(json_t) parent =
            json_pack("{s{s{so}}}", parent_name, "properties", dot + 1, json_deep_copy(field));
        json_object_update_recursive(expanded, parent);
        json_object_del(expanded, name);
    }
    return expanded;
}

static json_t *merge_properties(const json_t *default_properties, const json_t *properties,
                                bool omits_unnamed) {
    json_t *merged = omits_unnamed ? json_object() : json_deep_copy(default_properties);
    g_autoptr(json_t) expanded = expand_dotted_names(default_properties, properties);
    const char *name;
    json_t *field;
    json_object_foreach(expanded, name, field) json_object_set_new(
        merged, name, merge_field(json_object_get(default_properties, name), field, omits_unnamed));
    return merged;
}

/* `omits_unnamed` is the inherited `dynamic: false`, with which the user asks to index only the named fields.
 * A malformed `field` is passed on for the cluster to refuse. */
static json_t *merge_field(const json_t *default_field, const json_t *field, bool omits_unnamed) {
    const char *type = get_field_type(field);
    if (!default_field || !json_is_object(field) ||
        json_is_false(json_object_get(default_field, "enabled")) ||
        (type && g_strcmp0(type, get_field_type(default_field)) != 0))
        return json_deep_copy(field);
    json_t *merged = json_deep_copy(default_field);
    json_object_update_new(merged, json_deep_copy(field));
    if (json_object_get(field, "dynamic"))
        omits_unnamed = is_dynamic_disabled(field);
    const json_t *default_properties = json_object_get(default_field, "properties");
    const json_t *properties = json_object_get(field, "properties");
    if (default_properties && is_object_or_absent(properties))
        json_object_set_new(merged, "properties",
                            merge_properties(default_properties, properties, omits_unnamed));
    /* The first template that matches applies. */
    json_t *default_templates = json_object_get(default_field, "dynamic_templates");
    if (default_templates && json_object_get(field, "dynamic_templates"))
        json_array_extend(json_object_get(merged, "dynamic_templates"), default_templates);
    return merged;
}

/* An object is a field, as is each subfield and each part of a dotted name. */
static void measure_fields(const json_t *fields, json_int_t depth, json_int_t *field_count,
                           json_int_t *max_depth) {
    const char *name;
    json_t *field;
    json_object_foreach((json_t *)fields, name, field) {
        json_int_t part_count = 1;
        for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
            part_count++;
        *field_count += part_count + (json_int_t)json_object_size(json_object_get(field, "fields"));
        *max_depth = MAX(*max_depth, depth + part_count);
        measure_fields(json_object_get(field, "properties"), depth + part_count, field_count, max_depth);
    }
}

/* The parts of a setting's `name` may be nested objects, dotted keys, or both. */
static bool has_setting(const json_t *settings, const char *name) {
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        const json_t *group = json_object_getn(settings, name, (size_t)(dot - name));
        if (group && has_setting(group, dot + 1))
            return true;
    }
    return json_object_get(settings, name) != nullptr;
}

static void set_default_setting(json_t *body, const char *name, json_int_t value) {
    const json_t *settings = json_object_get(body, "settings");
    if (has_setting(settings, name) || has_setting(settings, name + strlen("index.")))
        return;
    g_autoptr(json_t) addition = json_pack("{s{sI}}", "settings", name, value);
    json_object_update_recursive(body, addition);
}

json_t *index_mapping_apply_overlay(const json_t *default_mappings, const json_t *overlay) {
    json_t *body = json_deep_copy(overlay);
    g_autoptr(json_t) empty_mappings = json_object();
    const json_t *user_mappings = json_object_get(overlay, "mappings");
    json_t *mappings = merge_field(default_mappings, user_mappings ? user_mappings : empty_mappings, false);
    json_object_set_new(body, "mappings", mappings);
    json_int_t field_count = 0, max_depth = 0;
    measure_fields(json_object_get(mappings, "properties"), 0, &field_count, &max_depth);
    /* Other indexes keep the limits of the cluster's index templates. */
    if (field_count > DEFAULT_FIELD_LIMIT / 2)
        set_default_setting(body, "index.mapping.total_fields.limit", field_count + DEFAULT_FIELD_LIMIT);
    if (max_depth >= DEFAULT_DEPTH_LIMIT)
        set_default_setting(body, "index.mapping.depth.limit", max_depth + DEFAULT_DEPTH_LIMIT);
    return body;
}

static void append_disabled_paths(GString *paths, const json_t *object, const char *prefix) {
    const char *name;
    json_t *field;
    json_object_foreach(json_object_get(object, "properties"), name, field) {
        g_autofree char *field_prefix = g_strconcat(prefix, name, ".", nullptr);
        if (json_is_false(json_object_get(field, "enabled")))
            g_string_append_printf(paths, "%s`%s%s`", paths->len ? ", " : "", prefix, name);
        else
            append_disabled_paths(paths, field, field_prefix);
    }
}

json_t *index_mapping_create(const Manifest *manifest, const json_t *overlay, GError **error) {
    if (!manifest->schema) {
        log_warning(
            "the run %s has no schema, so the cluster derives each field's type from its first value; "
            "export again for a typed mapping",
            manifest->run);
        return index_mapping_apply_overlay(nullptr, overlay);
    }
    g_autoptr(Arena) arena = arena_new();
    const SchemaNode *schema = manifest_get_schema(manifest, arena, error);
    g_autoptr(json_t) default_mappings =
        schema ? opensearch_mapping_create(schema, manifest->dataset, error) : nullptr;
    if (!default_mappings)
        return nullptr;
    json_t *body = index_mapping_apply_overlay(default_mappings, overlay);
    g_autoptr(GString) disabled_paths = g_string_new("");
    append_disabled_paths(disabled_paths, json_object_get(body, "mappings"), "");
    if (disabled_paths->len)
        log_info("stored, but searchable only if the mapping file names them: %s", disabled_paths->str);
    return body;
}
