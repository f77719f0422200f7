#include "export/feed/capture/poll_record.h"

#include "tests/unit.h"

TEST(poll_record_round_trips) {
    g_auto(PollRecord) record = {.watermark = 100};
    vector_append(&record.ranges, (PollRange){2, 70, 160});
    for (uint64_t hash = 9; hash > 0; hash -= 3)
        vector_append(&record.row_hashes, hash);
    g_auto(Buffer) stored = {};
    poll_record_serialize(&record, &stored);
    g_auto(PollRecord) parsed = poll_record_parse(buffer_get_bytes(&stored));
    CU_ASSERT(parsed.watermark == 100 && !parsed.has_implicit_ranges);
    CU_ASSERT(poll_record_has_row(&parsed, 9) && poll_record_has_row(&parsed, 3));
    CU_ASSERT(!poll_record_has_row(&parsed, 70));
    CU_ASSERT(poll_record_covers_value(&parsed, 2, 70) && poll_record_covers_value(&parsed, 2, 159));
    CU_ASSERT(!poll_record_covers_value(&parsed, 2, 69) && !poll_record_covers_value(&parsed, 2, 160));
    CU_ASSERT(!poll_record_covers_value(&parsed, 1, 70));
}

TEST(poll_record_of_release_0_2_0_covers_rows_unless_it_was_truncated) {
    g_auto(Buffer) stored = {};
    buffer_append(&stored, BYTES("\x64\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\0"));
    g_auto(PollRecord) complete = poll_record_parse(buffer_get_bytes(&stored));
    CU_ASSERT(complete.watermark == 100 && complete.has_implicit_ranges && poll_record_has_row(&complete, 7));
    for (size_t i = 1; i < 200'000; i++)
        buffer_append(&stored, BYTES("12345678"));
    g_auto(PollRecord) truncated = poll_record_parse(buffer_get_bytes(&stored));
    CU_ASSERT(truncated.watermark == 100 && !truncated.has_implicit_ranges);
}

TEST(empty_poll_record_covers_nothing) {
    g_auto(PollRecord) record = poll_record_parse((Bytes){});
    CU_ASSERT(!record.watermark && !record.has_implicit_ranges && !poll_record_has_row(&record, 0));
}
