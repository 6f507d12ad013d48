// MVMUL in vector form, exactly as pen_multiply_plain defines it.
//
// The hardware rounds each product, ties away from zero, to a grid that the largest exponent among its eight sets.
// Here a float accumulator starts so large that its last bit is that grid, so a fused multiply-add does the rounding,
// and its low 16 bits end up as the sum. A stray low bit in each SrcB value turns ties to even into ties away.
#define PEN_TWO_ROWS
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
    __asm__ volatile("" : "+v"(c)); // or gcc runs the chains one after another, and spills their operands
#endif
    return c;
}

// A sum of eight products in the making.
typedef struct {
    vf32 halves[HALVES];
} chain;

PEN_INLINE vu16 sum_exponent(vu16 maxima, size_t sum, unsigned phase) {
    static const uint32_t shifts[] = {0, PEN_A_PART_BITS * EACH_BYTE, PEN_B_PART_BITS * EACH_BYTE,
                                      (PEN_A_PART_BITS + PEN_B_PART_BITS) * EACH_BYTE};
    vu16 both = (vu16)subtract_to_zero8((vu8)maxima, (vu8)pen_splat32(shifts[phase]));
    return sum ? (vu16)(both >> 8) : (vu16)(both & UINT8_MAX);
}

// One and a half times a power of two, so that sums of either sign stay within one binade.
PEN_INLINE chain start_chain(vu16 exponent) {
    vu16 start = (exponent << EXPONENT16_SHIFT) + (SPARE_BITS << EXPONENT16_SHIFT | (MANTISSA16 + 1) / 2);
    return (chain){{(vf32)high_half(start, 0), (vf32)high_half(start, 1)}};
}

PEN_INLINE void add_product(chain *total, unsigned half, vf32 a, float b) {
    total->halves[half] = fused_mad(a, b - (vf32){0}, total->halves[half]);
}

PEN_INLINE vu16 end_chain(chain total, vu16 exponent, unsigned halves) {
    return zero_unless16(join_halves((vu32)total.halves[0], (vu32)total.halves[halves - 1]), exponent);
}

// Rows of SrcB, and the face of SrcA that they meet, as floats.
typedef struct {
    const float (*a)[PEN_ROW_DATUMS], (*b)[PEN_ROW_DATUMS];
    const pen_row16 *maxima;
    unsigned phase;
} factors;

PEN_INLINE factors find_factors(pen_multiply_cache *cache, const pen_matrix_job *job, size_t row) {
    return (factors){converted_face(cache, job), &cache->b_parts[job->phase / PEN_PHASE_LOW_B][job->b_row + row],
                     &cache->maxima[job->a_row / PEN_FACE_ROWS][job->b_row + row], job->phase};
}

// `sums` of the two sums, for `vectors` of rows from `first` on. `halves` is as for `accumulate`.
PEN_INLINE void sum_vectors(factors f, size_t first, size_t vectors, unsigned halves, size_t first_sum, size_t sums,
                            size_t column, term terms[][PEN_SUMS]) {
    chain total[CHAINS];
    __asm__ volatile("" : "+r"(f.a)); // or gcc copies the face to the stack, as it does not change in the caller's loop
#pragma GCC unroll 4
    for (size_t i = 0; i < vectors * sums; i++) {
        const uint16_t *maxima = &f.maxima[first + i / sums * VECTOR_ROWS][column];
        size_t sum = first_sum + i % sums;
        terms[i / sums][sum].exponent =
            sum_exponent(halves == HALVES ? *(const vu16 *)maxima : load_row(maxima), sum, f.phase);
        total[i] = start_chain(terms[i / sums][sum].exponent);
    }
    UNROLL_CHAINS
    for (size_t step = 0; step < PEN_SUM_TERMS * vectors * sums; step++) {
        size_t i = step % (vectors * sums), k = (first_sum + i % sums) * PEN_SUM_TERMS + step / (vectors * sums);
        FOR_EACH_HALF (half, halves) {
            size_t at = half_at(column, half), row = first + i / sums * VECTOR_ROWS + half / ROW_HALVES;
            add_product(&total[i], half, *(const vf32 *)&f.a[k][half < ROW_HALVES ? at : 0], f.b[row][k]);
        }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < vectors * sums; i++) {
        term *sum = &terms[i / sums][first_sum + i % sums];
        sum->value = end_chain(total[i], sum->exponent, halves);
    }
}

// `count` consecutive rows, a multiple of four, from the instruction's `first`.
__attribute__((noinline)) static void multiply_fours(pen_multiply_cache *cache, const pen_matrix_job *job,
                                                     dest_rows out, size_t first, size_t count) {
    const factors f = find_factors(cache, job, first);
    out.first = out.wide ? (uint8_t *)slice32(out, first, 0, 0) : (uint8_t *)slice16(out, first, 0);
    FOR_EACH_SLICE(column) {
        term terms[PEN_BLOCK_ROWS / VECTOR_ROWS][PEN_SUMS];
        for (size_t row = 0; row < count; row += CHAINS) {
#pragma GCC unroll 2
            for (size_t sum = 0; sum < PEN_SUMS; sum += VECTOR_ROWS)
                sum_vectors(f, row, CHAINS / VECTOR_ROWS, HALVES, sum, VECTOR_ROWS, column, terms + row / VECTOR_ROWS);
        }
        accumulate_vectors(out, count / VECTOR_ROWS, column, terms);
    }
}

