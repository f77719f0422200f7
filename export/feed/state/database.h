/* Private to this directory: one SQLite connection. The first error is sticky and disables later calls, so a
 * transaction is checked only once. */
#pragma once

#include <sqlite3.h>

#include "base/buffer.h"
#include "base/error.h"

typedef struct {
    sqlite3 *handle;
    char *path;
    GHashTable *statements; /* prepared, by the address of their SQL */
    Buffer stored_key;
    int64_t expected_format; /* the user_version that the statements are written for */
    GError *error;
} Database;

void database_open(Database *database, const char *path);
void database_close(Database *database);

/* Reports and clears the sticky error. */
[[nodiscard]] bool database_check(Database *database, GError **error);

void database_record_corruption(Database *database, const char *description);

/* Whether `path` no longer names the open file. */
bool database_has_moved(Database *database);

/* Returns user_version, from the header if the file is too corrupt to query; 0 if there is none. */
int64_t database_get_format_version(Database *database);

/* Fails with ERROR_TOO_NEW if `format` is that of a newer release. */
[[nodiscard]] bool database_check_format_supported(const Database *database, int64_t format, GError **error);

void database_execute_script(Database *database, const char *sql);

/* Prepares `sql`, a literal, and binds the arguments. Each letter of `types` consumes one argument: `i` an
 * int64_t, `t` text, `b` Bytes, `k` Bytes that are a key. */
sqlite3_stmt *database_prepare(Database *database, const char *sql, const char *types, ...);

/* After the last row, resets `statement` and returns false. To stop earlier, call sqlite3_reset. */
bool database_step(Database *database, sqlite3_stmt *statement);

/* Returns the number of changed rows. */
int64_t database_execute(Database *database, sqlite3_stmt *statement);

/* The first column of the first row; 0 or null if there is none. */
int64_t database_read_integer(Database *database, sqlite3_stmt *statement);
char *database_read_string(Database *database, sqlite3_stmt *statement);

Bytes database_get_bytes(sqlite3_stmt *statement, int column);
Bytes database_get_key(sqlite3_stmt *statement, int column);
