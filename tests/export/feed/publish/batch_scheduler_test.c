#include "export/feed/publish/batch_scheduler.h"
#include "export/feed/state/datasets.h"
#include "export/run/digest_file.h"
#include "tests/export/feed/fixture.h"

static Batch *take_batch(BatchScheduler *scheduler, unsigned worker_index) {
    Batch *batch = nullptr;
    CU_ASSERT(batch_scheduler_acquire_batch(scheduler, worker_index, &batch, nullptr));
    return batch;
}

/* `expected` has a semicolon after each key, and is empty for a null `batch`. */
static void assert_batch_keys(const Batch *batch, const char *expected) {
    g_auto(Buffer) text = {};
    for (uint32_t i = 0; batch && i < batch->keys.count; i++)
        buffer_printf(&text, "%.*s;", BYTES_PRINTF_ARGS(byte_set_get(&batch->keys, i)));
    ASSERT_BYTES(buffer_get_bytes(&text), expected);
}

/* Marks the keys 0 to `key_count` - 1. */
static void mark_key_range(const FeedFixture *fixture, Lane lane, int key_count) {
    g_auto(Buffer) key_list = {};
    for (int i = 0; i < key_count; i++)
        buffer_printf(&key_list, "%s%d", i ? " " : "", i);
    mark_keys(fixture->state, fixture->scope, lane, buffer_get_string(&key_list));
}

TEST(lanes_and_datasets_are_served_round_robin_despite_a_backlog) {
    g_auto(FeedFixture) fixture = fixture_open();
    mark_key_range(&fixture, LANE_CHANGE, 1000);
    mark_keys(fixture.state, fixture.scope, LANE_SWEEP, "5000");
    mark_keys(fixture.state, fixture.feed->scopes[1], LANE_RESEND, "1");
    g_autoptr(BatchScheduler) scheduler = batch_scheduler_new(fixture.feed, true, nullptr);
    g_auto(Buffer) order = {};
    for (int i = 0; i < 4; i++) {
        Batch *batch = take_batch(scheduler, 0);
        REQUIRE(batch);
        buffer_printf(&order, "%s:%d;", batch->dataset->config->name, (int)batch->lane);
        batch_scheduler_finish_batch(scheduler, batch, nullptr);
    }
    ASSERT_BYTES(buffer_get_bytes(&order), "first:0;first:3;second:1;first:0;");
}

TEST(a_lane_resumes_after_the_last_key_of_a_full_batch) {
    g_auto(FeedFixture) fixture = fixture_open();
    mark_key_range(&fixture, LANE_CHANGE, 258);
    g_autoptr(BatchScheduler) scheduler = batch_scheduler_new(fixture.feed, true, nullptr);
    Batch *batch = take_batch(scheduler, 0);
    REQUIRE(batch);
    batch_scheduler_finish_batch(scheduler, batch, nullptr);
    assert_batch_keys(take_batch(scheduler, 0), "256;257;");
}

TEST(a_key_is_in_one_batch_at_a_time_across_lanes) {
    g_auto(FeedFixture) fixture = fixture_open();
    g_autoptr(BatchScheduler) scheduler = batch_scheduler_new(fixture.feed, true, nullptr);
    mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "1");
    Batch *batch = take_batch(scheduler, 0);
    assert_batch_keys(batch, "1;");
    mark_keys(fixture.state, fixture.scope, LANE_RESEND, "1");
    assert_batch_keys(take_batch(scheduler, 1), "");
    batch_scheduler_finish_batch(scheduler, batch, nullptr);
    assert_batch_keys(take_batch(scheduler, 1), "1;");
}

