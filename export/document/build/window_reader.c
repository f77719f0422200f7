#include "export/document/build/window_reader.h"

#include <inttypes.h>

#include "db/sql.h"
#include "export/document/bind/match.h"
#include "export/document/value/surrogates.h"

constexpr size_t MAX_ADDRESSABLE_SIZE = 3'072 * MIB; /* a window's offsets have 32 bits */
/* The minimum row count at which a range query and the binary protocol amortize their overhead. */
constexpr uint32_t MIN_BULK_ROW_COUNT = 32;
/* Integer links are dense if their range is less than this factor times their count. */
constexpr uint32_t MAX_DENSE_RANGE_FACTOR = 4;

/* One subquery of seek_span costs the server about as much as reading this many rows. */
constexpr uint64_t SEEK_COST_IN_ROWS = 56;
/* For so few links, seeks cost less than a query that finds out whether they are needed. */
constexpr uint32_t MAX_UNPROBED_LINK_COUNT = 4;
/* Each seek opens an instance of the table on the server. */
constexpr uint32_t MAX_SEEK_SPAN_LINK_COUNT = 32;
constexpr uint64_t SEEK_GROWTH_FACTOR = 8;

/* Which result columns identify the link that a row matches. */
typedef enum {
    MATCH_BY_INTEGER,  /* an integer in its select list */
    MATCH_BY_ORDINAL,  /* the link's ordinal in the JSON_TABLE, after the select list */
    MATCH_BY_TUPLE,    /* its join columns, after the select list */
    MATCH_BY_ROOT_KEY, /* the key of the root that the server joins it to, after the select list */
} MatchMethod;

static bool may_seek_too_few_rows(const Level *level) {
    return level->limit_plan.index && level->node->has_required_child;
}

void window_reader_init(WindowReader *reader, const BoundDefinition *definition) {
    *reader = (WindowReader){};
    window_init(&reader->window, definition);
    for (guint i = 0; i < definition->nodes->len; i++) {
        Level *level = &reader->window.levels[i];
        level->limit_plan = limit_query_plan(level->node);
        level->is_cacheable = row_cache_is_useful(level->node) && !may_seek_too_few_rows(level);
    }
}

void window_reader_clear(WindowReader *reader) {
    window_clear(&reader->window);
    buffer_clear(&reader->sql);
    buffer_clear(&reader->tuple);
    buffer_clear(&reader->scratch);
    row_cache_request_clear(&reader->cache_request);
}

bool window_reader_has_overflowed(const WindowReader *reader) {
    const Window *window = &reader->window;
    if (G_LIKELY(window->memory_size <= reader->max_size))
        return false;
    /* Some rows may still be dropped, so window_splice does the exact size check of a single document. */
    return !reader->has_one_root ||
           window->text_size > 2 * reader->window.definition->max_size + reader->max_size ||
           window->memory_size > MAX_ADDRESSABLE_SIZE;
}

static void start_select(WindowReader *reader, const Node *node, MatchMethod method) {
    Buffer *sql = &reader->sql;
    sql->size = 0;
    sql_append(sql, "SELECT ");
    sql_append(sql, node->select_list);
    if (method != MATCH_BY_INTEGER && node->select_items->len)
        sql_append(sql, ", ");
    if (method == MATCH_BY_ORDINAL)
        sql_append(sql, QUERY_ORDINAL);
    else if (method == MATCH_BY_TUPLE)
        query_append_tuple_columns(sql, node->match.columns);
    else if (method == MATCH_BY_ROOT_KEY)
        query_append_root_keys(sql, reader->window.definition);
}

/* Numbers and dates are copied into the JSON unvalidated, which is safe only while the type is unchanged. */
static bool is_compatible_type(ValueType bound_type, ValueType actual_type) {
    return type_is_number(actual_type) == type_is_number(bound_type) &&
           type_is_temporal(actual_type) == type_is_temporal(bound_type) &&
           !((actual_type == TYPE_BINARY || actual_type == TYPE_VECTOR) && bound_type == TYPE_TEXT) &&
           !(actual_type == TYPE_TEXT && bound_type == TYPE_VECTOR);
}

