/* The pool of connections that an export or a sweep reads on. It yields to DDL (db/lock_guard.h), and waits
 * while the server is overloaded (db/load_limits.h). */
#pragma once

#include "db/lock_probe.h"
#include "db/position.h"
#include "sched/progress.h"

typedef struct Snapshot Snapshot;

/* Starts a read-only transaction on one connection. Ends any open transaction. */
[[nodiscard]] bool snapshot_begin(Connection *connection, GError **error);
[[nodiscard]] bool snapshot_end(Connection *connection, GError **error);

typedef enum {
    SNAPSHOT_SHARED,      /* one read view, and the metadata locks, until snapshot_free */
    SNAPSHOT_INDEPENDENT, /* a transaction for each snapshot_read; has no position */
} SnapshotMode;

typedef struct {
    const SourceConfig *source;
    SnapshotMode mode;
    unsigned connection_count;
    const GPtrArray *tables;      /* Table */
    const GPtrArray *expressions; /* the configured SQL that readers will run, which may read other tables */
    const TableUses *uses; /* the same, by table; what the entries point to must outlive the snapshot */
    Progress *progress;    /* receives the `wait_reason` */
    CancelToken *cancel;
} SnapshotRequest;

/* Opens up to `connection_count` connections, all to one server; fewer if the server reaches its limit or
 * their read views cannot be proved identical. */
Snapshot *snapshot_open(const SnapshotRequest *request, GError **error);
void snapshot_free(Snapshot *snapshot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Snapshot, snapshot_free)

typedef struct {
    const char *server; /* the server's `log_identity` */
    /* The snapshot contains every transaction before this position; on MySQL, possibly later ones too. */
    LogPosition log_position;
    /* The snapshot contains all of `min_gtid_set`, and no logged transaction outside `max_gtid_set`. Both are
     * null without GTIDs. */
    char *min_gtid_set, *max_gtid_set;
} SnapshotPosition;

const SnapshotPosition *snapshot_get_position(const Snapshot *snapshot);

/* The wall-clock time at which the snapshot started, in microseconds. */
int64_t snapshot_get_time(const Snapshot *snapshot);

typedef bool (*SnapshotReader)(void *context, Connection *connection, GError **error);

/* Thread-safe. Waits for an idle connection and calls `read` with it. A killed query is retried a limited
 * number of times. With SNAPSHOT_SHARED, calls `read` again after a disconnect while any connection remains,
 * and fails with ERROR_SCHEMA_CHANGED once the snapshot has yielded to DDL. With SNAPSHOT_INDEPENDENT,
 * reconnects and calls `read` again in both cases. */
[[nodiscard]] bool snapshot_read(Snapshot *snapshot, SnapshotReader read, void *context, GError **error);
