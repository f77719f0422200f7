#include "export/document/build/row_cache.h"

#include "sched/thread.h"
#include "tests/unit.h"

/* A request for a node with one column. */
typedef struct {
    RowCache *cache;
    ByteSet links;
    RowCacheRequest request;
    Buffer visited; /* "link=value;" for each cached row */
} CacheReader;

static void clear_reader(CacheReader *reader) {
    byte_set_clear(&reader->links);
    row_cache_request_clear(&reader->request);
    buffer_clear(&reader->visited);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CacheReader, clear_reader)

static const Node *create_node(Arena *arena) {
    Node *node = arena_alloc(arena, Node, 1);
    *node = (Node){.select_items = arena_adopt(arena, g_array_new(false, true, sizeof(SelectItem)),
                                               (GDestroyNotify)g_array_unref)};
    g_array_set_size(node->select_items, 1);
    return node;
}

static void visit_row(void *context, const Row *row, uint32_t link_index) {
    CacheReader *reader = context;
    Bytes value = row->values[0] ? row_get_value(row, 0) : BYTES("NULL");
    buffer_printf(&reader->visited, "%.*s=%.*s;", BYTES_PRINTF_ARGS(byte_set_get(&reader->links, link_index)),
                  BYTES_PRINTF_ARGS(value));
}

static void *claim_pending_links(void *context) {
    CacheReader *reader = context;
    row_cache_claim(reader->cache, &reader->request, visit_row, reader);
    return nullptr;
}

/* Each character of `links` is a link. */
static void claim_links(CacheReader *reader, const Node *node, const char *links) {
    byte_set_reset(&reader->links);
    reader->visited.size = 0;
    for (const char *link = links; *link; link++)
        byte_set_add(&reader->links, (Bytes){link, 1});
    row_cache_request_start(&reader->request, node, &reader->links);
    claim_pending_links(reader);
}

static void record_value(CacheReader *reader, uint32_t claimed_index, const char *value) {
    row_cache_request_record(&reader->request, claimed_index,
                             &(Row){&(char *){(char *)value}, &(unsigned long){value ? strlen(value) : 0}});
}

TEST(cached_rows_keep_their_order_and_only_new_links_are_claimed) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(RowCache) cache = row_cache_new();
    g_auto(CacheReader) reader = {.cache = cache};
    const Node *node = create_node(arena);
    claim_links(&reader, node, "abc");
    record_value(&reader, 2, "1");
    record_value(&reader, 0, nullptr);
    record_value(&reader, 2, "");
    row_cache_release(cache, &reader.request, true);

    claim_links(&reader, node, "cbda");
    CU_ASSERT_STRING_EQUAL(buffer_get_string(&reader.visited), "c=1;c=;a=NULL;");
    CU_ASSERT_EQUAL_FATAL(reader.request.claimed_indexes.count, 1);
    CU_ASSERT_EQUAL(reader.request.claimed_indexes.items[0], 2);
}

TEST(a_claimed_link_is_awaited_and_is_claimed_again_after_a_failure) {
    for (unsigned is_complete = 0; is_complete < 2; is_complete++) {
        g_autoptr(Arena) arena = arena_new();
        g_autoptr(RowCache) cache = row_cache_new();
        g_auto(CacheReader) first = {.cache = cache};
        g_auto(CacheReader) second = {.cache = cache};
        const Node *node = create_node(arena);
        claim_links(&first, node, "a");
        claim_links(&second, node, "ab");
        CU_ASSERT_EQUAL_FATAL(second.request.pending_indexes.count, 1);
        row_cache_release(cache, &second.request, true);

        pthread_t thread = thread_start("test", claim_pending_links, &second);
        record_value(&first, 0, "1");
        row_cache_release(cache, &first.request, is_complete);
        pthread_join(thread, nullptr);
        CU_ASSERT_STRING_EQUAL(buffer_get_string(&second.visited), is_complete ? "a=1;" : "");
        CU_ASSERT_EQUAL(second.request.claimed_links.count, !is_complete);
    }
}

TEST(the_largest_node_is_evicted_and_oversize_rows_are_not_stored) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(RowCache) cache = row_cache_new();
    g_auto(CacheReader) reader = {.cache = cache};
    const Node *small_node = create_node(arena), *large_node = create_node(arena);
    g_autofree char *large_value = g_strnfill(3 * MIB, 'x');
    claim_links(&reader, small_node, "ab");
    record_value(&reader, 0, "1");
    row_cache_release(cache, &reader.request, true);
    claim_links(&reader, small_node, "c");
    record_value(&reader, 0, large_value);
    record_value(&reader, 0, large_value);
    row_cache_release(cache, &reader.request, true);
    for (const char *link = "abcdefghijkl"; *link; link++) {
        g_autofree char *links = g_strndup(link, 1);
        claim_links(&reader, large_node, links);
        record_value(&reader, 0, large_value);
        row_cache_release(cache, &reader.request, true);
    }

    claim_links(&reader, large_node, "a");
    CU_ASSERT_EQUAL(reader.request.claimed_links.count, 1);
    row_cache_release(cache, &reader.request, false);
    claim_links(&reader, small_node, "abc");
    CU_ASSERT_STRING_EQUAL(buffer_get_string(&reader.visited), "a=1;");
    CU_ASSERT_EQUAL(reader.request.claimed_links.count, 1);
}
