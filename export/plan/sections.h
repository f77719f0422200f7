/* Splits a dataset's keys into approximate ranges at low cost, to parallelize work that precedes the plan. */
#pragma once

#include "export/document/bind/query.h"

typedef struct {
    ByteSet starts; /* the first key of each section; empty if there are no roots */
    Buffer max_key; /* maximum of the first key column, if the sections were split by value */
    bool is_counted;
    uint64_t root_count; /* valid if `is_counted` */
} Sections;

/* Whether the root table is indexed by the key and large enough for several sections. */
bool sections_can_split(const BoundDefinition *definition);

/* A `requested_count` of at least `min_count`, at which a section of `table` has up to about `max_row_count`
 * rows. That bounds a sweep's transaction, which reads one section. */
unsigned sections_compute_count(const Table *table, unsigned min_count, uint64_t max_row_count);

/* Replaces `sections` with about `requested_count` sections, or fewer if they would be small. `root_size` is
 * the mean document size in bytes, or 0 if unknown. */
[[nodiscard]] bool sections_find(Sections *sections, const BoundDefinition *definition,
                                 unsigned requested_count, double root_size, Connection *connection,
                                 GError **error);
void sections_clear(Sections *sections);

/* The last section has no upper bound. */
KeyRange sections_get_range(const Sections *sections, uint32_t section_index);

/* Adds to `keys` the first key in `range`, if it exists. */
[[nodiscard]] bool sections_find_first_key(const BoundDefinition *definition, Connection *connection,
                                           KeyRange range, ByteSet *keys, GError **error);
