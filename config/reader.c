#include "config/reader.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/suggest.h"
#include "config/units.h"

/* Every nested setting stores a copy of its path, so a longer path is truncated at the start. */
constexpr size_t MAX_PATH_LENGTH = 240;
constexpr unsigned MAX_COLLECTED_ERROR_COUNT = 100;
constexpr int MAX_LIST_LENGTH = 4096; /* the column limit of a table */

const char *config_reader_join_path(ConfigReader *reader, const char *path, const char *key) {
    g_autofree char *joined_path = g_strconcat(path, *path ? "." : "", key, nullptr);
    size_t size = strlen(joined_path);
    return size <= MAX_PATH_LENGTH
               ? arena_strdup(reader->arena, joined_path)
               : arena_printf(reader->arena, "...%s",
                              g_utf8_find_next_char(joined_path + size - MAX_PATH_LENGTH, nullptr));
}

LocatedString config_reader_locate_string(ConfigReader *reader, const ConfigYaml *yaml, const char *path) {
    return (LocatedString){yaml->text,
                           arena_printf(reader->arena, "%s:%u: %s", yaml->file, yaml->line, path)};
}

bool config_reader_collect_error(ConfigReader *reader, GError **cause, GError **error) {
    if (!reader->errors || reader->errors->len == MAX_COLLECTED_ERROR_COUNT)
        return fail_with_cause(error, cause);
    g_ptr_array_add(reader->errors, g_steal_pointer(cause));
    return true;
}

static bool fail_unknown_key(const ConfigYaml *key, const char *path, GPtrArray *names, GError **error) {
    /* A typo such as `password:secret` parses as one key, whose value part must not be printed. */
    g_autofree char *printable_key = g_strndup(key->text, strcspn(key->text, ":= "));
    if (g_ptr_array_find_with_equal_func(names, printable_key, g_str_equal, nullptr))
        return config_yaml_fail(error, key, path, "put a colon and a space after `%s`", printable_key);
    g_autofree char *suggestion = suggest_name(printable_key, names);
    return config_yaml_fail(error, key, path, "unknown key `%s`%s", printable_key, suggestion);
}

static bool check_keys(ConfigReader *reader, const ConfigYaml *map, const char *path,
                       const OptionGroup *groups, GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const OptionGroup *group = groups; group->options; group++)
        for (const Option *option = group->options; option->name; option++)
            g_ptr_array_add(names, (void *)option->name);
    for (guint i = 0; i < map->keys->len; i++) {
        const ConfigYaml *key = config_yaml_get_key(map, i);
        if (g_ptr_array_find_with_equal_func(names, key->text, g_str_equal, nullptr))
            continue;
        g_autoptr(GError) key_error = nullptr;
        if (!fail_unknown_key(key, path, names, &key_error) &&
            !config_reader_collect_error(reader, &key_error, error))
            return false;
    }
    return true;
}

static bool has_value(const ConfigYaml *value) {
    return value && value->kind != CONFIG_YAML_NULL && !(value->kind == CONFIG_YAML_SCALAR && !*value->text);
}

bool config_reader_read_map(ConfigReader *reader, const ConfigYaml *map, const char *path,
                            const OptionGroup *groups, GError **error) {
    if (has_value(map) && map->kind != CONFIG_YAML_MAP)
        return config_yaml_fail(error, map, path, "expected lines of `key: value` here");
    if (has_value(map) && !check_keys(reader, map, path, groups, error))
        return false;
    for (const OptionGroup *group = groups; group->options; group++)
        for (const Option *option = group->options; option->name; option++) {
            const ConfigYaml *value = has_value(map) ? config_yaml_find(map, option->name) : nullptr;
            if (!option->parse || !(has_value(value) || option->default_value || option->section))
                continue;
            ConfigYaml default_yaml = {.kind = option->default_value ? CONFIG_YAML_SCALAR : CONFIG_YAML_NULL,
                                       .file = map->file,
                                       .line = map->line,
                                       .text = option->default_value};
            Setting setting = {.reader = reader,
                               .option = option,
                               .yaml = has_value(value) ? value : &default_yaml,
                               .path = config_reader_join_path(reader, path, option->name),
                               .target = (char *)group->base + option->offset};
            g_autoptr(GError) local_error = nullptr;
            if (!option->parse(&setting, &local_error) &&
                !config_reader_collect_error(reader, &local_error, error))
                return false;
        }
    return true;
}

bool setting_require_scalar(const Setting *setting, GError **error) {
    if (setting->yaml->kind != CONFIG_YAML_SCALAR)
        return config_yaml_fail(error, setting->yaml, setting->path,
                                "expected one value, not a list, a map or nothing");
    return true;
}

bool setting_locate_error(const Setting *setting, GError **error) {
    return fail_with_prefix(
        error, "%s: ", config_reader_locate_string(setting->reader, setting->yaml, setting->path).location);
}

bool parse_text(const Setting *setting, GError **error) {
    *(const char **)setting->target = setting->yaml->text;
    return setting_require_scalar(setting, error);
}

bool parse_path(const Setting *setting, GError **error) {
    if (!setting_require_scalar(setting, error))
        return false;
    const char *text = setting->yaml->text;
    if (!file_check_local_path(
            config_reader_locate_string(setting->reader, setting->yaml, setting->path).location, text, error))
        return false;
    char *path = g_str_has_prefix(text, "~/")
                     ? g_canonicalize_filename(text + 2, g_get_home_dir())
                     : g_canonicalize_filename(text, setting->reader->base_directory);
    *(const char **)setting->target = arena_adopt(setting->reader->arena, path, g_free);
    return true;
}