TEST(changes_wait_for_the_open_transaction_unless_they_are_a_backlog) {
    g_auto(FeedFixture) fixture = fixture_open();
    fixture.config->feed.failover = FAILOVER_AUTO;
    g_autoptr(BatchScheduler) scheduler = batch_scheduler_new(fixture.feed, true, nullptr);
    mark_key_range(&fixture, LANE_CHANGE, 257);
    Batch *full_batch = take_batch(scheduler, 0);
    REQUIRE(full_batch);
    batch_scheduler_release_worker(scheduler, full_batch);
    Batch *last_batch = take_batch(scheduler, 0);
    assert_batch_keys(last_batch, "256;");
    REQUIRE(last_batch);
    batch_scheduler_release_worker(scheduler, last_batch);
    batch_scheduler_finish_batch(scheduler, full_batch, nullptr);
    CU_ASSERT_PTR_NULL(take_batch(scheduler, 0));
    batch_scheduler_finish_batch(scheduler, last_batch, nullptr);
    CU_ASSERT_PTR_NOT_NULL(take_batch(scheduler, 0));
}

TEST(blocked_dataset_has_no_batch_and_reports_the_cause) {
    g_auto(FeedFixture) fixture = fixture_open();
    const FeedDataset *dataset = &fixture.feed->datasets[0];
    g_autoptr(BatchScheduler) scheduler = batch_scheduler_new(fixture.feed, true, nullptr);
    mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "1");
    mark_keys(fixture.state, fixture.feed->scopes[1], LANE_CHANGE, "2");
    g_autoptr(GError) outage = g_error_new_literal(ROWFOLD_ERROR, ERROR_UNAVAILABLE, "no leader");
    batch_scheduler_set_blocked(scheduler, dataset, true, outage);
    assert_batch_keys(take_batch(scheduler, 0), "2;");
    assert_batch_keys(take_batch(scheduler, 1), "");
    g_autoptr(GError) reported_error = batch_scheduler_get_error(scheduler, dataset, false);
    CU_ASSERT(error_has_code(reported_error, ERROR_UNAVAILABLE));
    CU_ASSERT_PTR_NULL(batch_scheduler_get_error(scheduler, dataset, true));
    batch_scheduler_set_blocked(scheduler, dataset, false, nullptr);
    assert_batch_keys(take_batch(scheduler, 1), "1;");
}

TEST(heavy_documents_are_assigned_only_to_the_heavy_worker) {
    g_auto(FeedFixture) fixture = fixture_open();
    g_auto(Buffer) records = {};
    digest_record_append(&records, BYTES("2"), (Digest){1, HEAVY_DOCUMENT_SIZE});
    digest_record_append(&records, BYTES("3"), (Digest){1, HEAVY_DOCUMENT_SIZE - 1});
    REQUIRE(state_store_digests(fixture.state, fixture.scope, buffer_get_bytes(&records), nullptr));
    mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "1 2 3");
    g_autoptr(BatchScheduler) scheduler = batch_scheduler_new(fixture.feed, true, nullptr);
    assert_batch_keys(take_batch(scheduler, HEAVY_WORKER_INDEX), "2;");
    g_autoptr(BatchScheduler) idle_scheduler = batch_scheduler_new(fixture.feed, true, nullptr);
    assert_batch_keys(take_batch(idle_scheduler, 0), "1;3;");
}

TEST(a_document_that_becomes_heavy_has_a_cooldown_except_for_a_resend) {
    g_auto(FeedFixture) fixture = fixture_open();
    mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "1");
    g_autoptr(BatchScheduler) scheduler = batch_scheduler_new(fixture.feed, false, nullptr);
    Batch *batch = take_batch(scheduler, 0);
    REQUIRE(batch);
    batch->results.items[0] = (KeyResult){.status = KEY_SENT, .digest.size = 30 * MIB};
    batch_scheduler_finish_batch(scheduler, batch, nullptr);
    assert_batch_keys(take_batch(scheduler, 0), "");
    assert_batch_keys(take_batch(scheduler, HEAVY_WORKER_INDEX), "");
    mark_keys(fixture.state, fixture.scope, LANE_RESEND, "1");
    assert_batch_keys(take_batch(scheduler, HEAVY_WORKER_INDEX), "1;");
}

