/* A host under `feed.failover: auto` while it does not publish. Its threads follow the topics, store the
 * publisher's checkpoints, run the sweeps that were requested here, and forward the pending keys.
 * Thread-safe. */
#pragma once

#include "export/feed/election/control_reader.h"

/* Requires a complete bootstrap of every dataset. Uses `reader` until standby_stop. */
typedef struct Standby Standby;
Standby *standby_start(FeedContext *feed, ControlReader *reader, CancelToken *cancel);
void standby_stop(Standby *standby);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Standby, standby_stop)

/* Applies candidacy_may_take_over. `server` is the one that this host reaches, or null if it has not looked.
 */
bool standby_may_take_over(Standby *standby, const Server *server);

/* Returns a copy of the error of the last read of the control topic, or null. The code is ERROR_POSITION_LOST
 * if `standby` must be replaced, after a bootstrap. */
GError *standby_get_error(Standby *standby);
