#include <unistd.h>

#include "export/feed/state/database.h"
#include "export/feed/state/datasets.h"
#include "export/feed/state/pending.h"
#include "export/feed/state/positions.h"
#include "export/feed/state/state_guard.h"
#include "export/feed/state/sweeps.h"
#include "export/run/digest_file.h"
#include "tests/export/feed/fixture.h"

static const KeyResult sent_result = {.status = KEY_SENT, .digest = {7, 10}};
static const KeyResult failed_result = {.status = KEY_FAILED, .reason = "too large"};

static void append_checksum(void *checksums, const char *checksum) {
    buffer_printf(checksums, "%s;", checksum);
}

/* Completes a batch of one key that was selected before any restart. */
static bool try_complete_key(const FeedFixture *fixture, Lane lane, const char *key, int64_t generation,
                             KeyResult result, Buffer *superseded_refs, GError **error) {
    g_auto(ByteSet) keys = parse_keys(key);
    DeliveredBatch batch = {.scope = fixture->scope,
                            .lane = lane,
                            .keys = &keys,
                            .generations = &generation,
                            .results = &result,
                            .on_ref_superseded = append_checksum,
                            .context = superseded_refs};
    return state_complete_batch(fixture->state, &batch, error);
}

static void complete_key(const FeedFixture *fixture, Lane lane, const char *key, int64_t generation,
                         KeyResult result) {
    CU_ASSERT(try_complete_key(fixture, lane, key, generation, result, nullptr, nullptr));
}

static void publish_key(const FeedFixture *fixture, Lane lane, const char *key, KeyResult result) {
    complete_key(fixture, lane, key, mark_keys(fixture->state, fixture->scope, lane, key), result);
}

static bool append_pending_key(void *text, Bytes key, int64_t) {
    buffer_printf(text, "%.*s;", BYTES_PRINTF_ARGS(key));
    return true;
}

static void assert_pending_keys(const FeedFixture *fixture, Lane lane, const char *expected) {
    g_auto(Buffer) text = {};
    g_auto(Transaction) transaction = transaction_begin_read(fixture->state);
    pending_visit(fixture->state, fixture->scope, lane, (Bytes){}, append_pending_key, &text);
    CU_ASSERT(transaction_commit(&transaction, nullptr));
    ASSERT_BYTES(buffer_get_bytes(&text), expected);
}

static void assert_counts(const FeedFixture *fixture, FeedCounts expected) {
    FeedCounts actual = read_backlog(fixture->state, fixture->scope).counts;
    CU_ASSERT(memcmp(&actual, &expected, sizeof actual) == 0);
}

static bool is_delivered(const FeedFixture *fixture, int64_t generation) {
    bool result = false;
    CU_ASSERT(
        state_check_delivery(fixture->state, fixture->scope, LANE_CHANGE, generation, &result, nullptr));
    return result;
}

/* Executes `sql` on a separate connection. */
static void execute_sql(const FeedFixture *fixture, const char *sql) {
    Database database;
    state_connect(fixture->state, &database);
    database_execute_script(&database, sql);
    CU_ASSERT(database_check(&database, nullptr));
    database_close(&database);
}

TEST(marks_of_one_key_merge_and_integer_keys_sort_by_value) {
    g_auto(FeedFixture) fixture = fixture_open();
    int64_t generation = mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "10 9");
    CU_ASSERT(mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "9 100") > generation);
    assert_pending_keys(&fixture, LANE_CHANGE, "9;10;100;");
    assert_counts(&fixture, (FeedCounts){.marked = 4, .merged = 1, .pending = 3});
    CU_ASSERT_EQUAL(read_backlog(fixture.state, fixture.scope).oldest_pending_time, generation);
    CU_ASSERT_EQUAL(read_backlog(fixture.state, fixture.feed->scopes[1]).counts.marked, 0);
}

TEST(a_key_marked_during_its_batch_remains_pending) {
    g_auto(FeedFixture) fixture = fixture_open();
    int64_t first_generation = mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "1");
    int64_t second_generation = mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "1");
    CU_ASSERT(!is_delivered(&fixture, first_generation));
    complete_key(&fixture, LANE_CHANGE, "1", first_generation, sent_result);
    CU_ASSERT(is_delivered(&fixture, first_generation) && !is_delivered(&fixture, second_generation));
    assert_counts(&fixture, (FeedCounts){.marked = 2, .sent = 1, .pending = 1});
    complete_key(&fixture, LANE_CHANGE, "1", second_generation, (KeyResult){.status = KEY_DELETED});
    assert_counts(&fixture, (FeedCounts){.marked = 2, .sent = 1, .deleted = 1});
}

