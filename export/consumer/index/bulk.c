#include "export/consumer/index/bulk.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "export/document/value/raw_json.h"

constexpr size_t MAX_ID_SIZE = 512;
constexpr size_t MIN_RETRY_SIZE = 256 * KIB;

typedef struct {
    Bulk *bulk;
    SearchClient *client;
    BulkSink *sink;
    size_t size_limit;
    uint32_t first_index, end_index; /* the current request has the items of this range that are not done */
    uint32_t item_count;             /* in the current request */
    Buffer body_copy;
} BulkSender;

void bulk_add(Bulk *bulk, const Message *message) {
    uint32_t item_index = byte_set_add(&bulk->keys, message->key);
    if (item_index == bulk->items.count)
        vector_append(&bulk->items, (BulkItem){.version = -1});
    BulkItem *item = &bulk->items.items[item_index];
    if (item->version >= message->version)
        return;
    Buffer *lines = &bulk->lines;
    *item = (BulkItem){.offset = lines->size,
                       .document_size = message->document.size,
                       .version = message->version,
                       .is_delete = !message->document.data};
    buffer_append(lines, item->is_delete ? BYTES("{\"delete\":{\"_id\":") : BYTES("{\"index\":{\"_id\":"));
    raw_json_append_string(lines, message->key);
    buffer_printf(lines, ",\"version\":%" PRId64 ",\"version_type\":\"external\"}}\n", message->version);
    if (!item->is_delete) {
        buffer_append(lines, message->document);
        buffer_append_char(lines, '\n');
    }
    item->size = lines->size - item->offset;
}

void bulk_clear(Bulk *bulk) {
    buffer_clear(&bulk->lines);
    byte_set_clear(&bulk->keys);
    vector_clear(&bulk->items);
}

static BulkItem *get_item(const BulkSender *sender, uint32_t item_index) {
    return &sender->bulk->items.items[item_index];
}

static void reject_item(BulkSender *sender, uint32_t item_index, const char *reason) {
    BulkItem *item = get_item(sender, item_index);
    Message message = {.key = byte_set_get(&sender->bulk->keys, item_index), .version = item->version};
    const char *document_end = sender->bulk->lines.data + item->offset + item->size - 1;
    if (!item->is_delete)
        message.document = (Bytes){document_end - item->document_size, item->document_size};
    if (rejections_add(sender->sink->rejections, &message, reason))
        log_error("%s rejected key `%.*s`: %s", sender->sink->index, (int)MIN(message.key.size, MAX_ID_SIZE),
                  message.key.data, reason);
    item->is_done = true;
}

static void accept_item(BulkSender *sender, uint32_t item_index) {
    BulkItem *item = get_item(sender, item_index);
    rejections_remove(sender->sink->rejections, byte_set_get(&sender->bulk->keys, item_index), item->version);
    item->is_done = true;
    sender->sink->monitor->written_count++;
}

/* A key of invalid length would make the cluster reject the entire bulk request. */
static void reject_invalid_keys(BulkSender *sender) {
    for (uint32_t item_index = 0; item_index < sender->bulk->keys.count; item_index++) {
        size_t size = byte_set_get(&sender->bulk->keys, item_index).size;
        if (size > 0 && size <= MAX_ID_SIZE)
            continue;
        if (get_item(sender, item_index)->is_delete) {
            accept_item(sender, item_index);
            continue;
        }
        g_autofree char *reason =
            g_strdup_printf("an _id must be 1 to %zu bytes long, but the key has %zu", MAX_ID_SIZE, size);
        reject_item(sender, item_index, reason);
    }
}

/* The body of the next request, or empty if all items are done. The body is a copy only if its items are not
 * contiguous. */
static Bytes build_next_body(BulkSender *sender) {
    const Bulk *bulk = sender->bulk;
    while (sender->first_index < bulk->keys.count && get_item(sender, sender->first_index)->is_done)
        sender->first_index++;
    size_t shared_limit = sender->sink->size_limit;
    size_t limit = MIN(sender->size_limit, shared_limit ? shared_limit : SIZE_MAX);
    Bytes body = {};
    sender->item_count = 0;
    sender->body_copy.size = 0;
    for (sender->end_index = sender->first_index; sender->end_index < bulk->keys.count; sender->end_index++) {
        const BulkItem *item = get_item(sender, sender->end_index);
        Bytes lines = {bulk->lines.data + item->offset, item->size};
        if (item->is_done)
            continue;
        if (sender->item_count && body.size + lines.size > limit)
            break;
        sender->item_count++;
        if (sender->item_count == 1) {
            body = lines;
        } else if (!sender->body_copy.size && body.data + body.size == lines.data) {
            body.size += lines.size;
        } else {
            if (!sender->body_copy.size)
                buffer_append(&sender->body_copy, body);
            buffer_append(&sender->body_copy, lines);
            body = buffer_get_bytes(&sender->body_copy);
        }
    }
    return body;
}

