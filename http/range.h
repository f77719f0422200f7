#pragma once

#include <stdint.h>

typedef enum { RANGE_FULL, RANGE_PARTIAL, RANGE_UNSATISFIABLE } RangeKind;

typedef struct {
    RangeKind kind;
    uint64_t offset, length;
} ByteRange;

/* Evaluates a Range `header`, which may be null, for a file of `size` bytes. A malformed header or multiple
 * ranges result in RANGE_FULL, as HTTP allows. */
ByteRange range_parse(const char *header, uint64_t size);
