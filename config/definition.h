/* A document definition as configured: nodes and their fields, not yet bound to the schema. */
#pragma once

#include <stdint.h>

#include <glib.h>

#include "config/yaml.h"

constexpr int MAX_NODE_DEPTH = 16;

/* Text from the file. `location` is "FILE:LINE: PATH", for errors found during binding.
 * `text` is null where the key is absent. */
typedef struct {
    const char *text;
    const char *location;
} LocatedString;

typedef struct {
    LocatedString *items;
    size_t count;
} LocatedStrings;

/* Stored fingerprints hash these values: never change or reuse one. */
typedef enum {
    AS_NATURAL = 0,
    AS_STRING = 1,
    AS_NUMBER = 2,
    AS_BOOLEAN = 3,
    AS_JSON = 4,
    AS_HEX = 5,
    AS_UUID = 6,
    AS_HMAC = 7,
} Conversion;

typedef enum {
    FIELD_COLUMN,
    FIELD_SQL,
    FIELD_LOOKUP,
    FIELD_ONE,
    FIELD_MANY,
    FIELD_CONSTANT,
    FIELD_OBJECT,
    FIELD_ALL_COLUMNS,
} FieldKind;

typedef struct FieldConfig FieldConfig;

typedef struct {
    LocatedString table, where, updated_column;
    bool watch;
    LocatedStrings omit;
    const FieldConfig *value; /* `fields` is a FIELD_OBJECT here */

    LocatedStrings key; /* datasets and dictionaries */

    LocatedStrings own_columns, parent_columns; /* the join, pair by pair */
    LocatedStrings order;
    int64_t limit; /* 0 is no limit */
    const FieldConfig *keyed_by, *grouped_by;
    LocatedString aggregate;
} NodeConfig;

struct FieldConfig {
    FieldKind kind;
    const char *name;     /* within an object */
    LocatedString source; /* the column, expression, dictionary or table */
    Conversion as;
    const ConfigYaml *constant;
    LocatedStrings by;
    bool required;
    NodeConfig node;    /* one and many */
    GPtrArray *members; /* objects: FieldConfig */
};
