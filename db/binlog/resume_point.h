#pragma once

#include "db/position.h"

/* A position to resume from; never between a table map and its rows. The anchor is the event that ends at
 * `position`. Its hash detects a log that has since been reset or truncated. */
typedef struct {
    LogPosition position;
    uint64_t anchor_offset; /* 0 if there is none */
    uint64_t anchor_hash;
} ResumePoint;
