/* The stored format is a sequence of little-endian 64-bit words: the watermark, RANGES_MARKER, the range
 * count, the ranges, and the row hashes. The 0.2.0 format has only the watermark and the row hashes. */
#include "export/feed/capture/poll_record.h"

#include <stdlib.h>

constexpr uint64_t RANGES_MARKER = 0x7365'676E'6172'0001;

/* 0.2.0 dropped the hashes beyond this count. */
constexpr size_t MAX_IMPLICIT_RANGE_ROW_COUNT = 200'000;

/* Returns 0 at the end of `*stored`. */
static uint64_t read_word(Bytes *stored) {
    uint64_t word = 0;
    if (stored->size < sizeof word)
        return 0;
    memcpy(&word, stored->data, sizeof word);
    *stored = bytes_skip(*stored, sizeof word);
    return GUINT64_FROM_LE(word);
}

static void append_word(Buffer *stored, uint64_t word) {
    word = GUINT64_TO_LE(word);
    buffer_append(stored, (Bytes){(const char *)&word, sizeof word});
}

static int compare_hashes(const void *left, const void *right) {
    uint64_t left_hash = *(const uint64_t *)left, right_hash = *(const uint64_t *)right;
    return (left_hash > right_hash) - (left_hash < right_hash);
}

static void read_ranges(Bytes *stored, PollRecord *record) {
    uint64_t range_count = read_word(stored);
    for (uint64_t i = 0; i < range_count && stored->size >= 3 * sizeof(uint64_t); i++) {
        PollRange range = {.node_index = (int64_t)read_word(stored)};
        range.start = (int64_t)read_word(stored);
        range.end = (int64_t)read_word(stored);
        vector_append(&record->ranges, range);
    }
}

PollRecord poll_record_parse(Bytes stored) {
    PollRecord record = {.watermark = (int64_t)(read_word(&stored) & INT64_MAX)};
    Bytes after_marker = stored;
    bool has_ranges = read_word(&after_marker) == RANGES_MARKER;
    if (has_ranges) {
        stored = after_marker;
        read_ranges(&stored, &record);
    }
    vector_reserve(&record.row_hashes, stored.size / sizeof(uint64_t));
    while (stored.size >= sizeof(uint64_t))
        vector_append(&record.row_hashes, read_word(&stored));
    qsort(record.row_hashes.items, record.row_hashes.count, sizeof(uint64_t), compare_hashes);
    record.has_implicit_ranges =
        record.watermark && !has_ranges && record.row_hashes.count < MAX_IMPLICIT_RANGE_ROW_COUNT;
    return record;
}

void poll_record_serialize(const PollRecord *record, Buffer *stored) {
    append_word(stored, (uint64_t)record->watermark);
    append_word(stored, RANGES_MARKER);
    append_word(stored, record->ranges.count);
    for (size_t i = 0; i < record->ranges.count; i++) {
        const PollRange *range = &record->ranges.items[i];
        append_word(stored, (uint64_t)range->node_index);
        append_word(stored, (uint64_t)range->start);
        append_word(stored, (uint64_t)range->end);
    }
    for (size_t i = 0; i < record->row_hashes.count; i++)
        append_word(stored, record->row_hashes.items[i]);
}

bool poll_record_has_row(const PollRecord *record, uint64_t row_hash) {
    return bsearch(&row_hash, record->row_hashes.items, record->row_hashes.count, sizeof row_hash,
                   compare_hashes) != nullptr;
}

bool poll_record_covers_value(const PollRecord *record, size_t node_index, int64_t value) {
    for (size_t i = 0; i < record->ranges.count; i++) {
        const PollRange *range = &record->ranges.items[i];
        if (range->node_index == (int64_t)node_index && value >= range->start && value < range->end)
            return true;
    }
    return false;
}

void poll_record_clear(PollRecord *record) {
    vector_clear(&record->ranges);
    vector_clear(&record->row_hashes);
}
