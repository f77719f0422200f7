/* A result set in the binary protocol, in which the server does not format numbers and dates. They are
 * formatted here, identically to the text protocol. Private to db/. */
#pragma once

#include <mysql.h>

#include "db/connection.h"

typedef struct BinaryColumn BinaryColumn;

/* Zero-initialized is closed. */
typedef struct {
    MYSQL_STMT *statement;
    const MYSQL_FIELD *fields;
    size_t column_count; /* 0 unless a result set is open */
    BinaryColumn *columns;
    Row row;
    int fetch_status; /* the last result of mysql_stmt_fetch */
} BinaryRows;

/* `raw_float_flags` is as for connection_query_columns. On failure, `rows->statement` has the error. */
bool binary_rows_open(BinaryRows *rows, MYSQL *handle, Bytes sql, const bool *raw_float_flags,
                      size_t flag_count);

bool binary_rows_next(BinaryRows *rows, Row *row);

/* Discards unread rows. Returns false if the result set is incomplete; `rows->statement` has the error. */
bool binary_rows_finish(BinaryRows *rows, unsigned *warning_count);

void binary_rows_clear(BinaryRows *rows);
