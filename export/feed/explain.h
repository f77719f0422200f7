/* Explains one key: compares its document in the database with what the feed and the newest run hold. */
#pragma once

#include "base/jansson_util.h"
#include "export/document/bind/definition.h"
#include "export/feed/context/context.h"

typedef struct {
    const Config *config;
    const BoundDefinition *definition;
    Connection *connection;
    FeedContext *feed; /* null unless this host's state is that of the feed's publisher */
} ExplainSources;

/* Returns the JSON object that docs/operations.md describes. An invalid `key_text` is an ERROR_USAGE. */
json_t *explain_key(const ExplainSources *sources, Bytes key_text, GError **error);
