#include "export/feed/capture/mark_queue.h"
#include "export/feed/state/positions.h"
#include "tests/export/feed/fixture.h"

static void add_keys(MarkQueue *queue, size_t dataset_index, int key_count) {
    g_auto(ByteSet) keys = {};
    for (int i = 0; i < key_count; i++) {
        char key[16];
        g_snprintf(key, sizeof key, "%d", i);
        byte_set_add(&keys, bytes_from_string(key));
    }
    CU_ASSERT(mark_queue_add(queue, &queue->feed->datasets[dataset_index], &keys, nullptr));
}

static void assert_position(const FeedFixture *fixture, const char *expected) {
    g_auto(Buffer) position = {};
    CU_ASSERT(state_read_position(fixture->state, POSITION_BINLOG, fixture->scope, &position, nullptr));
    ASSERT_BYTES(bytes_from_string(buffer_get_string(&position)), expected);
}

TEST(few_keys_are_marked_before_the_queued_keys_of_another_dataset) {
    g_auto(FeedFixture) fixture = fixture_open();
    g_auto(MarkQueue) queue;
    mark_queue_init(&queue, fixture.feed, MAX_QUEUED_KEY_COUNT);
    add_keys(&queue, 0, 10'000);
    add_keys(&queue, 1, 3);
    CU_ASSERT(read_backlog(fixture.state, fixture.scope).counts.pending == 0);
    CU_ASSERT(read_backlog(fixture.state, fixture.feed->scopes[1]).counts.pending == 3);
    CU_ASSERT(!mark_queue_defer_position(&queue, &fixture.feed->datasets[1], "position"));
}

TEST(a_deferred_position_is_stored_only_after_the_last_slice) {
    g_auto(FeedFixture) fixture = fixture_open();
    g_auto(MarkQueue) queue;
    mark_queue_init(&queue, fixture.feed, MAX_QUEUED_KEY_COUNT);
    add_keys(&queue, 0, 10'000);
    CU_ASSERT(mark_queue_defer_position(&queue, &fixture.feed->datasets[0], "old"));
    CU_ASSERT(mark_queue_defer_position(&queue, &fixture.feed->datasets[0], "new"));
    REQUIRE(mark_queue_mark_slice_if_due(&queue, nullptr));
    assert_position(&fixture, "");
    queue.next_slice_time = 0;
    REQUIRE(mark_queue_mark_slice_if_due(&queue, nullptr));
    assert_position(&fixture, "new");
    CU_ASSERT(read_backlog(fixture.state, fixture.scope).counts.pending == 10'000);
}

TEST(keys_above_the_limit_of_the_queue_are_marked_at_once) {
    g_auto(FeedFixture) fixture = fixture_open();
    g_auto(MarkQueue) queue;
    mark_queue_init(&queue, fixture.feed, 5000);
    add_keys(&queue, 0, 10'000);
    CU_ASSERT(read_backlog(fixture.state, fixture.scope).counts.pending >= 5000);
}
