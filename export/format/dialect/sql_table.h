/* The statements that declare a destination's partitions as a Hive or Spark table. */
#pragma once

#include "export/document/value/schema_tree.h"

typedef enum { SQL_DIALECT_HIVE, SQL_DIALECT_SPARK } SqlDialect;

typedef struct {
    SqlDialect dialect;
    const char *name; /* of the table's directory; `-` and `.` become `_` in the table's name */
    const SchemaNode *schema;
    const char *destination_url; /* contains the directory; null omits LOCATION */
    bool is_parquet;             /* else JSON Lines */
} SqlTable;

/* Appends the statements that create the table and discover its partitions. Fails with ERROR_USAGE if the
 * dialect cannot hold a field's name, or if two names differ only by case. */
[[nodiscard]] bool sql_table_append_ddl(Buffer *output, const SqlTable *table, GError **error);

/* Like sql_table_append_ddl, with the tables NAME_changes and NAME_runs, and the view NAME_current, which
 * lays the changes over the newest run. Also fails if a field of the key is a list or JSON. */
[[nodiscard]] bool sql_table_append_ddl_with_changes(Buffer *output, const SqlTable *table, GError **error);

/* Returns the name of the first column in which Hive or Spark 3 can lose digits when it parses JSON, or null.
 */
const char *sql_table_find_rounded_column(const SqlTable *table);
