#include "export/document/bind/query.h"

#include <inttypes.h>

#include "db/sql.h"
#include "export/document/value/raw_json.h"
#include "export/document/value/surrogates.h"

constexpr uint32_t MAX_SPAN_TUPLE_COUNT = 8'192;
constexpr size_t MAX_SPAN_SIZE = 256 * KIB;
constexpr uint64_t MAX_VARCHAR_LENGTH = 1'024;

TupleSpan query_next_span(const ByteSet *set, uint32_t first_index) {
    g_assert(first_index <= set->count);
    TupleSpan span = {.set = set, .first_index = first_index};
    for (size_t span_size = 0; first_index + span.count < set->count && span.count < MAX_SPAN_TUPLE_COUNT &&
                               span_size < MAX_SPAN_SIZE;)
        span_size += byte_set_get(set, first_index + span.count++).size;
    return span;
}

void query_append_table(Buffer *sql, const Table *table, const Index *index) {
    buffer_printf(sql, "%s self", table->quoted_name);
    if (index)
        buffer_printf(sql, " FORCE INDEX (%s)", index->quoted_name);
}

/* Appends a JSON_TABLE column type with the value range and comparison rules of `column`. */
static void append_json_table_type(Buffer *sql, const Column *column) {
    ValueFormat format = column->format;
    if (type_is_integral(format.type))
        sql_append(sql, format.is_unsigned || format.type != TYPE_INTEGER ? "BIGINT UNSIGNED" : "BIGINT");
    else if (format.type == TYPE_DECIMAL)
        buffer_printf(sql, "DECIMAL(65, %u)", format.decimals);
    else if (type_is_number(format.type))
        sql_append(sql, "DOUBLE");
    else if (format.type == TYPE_DATE)
        sql_append(sql, "DATE");
    else if (type_is_temporal(format.type))
        sql_append(sql, format.type == TYPE_TIME ? "TIME(6)" : "DATETIME(6)");
    else if (format.type == TYPE_BINARY || !column->collation)
        sql_append(sql,
                   format.type == TYPE_JSON ? "LONGTEXT CHARACTER SET utf8mb4" : "TEXT CHARACTER SET ascii");
    else if (column->length <= MAX_VARCHAR_LENGTH)
        buffer_printf(sql, "VARCHAR(%" PRIu64 ") CHARACTER SET %s COLLATE %s", column->length + 1,
                      column->charset, column->collation);
    else
        buffer_printf(sql, "LONGTEXT CHARACTER SET %s COLLATE %s", column->charset, column->collation);
}

/* A value of a legacy character set is [text, ""], or ["", stored bytes in hex] if it does not round-trip. */
static void append_json_value(Buffer *json, const Column *source, Bytes value) {
    if (source->format.type == TYPE_BINARY) {
        value_get_encoder(TYPE_BINARY, AS_HEX)(json, value);
        return;
    }
    if (column_round_trips_unicode(source)) {
        raw_json_append_lossless(json, value);
        return;
    }
    Bytes legacy_code = key_split_legacy_value(source, &value);
    buffer_append_char(json, '[');
    raw_json_append_lossless(json, legacy_code.data ? BYTES("") : value);
    buffer_append_char(json, ',');
    raw_json_append_string(json, legacy_code.data ? legacy_code : BYTES(""));
    buffer_append_char(json, ']');
}

/* Appends the tuples as a JSON_TABLE with the types and collations of `sources`, so that the server
 * compares them exactly as in a join of the two tables. */
static void append_tuple_table(Buffer *sql, const GPtrArray *sources, TupleSpan span) {
    g_auto(Buffer) json = {};
    for (uint32_t i = 0; i < span.count; i++) {
        Bytes tuple = byte_set_get(span.set, span.first_index + i);
        sql_append(&json, i ? "]," : "[");
        for (guint j = 0; j < sources->len; j++) {
            Bytes value = tuple_next_value(&tuple, j + 1 == sources->len);
            buffer_append_char(&json, j ? ',' : '[');
            append_json_value(&json, columns_get(sources, j), value);
        }
    }
    sql_append(&json, "]]");
    sql_append(sql, "JSON_TABLE(");
    sql_append_string(sql, buffer_get_bytes(&json));
    sql_append(sql, ", '$[*]' COLUMNS (_rowfold_n FOR ORDINALITY");
    for (guint j = 0; j < sources->len; j++) {
        buffer_printf(sql, ", _rowfold_%u ", j);
        append_json_table_type(sql, columns_get(sources, j));
        if (column_round_trips_unicode(columns_get(sources, j)))
            buffer_printf(sql, " PATH '$[%u]'", j);
        else
            buffer_printf(sql,
                          " PATH '$[%u][0]', _rowfold_hex_%u LONGTEXT CHARACTER SET ascii PATH '$[%u][1]'", j,
                          j, j);
    }
    sql_append(sql, ")) _rowfold_keys");
}

