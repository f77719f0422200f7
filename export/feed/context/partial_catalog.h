/* Binds those of several datasets that can be bound now, and gives the reason for each of the others. */
#pragma once

#include "base/clock.h"
#include "base/vector.h"
#include "export/document/bind/catalog.h"
#include "export/feed/context/table_locks.h"

/* The total time for which a start waits for table locks, in microseconds. */
constexpr int64_t START_LOCK_TIMEOUT = SECOND;

typedef GError *ErrorPointer;

typedef struct {
    Catalog *catalog;            /* of the datasets without an error; may have none */
    VECTOR(ErrorPointer) errors; /* by index in the requested datasets; retryable for a lock, null if bound */
} PartialCatalog;

/* Binds `datasets` (DatasetConfig), and waits up to `lock_timeout` microseconds in total for locks. Fails
 * only if `connection` does. */
[[nodiscard]] bool partial_catalog_bind(PartialCatalog *result, const GPtrArray *datasets, TableLocks *locks,
                                        int64_t lock_timeout, Connection *connection, GError **error);

/* Fails with the first error if every dataset has one that needs an operator. The cause is then likely to be
 * the configured database or account. */
[[nodiscard]] bool partial_catalog_check_usable(const PartialCatalog *result, GError **error);

void partial_catalog_clear(PartialCatalog *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PartialCatalog, partial_catalog_clear)
