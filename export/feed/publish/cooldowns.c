#include "export/feed/publish/cooldowns.h"

#include "base/clock.h"

constexpr int64_t COOLDOWN_PER_BYTE = 1;
/* A shorter cooldown would end before capture can mark the key again, so it is not stored. */
constexpr int64_t MIN_COOLDOWN = 20 * MILLISECOND;
constexpr int64_t MAX_COOLDOWN = 30 * SECOND;
constexpr uint32_t MIN_PRUNED_COUNT = 256;

static void set_end_time(Cooldowns *cooldowns, Bytes key, int64_t end_time) {
    uint32_t index = byte_set_add(&cooldowns->keys, key);
    if (index == cooldowns->end_times.count)
        vector_append(&cooldowns->end_times, end_time);
    else
        cooldowns->end_times.items[index] = end_time;
}

static void remove_expired_keys(Cooldowns *cooldowns, int64_t now) {
    Cooldowns active = {};
    for (uint32_t i = 0; i < cooldowns->keys.count; i++)
        if (now < cooldowns->end_times.items[i])
            set_end_time(&active, byte_set_get(&cooldowns->keys, i), cooldowns->end_times.items[i]);
    active.pruned_count = active.keys.count;
    cooldowns_clear(cooldowns);
    *cooldowns = active;
}

void cooldowns_add(Cooldowns *cooldowns, Bytes key, uint64_t size, int64_t now) {
    int64_t cooldown = MIN((int64_t)size * COOLDOWN_PER_BYTE, MAX_COOLDOWN);
    if (cooldown < MIN_COOLDOWN)
        return;
    if (cooldowns->keys.count >= 2 * MAX(cooldowns->pruned_count, MIN_PRUNED_COUNT))
        remove_expired_keys(cooldowns, now);
    set_end_time(cooldowns, key, now + cooldown);
}

bool cooldowns_is_active(const Cooldowns *cooldowns, Bytes key, int64_t now) {
    uint32_t index = byte_set_find(&cooldowns->keys, key);
    return index != BYTE_SET_ABSENT && now < cooldowns->end_times.items[index];
}

void cooldowns_clear(Cooldowns *cooldowns) {
    byte_set_clear(&cooldowns->keys);
    vector_clear(&cooldowns->end_times);
}
