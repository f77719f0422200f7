/* Binary log positions. */
#pragma once

#include "db/connection.h"

typedef struct {
    char file[256]; /* empty if the log is disabled, or the account lacks the privilege to query it */
    uint64_t offset;
} LogPosition;

/* The end of the log, which can be ahead of a snapshot's position. */
[[nodiscard]] bool position_get_log_end(Connection *connection, LogPosition *position, GError **error);

/* MariaDB only: the exact position of the connection's snapshot. Requires no privilege. */
[[nodiscard]] bool position_get_snapshot(Connection *connection, LogPosition *position, GError **error);

/* MySQL only: counts the transactions that are logged, or about to be, but may not be visible yet.
 * Each owns its GTID, real or anonymous, from before it is logged until after it is visible. */
[[nodiscard]] bool position_count_committing_transactions(Connection *connection, uint64_t *transaction_count,
                                                          GError **error);

/* A recent position before which every transaction is visible to any later snapshot. `position->file` is
 * empty if the log is disabled or inaccessible, or if MySQL always had a commit in progress. Call it outside
 * a transaction. */
[[nodiscard]] bool position_get_visible(Connection *connection, LogPosition *position, GError **error);

/* Compares two positions of the same server, like strcmp. */
int position_compare(const LogPosition *left, const LogPosition *right);

/* Fails with ERROR_UNSUPPORTED if some commits on this server can bypass its log, or if the log has no file
 * positions. Log filters are detected only if the account may run SHOW MASTER STATUS. */
[[nodiscard]] bool position_check_log_complete(Connection *connection, GError **error);

/* Fails with ERROR_UNSUPPORTED unless the log can prove that two snapshots contain the same logged
 * transactions: by position on MariaDB, by GTID set on MySQL. */
[[nodiscard]] bool position_check_identifies_snapshot(Connection *connection, GError **error);
