/* The publisher's side of key requests: marks their keys, and replies once those are delivered. Owned by one
 * thread. */
#pragma once

#include "export/feed/election/key_request.h"

typedef struct RequestServer RequestServer;
RequestServer *request_server_new(FeedContext *feed);
void request_server_free(RequestServer *server);

/* Marks the keys of a CONTROL_REQUEST record. Ignores a record that key_request_parse rejects. */
[[nodiscard]] bool request_server_accept(RequestServer *server, ControlRecord record, GError **error);

/* Commits a reply for each request whose keys are delivered or have failed. */
[[nodiscard]] bool request_server_send_replies(RequestServer *server, FencedWriter *control_writer,
                                               CancelToken *cancel, GError **error);
