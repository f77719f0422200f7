/* A standby's side of key requests. Its pending keys, from resends, exports, sweeps and its own last term,
 * are sent to the publisher, and stay pending until that replies. So a takeover by either host loses none.
 * Owned by one thread. */
#pragma once

#include "export/feed/election/follower.h"
#include "export/feed/election/key_request.h"
#include "export/transport/kafka/control_topic.h"

typedef struct Forwarder Forwarder;
Forwarder *forwarder_new(FeedContext *feed);
void forwarder_free(Forwarder *forwarder);

/* Call for each record of the control topic. */
void forwarder_observe_record(Forwarder *forwarder, ControlRecord record);

/* Clears the keys that have a reply, once `follower` has read their messages. */
[[nodiscard]] bool forwarder_complete_requests(Forwarder *forwarder, Follower *follower, GError **error);

/* Sends pending keys to the publisher of `term_id`, also those that an earlier term did not answer. */
[[nodiscard]] bool forwarder_send_requests(Forwarder *forwarder, ControlSender *sender, const char *term_id,
                                           CancelToken *cancel, GError **error);
