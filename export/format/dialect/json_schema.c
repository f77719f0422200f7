/* Written as text, because Jansson cannot hold the maximum of a uint64. */
#include "export/format/dialect/json_schema.h"

#include <inttypes.h>

#include "export/document/value/raw_json.h"

/* The `date` and `date-time` formats would reject partly zero dates, and times without an offset. */
#define DATE_PATTERN "[0-9]{4}-[0-9]{2}-[0-9]{2}"
#define MINUTES_PATTERN ":[0-9]{2}:[0-9]{2}([.][0-9]{1,6})?"

typedef struct {
    const char *type;     /* null for any JSON value */
    const char *keywords; /* further members; may be null */
} KindDescription;

static const KindDescription DESCRIPTIONS[SCHEMA_KIND_COUNT] = {
    [SCHEMA_BOOLEAN] = {"boolean", nullptr},
    [SCHEMA_INTEGER] = {"integer", nullptr},
    [SCHEMA_DECIMAL] = {"number", nullptr},
    [SCHEMA_NUMBER] = {"number", nullptr},
    [SCHEMA_FLOAT] = {"number", nullptr},
    [SCHEMA_DOUBLE] = {"number", nullptr},
    [SCHEMA_STRING] = {"string", nullptr},
    [SCHEMA_BYTES] = {"string", "\"contentEncoding\":\"base64\""},
    [SCHEMA_DATE] = {"string", "\"pattern\":\"^" DATE_PATTERN "$\""},
    [SCHEMA_TIME] = {"string", "\"pattern\":\"^-?[0-9]{2,3}" MINUTES_PATTERN "$\""},
    [SCHEMA_DATETIME] = {"string", "\"pattern\":\"^" DATE_PATTERN "T[0-9]{2}" MINUTES_PATTERN "$\""},
    [SCHEMA_TIMESTAMP] = {"string", "\"pattern\":\"^" DATE_PATTERN "T[0-9]{2}" MINUTES_PATTERN "Z$\""},
    [SCHEMA_JSON] = {},
    [SCHEMA_GEOMETRY] = {}, /* a server can print invalid GeoJSON, which becomes a string */
    [SCHEMA_STRUCT] = {"object", "\"additionalProperties\":false"},
    [SCHEMA_LIST] = {"array", nullptr},
    [SCHEMA_MAP] = {"object", nullptr},
};

static void append_keywords(Buffer *output, const SchemaNode *node);

static void append_subschema(Buffer *output, const SchemaNode *node) {
    buffer_append_char(output, '{');
    append_keywords(output, node);
    buffer_append_char(output, '}');
}

static void append_integer_range(Buffer *output, const SchemaNode *node) {
    uint64_t maximum = UINT64_MAX >> (64 - node->bit_width + !node->is_unsigned);
    int64_t minimum = node->is_unsigned ? 0 : -(int64_t)maximum - 1;
    buffer_printf(output, ",\"minimum\":%" PRId64 ",\"maximum\":%" PRIu64, minimum, maximum);
}

static void append_properties(Buffer *output, const SchemaNode *node) {
    for (size_t i = 0; i < node->child_count; i++) {
        buffer_append(output, i ? BYTES(",") : BYTES(",\"properties\":{"));
        raw_json_append_string(output, bytes_from_string(node->children[i].name));
        buffer_append_char(output, ':');
        append_subschema(output, &node->children[i]);
    }
    for (size_t i = 0; i < node->child_count; i++) {
        buffer_append(output, i ? BYTES(",") : BYTES("},\"required\":["));
        raw_json_append_string(output, bytes_from_string(node->children[i].name));
    }
    buffer_append_char(output, ']');
}

static void append_keywords(Buffer *output, const SchemaNode *node) {
    KindDescription description = DESCRIPTIONS[node->kind];
    if (!description.type)
        return;
    buffer_printf(output, node->is_nullable ? "\"type\":[\"%s\",\"null\"]" : "\"type\":\"%s\"",
                  description.type);
    if (description.keywords)
        buffer_printf(output, ",%s", description.keywords);
    if (node->kind == SCHEMA_INTEGER) {
        append_integer_range(output, node);
    } else if (node->kind == SCHEMA_STRUCT) {
        append_properties(output, node);
    } else if (node->child_count) {
        buffer_append(output,
                      node->kind == SCHEMA_LIST ? BYTES(",\"items\":") : BYTES(",\"additionalProperties\":"));
        append_subschema(output, node->children);
    }
}

void json_schema_append(Buffer *output, const SchemaNode *schema, const char *title) {
    buffer_append(output, BYTES("{\"$schema\":\"https://json-schema.org/draft/2020-12/schema\",\"title\":"));
    raw_json_append_string(output, bytes_from_string(title));
    buffer_append_char(output, ',');
    append_keywords(output, schema);
    buffer_append_char(output, '}');
}
