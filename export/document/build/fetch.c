#include "export/document/build/fetch.h"

#include "db/snapshot.h"
#include "export/document/bind/table_uses.h"

static bool fetch_in_snapshot(const BoundDefinition *definition, Connection *connection, const ByteSet *keys,
                              Buffer *text, Bytes *documents, GError **error) {
    g_autoptr(RowCache) row_cache = row_cache_new();
    g_autoptr(Builder) builder = builder_new(definition);
    builder_use_row_cache(builder, row_cache);
    g_autofree size_t *offsets = g_new0(size_t, keys->count);
    memset(documents, 0, keys->count * sizeof *documents);
    builder_select_keys(builder, keys);
    if (!snapshot_begin(connection, error))
        return false;
    while (!builder_is_done(builder)) {
        if (!builder_fetch_window(builder, connection, nullptr, error))
            return false;
        for (BuiltDocument built; builder_next_document(builder, text, &built);) {
            if (built.is_oversize)
                return builder_fail_oversize(builder, &built, error);
            if (documents[built.key_index].size)
                return fail_with_code(
                    error, ERROR_DOCUMENT,
                    "the key of `%s` is not unique: several rows have %.*s; choose another `key`",
                    definition->name, BYTES_PRINTF_ARGS(built.key));
            offsets[built.key_index] = text->size - built.json.size;
            documents[built.key_index].size = built.json.size;
        }
    }
    for (uint32_t i = 0; i < keys->count; i++)
        documents[i].data = documents[i].size ? text->data + offsets[i] : nullptr;
    return snapshot_end(connection, error);
}

bool fetch_documents(const BoundDefinition *definition, Connection *connection, const ByteSet *keys,
                     Buffer *text, Bytes *documents, GError **error) {
    g_autoptr(LockGuard) guard = definition_guard_locks(definition, connection);
    size_t initial_size = text->size;
    if (fetch_in_snapshot(definition, connection, keys, text, documents, error))
        return true;
    text->size = initial_size; /* the commit may have failed, and a retry appends the documents again */
    /* Best effort: `error` is already set, and the connection may be broken. */
    (void)snapshot_end(connection, nullptr);
    return false;
}
