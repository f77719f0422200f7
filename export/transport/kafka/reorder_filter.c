#include "export/transport/kafka/reorder_filter.h"

#include <librdkafka/rdkafka.h>

static OffsetRange merge_ranges(OffsetRange first, OffsetRange second) {
    if (first.start == first.end || second.start == second.end)
        return first.start == first.end ? second : first;
    return (OffsetRange){MIN(first.start, second.start), MAX(first.end, second.end)};
}

bool reorder_filter_skip(ReorderFilter *filter, Bytes key, int partition, int64_t offset) {
    if (partition != rd_kafka_msg_partitioner_murmur2(nullptr, key.data, key.size, filter->partition_count,
                                                      nullptr, nullptr))
        return false;
    OffsetRanges *ranges = &filter->current.ranges;
    while (ranges->count <= (size_t)partition)
        vector_append(ranges, (OffsetRange){});
    ranges->items[partition] = merge_ranges(ranges->items[partition], (OffsetRange){offset, offset + 1});
    return true;
}

static OffsetRange get_range(const ReorderGeneration *generation, int partition) {
    return (size_t)partition < generation->ranges.count ? generation->ranges.items[partition]
                                                        : (OffsetRange){};
}

OffsetRange reorder_filter_get_skipped_range(const ReorderFilter *filter, int partition) {
    return merge_ranges(get_range(&filter->previous, partition), get_range(&filter->current, partition));
}

static const LatestMessage *find_message(const ReorderGeneration *generation, Bytes key) {
    uint32_t index = byte_set_find(&generation->keys, key);
    return index == BYTE_SET_ABSENT ? nullptr : &generation->messages.items[index];
}

bool reorder_filter_accept(ReorderFilter *filter, const Message *message, int partition) {
    ReorderGeneration *current = &filter->current;
    LatestMessage candidate = {message->version, partition};
    uint32_t index = byte_set_add(&current->keys, message->key);
    if (index == current->messages.count) {
        const LatestMessage *earlier = find_message(&filter->previous, message->key);
        vector_append(&current->messages, earlier ? *earlier : candidate);
    }
    LatestMessage *latest = &current->messages.items[index];
    if (latest->partition != partition && latest->version > message->version)
        return false;
    *latest = candidate;
    return true;
}

static void clear_generation(ReorderGeneration *generation) {
    byte_set_clear(&generation->keys);
    vector_clear(&generation->messages);
    vector_clear(&generation->ranges);
}

void reorder_filter_rotate(ReorderFilter *filter) {
    clear_generation(&filter->previous);
    filter->previous = filter->current;
    filter->current = (ReorderGeneration){};
}

void reorder_filter_clear(ReorderFilter *filter) {
    clear_generation(&filter->previous);
    clear_generation(&filter->current);
}
