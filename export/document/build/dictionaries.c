#include "export/document/build/dictionaries.h"

#include "base/lock.h"
#include "export/document/bind/key_check.h"
#include "export/document/build/builder.h"

bool dictionary_load_range(Dictionary *dictionary, pthread_mutex_t *mutex, const BoundDefinition *definition,
                           KeyRange range, Connection *connection, GError **error) {
    g_autoptr(RowCache) row_cache = row_cache_new();
    g_autoptr(Builder) builder = builder_new(definition);
    builder_use_row_cache(builder, row_cache);
    g_auto(Buffer) json = {};
    builder_select_range(builder, range);
    while (!builder_is_done(builder)) {
        if (!builder_fetch_window(builder, connection, nullptr, error))
            return false;
        SCOPED_LOCK(mutex);
        for (BuiltDocument built; builder_next_document(builder, &json, &built); json.size = 0) {
            if (built.is_oversize)
                return builder_fail_oversize(builder, &built, error);
            dictionary_add(dictionary, built.tuple, built.json);
        }
    }
    return true;
}

Dictionary *dictionary_load(const BoundDefinition *definition, Connection *connection, GError **error) {
    g_autoptr(Dictionary) dictionary = dictionary_new();
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    if (!key_check(definition, connection, error))
        return nullptr;
    if (!dictionary_load_range(dictionary, &mutex, definition, (KeyRange){}, connection, error))
        return nullptr;
    return g_steal_pointer(&dictionary);
}
