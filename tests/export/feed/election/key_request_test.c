#include "export/feed/election/key_request.h"
#include "tests/unit.h"

static bool parse_request(Bytes payload, const FeedContext *feed, KeyRequest *request) {
    ControlRecord record;
    if (!control_record_parse(payload, &record))
        return false;
    g_autoptr(json_t) header = record.header;
    return key_request_parse(record, feed, request);
}

TEST(request_keeps_binary_keys_and_rejects_truncation) {
    FeedDataset dataset = {.config = &(DatasetConfig){.topic = "item"}};
    FeedContext feed = {.datasets = &dataset, .dataset_count = 1};
    KeyRequest sent = {.id = control_generate_id(), .dataset = &dataset, .lane = LANE_RESEND};
    byte_set_add(&sent.keys, BYTES(""));
    byte_set_add(&sent.keys, BYTES("\xff\n\0a"));
    g_auto(Buffer) payload = {};
    key_request_append(&payload, &sent, "term");

    KeyRequest received = {};
    REQUIRE(parse_request(buffer_get_bytes(&payload), &feed, &received));
    CU_ASSERT_STRING_EQUAL(received.id.text, sent.id.text);
    CU_ASSERT_EQUAL(received.lane, LANE_RESEND);
    REQUIRE(received.keys.count == 2);
    CU_ASSERT_TRUE(bytes_equal(byte_set_get(&received.keys, 1), BYTES("\xff\n\0a")));

    KeyRequest truncated = {};
    CU_ASSERT_FALSE(parse_request((Bytes){payload.data, payload.size - 1}, &feed, &truncated));
    byte_set_clear(&sent.keys);
    byte_set_clear(&received.keys);
    byte_set_clear(&truncated.keys);
}