bool node_start_query(Connection *connection, const Node *node, Bytes sql, bool is_bulk, GError **error) {
    bool is_started = is_bulk && node->raw_float_columns
                          ? connection_query_columns(connection, sql, node->raw_float_columns,
                                                     node->select_items->len, error)
                          : connection_query(connection, sql, error);
    if (!is_started)
        return fail_with_prefix(error, "reading `%s`: ", node->table->name);
    for (guint i = 0; i < node->select_items->len; i++) {
        const SelectItem *item = node_get_select_item(node, i);
        ValueType actual_type = connection_get_column_format(connection, i).type;
        if (!item->column || item->column->format.is_selected_as_binary ||
            is_compatible_type(item->type, actual_type))
            continue;
        if (!connection_finish_query(connection, error))
            return false;
        return fail_with_code(error, ERROR_SCHEMA_CHANGED,
                              "the type of `%s`.`%s` changed: it was %s when the definition was bound",
                              node->table->name, item->column->name, item->column->data_type);
    }
    return true;
}

bool node_finish_query(Connection *connection, const Node *node, GError **error) {
    if (!connection_finish_query(connection, error) || !connection_check_truncation(connection, error))
        return fail_with_prefix(error, "reading `%s`: ", node->table->name);
    return true;
}

/* Sets `*range` and returns true if the level can be read as one range, which is cheaper than a list. */
static bool find_range(const WindowReader *reader, const Level *level, KeyRange *range) {
    const Node *node = level->node;
    const ByteSet *links = &level->links;
    if (links->count < MIN_BULK_ROW_COUNT || level->ranges_overfetch ||
        match_has_unsafe_collation(&node->match))
        return false;
    if (node->joins_on_root_key && reader->roots_are_range) { /* the links are in the roots' order */
        range->low = byte_set_get(links, 0);
        range->high = byte_set_get(links, links->count - 1);
        return true;
    }
    if (!node->match.by_integer)
        return false;
    Int128 min_value = 0, max_value = 0;
    for (uint32_t i = 0; i < links->count; i++) {
        Bytes text = byte_set_get(links, i);
        Int128 value = tuple_parse_integer(text);
        if (!i || value < min_value) {
            min_value = value;
            range->low = text;
        }
        if (!i || value > max_value) {
            max_value = value;
            range->high = text;
        }
    }
    return (reader->roots_are_range && node_joins_on_leading_root_key(node)) ||
           max_value - min_value < (Int128)MAX_DENSE_RANGE_FACTOR * links->count;
}

static void append_order_by(Buffer *sql, const Node *node, MatchMethod method) {
    if (!node->server_order || node->match.is_unique)
        return;
    sql_append(sql, " ORDER BY ");
    /* With the join columns first, the join index may avoid a filesort. */
    if (method == MATCH_BY_TUPLE || method == MATCH_BY_ROOT_KEY) {
        query_append_columns(sql, node->match.columns);
        sql_append(sql, ", ");
    }
    sql_append(sql, node->server_order);
}

static void append_trailing_clauses(WindowReader *reader, const Node *node, MatchMethod method) {
    query_append_condition(&reader->sql, node);
    if (node->shape != SHAPE_AGGREGATE) {
        append_order_by(&reader->sql, node, method);
        return;
    }
    sql_append(&reader->sql, " GROUP BY ");
    if (method == MATCH_BY_ORDINAL)
        sql_append(&reader->sql, QUERY_ORDINAL);
    else
        query_append_columns(&reader->sql, node->match.columns);
}

