/* Batches of writes for the bulk API. */
#pragma once

#include <stdatomic.h>

#include "base/byte_set.h"
#include "base/vector.h"
#include "export/consumer/index/search_client.h"
#include "export/transport/message/message.h"

constexpr size_t BULK_SIZE = 4 * MIB;

/* The destination of batches, shared by the sender threads. */
typedef struct {
    const char *index;
    Rejections *rejections;
    IndexMonitor *monitor;
    _Atomic size_t
        size_limit; /* maximum request size in bytes; 0 until the cluster responds with status 413 */
} BulkSink;

typedef struct {
    size_t offset, size;  /* in `Bulk.lines` */
    size_t document_size; /* the document ends one byte before the item */
    int64_t version;
    bool is_delete;
    bool is_done; /* written, outdated or rejected */
} BulkItem;

/* Zero-initialized is empty. Owned by one thread at a time. */
typedef struct {
    Buffer lines;
    ByteSet keys;
    VECTOR(BulkItem) items; /* one per key, with the key's index in `keys` */
} Bulk;

/* Copies `message`. Only the newest version of a key is sent, so that a retry cannot reorder versions. */
void bulk_add(Bulk *bulk, const Message *message);

static inline bool bulk_is_full(const Bulk *bulk) {
    return bulk->lines.size >= BULK_SIZE;
}

/* Returns once each item is written, outdated, or listed as rejected. Empties `bulk`, also on failure. */
[[nodiscard]] bool bulk_send(Bulk *bulk, SearchClient *client, BulkSink *sink, GError **error);

void bulk_clear(Bulk *bulk);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Bulk, bulk_clear)
