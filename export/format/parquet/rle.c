#include "export/format/parquet/rle.h"

#include "export/format/parquet/thrift.h"

/* Bit-packed values come in groups of this many. */
constexpr size_t GROUP_SIZE = 8;
/* A run costs about three bytes, with the header of the bit-packed values after it. */
constexpr size_t MIN_RUN_BIT_COUNT = 32;

/* Pads the last group with zeros. */
static void append_bit_packed(Buffer *output, const uint32_t *values, size_t value_count,
                              unsigned bit_width) {
    if (!value_count)
        return;
    size_t group_count = (value_count + GROUP_SIZE - 1) / GROUP_SIZE, size = group_count * bit_width;
    thrift_append_varint(output, group_count << 1 | 1);
    char *cursor = buffer_reserve(output, size + sizeof(uint32_t)), *end = cursor + size;
    uint64_t bits = 0;
    unsigned bit_count = 0;
    for (size_t i = 0; i < value_count; i++) {
        bits |= (uint64_t)values[i] << bit_count;
        bit_count += bit_width;
        if (bit_count >= 32) {
            cursor = mempcpy(cursor, &(uint32_t){GUINT32_TO_LE((uint32_t)bits)}, sizeof(uint32_t));
            bits >>= 32;
            bit_count -= 32;
        }
    }
    for (; cursor < end; bits >>= 8)
        *cursor++ = (char)bits;
    output->size += size;
}

static void append_run(Buffer *output, uint32_t value, size_t run_length, unsigned bit_width) {
    thrift_append_varint(output, run_length << 1);
    for (unsigned shift = 0; shift < bit_width; shift += 8)
        buffer_append_char(output, (char)(value >> shift));
}

void rle_append(Buffer *output, const uint32_t *values, size_t value_count, unsigned bit_width) {
    size_t min_run_length = MAX(GROUP_SIZE, MIN_RUN_BIT_COUNT / bit_width), packed_start = 0;
    /* Only the last group may be padded, so a run starts at a group boundary. */
    for (size_t index = 0; index < value_count;) {
        size_t run_end = index + 1;
        while (run_end < value_count && values[run_end] == values[index])
            run_end++;
        if (run_end - index < min_run_length) {
            index += GROUP_SIZE;
            continue;
        }
        append_bit_packed(output, values + packed_start, index - packed_start, bit_width);
        append_run(output, values[index], run_end - index, bit_width);
        index = packed_start = run_end;
    }
    append_bit_packed(output, values + packed_start, value_count - packed_start, bit_width);
}
