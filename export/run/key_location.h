/* Finds a key in a finished run by its digest file, without reading the parts. */
#pragma once

#include "export/document/value/digest.h"
#include "export/run/runs.h"

typedef struct {
    const PartSummary *part; /* in the run's manifest; null if the run has no document with the key */
    uint64_t line_number;    /* in the part, from 1 */
    Digest digest;
} KeyLocation;

[[nodiscard]] bool key_location_find(const Run *run, Bytes key, KeyLocation *location, GError **error);
