#include "export/document/bind/table_uses.h"

void table_uses_add_definition(TableUses *uses, const BoundDefinition *definition) {
    for (guint i = 0; i < definition->nodes->len; i++) {
        const Node *node = definition->nodes->pdata[i];
        vector_append(uses, (TableUse){node->table, node->expressions});
    }
}

void table_uses_add_catalog(TableUses *uses, const Catalog *catalog) {
    for (guint i = 0; i < catalog->datasets->len; i++)
        table_uses_add_definition(uses, catalog->datasets->pdata[i]);
    for (guint i = 0; i < catalog->dictionaries->len; i++)
        if (catalog->dictionaries->pdata[i])
            table_uses_add_definition(uses, catalog->dictionaries->pdata[i]);
}

LockGuard *definition_guard_locks(const BoundDefinition *definition, Connection *connection) {
    TableUses uses = {};
    table_uses_add_definition(&uses, definition);
    LockGuard *guard = lock_guard_new(&connection_get_server(connection)->source, &uses);
    vector_clear(&uses);
    lock_guard_add_connection(guard, connection);
    return guard;
}
