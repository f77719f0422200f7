#include "export/plan/partition.h"

#include <glib.h>

constexpr int BISECTION_STEP_COUNT = 40;

/* Sets `min_group_counts[i]` to the minimum number of groups for the items from `i` on, if no group of
 * several items exceeds `capacity`. */
static void compute_min_group_counts(const double *weights, size_t item_count, double capacity,
                                     size_t *min_group_counts) {
    double sum = 0;
    for (size_t i = item_count, suffix_group_count = 0; i-- > 0;) {
        sum += weights[i];
        if (!suffix_group_count || sum > capacity) {
            suffix_group_count++;
            sum = weights[i];
        }
        min_group_counts[i] = suffix_group_count;
    }
}

static double find_min_capacity(const double *weights, size_t item_count, size_t group_count,
                                size_t *min_group_counts) {
    double low = 0, high = 1;
    for (size_t i = 0; i < item_count; i++)
        high += weights[i];
    for (int i = 0; i < BISECTION_STEP_COUNT; i++) {
        double middle = (low + high) / 2;
        compute_min_group_counts(weights, item_count, middle, min_group_counts);
        if (min_group_counts[0] <= group_count)
            high = middle;
        else
            low = middle;
    }
    compute_min_group_counts(weights, item_count, high, min_group_counts);
    return high;
}

void partition_weights(const double *weights, size_t item_count, size_t group_count, size_t *starts) {
    g_assert(group_count >= 1 && group_count <= item_count);
    g_autofree size_t *min_group_counts = g_new0(size_t, item_count);
    double capacity = find_min_capacity(weights, item_count, group_count, min_group_counts),
           remaining_weight = 0;
    for (size_t i = 0; i < item_count; i++)
        remaining_weight += MIN(weights[i], capacity);

    for (size_t group_index = 0, i = 0; group_index < group_count; group_index++) {
        size_t later_group_count = group_count - group_index - 1;
        double target_weight = remaining_weight / (double)(later_group_count + 1), sum = weights[i];
        starts[group_index] = i++;
        /* End the group at the mean remaining weight, unless the later groups would exceed `capacity`. */
        for (; item_count - i > later_group_count &&
               (min_group_counts[i] > later_group_count ||
                sum + weights[i] <= MIN(capacity, target_weight + weights[i] / 2));
             i++)
            sum += weights[i];
        remaining_weight -= MIN(sum, capacity);
    }
}
