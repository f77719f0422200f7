/* The feed's durable state, which several threads and processes share.
 *
 * Each state_* function that takes a GError, here and in the other public headers of this directory, is one
 * transaction: durable if it returns true, and rolled back otherwise. All are thread-safe. Their callbacks
 * run inside the transaction, so they must be short and must not call a state_* function. Times are
 * microseconds since the Unix epoch. */
#pragma once

#include "base/buffer.h"
#include "base/byte_set.h"
#include "base/error.h"
#include "export/transport/message/message.h"

typedef struct State State;

/* The ID of a dataset or a dictionary. */
typedef int64_t Scope;

/* Lanes are served round-robin, so a large sweep or resend delays no ordinary change. The values are stored.
 */
typedef enum { LANE_CHANGE = 0, LANE_RESEND = 1, LANE_BULK_RESEND = 2, LANE_SWEEP = 3, LANE_COUNT } Lane;

/* A document of at least this many bytes is published by a separate worker, and less often. */
constexpr size_t HEAVY_DOCUMENT_SIZE = MIB;

/* Totals since the state was created: marked = merged + sent + deleted + failed + pending. */
typedef struct {
    int64_t marked, merged, sent, deleted, failed, pending;
} FeedCounts;

/* A key that could not be built or delivered. It blocks no other key, and is retried with back-off. */
typedef struct {
    Bytes key;
    Lane lane;
    const char *reason;
    int64_t attempt_count, retry_at;
} FailedKey;

typedef struct {
    int64_t version;
    Cause cause;
} MessageStamp;

/* A key whose last document was heavy or was sent as a ref. */
typedef struct {
    Bytes key;
    uint32_t size;
    const char *ref; /* the ref's checksum; null if the document was sent inline */
} LargeDocument;

/* Returns false to stop the iteration. */
typedef bool (*PendingVisitor)(void *context, Bytes key, int64_t generation);
typedef void (*LargeDocumentVisitor)(void *context, const LargeDocument *document);

/* Migrates a file of an older format, and replaces a corrupt file with an empty one. Fails with
 * ERROR_TOO_NEW, without modifying the file, if its format is newer. */
State *state_open(const char *path, GError **error);
void state_close(State *state);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(State, state_close)

/* Permanently true once corruption is detected, or the file is replaced or removed. Every transaction then
 * fails with ERROR_CORRUPT, so nothing derived from the old file reaches the new one. Stop all users of
 * `state`, and open another. Acquires no lock. */
bool state_is_lost(State *state);
