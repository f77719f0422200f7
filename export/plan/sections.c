#include "export/plan/sections.h"

#include <inttypes.h>

#include "db/result.h"
#include "db/sql.h"

/* A section below both minimums saves less time than its queries cost. */
constexpr unsigned MIN_SECTION_ROOT_COUNT = 20'000;
constexpr double MIN_SECTION_SIZE = 16.0 * MIB;

/* Adds to `keys` the key at row `offset` of `range`, a range of the leading key `columns`, if it exists. */
static bool find_key(const BoundDefinition *definition, Connection *connection, const GPtrArray *columns,
                     KeyRange range, uint64_t offset, ByteSet *keys, GError **error) {
    g_auto(Buffer) sql = {};
    sql_append(&sql, "SELECT ");
    query_append_tuple_columns(&sql, definition->key.columns);
    query_append_roots(&sql, definition, (KeyRange){});
    query_append_range(&sql, columns, range);
    sql_append(&sql, " ORDER BY ");
    query_append_columns(&sql, definition->key.columns);
    buffer_printf(&sql, " LIMIT %" PRIu64 ", 1", offset);
    uint64_t row_count;
    return query_collect_tuples(connection, buffer_get_bytes(&sql), keys, &row_count, error);
}

/* Splits the value range of an integer first column evenly, with one seek per section and no scan. Sections
 * only distribute work, so uneven sizes do not affect correctness. */
static bool split_by_value(Sections *sections, const BoundDefinition *definition, Connection *connection,
                           uint64_t section_count, GError **error) {
    const Column *leading_column = columns_get(definition->key.columns, 0);
    g_autoptr(GPtrArray) columns = g_ptr_array_new();
    g_ptr_array_add(columns, (void *)leading_column);
    g_autofree char *sql = g_strdup_printf("SELECT MAX(%s) + 0 FROM %s", leading_column->quoted_name,
                                           definition->root->table->quoted_name);
    g_autoptr(Result) max_result = result_query(connection, sql, error);
    if (!max_result)
        return false;
    buffer_append(&sections->max_key, result_get_bytes(max_result, 0, 0));
    Bytes first_key = byte_set_get(&sections->starts, 0);
    Int128 low = tuple_parse_integer(tuple_next_value(&first_key, definition->key.columns->len == 1));
    Int128 span = tuple_parse_integer(buffer_get_bytes(&sections->max_key)) - low, last_start = low;
    for (uint64_t i = 1; i < section_count; i++) {
        g_auto(Buffer) bound = {};
        uint32_t previous_count = sections->starts.count;
        if (low + span * i / section_count <= last_start)
            continue;
        tuple_append_integer(&bound, low + span * i / section_count);
        if (!find_key(definition, connection, columns, (KeyRange){.low = buffer_get_bytes(&bound)}, 0,
                      &sections->starts, error))
            return false;
        if (sections->starts.count == previous_count)
            break;
        Bytes start_key = byte_set_get(&sections->starts, previous_count);
        last_start = tuple_parse_integer(tuple_next_value(&start_key, definition->key.columns->len == 1));
    }
    return true;
}

/* Splits at every `step` keys, which also counts the roots. */
static bool split_by_count(Sections *sections, const BoundDefinition *definition, Connection *connection,
                           uint64_t step, GError **error) {
    ByteSet *starts = &sections->starts;
    for (uint32_t i = 0; definition->key_index && i < starts->count; i++)
        if (!find_key(definition, connection, definition->key.columns,
                      (KeyRange){.low = byte_set_get(starts, i)}, step, starts, error))
            return false;
    g_auto(Buffer) sql = {};
    sql_append(&sql, "SELECT COUNT(*)");
    query_append_roots(&sql, definition, (KeyRange){.low = byte_set_get(starts, starts->count - 1)});
    g_autoptr(Result) count_result = result_query(connection, buffer_get_string(&sql), error);
    if (!count_result)
        return false;
    sections->root_count = step * (starts->count - 1) + result_get_unsigned(count_result, 0, 0);
    sections->is_counted = true;
    return true;
}

bool sections_find_first_key(const BoundDefinition *definition, Connection *connection, KeyRange range,
                             ByteSet *keys, GError **error) {
    return find_key(definition, connection, definition->key.columns, range, 0, keys, error);
}

static bool reset_to_first_key(Sections *sections, const BoundDefinition *definition, Connection *connection,
                               GError **error) {
    sections_clear(sections);
    return sections_find_first_key(definition, connection, (KeyRange){}, &sections->starts, error);
}

bool sections_can_split(const BoundDefinition *definition) {
    return definition->key_index && definition->root->table->estimated_row_count / MIN_SECTION_ROOT_COUNT > 1;
}

unsigned sections_compute_count(const Table *table, unsigned min_count, uint64_t max_row_count) {
    return (unsigned)MAX(min_count, table->estimated_row_count / max_row_count);
}

bool sections_find(Sections *sections, const BoundDefinition *definition, unsigned requested_count,
                   double root_size, Connection *connection, GError **error) {
    if (!reset_to_first_key(sections, definition, connection, error))
        return false;
    if (!sections->starts.count)
        return true;
    uint64_t row_count = definition->root->table->estimated_row_count;
    uint64_t min_root_count =
        (uint64_t)CLAMP(MIN_SECTION_SIZE / MAX(root_size, 1), 1, MIN_SECTION_ROOT_COUNT);
    uint64_t step = MAX(min_root_count, row_count / requested_count), section_count = row_count / step;
    if (section_count > 1 && definition->key_index &&
        columns_get(definition->key.columns, 0)->format.type == TYPE_INTEGER) {
        if (!split_by_value(sections, definition, connection, section_count, error))
            return false;
        if (sections->starts.count > section_count / 2 + 1 || sections->starts.count == section_count)
            return true;
        /* The key distribution is too skewed to split by value. */
        if (!reset_to_first_key(sections, definition, connection, error))
            return false;
    }
    return split_by_count(sections, definition, connection, step, error);
}

void sections_clear(Sections *sections) {
    byte_set_clear(&sections->starts);
    buffer_clear(&sections->max_key);
    sections->is_counted = false;
}

KeyRange sections_get_range(const Sections *sections, uint32_t section_index) {
    const ByteSet *starts = &sections->starts;
    return (KeyRange){.low = byte_set_get(starts, section_index),
                      .high = section_index + 1 < starts->count ? byte_set_get(starts, section_index + 1)
                                                                : (Bytes){}};
}
