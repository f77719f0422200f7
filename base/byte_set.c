#include "base/byte_set.h"

#include "base/hash.h"

constexpr size_t MIN_SLOT_COUNT = 16;
constexpr uint32_t MAX_LINEAR_SEARCH_COUNT = 16;
constexpr size_t MAX_RETAINED_SIZE = MIB;
constexpr uint64_t HASHED_TAG_BIT = UINT64_C(1) << 63;

/* Most entries are integers. A string of up to 16 digits is encoded in the tag with its length, which
 * avoids both hashing and comparing the text. */
static inline uint64_t compute_tag(Bytes bytes) {
    uint64_t value = 0;
    size_t i = 0;
    for (; bytes.size <= 16 && i < bytes.size && (uint8_t)(bytes.data[i] - '0') < 10; i++)
        value = value * 10 + (uint8_t)(bytes.data[i] - '0');
    return i == bytes.size ? value | (uint64_t)bytes.size << 56 : hash_bytes(bytes) | HASHED_TAG_BIT;
}

/* The first probe puts consecutive integers in adjacent slots, which stay in cache and never collide. Later
 * probes use a stride hashed from the tag, so that multiples of the slot count do not cluster. */
static inline ByteSetSlot *find_slot(const ByteSet *set, Bytes bytes, uint64_t tag) {
    ByteSetSlot *slots = set->slots.items;
    size_t mask = set->slots.count - 1;
    for (size_t i = tag;; i += (tag * UINT64_C(0x9E3779B97F4A7C15)) >> (__builtin_clzl(mask)) | 1) {
        ByteSetSlot *slot = &slots[i & mask];
        if (!slot->index_plus_one ||
            (slot->tag == tag &&
             (!(tag & HASHED_TAG_BIT) || bytes_equal(byte_set_get(set, slot->index_plus_one - 1), bytes))))
            return slot;
    }
}

static void reset_slots(ByteSet *set, size_t count) {
    set->slots.count = 0;
    memset(vector_extend(&set->slots, count), 0, count * sizeof(ByteSetSlot));
}

static void grow_slots(ByteSet *set) {
    AUTO_VECTOR(ByteSetSlot) old_slots = set->slots;
    size_t count = MAX(MIN_SLOT_COUNT, (size_t)2 << g_bit_storage(set->count));
    set->slots = (VECTOR(ByteSetSlot)){};
    reset_slots(set, count);
    for (size_t i = 0; i < old_slots.count; i++) {
        ByteSetSlot slot = old_slots.items[i];
        if (slot.index_plus_one)
            *find_slot(set, byte_set_get(set, slot.index_plus_one - 1), slot.tag) = slot;
    }
}

uint32_t byte_set_append(ByteSet *set, Bytes bytes) {
    buffer_append_short(&set->text, bytes);
    vector_append(&set->end_offsets, set->text.size);
    return set->count++;
}

static inline void index_pending_entries(ByteSet *set) {
    if (2 * (size_t)set->count >= set->slots.count)
        grow_slots(set);
    while (set->indexed_count < set->count) {
        Bytes bytes = byte_set_get(set, set->indexed_count);
        uint64_t tag = compute_tag(bytes);
        *find_slot(set, bytes, tag) = (ByteSetSlot){tag, ++set->indexed_count};
    }
}

uint32_t byte_set_add(ByteSet *set, Bytes bytes) {
    index_pending_entries(set);
    uint64_t tag = compute_tag(bytes);
    ByteSetSlot *slot = find_slot(set, bytes, tag);
    if (!slot->index_plus_one) {
        *slot = (ByteSetSlot){tag, ++set->indexed_count};
        byte_set_append(set, bytes);
    }
    return slot->index_plus_one - 1;
}

uint32_t byte_set_find(const ByteSet *set, Bytes bytes) {
    return set->count ? find_slot(set, bytes, compute_tag(bytes))->index_plus_one - 1 : BYTE_SET_ABSENT;
}

uint32_t byte_set_find_near(ByteSet *set, Bytes bytes, uint32_t start_index) {
    if (set->indexed_count < set->count) {
        for (uint32_t i = start_index; i < set->count && i - start_index < MAX_LINEAR_SEARCH_COUNT; i++)
            if (bytes_equal(byte_set_get(set, i), bytes))
                return i;
        index_pending_entries(set);
    }
    return byte_set_find(set, bytes);
}

void byte_set_prefetch(const ByteSet *set, Bytes bytes) {
    if (set->count)
        __builtin_prefetch(&set->slots.items[compute_tag(bytes) & (set->slots.count - 1)]);
}

void byte_set_reset(ByteSet *set) {
    if (!set->count)
        return;
    if (byte_set_get_memory_size(set) > MAX_RETAINED_SIZE) {
        byte_set_clear(set);
        return;
    }
    /* Sized for the previous entry count, so that one large set does not slow every later reset. */
    reset_slots(set, MAX(MIN_SLOT_COUNT, (size_t)2 << g_bit_storage(set->indexed_count)));
    set->text.size = set->end_offsets.count = 0;
    set->count = set->indexed_count = 0;
}

void byte_set_clear(ByteSet *set) {
    buffer_clear(&set->text);
    vector_clear(&set->end_offsets);
    vector_clear(&set->slots);
    set->count = set->indexed_count = 0;
}
