/* Determines the order of a child's rows, and whether the client or the server sorts them. */
#include "export/document/bind/binder.h"

static void add_order_term(const Node *node, OrderTerms *terms, OrderTerm term) {
    for (guint i = 0; i < terms->count; i++)
        if (terms->items[i].column == term.column)
            return;
    /* An integer join column is constant within one parent's rows. */
    if (!(node->match.by_integer && columns_contain(node->match.columns, term.column)))
        vector_append(terms, term);
}

static bool add_configured_term(const Node *node, LocatedString configured, OrderTerms *terms,
                                GError **error) {
    g_autofree char *name = g_strstrip(g_strdup(configured.text));
    char *space = table_find_column(node->table, name, nullptr) ? nullptr : strrchr(name, ' ');
    OrderTerm term = {.descending = space && g_ascii_strcasecmp(space + 1, "desc") == 0};
    if (term.descending || (space && g_ascii_strcasecmp(space + 1, "asc") == 0))
        *space = '\0';
    term.column = binder_find_column(node, (LocatedString){g_strchomp(name), configured.location}, error);
    if (!term.column)
        return false;
    add_order_term(node, terms, term);
    return true;
}

/* The server would copy entire rows to sort them; the client sorts only a short sort key per row. */
static bool should_sort_on_client(const Node *node, const OrderTerms *terms) {
    bool arrives_in_order =
        node->match.by_integer && node->match.index == node->table->identity && !node->config->order.count;
    /* With a limit, server-side order lets excess rows be dropped as they arrive. */
    if (arrives_in_order || node->limit || !node->table->identity)
        return false;
    for (guint i = 0; i < terms->count; i++) {
        ValueType type = terms->items[i].column->format.type;
        if (!type_is_integral(type) && type != TYPE_DATE && type != TYPE_DATETIME && type != TYPE_TIMESTAMP)
            return false;
    }
    return true;
}

static void set_server_order(Binder *binder, Node *node, const OrderTerms *terms) {
    g_auto(Buffer) sql = {};
    if (node->match.by_integer)
        buffer_printf(&sql, ", self.%s", columns_get(node->match.columns, 0)->quoted_name);
    for (guint i = 0; i < terms->count; i++) {
        OrderTerm term = terms->items[i];
        buffer_printf(&sql, ", self.%s%s", term.column->quoted_name, term.descending ? " DESC" : "");
        if (!columns_contain(node->used_columns, term.column))
            g_ptr_array_add(node->used_columns, (void *)term.column);
    }
    /* Without a unique key as tie-breaker, rows that are equal under a collation still need a total order. */
    for (guint i = 0; !node->table->identity && i < node->select_items->len; i++)
        if (!type_is_number(node_get_select_item(node, i)->type) || !node_get_select_item(node, i)->column)
            buffer_printf(&sql, ", CAST(%s AS BINARY)", node_get_select_item(node, i)->sql);
    node->server_order = sql.size ? arena_strdup(binder->arena, buffer_get_string(&sql) + 2) : nullptr;
}

static bool add_configured_terms(const Node *node, OrderTerms *terms, GError **error) {
    for (size_t i = 0; i < node->config->order.count; i++)
        if (!add_configured_term(node, node->config->order.items[i], terms, error))
            return false;
    return true;
}

static bool is_order_relevant(const Node *node) {
    return node->shape != SHAPE_AGGREGATE &&
           !(node->match.by_integer && table_is_unique_on(node->table, node->match.columns));
}

static void add_tie_breakers(const Node *node, OrderTerms *terms) {
    const Table *table = node->table;
    const GPtrArray *columns = table->identity ? table->identity->columns : table->columns;
    for (guint i = 0; i < columns->len; i++) {
        const Column *column = columns_get(columns, i);
        if (table->identity || (columns_contain(node->used_columns, column) &&
                                column->format.type != TYPE_JSON && column->format.type != TYPE_GEOMETRY))
            add_order_term(node, terms, (OrderTerm){column, false});
    }
}

bool binder_bind_order(Binder *binder, Node *node, GError **error) {
    const NodeConfig *config = node->config;
    const Table *table = node->table;
    OrderTerms *terms = &node->order_terms;
    bool is_parsed = add_configured_terms(node, terms, error);
    bool needs_order = is_parsed && is_order_relevant(node);
    if (needs_order)
        add_tie_breakers(node, terms);
    arena_adopt(binder->arena, terms->items, g_free);
    if (!needs_order)
        return is_parsed;

    if (node->shape == SHAPE_ONE && node->dictionary_index == NO_DICTIONARY && !config->order.count &&
        !table->is_view && !table_is_unique_on(table, node->match.columns))
        return fail_with_code(
            error, ERROR_USAGE,
            "%s: this join may match several rows of `%s`, as no unique index covers it; add `order` "
            "to select the first, or use `many`",
            config->own_columns.items[0].location, table->name);

    node->is_ordered = true;
    if (!should_sort_on_client(node, terms)) {
        set_server_order(binder, node, terms);
        return true;
    }
    for (guint i = 0; i < terms->count; i++) {
        OrderTerm term = terms->items[i];
        SortTerm sort_term = {binder_select_column(binder, node, term.column), term.descending};
        vector_append(&node->client_order, sort_term);
    }
    arena_adopt(binder->arena, node->client_order.items, g_free);
    return true;
}
