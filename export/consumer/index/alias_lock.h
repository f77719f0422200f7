/* The locks under DATA_DIR/index that allow one writer for each alias. A rollback holds the handover lock,
 * for which a writer that follows the feed stops and releases the alias. `cluster_url` has no credentials. */
#pragma once

#include "base/file_lock.h"
#include "export/consumer/index/request.h"

/* Fails with ERROR_BUSY after `timeout` microseconds. Succeeds with a null `*lock` if DATA_DIR is read-only.
 */
[[nodiscard]] bool alias_lock_acquire(const IndexRequest *request, const char *cluster_url, int64_t timeout,
                                      FileLock **lock, GError **error);

/* Waits for the handover lock. */
FileLock *alias_lock_acquire_handover(const IndexRequest *request, const char *cluster_url, GError **error);

bool alias_lock_is_handover_requested(const IndexRequest *request, const char *cluster_url);