TEST(a_restart_keeps_the_keys_of_an_in_flight_batch_pending) {
    g_auto(FeedFixture) fixture = fixture_open();
    int64_t generation = mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "1");
    CU_ASSERT(state_restart_batches(fixture.state, fixture.scope, nullptr));
    complete_key(&fixture, LANE_CHANGE, "1", generation, sent_result);
    assert_counts(&fixture, (FeedCounts){.marked = 2, .sent = 1, .pending = 1});
    SweepConditions conditions;
    CU_ASSERT(state_read_sweep_conditions(fixture.state, fixture.scope, &conditions, nullptr) &&
              conditions.is_restarting);
}

TEST(only_a_sweep_mark_merges_into_the_change_lane) {
    g_auto(FeedFixture) fixture = fixture_open();
    mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "1");
    mark_keys(fixture.state, fixture.scope, LANE_SWEEP, "1 2");
    mark_keys(fixture.state, fixture.scope, LANE_RESEND, "1");
    assert_pending_keys(&fixture, LANE_CHANGE, "1;");
    assert_pending_keys(&fixture, LANE_SWEEP, "2;");
    assert_pending_keys(&fixture, LANE_RESEND, "1;");
}

static void copy_retry_time(void *retry_time, size_t, const FailedKey *failed_key) {
    *(int64_t *)retry_time = failed_key->retry_at;
}

static int64_t read_retry_time(const FeedFixture *fixture) {
    int64_t retry_time = 0;
    FailedKeyQuery query = {.scopes = &fixture->scope,
                            .scope_count = 1,
                            .max_key_count = 1,
                            .visit_key = copy_retry_time,
                            .context = &retry_time};
    CU_ASSERT(state_visit_failed_keys(fixture->state, &query, nullptr));
    return retry_time;
}

static bool retry_failed_keys(const FeedFixture *fixture, int64_t now) {
    bool has_marked = false;
    CU_ASSERT(state_retry_failed_keys(fixture->state, fixture->scope, now, &has_marked, nullptr));
    return has_marked;
}

TEST(the_retry_delay_of_a_failed_key_doubles_up_to_ten_minutes) {
    g_auto(FeedFixture) fixture = fixture_open();
    const int64_t expected_seconds[] = {5, 10, 20, 40, 80, 160, 320, 600, 600};
    for (size_t i = 0; i < G_N_ELEMENTS(expected_seconds); i++) {
        int64_t start_time = clock_get_realtime();
        publish_key(&fixture, LANE_CHANGE, "1", failed_result);
        int64_t failure_time = read_retry_time(&fixture) - expected_seconds[i] * SECOND;
        CU_ASSERT(failure_time >= start_time && failure_time <= clock_get_realtime());
    }
}

TEST(a_failed_key_is_retried_in_its_lane_and_remains_listed_until_delivered) {
    g_auto(FeedFixture) fixture = fixture_open();
    publish_key(&fixture, LANE_RESEND, "1", failed_result);
    assert_counts(&fixture, (FeedCounts){.marked = 1, .failed = 1});
    int64_t retry_time = read_retry_time(&fixture);
    CU_ASSERT(!retry_failed_keys(&fixture, retry_time - 1));
    CU_ASSERT(retry_failed_keys(&fixture, retry_time));
    assert_pending_keys(&fixture, LANE_RESEND, "1;");
    CU_ASSERT_EQUAL(read_backlog(fixture.state, fixture.scope).failed_key_count, 1);
    publish_key(&fixture, LANE_RESEND, "1", sent_result);
    CU_ASSERT_EQUAL(read_backlog(fixture.state, fixture.scope).failed_key_count, 0);
}

TEST(a_failed_key_is_due_after_the_clock_steps_back) {
    g_auto(FeedFixture) fixture = fixture_open();
    publish_key(&fixture, LANE_CHANGE, "1", failed_result);
    CU_ASSERT(retry_failed_keys(&fixture, clock_get_realtime() - HOUR));
}

static bool append_difference(void *text, Bytes key, const uint64_t *hash, GError **) {
    buffer_printf(text, "%.*s=%d;", BYTES_PRINTF_ARGS(key), hash ? (int)*hash : -1);
    return true;
}

