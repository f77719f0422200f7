/* Whether a statement on one table can write to another through a view, a trigger or the storage engine.
 * Foreign keys are not considered. */
#pragma once

#include "db/connection.h"

typedef enum {
    SIDE_EFFECTS_NONE,
    SIDE_EFFECTS_TRIGGERS,        /* on a write */
    SIDE_EFFECTS_HIDDEN_TRIGGERS, /* possible on a write: the account lacks the TRIGGER privilege */
    SIDE_EFFECTS_UNKNOWN,         /* also on a read: a view, an engine such as MERGE, an invisible table */
} SideEffects;

/* Whether tables of `lowercase_engine` store their own rows. */
bool side_effects_is_engine_self_contained(const char *lowercase_engine);

/* `connection` must be new, because a session keeps the privileges that it started with. */
[[nodiscard]] bool side_effects_query(Connection *connection, const char *database, const char *table_name,
                                      SideEffects *side_effects, GError **error);
