/* Private to this directory: the lock for opening, closing or replacing the state's files, and a commit count
 * stored outside them. SQLite silently drops the corrupt end of a write-ahead log; only this count detects
 * that loss.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define QUARANTINE_SUFFIX ".damaged"

typedef struct {
    char *path;     /* of the database */
    int descriptor; /* of the commit count's file, which is also the lock file */
} StateGuard;

/* Call state_guard_close even if this fails. */
[[nodiscard]] bool state_guard_open(StateGuard *guard, const char *path, GError **error);
void state_guard_close(StateGuard *guard);

/* SQLite finds a database's log by name as it opens and closes, so no file may be renamed meanwhile. */
void state_guard_lock(StateGuard *guard);
void state_guard_unlock(StateGuard *guard);

/* The count is never synced, so it may be lower than the database's count, but never exceeds that of an
 * intact database. */
int64_t state_guard_get_commit_count(const StateGuard *guard);
void state_guard_set_commit_count(StateGuard *guard, int64_t commit_count);

/* Renames the database with QUARANTINE_SUFFIX. Requires the lock. A process that still has the old files
 * open modifies only the quarantined files. */
[[nodiscard]] bool state_guard_quarantine(StateGuard *guard, GError **error);

/* Call before creating a database, which must share no log or index with the old one. Requires the lock. */
[[nodiscard]] bool state_guard_remove_stale_files(StateGuard *guard, GError **error);

/* Whether a database with at least one commit existed at this path. Requires the lock. */
bool state_guard_had_state(const StateGuard *guard);
