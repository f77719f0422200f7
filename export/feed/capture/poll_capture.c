#include "export/feed/capture/poll_capture.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/log.h"
#include "db/result.h"
#include "db/sql.h"
#include "export/document/bind/table_uses.h"
#include "export/feed/capture/poll_record.h"
#include "export/feed/state/positions.h"
#include "sched/backoff.h"

/* Each poll overlaps the previous one by this duration, for commits later than their timestamps. A content
 * hash distinguishes rows that are read again from new writes, even within one second. */
constexpr int64_t OVERLAP_SECONDS = 30;
constexpr int64_t SECONDS_PER_DAY = DAY / SECOND;
constexpr int64_t UNBOUNDED = INT64_MAX;

/* A row is a change only if the previous poll would have read it and did not. Any other unknown row may
 * have entered a range because time passed, so it is left to a sweep. Times are in seconds. */
typedef struct {
    const Trace *trace;
    Connection *connection;
    int64_t start_time, now;              /* Unix time on the server's clock */
    int64_t start_utc_offset, utc_offset; /* of the server's time zone, at those times */
    int64_t lookahead;                    /* a range that ends this far ahead covers the next poll's writes */
    PollRecord previous, current;
    ChangedTuples changes;
    const char *sweep_reason;
} PollQuery;

/* One query, for the values of `column` in [start, end). See PollRange. */
typedef struct {
    const Node *node;
    const Column *column;
    int64_t units_per_second; /* of a numeric column; 0 for a date or time */
    int64_t start, end;
    int64_t current_value;  /* the value that a write at `now` stores */
    int64_t implicit_start; /* for PollRecord.has_implicit_ranges */
} RangeQuery;

const Column *poll_get_column(const Node *node) {
    const Table *table = node->table;
    if (!node->watched)
        return nullptr;
    if (node->config->updated_column.text)
        return table_find_column(table, node->config->updated_column.text, nullptr);
    for (guint i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        if (index->seekable && columns_get(index->columns, 0)->auto_updates)
            return columns_get(index->columns, 0);
    }
    const Column *default_column = table_find_column(table, "updated_at", nullptr);
    return default_column && (type_has_date_and_time(default_column->format.type) ||
                              default_column->format.type == TYPE_INTEGER)
               ? default_column
               : nullptr;
}

bool poll_has_any_column(const GPtrArray *definitions) {
    for (guint i = 0; i < definitions->len; i++) {
        const BoundDefinition *definition = definitions->pdata[i];
        const GPtrArray *nodes = definition->nodes;
        for (guint j = 0; j < nodes->len; j++)
            if (poll_get_column(nodes->pdata[j]))
                return true;
    }
    return false;
}

bool poll_column_has_time_zone(const Column *column) {
    return type_is_number(column->format.type) || column->format.type == TYPE_TIMESTAMP;
}

static void append_bound(Buffer *sql, const RangeQuery *query, const char *comparison, int64_t seconds) {
    buffer_printf(sql, "self.%s %s ", query->column->quoted_name, comparison);
    if (query->units_per_second)
        buffer_printf(sql, "%" PRId64, seconds * query->units_per_second);
    else
        buffer_printf(sql, "%s(FROM_UNIXTIME(%" PRId64 "))",
                      query->column->format.type == TYPE_DATE ? "DATE" : "", seconds);
}

/* Selects the join columns, the other columns to hash, and last the column's value in seconds. */
static void append_range_query(Buffer *sql, const PollQuery *poll, const RangeQuery *query) {
    const Node *node = query->node;
    const char *column_name = query->column->quoted_name;
    sql_append(sql, "SELECT ");
    query_append_tuple_columns(sql, node->match.columns);
    buffer_printf(sql, ", self.%s", column_name);
    const GPtrArray *columns = poll->trace->dependencies[node->index].columns;
    for (guint i = 0; i < columns->len; i++)
        if (!columns_get(columns, i)->is_virtual) /* may change with no write; its inputs are hashed */
            buffer_printf(sql, ", self.%s", columns_get(columns, i)->quoted_name);
    if (query->units_per_second)
        buffer_printf(sql, ", self.%s / %" PRId64, column_name, query->units_per_second);
    else
        buffer_printf(sql, ", TIMESTAMPDIFF(SECOND, '1970-01-01', self.%s)", column_name);
    buffer_printf(sql, " FROM %s self WHERE ", node->table->quoted_name);
    append_bound(sql, query, ">=", query->start);
    if (query->end != UNBOUNDED) {
        sql_append(sql, " AND ");
        append_bound(sql, query, "<", query->end);
    }
    buffer_printf(sql, " ORDER BY self.%s LIMIT %u", column_name, MAX_TRACED_TUPLE_COUNT);
}