/* With CONCAT, the stored bytes of a legacy value inherit the collation and coercibility of its text column.
 * COLLATE would instead override the collation of the other operand. */
static void append_tuple_operand(Buffer *sql, const Column *source, guint column_index) {
    if (column_round_trips_unicode(source))
        buffer_printf(sql, "%s(_rowfold_keys._rowfold_%u)", source->format.type == TYPE_BINARY ? "UNHEX" : "",
                      column_index);
    else
        buffer_printf(sql, "CONCAT(_rowfold_keys._rowfold_%u, UNHEX(_rowfold_keys._rowfold_hex_%u))",
                      column_index, column_index);
}

void query_append_match(Buffer *sql, const Match *match, TupleSpan span) {
    sql_append(sql, " FROM ");
    if (match->by_integer) {
        query_append_table(sql, match->table, match->index);
        buffer_printf(sql, " WHERE self.%s IN ", columns_get(match->columns, 0)->quoted_name);
        for (uint32_t i = 0; i < span.count; i++) {
            buffer_append_char(sql, i ? ',' : '(');
            buffer_append(sql, byte_set_get(span.set, span.first_index + i));
        }
        buffer_append_char(sql, ')');
        return;
    }
    append_tuple_table(sql, match->sources, span);
    sql_append(sql, " STRAIGHT_JOIN ");
    query_append_table(sql, match->table, match->index);
    for (guint j = 0; j < match->columns->len; j++) {
        buffer_printf(sql, " %s self.%s = ", j ? "AND" : "WHERE",
                      columns_get(match->columns, j)->quoted_name);
        append_tuple_operand(sql, columns_get(match->sources, j), j);
    }
}

void query_append_range_match(Buffer *sql, const Match *match, KeyRange range) {
    sql_append(sql, " FROM ");
    query_append_table(sql, match->table, match->index);
    sql_append(sql, " WHERE TRUE");
    query_append_range(sql, match->columns, range);
}

void query_append_root_keys(Buffer *sql, const BoundDefinition *definition) {
    g_autoptr(Arena) arena = arena_new();
    const GPtrArray *key = definition->key.columns;
    for (guint i = 0; i < key->len; i++)
        buffer_printf(sql, "%s%s", i ? ", " : "",
                      value_get_select_expression(arena, arena_printf(arena, "_rowfold_%u", i),
                                                  columns_get(key, i)->format));
}

/* The root is a subquery, so that its column names cannot conflict with names in user-supplied SQL. The
 * subquery repeats the range, in case derived table merging is disabled on the server. */
void query_append_range_match_with_roots(Buffer *sql, const Match *match, const BoundDefinition *definition,
                                         KeyRange range) {
    const GPtrArray *key = definition->key.columns;
    sql_append(sql, " FROM ");
    query_append_table(sql, match->table, match->index);
    sql_append(sql, " STRAIGHT_JOIN (SELECT ");
    for (guint i = 0; i < key->len; i++)
        buffer_printf(sql, "%sself.%s _rowfold_%u", i ? ", " : "", columns_get(key, i)->quoted_name, i);
    query_append_keys(sql, definition, range);
    sql_append(sql, ") _rowfold_keys");
    for (guint i = 0; i < key->len; i++)
        buffer_printf(sql, " %s self.%s = _rowfold_%u", i ? "AND" : "WHERE",
                      columns_get(match->columns, i)->quoted_name, i);
    query_append_range(sql, match->columns, range);
}

/* Returns the numeric value by which an ENUM or SET sorts. ENUM value 0 is the invalid empty string. */
static uint64_t get_label_value(const Column *column, Bytes value) {
    g_autofree char *text = g_strndup(value.data, value.size);
    g_auto(GStrv) members = g_strsplit(text, ",", -1);
    uint64_t label_value = 0;
    for (guint i = 0; i < column->labels->len; i++) {
        if (column_is_enum(column) && g_str_equal(column->labels->pdata[i], text))
            return i + 1;
        if (!column_is_enum(column) &&
            g_strv_contains((const char *const *)members, column->labels->pdata[i]))
            label_value |= UINT64_C(1) << i;
    }
    return label_value;
}

