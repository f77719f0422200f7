#include "export/feed/repair/sweep_fallback.h"

#include "db/sql.h"
#include "export/document/build/bisection.h"
#include "export/document/value/digest.h"

constexpr int KEYS_PER_BATCH = 1024;

typedef struct {
    Scan *scan;
    Builder *builder;
    DigestDiff *diff;
    Connection *connection; /* of the current batch */
    KeyRange range;
    ByteSet tuples;
    Buffer text;
    uint64_t row_count;
} SweepFallback;

static Bytes format_key(SweepFallback *fallback, uint32_t key_index) {
    fallback->text.size = 0;
    key_append_text(&builder_get_definition(fallback->builder)->key,
                    byte_set_get(&fallback->tuples, key_index), &fallback->text);
    return buffer_get_bytes(&fallback->text);
}

static bool observe_documents(void *context, uint32_t first_index, uint32_t key_count, GError **build_error,
                              GError **) {
    SweepFallback *fallback = context;
    g_auto(ByteSet) keys = {};
    for (uint32_t i = first_index; i < first_index + key_count; i++)
        byte_set_add(&keys, format_key(fallback, i));
    builder_select_keys(fallback->builder, &keys);
    while (!builder_is_done(fallback->builder) &&
           builder_fetch_window(fallback->builder, fallback->connection, fallback->scan->dictionaries,
                                build_error)) {
        fallback->row_count += builder_get_fetched_row_count(fallback->builder);
        fallback->text.size = 0;
        for (BuiltDocument document; builder_next_document(fallback->builder, &fallback->text, &document);) {
            digest_diff_add_observed(fallback->diff, document.key, compute_digest(document.json).hash);
            fallback->text.size = 0;
        }
    }
    return true;
}

static void observe_failed_key(void *context, uint32_t key_index, const GError *) {
    SweepFallback *fallback = context;
    digest_diff_add_observed(fallback->diff, format_key(fallback, key_index), 0);
}

/* Lists the keys without `where`, which may be the failing expression. */
static bool scan_batch(void *context, Connection *connection, GError **error) {
    SweepFallback *fallback = context;
    const BoundDefinition *definition = builder_get_definition(fallback->builder);
    g_auto(Buffer) sql = {};
    sql_append(&sql, "SELECT ");
    query_append_tuple_columns(&sql, definition->key.columns);
    query_append_keys(&sql, definition, fallback->range);
    sql_append(&sql, " ORDER BY ");
    query_append_columns(&sql, definition->key.columns);
    buffer_printf(&sql, " LIMIT %d", KEYS_PER_BATCH);
    byte_set_reset(&fallback->tuples);
    fallback->connection = connection;
    if (!query_collect_tuples(connection, buffer_get_bytes(&sql), &fallback->tuples, &fallback->row_count,
                              error))
        return false;
    return bisection_build(&(Bisection){observe_documents, observe_failed_key, fallback}, 0,
                           fallback->tuples.count, error);
}

bool sweep_fallback_scan_range(Scan *scan, const BoundDefinition *definition, KeyRange range,
                               DigestDiff *diff, GError **error) {
    g_autoptr(Builder) builder = builder_new(definition);
    builder_use_row_cache(builder, scan->row_cache);
    SweepFallback fallback = {.scan = scan, .builder = builder, .diff = diff, .range = range};
    g_auto(Buffer) last_tuple = {};
    bool ok;
    for (;;) {
        ok = snapshot_read(scan->snapshot, scan_batch, &fallback, error);
        if (ok)
            ok = rate_limiter_consume(&scan->rate_limiter, fallback.row_count, scan->cancel, error);
        if (!ok || !fallback.tuples.count)
            break;
        last_tuple.size = 0;
        buffer_append(&last_tuple, byte_set_get(&fallback.tuples, fallback.tuples.count - 1));
        fallback.range.low = buffer_get_bytes(&last_tuple);
        fallback.range.excludes_low = true;
    }
    byte_set_clear(&fallback.tuples);
    buffer_clear(&fallback.text);
    return ok;
}