static uint64_t hash_row(const Node *node, const Row *row, size_t column_count) {
    uint64_t hash = node->index;
    for (size_t i = 0; i < column_count; i++)
        hash = row->values[i] ? XXH3_64bits_withSeed(row->values[i], row->sizes[i], hash) : hash + 1;
    return hash;
}

static bool was_value_covered(const PollQuery *poll, const RangeQuery *query, int64_t value) {
    return poll->previous.has_implicit_ranges
               ? value >= query->implicit_start
               : poll_record_covers_value(&poll->previous, query->node->index, value);
}

static bool poll_range(PollQuery *poll, const RangeQuery *query, GError **error) {
    const Node *node = query->node;
    g_auto(Buffer) sql = {};
    append_range_query(&sql, poll, query);
    if (!connection_query(poll->connection, buffer_get_bytes(&sql), error))
        return false;
    size_t value_index = connection_get_column_count(poll->connection) - 1;
    size_t row_count = 0;
    int64_t value = query->start;
    g_auto(Buffer) scratch = {};
    for (Row row; connection_next_row(poll->connection, &row); row_count++) {
        if (row.values[value_index]) /* an invalid date uses the value of the previous row */
            value = MIN(g_ascii_strtoll(row.values[value_index], nullptr, 10), UNBOUNDED - 1);
        uint64_t hash = hash_row(node, &row, value_index);
        vector_append(&poll->current.row_hashes, hash);
        Bytes tuple = tuple_from_leading_columns(&row, node->match.columns->len, &scratch);
        if (!tuple.data || poll_record_has_row(&poll->previous, hash))
            continue;
        if (was_value_covered(poll, query, value))
            byte_set_add(&poll->changes.stages[node->index], tuple);
        else if (poll->previous.watermark && value <= query->current_value)
            poll->sweep_reason = "polling cannot determine whether some rows changed since the previous poll";
    }
    bool is_truncated = row_count == MAX_TRACED_TUPLE_COUNT;
    if (is_truncated && value <= query->current_value)
        poll->sweep_reason = "over a million rows changed";
    vector_append(&poll->current.ranges,
                  (PollRange){(int64_t)node->index, query->start, is_truncated ? value : query->end});
    return connection_finish_query(poll->connection, error);
}

/* A numeric column stores seconds, milliseconds or microseconds since 1970. */
static bool detect_units(PollQuery *poll, RangeQuery *query, GError **error) {
    g_autofree char *sql = g_strdup_printf("SELECT MAX(%s) FROM %s", query->column->quoted_name,
                                           query->node->table->quoted_name);
    g_autoptr(Result) maximum = result_query(poll->connection, sql, error);
    if (!maximum)
        return false;
    double max_value = result_get_double(maximum, 0, 0);
    query->units_per_second = max_value > 1e14 ? 1'000'000 : max_value > 1e11 ? 1'000 : 1;
    return true;
}

