/* Private to this directory: the state's schema, as the SQL scripts that upgrade each format (SQLite's
 * user_version) to the next. */
#pragma once

#include "export/feed/state/database.h"

typedef struct {
    const char *const *scripts; /* scripts[n] upgrades format n to n + 1; format 0 is an empty file */
    int64_t latest_format;      /* the number of scripts */
} Migrations;

extern const Migrations state_migrations;

/* Upgrades `database` from `format` to the latest. Requires a write transaction. */
void migrations_apply(const Migrations *migrations, Database *database, int64_t format);
