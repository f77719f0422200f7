#include "export/feed/capture/layout_history.h"

#include "db/binlog/ddl.h"

static const LayoutChange *find_change(const LayoutHistory *history, const Table *table) {
    for (size_t i = 0; i < history->changes.count; i++)
        if (history->changes.items[i].table == table)
            return &history->changes.items[i];
    return nullptr;
}

/* Returns the position of the last statement that did more to the layout of `table` than append columns. */
static LogPosition find_prefix_start(const Table *table, const DdlLookahead *lookahead) {
    g_autoptr(GPtrArray) no_columns = g_ptr_array_new();
    for (const GList *link = lookahead->statements.tail; link; link = link->prev) {
        const UpcomingDdl *ddl = link->data;
        if (ddl_get_effect(&ddl->event, table, no_columns) & DDL_POSITIONS)
            return ddl->position;
    }
    return lookahead->start.position;
}

static void add_last_change(LayoutHistory *history, const Table *table, const DdlLookahead *lookahead) {
    for (const GList *link = lookahead->statements.tail; link; link = link->prev) {
        const UpcomingDdl *ddl = link->data;
        if (!(ddl_get_effect(&ddl->event, table, nullptr) & DDL_LAYOUT))
            continue;
        vector_append(&history->changes,
                      (LayoutChange){table, ddl->position, find_prefix_start(table, lookahead)});
        if (position_compare(&ddl->position, &history->valid_from) > 0)
            history->valid_from = ddl->position;
        return;
    }
}

void layout_history_build(LayoutHistory *history, const Trace *trace, const DdlLookahead *lookahead) {
    history->changes.count = 0;
    history->valid_from = lookahead->start.position;
    for (size_t i = 0; i < trace->watches.count; i++) {
        const Table *table = trace_get_watch(trace, i)->table;
        if (!find_change(history, table))
            add_last_change(history, table, lookahead);
    }
}

/* `columns` may be null. */
static bool are_columns_logged(const TableMap *map, const GPtrArray *columns) {
    for (guint i = 0; columns && i < columns->len; i++)
        if (columns_get(columns, i)->position >= map->column_count)
            return false;
    return true;
}

LayoutMatch layout_history_classify_event(const LayoutHistory *history, const TableWatch *watch,
                                          const TableMap *map, const LogPosition *position) {
    const LayoutChange *change = find_change(history, watch->table);
    if (!change || position_compare(position, &change->position) > 0)
        return LAYOUT_BOUND;
    bool is_prefix = position_compare(position, &change->prefix_valid_from) > 0 &&
                     table_map_is_prefix(map, watch->table) && are_columns_logged(map, watch->columns) &&
                     are_columns_logged(map, watch->on_update_of);
    return is_prefix ? LAYOUT_PREFIX : LAYOUT_UNKNOWN;
}

void layout_history_clear(LayoutHistory *history) {
    vector_clear(&history->changes);
    *history = (LayoutHistory){};
}