__attribute__((noinline)) static void multiply_row(pen_multiply_cache *cache, const pen_matrix_job *job, dest_rows out,
                                                   size_t row) {
    const factors f = find_factors(cache, job, row);
    FOR_EACH_SLICE(column) {
        term terms[1][PEN_SUMS];
        sum_vectors(f, 0, 1, ROW_HALVES, 0, PEN_SUMS, column, terms);
        accumulate(out, row, column, terms[0], PEN_SUMS, ROW_HALVES);
    }
}

// With one live row, as in decoding a token, each SrcA datum is used once in a phase and is converted on the way.
// Given two `phases`, this also does the products of the next, with SrcA's low bits, and leaves them in `ahead`.
PEN_INLINE void sum_lone_row(const pen_row16 *a, const float *b, vu16 maxima, size_t column, unsigned phase,
                             size_t phases, term terms[PEN_SUMS], pen_row16 ahead[PEN_SUMS]) {
    chain total[2][PEN_SUMS];
    vu16 exponent[2][PEN_SUMS];
#pragma GCC unroll 4
    for (size_t i = 0; i < phases * PEN_SUMS; i++) {
        size_t low = i / PEN_SUMS, sum = i % PEN_SUMS;
        exponent[low][sum] = sum_exponent(maxima, sum, phase + low);
        total[low][sum] = start_chain(exponent[low][sum]);
    }
    UNROLL_CHAINS
    for (size_t step = 0; step < PEN_FACE_ROWS; step++) {
        size_t sum = step % PEN_SUMS, k = sum * PEN_SUM_TERMS + step / PEN_SUMS;
        vu16 datums = load_row(&a[k][column]);
        FOR_EACH_HALF (half, ROW_HALVES) {
            vu32 floats = high_half(datums, half);
            add_product(&total[0][sum], half, a_part(floats, false), b[k]);
            if (phases > 1)
                add_product(&total[1][sum], half, a_part(floats, true), b[k]);
        }
    }
#pragma GCC unroll 2
    for (size_t sum = 0; sum < PEN_SUMS; sum++) {
        terms[sum] = (term){exponent[0][sum], end_chain(total[0][sum], exponent[0][sum], ROW_HALVES)};
        if (phases > 1)
            store_row(&ahead[sum][column], end_chain(total[1][sum], exponent[1][sum], ROW_HALVES));
    }
}

PEN_INLINE void multiply_lone_row(pen_multiply_cache *cache, const pen_matrix_job *job, dest_rows out, size_t row,
                                  size_t pair) {
    const unsigned phase = job->phase;
    const uint16_t *row_maxima = cache->maxima[job->a_row / PEN_FACE_ROWS][job->b_row + row];
    const float *b = cache->b_parts[phase / PEN_PHASE_LOW_B][job->b_row + row];
    const pen_row16 *a = &job->a->high[job->a_row];
    bool look_ahead = cache->earlier_phases >> (phase + 1) & 1 && !pen_rows_with_low(job->a, job->mode.bits[PEN_SRCA]);
    if (!(phase & PEN_PHASE_LOW_A) && look_ahead)
        cache->ahead_phase[pair] = phase + 1;
    FOR_EACH_SLICE(column) {
        term terms[PEN_SUMS];
        vu16 maxima = load_row(&row_maxima[column]);
        if (phase & PEN_PHASE_LOW_A) {
#pragma GCC unroll 2
            for (size_t sum = 0; sum < PEN_SUMS; sum++)
                terms[sum] = (term){sum_exponent(maxima, sum, phase), load_row(&cache->ahead[pair][sum][column])};
        } else if (look_ahead) {
            sum_lone_row(a, b, maxima, column, phase, 2, terms, cache->ahead[pair]);
        } else {
            sum_lone_row(a, b, maxima, column, phase, 1, terms, NULL);
        }
        accumulate(out, row, column, terms, PEN_SUMS, ROW_HALVES);
    }
}

// Adds zero to rows whose SrcB row is zero.
__attribute__((noinline)) static void settle_rows(pen_dest *dest, const pen_matrix_job *job, unsigned live) {
    dest_rows out = find_dest_rows(dest, job->dest_row, job->mode.wide);
    PEN_FOR_EACH_BIT (row, claim_rows(dest, job, out) & ~live) {
        FOR_EACH_SLICE(column) {
            accumulate(out, row, column, NULL, 0, ROW_HALVES);
        }
    }
}

PEN_INLINE void multiply_block(pen_dest *dest, const pen_matrix_job *job, pen_multiply_cache *cache) {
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
    if (live == UINT8_MAX) {
        multiply_fours(cache, job, out, 0, PEN_BLOCK_ROWS);
        return;
    }
    for (size_t first = 0; first < PEN_BLOCK_ROWS; first += CHAINS) { // four rows are all live, or at most one is
        unsigned four = live >> first & 0xF;
        if (four == 0xF)
            multiply_fours(cache, job, out, first, CHAINS);
        else if (four)
            multiply_row(cache, job, out, first + __builtin_ctz(four));
    }
}

static void multiply(pen_dest *dest, pen_matrix_job *job, const pen_product *products, size_t count,
                     pen_multiply_cache *cache) {
    follow_banks(cache, job);
    for (size_t i = 0; i < count; i++) {
        pen_matrix_aim(job, products[i]);
        multiply_block(dest, job, cache);
    }
}

const pen_multiply_routines PEN_SIMD_NAME(pen_multiply) = {.multiply = multiply};