/* A DATETIME may be written in UTC or in the server's time zone, so each has its own range. */
static bool poll_both_time_zones(PollQuery *poll, RangeQuery query, GError **error) {
    int64_t local_start = poll->start_time + MIN(poll->start_utc_offset, poll->utc_offset);
    RangeQuery utc = query, local = query;
    local.start = local_start;
    local.current_value = poll->now + poll->utc_offset;
    utc.implicit_start = local.implicit_start = local_start;
    if (local.start == utc.start) {
        local.current_value = MAX(local.current_value, utc.current_value);
        return poll_range(poll, &local, error);
    }
    if (local.start < utc.start)
        local.end = utc.start;
    else /* skips the gap between the ranges, which can contain many rows written in local time */
        utc.end = MIN(poll->now + poll->lookahead, local.start);
    return poll_range(poll, &utc, error) && poll_range(poll, &local, error);
}

static bool poll_node(PollQuery *poll, const Node *node, const Column *column, GError **error) {
    RangeQuery query = {.node = node,
                        .column = column,
                        .start = poll->start_time,
                        .end = UNBOUNDED,
                        .current_value = poll->now};
    if (type_is_number(column->format.type) && !detect_units(poll, &query, error))
        return false;
    if (column->format.type == TYPE_DATE) {
        query.start += MIN(0, MIN(poll->start_utc_offset, poll->utc_offset));
        query.start -= query.start % SECONDS_PER_DAY;
        query.current_value += MAX(0, poll->utc_offset);
    } else if (!poll_column_has_time_zone(column)) {
        return poll_both_time_zones(poll, query, error);
    }
    return poll_range(poll, &query, error);
}

static bool read_server_time(PollQuery *poll, GError **error) {
    g_autofree char *sql = g_strdup_printf(
        "SELECT UNIX_TIMESTAMP(), TIMESTAMPDIFF(SECOND, NOW(), CONVERT_TZ(NOW(), '+00:00', "
        "@@global.time_zone)), TIMESTAMPDIFF(SECOND, start_time, CONVERT_TZ(start_time, '+00:00', "
        "@@global.time_zone)) FROM (SELECT FROM_UNIXTIME(LEAST(UNIX_TIMESTAMP(), %" PRId64 ") - %" PRId64
        ") start_time) previous_poll",
        poll->previous.watermark ? poll->previous.watermark : UNBOUNDED, OVERLAP_SECONDS);
    g_autoptr(Result) times = result_query(poll->connection, sql, error);
    if (!times)
        return false;
    poll->now = poll->current.watermark = (int64_t)result_get_unsigned(times, 0, 0);
    poll->utc_offset = (int64_t)result_get_double(times, 0, 1);
    poll->start_utc_offset = (int64_t)result_get_double(times, 0, 2);
    poll->start_time =
        (poll->previous.watermark ? MIN(poll->previous.watermark, poll->now) : poll->now) - OVERLAP_SECONDS;
    return true;
}

/* Leaves `keys` empty on the first poll. */
static bool find_changes(PollQuery *poll, ByteSet *keys, GError **error) {
    g_autoptr(LockGuard) guard = definition_guard_locks(poll->trace->definition, poll->connection);
    if (!read_server_time(poll, error))
        return false;
    const GPtrArray *nodes = poll->trace->definition->nodes;
    for (guint i = 0; i < nodes->len; i++) {
        const Column *updated_column = poll_get_column(nodes->pdata[i]);
        if (updated_column && !poll_node(poll, nodes->pdata[i], updated_column, error))
            return false;
    }
    bool limit_exceeded;
    if (!changed_tuples_resolve_roots(&poll->changes, poll->connection, keys, &limit_exceeded, error))
        return false;
    if (limit_exceeded)
        poll->sweep_reason = "over a million rows changed";
    return true;
}

static bool mark_changes(PollQuery *poll, FeedContext *feed, const FeedDataset *dataset, GError **error) {
    g_auto(ByteSet) keys = {};
    if (!find_changes(poll, &keys, error) ||
        !feed_mark_keys(feed, dataset, LANE_CHANGE, &keys, nullptr, error))
        return false;
    log_debug("poll of `%s` read %zu rows and marked %u keys", dataset->config->name,
              poll->current.row_hashes.count, keys.count);
    g_auto(Buffer) position = {};
    poll_record_serialize(&poll->current, &position);
    PositionUpdate update = {
        .scope = dataset->scope, .position = buffer_get_bytes(&position), .sweep_reason = poll->sweep_reason};
    return state_save_positions(feed->state, POSITION_POLL, &update, 1, error);
}

