/* Ends the sessions whose metadata locks keep DDL, or LOCK TABLES ... WRITE, waiting, because every later
 * query on that table waits too. The guard probes on a thread and a connection of its own, which start only
 * once a session has been guarded for 0.1 s. A session that merely waits for the lock is left alone.
 *
 * An ended session is no longer usable, and its calls fail with ERROR_UNAVAILABLE and the reason. */
#pragma once

#include "db/lock_probe.h"

typedef struct LockGuard LockGuard;

/* Guards sessions on the pinned `source` that read `uses`. Copies `source` and `uses`; what they point to
 * must outlive the guard. */
LockGuard *lock_guard_new(const SourceConfig *source, const TableUses *uses);
void lock_guard_free(LockGuard *guard);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LockGuard, lock_guard_free)

/* Opens the probe connection now instead of on demand. Call before the first lock_guard_add_connection. */
[[nodiscard]] bool lock_guard_connect(LockGuard *guard, GError **error);

/* Thread-safe. `connection` must stay open until it is removed, or the guard is freed. */
void lock_guard_add_connection(LockGuard *guard, Connection *connection);
void lock_guard_remove_connection(LockGuard *guard, const Connection *connection);

/* Why the guard last ended a session (interned), or null if it never has. Thread-safe. */
const char *lock_guard_get_yield_reason(const LockGuard *guard);
