/* The minimum and maximum of a column chunk, by which readers skip row groups. */
#pragma once

#include "export/format/parquet/layout.h"

/* Longer strings are truncated, so that the footer stays small. */
constexpr size_t MAX_BOUND_SIZE = 64;

typedef struct {
    char data[MAX_BOUND_SIZE];
    size_t size;
    bool is_truncated;
} ParquetBound;

/* Zero-initialized statistics have no values. */
typedef struct {
    bool has_bounds;
    ParquetBound min, max;
} ParquetStatistics;

/* `values` of the leaf `field` are in the PLAIN encoding, but with a byte for each boolean. */
void parquet_statistics_add(ParquetStatistics *statistics, const ParquetField *field, Bytes values);

/* Turns the extremes into bounds that are valid in a file. Call once, after the last value. */
void parquet_statistics_finish(ParquetStatistics *statistics, const ParquetField *field);
