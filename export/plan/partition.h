#pragma once

#include <stddef.h>

/* Partitions `weights` into exactly `group_count` (at most `item_count`) contiguous groups, as evenly as
 * possible. An item above the mean group weight gets its own group. `starts` receives each group's first
 * index. */
void partition_weights(const double *weights, size_t item_count, size_t group_count, size_t *starts);