/* Under a case-insensitive collation, `abc` also matches the row `ABC`, which is another document. */
static bool is_requested_key(WindowReader *reader, const Level *root, const Row *row, uint32_t link_index) {
    const Key *key = &reader->window.definition->key;
    Buffer *key_texts = &reader->scratch;
    key_texts->size = 0;
    key_append_text(key, byte_set_get(&root->links, link_index), key_texts);
    size_t requested_size = key_texts->size;
    key_append_text(key, tuple_from_row(row, root->node->link, &reader->tuple), key_texts);
    return bytes_equal((Bytes){buffer_get_bytes(key_texts).data, requested_size},
                       bytes_skip(buffer_get_bytes(key_texts), requested_size));
}

static bool has_only_integers(const Match *match) {
    for (guint i = 0; i < match->columns->len; i++)
        if (columns_get(match->columns, i)->format.type != TYPE_INTEGER)
            return false;
    return true;
}

/* Assigns the rows of one statement or spool read to the links of a level. */
typedef struct {
    WindowReader *reader;
    Level *level;
    ByteSet *links;                 /* those of `level`, or the claimed links of `cache_request` */
    RowCacheRequest *cache_request; /* may be null */
    MatchMethod method;
    uint32_t base_link_index; /* the span's first link with MATCH_BY_ORDINAL; else the last link found */
    uint64_t row_count, unmatched_row_count;
    bool counts_seek_rows; /* for window_reader_check_limit */
} RowMatcher;

static inline uint32_t find_link_index(RowMatcher *matcher, const Row *row) {
    const Node *node = matcher->level->node;
    if (matcher->method == MATCH_BY_ORDINAL)
        return matcher->base_link_index +
               (uint32_t)tuple_parse_integer(row_get_value(row, node->match_column)) - 1;
    Row match_columns = {row->values + node->match_column, row->sizes + node->match_column};
    Bytes tuple =
        tuple_from_leading_columns(&match_columns, node->match.columns->len, &matcher->reader->tuple);
    uint32_t link_index =
        tuple.data ? byte_set_find_near(matcher->links, tuple, matcher->base_link_index) : BYTE_SET_ABSENT;
    matcher->base_link_index = link_index == BYTE_SET_ABSENT ? matcher->base_link_index : link_index;
    return link_index;
}

static inline void add_row(WindowReader *reader, Level *level, const Row *row, uint32_t link_index) {
    if (window_reader_has_overflowed(reader))
        reader->dropped_row_count++;
    else
        window_add_row(&reader->window, level, row, link_index);
}

static void add_cached_row(void *context, const Row *row, uint32_t link_index) {
    const RowMatcher *matcher = context;
    matcher->reader->read_row_count++;
    add_row(matcher->reader, matcher->level, row, link_index);
}

static void add_claimed_row(const RowMatcher *matcher, const Row *row, uint32_t claimed_index) {
    Level *level = matcher->level;
    uint32_t link_index = matcher->cache_request->claimed_indexes.items[claimed_index];
    if (!level->node->limit || level_get_group(level, link_index)->row_count < level->node->limit)
        row_cache_request_record(matcher->cache_request, claimed_index, row);
    add_row(matcher->reader, level, row, link_index);
}

static inline void match_row(void *context, const Row *row) {
    RowMatcher *matcher = context;
    WindowReader *reader = matcher->reader;
    Level *level = matcher->level;
    uint32_t link_index = find_link_index(matcher, row);
    reader->read_row_count++;
    if (link_index == BYTE_SET_ABSENT || (!level->node->parent && !level->node->match.by_integer &&
                                          !is_requested_key(reader, level, row, link_index)))
        matcher->unmatched_row_count++;
    else if (G_UNLIKELY(matcher->cache_request))
        add_claimed_row(matcher, row, link_index);
    else if (G_LIKELY(!matcher->counts_seek_rows) ||
             level_get_group(level, link_index)->row_count++ < level->limit_plan.row_count)
        add_row(reader, level, row, link_index);
}