bool parse_located_string(const Setting *setting, GError **error) {
    *(LocatedString *)setting->target =
        config_reader_locate_string(setting->reader, setting->yaml, setting->path);
    return setting_require_scalar(setting, error);
}

static bool check_list_length(const Setting *setting, size_t count, GError **error) {
    if (count > MAX_LIST_LENGTH)
        return config_yaml_fail(error, setting->yaml, setting->path, "the list may have at most %d names",
                                MAX_LIST_LENGTH);
    return true;
}

static bool read_string_list(const Setting *setting, const GPtrArray *items, LocatedStrings *strings,
                             GError **error) {
    if (!check_list_length(setting, items->len, error))
        return false;
    *strings = (LocatedStrings){arena_alloc(setting->reader->arena, LocatedString, items->len), items->len};
    for (guint i = 0; i < items->len; i++) {
        Setting item = {.reader = setting->reader,
                        .option = setting->option,
                        .yaml = items->pdata[i],
                        .path = setting->path,
                        .target = &strings->items[i]};
        if (!parse_located_string(&item, error))
            return false;
    }
    return true;
}

bool parse_located_strings(const Setting *setting, GError **error) {
    LocatedStrings *strings = setting->target;
    if (setting->yaml->kind == CONFIG_YAML_LIST)
        return read_string_list(setting, setting->yaml->items, strings, error);
    if (setting->yaml->kind != CONFIG_YAML_SCALAR)
        return config_yaml_fail(error, setting->yaml, setting->path,
                                "expected a name, or a list such as [a, b]");
    Arena *arena = setting->reader->arena;
    const char *location =
        config_reader_locate_string(setting->reader, setting->yaml, setting->path).location;
    char **tokens = arena_adopt(arena, g_strsplit(setting->yaml->text, ",", -1), (GDestroyNotify)g_strfreev);
    if (!check_list_length(setting, g_strv_length(tokens), error))
        return false;
    *strings = (LocatedStrings){arena_alloc(arena, LocatedString, g_strv_length(tokens)), 0};
    for (char **token = tokens; *token; token++)
        if (*g_strstrip(*token))
            strings->items[strings->count++] = (LocatedString){*token, location};
    return true;
}

bool parse_pairs(const Setting *setting, LocatedStrings *keys, LocatedStrings *values, GError **error) {
    if (setting->yaml->kind != CONFIG_YAML_MAP)
        return config_yaml_fail(error, setting->yaml, setting->path, "expected a map: %s",
                                setting->option->help);
    if (!read_string_list(setting, setting->yaml->keys, keys, error))
        return false;
    return read_string_list(setting, setting->yaml->items, values, error);
}

static bool parse_in_range(const Setting *setting, bool (*parse)(const char *, int64_t *, GError **),
                           const char *unit, GError **error) {
    const Option *option = setting->option;
    int64_t *value = setting->target;
    if (!setting_require_scalar(setting, error))
        return false;
    if (!parse(setting->yaml->text, value, error))
        return setting_locate_error(setting, error);
    if (*value < option->minimum)
        return config_yaml_fail(error, setting->yaml, setting->path,
                                "`%s` is too small; use at least %" PRId64 "%s", setting->yaml->text,
                                option->minimum, unit);
    if (option->maximum && *value > option->maximum)
        return config_yaml_fail(error, setting->yaml, setting->path,
                                "`%s` is too large; use at most %" PRId64 "%s", setting->yaml->text,
                                option->maximum, unit);
    return true;
}

bool parse_count(const Setting *setting, GError **error) {
    return parse_in_range(setting, units_parse_count, "", error);
}

bool parse_size(const Setting *setting, GError **error) {
    return parse_in_range(setting, units_parse_size, " bytes", error);
}

bool parse_duration(const Setting *setting, GError **error) {
    if (!parse_in_range(setting, units_parse_duration, "", error))
        return false;
    if (*(int64_t *)setting->target <= 0)
        return config_yaml_fail(error, setting->yaml, setting->path, "must be longer than 0");
    return true;
}

bool parse_boolean(const Setting *setting, GError **error) {
    if (!setting_require_scalar(setting, error))
        return false;
    if (!units_parse_boolean(setting->yaml->text, setting->target, error))
        return setting_locate_error(setting, error);
    return true;
}

bool parse_choice(const Setting *setting, GError **error) {
    if (!setting_require_scalar(setting, error))
        return false;
    const char *const *choices = setting->option->choices;
    /* A tool that rewrites YAML converts an unquoted `off` to `false`. */
    bool boolean_value = true;
    const char *text = units_parse_boolean(setting->yaml->text, &boolean_value, nullptr) && !boolean_value
                           ? "off"
                           : setting->yaml->text;
    for (unsigned i = 0; choices[i]; i++)
        if (g_ascii_strcasecmp(text, choices[i]) == 0) {
            *(unsigned *)setting->target = i + 1;
            return true;
        }
    g_autofree char *choice_list = g_strjoinv(", ", (char **)choices);
    return config_yaml_fail(error, setting->yaml, setting->path, "`%s` is not one of: %s",
                            setting->yaml->text, choice_list);
}

bool parse_section(const Setting *setting, GError **error) {
    const OptionGroup groups[] = {{setting->option->section, setting->target}, {}};
    return config_reader_read_map(setting->reader, setting->yaml, setting->path, groups, error);
}
