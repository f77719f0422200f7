#include "export/plan/plan.h"

double plan_get_total_weight(const Plan *plan) {
    double total = 0;
    for (size_t shard_index = 0; shard_index < plan_get_shard_count(plan); shard_index++)
        total += plan_get_weight(plan, shard_index);
    return total;
}

KeyRange plan_get_range(const Plan *plan, size_t shard_index) {
    KeyRange range = {};
    if (shard_index > 0)
        range.low = byte_set_get(&plan->bounds, (uint32_t)shard_index - 1);
    if (shard_index < plan->bounds.count)
        range.high = byte_set_get(&plan->bounds, (uint32_t)shard_index);
    return range;
}

void plan_clear(Plan *plan) {
    byte_set_clear(&plan->bounds);
    byte_set_clear(&plan->sample_keys);
    vector_clear(&plan->weights);
}

json_t *plan_to_json(const Plan *plan) {
    json_t *bounds = json_array(), *weights = json_array();
    for (uint32_t i = 0; i < plan->bounds.count; i++) {
        g_auto(Buffer) hex = {};
        buffer_append_hex(&hex, byte_set_get(&plan->bounds, i));
        json_array_append_new(bounds, json_string(buffer_get_string(&hex)));
    }
    for (size_t shard_index = 0; shard_index < plan_get_shard_count(plan); shard_index++)
        json_array_append_new(weights, json_integer((json_int_t)plan_get_weight(plan, shard_index)));
    return json_pack("{sI so so}", "roots", (json_int_t)plan->root_count, "bounds", bounds, "weights",
                     weights);
}

bool plan_from_json(json_t *json, Plan *plan) {
    json_t *bounds = json_object_get(json, "bounds"), *weights = json_object_get(json, "weights");
    plan->root_count = (uint64_t)json_integer_value(json_object_get(json, "roots"));
    for (size_t i = 0; i < json_array_size(bounds); i++) {
        const char *hex = json_string_value(json_array_get(bounds, i));
        g_auto(Buffer) tuple = {};
        if (!hex || !value_append_decoded_hex(&tuple, bytes_from_string(hex)))
            return false;
        byte_set_add(&plan->bounds, buffer_get_bytes(&tuple));
    }
    for (size_t i = 0; i < json_array_size(weights); i++)
        vector_append(&plan->weights, json_number_value(json_array_get(weights, i)));
    return plan_get_shard_count(plan) == (size_t)plan->bounds.count + 1;
}
