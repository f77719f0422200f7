/* A lease on one partition, for storage without rename. It needs only consistent listings: each contender
 * writes its own file and then lists the others', so at least one of two sees the other. Ages are measured by
 * the server's clock. */
#pragma once

#include "export/consumer/push/job.h"

typedef struct PartitionLock PartitionLock;

/* Waits until the other holders of `date` have released it or their leases have expired. */
PartitionLock *partition_lock_acquire(const PushJob *job, const char *date, GError **error);

/* Call before each change to the partition. Renews the PartitionLock `context` when that is due, and fails
 * with ERROR_UNAVAILABLE if half of the lease has passed without a renewal. Thread-safe. */
[[nodiscard]] bool partition_lock_renew(void *context, Storage *storage, GError **error);

/* Releases the lock. If that fails, the lease expires. */
void partition_lock_free(PartitionLock *lock);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PartitionLock, partition_lock_free)