TEST(a_digest_diff_reports_changed_missing_and_new_keys_at_finish_time) {
    g_auto(FeedFixture) fixture = fixture_open();
    g_auto(Buffer) records = {};
    digest_record_append(&records, BYTES("1"), (Digest){1, 10});
    digest_record_append(&records, BYTES("2"), (Digest){2, 10});
    digest_record_append(&records, BYTES("3"), (Digest){3, 10});
    digest_record_append(&records, BYTES("4"), (Digest){4, 10});
    digest_record_append(&records, BYTES("4"), (Digest){});
    REQUIRE(state_store_digests(fixture.state, fixture.scope, buffer_get_bytes(&records), nullptr));
    g_autoptr(DigestDiff) diff = digest_diff_new(fixture.state, fixture.scope);
    digest_diff_add_observed(diff, BYTES("10"), 10);
    digest_diff_add_observed(diff, BYTES("1"), 1);
    digest_diff_add_observed(diff, BYTES("2"), 20);
    digest_diff_add_observed(diff, BYTES("5"), sent_result.digest.hash);
    publish_key(&fixture, LANE_CHANGE, "5", sent_result);
    g_auto(Buffer) text = {};
    CU_ASSERT(digest_diff_finish(diff, append_difference, &text, nullptr));
    ASSERT_BYTES(buffer_get_bytes(&text), "2=20;3=-1;10=10;");
}

TEST(replacing_a_ref_reports_the_superseded_checksum) {
    g_auto(FeedFixture) fixture = fixture_open();
    publish_key(&fixture, LANE_CHANGE, "1", (KeyResult){.status = KEY_SENT, .ref = "old"});
    int64_t generation = mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "1");
    g_auto(Buffer) superseded_refs = {};
    KeyResult result = {.status = KEY_SENT, .ref = "new", .was_large = true};
    CU_ASSERT(try_complete_key(&fixture, LANE_CHANGE, "1", generation, result, &superseded_refs, nullptr));
    ASSERT_BYTES(buffer_get_bytes(&superseded_refs), "old;");
    g_autoptr(GHashTable) checksums = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    bool is_complete = true;
    CU_ASSERT(state_read_current_refs(fixture.state, &fixture.scope, 1, checksums, &is_complete, nullptr));
    CU_ASSERT(g_hash_table_size(checksums) == 1 && g_hash_table_contains(checksums, "new"));
    CU_ASSERT(!is_complete); /* there was no bootstrap */
}

TEST(a_sweep_clears_only_the_requests_that_precede_it) {
    g_auto(FeedFixture) fixture = fixture_open();
    g_auto(Buffer) reasons = {};
    int64_t sequence;
    CU_ASSERT(state_request_sweep(fixture.state, fixture.scope, "before;", nullptr));
    REQUIRE(state_read_sweep_request(fixture.state, fixture.scope, &sequence, &reasons, nullptr));
    CU_ASSERT(state_request_sweep(fixture.state, fixture.scope, "during;", nullptr));
    CU_ASSERT(state_complete_sweep(fixture.state, fixture.scope, sequence, 123, "v1", nullptr));
    CU_ASSERT_EQUAL(read_backlog(fixture.state, fixture.scope).sweep_request_time, 123);
    bool was_pending = false;
    CU_ASSERT(
        state_request_sweep_unless_pending(fixture.state, fixture.scope, "ignored;", &was_pending, nullptr) &&
        was_pending);
    REQUIRE(state_read_sweep_request(fixture.state, fixture.scope, &sequence, &reasons, nullptr));
    CU_ASSERT(state_complete_sweep(fixture.state, fixture.scope, sequence, 456, "v1", nullptr));
    CU_ASSERT(!read_backlog(fixture.state, fixture.scope).is_sweep_requested);
    ASSERT_BYTES(buffer_get_bytes(&reasons), "before;during;");
}

TEST(only_a_changed_fingerprint_requests_a_sweep) {
    g_auto(FeedFixture) fixture = fixture_open();
    const Scope *scopes = fixture.feed->scopes;
    for (size_t i = 0; i < 2; i++)
        CU_ASSERT(state_complete_sweep(fixture.state, scopes[i], 0, 0, "v1", nullptr));
    g_auto(GStrv) fingerprints = g_strsplit("v1 v2", " ", 0);
    CU_ASSERT(state_request_sweeps_if_redefined(fixture.state, scopes, fingerprints, 2, nullptr));
    CU_ASSERT(!read_backlog(fixture.state, scopes[0]).is_sweep_requested);
    CU_ASSERT(read_backlog(fixture.state, scopes[1]).is_sweep_requested);
}