TEST(a_failed_batch_delays_only_its_dataset_until_the_backoff_ends) {
    g_auto(FeedFixture) fixture = fixture_open();
    const FeedDataset *dataset = &fixture.feed->datasets[0];
    mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "1");
    mark_keys(fixture.state, fixture.feed->scopes[1], LANE_CHANGE, "2");
    g_autoptr(BatchScheduler) scheduler = batch_scheduler_new(fixture.feed, true, nullptr);
    Batch *batch = take_batch(scheduler, 0);
    assert_batch_keys(batch, "1;");
    g_autoptr(GError) batch_error = g_error_new_literal(ROWFOLD_ERROR, ERROR_UNAVAILABLE, "broker is down");
    int64_t failure_time = clock_get_monotonic();
    batch_scheduler_finish_batch(scheduler, batch, batch_error);
    assert_batch_keys(take_batch(scheduler, 1), "2;");
    g_autoptr(GError) last_error = batch_scheduler_get_error(scheduler, dataset, false);
    g_autoptr(GError) persistent_error = batch_scheduler_get_error(scheduler, dataset, true);
    CU_ASSERT(error_has_code(last_error, ERROR_UNAVAILABLE) && !persistent_error);

    batch = take_batch(scheduler, 0);
    while (!batch && clock_get_monotonic() < failure_time + 30 * SECOND) {
        g_usleep(MILLISECOND);
        batch = take_batch(scheduler, 0);
    }
    CU_ASSERT(clock_get_monotonic() - failure_time >= 50 * MILLISECOND);
    assert_batch_keys(batch, "1;");
    REQUIRE(batch);
    batch_scheduler_finish_batch(scheduler, batch, nullptr);
    g_autoptr(GError) final_error = batch_scheduler_get_error(scheduler, dataset, false);
    CU_ASSERT(!final_error);
}

TEST(a_dataset_whose_deliveries_are_stalled_occupies_no_worker) {
    g_auto(FeedFixture) fixture = fixture_open();
    mark_key_range(&fixture, LANE_CHANGE, 1000);
    g_autoptr(BatchScheduler) scheduler = batch_scheduler_new(fixture.feed, true, nullptr);
    for (int i = 0; i < 2; i++) {
        Batch *batch = take_batch(scheduler, 0);
        REQUIRE(batch);
        batch_scheduler_release_worker(scheduler, batch);
    }
    assert_batch_keys(take_batch(scheduler, 0), "");
    mark_keys(fixture.state, fixture.feed->scopes[1], LANE_CHANGE, "7");
    assert_batch_keys(take_batch(scheduler, 0), "7;");
}

TEST(the_reserve_worker_serves_another_dataset_only_while_the_other_workers_are_busy) {
    g_auto(FeedFixture) fixture = fixture_open();
    mark_key_range(&fixture, LANE_CHANGE, 1000);
    g_autoptr(BatchScheduler) scheduler = batch_scheduler_new(fixture.feed, true, nullptr);
    assert_batch_keys(take_batch(scheduler, RESERVE_WORKER_INDEX), "");
    REQUIRE(take_batch(scheduler, 0) && take_batch(scheduler, 1));
    mark_keys(fixture.state, fixture.feed->scopes[1], LANE_CHANGE, "7");
    g_usleep(50 * MILLISECOND);
    assert_batch_keys(take_batch(scheduler, RESERVE_WORKER_INDEX), "7;");
}

TEST(a_document_below_the_heavy_size_has_a_cooldown) {
    g_auto(FeedFixture) fixture = fixture_open();
    mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "1 2");
    g_autoptr(BatchScheduler) scheduler = batch_scheduler_new(fixture.feed, false, nullptr);
    Batch *batch = take_batch(scheduler, 0);
    REQUIRE(batch);
    batch->results.items[0] = (KeyResult){.status = KEY_SENT, .digest.size = 963'000};
    batch->results.items[1] = (KeyResult){.status = KEY_SENT, .digest.size = 1000};
    batch_scheduler_finish_batch(scheduler, batch, nullptr);
    assert_batch_keys(take_batch(scheduler, 0), "2;");
}
