#include "export/feed/election/forwarder.h"

/* Of one lane of one dataset. Its next keys are selected once all of them are complete. */
constexpr size_t MAX_REQUEST_COUNT = 32;

typedef struct {
    KeyRequest request;
    VECTOR(int64_t) generations; /* by key index */
    size_t key_size;             /* the total, in bytes */
    int64_t restart_count;
    ControlId term_id; /* that it was sent to */
    int64_t send_time; /* monotonic */
    bool is_in_topic;
    json_t *reply;
    int64_t reply_time; /* monotonic */
} ForwardedRequest;

struct Forwarder {
    FeedContext *feed;
    GPtrArray *requests;
};

static void free_request(void *value) {
    ForwardedRequest *forwarded = value;
    byte_set_clear(&forwarded->request.keys);
    vector_clear(&forwarded->generations);
    json_decref(forwarded->reply);
    g_free(forwarded);
}

Forwarder *forwarder_new(FeedContext *feed) {
    Forwarder *forwarder = g_new(Forwarder, 1);
    *forwarder = (Forwarder){feed, g_ptr_array_new_with_free_func(free_request)};
    return forwarder;
}

void forwarder_free(Forwarder *forwarder) {
    g_ptr_array_unref(forwarder->requests);
    g_free(forwarder);
}

void forwarder_observe_record(Forwarder *forwarder, ControlRecord record) {
    const char *id = control_get_string(record.header, "id");
    for (guint i = 0; i < forwarder->requests->len; i++) {
        ForwardedRequest *forwarded = forwarder->requests->pdata[i];
        if (forwarded->reply || !g_str_equal(id, forwarded->request.id.text))
            continue;
        forwarded->is_in_topic = true;
        if (control_record_has_type(record, CONTROL_REPLY)) {
            forwarded->reply = json_incref(record.header);
            forwarded->reply_time = clock_get_monotonic();
        }
    }
}

static bool complete_request(FeedContext *feed, const ForwardedRequest *forwarded, GError **error) {
    const KeyRequest *request = &forwarded->request;
    g_autofree KeyResult *results = g_new(KeyResult, request->keys.count);
    for (uint32_t i = 0; i < request->keys.count; i++)
        results[i] = key_request_get_result(forwarded->reply, i);
    DeliveredBatch batch = {.scope = request->dataset->scope,
                            .lane = request->lane,
                            .restart_count = forwarded->restart_count,
                            .keys = &request->keys,
                            .generations = forwarded->generations.items,
                            .results = results,
                            .is_forwarded = true};
    if (!state_complete_batch(feed->state, &batch, error))
        return false;
    notifier_notify(&feed->batch_completed);
    return true;
}

bool forwarder_complete_requests(Forwarder *forwarder, Follower *follower, GError **error) {
    for (guint i = forwarder->requests->len; i > 0; i--) {
        const ForwardedRequest *forwarded = forwarder->requests->pdata[i - 1];
        /* The report of a resend is derived from the digests. */
        if (!forwarded->reply ||
            follower_get_read_time(follower, forwarded->request.dataset) < forwarded->reply_time)
            continue;
        if (!complete_request(forwarder->feed, forwarded, error))
            return false;
        g_ptr_array_remove_index(forwarder->requests, i - 1);
    }
    return true;
}

typedef struct {
    Forwarder *forwarder;
    const FeedDataset *dataset;
    Lane lane;
    int64_t restart_count;
    ForwardedRequest *current;
    size_t request_count;
} KeySelection;

static bool select_key(void *context, Bytes key, int64_t generation) {
    KeySelection *selection = context;
    ForwardedRequest *current = selection->current;
    if (!current || current->request.keys.count == MAX_REQUEST_KEY_COUNT ||
        current->key_size >= MAX_REQUEST_KEY_SIZE) {
        if (selection->request_count++ == MAX_REQUEST_COUNT)
            return false;
        current = selection->current = g_new(ForwardedRequest, 1);
        *current = (ForwardedRequest){.request = {.dataset = selection->dataset, .lane = selection->lane},
                                      .restart_count = selection->restart_count};
        g_ptr_array_add(selection->forwarder->requests, current);
    }
    byte_set_add(&current->request.keys, key);
    vector_append(&current->generations, generation);
    current->key_size += key.size;
    return true;
}

static bool has_request(const Forwarder *forwarder, const FeedDataset *dataset, Lane lane) {
    for (guint i = 0; i < forwarder->requests->len; i++) {
        const ForwardedRequest *forwarded = forwarder->requests->pdata[i];
        if (forwarded->request.dataset == dataset && forwarded->request.lane == lane)
            return true;
    }
    return false;
}

static void select_keys(void *context, const PendingView *view) {
    Forwarder *forwarder = context;
    for (size_t i = 0; i < forwarder->feed->dataset_count; i++) {
        const FeedDataset *dataset = &forwarder->feed->datasets[i];
        int64_t restart_count = pending_view_get_restart_count(view, dataset->scope);
        for (Lane lane = 0; lane < LANE_COUNT; lane++) {
            KeySelection selection = {
                .forwarder = forwarder, .dataset = dataset, .lane = lane, .restart_count = restart_count};
            if (!has_request(forwarder, dataset, lane))
                pending_view_visit_keys(view, dataset->scope, lane, (Bytes){}, select_key, &selection);
        }
    }
}

static bool needs_sending(const ForwardedRequest *forwarded, const char *term_id, int64_t timeout) {
    if (forwarded->reply)
        return false;
    return !g_str_equal(forwarded->term_id.text, term_id) ||
           (!forwarded->is_in_topic && clock_get_monotonic() - forwarded->send_time > timeout);
}

bool forwarder_send_requests(Forwarder *forwarder, ControlSender *sender, const char *term_id,
                             CancelToken *cancel, GError **error) {
    if (!state_read_pending(forwarder->feed->state, select_keys, forwarder, error))
        return false;
    for (guint i = 0; i < forwarder->requests->len; i++) {
        ForwardedRequest *forwarded = forwarder->requests->pdata[i];
        if (!needs_sending(forwarded, term_id, forwarder->feed->config->feed.failover_timeout))
            continue;
        forwarded->request.id = control_generate_id();
        g_auto(Buffer) payload = {};
        key_request_append(&payload, &forwarded->request, term_id);
        if (!control_sender_send(sender, buffer_get_bytes(&payload), cancel, error))
            return false;
        g_strlcpy(forwarded->term_id.text, term_id, sizeof forwarded->term_id.text);
        forwarded->send_time = clock_get_monotonic();
        forwarded->is_in_topic = false;
    }
    return true;
}
