/* Finds likely secrets that a wildcard publishes. A column that is listed by name is intentional. */
#include "export/setup/check/checks.h"

#include "config/wildcard.h"
#include "export/setup/check/table_secrets.h"

static bool is_omitted(const Node *node, const Column *column) {
    for (size_t i = 0; i < node->config->omit.count; i++)
        if (table_find_column(node->table, node->config->omit.items[i].text, nullptr) == column)
            return true;
    return false;
}

static void check_node_secrets(CheckContext *context, const Node *node) {
    TableSecrets secrets;
    g_autoptr(GError) sample_error = nullptr;
    if (!table_secrets_find(context->arena, context->connection, node->table, &secrets, &sample_error)) {
        findings_add_error(context->findings, sample_error);
        return;
    }
    for (guint i = 0; i < node->table->columns->len; i++) {
        const Column *column = columns_get(node->table->columns, i);
        /* A `where` may already exclude the secret rows of a name/value table. */
        bool is_secret =
            column == secrets.entry_value_column ? !node->where : columns_contain(secrets.columns, column);
        if (!is_secret || is_omitted(node, column) || !field_has_wildcard(node->config->value, column->name))
            continue;
        findings_add(context->findings, FINDING_WARNING,
                     "%s: \"*\" (the default for `fields`) publishes `%s`.`%s`, which looks like a secret",
                     node->config->table.location, node->table->name, column->name);
        findings_add_hint(context->findings, "add it to `omit`, or list it in `fields` if it is public");
    }
}

void check_secrets(CheckContext *context, const BoundDefinition *definition) {
    /* Several lookups can share one dictionary's configuration. */
    g_autoptr(GHashTable) checked_configs = g_hash_table_new(nullptr, nullptr);
    for (guint i = 0; i < definition->nodes->len; i++) {
        const Node *node = definition->nodes->pdata[i];
        if (field_has_wildcard(node->config->value, nullptr) &&
            g_hash_table_add(checked_configs, (void *)node->config))
            check_node_secrets(context, node);
    }
}
