// MVMUL in vector form, exactly as pen_multiply_plain defines it.
//
// The hardware rounds each product, ties away from zero, to a grid that the largest exponent among its eight sets.
// Here a float accumulator starts so large that its last bit is that grid, so a fused multiply-add does the rounding,
// and its low 16 bits end up as the sum. A stray low bit in each SrcB value turns ties to even into ties away.
#include "emulator/tensix/matrix/operands.h"

enum {
    CHAINS = 4, // pairs of accumulators, which side by side hide the latency of a multiply-add
    EACH_BYTE = 0x01010101,
};

// Unrolling keeps the chains in registers. Without a fused multiply-add it only makes for slow builds.
#ifdef PEN_HAS_FUSED_MAD
#define UNROLL_CHAINS _Pragma("GCC unroll 32")
#else
#define UNROLL_CHAINS _Pragma("GCC unroll 1")
#endif

PEN_INLINE vf32 fused_mad(vf32 a, vf32 b, vf32 c) {
#ifdef PEN_HAS_FUSED_MAD
    c = pen_fused_mad(a, b, c);
#else
    // In doubles the sum is exact, unless the product is too small to matter.
    typedef PEN_VECTOR(double, 2 * PEN_VEC_BYTES) doubles;
#define WIDE(x) __builtin_convertvector(x, doubles)
    c = __builtin_convertvector(WIDE(a) * WIDE(b) + WIDE(c), vf32);
#endif
#if defined(__x86_64__) && !defined(__clang__)
    __asm__ volatile("" : "+x"(c)); // or gcc runs the chains one after another, and spills their operands
#endif
    return c;
}

// A sum of eight products in the making, for the even and the odd columns.
typedef struct {
    vf32 even, odd;
} chain;

PEN_INLINE vu16 sum_exponent(const pen_row16 maxima, size_t column, size_t sum, unsigned phase) {
    static const uint32_t shifts[] = {0, PEN_A_PART_BITS * EACH_BYTE, PEN_B_PART_BITS * EACH_BYTE,
                                      (PEN_A_PART_BITS + PEN_B_PART_BITS) * EACH_BYTE};
    vu16 both = (vu16)subtract_to_zero8(*(const vu8 *)&maxima[column], (vu8)pen_splat32(shifts[phase]));
    return sum ? (vu16)(both >> 8) : (vu16)(both & UINT8_MAX);
}

// One and a half times a power of two, so that sums of either sign stay within one binade.
PEN_INLINE chain start_chain(vu16 exponent) {
    vu16 start = (exponent << EXPONENT16_SHIFT) + (SPARE_BITS << EXPONENT16_SHIFT | (MANTISSA16 + 1) / 2);
    return (chain){(vf32)high_lanes(start, false), (vf32)high_lanes(start, true)};
}

PEN_INLINE void add_product(chain *total, vf32 even, vf32 odd, float factor) {
    total->even = fused_mad(even, factor - (vf32){0}, total->even);
    total->odd = fused_mad(odd, factor - (vf32){0}, total->odd);
}

PEN_INLINE vu16 end_chain(chain total, vu16 exponent) {
    return times_sign16(interleave((vu32)total.even, (vu32)total.odd << 16), exponent);
}

// `sums` of the two sums of `rows` rows, from a face that has been converted to floats.
PEN_INLINE void sum_rows(const float a[][PEN_ROW_DATUMS], const float b[][PEN_ROW_DATUMS], const pen_row16 *maxima,
                         size_t rows, size_t first_sum, size_t sums, size_t column, unsigned phase,
                         term terms[][PEN_SUMS]) {
    chain total[CHAINS];
#pragma GCC unroll 4
    for (size_t i = 0; i < rows * sums; i++) {
        size_t row = i / sums, sum = first_sum + i % sums;
        total[i] = start_chain(terms[row][sum].exponent = sum_exponent(maxima[row], column, sum, phase));
    }
    UNROLL_CHAINS
    for (size_t step = 0; step < PEN_SUM_TERMS * rows * sums; step++) {
        size_t i = step % (rows * sums), k = (first_sum + i % sums) * PEN_SUM_TERMS + step / (rows * sums);
        add_product(&total[i], *(const vf32 *)&a[k][pen_dest_slot32(column)],
                    *(const vf32 *)&a[k][pen_dest_slot32(column + 1)], b[i / sums][k]);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < rows * sums; i++) {
        term *sum = &terms[i / sums][first_sum + i % sums];
        sum->value = end_chain(total[i], sum->exponent);
    }
}

// `count` consecutive rows, from the instruction's `first`.
__attribute__((noinline)) static void multiply_rows(pen_multiply_cache *cache, const pen_matrix_job *job, dest_rows out,
                                                    size_t first, size_t count) {
    const unsigned phase = job->phase;
    const float(*a)[PEN_ROW_DATUMS] = converted_face(cache, job);
    const float(*b)[PEN_ROW_DATUMS] = &cache->b_parts[phase / PEN_PHASE_LOW_B][job->b_row + first];
    const pen_row16 *maxima = &cache->maxima[job->a_row / PEN_FACE_ROWS][job->b_row + first];
    out.first = out.wide ? (uint8_t *)slice32(out, first, 0, false) : (uint8_t *)slice16(out, first, 0);
    FOR_EACH_SLICE(column) {
        term terms[PEN_BLOCK_ROWS][PEN_SUMS];
        size_t row = 0;
        for (; row + CHAINS <= count; row += CHAINS) {
            __asm__ volatile("" : "+r"(a)); // or gcc copies the face to the stack, as it does not change in this loop
            sum_rows(a, b + row, maxima + row, CHAINS, 0, 1, column, phase, terms + row);
            sum_rows(a, b + row, maxima + row, CHAINS, 1, 1, column, phase, terms + row);
        }
        for (; row < count; row++) {
            __asm__ volatile("" : "+r"(a));
            sum_rows(a, b + row, maxima + row, 1, 0, PEN_SUMS, column, phase, terms + row);
        }
        accumulate_rows(out, count, column, terms);
    }
}

