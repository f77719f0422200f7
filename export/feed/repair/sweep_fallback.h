/* Scans a key range in small batches after the server rejects its query, which happens when an SQL
 * expression of the definition fails on a row. Such a row must not prevent a sweep from detecting other
 * changes. */
#pragma once

#include "export/feed/state/digest_diff.h"
#include "export/scan/scan.h"

/* A key whose document cannot be built is added to `diff` with hash 0, so that the publisher reports it. */
[[nodiscard]] bool sweep_fallback_scan_range(Scan *scan, const BoundDefinition *definition, KeyRange range,
                                             DigestDiff *diff, GError **error);
