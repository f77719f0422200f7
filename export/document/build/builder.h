/* Builds the documents of a selection of keys, a window of roots at a time, with one query per node.
 * Export, feed, resend, sweep and `show` all use it, so their documents are identical.
 * Not thread-safe; reusing a Builder reuses its buffers.
 *
 *     builder_select_range(builder, range);
 *     while (!builder_is_done(builder)) {
 *         builder_fetch_window(builder, connection, ...);
 *         while (builder_next_document(builder, ...)) ...
 *     }
 */
#pragma once

#include "export/document/bind/query.h"
#include "export/document/build/row_cache.h"
#include "export/document/build/spool.h"

typedef struct Builder Builder;

typedef struct {
    Bytes tuple, key;   /* valid until the next call */
    Bytes json;         /* points into the end of the caller's buffer */
    uint32_t key_index; /* the index in the keys of builder_select_keys */
    bool is_oversize;   /* larger than max_document; `json` is empty */
} BuiltDocument;

Builder *builder_new(const BoundDefinition *definition);
void builder_free(Builder *builder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Builder, builder_free)

const BoundDefinition *builder_get_definition(const Builder *builder);

/* Limits windows to about `row_count` rows (0 is unlimited), so that rate limiting is smooth. */
void builder_limit_rows(Builder *builder, uint64_t row_count);

/* Range selections read a node's rows from its entry in `spools_by_node`, unless that is null. The array
 * must outlive the builder. */
void builder_use_spools(Builder *builder, Spool *const *spools_by_node);

/* Shared rows are read through `cache`, unless it is null. It must outlive the builder's last fetch. */
void builder_use_row_cache(Builder *builder, RowCache *cache);

/* Calls `visit`, unless it is null, for each root row of a range, in key order. Rows repeat when a window
 * is retried. */
void builder_set_root_visitor(Builder *builder, RowVisitor visit, void *context);

/* Selects the documents in `range`, in key order. The bounds must outlive the selection. */
void builder_select_range(Builder *builder, KeyRange range);

/* Selects the documents whose key text equals one of `keys` byte for byte, in unspecified order. `keys`
 * must outlive the selection. */
void builder_select_keys(Builder *builder, const ByteSet *keys);

bool builder_is_done(const Builder *builder);

/* Reads the next window. `connection` must be in a snapshot, and is idle on return. `dictionaries` is
 * indexed like the Catalog's; if it or an entry is null, lookups query the server. After a failure, the
 * next call fetches the same window. */
[[nodiscard]] bool builder_fetch_window(Builder *builder, Connection *connection,
                                        const GPtrArray *dictionaries, GError **error);

/* Whether `cause` is specific to some rows, so that other keys may still be built. */
static inline bool builder_is_row_error(const GError *cause) {
    return error_has_code(cause, ERROR_QUERY) || error_has_code(cause, ERROR_DOCUMENT);
}

/* The number of rows that the last builder_fetch_window read. */
uint64_t builder_get_fetched_row_count(const Builder *builder);

/* Appends the window's next document to `out`. Returns false at the end of the window. */
bool builder_next_document(Builder *builder, Buffer *out, BuiltDocument *built);

/* Sets an ERROR_DOCUMENT that names the key of the oversize document `built`, and returns false. */
[[nodiscard]] bool builder_fail_oversize(const Builder *builder, const BuiltDocument *built, GError **error);
