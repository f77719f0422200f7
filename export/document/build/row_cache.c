#include "export/document/build/row_cache.h"

#include "base/lock.h"
#include "export/document/build/row_codec.h"

constexpr size_t MAX_CACHE_SIZE = 32 * MIB;
constexpr size_t MAX_RECORDED_SIZE = 4 * MIB;

typedef enum { ENTRY_ABSENT, ENTRY_CLAIMED, ENTRY_STORED } EntryState;

typedef struct {
    uint32_t offset, size, row_count; /* in the node's `rows` */
    EntryState state;
} CacheEntry;

typedef struct {
    ByteSet links;
    VECTOR(CacheEntry) entries; /* indexed like `links` */
    Buffer rows;
} NodeRows;

struct RowCache {
    pthread_mutex_t mutex; /* guards `nodes` */
    pthread_cond_t links_released;
    GHashTable *nodes; /* NodeRows by Node */
};

static void free_node_rows(NodeRows *node_rows) {
    byte_set_clear(&node_rows->links);
    vector_clear(&node_rows->entries);
    buffer_clear(&node_rows->rows);
    g_free(node_rows);
}

RowCache *row_cache_new(void) {
    RowCache *cache = g_new(RowCache, 1);
    *cache =
        (RowCache){.mutex = PTHREAD_MUTEX_INITIALIZER,
                   .links_released = PTHREAD_COND_INITIALIZER,
                   .nodes = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)free_node_rows)};
    return cache;
}

void row_cache_free(RowCache *cache) {
    g_hash_table_unref(cache->nodes);
    pthread_cond_destroy(&cache->links_released);
    pthread_mutex_destroy(&cache->mutex);
    g_free(cache);
}

static bool has_unique_links(const Node *node) {
    const Node *parent = node->parent;
    bool includes_root_key = !parent->parent;
    for (guint i = 0; includes_root_key && i < parent->match.columns->len; i++)
        includes_root_key = columns_contain(node->match.sources, columns_get(parent->match.columns, i));
    return includes_root_key || (table_is_unique_on(parent->table, node->match.sources) &&
                                 (!parent->parent || has_unique_links(parent)));
}

bool row_cache_is_useful(const Node *node) {
    bool is_one_lookup = node->match.is_unique && node->match.index && !node->expressions->len;
    return node->parent && !is_one_lookup && !has_unique_links(node);
}

void row_cache_request_start(RowCacheRequest *request, const Node *node, const ByteSet *links) {
    request->node = node;
    request->links = links;
    request->pending_indexes.count = 0;
    for (uint32_t i = 0; i < links->count; i++)
        vector_append(&request->pending_indexes, i);
}

void row_cache_request_clear(RowCacheRequest *request) {
    vector_clear(&request->pending_indexes);
    byte_set_clear(&request->claimed_links);
    vector_clear(&request->claimed_indexes);
    buffer_clear(&request->rows);
    vector_clear(&request->runs);
}

static void reset_rows(RowCacheRequest *request) {
    buffer_reset(&request->rows, MAX_RECORDED_SIZE);
    buffer_reserve(&request->rows, 1); /* a row without columns still needs an address */
    request->runs.count = 0;
    request->is_too_large = false;
}

void row_cache_request_record(RowCacheRequest *request, uint32_t claimed_index, const Row *row) {
    size_t column_count = request->node->select_items->len;
    size_t max_size = row_codec_get_max_size(row, column_count), initial_size = request->rows.size;
    request->is_too_large |= initial_size + max_size + vector_get_size(&request->runs) > MAX_RECORDED_SIZE;
    if (request->is_too_large)
        return;
    buffer_commit(&request->rows,
                  row_codec_encode(buffer_reserve(&request->rows, max_size), row, column_count));
    vector_append(&request->runs, (RowRun){claimed_index, 1, request->rows.size - initial_size});
}

/* Evicts whole nodes, the largest first, so that a node with few but costly links keeps them. An evicted
 * claim only lets a second thread read the link. Requires the mutex. */
static void evict_to_limit(RowCache *cache) {
    while (true) {
        size_t total_size = 0, largest_size = 0;
        const void *largest_node = nullptr;
        GHashTableIter iterator;
        g_hash_table_iter_init(&iterator, cache->nodes);
        for (void *node, *value; g_hash_table_iter_next(&iterator, &node, &value);) {
            const NodeRows *node_rows = value;
            size_t size = byte_set_get_memory_size(&node_rows->links) + vector_get_size(&node_rows->entries) +
                          node_rows->rows.size;
            total_size += size;
            largest_node = size > largest_size ? node : largest_node;
            largest_size = MAX(size, largest_size);
        }
        if (total_size <= MAX_CACHE_SIZE)
            return;
        g_hash_table_remove(cache->nodes, largest_node);
    }
}

/* Requires the mutex. */
static NodeRows *get_node_rows(RowCache *cache, const Node *node) {
    evict_to_limit(cache);
    if (!g_hash_table_contains(cache->nodes, node))
        g_hash_table_insert(cache->nodes, (void *)node, g_new0(NodeRows, 1));
    return g_hash_table_lookup(cache->nodes, node);
}

