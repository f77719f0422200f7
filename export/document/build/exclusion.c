#include "export/document/build/exclusion.h"

#include "db/sql.h"
#include "export/document/bind/query.h"

/* A required node with more join values than this is not examined. */
constexpr uint32_t MAX_TUPLE_COUNT = 64;

typedef struct {
    const Node *node;
    const ByteSet *tuples; /* the join values that select the rows */
    bool applies_where;
} RowSelection;

/* Adds the values of `columns` in the selected rows to `values`, except those with a NULL. */
static bool select_values(Connection *connection, RowSelection selection, const GPtrArray *columns,
                          ByteSet *values, uint64_t *row_count, GError **error) {
    *row_count = 0;
    if (!selection.tuples->count)
        return true;
    g_auto(Buffer) sql = {};
    sql_append(&sql, "SELECT ");
    query_append_tuple_columns(&sql, columns);
    query_append_match(&sql, &selection.node->match,
                       (TupleSpan){.set = selection.tuples, .count = selection.tuples->count});
    if (selection.applies_where)
        query_append_condition(&sql, selection.node);
    buffer_printf(&sql, " LIMIT %u", MAX_TUPLE_COUNT + 1);
    return query_collect_tuples(connection, buffer_get_bytes(&sql), values, row_count, error);
}

static bool count_rows(Connection *connection, RowSelection selection, uint64_t *row_count, GError **error) {
    g_auto(ByteSet) values = {};
    return select_values(connection, selection, selection.node->match.columns, &values, row_count, error);
}

/* Sets `*exclusion` if `node`, or a required descendant of it, has no row for any of `tuples`. */
static bool find_unmatched_node(Connection *connection, const Node *node, const ByteSet *tuples,
                                Exclusion *exclusion, GError **error) {
    RowSelection accepted_rows = {.node = node, .tuples = tuples, .applies_where = true};
    uint64_t row_count;
    if (!count_rows(connection, accepted_rows, &row_count, error))
        return false;
    if (!row_count) {
        if (!count_rows(connection, (RowSelection){.node = node, .tuples = tuples}, &row_count, error))
            return false;
        *exclusion = (Exclusion){row_count ? EXCLUSION_WHERE : EXCLUSION_REQUIRED, node};
        return true;
    }
    for (guint i = 0; i < node->children->len && row_count <= MAX_TUPLE_COUNT && !exclusion->node; i++) {
        const Node *child = node->children->pdata[i];
        if (!child->required)
            continue;
        g_auto(ByteSet) child_tuples = {};
        if (!select_values(connection, accepted_rows, child->match.sources, &child_tuples, &row_count, error))
            return false;
        if (!find_unmatched_node(connection, child, &child_tuples, exclusion, error))
            return false;
    }
    return true;
}

/* The server matches by collation, but keys are equal only byte for byte. */
static bool check_root_exists(const BoundDefinition *definition, Connection *connection,
                              const ByteSet *key_tuples, Bytes key, bool *exists, GError **error) {
    g_auto(ByteSet) matched_tuples = {};
    uint64_t row_count;
    if (!select_values(connection, (RowSelection){.node = definition->root, .tuples = key_tuples},
                       definition->key.columns, &matched_tuples, &row_count, error))
        return false;
    *exists = false;
    for (uint32_t i = 0; i < matched_tuples.count && !*exists; i++) {
        g_auto(Buffer) matched_key = {};
        key_append_text(&definition->key, byte_set_get(&matched_tuples, i), &matched_key);
        *exists = bytes_equal(buffer_get_bytes(&matched_key), key);
    }
    return true;
}

bool exclusion_find(const BoundDefinition *definition, Connection *connection, Bytes key,
                    Exclusion *exclusion, GError **error) {
    g_auto(Buffer) tuple = {};
    if (!key_parse(&definition->key, key, &tuple, error))
        return false;
    g_auto(ByteSet) key_tuples = {};
    byte_set_add(&key_tuples, buffer_get_bytes(&tuple));
    bool exists;
    if (!check_root_exists(definition, connection, &key_tuples, key, &exists, error))
        return false;
    *exclusion = (Exclusion){.kind = exists ? EXCLUSION_REQUIRED : EXCLUSION_NO_ROW};
    if (exists && !find_unmatched_node(connection, definition->root, &key_tuples, exclusion, error))
        return false;
    if (!exclusion->node)
        exclusion->node = definition->root;
    return true;
}
