#include "export/format/change_table.h"

#include <inttypes.h>

#include "base/clock.h"
#include "export/document/value/raw_json.h"

#define FILE_PREFIX "changes-"
#define FILE_PATTERN "^" FILE_PREFIX "[0-9]{19}-[0-9a-f]{16}\\.(parquet|jsonl(\\.[a-z]+)?)\\z"

constexpr size_t KEY_FIELDS_INDEX = 3;
/* 9999-12-31T00:00:00Z, the last date that GDateTime has. */
constexpr int64_t MAX_DATE_SECONDS = 253'402'214'400;

static SchemaNode create_struct(Arena *arena, const char *name, const SchemaNode *fields,
                                size_t field_count) {
    SchemaNode *children = arena_alloc(arena, SchemaNode, field_count);
    memcpy(children, fields, field_count * sizeof *fields);
    return (SchemaNode){
        .kind = SCHEMA_STRUCT, .name = name, .children = children, .child_count = field_count};
}

static const SchemaNode *create_root(Arena *arena, const SchemaNode *fields, size_t field_count) {
    SchemaNode *root = arena_alloc(arena, SchemaNode, 1);
    *root = create_struct(arena, nullptr, fields, field_count);
    return root;
}

static SchemaNode create_key_fields(Arena *arena, const SchemaNode *document_schema) {
    g_autofree SchemaNode *fields = g_new0(SchemaNode, document_schema->child_count);
    size_t field_count = 0;
    for (unsigned ordinal = 1; ordinal <= document_schema->child_count && ordinal == field_count + 1;
         ordinal++)
        for (size_t i = 0; i < document_schema->child_count; i++)
            if (document_schema->children[i].key_ordinal == ordinal) {
                fields[field_count] = document_schema->children[i];
                fields[field_count++].is_nullable = true;
            }
    return create_struct(arena, "key_fields", fields, field_count);
}

const SchemaNode *change_table_create_schema(Arena *arena, const SchemaNode *document_schema) {
    SchemaNode document = *document_schema;
    document.name = "document";
    document.is_nullable = true;
    SchemaNode fields[] = {{.kind = SCHEMA_STRING, .name = "key"},
                           {.kind = SCHEMA_STRING, .name = "op"},
                           {.kind = SCHEMA_INTEGER, .name = "version", .bit_width = 64},
                           [KEY_FIELDS_INDEX] = create_key_fields(arena, document_schema),
                           document};
    return create_root(arena, fields, G_N_ELEMENTS(fields));
}

const SchemaNode *run_table_create_schema(Arena *arena) {
    SchemaNode fields[] = {{.kind = SCHEMA_STRING, .name = "run"},
                           {.kind = SCHEMA_INTEGER, .name = "min_version", .bit_width = 64},
                           {.kind = SCHEMA_STRING, .name = "min_changes_dt"}};
    return create_root(arena, fields, G_N_ELEMENTS(fields));
}

json_t *run_table_create_row(const char *run, int64_t min_version) {
    g_autofree char *date = change_table_format_date(min_version);
    return json_pack("{so sI ss}", "run", jansson_new_string(run), "min_version", (json_int_t)min_version,
                     "min_changes_dt", date);
}

const SchemaNode *change_table_get_key_fields(const SchemaNode *schema) {
    return &schema->children[KEY_FIELDS_INDEX];
}

bool change_table_supports_key_field(const SchemaNode *field) {
    return !field->child_count && field->kind != SCHEMA_JSON && field->kind != SCHEMA_GEOMETRY;
}

/* `text` is one column of a key, without quotes. */
static void append_key_value(Buffer *output, const SchemaNode *field, Bytes text) {
    bool is_number = text.size && raw_json_scan_number(text) == text.size;
    switch (field->kind) {
    case SCHEMA_BOOLEAN:
        buffer_append(output, bytes_equal(text, BYTES("0")) ? BYTES("false") : BYTES("true"));
        return;
    case SCHEMA_INTEGER:
    case SCHEMA_DECIMAL:
    case SCHEMA_NUMBER:
    case SCHEMA_FLOAT:
    case SCHEMA_DOUBLE:
        buffer_append(output, is_number ? text : BYTES("null"));
        return;
    default:
        if (change_table_supports_key_field(field))
            raw_json_append_string(output, text);
        else
            buffer_append(output, BYTES("null"));
    }
}

/* A key from an earlier definition can have another number of columns; the missing values are null. */
static void append_key_fields(Buffer *output, const SchemaNode *key_fields, Bytes key, Buffer *scratch) {
    bool is_composite = key_fields->child_count > 1;
    bool has_elements =
        is_composite && key.size && key.data[0] == '[' && raw_json_scan_value(key) == key.size;
    buffer_append_char(output, '{');
    for (size_t i = 0; i < key_fields->child_count; i++) {
        const SchemaNode *field = &key_fields->children[i];
        buffer_append(output, i ? BYTES(",") : BYTES(""));
        raw_json_append_string(output, bytes_from_string(field->name));
        buffer_append_char(output, ':');
        if (!is_composite) {
            append_key_value(output, field, key);
            continue;
        }
        Bytes element;
        has_elements = has_elements && raw_json_next_element(&key, &element);
        if (!has_elements || !element.size || raw_json_scan_scalar(element) != element.size) {
            buffer_append(output, BYTES("null"));
            continue;
        }
        scratch->size = 0;
        raw_json_append_unquoted(scratch, element);
        append_key_value(output, field, buffer_get_bytes(scratch));
    }
    buffer_append_char(output, '}');
}

void change_table_append_row(Buffer *output, const SchemaNode *schema, const ChangeRow *row,
                             Buffer *scratch) {
    buffer_append(output, BYTES("{\"key\":"));
    raw_json_append_string(output, row->key);
    buffer_printf(output, ",\"op\":\"%s\",\"version\":%" PRId64 ",\"key_fields\":",
                  row->document.data ? "upsert" : "delete", row->version);
    append_key_fields(output, change_table_get_key_fields(schema), row->key, scratch);
    buffer_append(output, BYTES(",\"document\":"));
    buffer_append(output, row->document.data ? row->document : BYTES("null"));
    buffer_append_char(output, '}');
}

char *change_table_format_date(int64_t version) {
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(CLAMP(version / SECOND, 0, MAX_DATE_SECONDS));
    return g_date_time_format(time, "%Y-%m-%d");
}

char *change_table_format_file_name(int64_t max_version, const Checksum *sha256, const char *extension) {
    return g_strdup_printf(FILE_PREFIX "%019" PRId64 "-%.16s%s", max_version, sha256->text, extension);
}

bool change_table_parse_file_name(const char *name, int64_t *max_version) {
    if (!g_regex_match_simple(FILE_PATTERN, name, G_REGEX_RAW, 0))
        return false;
    *max_version = g_ascii_strtoll(name + strlen(FILE_PREFIX), nullptr, 10);
    return true;
}