/* Adds an absent entry if there is none. The result is valid until the next entry is added. */
static CacheEntry *get_entry(NodeRows *node_rows, Bytes link) {
    uint32_t entry_index = byte_set_add(&node_rows->links, link);
    if (entry_index == node_rows->entries.count)
        vector_append(&node_rows->entries, (CacheEntry){});
    return &node_rows->entries.items[entry_index];
}

/* Returns whether any pending link was copied or claimed. Requires the mutex. */
static bool take_available_links(NodeRows *node_rows, RowCacheRequest *request) {
    size_t initial_count = request->pending_indexes.count;
    request->pending_indexes.count = 0;
    for (size_t i = 0; i < initial_count; i++) {
        uint32_t link_index = request->pending_indexes.items[i];
        Bytes link = byte_set_get(request->links, link_index);
        CacheEntry *entry = get_entry(node_rows, link);
        if (entry->state == ENTRY_CLAIMED) {
            request->pending_indexes.items[request->pending_indexes.count++] = link_index;
        } else if (entry->state == ENTRY_ABSENT) {
            entry->state = ENTRY_CLAIMED;
            byte_set_add(&request->claimed_links, link);
            vector_append(&request->claimed_indexes, link_index);
        } else if (entry->row_count) {
            buffer_append(&request->rows, (Bytes){node_rows->rows.data + entry->offset, entry->size});
            vector_append(&request->runs, (RowRun){link_index, entry->row_count, entry->size});
        }
    }
    return request->pending_indexes.count < initial_count;
}

void row_cache_claim(RowCache *cache, RowCacheRequest *request, CachedRowVisitor visit, void *context) {
    g_assert(request->pending_indexes.count && !request->claimed_links.count);
    reset_rows(request);
    {
        /* A thread waits only while it has no claim, so waiting cannot deadlock. */
        SCOPED_LOCK(&cache->mutex);
        while (!take_available_links(get_node_rows(cache, request->node), request))
            pthread_cond_wait(&cache->links_released, &cache->mutex);
    }
    size_t column_count = request->node->select_items->len;
    g_autofree char **values = g_new(char *, column_count);
    g_autofree unsigned long *sizes = g_new(unsigned long, column_count);
    Row row = {values, sizes};
    char *cursor = request->rows.data;
    for (size_t i = 0; i < request->runs.count; i++)
        for (uint32_t j = 0; j < request->runs.items[i].row_count; j++) {
            cursor = row_codec_decode(cursor, &row, column_count);
            visit(context, &row, request->runs.items[i].link_index);
        }
    reset_rows(request);
}

/* Makes each link's rows contiguous, since the server may interleave them. Requires the mutex. */
static void store_rows(NodeRows *node_rows, const RowCacheRequest *request) {
    uint32_t link_count = request->claimed_links.count;
    g_autofree CacheEntry *entries = g_new0(CacheEntry, link_count);
    for (size_t i = 0; i < request->runs.count; i++)
        entries[request->runs.items[i].link_index].size += (uint32_t)request->runs.items[i].size;
    buffer_reserve(&node_rows->rows, request->rows.size + 1);
    for (uint32_t i = 0; i < link_count; i++) {
        uint32_t size = entries[i].size;
        entries[i] = (CacheEntry){.offset = (uint32_t)node_rows->rows.size, .state = ENTRY_STORED};
        buffer_extend(&node_rows->rows, size);
    }
    const char *cursor = request->rows.data;
    for (size_t i = 0; i < request->runs.count; i++) {
        RowRun run = request->runs.items[i];
        CacheEntry *entry = &entries[run.link_index];
        memcpy(node_rows->rows.data + entry->offset + entry->size, cursor, run.size);
        cursor += run.size;
        entry->size += (uint32_t)run.size;
        entry->row_count += run.row_count;
    }
    for (uint32_t i = 0; i < link_count; i++)
        *get_entry(node_rows, byte_set_get(&request->claimed_links, i)) = entries[i];
}

static void drop_claims(NodeRows *node_rows, const ByteSet *claimed_links) {
    for (uint32_t i = 0; i < claimed_links->count; i++) {
        CacheEntry *entry = get_entry(node_rows, byte_set_get(claimed_links, i));
        if (entry->state == ENTRY_CLAIMED)
            entry->state = ENTRY_ABSENT;
    }
}

void row_cache_release(RowCache *cache, RowCacheRequest *request, bool is_complete) {
    if (!request->claimed_links.count)
        return;
    SCOPED_LOCK(&cache->mutex);
    NodeRows *node_rows = get_node_rows(cache, request->node);
    if (is_complete && !request->is_too_large)
        store_rows(node_rows, request);
    else
        drop_claims(node_rows, &request->claimed_links);
    byte_set_reset(&request->claimed_links);
    request->claimed_indexes.count = 0;
    pthread_cond_broadcast(&cache->links_released);
}
