#include "export/feed/publish/failover.h"

#include <inttypes.h>

#include "base/log.h"
#include "db/binlog/gtid_search.h"
#include "db/gtid.h"
#include "db/gtid_set.h"
#include "db/replica.h"
#include "export/feed/context/binding.h"
#include "export/feed/state/positions.h"
#include "export/run/source_position.h"

/* Long enough for a replica to report a lag, which it counts in whole seconds. */
constexpr int64_t REPLICATION_TIMEOUT = 2 * SECOND;
constexpr int64_t REPLICATION_POLL_INTERVAL = 50 * MILLISECOND;

typedef struct {
    FeedContext *feed;
    CancelToken *cancel;
    Connection *connection;
    char *executed_gtid_set, *max_gtid_set; /* of the pinned server; the second includes the first */
    int64_t replication_deadline;           /* monotonic */

    /* The last translation. Datasets usually share their position. */
    char *translated_gtid_set;
    LogPosition translated_position;
    Buffer skipped_gtid_set;
} ServerAdoption;

static bool read_gtid_sets(ServerAdoption *adoption, GError **error) {
    g_clear_pointer(&adoption->max_gtid_set, g_free);
    g_free(adoption->executed_gtid_set);
    adoption->executed_gtid_set = gtid_read_executed(adoption->connection, error);
    if (!adoption->executed_gtid_set)
        return false;
    /* MariaDB's executed set is its upper bound. */
    adoption->max_gtid_set = connection_is_mariadb(adoption->connection)
                                 ? g_strdup(adoption->executed_gtid_set)
                                 : gtid_read_upper_bound(adoption->connection, error);
    return adoption->max_gtid_set != nullptr;
}

static bool translate_gtid_set(ServerAdoption *adoption, const char *gtid_set, GError **error) {
    if (g_strcmp0(gtid_set, adoption->translated_gtid_set) == 0)
        return true;
    LogPosition position, visible_position;
    adoption->skipped_gtid_set.size = 0;
    g_clear_pointer(&adoption->translated_gtid_set, g_free);
    if (!binlog_find_gtid_position(adoption->connection, gtid_set, adoption->cancel, &position,
                                   &adoption->skipped_gtid_set, error))
        return false;
    /* MariaDB counts a transaction as executed once it is logged, but capture will not wait for the
     * transactions that it skips. */
    if (connection_is_mariadb(adoption->connection)) {
        if (!position_get_snapshot(adoption->connection, &visible_position, error))
            return false;
        if (position_compare(&visible_position, &position) < 0)
            return fail_with_code(error, ERROR_UNAVAILABLE,
                                  "the transactions before %s:%" PRIu64 " are still committing",
                                  position.file, position.offset);
    }
    adoption->translated_gtid_set = g_strdup(gtid_set);
    adoption->translated_position = position;
    return true;
}

/* A replica that only lags has lost nothing, and a sweep would delete rows that it is about to apply.
 * Fails with ERROR_FAILED while it catches up, and with ERROR_POSITION_LOST if it will not. */
static bool wait_for_transactions(ServerAdoption *adoption, const char *required_set, GError **error) {
    const Server *server = connection_get_server(adoption->connection);
    while (!gtid_set_contains(adoption->executed_gtid_set, required_set) && !server->is_writable &&
           clock_get_monotonic() < adoption->replication_deadline) {
        cancel_sleep(adoption->cancel, REPLICATION_POLL_INTERVAL);
        if (!read_gtid_sets(adoption, error))
            return false;
    }
    if (gtid_set_contains(adoption->executed_gtid_set, required_set))
        return true;
    ReplicaStatus replica = {};
    if (!server->is_writable && !replica_update_status(adoption->connection, &replica, error))
        return false;
    /* After a loss, the new primary's first transaction makes this false. */
    bool has_only_older_transactions = gtid_set_contains(required_set, adoption->executed_gtid_set);
    if (!server->is_writable && (has_only_older_transactions || replica.lag))
        return fail_with_code(
            error, ERROR_FAILED,
            "the replica %s has not yet applied transactions that were published: it has `%.500s`, "
            "expected `%.500s`",
            server->name, adoption->executed_gtid_set, required_set);
    return fail_with_code(
        error, ERROR_POSITION_LOST,
        "the server lacks transactions that were already read: it has `%.500s`, expected `%.500s`",
        adoption->executed_gtid_set, required_set);
}

/* A document is built from the current rows, so it can reflect transactions after the position. If a
 * failover lost such a transaction, no event on the new server would correct the document. */
