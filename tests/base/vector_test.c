#include "base/vector.h"
#include "tests/unit.h"

TEST(items_are_preserved_across_growth) {
    AUTO_VECTOR(size_t) values = {};
    for (size_t i = 0; i < 10'000; i++)
        vector_append(&values, 3 * i);
    REQUIRE(values.count == 10'000);
    CU_ASSERT_EQUAL(vector_get_size(&values), 10'000 * sizeof(size_t));
    for (size_t i = 0; i < values.count; i++)
        REQUIRE(values.items[i] == 3 * i);
}

TEST(appended_item_is_evaluated_before_vector_changes) {
    AUTO_VECTOR(size_t) values = {};
    vector_append(&values, 0);
    for (size_t i = 1; i < 1000; i++)
        vector_append(&values, values.items[values.count - 1] + 1);
    CU_ASSERT_EQUAL(values.items[999], 999);
}

TEST(extend_returns_first_new_item) {
    AUTO_VECTOR(int) values = {};
    vector_append(&values, 7);
    int *new_items = vector_extend(&values, 100);
    CU_ASSERT_PTR_EQUAL(new_items, values.items + 1);
    CU_ASSERT_EQUAL(values.count, 101);
    CU_ASSERT(values.capacity >= 101);
    CU_ASSERT_EQUAL(values.items[0], 7);
}

TEST(reserving_zero_items_allocates) {
    AUTO_VECTOR(int) values = {};
    vector_reserve(&values, 0);
    CU_ASSERT_PTR_NOT_NULL(values.items);
    CU_ASSERT_EQUAL(values.count, 0);
}

TEST(reset_frees_memory_only_above_retained_size) {
    AUTO_VECTOR(int) values = {};
    vector_append(&values, 1);
    size_t allocated_size = values.capacity * sizeof(int);
    vector_reset(&values, allocated_size);
    CU_ASSERT_EQUAL(values.count, 0);
    CU_ASSERT_PTR_NOT_NULL(values.items);
    vector_reset(&values, allocated_size - 1);
    CU_ASSERT_EQUAL(values.capacity, 0);
    CU_ASSERT_PTR_NULL(values.items);
}
