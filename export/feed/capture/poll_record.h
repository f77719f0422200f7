/* The ranges and rows that one poll of a dataset read, stored for the next poll. Times are in seconds. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

/* Every row of a node with an `updated_column` value in [start, end) was read. Values count from 1970-01-01
 * 00:00:00 in the column's own time zone. */
typedef struct {
    int64_t node_index, start, end;
} PollRange;

typedef struct {
    int64_t watermark; /* the server's Unix time at the start of the poll; 0 if there was no poll */
    VECTOR(PollRange) ranges;
    VECTOR(uint64_t) row_hashes;
    /* Written by 0.2.0, which stored no ranges: it read every row that was recent in the server's time zone.
     */
    bool has_implicit_ranges;
} PollRecord;

/* `stored` may be empty. */
PollRecord poll_record_parse(Bytes stored);
void poll_record_serialize(const PollRecord *record, Buffer *stored);

/* Both require a record from poll_record_parse. */
bool poll_record_has_row(const PollRecord *record, uint64_t row_hash);
bool poll_record_covers_value(const PollRecord *record, size_t node_index, int64_t value);

void poll_record_clear(PollRecord *record);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PollRecord, poll_record_clear)
