/* The exclusive right to publish the topics: a GET_LOCK on the source for each, held by a
 * connection of its own. The server releases the locks of a connection that exceeds the idle timeout, so a
 * thread renews the lease. Thread-safe. */
#pragma once

#include "db/replica.h"
#include "export/feed/context/context.h"

typedef struct Lease Lease;

/* Acquires the lease on the pinned server. Fails with ERROR_BUSY if another host holds the lease. */
Lease *lease_acquire(FeedContext *feed, CancelToken *cancel, GError **error);
void lease_release(Lease *lease);

/* Queries the server. Also fails if the server has changed its role. Once this fails, the lease is lost
 * permanently. */
[[nodiscard]] bool lease_check(Lease *lease, GError **error);

/* Fails if a renewal or a lease_check has failed. Does not block. */
[[nodiscard]] bool lease_check_last_renewal(Lease *lease, GError **error);

/* As replica_update_status. This is the one connection that every mode keeps open. */
bool lease_update_replica_status(Lease *lease, ReplicaStatus *replica);
