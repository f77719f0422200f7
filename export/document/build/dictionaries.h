/* Reads dictionaries from the server. The connection must be in a snapshot. */
#pragma once

#include <pthread.h>

#include "cache/dictionary.h"
#include "export/document/bind/query.h"

Dictionary *dictionary_load(const BoundDefinition *definition, Connection *connection, GError **error);

/* Adds the entries in `range`, holding `mutex` while it modifies `dictionary`. Call key_check first. */
[[nodiscard]] bool dictionary_load_range(Dictionary *dictionary, pthread_mutex_t *mutex,
                                         const BoundDefinition *definition, KeyRange range,
                                         Connection *connection, GError **error);