/* Whether an index lookup by key finds at most one root. */
static bool can_join_roots(const BoundDefinition *definition) {
    return definition->key_is_unique && definition->key_index;
}

/* Runs the reader's `sql`. */
static bool read_matching_rows(RowMatcher *matcher, MatchMethod method, uint32_t base_link_index,
                               GError **error) {
    WindowReader *reader = matcher->reader;
    Level *level = matcher->level;
    const Node *node = level->node;
    bool is_bulk = reader->roots_are_range || level->links.count >= MIN_BULK_ROW_COUNT;
    if (!node_start_query(reader->connection, node, buffer_get_bytes(&reader->sql), is_bulk, error))
        return false;
    matcher->method = method;
    matcher->base_link_index = base_link_index;
    matcher->unmatched_row_count = 0;
    uint64_t row_count = 0;
    for (Row row; connection_next_row(reader->connection, &row); row_count++)
        match_row(matcher, &row);
    matcher->row_count = row_count;
    /* A row that equals no link byte for byte may still equal one under its collation, like `ABC` and `abc`.
     */
    if (method == MATCH_BY_TUPLE && matcher->unmatched_row_count && !has_only_integers(&node->match)) {
        reader->needs_retry = level->has_unmatched_rows = true;
        level->ranges_overfetch = !can_join_roots(reader->window.definition);
    } else {
        level->ranges_overfetch |= matcher->unmatched_row_count > row_count / 2 + MIN_BULK_ROW_COUNT;
    }
    return node_finish_query(reader->connection, node, error);
}

static MatchMethod get_span_method(const Node *node) {
    return node->match.by_integer ? MATCH_BY_INTEGER : MATCH_BY_ORDINAL;
}

/* Reads only the first `limit` rows of each link of `span`. */
static bool seek_span(RowMatcher *matcher, TupleSpan span, GError **error) {
    WindowReader *reader = matcher->reader;
    const Node *node = matcher->level->node;
    matcher->counts_seek_rows = node->has_required_child;
    uint32_t end_index = span.first_index + span.count;
    for (; span.first_index < end_index && !window_reader_has_overflowed(reader);
         span.first_index += span.count) {
        span.count = MIN(end_index - span.first_index, MAX_SEEK_SPAN_LINK_COUNT);
        start_select(reader, node, get_span_method(node));
        limit_query_append(&reader->sql, node, matcher->level->limit_plan, span);
        if (!read_matching_rows(matcher, get_span_method(node), span.first_index, error))
            return false;
    }
    return true;
}

/* Reads all rows of the links of `span`, by `range` unless that is null. */
static bool scan_span(RowMatcher *matcher, TupleSpan span, const KeyRange *range, GError **error) {
    WindowReader *reader = matcher->reader;
    const Node *node = matcher->level->node;
    matcher->counts_seek_rows = false;
    MatchMethod method = !range || node->match.by_integer     ? get_span_method(node)
                         : matcher->level->has_unmatched_rows ? MATCH_BY_ROOT_KEY
                                                              : MATCH_BY_TUPLE;
    start_select(reader, node, method);
    if (!range)
        query_append_match(&reader->sql, &node->match, span);
    else if (method == MATCH_BY_ROOT_KEY)
        query_append_range_match_with_roots(&reader->sql, &node->match, reader->window.definition, *range);
    else
        query_append_range_match(&reader->sql, &node->match, *range);
    append_trailing_clauses(reader, node, method);
    return read_matching_rows(matcher, method, span.first_index, error);
}

