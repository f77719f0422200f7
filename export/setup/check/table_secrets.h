/* Finds the likely secrets in a table, from its names and a bounded sample of its rows. */
#pragma once

#include "db/schema.h"

typedef struct {
    const char *table_reason; /* such as "looks like ...", if the entire table is sensitive; else null */
    GPtrArray *columns;       /* Column */

    /* Set for a name/value table with secret rows. If `entry_names` lists their names, excluding those rows
     * suffices. If `entry_names` is null, `entry_value_column` is in `columns`. */
    const Column *entry_name_column, *entry_value_column;
    GPtrArray *entry_names;
} TableSecrets;

/* `arena` owns the result, which contains no secret value. A view is not sampled, since its query may be
 * arbitrarily slow. */
[[nodiscard]] bool table_secrets_find(Arena *arena, Connection *connection, const Table *table,
                                      TableSecrets *secrets, GError **error);
