#pragma once

#include "base/sha256.h"

/* The manifest entry of one part file. */
typedef struct {
    char name[32];
    uint64_t document_count;
    uint64_t size, raw_size; /* in bytes, as stored and uncompressed */
    int64_t write_duration;  /* time to write the part file, in microseconds */
    Checksum sha256;
} PartSummary;
