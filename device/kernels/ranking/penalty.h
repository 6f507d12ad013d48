// The repetition penalty: a positive logit is divided by it, and a negative one multiplied. The readers have no
// floating-point unit, so this is fp32 arithmetic in integers, rounded to nearest even as PyTorch rounds.
#ifndef PEN_KERNELS_PENALTY_H
#define PEN_KERNELS_PENALTY_H

#include "device/kernels/ranking/ranking_kernel.h"
#include "device/kernels/ranking/weight.h"

enum { EXPONENT_BIAS = 127, WORD_BITS = 32 };

// The fp32 nearest to `significand` / 2^31 at this biased exponent. One of its top two bits is set, and its lowest
// bit is set if any bits were lost. What would be denormal is zero, as everywhere on the chip.
PEN_INLINE uint32_t round_to_float(uint32_t significand, int32_t exponent) {
    enum { EXTRA_BITS = 31 - MANTISSA_BITS, HALF = 1 << (EXTRA_BITS - 1) };
    uint32_t zeros = __builtin_clz(significand);
    significand <<= zeros;
    exponent -= zeros;
    if (exponent <= 0 || exponent >= (int32_t)UINT8_MAX)
        return exponent <= 0 ? 0 : INFINITE;
    uint32_t kept = significand >> EXTRA_BITS, rest = significand & (2 * HALF - 1);
    return ((exponent - 1) << MANTISSA_BITS) + kept + (rest + (kept & 1) > HALF);
}

// Both take the bits of normal numbers, and ignore their signs.
PEN_INLINE uint32_t float_product(uint32_t a, uint32_t b) {
    uint64_t product = (uint64_t)(significand_of(a) << 8) * (significand_of(b) << 8);
    return round_to_float(product >> 32 | ((uint32_t)product != 0),
                          exponent_of(a) + exponent_of(b) - EXPONENT_BIAS + 1);
}

PEN_INLINE uint32_t float_quotient(uint32_t a, uint32_t b) {
    uint32_t divisor = significand_of(b), rest = significand_of(a) << 7, quotient = 0;
    for (uint32_t digit = 0; digit < 4; digit++) { // long division, a byte at a time
        quotient = quotient << 8 | rest / divisor;
        rest = rest % divisor << 8;
    }
    return round_to_float(quotient | (rest != 0), exponent_of(a) - exponent_of(b) + EXPONENT_BIAS);
}

PEN_INLINE uint32_t penalized(uint32_t logit, uint32_t penalty) {
    if (!exponent_of(logit) || exponent_of(logit) == UINT8_MAX)
        return logit;
    return logit & SIGN ? SIGN | float_product(logit, penalty) : float_quotient(logit, penalty);
}

// Penalizes the values in PEN_RANK_VALUES whose bits are set in the row of `seen`. A word covers a tile of them.
PEN_FUNCTION void penalize_seen(const pen_tiles *seen, const team *t, uint32_t row, uint32_t penalty) {
    uint32_t *values = MEMORY(PEN_RANK_VALUES);
    uint32_t first_word = t->first / WORD_BITS, skipped = first_word % PEN_TILE_WIDTH;
    uint32_t count = pen_div_up(t->count, WORD_BITS);
    pen_read_tiles(pen_cb_page(PEN_RANK_SEEN), seen, row, first_word / PEN_TILE_WIDTH,
                   pen_div_up(skipped + count, PEN_TILE_WIDTH), PEN_ALONG_ROW);
    pen_wait_reads();
    const uint32_t *words = (const uint32_t *)MEMORY(PEN_RANK_SEEN) + skipped;
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t bits = words[i]; bits; bits &= bits - 1) {
            uint32_t *value = &values[i * WORD_BITS + __builtin_ctz(bits)];
            *value = penalized(*value, penalty);
        }
    pen_publish(); // before the NoC brings the next row
}

#endif
