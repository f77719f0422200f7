/* Reads the rows of a window's levels with the cheapest complete query. Private to the builder, except
 * for node_start_query and node_finish_query. */
#pragma once

#include "export/document/bind/query.h"
#include "export/document/build/row_cache.h"
#include "export/document/build/spool.h"
#include "export/document/build/window.h"

typedef struct {
    Window window;
    Buffer sql, tuple, scratch;
    RowCacheRequest cache_request;

    /* Set for each window. */
    Connection *connection;
    Spool *const *spools;  /* by node index; the array and its entries may be null */
    RowCache *row_cache;   /* may be null */
    RowVisitor visit_root; /* may be null */
    void *visitor_context;
    size_t max_size;
    bool roots_are_range, has_one_root;

    uint64_t read_row_count, dropped_row_count; /* rows are dropped after an overflow */
    bool needs_retry; /* a query was inconclusive; a retry uses another match method or more rows */
} WindowReader;

void window_reader_init(WindowReader *reader, const BoundDefinition *definition);
void window_reader_clear(WindowReader *reader);

/* Whether the window exceeded `max_size`, so that its rows are incomplete. */
bool window_reader_has_overflowed(const WindowReader *reader);

/* Reads up to `root_count` roots from the start of `range`, limited by `max_size`. Their keys become the root
 * level's links. */
[[nodiscard]] bool window_reader_read_roots(WindowReader *reader, KeyRange range, uint32_t root_count,
                                            GError **error);

/* Reads the rows that match the level's links. */
[[nodiscard]] bool window_reader_read_level(WindowReader *reader, Level *level, GError **error);

/* A row that lacks a required child does not count towards a `limit`. If that left a link of the closed
 * `level` with too few rows, sets `needs_retry`, and the retry reads more. */
void window_reader_check_limit(WindowReader *reader, Level *level);

/* Starts `sql`, which selects the node's select list; `is_bulk` prefers the binary protocol. Fails with
 * ERROR_SCHEMA_CHANGED if a column's type has changed incompatibly. */
[[nodiscard]] bool node_start_query(Connection *connection, const Node *node, Bytes sql, bool is_bulk,
                                    GError **error);
/* Fails if the result was incomplete or a value was truncated. */
[[nodiscard]] bool node_finish_query(Connection *connection, const Node *node, GError **error);
