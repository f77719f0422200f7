/* Compares and combines the positions of one Kafka topic by their offsets. A partition that a position lacks
 * has the offset 0. */
#pragma once

#include "base/jansson_util.h"

/* Returns null if `text` is empty or malformed. The caller owns the result. */
json_t *topic_position_parse(const Buffer *text);

size_t topic_position_count_partitions(const json_t *position);
int64_t topic_position_get_offset(const json_t *position, size_t partition);

/* Whether `position` is after `other` in any partition. Either may be null. */
bool topic_position_exceeds(const json_t *position, const json_t *other);

/* Returns the later offset of each partition if `keeps_later`, and otherwise the earlier one. An argument
 * that is null is ignored. The result has only offsets, and the caller owns it. */
json_t *topic_position_merge(const json_t *first, const json_t *second, bool keeps_later);
