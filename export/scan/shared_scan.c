#include "export/scan/shared_scan.h"

constexpr unsigned MAX_COLUMN_COUNT = 256;

struct SharedScan {
    const BoundDefinition *producer;
    const Node *node;
    unsigned columns[MAX_COLUMN_COUNT]; /* the producer's column index for each column of `node` */
};

static bool is_raw_float(const Node *node, unsigned column_index) {
    return node->raw_float_columns && node->raw_float_columns[column_index];
}

static bool find_column(const Node *root, const Node *node, unsigned column_index,
                        unsigned *root_column_index) {
    const SelectItem *expected_item = node_get_select_item(node, column_index);
    for (unsigned i = 0; expected_item->column && i < root->select_items->len; i++) {
        const SelectItem *item = node_get_select_item(root, i);
        if (item->column == expected_item->column && g_str_equal(item->sql, expected_item->sql)) {
            *root_column_index = i;
            return !is_raw_float(root, i) || is_raw_float(node, column_index);
        }
    }
    return false;
}

/* A watermark needs strictly ascending keys that the client can compare. */
static bool supports_watermark(const BoundDefinition *producer) {
    const GPtrArray *key = producer->key.columns;
    return producer->key_is_unique && key->len == 1 && columns_get(key, 0)->format.type == TYPE_INTEGER;
}

SharedScan *shared_scan_new(Arena *arena, const BoundDefinition *producer, const Node *node) {
    const Node *root = producer->root;
    if (root->table != node->table || g_strcmp0(root->where, node->where) != 0 ||
        !supports_watermark(producer) || node->select_items->len > MAX_COLUMN_COUNT)
        return nullptr;
    SharedScan *shared_scan = arena_alloc(arena, SharedScan, 1);
    *shared_scan = (SharedScan){.producer = producer, .node = node};
    for (unsigned i = 0; i < node->select_items->len; i++)
        if (!find_column(root, node, i, &shared_scan->columns[i]))
            return nullptr;
    return shared_scan;
}

const BoundDefinition *shared_scan_get_producer(const SharedScan *shared_scan) {
    return shared_scan->producer;
}

bool shared_scan_add_row(const SharedScan *shared_scan, const Row *root, Spool *spool, GError **error) {
    char *values[MAX_COLUMN_COUNT];
    unsigned long sizes[MAX_COLUMN_COUNT];
    for (unsigned i = 0; i < shared_scan->node->select_items->len; i++) {
        values[i] = root->values[shared_scan->columns[i]];
        sizes[i] = root->sizes[shared_scan->columns[i]];
    }
    return spool_add(spool, &(Row){values, sizes}, shared_scan->node->match_column, error);
}

bool scan_watermark_advance(ScanWatermark *watermark, const BoundDefinition *producer, const Row *root) {
    Int128 key = tuple_parse_integer(row_get_value(root, producer->root->link.columns[0]));
    if (watermark->started && key <= watermark->key)
        return false;
    *watermark = (ScanWatermark){true, key};
    return true;
}
