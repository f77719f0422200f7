/* If the root rows of one dataset (the producer) are the child rows of another (the consumer), the table is
 * read once: the producer forwards each row as it reads it. */
#pragma once

#include "export/document/bind/definition.h"
#include "export/document/build/spool.h"

typedef struct SharedScan SharedScan;

/* Returns null unless the roots of `producer` are exactly the rows of `node`, with all of its columns. */
SharedScan *shared_scan_new(Arena *arena, const BoundDefinition *producer, const Node *node);
const BoundDefinition *shared_scan_get_producer(const SharedScan *shared_scan);

/* Thread-safe. `root` is a root row of the producer. */
[[nodiscard]] bool shared_scan_add_row(const SharedScan *shared_scan, const Row *root, Spool *spool,
                                       GError **error);

/* The last key forwarded from a producer's range. A window or a range can be read more than once. */
typedef struct {
    bool started;
    Int128 key;
} ScanWatermark;

/* Advances `watermark` and returns true if the key of `root` is greater. */
bool scan_watermark_advance(ScanWatermark *watermark, const BoundDefinition *producer, const Row *root);
