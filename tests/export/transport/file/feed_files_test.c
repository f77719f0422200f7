#include "export/transport/file/feed_files.h"

#include <signal.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/file.h"
#include "export/transport/file/writer.h"
#include "export/transport/message/message_line.h"
#include "tests/export/transport/transport_fixture.h"

constexpr int64_t SAMPLE_TIME = 1'798'891'200 * SECOND; /* 2027-01-02T12:00Z */

/* `expected` is the concatenation of "NAME=CONTENT" for each file in `directory`. */
static void assert_directory_content(const char *directory, const char *expected) {
    g_autoptr(GPtrArray) names = directory_list(directory, nullptr);
    g_auto(Buffer) listing = {};
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *path = g_build_filename(directory, name, nullptr), *content = nullptr;
        g_file_get_contents(path, &content, nullptr, nullptr);
        buffer_printf(&listing, "%s=%s", name, content);
    }
    ASSERT_BYTES(buffer_get_bytes(&listing), expected);
}

static bool append_and_sync(FeedWriter *writer, const char *lines, int64_t now) {
    AppendRange appends = {};
    return feed_writer_append(writer, bytes_from_string(lines), now, &appends, nullptr) &&
           feed_writer_sync(writer, appends, nullptr);
}

TEST(message_lines_round_trip) {
    const Message messages[] = {{.key = BYTES("a\"\n\\é"),
                                 .document = BYTES("{\"n\":1e999}"),
                                 .version = INT64_MAX,
                                 .cause = CAUSE_RESEND},
                                {.key = BYTES(""), .document = {}, .version = 0, .cause = CAUSE_SWEEP}};
    const char *const lines[] = {
        "{\"op\":\"upsert\",\"key\":\"a\\\"\\n\\\\é\",\"version\":9223372036854775807,\"cause\":\"resend\","
        "\"document\":{\"n\":1e999}}\n",
        "{\"op\":\"delete\",\"key\":\"\",\"version\":0,\"cause\":\"sweep\",\"document\":null}\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(messages); i++) {
        g_auto(Buffer) line = {}, rewritten_line = {}, scratch = {};
        message_line_append(&line, &messages[i]);
        ASSERT_BYTES(buffer_get_bytes(&line), lines[i]);
        Message parsed_message;
        for (size_t size = 0; size < line.size - 2; size++)
            CU_ASSERT_FALSE(message_line_parse((Bytes){line.data, size}, &parsed_message, &scratch));
        REQUIRE(message_line_parse((Bytes){line.data, line.size - 1}, &parsed_message, &scratch));
        message_line_append(&rewritten_line, &parsed_message);
        ASSERT_BYTES(buffer_get_bytes(&rewritten_line), lines[i]);
    }
}

TEST(files_rotate_each_minute_in_sequence_despite_clock_steps) {
    const char *directory = unit_create_directory();
    g_autoptr(FeedWriter) writer = feed_writer_new(directory);
    CU_ASSERT(append_and_sync(writer, "a\n", SAMPLE_TIME) &&
              append_and_sync(writer, "b\n", SAMPLE_TIME + 59 * SECOND));
    CU_ASSERT(append_and_sync(writer, "c\n", SAMPLE_TIME + 5 * MINUTE) &&
              append_and_sync(writer, "d\n", SAMPLE_TIME - HOUR));
    assert_directory_content(directory,
                             "0000000001-2027-01-02T1200Z.jsonl=a\nb\n0000000002-2027-01-02T1205Z.jsonl=c\n"
                             "0000000003-2027-01-02T1100Z.jsonl=d\n");
}