// With one live row, as in decoding a token, each SrcA datum is used once in a phase and is converted on the way.
// Given two `phases`, this also does the products of the next, with SrcA's low bits, and leaves them in `ahead`.
PEN_INLINE void sum_lone_row(const pen_row16 *a, const float *b, const pen_row16 maxima, size_t column, unsigned phase,
                             size_t phases, term terms[PEN_SUMS], pen_row16 ahead[PEN_SUMS]) {
    chain total[2][PEN_SUMS];
    vu16 exponent[2][PEN_SUMS];
#pragma GCC unroll 4
    for (size_t i = 0; i < phases * PEN_SUMS; i++) {
        size_t low = i / PEN_SUMS, sum = i % PEN_SUMS;
        exponent[low][sum] = sum_exponent(maxima, column, sum, phase + low);
        total[low][sum] = start_chain(exponent[low][sum]);
    }
    UNROLL_CHAINS
    for (size_t step = 0; step < PEN_FACE_ROWS; step++) {
        size_t sum = step % PEN_SUMS, k = sum * PEN_SUM_TERMS + step / PEN_SUMS;
        vu16 datums = *(const vu16 *)&a[k][column];
        vu32 even = high_lanes(datums, false), odd = high_lanes(datums, true);
        add_product(&total[0][sum], a_part(even, false), a_part(odd, false), b[k]);
        if (phases > 1)
            add_product(&total[1][sum], a_part(even, true), a_part(odd, true), b[k]);
    }
#pragma GCC unroll 2
    for (size_t sum = 0; sum < PEN_SUMS; sum++) {
        terms[sum] = (term){exponent[0][sum], end_chain(total[0][sum], exponent[0][sum])};
        if (phases > 1)
            *(vu16 *)&ahead[sum][column] = end_chain(total[1][sum], exponent[1][sum]);
    }
}

PEN_INLINE void multiply_lone_row(pen_multiply_cache *cache, const pen_matrix_job *job, dest_rows out, size_t row,
                                  size_t pair) {
    const unsigned phase = job->phase;
    const uint16_t *maxima = cache->maxima[job->a_row / PEN_FACE_ROWS][job->b_row + row];
    const float *b = cache->b_parts[phase / PEN_PHASE_LOW_B][job->b_row + row];
    const pen_row16 *a = &job->a->high[job->a_row];
    bool look_ahead = cache->earlier_phases >> (phase + 1) & 1 && !pen_rows_with_low(job->a, job->mode.bits[PEN_SRCA]);
    if (!(phase & PEN_PHASE_LOW_A) && look_ahead)
        cache->ahead_phase[pair] = phase + 1;
    FOR_EACH_SLICE(column) {
        term terms[PEN_SUMS];
        if (phase & PEN_PHASE_LOW_A) {
#pragma GCC unroll 2
            for (size_t sum = 0; sum < PEN_SUMS; sum++)
                terms[sum] =
                    (term){sum_exponent(maxima, column, sum, phase), *(vu16 *)&cache->ahead[pair][sum][column]};
        } else if (look_ahead) {
            sum_lone_row(a, b, maxima, column, phase, 2, terms, cache->ahead[pair]);
        } else {
            sum_lone_row(a, b, maxima, column, phase, 1, terms, NULL);
        }
        accumulate(out, row, column, terms, PEN_SUMS);
    }
}

// Adds zero to rows whose SrcB row is zero.
__attribute__((noinline)) static void settle_rows(pen_dest *dest, const pen_matrix_job *job, unsigned live) {
    dest_rows out = find_dest_rows(dest, job->dest_row, job->mode.wide);
    PEN_FOR_EACH_BIT (row, claim_rows(dest, job, out) & ~live) {
        FOR_EACH_SLICE(column) {
            accumulate(out, row, column, NULL, 0);
        }
    }
}

static void multiply(pen_dest *dest, const pen_matrix_job *job, pen_multiply_cache *cache) {
    size_t pair = job->a_row / PEN_FACE_ROWS * PEN_SRC_BLOCKS + job->b_row / PEN_BLOCK_ROWS;
    unsigned live = prepare(cache, job, pair) & ((1U << job->rows) - 1);
    bool wide = job->mode.wide;
    dest_rows out = find_dest_rows(dest, job->dest_row, wide); // first, as a change of view unsettles the rows
    const pen_dest_flags *flags = &dest->flags[pen_dest_group(job->dest_row, wide)];
    if ((flags->valid & flags->settled) != PEN_DEST_WHOLE_GROUP)
        settle_rows(dest, job, live);
    if (!live)
        return;
    bool is_lone = cache->live[job->b_row / PEN_BLOCK_ROWS] == (live & -live);
    if (is_lone && (!(job->phase & PEN_PHASE_LOW_A) || cache->ahead_phase[pair] == job->phase)) {
        multiply_lone_row(cache, job, out, __builtin_ctz(live), pair);
        return;
    }
    for (; live; live &= live + (live & -live)) {
        unsigned first = __builtin_ctz(live);
        multiply_rows(cache, job, out, first, __builtin_ctz(~(live >> first)));
    }
}

const pen_multiply_routines PEN_SIMD_NAME(pen_multiply) = {.multiply = multiply};
