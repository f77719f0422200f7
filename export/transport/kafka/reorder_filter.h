/* Detects a message that a newer one for its key has preceded in another partition. Adding partitions moves
 * keys, and a consumer reads partitions in no fixed order. Owned by one thread.
 *
 * If a key is in two partitions, one of them is not the one that its hash selects. So the filter stores no
 * key until it is given such a message, and the earlier messages are then read again. */
#pragma once

#include "base/byte_set.h"
#include "export/transport/message/message.h"
#include "export/transport/message/offset_tracker.h"

typedef struct {
    int64_t version;
    int partition;
} LatestMessage;

typedef struct {
    ByteSet keys;
    VECTOR(LatestMessage) messages; /* by key index */
    OffsetRanges ranges; /* by partition: the offsets that were passed while the filter was inactive */
} ReorderGeneration;

/* Initialize `partition_count` only. */
typedef struct {
    int partition_count; /* that the hash is reduced to; positive and constant */
    bool is_active;
    ReorderGeneration current, previous;
} ReorderFilter;

/* Call for each message while `is_active` is false. Returns false if the caller must instead pass the
 * messages of reorder_filter_get_skipped_range to reorder_filter_accept, and set `is_active`. */
bool reorder_filter_skip(ReorderFilter *filter, Bytes key, int partition, int64_t offset);

/* The offsets of `partition` that were skipped and are not yet discarded by a rotation; may be empty. */
OffsetRange reorder_filter_get_skipped_range(const ReorderFilter *filter, int partition);

/* Returns false if `message` is superseded, and otherwise records it. */
bool reorder_filter_accept(ReorderFilter *filter, const Message *message, int partition);

/* Discards the messages that were recorded before the previous call. The caller must have read every record
 * that the topic had at the time of that call. */
void reorder_filter_rotate(ReorderFilter *filter);

void reorder_filter_clear(ReorderFilter *filter);
