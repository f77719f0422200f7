#include "export/feed/resend.h"
#include "export/document/bind/table_uses.h"

#include <inttypes.h>

#include "db/sql.h"
#include "export/document/bind/query.h"
#include "export/document/value/raw_json.h"
#include "export/feed/state/reports.h"

/* A longer list uses LANE_BULK_RESEND, so that it does not delay a resend of a few keys. */
constexpr uint32_t MAX_PRIORITY_KEY_COUNT = 1000;
constexpr uint32_t KEYS_PER_TRANSACTION = 16'384;

bool resend_keys(FeedContext *feed, const FeedDataset *dataset, const ByteSet *keys, DeliveryBarrier *barrier,
                 GError **error) {
    *barrier = (DeliveryBarrier){
        .dataset = dataset, .lane = keys->count > MAX_PRIORITY_KEY_COUNT ? LANE_BULK_RESEND : LANE_RESEND};
    return feed_mark_keys(feed, dataset, barrier->lane, keys, &barrier->generation, error);
}

static bool select_keys(const BoundDefinition *definition, Connection *connection, const char *where,
                        GError **error) {
    g_autoptr(Arena) arena = arena_new();
    g_auto(Buffer) sql = {};
    sql_append(&sql, "SELECT ");
    query_append_tuple_columns(&sql, definition->key.columns);
    buffer_printf(&sql, " FROM %s self WHERE %s", definition->root->table->quoted_name,
                  where ? sql_parenthesize(arena, where) : "TRUE");
    query_append_condition(&sql, definition->root);
    g_autoptr(GError) query_error = nullptr;
    if (connection_query(connection, buffer_get_bytes(&sql), &query_error))
        return true;
    if (where &&
        (error_has_code(query_error, ERROR_QUERY) || error_has_code(query_error, ERROR_SCHEMA_CHANGED)))
        return fail_with_code(error, ERROR_USAGE, "the server rejected the `where` condition: %s",
                              query_error->message);
    return fail_with_cause(error, &query_error);
}

bool resend_matching_keys(FeedContext *feed, const FeedDataset *dataset, const BoundDefinition *definition,
                          Connection *connection, const char *where, uint64_t *key_count,
                          DeliveryBarrier *barrier, GError **error) {
    g_autoptr(LockGuard) guard = definition_guard_locks(definition, connection);
    if (!select_keys(definition, connection, where, error))
        return false;
    g_auto(PendingKeyWriter) writer = {.feed = feed, .dataset = dataset, .lane = LANE_BULK_RESEND};
    /* With a hash that no document has, every key differs, and so does each deleted key. */
    g_autoptr(DigestDiff) diff = where ? nullptr : digest_diff_new(feed->state, dataset->scope);
    g_auto(Buffer) scratch = {};
    g_auto(Buffer) key_text = {};
    bool succeeded = true;
    for (Row row; succeeded && connection_next_row(connection, &row); key_text.size = 0) {
        Bytes tuple = tuple_from_leading_columns(&row, definition->key.columns->len, &scratch);
        if (!tuple.data)
            continue;
        key_append_text(&definition->key, tuple, &key_text);
        ++*key_count;
        if (diff)
            digest_diff_add_observed(diff, buffer_get_bytes(&key_text), 0);
        else
            succeeded = pending_key_writer_add(&writer, buffer_get_bytes(&key_text), error);
    }
    if (!connection_finish_query(connection, succeeded ? error : nullptr) || !succeeded)
        return false;
    succeeded = diff ? pending_key_writer_add_differences(&writer, diff, error)
                     : pending_key_writer_flush(&writer, error);
    *barrier = (DeliveryBarrier){.dataset = dataset, .lane = writer.lane, .generation = writer.generation};
    return succeeded;
}

typedef struct {
    Lane lane;
    ByteSet *keys;
} FailedKeyFilter;

static void add_failed_key(void *context, size_t, const FailedKey *failed_key) {
    const FailedKeyFilter *filter = context;
    if (filter->lane == LANE_COUNT || filter->lane == failed_key->lane)
        byte_set_add(filter->keys, failed_key->key);
}

bool resend_list_failed_keys(FeedContext *feed, const FeedDataset *dataset, Lane lane, ByteSet *keys,
                             GError **error) {
    FailedKeyQuery query = {.scopes = &dataset->scope,
                            .scope_count = 1,
                            .max_key_count = INT64_MAX,
                            .visit_key = add_failed_key,
                            .context = &(FailedKeyFilter){lane, keys}};
    return state_visit_failed_keys(feed->state, &query, error);
}

bool resend_check_delivered(FeedContext *feed, const FeedDataset *dataset, const ByteSet *keys,
                            GError **error) {
    g_autofree char *reason = nullptr;
    Bytes key = {};
    if (!state_find_failed_key(feed->state, dataset->scope, keys, &key, &reason, error))
        return false;
    if (reason)
        return fail_with_code(error, ERROR_FAILED,
                              "key %.*s was not published, and is on the failed list: %s",
                              BYTES_PRINTF_ARGS(key), reason);
    return true;
}

typedef struct {
    uint64_t sent_count, failure_count;
    Buffer deleted_json, failed_json; /* comma-separated array elements */
} ResendReport;

static void clear_report(ResendReport *report) {
    buffer_clear(&report->deleted_json);
    buffer_clear(&report->failed_json);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ResendReport, clear_report)

static void add_key_status(void *context, Bytes key, KeyStatus status, const char *reason) {
    ResendReport *report = context;
    if (status == KEY_SENT) {
        report->sent_count++;
        return;
    }
    Buffer *json = status == KEY_FAILED ? &report->failed_json : &report->deleted_json;
    if (json->size)
        buffer_append_char(json, ',');
    if (status == KEY_DELETED) {
        raw_json_append_string(json, key);
        return;
    }
    report->failure_count++;
    buffer_append(json, BYTES("{\"key\":"));
    raw_json_append_string(json, key);
    buffer_append(json, BYTES(",\"reason\":"));
    raw_json_append_string(json, bytes_from_string(reason));
    buffer_append_char(json, '}');
}

bool resend_append_report(FeedContext *feed, const FeedDataset *dataset, const KeyList *list, Buffer *json,
                          uint64_t *failure_count, GError **error) {
    const ByteSet *keys = &list->keys;
    g_auto(ResendReport) report = {};
    *failure_count = 0;
    for (uint32_t first_index = 0; first_index < keys->count; first_index += KEYS_PER_TRANSACTION) {
        uint32_t key_count = MIN(keys->count - first_index, KEYS_PER_TRANSACTION);
        if (!state_visit_key_statuses(feed->state, dataset->scope, keys, first_index, key_count,
                                      add_key_status, &report, error))
            return false;
    }
    *failure_count = report.failure_count;
    buffer_printf(json, "{\"sent\":%" PRIu64 ",\"deleted\":[%s]", report.sent_count,
                  buffer_get_string(&report.deleted_json));
    if (list->skipped_heading) {
        buffer_append(json, BYTES(",\"skipped_heading\":"));
        raw_json_append_string(json, bytes_from_string(list->skipped_heading));
    }
    if (report.failure_count)
        buffer_printf(
            json, ",\"error\":\"some keys could not be published, and will be tried again\",\"failed\":[%s]",
            buffer_get_string(&report.failed_json));
    buffer_append_char(json, '}');
    return true;
}
