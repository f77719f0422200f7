#include "export/feed/capture/row_changes.h"

/* Estimated ByteSet memory per tuple, in bytes. */
constexpr size_t TUPLE_OVERHEAD = 48;

typedef struct {
    const TableMap *table;
    Connection *connection;
    Buffer tuple, value;
    size_t tuple_size;
} TupleCollector;

bool row_changes_match_watch(const Event *event, const TableWatch *watch) {
    bool kind_matches = event->kind == EVENT_INSERT   ? watch->on_insert
                        : event->kind == EVENT_DELETE ? watch->on_delete
                                                      : watch->on_update_of != nullptr;
    return kind_matches && table_has_name(watch->table, event->table->database, event->table->name);
}

/* A column missing from the after image is unchanged. */
static bool may_columns_differ(const RowChange *change, const GPtrArray *columns) {
    for (guint i = 0; i < columns->len; i++) {
        Cell before = change->before[columns_get(columns, i)->position];
        Cell after = change->after[columns_get(columns, i)->position];
        if (after.state != CELL_ABSENT &&
            (before.state != after.state ||
             (after.state == CELL_PRESENT && !bytes_equal(before.raw, after.raw))))
            return true;
    }
    return false;
}

/* `before_image`, if not null, supplies the columns that are absent from `image`. */
static bool add_tuple(TupleCollector *collector, const RowSubscriber *subscriber, const Cell *image,
                      const Cell *before_image, GError **error) {
    const GPtrArray *columns = subscriber->watch->columns;
    collector->tuple.size = 0;
    for (guint i = 0; i < columns->len; i++) {
        const Column *column = columns_get(columns, i);
        Cell cell = image[column->position].state == CELL_ABSENT && before_image
                        ? before_image[column->position]
                        : image[column->position];
        if (cell.state == CELL_ABSENT || column->is_virtual) {
            *subscriber->sweep_reason =
                "a logged row lacks its join columns; binlog_row_image = FULL logs all that are stored";
            return true;
        }
        if (cell.state == CELL_NULL) {
            if (subscriber->watch->sweep_reason && before_image &&
                before_image[column->position].state != CELL_NULL)
                *subscriber->sweep_reason = subscriber->watch->sweep_reason;
            return true;
        }
        collector->value.size = 0;
        g_autoptr(GError) cell_error = nullptr;
        if (!cell_append_text(collector->table, column, cell, collector->connection, &collector->value,
                              &cell_error)) {
            if (!error_has_code(cell_error, ERROR_UNSUPPORTED))
                return fail_with_cause(error, &cell_error);
            *subscriber->sweep_reason = g_intern_string(cell_error->message);
            return true;
        }
        tuple_append(&collector->tuple, buffer_get_bytes(&collector->value), i + 1 == columns->len);
    }
    ByteSet *stage = &subscriber->changes->stages[subscriber->watch->stage_index];
    uint32_t previous_count = stage->count;
    if (byte_set_add(stage, buffer_get_bytes(&collector->tuple)) == previous_count)
        collector->tuple_size += collector->tuple.size + TUPLE_OVERHEAD;
    return true;
}

static bool handle_row_change(TupleCollector *collector, const RowSubscriber *subscriber,
                              const RowChange *change, GError **error) {
    const TableWatch *watch = subscriber->watch;
    bool is_update = change->before && change->after;
    if (is_update && !may_columns_differ(change, watch->on_update_of))
        return true;
    if (watch->stage_index == NO_STAGE) {
        *subscriber->sweep_reason = watch->sweep_reason;
        return true;
    }
    bool has_new_tuple = change->after && (!is_update || may_columns_differ(change, watch->columns));
    if (change->before && !add_tuple(collector, subscriber, change->before, nullptr, error))
        return false;
    if (!has_new_tuple)
        return true;
    return add_tuple(collector, subscriber, change->after, change->before, error);
}

bool row_changes_collect(const Event *event, const RowSubscriber *subscribers, size_t subscriber_count,
                         Connection *connection, size_t *tuple_size, GError **error) {
    TupleCollector collector = {.table = event->table, .connection = connection};
    g_autoptr(GError) local_error = nullptr;
    for (RowChange change; !local_error && event_next_row(event, &change, &local_error);)
        for (size_t i = 0; i < subscriber_count; i++)
            if (!handle_row_change(&collector, &subscribers[i], &change, &local_error))
                break;
    buffer_clear(&collector.tuple);
    buffer_clear(&collector.value);
    *tuple_size += collector.tuple_size;
    if (local_error)
        return fail_with_cause(error, &local_error);
    return true;
}
