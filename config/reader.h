/* Reads a YAML map into a struct, by a table that declares each key once. */
#pragma once

#include "config/definition.h"
#include "config/yaml.h"

typedef struct {
    Arena *arena;
    const char *base_directory; /* the base of relative paths */
    unsigned depth;             /* the nesting depth of the current node */
    size_t field_count;         /* the number of fields read */
    GPtrArray *errors;          /* if set, collects each GError, and reading continues */
} ConfigReader;

typedef struct Option Option;

/* The value of one key, and the `target` that it is parsed into. */
typedef struct {
    ConfigReader *reader;
    const Option *option;
    const ConfigYaml *yaml;
    const char *path;
    void *target;
} Setting;

typedef bool (*OptionParser)(const Setting *setting, GError **error);

struct Option {
    const char *name;
    OptionParser parse; /* null if the caller reads this key itself */
    size_t offset;
    const char *help;
    const char *default_value;      /* parsed when the key is absent */
    const char *documented_default; /* for the manual, where the default is computed */
    int64_t minimum, maximum;
    const char *const *choices; /* the first is enum value 1 */
    const Option *section;
};

/* A table of options, ended by an entry with no name, and the struct that it fills. */
typedef struct {
    const Option *options;
    void *base;
} OptionGroup;

/* `groups` ends with an empty entry. A key of `map` that is in no group is an error. */
[[nodiscard]] bool config_reader_read_map(ConfigReader *reader, const ConfigYaml *map, const char *path,
                                          const OptionGroup *groups, GError **error);

/* Moves `*cause` to `reader->errors` and returns true. If errors are not collected, or the limit is
 * reached, moves it to `error` and returns false. */
[[nodiscard]] bool config_reader_collect_error(ConfigReader *reader, GError **cause, GError **error);

const char *config_reader_join_path(ConfigReader *reader, const char *path, const char *key);
LocatedString config_reader_locate_string(ConfigReader *reader, const ConfigYaml *yaml, const char *path);

/* Fails unless the setting is one scalar. */
[[nodiscard]] bool setting_require_scalar(const Setting *setting, GError **error);

/* Prefixes `*error` with the setting's file, line and path. Returns false. */
[[nodiscard]] bool setting_locate_error(const Setting *setting, GError **error);

/* Parsers, by the type of their target. */
[[nodiscard]] bool parse_text(const Setting *setting, GError **error);           /* const char * */
[[nodiscard]] bool parse_path(const Setting *setting, GError **error);           /* const char * */
[[nodiscard]] bool parse_located_string(const Setting *setting, GError **error); /* LocatedString */
[[nodiscard]] bool parse_located_strings(const Setting *setting,
                                         GError **error); /* LocatedStrings, from a list or split at commas */
[[nodiscard]] bool parse_count(const Setting *setting, GError **error);    /* int64_t */
[[nodiscard]] bool parse_size(const Setting *setting, GError **error);     /* int64_t */
[[nodiscard]] bool parse_duration(const Setting *setting, GError **error); /* int64_t */
[[nodiscard]] bool parse_boolean(const Setting *setting, GError **error);  /* bool */
[[nodiscard]] bool parse_choice(const Setting *setting, GError **error);   /* an enum */
[[nodiscard]] bool parse_section(const Setting *setting,
                                 GError **error); /* the struct that `section` fills */

/* A map of scalars. */
[[nodiscard]] bool parse_pairs(const Setting *setting, LocatedStrings *keys, LocatedStrings *values,
                               GError **error);
