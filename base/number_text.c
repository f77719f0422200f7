/* Floating-point numbers follow Raffaello Giulietti, "The Schubfach way to render doubles". */
#include "base/number_text.h"

#include <openssl/bn.h>
#include <pthread.h>

constexpr int MAX_FIXED_NOTATION_DIGITS = 15;
constexpr int MIN_POWER = -292;
constexpr int MAX_POWER = 324;
constexpr uint64_t TEN_POW_8 = 100'000'000;

__extension__ typedef unsigned __int128 Uint128;

/* digits x 10^exponent */
typedef struct {
    uint64_t digits;
    int exponent;
} DecimalFloat;

static inline char *write_unpadded(char *output, uint32_t number) {
    uint64_t digits = number_split_digits(number);
    return number_write_digits(output, digits, 8 - (unsigned)__builtin_ctzll(digits | UINT64_C(1) << 56) / 8);
}

char *number_write_unsigned(char *output, uint64_t number) {
    if (number < TEN_POW_8)
        return write_unpadded(output, (uint32_t)number);
    uint64_t high = number / TEN_POW_8;
    output = high < TEN_POW_8 ? write_unpadded(output, (uint32_t)high)
                              : number_write_padded(write_unpadded(output, (uint32_t)(high / TEN_POW_8)),
                                                    (uint32_t)(high % TEN_POW_8), 8);
    return number_write_padded(output, (uint32_t)(number % TEN_POW_8), 8);
}

char *number_write_signed(char *output, int64_t number) {
    *output = '-';
    return number_write_unsigned(output + (number < 0), number < 0 ? -(uint64_t)number : (uint64_t)number);
}

/* The leading 128 bits of each power of ten, rounded up. */
static Uint128 powers_of_ten[MAX_POWER - MIN_POWER + 1];

static Uint128 get_leading_bits(const BIGNUM *number) {
    unsigned char bytes[512];
    int size = BN_bn2bin(number, bytes), leading_zero_count = 8 * size - BN_num_bits(number);
    Uint128 bits = 0;
    for (size_t i = 0; i < sizeof bits; i++)
        bits = bits << 8 | bytes[i];
    bits = bits << leading_zero_count | (unsigned)bytes[sizeof bits] >> (8 - leading_zero_count);
    bool is_exact = true;
    for (int bit = 0; is_exact && bit < BN_num_bits(number) - 128; bit++)
        is_exact = !BN_is_bit_set(number, bit);
    return bits + !is_exact;
}

static void compute_powers_of_ten(void) {
    constexpr int SCALE_BITS = 1280; /* so that 10^MIN_POWER still has more than 128 bits */
    BIGNUM *positive_power = BN_new(), *negative_power = BN_new();
    if (!positive_power || !negative_power || !BN_set_bit(positive_power, SCALE_BITS) ||
        !BN_set_bit(negative_power, SCALE_BITS))
        g_error("cannot allocate the table of powers of ten: out of memory");
    for (int power = 0; power <= MAX_POWER; power++, BN_mul_word(positive_power, 10))
        powers_of_ten[power - MIN_POWER] = get_leading_bits(positive_power);
    for (int power = 0; power >= MIN_POWER; power--, BN_div_word(negative_power, 10))
        powers_of_ten[power - MIN_POWER] = get_leading_bits(negative_power);
    BN_free(positive_power);
    BN_free(negative_power);
}

