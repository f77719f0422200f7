#include <math.h>

#include "export/plan/partition.h"
#include "tests/unit.h"

constexpr unsigned MAX_ITEM_COUNT = 11;

TEST(equal_weights_form_equal_groups) {
    size_t start_indexes[3];
    partition_weights((const double[]){1, 1, 1, 1, 1, 1, 1, 1, 1}, 9, 3, start_indexes);
    CU_ASSERT(start_indexes[0] == 0 && start_indexes[1] == 3 && start_indexes[2] == 6);
}

TEST(heavy_item_forms_a_separate_group) {
    size_t start_indexes[4];
    partition_weights((const double[]){1, 1, 1000, 1, 1, 1, 1}, 7, 4, start_indexes);
    CU_ASSERT(start_indexes[1] == 2 && start_indexes[2] == 3 && start_indexes[3] == 5);
}

/* `boundaries` has one bit for each item that starts a group. */
static double compute_max_group_weight(const double *weights, size_t item_count, unsigned boundaries) {
    double max_weight = 0, sum = 0;
    for (size_t i = 0; i < item_count; i++) {
        bool is_group_start = boundaries >> i & 1;
        sum = (is_group_start ? 0 : sum) + weights[i];
        max_weight = is_group_start ? max_weight : MAX(max_weight, sum);
    }
    return max_weight;
}

TEST(partition_minimizes_the_max_group_weight) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int iteration = 0; iteration < 1000; iteration++) {
        size_t item_count = 1 + g_rand_int(random) % MAX_ITEM_COUNT,
               group_count = 1 + g_rand_int(random) % item_count;
        double weights[MAX_ITEM_COUNT], optimal_weight = INFINITY;
        size_t start_indexes[MAX_ITEM_COUNT];
        for (size_t i = 0; i < item_count; i++)
            weights[i] = g_rand_int(random) % (g_rand_int(random) % 5 ? 10 : 1000);
        partition_weights(weights, item_count, group_count, start_indexes);

        unsigned actual_boundaries = 0;
        for (size_t i = 0; i < group_count; i++) {
            REQUIRE(i ? start_indexes[i] > start_indexes[i - 1] && start_indexes[i] < item_count
                      : start_indexes[i] == 0);
            actual_boundaries |= 1U << start_indexes[i];
        }
        for (unsigned boundaries = 1; boundaries < 1U << item_count; boundaries += 2)
            if ((size_t)__builtin_popcount(boundaries) == group_count)
                optimal_weight =
                    MIN(optimal_weight, compute_max_group_weight(weights, item_count, boundaries));
        REQUIRE(compute_max_group_weight(weights, item_count, actual_boundaries) == optimal_weight);
    }
}
