#include "export/feed/state/migrations.h"

#include <inttypes.h>

/* Never edit a released script; append another. */
static const char *const scripts[] = {
    [0] =
        "CREATE TABLE scopes (id INTEGER PRIMARY KEY, kind TEXT, name TEXT, UNIQUE (kind, name));"
        "CREATE TABLE facts (scope INT, name TEXT, value, PRIMARY KEY (scope, name)) WITHOUT ROWID;"
        "CREATE TABLE pending (scope INT, lane INT, key BLOB, generation INT, since INT, PRIMARY KEY (scope, "
        "lane, key)) WITHOUT ROWID;"
        "CREATE TABLE digests (scope INT, key BLOB, hash INT, PRIMARY KEY (scope, key)) WITHOUT ROWID;"
        "CREATE TABLE large (scope INT, key BLOB, size INT, ref TEXT, PRIMARY KEY (scope, key)) WITHOUT "
        "ROWID;"
        "CREATE TABLE failed (scope INT, key BLOB, lane INT, reason TEXT, attempts INT, retry_at INT, "
        "PRIMARY "
        "KEY (scope, key)) WITHOUT ROWID;",
    [1] = "ALTER TABLE digests ADD version INT; ALTER TABLE digests ADD cause INT;"
          "CREATE TABLE deletes (scope INT, key BLOB, version INT, cause INT, PRIMARY KEY (scope, key)) "
          "WITHOUT ROWID;"
          "CREATE INDEX deletes_by_version ON deletes (version);",
};

const Migrations state_migrations = {scripts, G_N_ELEMENTS(scripts)};

void migrations_apply(const Migrations *migrations, Database *database, int64_t format) {
    for (; format < migrations->latest_format && !database->error; format++) {
        g_autofree char *set_format = g_strdup_printf("PRAGMA user_version = %" PRId64, format + 1);
        database_execute_script(database, migrations->scripts[format]);
        database_execute_script(database, set_format);
        g_prefix_error(&database->error, "cannot migrate from format %" PRId64 ": ", format);
    }
}
