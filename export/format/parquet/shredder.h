/* Splits a JSON document into the values and levels of its columns. The text is compact and has its members
 * in the schema's order, so a name is compared in place and never looked up. */
#pragma once

#include "export/format/parquet/column.h"

typedef struct {
    const ParquetField *root;
    ParquetColumn *columns; /* borrowed */
    uint64_t invalid_date_count;

    const char *end;                  /* of the current document */
    Buffer decoded_value;             /* scratch space */
    const ParquetField *failed_field; /* the first that did not match, */
    const char *failed_text;          /* and its text */
} ParquetShredder;

/* Fails with ERROR_CORRUPT if `document` does not match the schema. The columns then hold part of a row. */
[[nodiscard]] bool parquet_shredder_add(ParquetShredder *shredder, Bytes document, GError **error);

void parquet_shredder_clear(ParquetShredder *shredder);
