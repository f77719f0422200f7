#include "db/binlog/rows.h"

#include "db/binlog/inflate.h"

constexpr int OPTION_PARTIAL_JSON = 1;

void rows_open(RowReader *reader, RowsFormat format, const TableLayout *layout, Bytes body) {
    reader->format = format;
    reader->layout = layout;
    reader->cursor = cursor_from_bytes(body);
    reader->has_started = false;
    buffer_reset(&reader->inflated, 4 * MIB);
}

void rows_clear(RowReader *reader) {
    vector_clear(&reader->cells);
    buffer_clear(&reader->inflated);
}

static RowImage read_column_bitmap(Cursor *cursor, size_t column_count) {
    RowImage image = {cursor_read_bitmap(cursor, column_count), 0};
    for (size_t i = 0; i < column_count && !cursor->overrun; i++)
        image.column_count += bitmap_is_set(image.bitmap, i);
    return image;
}

static bool read_rows_header(RowReader *reader) {
    Cursor *cursor = &reader->cursor;
    size_t column_count = reader->layout->map.column_count;
    if (!reader->layout->readable || cursor_read_packed_integer(cursor) != column_count)
        return false;
    reader->before =
        reader->format.kind == EVENT_INSERT ? (RowImage){} : read_column_bitmap(cursor, column_count);
    reader->after =
        reader->format.kind == EVENT_DELETE ? (RowImage){} : read_column_bitmap(cursor, column_count);
    vector_reserve(&reader->cells, 2 * column_count);
    if (cursor->overrun)
        return false;
    if (!reader->format.compressed)
        return true;
    if (!inflate_append(&reader->inflated, cursor->remaining))
        return false;
    cursor->remaining = buffer_get_bytes(&reader->inflated);
    return true;
}

static void read_image(RowReader *reader, const RowImage *image, Cell *cells) {
    const LoggedColumn *columns = layout_get_columns(reader->layout);
    Cursor cursor = reader->cursor;
    Bytes null_bitmap = cursor_read_bitmap(&cursor, image->column_count);
    for (size_t i = 0, bit_index = 0; i < reader->layout->map.column_count && !cursor.overrun; i++) {
        if (!bitmap_is_set(image->bitmap, i)) {
            cells[i] = (Cell){.state = CELL_ABSENT};
        } else if (bitmap_is_set(null_bitmap, bit_index++)) {
            cells[i] = (Cell){.state = CELL_NULL};
        } else {
            uint64_t size =
                columns[i].has_length ? cursor_read_integer(&cursor, columns[i].size) : columns[i].size;
            cells[i] = (Cell){CELL_PRESENT, cursor_read_bytes(&cursor, size)};
        }
    }
    reader->cursor = cursor;
}

/* A bit for each JSON column of the table indicates that its cell is a list of diffs, which may be empty. */
static void read_partial_image(RowReader *reader, Cell *cells) {
    const TableLayout *layout = reader->layout;
    uint64_t options = cursor_read_packed_integer(&reader->cursor);
    reader->cursor.overrun |= options > OPTION_PARTIAL_JSON;
    Bytes partial_bitmap = cursor_read_bitmap(&reader->cursor, options ? layout->json_count : 0);
    read_image(reader, &reader->after, cells);
    if (reader->cursor.overrun || !options)
        return;
    for (size_t i = 0, bit_index = 0; i < layout->map.column_count; i++)
        if (layout_get_columns(layout)[i].type == LOGGED_JSON && bitmap_is_set(partial_bitmap, bit_index++) &&
            cells[i].state == CELL_PRESENT && !cells[i].raw.size)
            cells[i] = (Cell){.state = CELL_ABSENT};
}

static bool fail_corrupt_rows(RowReader *reader, GError **error) {
    reader->cursor = (Cursor){BYTES(""), .overrun = true};
    return fail_with_code(error, ERROR_POSITION_LOST, "cannot decode a binlog row event of table `%s`",
                          reader->layout->map.name);
}

bool event_next_row(const Event *event, RowChange *change, GError **error) {
    RowReader *reader = event->rows;
    bool is_first_row = !reader->has_started;
    reader->has_started = true;
    if (is_first_row ? !read_rows_header(reader) : reader->cursor.overrun)
        return fail_corrupt_rows(reader, error);
    /* A minimal image of a row of defaults has size 0, but counts as a row. */
    size_t remaining_size = reader->cursor.remaining.size;
    if (!remaining_size && !(is_first_row && !reader->before.column_count && !reader->after.column_count))
        return false;

    Cell *before = reader->cells.items, *after = before + reader->layout->map.column_count;
    bool has_before = event->kind != EVENT_INSERT, has_after = event->kind != EVENT_DELETE;
    *change = (RowChange){.before = has_before ? before : nullptr, .after = has_after ? after : nullptr};
    if (has_before)
        read_image(reader, &reader->before, before);
    if (reader->format.partial_json)
        read_partial_image(reader, after);
    else if (has_after)
        read_image(reader, &reader->after, after);
    bool made_no_progress = remaining_size && reader->cursor.remaining.size == remaining_size;
    if (reader->cursor.overrun || made_no_progress)
        return fail_corrupt_rows(reader, error);
    return true;
}
