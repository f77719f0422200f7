/* The two tables that accompany a dataset's partitions at a destination with `changes`: DATASET_changes has
 * the feed's messages, and DATASET_runs the `min_version` of each complete partition. */
#pragma once

#include "base/sha256.h"
#include "export/document/value/schema_tree.h"

#define CHANGE_TABLE_SUFFIX "_changes"
#define RUN_TABLE_SUFFIX "_runs"

/* The result is allocated in `arena`, and refers to `document_schema`. */
const SchemaNode *change_table_create_schema(Arena *arena, const SchemaNode *document_schema);
const SchemaNode *run_table_create_schema(Arena *arena);

/* The struct of the key's fields, in key order, in a result of change_table_create_schema. */
const SchemaNode *change_table_get_key_fields(const SchemaNode *schema);

/* Whether a key's text determines the value of `field` in a table. If not, the value is null in every row. */
bool change_table_supports_key_field(const SchemaNode *field);

typedef struct {
    Bytes key;
    Bytes document; /* `data` is null for a delete */
    int64_t version;
} ChangeRow;

/* Appends `row` as compact JSON, without a newline. `schema` is a result of change_table_create_schema. */
void change_table_append_row(Buffer *output, const SchemaNode *schema, const ChangeRow *row, Buffer *scratch);

/* Returns the row of DATASET_runs for `run`. */
json_t *run_table_create_row(const char *run, int64_t min_version);

/* Returns the UTC date of `version`. A change file is in the partition of its `max_version`, so no earlier
 * partition has a row with `version` or a higher one. The caller frees the result. */
char *change_table_format_date(int64_t version);

/* `max_version` is the highest version in the file and in those before it, so that removing files by it never
 * leaves a key's message without the later ones. The caller frees the result. */
char *change_table_format_file_name(int64_t max_version, const Checksum *sha256, const char *extension);

/* Returns false unless `name` is a result of change_table_format_file_name. */
bool change_table_parse_file_name(const char *name, int64_t *max_version);
