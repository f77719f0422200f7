/* The row images of one event. */
#pragma once

#include "db/binlog/layout.h"

typedef struct {
    EventKind kind;
    bool has_extra_header, compressed, partial_json;
} RowsFormat;

/* The columns that are present in each row of the event. */
typedef struct {
    Bytes bitmap;
    size_t column_count;
} RowImage;

/* Zero-initialized is empty. Reused across row events. */
struct RowReader {
    RowsFormat format;
    const TableLayout *layout;
    Cursor cursor;
    bool has_started;
    RowImage before, after;
    VECTOR(Cell) cells;
    Buffer inflated;
};

/* `body` starts at the event's column count. It is not read until event_next_row. */
void rows_open(RowReader *reader, RowsFormat format, const TableLayout *layout, Bytes body);
void rows_clear(RowReader *reader);