static bool translate_position(ServerAdoption *adoption, json_t *position, const char *read_gtid_set,
                               GError **error) {
    const char *gtid_set = json_string_value(json_object_get(position, POSITION_GTID_SET));
    const char *run_gtid_set = json_string_value(json_object_get(position, POSITION_MAX_GTID_SET));
    if (!gtid_set)
        return fail_with_code(error, ERROR_POSITION_LOST, "the position has no GTID set");
    g_autofree char *read_sets = g_strjoin(",", read_gtid_set, run_gtid_set, nullptr);
    g_autofree char *required_set = gtid_set_merge(gtid_set, read_sets);
    if (!required_set)
        return fail_with_code(error, ERROR_POSITION_LOST, "a stored GTID set is malformed");
    if (!wait_for_transactions(adoption, required_set, error) ||
        !translate_gtid_set(adoption, gtid_set, error))
        return false;
    const char *skipped_set = buffer_get_string(&adoption->skipped_gtid_set);
    if (!gtid_set_contains(required_set, skipped_set))
        return fail_with_code(
            error, ERROR_POSITION_LOST,
            "the server has unread transactions before the position: `%.500s`, expected `%.500s`",
            skipped_set, required_set);
    source_position_move(position, &adoption->translated_position,
                         connection_get_server(adoption->connection)->log_identity);
    return true;
}

static bool move_position(ServerAdoption *adoption, const FeedDataset *dataset, json_t *position,
                          const char *read_gtid_set, GError **error) {
    const char *server_name = connection_get_server(adoption->connection)->name;
    g_autoptr(GError) translation_error = nullptr;
    if (translate_position(adoption, position, read_gtid_set, &translation_error)) {
        log_info("resuming `%s` by GTID on the server %s, at %s:%" PRIu64, dataset->config->name, server_name,
                 adoption->translated_position.file, adoption->translated_position.offset);
        return true;
    }
    if (!error_has_code(translation_error, ERROR_POSITION_LOST) &&
        !error_has_code(translation_error, ERROR_DENIED) && !error_has_code(translation_error, ERROR_QUERY))
        return fail_with_cause(error, &translation_error);
    log_warning("cannot resume `%s` on the server %s, so it needs a sweep: %s", dataset->config->name,
                server_name, translation_error->message);
    /* Later messages invalidate the position for the old server too, in case of a failback. */
    source_position_invalidate(position);
    return true;
}

static bool adopt_dataset(ServerAdoption *adoption, const FeedDataset *dataset, GError **error) {
    State *state = adoption->feed->state;
    g_auto(Buffer) position_text = {};
    g_auto(Buffer) read_gtid_set = {};
    if (!state_read_binlog_progress(state, dataset->scope, &position_text, &read_gtid_set, error))
        return false;
    g_autoptr(json_t) position =
        json_loadb(buffer_get_string(&position_text), position_text.size, 0, nullptr);
    const char *stored_server = source_position_get_server(position);
    g_autofree char *moved_position = nullptr;
    if (stored_server &&
        !g_str_equal(stored_server, connection_get_server(adoption->connection)->log_identity)) {
        if (!move_position(adoption, dataset, position, buffer_get_string(&read_gtid_set), error))
            return false;
        moved_position = json_dumps(position, JSON_COMPACT);
    }
    /* Every transaction read earlier, from a run or by another host, is now known to be on this server, or
     * will be corrected by the sweep. */
    return state_save_binlog_progress(state, dataset->scope, moved_position, adoption->max_gtid_set, error);
}

static bool adopt_all_datasets(ServerAdoption *adoption, GError **error) {
    if (!binding_connect(&adoption->connection, adoption->feed, adoption->cancel, error) ||
        !read_gtid_sets(adoption, error))
        return false;
    for (size_t i = 0; i < adoption->feed->dataset_count; i++)
        if (!adopt_dataset(adoption, &adoption->feed->datasets[i], error))
            return false;
    return true;
}

bool failover_adopt_server(FeedContext *feed, CancelToken *cancel, GError **error) {
    schema_cache_invalidate(&feed->schema_cache);
    ServerAdoption adoption = {
        .feed = feed, .cancel = cancel, .replication_deadline = clock_get_monotonic() + REPLICATION_TIMEOUT};
    bool is_adopted = adopt_all_datasets(&adoption, error);
    g_clear_pointer(&adoption.connection, connection_close);
    g_free(adoption.executed_gtid_set);
    g_free(adoption.max_gtid_set);
    g_free(adoption.translated_gtid_set);
    buffer_clear(&adoption.skipped_gtid_set);
    return is_adopted;
}
