#include "export/plan/density.h"

#include <math.h>

#include "db/result.h"
#include "db/sql.h"

/* A range is hot if its estimate is at least HOT_RANGE_FACTOR times the mean. */
constexpr unsigned HOT_RANGE_FACTOR = 4;
constexpr unsigned MIN_RANGE_COUNT = 8;
constexpr unsigned MAX_RANGE_COUNT = 1000;
constexpr unsigned ESTIMATE_COST_IN_ROWS = 1000;

static void append_range_condition(Buffer *sql, const Node *child, KeyInterval interval, size_t range_index,
                                   size_t range_count) {
    Int128 span = interval.high - interval.low;
    buffer_printf(sql, "self.%s BETWEEN ", columns_get(child->match.columns, 0)->quoted_name);
    tuple_append_integer(sql, interval.low + span * range_index / range_count);
    sql_append(sql, " AND ");
    tuple_append_integer(sql, interval.low + span * (range_index + 1) / range_count);
}

bool density_find_hot_ranges(const Node *child, Connection *connection, KeyInterval interval,
                             Buffer *condition, GError **error) {
    double required_range_count =
        MAX(ceil(HOT_RANGE_FACTOR * interval.expected_row_count / interval.hot_row_count), MIN_RANGE_COUNT);
    if (required_range_count > MAX_RANGE_COUNT ||
        required_range_count * ESTIMATE_COST_IN_ROWS > interval.expected_row_count)
        return true;
    size_t range_count = (size_t)required_range_count;
    g_auto(Buffer) sql = {};
    for (size_t i = 0; i < range_count; i++) {
        /* With FORCE INDEX, MySQL would not estimate. */
        buffer_printf(&sql, "%s SELECT 1 FROM %s self USE INDEX (%s) WHERE ",
                      i ? " UNION ALL" : "EXPLAIN FORMAT=TRADITIONAL", child->table->quoted_name,
                      child->match.index->quoted_name);
        append_range_condition(&sql, child, interval, i, range_count);
    }
    g_autoptr(Result) estimates = result_query(connection, buffer_get_string(&sql), error);
    if (!estimates)
        return false;
    double cold_row_count = 0;
    sql_append(condition, "(FALSE");
    for (size_t i = 0, column_index = result_find_column(estimates, "rows"); i < range_count; i++) {
        double row_count = result_get_double(estimates, i, column_index);
        if (row_count < HOT_RANGE_FACTOR * interval.expected_row_count / required_range_count) {
            cold_row_count += row_count;
            continue;
        }
        sql_append(condition, " OR ");
        append_range_condition(condition, child, interval, i, range_count);
    }
    sql_append(condition, ")");
    if (cold_row_count < interval.expected_row_count / 2)
        condition->size = 0;
    return true;
}
