#include "export/feed/election/key_request.h"

#include "export/feed/state/reports.h"

constexpr size_t MAX_REASON_SIZE = 140; /* JSON can need six bytes for one */

void key_request_append(Buffer *payload, const KeyRequest *request, const char *term_id) {
    g_auto(Buffer) body = {};
    for (uint32_t i = 0; i < request->keys.count; i++) {
        Bytes key = byte_set_get(&request->keys, i);
        uint32_t size = GUINT32_TO_BE((uint32_t)key.size);
        buffer_append(&body, (Bytes){(const char *)&size, sizeof size});
        buffer_append(&body, key);
    }
    g_autoptr(json_t) header =
        control_header_new(CONTROL_REQUEST, "{ss ss ss si}", "id", request->id.text, "term", term_id, "topic",
                           request->dataset->config->topic, "lane", (int)request->lane);
    control_record_append(payload, (ControlRecord){header, buffer_get_bytes(&body)});
}

static bool parse_keys(Bytes body, ByteSet *keys) {
    while (body.size) {
        uint32_t size;
        if (body.size < sizeof size || keys->count == MAX_REQUEST_KEY_COUNT)
            return false;
        memcpy(&size, body.data, sizeof size);
        size = GUINT32_FROM_BE(size);
        body = bytes_skip(body, sizeof size);
        if (body.size < size)
            return false;
        byte_set_add(keys, (Bytes){body.data, size});
        body = bytes_skip(body, size);
    }
    return keys->count > 0;
}

bool key_request_parse(ControlRecord record, const FeedContext *feed, KeyRequest *request) {
    for (size_t i = 0; i < feed->dataset_count; i++)
        if (g_str_equal(feed->datasets[i].config->topic, control_get_string(record.header, "topic")))
            request->dataset = &feed->datasets[i];
    int64_t lane = control_get_integer(record.header, "lane");
    const char *id = control_get_string(record.header, "id");
    if (!request->dataset || lane < 0 || lane >= LANE_COUNT || strlen(id) >= sizeof request->id.text)
        return false;
    request->lane = (Lane)lane;
    g_strlcpy(request->id.text, id, sizeof request->id.text);
    return parse_keys(record.body, &request->keys);
}

/* True is a document, false a delete, and a string the reason of a failure. */
static void append_result(void *results, Bytes, KeyStatus status, const char *reason) {
    g_autofree char *short_reason = g_strndup(reason, MAX_REASON_SIZE);
    json_array_append_new(results,
                          reason ? jansson_new_string(short_reason) : json_boolean(status == KEY_SENT));
}

json_t *key_request_create_reply(const KeyRequest *request, FeedContext *feed, GError **error) {
    g_autoptr(json_t) results = json_array();
    if (!state_visit_key_statuses(feed->state, request->dataset->scope, &request->keys, 0,
                                  request->keys.count, append_result, results, error))
        return nullptr;
    return control_header_new(CONTROL_REPLY, "{ss sO}", "id", request->id.text, "results", results);
}

KeyResult key_request_get_result(const json_t *reply, uint32_t key_index) {
    const json_t *result = json_array_get(json_object_get(reply, "results"), key_index);
    if (json_is_boolean(result))
        return (KeyResult){.status = json_is_true(result) ? KEY_SENT : KEY_DELETED};
    const char *reason = json_string_value(result);
    return (KeyResult){.status = KEY_FAILED,
                       .reason = reason ? reason : "the publisher's reply omits this key"};
}
