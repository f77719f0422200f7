#include "db/gtid.h"

#include "db/gtid_set.h"
#include "db/result.h"

/* Returns the union of the first two columns. */
static char *query_gtid_set(Connection *connection, const char *sql, GError **error) {
    g_autoptr(Result) result = result_query(connection, sql, error);
    if (!result)
        return nullptr;
    const char *first_set = result_get_string(result, 0, 0), *second_set = result_get_string(result, 0, 1);
    char *gtid_set = gtid_set_merge(first_set ? first_set : "", second_set ? second_set : "");
    if (!gtid_set)
        error_set(error, ERROR_FAILED, "`%s` returned a malformed GTID set: %.200s %.200s", sql,
                  first_set ? first_set : "", second_set ? second_set : "");
    return gtid_set;
}

bool gtid_checkpoint_read(GtidCheckpoint *checkpoint, Connection *connection, GError **error) {
    gtid_checkpoint_clear(checkpoint);
    /* MariaDB resumes a dump from the last GTID of each domain. */
    g_autoptr(Result) result =
        result_query(connection,
                     connection_is_mariadb(connection)
                         ? "SELECT @@global.gtid_binlog_pos"
                         : "SELECT IF(@@global.gtid_mode = 'ON', @@global.gtid_executed, NULL)",
                     error);
    if (!result || !position_get_log_end(connection, &checkpoint->log_end, error))
        return false;
    const char *gtid_set = result_get_string(result, 0, 0);
    if (gtid_set && checkpoint->log_end.file[0])
        checkpoint->gtid_set = gtid_set_merge(gtid_set, "");
    return true;
}

void gtid_checkpoint_clear(GtidCheckpoint *checkpoint) {
    g_free(checkpoint->gtid_set);
    *checkpoint = (GtidCheckpoint){};
}

/* MariaDB logs a transaction before it is visible. On MySQL it is visible shortly before it moves from
 * gtid_owned to gtid_executed, so the two variables are read in that order. */
char *gtid_read_upper_bound(Connection *connection, GError **error) {
    if (connection_is_mariadb(connection))
        return gtid_read_executed(connection, error);
    return query_gtid_set(connection, "SELECT @@global.gtid_owned, @@global.gtid_executed", error);
}

char *gtid_read_executed(Connection *connection, GError **error) {
    return query_gtid_set(connection,
                          connection_is_mariadb(connection) ? "SELECT @@global.gtid_binlog_state"
                                                            : "SELECT @@global.gtid_executed",
                          error);
}
