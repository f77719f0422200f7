/* Keeps the rows of links that many documents share, such as a channel's COUNT(*), so that the server
 * computes them once instead of for every window. Holds about 32 MiB. Thread-safe: a link that one thread is
 * reading is awaited by the others.
 *
 * Nothing invalidates an entry, so a cache must not outlive its snapshot or the definitions that use it.
 *
 *     row_cache_request_start(request, node, links);
 *     while (request->pending_indexes.count) {
 *         row_cache_claim(cache, request, visit, context);
 *         ... read `claimed_links`, and pass each row to row_cache_request_record ...
 *         row_cache_release(cache, request, is_complete);
 *     }
 */
#pragma once

#include "base/byte_set.h"
#include "export/document/bind/bound_types.h"

typedef struct RowCache RowCache;

RowCache *row_cache_new(void);
void row_cache_free(RowCache *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RowCache, row_cache_free)

/* Whether a link of `node` can recur in another window, and can cost more than one index lookup. */
bool row_cache_is_useful(const Node *node);

/* Consecutive encoded rows of one link. */
typedef struct {
    uint32_t link_index, row_count;
    size_t size;
} RowRun;

/* One thread's read of a level. A zero-initialized request is empty; reusing it reuses its buffers. */
typedef struct {
    const Node *node;
    const ByteSet *links;
    VECTOR(uint32_t) pending_indexes; /* in `links`; neither visited nor claimed yet */
    ByteSet claimed_links;
    VECTOR(uint32_t) claimed_indexes; /* the index in `links` of each claimed link */

    Buffer rows; /* with `runs`: copied from the cache, and then recorded for it */
    VECTOR(RowRun) runs;
    bool is_too_large; /* the recorded rows are incomplete */
} RowCacheRequest;

/* `links` must not change until the request has no pending or claimed link. */
void row_cache_request_start(RowCacheRequest *request, const Node *node, const ByteSet *links);
void row_cache_request_clear(RowCacheRequest *request);

/* Records a row of the link at `claimed_index` in `claimed_links`. */
void row_cache_request_record(RowCacheRequest *request, uint32_t claimed_index, const Row *row);

typedef void (*CachedRowVisitor)(void *context, const Row *row, uint32_t link_index);

/* Visits the rows of the pending links that are cached, and claims those that no thread is reading. Blocks
 * while other threads are reading all of them. The caller must call row_cache_release next. */
void row_cache_claim(RowCache *cache, RowCacheRequest *request, CachedRowVisitor visit, void *context);

/* Releases the claimed links, and stores their recorded rows if `is_complete`. */
void row_cache_release(RowCache *cache, RowCacheRequest *request, bool is_complete);