TEST(partial_line_is_excluded_from_end_position_and_truncated_by_new_writer) {
    const char *directory = unit_create_directory();
    g_autoptr(FeedWriter) crashed_writer = feed_writer_new(directory),
                          next_writer = feed_writer_new(directory);
    g_autofree char *partial_line = g_strnfill(40000, 'x');
    FilePosition end;
    CU_ASSERT(feed_files_get_end(directory, &end, nullptr) && end.file == 1 && end.offset == 0);
    REQUIRE(append_and_sync(crashed_writer, "a\n", SAMPLE_TIME) &&
            append_and_sync(crashed_writer, partial_line, SAMPLE_TIME));
    CU_ASSERT(feed_files_get_end(directory, &end, nullptr) && end.file == 1 && end.offset == 2);
    REQUIRE(append_and_sync(next_writer, "b\n", SAMPLE_TIME));
    assert_directory_content(directory,
                             "0000000001-2027-01-02T1200Z.jsonl=a\n0000000002-2027-01-02T1200Z.jsonl=b\n");
}

TEST(write_error_fails_unsynced_appends_and_starts_new_file) {
    const char *directory = unit_create_directory();
    g_autoptr(FeedWriter) writer = feed_writer_new(directory);
    AppendRange unsynced = {};
    REQUIRE(feed_writer_append(writer, BYTES("a\n"), SAMPLE_TIME, &unsynced, nullptr));
    struct rlimit original_limit;
    getrlimit(RLIMIT_FSIZE, &original_limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){5, original_limit.rlim_max});
    bool append_succeeded = append_and_sync(writer, "too long\n", SAMPLE_TIME);
    setrlimit(RLIMIT_FSIZE, &original_limit);
    CU_ASSERT_FALSE(append_succeeded);
    CU_ASSERT(append_and_sync(writer, "b\n", SAMPLE_TIME));
    CU_ASSERT_FALSE(feed_writer_sync(writer, unsynced, nullptr));
    assert_directory_content(directory,
                             "0000000001-2027-01-02T1200Z.jsonl=a\n0000000002-2027-01-02T1200Z.jsonl=b\n");
}

static size_t count_files_after_removal(const TransportFixture *fixture, int64_t older_than,
                                        const json_t *keep_from_position, bool dry_run) {
    g_autofree char *directory = feed_files_get_directory(fixture->config, fixture->dataset);
    CU_ASSERT(feed_files_remove_old(fixture->config, fixture->dataset, older_than, keep_from_position,
                                    dry_run, nullptr));
    AUTO_VECTOR(FeedFile) files = {};
    CU_ASSERT(feed_files_list(directory, &files, nullptr));
    return files.count;
}

TEST(retention_keeps_newest_required_and_unrelated_files) {
    g_auto(TransportFixture) fixture = transport_fixture_open_files("");
    g_autofree char *directory = feed_files_get_directory(fixture.config, fixture.dataset);
    g_autofree char *unrelated_path = g_build_filename(directory, "0000000001-notes.jsonl", nullptr);
    g_autoptr(FeedWriter) writer = feed_writer_new(directory);
    for (int i = 0; i < 4; i++)
        REQUIRE(append_and_sync(writer, "a\n", SAMPLE_TIME + i * MINUTE));
    REQUIRE(file_replace(unrelated_path, BYTES("mine"), nullptr));
    g_autoptr(json_t) second_file_position = file_position_to_json((FilePosition){2, 2});
    CU_ASSERT_EQUAL(count_files_after_removal(&fixture, clock_get_realtime() - HOUR, nullptr, false), 4);
    CU_ASSERT_EQUAL(count_files_after_removal(&fixture, INT64_MAX, nullptr, true), 4);
    CU_ASSERT_EQUAL(count_files_after_removal(&fixture, INT64_MAX, json_null(), false), 4);
    CU_ASSERT_EQUAL(count_files_after_removal(&fixture, INT64_MAX, second_file_position, false), 3);
    CU_ASSERT_EQUAL(count_files_after_removal(&fixture, INT64_MAX, nullptr, false), 1);
    assert_directory_content(directory, "0000000001-notes.jsonl=mine0000000004-2027-01-02T1203Z.jsonl=a\n");
}