/* Sets `*is_exceeded` if scan_span would read more than `max_row_count` rows. Reads only the join index. */
static bool probe_row_count(const RowMatcher *matcher, TupleSpan span, const KeyRange *range,
                            uint64_t max_row_count, bool *is_exceeded, GError **error) {
    WindowReader *reader = matcher->reader;
    const Node *node = matcher->level->node;
    reader->sql.size = 0;
    sql_append(&reader->sql, "SELECT 1");
    if (range)
        query_append_range_match(&reader->sql, &node->match, *range);
    else
        query_append_match(&reader->sql, &node->match, span);
    buffer_printf(&reader->sql, " LIMIT %" PRIu64 ", 1", max_row_count);
    if (!connection_query(reader->connection, buffer_get_bytes(&reader->sql), error))
        return fail_with_prefix(error, "reading `%s`: ", node->table->name);
    *is_exceeded = connection_next_row(reader->connection, &(Row){});
    return node_finish_query(reader->connection, node, error);
}

/* Chooses between seek_span and scan_span. A level whose links have had few rows is not probed again, so it
 * costs no more than one without a `limit`. */
static bool read_span(RowMatcher *matcher, TupleSpan span, const KeyRange *range, GError **error) {
    Level *level = matcher->level;
    if (!level->limit_plan.index)
        return scan_span(matcher, span, range, error);
    if (span.count <= MAX_UNPROBED_LINK_COUNT)
        return seek_span(matcher, span, error);
    uint64_t max_row_count = span.count * (SEEK_COST_IN_ROWS * (1 + level->limit_plan.tie_branch_count) +
                                           2 * level->limit_plan.row_count);
    bool should_seek = false;
    if (level->excess_rows != EXCESS_ROWS_FEW &&
        !probe_row_count(matcher, span, range, max_row_count, &should_seek, error))
        return false;
    if (should_seek) {
        level->excess_rows = EXCESS_ROWS_MANY;
        return seek_span(matcher, span, error);
    }
    if (!scan_span(matcher, span, range, error))
        return false;
    if (level->excess_rows != EXCESS_ROWS_MANY)
        level->excess_rows = matcher->row_count > max_row_count ? EXCESS_ROWS_MANY : EXCESS_ROWS_FEW;
    return true;
}

static bool read_link_list(RowMatcher *matcher, GError **error) {
    for (uint32_t first_index = 0;
         first_index < matcher->links->count && !window_reader_has_overflowed(matcher->reader);) {
        TupleSpan span = query_next_span(matcher->links, first_index);
        if (!read_span(matcher, span, nullptr, error))
            return false;
        first_index += span.count;
    }
    return true;
}

/* Uses no range query, which would also read the cached links in its range. */
static bool read_through_cache(WindowReader *reader, Level *level, GError **error) {
    RowCacheRequest *request = &reader->cache_request;
    RowMatcher matcher = {
        .reader = reader, .level = level, .links = &request->claimed_links, .cache_request = request};
    row_cache_request_start(request, level->node, &level->links);
    while (request->pending_indexes.count && !window_reader_has_overflowed(reader)) {
        row_cache_claim(reader->row_cache, request, add_cached_row, &matcher);
        bool is_read = read_link_list(&matcher, error);
        row_cache_release(reader->row_cache, request, is_read && !window_reader_has_overflowed(reader));
        if (!is_read)
            return false;
    }
    return true;
}

/* A spooled level joins on the first column of the root's key, so its links ascend. */
static bool read_spool(WindowReader *reader, Level *level, const Spool *spool, GError **error) {
    const ByteSet *links = &level->links;
    if (!links->count)
        return true;
    return spool_read(
        spool, tuple_parse_integer(byte_set_get(links, 0)),
        tuple_parse_integer(byte_set_get(links, links->count - 1)), &reader->scratch, match_row,
        &(RowMatcher){.reader = reader, .level = level, .links = &level->links, .method = MATCH_BY_INTEGER},
        error);
}