bool poll_dataset(FeedContext *feed, const FeedDataset *dataset, const Trace *trace, Connection *connection,
                  GError **error) {
    g_auto(Buffer) position = {};
    if (!state_read_position(feed->state, POSITION_POLL, dataset->scope, &position, error))
        return false;
    int64_t interval = config_get_interval(feed->config, dataset->config, POLL_INTERVAL);
    PollQuery poll = {.trace = trace,
                      .connection = connection,
                      .lookahead = 2 * (interval / SECOND + OVERLAP_SECONDS),
                      .previous = poll_record_parse(buffer_get_bytes(&position))};
    buffer_clear(&position);
    changed_tuples_init(&poll.changes, trace);
    bool ok = mark_changes(&poll, feed, dataset, error);
    changed_tuples_clear(&poll.changes);
    poll_record_clear(&poll.previous);
    poll_record_clear(&poll.current);
    return ok;
}

typedef struct {
    Binding binding;
    Backoff backoff;
    GError *last_error; /* of the source; null if the last poll succeeded or only this dataset is blocked */
    int64_t next_poll_time; /* monotonic */
    int64_t captured_until; /* real time at the start of the last successful poll */
    bool is_blocked;
} DatasetPoller;

static void run_poller(DatasetPoller *poller, FeedContext *feed, const FeedDataset *dataset,
                       Connection **connection, CancelToken *cancel) {
    int64_t start_time = clock_get_realtime();
    GError **error = &poller->last_error;
    g_clear_error(error);
    g_autofree char *activity = g_strdup_printf("poll for changes of `%s`", dataset->config->name);
    if (!binding_connect(connection, feed, cancel, error) ||
        !binding_refresh_traced(&poller->binding, feed, dataset, *connection, error) ||
        !poll_dataset(feed, dataset, poller->binding.trace, *connection, error)) {
        binding_clear(&poller->binding);
        backoff_record_failure(&poller->backoff, activity, *error);
        poller->is_blocked = *connection && connection_is_usable(*connection);
        if (poller->is_blocked) {
            feed_set_capture_error(feed, dataset, *error);
            g_clear_error(error);
        }
        poller->next_poll_time = poller->backoff.next_attempt_time;
        return;
    }
    backoff_record_success(&poller->backoff, activity);
    poller->is_blocked = false;
    feed_set_capture_error(feed, dataset, nullptr);
    poller->next_poll_time =
        clock_get_monotonic() + config_get_interval(feed->config, dataset->config, POLL_INTERVAL);
    poller->captured_until = start_time;
}

void poll_capture_run(FeedContext *feed, CancelToken *cancel) {
    g_autoptr(Connection) connection = nullptr;
    size_t dataset_count = feed->dataset_count;
    g_autofree DatasetPoller *pollers = g_new0(DatasetPoller, dataset_count);
    for (int64_t next_poll_time = 0; cancel_sleep(cancel, next_poll_time - clock_get_monotonic());) {
        next_poll_time = INT64_MAX;
        int64_t captured_until = INT64_MAX;
        const GError *first_error = nullptr;
        for (size_t i = 0; i < dataset_count; i++) {
            DatasetPoller *poller = &pollers[i];
            if (poller->next_poll_time <= clock_get_monotonic())
                run_poller(poller, feed, &feed->datasets[i], &connection, cancel);
            if (!first_error)
                first_error = poller->last_error;
            next_poll_time = MIN(next_poll_time, poller->next_poll_time);
            if (!poller->is_blocked)
                captured_until = MIN(captured_until, poller->captured_until);
        }
        capture_status_set_error(&feed->capture_status, first_error);
        if (captured_until && captured_until != INT64_MAX)
            feed->capture_status.captured_until = captured_until;
    }
    for (size_t i = 0; i < dataset_count; i++) {
        binding_clear(&pollers[i].binding);
        g_clear_error(&pollers[i].last_error);
    }
}