static bool is_document_error(long status, const json_t *error_json) {
    return (status == 400 || status == 413) && !search_error_has_type(error_json, "index_closed_exception");
}

/* If the item's status is retryable, leaves it pending and sets `*retryable_error`. */
static bool handle_item_result(BulkSender *sender, uint32_t item_index, json_t *result,
                               GError **retryable_error, GError **error) {
    const json_t *action_result = json_object_iter_value(json_object_iter(result));
    const json_t *error_json = json_object_get(action_result, "error");
    long status = (long)json_integer_value(json_object_get(action_result, "status"));
    if (!error_json || status == 409) { /* 409: the index has this version or a newer one */
        accept_item(sender, item_index);
        return true;
    }
    g_autofree char *reason = search_format_error(error_json);
    if (is_document_error(status, error_json))
        reject_item(sender, item_index, reason);
    else if (!search_status_is_retryable(status))
        return fail_with_code(error, ERROR_FAILED, "cannot write to %s: status %ld: %s", sender->sink->index,
                              status, reason);
    else if (!*retryable_error)
        error_set(retryable_error, ERROR_UNAVAILABLE, "some documents failed with status %ld: %s", status,
                  reason);
    return true;
}

static bool read_results(BulkSender *sender, Bytes response, GError **error) {
    Bytes success_prefix = BYTES("{\"errors\":false");
    bool is_success = response.size > success_prefix.size &&
                      memcmp(response.data, success_prefix.data, success_prefix.size) == 0;
    g_autoptr(json_t) json =
        is_success ? nullptr : json_loadb(response.data, response.size, JSON_ALLOW_NUL, nullptr);
    const json_t *results = json_object_get(json, "items");
    if (!is_success && json_array_size(results) != sender->item_count)
        return fail_with_code(error, ERROR_FAILED, "the bulk response of %s has %zu items, expected %u",
                              search_get_url(sender->client), json_array_size(results), sender->item_count);
    g_autoptr(GError) retryable_error = nullptr;
    for (uint32_t item_index = sender->first_index, result_index = 0; item_index < sender->end_index;
         item_index++) {
        if (get_item(sender, item_index)->is_done)
            continue;
        if (!handle_item_result(sender, item_index, json_array_get(results, result_index), &retryable_error,
                                error))
            return false;
        result_index++;
    }
    if (retryable_error)
        return fail_with_cause(error, &retryable_error);
    return true;
}

static bool send_body(BulkSender *sender, Bytes body, GError **error) {
    g_autofree char *path = g_strdup_printf("/%s/_bulk?filter_path=error,errors,items.*.status,items.*.error",
                                            sender->sink->index);
    SearchResponse response = {};
    if (!search_send_once(sender->client, "POST", path, "application/x-ndjson", body, &response, error)) {
        /* A node with little memory responds with 429 to every retry of a large request. */
        if (response.status == 429)
            sender->size_limit = MAX(body.size / 2, MIN_RETRY_SIZE);
        return false;
    }
    if (response.status == 200)
        return read_results(sender, response.body, error);
    if (response.status != 413)
        return search_fail(sender->client, response, error);
    if (sender->item_count == 1)
        reject_item(sender, sender->first_index,
                    "the document is larger than the cluster accepts (status 413)");
    else
        sender->sink->size_limit = sender->size_limit = body.size / 2;
    return true;
}

static bool send_items(BulkSender *sender, GError **error) {
    SearchRetry retry = {};
    for (Bytes body = build_next_body(sender); body.size; body = build_next_body(sender)) {
        g_autoptr(GError) request_error = nullptr;
        uint32_t done_count = sender->item_count;
        if (send_body(sender, body, &request_error)) {
            retry = (SearchRetry){};
            continue;
        }
        /* Partial progress restarts the retry timeout: the cluster is slow, not unavailable. */
        for (uint32_t item_index = sender->first_index; item_index < sender->end_index; item_index++)
            done_count -= !get_item(sender, item_index)->is_done;
        if (done_count)
            retry.first_failure_time = clock_get_monotonic();
        if (!search_wait_to_retry(sender->client, &retry, &request_error, error))
            return false;
    }
    return true;
}

bool bulk_send(Bulk *bulk, SearchClient *client, BulkSink *sink, GError **error) {
    BulkSender sender = {.bulk = bulk, .client = client, .sink = sink, .size_limit = SIZE_MAX};
    reject_invalid_keys(&sender);
    bool succeeded = send_items(&sender, error);
    buffer_clear(&sender.body_copy);
    buffer_reset(&bulk->lines, 4 * BULK_SIZE);
    byte_set_reset(&bulk->keys);
    bulk->items.count = 0;
    return succeeded;
}
