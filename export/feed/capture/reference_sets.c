#include "export/feed/capture/reference_sets.h"

#include "base/clock.h"
#include "base/log.h"
#include "db/sql.h"

constexpr unsigned MAX_VALUE_COUNT = 100'000;
constexpr int64_t MIN_LOAD_INTERVAL = MINUTE;
constexpr int QUERY_TIMEOUT_MILLISECONDS = 250;

enum { STAGE_REFERENCED, STAGE_DELETED, STAGE_COUNT };
enum { WATCH_REFERENCING_ROWS, WATCH_KEY_UPDATES, WATCH_DELETES, WATCH_COUNT };

struct ReferenceSet {
    const TableWatch *cascade;
    LogPosition valid_from; /* an earlier delete may have removed its references before they were read */
    TableWatch watches[WATCH_COUNT];
    ByteSet stages[STAGE_COUNT];
    ChangedTuples values;     /* refers to `stages` */
    const char *decode_error; /* set if a row event lacked a value */
    bool has_claimed_event;
};

static void free_set(ReferenceSet *set) {
    for (size_t i = 0; i < STAGE_COUNT; i++)
        byte_set_clear(&set->stages[i]);
    g_free(set);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ReferenceSet, free_set)

static ReferenceSet *create_set(const TableWatch *cascade) {
    const CascadeReference *reference = &cascade->reference;
    ReferenceSet *set = g_new(ReferenceSet, 1);
    *set = (ReferenceSet){.cascade = cascade,
                          .watches = {[WATCH_REFERENCING_ROWS] = {.table = reference->table,
                                                                  .on_insert = true,
                                                                  .on_update_of = reference->columns,
                                                                  .columns = reference->columns,
                                                                  .stage_index = STAGE_REFERENCED},
                                      /* A new key may cascade to the referencing rows. */
                                      [WATCH_KEY_UPDATES] = {.table = cascade->table,
                                                             .on_update_of = reference->referenced_columns,
                                                             .columns = reference->referenced_columns,
                                                             .stage_index = STAGE_REFERENCED},
                                      [WATCH_DELETES] = {.table = cascade->table,
                                                         .on_delete = true,
                                                         .columns = reference->referenced_columns,
                                                         .stage_index = STAGE_DELETED}},
                          .values.stages = set->stages};
    return set;
}

static bool read_values(ReferenceSet *set, Connection *connection, GError **error) {
    const CascadeReference *reference = &set->cascade->reference;
    g_auto(Buffer) sql = {};
    if (connection_is_mariadb(connection))
        buffer_printf(&sql, "SET STATEMENT max_statement_time = %de-3 FOR SELECT",
                      QUERY_TIMEOUT_MILLISECONDS);
    else
        buffer_printf(&sql, "SELECT /*+ MAX_EXECUTION_TIME(%d) */", QUERY_TIMEOUT_MILLISECONDS);
    sql_append(&sql, " DISTINCT ");
    query_append_tuple_columns(&sql, reference->columns);
    buffer_printf(&sql, " FROM %s self LIMIT %u", reference->table->quoted_name, MAX_VALUE_COUNT);
    uint64_t row_count;
    if (!query_collect_tuples(connection, buffer_get_bytes(&sql), &set->stages[STAGE_REFERENCED], &row_count,
                              error))
        return false;
    if (row_count == MAX_VALUE_COUNT)
        return fail_with_code(error, ERROR_TOO_LARGE, "it has %u or more values", MAX_VALUE_COUNT);
    return true;
}

/* The first read finds rows whose events have passed but are not visible yet. The second finds rows that an
 * open transaction has deleted. */
static bool load_set(ReferenceSet *set, Connection *connection, GError **error) {
    if (!connection_execute(connection, "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", error))
        return false;
    bool is_read =
        connection_execute(connection, "START TRANSACTION", error) && read_values(set, connection, error);
    if (!connection_execute(connection, "ROLLBACK", is_read ? error : nullptr) || !is_read)
        return false;
    return read_values(set, connection, error) && position_get_log_end(connection, &set->valid_from, error);
}

bool reference_sets_load_if_due(ReferenceSets *sets, const Trace *trace, Connection *connection,
                                GError **error) {
    if (sets->is_loaded || clock_get_monotonic() < sets->next_load_time)
        return true;
    sets->is_loaded = true;
    sets->next_load_time = clock_get_monotonic() + MIN_LOAD_INTERVAL;
    for (size_t i = 0; i < trace->watches.count; i++) {
        const TableWatch *cascade = trace_get_watch(trace, i);
        if (!cascade->reference.table || cascade->table->estimated_row_count >= MAX_VALUE_COUNT)
            continue;
        g_autoptr(ReferenceSet) set = create_set(cascade);
        g_autoptr(GError) load_error = nullptr;
        if (load_set(set, connection, &load_error) && *set->valid_from.file)
            vector_append(&sets->sets, g_steal_pointer(&set));
        else if (!connection_is_usable(connection))
            return fail_with_cause(error, &load_error);
        else
            log_debug("cannot read the references of `%s` to `%s`: %s", cascade->reference.table->name,
                      cascade->table->name, error_get_message(load_error));
    }
    return true;
}

void reference_sets_subscribe(ReferenceSets *sets, const Event *event, RowSubscriberVector *subscribers) {
    for (size_t i = 0; i < sets->sets.count; i++) {
        ReferenceSet *set = sets->sets.items[i];
        for (const TableWatch *watch = set->watches; watch < set->watches + WATCH_COUNT; watch++) {
            if (!row_changes_match_watch(event, watch))
                continue;
            if (table_map_matches(event->table, watch->table))
                vector_append(subscribers, (RowSubscriber){watch, &set->values, &set->decode_error});
            else
                set->decode_error = "a logged row does not fit its table";
        }
    }
}

bool reference_sets_claim_deletes(ReferenceSets *sets, const TableWatch *watch, const LogPosition *position) {
    for (size_t i = 0; i < sets->sets.count; i++) {
        ReferenceSet *set = sets->sets.items[i];
        if (set->cascade != watch)
            continue;
        set->has_claimed_event = position_compare(position, &set->valid_from) > 0;
        return set->has_claimed_event;
    }
    return false;
}

static bool may_have_cascaded(const ReferenceSet *set) {
    const ByteSet *deleted = &set->stages[STAGE_DELETED];
    for (uint32_t i = 0; i < deleted->count; i++)
        if (byte_set_find(&set->stages[STAGE_REFERENCED], byte_set_get(deleted, i)) != BYTE_SET_ABSENT)
            return true;
    return set->decode_error;
}

const char *reference_sets_finish_event(ReferenceSets *sets) {
    const char *sweep_reason = nullptr;
    bool needs_reload = false;
    for (size_t i = 0; i < sets->sets.count; i++) {
        ReferenceSet *set = sets->sets.items[i];
        if (set->has_claimed_event && may_have_cascaded(set))
            sweep_reason = set->cascade->sweep_reason;
        set->has_claimed_event = false;
        if (set->stages[STAGE_DELETED].count)
            byte_set_reset(&set->stages[STAGE_DELETED]);
        needs_reload |= set->decode_error || set->stages[STAGE_REFERENCED].count > 2 * MAX_VALUE_COUNT;
    }
    if (needs_reload)
        reference_sets_clear(sets);
    return sweep_reason;
}

void reference_sets_clear(ReferenceSets *sets) {
    for (size_t i = 0; i < sets->sets.count; i++)
        free_set(sets->sets.items[i]);
    vector_clear(&sets->sets);
    sets->is_loaded = false;
}