/* An ENUM index supports `IN`, but not `<` or `>`. The list starts with an element that matches nothing,
 * because an empty list is a syntax error and a one-element list causes a filesort. NULL disables the index
 * seek on MariaDB and -1 does on MySQL, so versioned comments select the element. */
static void append_enum_comparison(Buffer *sql, const Column *column, const char *comparison,
                                   uint64_t label_value) {
    sql_append(sql, " IN (/*M! -1 */ /*!80000 NULL */");
    for (uint64_t i = 0; i <= column->labels->len; i++)
        if (strchr(comparison, i < label_value ? '<' : i > label_value ? '>' : '='))
            buffer_printf(sql, ",%" PRIu64, i);
    sql_append(sql, ")");
}

/* MySQL accepts a surrogate only in a ucs2 literal that it converts implicitly, here to the collation of
 * CONCAT's first argument. An index lookup of a surrogate finds no row, so STRCMP is used to prevent one. */
static void append_surrogate_comparison(Buffer *sql, const Column *column, const char *comparison,
                                        Bytes value) {
    buffer_printf(sql, "STRCMP(self.%s, CONCAT(CONVERT('' USING %s) COLLATE %s", column->quoted_name,
                  column->charset, column->collation);
    for (const char *cursor = value.data, *end = value.data + value.size; cursor < end;) {
        sql_append(sql, ", ");
        const char *start = cursor;
        while (cursor < end && !surrogate_starts_at(cursor, end))
            cursor++;
        if (cursor > start) {
            sql_append_string(sql, (Bytes){start, (size_t)(cursor - start)});
        } else {
            buffer_printf(sql, "_ucs2 X'%04X'", g_utf8_get_char(cursor));
            cursor += SURROGATE_SIZE;
        }
    }
    buffer_printf(sql, ")) %s 0", comparison);
}

static void append_comparison(Buffer *sql, const Column *column, const char *comparison, Bytes value) {
    Bytes legacy_code = key_split_legacy_value(column, &value);
    if (column->rejects_surrogates && !column->labels && surrogates_occur_in(value)) {
        append_surrogate_comparison(sql, column, comparison, value);
        return;
    }
    if (legacy_code.data && !column->labels) {
        buffer_printf(sql, "self.%s %s CONVERT(UNHEX(", column->quoted_name, comparison);
        sql_append_string(sql, legacy_code);
        buffer_printf(sql, ") USING %s) COLLATE %s", column->charset, column->collation);
        return;
    }
    buffer_printf(sql, "self.%s", column->quoted_name);
    if (column_is_enum(column)) {
        append_enum_comparison(sql, column, comparison, get_label_value(column, value));
        return;
    }
    buffer_printf(sql, " %s ", comparison);
    if (column->labels)
        buffer_printf(sql, "%" PRIu64, get_label_value(column, value));
    else if (type_is_number(column->format.type))
        buffer_append(sql, value);
    else if (column->format.type == TYPE_BINARY)
        sql_append_binary(sql, value);
    else
        sql_append_string(sql, value);
}

/* Expands to `a > 1 OR (a = 1 AND b > 2)`, because `(a, b) > (1, 2)` cannot use an index. */
static void append_bound(Buffer *sql, const GPtrArray *columns, Bytes tuple, const char *leading_comparison,
                         const char *last_comparison) {
    sql_append(sql, " AND (");
    for (guint i = 0; i + 1 < columns->len; i++) {
        Bytes value = tuple_next_value(&tuple, false);
        append_comparison(sql, columns_get(columns, i), leading_comparison, value);
        sql_append(sql, " OR ");
        append_comparison(sql, columns_get(columns, i), "=", value);
        sql_append(sql, " AND (");
    }
    append_comparison(sql, columns_get(columns, columns->len - 1), last_comparison, tuple);
    memset(buffer_extend(sql, columns->len), ')', columns->len);
}

void query_append_range(Buffer *sql, const GPtrArray *columns, KeyRange range) {
    if (range.low.data)
        append_bound(sql, columns, range.low, ">", range.excludes_low ? ">" : ">=");
    if (range.high.data)
        append_bound(sql, columns, range.high, "<", range.includes_high ? "<=" : "<");
}

