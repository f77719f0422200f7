/* Parquet's hybrid of run-length encoding and bit packing, for levels and dictionary indexes. */
#pragma once

#include "base/buffer.h"

/* Appends `values`, each of which fits in `bit_width` bits, from 1 to 32. */
void rle_append(Buffer *output, const uint32_t *values, size_t value_count, unsigned bit_width);
