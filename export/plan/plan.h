/* A dataset partitioned into shards: ascending key ranges, of which the first and last are unbounded. */
#pragma once

#include "base/jansson_util.h"
#include "base/vector.h"
#include "export/document/bind/query.h"

typedef struct {
    ByteSet bounds;         /* the first tuple of each shard except the first */
    VECTOR(double) weights; /* the estimated size of each shard in bytes */
    uint64_t root_count;

    /* Only a newly computed plan, not a loaded one, has `sample_keys`: ascending, about one window apart. */
    bool is_fresh;
    ByteSet sample_keys;
} Plan;

static inline size_t plan_get_shard_count(const Plan *plan) {
    return plan->weights.count;
}

static inline double plan_get_weight(const Plan *plan, size_t shard_index) {
    return plan->weights.items[shard_index];
}

double plan_get_total_weight(const Plan *plan);
KeyRange plan_get_range(const Plan *plan, size_t shard_index);
void plan_clear(Plan *plan);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plan, plan_clear)

json_t *plan_to_json(const Plan *plan);
bool plan_from_json(json_t *json, Plan *plan);
