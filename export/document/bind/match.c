#include "export/document/bind/match.h"

bool match_has_same_comparison(const Column *column, const Column *source) {
    if (column->format.type != source->format.type || g_strcmp0(column->collation, source->collation) != 0)
        return false;
    if (column->labels || source->labels)
        return false;
    return column->collation || column->format.type != TYPE_TEXT ||
           g_str_equal(column->data_type, source->data_type);
}

Match match_new(const Table *table, GPtrArray *columns, GPtrArray *sources) {
    g_assert(columns->len == sources->len);
    bool by_integer = columns->len == 1 && columns_get(columns, 0)->format.type == TYPE_INTEGER &&
                      columns_get(sources, 0)->format.type == TYPE_INTEGER;
    bool is_unique = table_is_unique_on(table, columns);
    for (guint i = 0; i < columns->len; i++)
        is_unique &= match_has_same_comparison(columns_get(columns, i), columns_get(sources, i));
    return (Match){.table = table,
                   .columns = columns,
                   .sources = sources,
                   .by_integer = by_integer,
                   .is_unique = is_unique,
                   .index = table_find_index(table, columns)};
}

bool match_has_unsafe_collation(const Match *match) {
    for (guint i = 0; i < match->columns->len; i++) {
        const Column *column = columns_get(match->columns, i);
        if (!column_round_trips_unicode(column) ||
            (column->collation && strstr(column->collation, "_nopad_")))
            return true;
    }
    return false;
}
