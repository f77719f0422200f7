#include "export/feed/trace/tuple_transfer.h"

size_t changed_tuples_get_size(const ChangedTuples *changes) {
    size_t size = 0;
    for (size_t i = 0; i < changes->trace->stages.count; i++)
        if (changes->stages[i].count)
            size += byte_set_get_memory_size(&changes->stages[i]);
    return size;
}

static bool are_same_columns(const GPtrArray *left, const GPtrArray *right) {
    if (left->len != right->len)
        return false;
    for (guint i = 0; i < left->len; i++) {
        const Column *left_column = columns_get(left, i), *right_column = columns_get(right, i);
        if (!g_str_equal(left_column->name, right_column->name) ||
            left_column->format.type != right_column->format.type)
            return false;
    }
    return true;
}

static bool is_same_stage(const Trace *left, const Trace *right, size_t stage_index) {
    if (stage_index == 0)
        return are_same_columns(left->definition->key.columns, right->definition->key.columns);
    if (stage_index >= right->stages.count)
        return false;
    const TraceStage *left_stage = &left->stages.items[stage_index];
    const TraceStage *right_stage = &right->stages.items[stage_index];
    return left_stage->next_stage_index == right_stage->next_stage_index &&
           are_same_columns(left_stage->match.columns, right_stage->match.columns) &&
           are_same_columns(left_stage->match.sources, right_stage->match.sources);
}

bool changed_tuples_set_trace(ChangedTuples *changes, const Trace *trace) {
    g_auto(ChangedTuples) previous = *changes;
    changed_tuples_init(changes, trace);
    bool is_complete = true;
    for (size_t i = 0; i < previous.trace->stages.count; i++) {
        if (!previous.stages[i].count)
            continue;
        if (!is_same_stage(previous.trace, trace, i)) {
            is_complete = false;
            continue;
        }
        changes->stages[i] = previous.stages[i];
        previous.stages[i] = (ByteSet){};
    }
    return is_complete;
}
