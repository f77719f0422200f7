/* Binary log events, reduced to the fields that identify the changed rows. */
#pragma once

#include "db/schema.h"

typedef enum {
    EVENT_NO_CHANGE,   /* changes no row: a heartbeat, a rotation, a commit, a GRANT */
    EVENT_TRANSACTION, /* the first event of a transaction or of a standalone statement */
    EVENT_INSERT,
    EVENT_UPDATE,
    EVENT_DELETE,
    EVENT_DDL,       /* may have changed the tables or databases that it names */
    EVENT_UNTRACED,  /* may have changed any row: an incident, a crash, an unknown event */
    EVENT_STATEMENT, /* a write that is logged as SQL */
    /* The rows of an XA transaction precede its prepare event, and become visible only at its commit. */
    EVENT_XA_PREPARE,
    EVENT_XA_COMMIT,
    EVENT_XA_ROLLBACK,
} EventKind;

typedef struct TableLayout TableLayout;

typedef struct {
    const char *database, *name;
    size_t column_count;
    const TableLayout *layout;
} TableMap;

typedef struct RowReader RowReader;

typedef struct {
    EventKind kind;
    const TableMap *table;   /* row events */
    RowReader *rows;         /* row events */
    Bytes statement;         /* DDL and statements */
    Bytes default_database;  /* of `statement`; may be empty */
    Bytes xid;               /* XA events, in the format of xa_append_xid */
    bool starts_xa;          /* the following events belong to an XA transaction */
    const char *description; /* untraced: a phrase for log messages, without row data */
} Event;

/* Whether `map` has the type of each column of `table` at its position. */
bool table_map_has_columns(const TableMap *map, const Table *table);

/* Whether the columns of `map` have the types of the leading columns of `table`. */
bool table_map_is_prefix(const TableMap *map, const Table *table);

/* Whether table_map_has_columns holds, and `map` has no further columns, except those of indexes. */
bool table_map_matches(const TableMap *map, const Table *table);

typedef enum { CELL_ABSENT, CELL_NULL, CELL_PRESENT } CellState;

/* One column of a row image, as logged. */
typedef struct {
    CellState state;
    Bytes raw;
} Cell;

/* Cells by column position. An insert has no `before` and a delete no `after`. A column that a partial
 * JSON update did not modify is absent from `after`. */
typedef struct {
    const Cell *before, *after;
} RowChange;

/* Reads the next row, which is valid until the next call. Returns false at the end, and also sets
 * ERROR_POSITION_LOST if the event is corrupt. Rows are decoded lazily. */
[[nodiscard]] bool event_next_row(const Event *event, RowChange *change, GError **error);

/* Appends a CELL_PRESENT cell to `text`, formatted as value_get_select_expression() would return it.
 * Queries `connection` only for values that need the server's formatting. Fails with ERROR_UNSUPPORTED if the
 * cell cannot be decoded. */
[[nodiscard]] bool cell_append_text(const TableMap *map, const Column *column, Cell cell,
                                    Connection *connection, Buffer *text, GError **error);