void query_append_equality(Buffer *sql, const GPtrArray *columns, Bytes tuple) {
    for (guint i = 0; i < columns->len; i++) {
        sql_append(sql, " AND ");
        append_comparison(sql, columns_get(columns, i), "=", tuple_next_value(&tuple, i + 1 == columns->len));
    }
}

void query_append_condition(Buffer *sql, const Node *node) {
    if (node->where)
        buffer_printf(sql, " AND %s", node->where);
}

void query_append_keys(Buffer *sql, const BoundDefinition *definition, KeyRange range) {
    const GPtrArray *columns = definition->key.columns;
    sql_append(sql, " FROM ");
    query_append_table(sql, definition->root->table, definition->key_index);
    sql_append(sql, " WHERE TRUE");
    for (guint i = 0; i < columns->len; i++)
        if (columns_get(columns, i)->nullable)
            buffer_printf(sql, " AND self.%s IS NOT NULL", columns_get(columns, i)->quoted_name);
    query_append_range(sql, columns, range);
}

void query_append_roots(Buffer *sql, const BoundDefinition *definition, KeyRange range) {
    query_append_keys(sql, definition, range);
    query_append_condition(sql, definition->root);
}

void query_append_columns(Buffer *sql, const GPtrArray *columns) {
    for (guint i = 0; i < columns->len; i++)
        buffer_printf(sql, "%sself.%s", i ? ", " : "", columns_get(columns, i)->quoted_name);
}

static const char *format_legacy_marker(Arena *arena) {
    g_auto(Buffer) literal = {};
    sql_append_binary(&literal, BYTES(KEY_LEGACY_MARKER));
    return arena_strdup(arena, buffer_get_string(&literal));
}

/* The CHARSET condition keeps values unmarked if the column's character set is altered after binding. */
static const char *format_legacy_expression(Arena *arena, const char *name, const char *charset) {
    return arena_printf(
        arena,
        "CONCAT(CAST(CONVERT(%s USING utf8mb4) AS BINARY), IF(CHARSET(%s) = '%s' AND HEX(%s) <> "
        "HEX(CONVERT(CONVERT(%s USING utf8mb4) USING %s)), CONCAT(%s, CAST(HEX(%s) AS BINARY)), X''))",
        name, name, charset, name, name, charset, format_legacy_marker(arena), name);
}

const char *query_format_tuple_column(Arena *arena, const Column *column) {
    const char *name = arena_printf(arena, "self.%s", column->quoted_name);
    return column_round_trips_unicode(column) ? value_get_select_expression(arena, name, column->format)
                                              : format_legacy_expression(arena, name, column->charset);
}

void query_append_tuple_columns(Buffer *sql, const GPtrArray *columns) {
    g_autoptr(Arena) arena = arena_new();
    for (guint i = 0; i < columns->len; i++)
        buffer_printf(sql, "%s%s", i ? ", " : "", query_format_tuple_column(arena, columns_get(columns, i)));
}

bool query_find_existing_keys(Connection *connection, const BoundDefinition *definition, const ByteSet *keys,
                              ByteSet *existing_keys, GError **error) {
    g_auto(Buffer) sql = {};
    sql_append(&sql, "SELECT ");
    query_append_tuple_columns(&sql, definition->key.columns);
    query_append_roots(&sql, definition, (KeyRange){});
    if (!connection_query(connection, buffer_get_bytes(&sql), error))
        return false;
    g_auto(Buffer) scratch = {};
    g_auto(Buffer) text = {};
    for (Row row; connection_next_row(connection, &row); text.size = 0) {
        Bytes tuple = tuple_from_leading_columns(&row, definition->key.columns->len, &scratch);
        if (!tuple.data)
            continue;
        key_append_text(&definition->key, tuple, &text);
        if (byte_set_find(keys, buffer_get_bytes(&text)) != BYTE_SET_ABSENT)
            byte_set_add(existing_keys, buffer_get_bytes(&text));
    }
    return connection_finish_query(connection, error);
}

bool query_collect_tuples(Connection *connection, Bytes sql, ByteSet *tuples, uint64_t *row_count,
                          GError **error) {
    if (!connection_query(connection, sql, error))
        return false;
    size_t column_count = connection_get_column_count(connection);
    *row_count = 0;
    g_auto(Buffer) scratch = {};
    for (Row row; connection_next_row(connection, &row); ++*row_count) {
        Bytes tuple = tuple_from_leading_columns(&row, column_count, &scratch);
        if (tuple.data)
            byte_set_add(tuples, tuple);
    }
    return connection_finish_query(connection, error);
}