/* Fails if a link has a value that the server would silently fail to match. */
static bool check_links(const Level *level, GError **error) {
    const Node *node = level->node;
    const GPtrArray *columns = node->match.sources;
    for (guint column_index = 0; column_index < columns->len; column_index++) {
        const Column *column = columns_get(columns, column_index);
        for (uint32_t link_index = 0; column->rejects_surrogates && link_index < level->links.count;
             link_index++) {
            Bytes tuple = byte_set_get(&level->links, link_index), value = {};
            for (guint i = 0; i <= column_index; i++)
                value = tuple_next_value(&tuple, i + 1 == columns->len);
            key_split_legacy_value(column, &value); /* the marker is not sent to the server */
            if (!surrogates_occur_in(value))
                continue;
            g_auto(Buffer) hex = {};
            buffer_append_hex(&hex, value);
            return fail_with_code(
                error, ERROR_DOCUMENT,
                "the key or join value 0x%s of `%s`.`%s` has a surrogate, which MySQL cannot look up; "
                "store its character in a utf8mb4 column",
                buffer_get_string(&hex), (node->parent ? node->parent : node)->table->name, column->name);
        }
    }
    return true;
}

bool window_reader_read_level(WindowReader *reader, Level *level, GError **error) {
    const Node *node = level->node;
    if (!check_links(level, error))
        return false;
    KeyRange range = {.includes_high = true};
    window_open_groups(level);
    const Dictionary *dictionary = window_get_dictionary(&reader->window, node);
    if (dictionary && node->cached_miss_is_final) {
        window_add_entries(&reader->window, level, dictionary);
        return true;
    }
    if (reader->roots_are_range && reader->spools && reader->spools[node->index])
        return read_spool(reader, level, reader->spools[node->index], error);
    if (level->is_cacheable && reader->row_cache)
        return read_through_cache(reader, level, error);
    RowMatcher matcher = {.reader = reader, .level = level, .links = &level->links};
    if (find_range(reader, level, &range))
        return read_span(&matcher, (TupleSpan){.set = &level->links, .count = level->links.count}, &range,
                         error);
    return read_link_list(&matcher, error);
}

void window_reader_check_limit(WindowReader *reader, Level *level) {
    for (uint32_t i = 0; may_seek_too_few_rows(level) && i < level->links.count; i++) {
        const RowGroup *group = level_get_group(level, i);
        if (group->row_count < level->limit_plan.row_count)
            continue;
        uint32_t kept_row_count = 0;
        for (uint32_t row_index = group->first_row_index; row_index != NO_ROW;
             row_index = level_get_row(level, row_index)->next)
            kept_row_count++;
        if (kept_row_count < level->node->limit) {
            level->limit_plan.row_count *= SEEK_GROWTH_FACTOR;
            reader->needs_retry = true;
            return;
        }
    }
}

bool window_reader_read_roots(WindowReader *reader, KeyRange range, uint32_t root_count, GError **error) {
    const BoundDefinition *definition = reader->window.definition;
    Level *root = &reader->window.levels[0];
    start_select(reader, root->node, MATCH_BY_INTEGER);
    query_append_roots(&reader->sql, definition, range);
    sql_append(&reader->sql, " ORDER BY ");
    query_append_columns(&reader->sql, definition->key.columns);
    buffer_printf(&reader->sql, " LIMIT %u", root_count);
    if (!node_start_query(reader->connection, root->node, buffer_get_bytes(&reader->sql), true, error))
        return false;
    for (Row row; connection_next_row(reader->connection, &row); reader->read_row_count++) {
        /* Root rows alone can fill a window; the remaining ones are read again for the next window. */
        if (reader->window.memory_size > reader->max_size / 2)
            continue;
        if (reader->visit_root)
            reader->visit_root(reader->visitor_context, &row);
        Bytes tuple = tuple_from_row(&row, root->node->link, &reader->tuple);
        window_add_row(&reader->window, root, &row,
                       (definition->key_is_unique ? byte_set_append : byte_set_add)(&root->links, tuple));
    }
    if (!node_finish_query(reader->connection, root->node, error))
        return false;
    return check_links(root, error);
}