TEST(a_position_and_its_sweep_request_are_stored_atomically) {
    g_auto(FeedFixture) fixture = fixture_open();
    PositionUpdate update = {.scope = fixture.scope, .position = BYTES("42"), .sweep_reason = "DDL"};
    /* The integer overflow is an SQL error that is not corruption. */
    execute_sql(&fixture, "CREATE TRIGGER reject BEFORE INSERT ON facts WHEN new.name = 'binlog' BEGIN "
                          "SELECT abs(-9223372036854775807 - 1); END");
    CU_ASSERT(!state_save_positions(fixture.state, POSITION_BINLOG, &update, 1, nullptr));
    CU_ASSERT(!read_backlog(fixture.state, fixture.scope).is_sweep_requested);
    execute_sql(&fixture, "DROP TRIGGER reject");
    CU_ASSERT(state_save_positions(fixture.state, POSITION_BINLOG, &update, 1, nullptr));
    CU_ASSERT(read_backlog(fixture.state, fixture.scope).is_sweep_requested);
    update.position = (Bytes){};
    CU_ASSERT(state_save_positions(fixture.state, POSITION_BINLOG, &update, 1, nullptr));
    g_auto(Buffer) position = {};
    CU_ASSERT(state_read_position(fixture.state, POSITION_BINLOG, fixture.scope, &position, nullptr));
    ASSERT_BYTES(buffer_get_bytes(&position), "42");
}

TEST(an_uncommitted_transaction_is_rolled_back_at_the_end_of_its_scope) {
    g_auto(FeedFixture) fixture = fixture_open();
    {
        g_auto(ByteSet) keys = parse_keys("1");
        g_auto(Transaction) transaction = transaction_begin_write(fixture.state);
        pending_mark(fixture.state, fixture.scope, LANE_CHANGE, &keys, 0, 1);
    }
    assert_pending_keys(&fixture, LANE_CHANGE, "");
    assert_counts(&fixture, (FeedCounts){});
}

/* Asserts that the file is quarantined, and that an empty one replaces it. */
static void assert_state_is_replaced(const FeedFixture *fixture) {
    g_autoptr(FeedContext) feed = feed_context_open(fixture->config, nullptr);
    REQUIRE(feed);
    g_autofree char *quarantine_path = feed_get_state_path(fixture->config, "feed.db" QUARANTINE_SUFFIX);
    CU_ASSERT(g_file_test(quarantine_path, G_FILE_TEST_EXISTS));
    BootstrapStatus status;
    CU_ASSERT(state_read_bootstrap_status(feed->state, feed->scopes[0], nullptr, &status, nullptr) &&
              status.is_rebuilding);
    CU_ASSERT_EQUAL(read_backlog(feed->state, feed->scopes[0]).counts.marked, 0);
}

TEST(a_missing_pending_row_is_corruption_and_fails_every_later_transaction) {
    g_auto(FeedFixture) fixture = fixture_open();
    int64_t generation = mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "1");
    execute_sql(&fixture, "DELETE FROM pending");
    g_autoptr(GError) error = nullptr;
    CU_ASSERT(!try_complete_key(&fixture, LANE_CHANGE, "1", generation, sent_result, nullptr, &error));
    CU_ASSERT(error_has_code(error, ERROR_CORRUPT) && state_is_lost(fixture.state));
    assert_state_is_replaced(&fixture);
    g_clear_error(&error);
    CU_ASSERT(!state_request_sweep(fixture.state, fixture.scope, "late", &error) &&
              error_has_code(error, ERROR_CORRUPT));
}

TEST(a_file_with_missing_commits_is_quarantined_when_opened) {
    g_auto(FeedFixture) fixture = fixture_open();
    mark_keys(fixture.state, fixture.scope, LANE_CHANGE, "1");
    execute_sql(&fixture, "UPDATE facts SET value = value - 1 WHERE name = 'commits'");
    assert_state_is_replaced(&fixture);
}

TEST(a_commit_to_a_removed_file_fails) {
    g_auto(FeedFixture) fixture = fixture_open();
    g_autofree char *path = feed_get_state_path(fixture.config, "feed.db");
    REQUIRE(unlink(path) == 0);
    CU_ASSERT(!state_request_sweep(fixture.state, fixture.scope, "late", nullptr) &&
              state_is_lost(fixture.state));
}
