#include "http/resend.h"

#include "export/document/value/raw_json.h"
#include "export/feed/resend.h"

/* Measured from arrival, so that the timeouts of requests queued during an outage do not add up. */
constexpr int64_t DELIVERY_TIMEOUT = 10 * SECOND;
constexpr int64_t DELIVERY_POLL_INTERVAL = 100 * MILLISECOND;
constexpr uint32_t MAX_ECHOED_KEY_COUNT = 20;

typedef struct {
    Request *request;
    const FeedDataset *dataset;
    KeyList list;
    bool has_key_list, selects_failed, echoes_keys;
} ResendRequest;

static bool parse_key_list(ResendRequest *resend, Bytes text, GError **error) {
    resend->has_key_list = true;
    return document_fetcher_parse_keys(resend->request->context->document_fetcher, resend->dataset->config,
                                       text, &resend->list, error);
}

static bool parse_form(ResendRequest *resend, Bytes form, GError **error) {
    const Bytes prefix = BYTES("ids=");
    while (form.size) {
        const char *end = memchr(form.data, '&', form.size);
        Bytes field = {form.data, end ? (size_t)(end - form.data) : form.size};
        form = bytes_skip(form, field.size + (end != nullptr));
        if (!field.size)
            continue;
        if (bytes_equal(field, BYTES("failed=1"))) {
            resend->selects_failed = true;
            continue;
        }
        if (bytes_equal(field, BYTES("echo=1"))) {
            resend->echoes_keys = true;
            continue;
        }
        if (field.size < prefix.size || memcmp(field.data, prefix.data, prefix.size) != 0)
            return fail_with_code(error, ERROR_USAGE,
                                  "unknown parameter `%.*s`; pass the keys as ids=1,2, or failed=1",
                                  BYTES_PRINTF_ARGS(field));
        g_auto(Buffer) list = {};
        request_decode(&list, bytes_skip(field, prefix.size), true);
        if (!parse_key_list(resend, buffer_get_bytes(&list), error))
            return false;
    }
    return true;
}

/* curl sends a form Content-Type with any body, so the format is detected from the prefix. */
static bool parse_body(ResendRequest *resend, GError **error) {
    Buffer *body = &resend->request->body;
    if (!body->size)
        return true;
    if (g_str_has_prefix(buffer_get_string(body), "ids="))
        return parse_form(resend, buffer_get_bytes(body), error);
    return parse_key_list(resend, buffer_get_bytes(body), error);
}

static bool wait_for_delivery(const Request *request, DeliveryBarrier barrier, bool *delivered,
                              GError **error) {
    *delivered = false;
    for (int64_t timeout = 0; !*delivered; timeout = DELIVERY_POLL_INTERVAL) {
        if (!publisher_wait_for_delivery(request->context->feed_context, nullptr, barrier, timeout, delivered,
                                         error))
            return false;
        if (clock_get_monotonic() > request->arrival_time + DELIVERY_TIMEOUT ||
            cancel_is_requested(service_get_cancel(request->service)) ||
            feed_supervisor_get_state(request->context->feed_supervisor) == FEED_PAUSED)
            break;
    }
    return true;
}

static bool select_keys(ResendRequest *resend, GError **error) {
    Request *request = resend->request;
    if (!parse_form(resend, bytes_from_string(request->query), error))
        return false;
    if (!parse_body(resend, error))
        return false;
    buffer_clear(&request->body);
    if (resend->selects_failed && resend->has_key_list)
        return fail_with_code(error, ERROR_USAGE,
                              "the request has both failed=1 and keys, expected only one");
    if (resend->selects_failed)
        return resend_list_failed_keys(request->context->feed_context, resend->dataset, LANE_COUNT,
                                       &resend->list.keys, error);
    if (!key_list_check(&resend->list, error))
        return false;
    if (!resend->list.keys.count)
        return fail_with_code(error, ERROR_USAGE, "no keys: pass them as ?ids=1,2 or in the body");
    return true;
}

static void append_queued_report(const KeyList *list, Buffer *report) {
    buffer_printf(report, "{\"queued\":%u", list->keys.count);
    if (list->skipped_heading) {
        buffer_append(report, BYTES(",\"skipped_heading\":"));
        raw_json_append_string(report, bytes_from_string(list->skipped_heading));
    }
    buffer_append_char(report, '}');
}

/* Adds the member "keys" to the JSON object in `report`. */
static void add_echoed_keys(const ByteSet *keys, Buffer *report) {
    report->size -= strlen("}");
    buffer_append(report, BYTES(",\"keys\":["));
    for (uint32_t i = 0; i < MIN(keys->count, MAX_ECHOED_KEY_COUNT); i++) {
        if (i)
            buffer_append_char(report, ',');
        raw_json_append_string(report, byte_set_get(keys, i));
    }
    buffer_append(report, BYTES("]}"));
}

static bool resend_and_respond(ResendRequest *resend, GError **error) {
    Request *request = resend->request;
    FeedContext *feed = request->context->feed_context;
    if (!select_keys(resend, error))
        return false;
    bool is_delivered = true;
    if (resend->list.keys.count) {
        DeliveryBarrier barrier;
        if (!resend_keys(feed, resend->dataset, &resend->list.keys, &barrier, error))
            return false;
        if (!wait_for_delivery(request, barrier, &is_delivered, error))
            return false;
    }
    g_auto(Buffer) report = {};
    uint64_t failure_count = 0;
    if (!is_delivered)
        append_queued_report(&resend->list, &report);
    else if (!resend_append_report(feed, resend->dataset, &resend->list, &report, &failure_count, error))
        return false;
    if (resend->echoes_keys)
        add_echoed_keys(&resend->list.keys, &report);
    buffer_append_char(&report, '\n');
    unsigned status = failure_count  ? MHD_HTTP_INTERNAL_SERVER_ERROR
                      : is_delivered ? MHD_HTTP_OK
                                     : MHD_HTTP_ACCEPTED;
    return respond_with_body(request, status, JSON_TYPE, &report);
}

bool resend_handle_request(Request *request, GError **error) {
    ResendRequest resend = {.request = request, .dataset = request_find_feed_dataset(request, error)};
    if (!resend.dataset)
        return false;
    if (request->context->config->feed.standby &&
        feed_supervisor_get_state(request->context->feed_supervisor) == FEED_STANDBY)
        return fail_with_code(
            error, ERROR_UNAVAILABLE,
            "this host is a standby and does not publish; use the active host, or promote this one "
            "with POST /feed/resume");
    bool succeeded = resend_and_respond(&resend, error);
    key_list_clear(&resend.list);
    return succeeded;
}
