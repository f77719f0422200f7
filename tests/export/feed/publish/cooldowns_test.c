#include "base/clock.h"
#include "export/feed/publish/cooldowns.h"
#include "tests/unit.h"

TEST(a_cooldown_is_proportional_to_the_document_size) {
    static const int64_t sizes[] = {50'000, 963'000, 1'160'000, 20'000'000};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        g_auto(Cooldowns) cooldowns = {};
        cooldowns_add(&cooldowns, BYTES("1"), (uint64_t)sizes[i], SECOND);
        CU_ASSERT(cooldowns_is_active(&cooldowns, BYTES("1"), SECOND + sizes[i] - 1));
        CU_ASSERT(!cooldowns_is_active(&cooldowns, BYTES("1"), SECOND + sizes[i]));
        CU_ASSERT(!cooldowns_is_active(&cooldowns, BYTES("2"), SECOND));
    }
}

TEST(expired_cooldowns_are_removed_and_active_ones_remain) {
    g_auto(Cooldowns) cooldowns = {};
    cooldowns_add(&cooldowns, BYTES("heavy"), 20'000'000, 0);
    for (int64_t i = 0; i < 10'000; i++)
        cooldowns_add(&cooldowns, (Bytes){(const char *)&i, sizeof i}, 50'000, i * MILLISECOND);
    CU_ASSERT(cooldowns.keys.count < 1000);
    CU_ASSERT(cooldowns_is_active(&cooldowns, BYTES("heavy"), 10 * SECOND));
}
