#include "export/feed/election/request_server.h"

#include "export/feed/state/marks.h"

typedef struct {
    KeyRequest request;
    int64_t generation;
} AcceptedRequest;

struct RequestServer {
    FeedContext *feed;
    GPtrArray *requests; /* oldest first */
};

static void free_request(void *value) {
    AcceptedRequest *accepted = value;
    byte_set_clear(&accepted->request.keys);
    g_free(accepted);
}

RequestServer *request_server_new(FeedContext *feed) {
    RequestServer *server = g_new(RequestServer, 1);
    *server = (RequestServer){feed, g_ptr_array_new_with_free_func(free_request)};
    return server;
}

void request_server_free(RequestServer *server) {
    g_ptr_array_unref(server->requests);
    g_free(server);
}

bool request_server_accept(RequestServer *server, ControlRecord record, GError **error) {
    AcceptedRequest *accepted = g_new0(AcceptedRequest, 1);
    KeyRequest *request = &accepted->request;
    if (!key_request_parse(record, server->feed, request)) {
        free_request(accepted);
        return true;
    }
    /* LANE_CHANGE is for keys that were read from the pinned server. */
    if (request->lane == LANE_CHANGE)
        request->lane = LANE_SWEEP;
    if (!feed_mark_keys(server->feed, request->dataset, request->lane, &request->keys, &accepted->generation,
                        error)) {
        free_request(accepted);
        return false;
    }
    g_ptr_array_add(server->requests, accepted);
    return true;
}

static bool check_delivery(State *state, const AcceptedRequest *accepted, bool *is_delivered,
                           GError **error) {
    const KeyRequest *request = &accepted->request;
    Scope scope = request->dataset->scope;
    if (!state_check_delivery(state, scope, request->lane, accepted->generation, is_delivered, error))
        return false;
    /* A mark in LANE_SWEEP is merged into a pending change. */
    if (*is_delivered && request->lane == LANE_SWEEP)
        return state_check_delivery(state, scope, LANE_CHANGE, accepted->generation, is_delivered, error);
    return true;
}

bool request_server_send_replies(RequestServer *server, FencedWriter *control_writer, CancelToken *cancel,
                                 GError **error) {
    for (guint i = 0; i < server->requests->len;) {
        const AcceptedRequest *accepted = server->requests->pdata[i];
        bool is_delivered;
        if (!check_delivery(server->feed->state, accepted, &is_delivered, error))
            return false;
        if (!is_delivered) {
            i++;
            continue;
        }
        g_autoptr(json_t) reply = key_request_create_reply(&accepted->request, server->feed, error);
        if (!reply || !control_record_commit(control_writer, (ControlRecord){.header = reply}, cancel, error))
            return false;
        g_ptr_array_remove_index(server->requests, i);
    }
    return true;
}
