/* A YAML file as a tree with line numbers. Aliases and merge keys are resolved, `${NAME}` is
 * expanded, and a repeated key is an error. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef enum { CONFIG_YAML_NULL, CONFIG_YAML_SCALAR, CONFIG_YAML_LIST, CONFIG_YAML_MAP } ConfigYamlKind;

typedef struct ConfigYaml ConfigYaml;
struct ConfigYaml {
    ConfigYamlKind kind;
    const char *file;
    unsigned line;
    const char *text;     /* scalars; a null keeps its spelling */
    bool is_string;       /* a scalar that is quoted, a block, or tagged `!!str` */
    GPtrArray *keys;      /* maps: a scalar for each item */
    GPtrArray *items;     /* lists and maps */
    size_t expanded_size; /* nodes and text, with aliases expanded */
    unsigned height;      /* levels below this node, with aliases expanded */
};

const ConfigYaml *config_yaml_load(Arena *arena, const char *path, GError **error);

/* Returns null if `map` has no `key`. */
const ConfigYaml *config_yaml_find(const ConfigYaml *map, const char *key);

static inline const ConfigYaml *config_yaml_get_key(const ConfigYaml *map, guint index) {
    return map->keys->pdata[index];
}

static inline const ConfigYaml *config_yaml_get_item(const ConfigYaml *parent, guint index) {
    return parent->items->pdata[index];
}

/* "FILE:LINE: PATH: message", as a usage error. */
void config_yaml_set_error(GError **error, const ConfigYaml *node, const char *path, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
#define config_yaml_fail(...) (config_yaml_set_error(__VA_ARGS__), error_return_false())