/* The integer part of the product, rounded to odd if there is a fraction. */
static inline uint64_t multiply_round_to_odd(Uint128 power, uint64_t number) {
    Uint128 product = (power >> 64) * number + ((Uint128)(uint64_t)power * number >> 64);
    return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

/* Converts significand x 2^exponent. At a power of two, the lower neighbor is half as far as the upper. */
static inline DecimalFloat compute_shortest_decimal(uint64_t significand, int exponent,
                                                    bool is_lower_neighbor_closer) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compute_powers_of_ten);
    /* floor(log10(the gap between neighbors)) and floor(log2(10^-decimal_exponent)), in fixed point. */
    int decimal_exponent = (exponent * 1262611 - (is_lower_neighbor_closer ? 524031 : 0)) >> 22;
    int shift = exponent + (-decimal_exponent * 1741647 >> 19) + 1;
    Uint128 power = powers_of_ten[-decimal_exponent - MIN_POWER];

    /* In units of 10^decimal_exponent / 4: the value, and the bounds of its rounding interval. */
    uint64_t value = multiply_round_to_odd(power, 4 * significand << shift);
    uint64_t lower_bound =
        multiply_round_to_odd(power, (4 * significand - 2 + is_lower_neighbor_closer) << shift) +
        significand % 2;
    uint64_t upper_bound = multiply_round_to_odd(power, (4 * significand + 2) << shift) - significand % 2;

    uint64_t tens = value / 40, ones = value / 4;
    bool can_round_down = lower_bound <= 40 * tens, can_round_up = 40 * tens + 40 <= upper_bound;
    if (can_round_down != can_round_up)
        return (DecimalFloat){tens + can_round_up, decimal_exponent + 1};
    can_round_down = lower_bound <= 4 * ones;
    can_round_up = 4 * ones + 4 <= upper_bound;
    return (DecimalFloat){ones + (can_round_down != can_round_up ? can_round_up : value % 4 + ones % 2 > 2),
                          decimal_exponent};
}

/* Copies have fixed sizes, which makes each a few instructions. */
static inline char *write_decimal(char *output, DecimalFloat decimal) {
    constexpr size_t MAX_DIGIT_COUNT = 24;
    constexpr size_t MAX_ZERO_COUNT = 16;
    char digits[NUMBER_BUFFER_SIZE];
    int digit_count = (int)(number_write_unsigned(digits, decimal.digits) - digits);
    int point_index = digit_count + decimal.exponent;
    while (digits[digit_count - 1] == '0')
        digit_count--;
    if (point_index <= -MAX_FIXED_NOTATION_DIGITS ||
        point_index > MAX(MAX_FIXED_NOTATION_DIGITS, digit_count - 1)) {
        output[0] = digits[0];
        output[1] = '.';
        memcpy(output + 2, digits + 1, MAX_DIGIT_COUNT);
        output += digit_count + (digit_count > 1);
        *output++ = 'e';
        return number_write_signed(output, point_index - 1);
    }
    if (point_index <= 0) {
        memset(output, '0', MAX_ZERO_COUNT);
        output[1] = '.';
        memcpy(output + 2 - point_index, digits, MAX_DIGIT_COUNT);
        return output + 2 - point_index + digit_count;
    }
    memcpy(output, digits, MAX_DIGIT_COUNT);
    if (point_index >= digit_count) {
        memset(output + digit_count, '0', MAX_ZERO_COUNT);
        return output + point_index;
    }
    output[point_index] = '.';
    memcpy(output + point_index + 1, digits + point_index, MAX_DIGIT_COUNT);
    return output + digit_count + 1;
}

static inline char *write_ieee754(char *output, uint64_t bits, int exponent_bits, int fraction_bits) {
    uint64_t leading_one = UINT64_C(1) << fraction_bits, fraction = bits % leading_one;
    int biased_exponent = (int)(bits >> fraction_bits) % (1 << exponent_bits);
    int exponent = MAX(biased_exponent, 1) - ((1 << (exponent_bits - 1)) - 1) - fraction_bits;
    *output = '-';
    output += bits >> (exponent_bits + fraction_bits);
    if (!biased_exponent && !fraction)
        return number_write_unsigned(output, 0);
    return write_decimal(output, compute_shortest_decimal(biased_exponent ? leading_one + fraction : fraction,
                                                          exponent, !fraction && biased_exponent > 1));
}

char *number_write_double(char *output, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return write_ieee754(output, bits, 11, 52);
}

char *number_write_float(char *output, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return write_ieee754(output, bits, 8, 23);
}
