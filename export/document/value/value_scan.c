/* Finds the end of a JSON value without parsing it. */
#include "export/document/value/raw_json.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

constexpr size_t BLOCK_SIZE = 64;
/* The only bit in which `[` differs from `{`, and `]` from `}`. */
constexpr char BRACE_BIT = 0x20;

/* Bit N of each mask describes byte N of a block. */
typedef struct {
    uint64_t quotes, backslashes, brackets;
} BlockMasks;

#ifndef __SSE2__
constexpr uint64_t LOW_BITS = 0x0101'0101'0101'0101;

/* Bit N of the result is set if byte N of `word` equals `value`. */
static inline uint64_t match_bytes(uint64_t word, uint8_t value) {
    uint64_t difference = word ^ LOW_BITS * value;
    uint64_t nonzero_bytes = ((difference & LOW_BITS * 0x7F) + LOW_BITS * 0x7F) | difference;
    /* The multiplication gathers the high bit of each byte in the top byte. */
    return (~nonzero_bytes & LOW_BITS * 0x80) * 0x0002'0408'1020'4081 >> 56;
}
#endif

static inline BlockMasks classify_block(const char *block) {
    BlockMasks masks = {};
#ifdef __SSE2__
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_SIZE; i += sizeof(__m128i)) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(const void *)(block + i));
        __m128i folded = _mm_or_si128(bytes, _mm_set1_epi8(BRACE_BIT));
        __m128i brackets = _mm_or_si128(_mm_cmpeq_epi8(folded, _mm_set1_epi8('{')),
                                        _mm_cmpeq_epi8(folded, _mm_set1_epi8('}')));
        masks.quotes |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"'))) << i;
        masks.backslashes |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'))) << i;
        masks.brackets |= (uint64_t)_mm_movemask_epi8(brackets) << i;
    }
#else
#pragma GCC unroll 8
    for (size_t i = 0; i < BLOCK_SIZE; i += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, block + i, sizeof word);
        word = GUINT64_FROM_LE(word);
        uint64_t folded = word | LOW_BITS * BRACE_BIT;
        masks.quotes |= match_bytes(word, '"') << i;
        masks.backslashes |= match_bytes(word, '\\') << i;
        masks.brackets |= (match_bytes(folded, '{') | match_bytes(folded, '}')) << i;
    }
#endif
    return masks;
}

/* The mask of the bytes that a backslash escapes. `*carry` is 1 if the block's first byte is escaped, and is
 * updated for the next block. */
static inline uint64_t find_escaped_bytes(uint64_t backslashes, uint64_t *carry) {
    uint64_t escaped = *carry;
    *carry = 0;
    for (backslashes &= ~escaped; backslashes;) {
        uint64_t lowest_bit = backslashes & -backslashes;
        escaped |= lowest_bit << 1;
        *carry = lowest_bit >> (BLOCK_SIZE - 1);
        backslashes &= ~(lowest_bit | lowest_bit << 1);
    }
    return escaped;
}

/* Bit N of the result is the XOR of bits 0 to N of `mask`. */
static inline uint64_t compute_prefix_xor(uint64_t mask) {
#pragma GCC unroll 6
    for (size_t shift = 1; shift < BLOCK_SIZE; shift *= 2)
        mask ^= mask << shift;
    return mask;
}

size_t raw_json_scan_value(Bytes text) {
    if (!text.size || (text.data[0] | BRACE_BIT) != '{')
        return raw_json_scan_scalar(text);
    uint64_t escape_carry = 0;
    uint64_t string_carry = 0; /* all ones if the block starts inside a string */
    char padded_block[BLOCK_SIZE] = {};
    for (size_t offset = 0, depth = 0; offset < text.size; offset += BLOCK_SIZE) {
        const char *block = text.data + offset;
        if (text.size - offset < BLOCK_SIZE)
            block = memcpy(padded_block, block, text.size - offset);
        BlockMasks masks = classify_block(block);
        uint64_t quotes = masks.quotes & ~find_escaped_bytes(masks.backslashes, &escape_carry);
        uint64_t string_bytes = compute_prefix_xor(quotes) ^ string_carry;
        string_carry = -(string_bytes >> (BLOCK_SIZE - 1));
        for (uint64_t brackets = masks.brackets & ~string_bytes; brackets; brackets &= brackets - 1) {
            size_t byte_index = (size_t)__builtin_ctzll(brackets);
            depth = (block[byte_index] | BRACE_BIT) == '{' ? depth + 1 : depth - 1;
            if (!depth)
                return offset + byte_index + 1;
        }
    }
    return 0;
}
