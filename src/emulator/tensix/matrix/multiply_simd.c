// MVMUL in vector form, exactly as pen_multiply_plain defines it.
//
// The hardware rounds each product, ties away from zero, to a grid that the largest exponent among its eight sets.
// Here a float accumulator starts so large that its last bit is that grid, so a fused multiply-add does the rounding,
// and its low 16 bits end up as the sum. A stray low bit in each SrcB value turns ties to even into ties away.
#include "emulator/tensix/matrix/accumulate.h"

enum {
    STRAY_BIT = 1,
    A_HIGH_BITS = (int)0xFFF80000, // the sign, exponent and first 4 bits of mantissa
    A_LOW_BITS = 0xC000,           // of `low`; no phase uses the last
    B_HIGH_BITS = (int)0xFFFE0000,
    EXPONENT_MARK = SIGN16 | MANTISSA16, // added to a non-zero SrcA exponent, so that a zero one stands far below
    TOGETHER = 4,                        // rows that share each converted row of SrcA
};

PEN_INLINE vf32 fused_mad(vf32 a, vf32 b, vf32 c) {
#ifdef PEN_HAS_FUSED_MAD
    return pen_fused_mad(a, b, c);
#else
    PEN_EACH_LANE32(i) c[i] = (float)((double)a[i] * b[i] + c[i]); // the sum is exact unless the product is negligible
    return c;
#endif
}

// Finds the rows that are not all zero. Where that is two of four, it takes all four, which costs no more.
static void scan_b(pen_multiply_cache *cache, const pen_src_bank *b, unsigned first) {
    unsigned live = 0;
    PEN_FOR_EACH_BIT(row, (uint8_t)(b->used >> first)) {
        FOR_EACH_SLICE(column) {
            live |= (unsigned)any_set(*(const vu16 *)&b->high[first + row][column] & EXPONENT16) << row;
        }
    }
    for (unsigned four = (1 << TOGETHER) - 1; four < 1 << PEN_BLOCK_ROWS; four <<= TOGETHER)
        live |= (live & four) & ((live & four) - 1) ? four : 0;
    PEN_FOR_EACH_BIT(row, live) {
        FOR_EACH_SLICE(column) {
            vu16 exponent = *(const vu16 *)&b->high[first + row][column] & EXPONENT16;
            vu16 negated = (EXPONENT_MARK - exponent) | (vu16)(exponent == 0);
            for (unsigned odd = 0; odd < 2; odd++)
                *(vu32 *)&cache->b[first + row].exponents[pen_dest_slot32(column + odd)] =
                    low_lanes(negated, odd) | high_lanes(negated, odd);
        }
    }
    cache->live[first / PEN_BLOCK_ROWS] = live;
}

static void split_b(pen_multiply_cache *cache, const pen_matrix_job *job, bool low_part) {
    uint64_t with_low = pen_rows_with_low(job->b, job->mode.bits[PEN_SRCB]);
    PEN_FOR_EACH_BIT(i, cache->live[job->b_row / PEN_BLOCK_ROWS]) {
        unsigned row = job->b_row + i;
        FOR_EACH_SLICE(column) {
            vu16 high = *(const vu16 *)&job->b->high[row][column], low = low_bits(job->b, with_low, row, column);
#pragma GCC unroll 2
            for (unsigned odd = 0; odd < 2; odd++) {
                vu32 whole = high_lanes(high, odd) | low_lanes(low, odd), part = whole & (uint32_t)B_HIGH_BITS;
                if (low_part)
                    part = (vu32)((vf32)whole - (vf32)part);
                *(vu32 *)&cache->b[row].parts[low_part][pen_dest_slot32(column + odd)] =
                    part | pen_min_u32(part & ~PEN_SIGN_BIT, pen_splat32(STRAY_BIT));
            }
        }
    }
}

static void find_maxima(pen_multiply_cache *cache, const pen_matrix_job *job, unsigned live) {
    FOR_EACH_SLICE(column) {
#pragma GCC unroll 2
        for (unsigned sum = 0; sum < PEN_SUMS; sum++) {
            const pen_row16 *a_rows = &job->a->high[job->a_row + sum * PEN_SUM_TERMS];
            vu16 a[PEN_SUM_TERMS];
#pragma GCC unroll 8
            for (unsigned k = 0; k < PEN_SUM_TERMS; k++) {
                vu16 datums = *(const vu16 *)&a_rows[k][column];
                a[k] = times_sign16(datums | EXPONENT_MARK, datums & EXPONENT16);
            }
            PEN_FOR_EACH_BIT(i, live) {
                const uint32_t *b = cache->b[job->b_row + i].exponents;
                vu16 largest[2] = {{0}, {0}};
#pragma GCC unroll 8
                for (unsigned k = 0; k < PEN_SUM_TERMS; k++) {
                    vu16 both =
                        subtract_to_zero16(a[k], (vu16)pen_splat32(b[pen_dest_slot32(sum * PEN_SUM_TERMS + k)]));
                    largest[k % 2] = k < 2 ? both : max16(largest[k % 2], both);
                }
                *(vu16 *)&cache->maxima[job->a_row / PEN_FACE_ROWS][job->b_row + i][sum][column] =
                    max16(largest[0], largest[1]) >> EXPONENT16_SHIFT;
            }
        }
    }
}

// Brings the cache up to date for this instruction, and returns its live rows.
PEN_INLINE unsigned prepare(pen_multiply_cache *cache, const pen_matrix_job *job) {
    if (cache->b_version != job->b->version || cache->b_bits != job->mode.bits[PEN_SRCB]) {
        cache->b_version = job->b->version;
        cache->b_bits = job->mode.bits[PEN_SRCB];
        cache->scanned = cache->parts_ready[0] = cache->parts_ready[1] = cache->maxima_ready = 0;
    }
    if (cache->a_version != job->a->version) {
        cache->a_version = job->a->version;
        cache->maxima_ready = 0;
    }
    unsigned block = job->b_row / PEN_BLOCK_ROWS;
    if (!(cache->scanned >> block & 1))
        scan_b(cache, job->b, job->b_row);
    cache->scanned |= 1 << block;
    unsigned live = cache->live[block];
    if (!live)
        return 0;
    bool low_part = job->phase & PEN_PHASE_LOW_B;
    if (!(cache->parts_ready[low_part] >> block & 1))
        split_b(cache, job, low_part);
    cache->parts_ready[low_part] |= 1 << block;
    uint32_t pair = 1U << (job->a_row / PEN_FACE_ROWS * PEN_BLOCK_ROWS + block);
    if (!(cache->maxima_ready & pair))
        find_maxima(cache, job, live);
    cache->maxima_ready |= pair;
    return live & ((1U << job->rows) - 1);
}

typedef enum { A_HIGH, A_LOW, A_LOW_OF_TF32 } a_part;

// What the rows of one instruction share.
typedef struct {
    const pen_src_bank *a;
    uint64_t a_with_low;
    unsigned a_row;
    const pen_row16 *a_high;
    const float *b;          // the first row's parts
    const pen_row16 *maxima; // the first row's
    vu16 rebias;
    dest_rows dest;
} operands;

PEN_INLINE vf32 load_a(const operands *in, unsigned k, unsigned column, bool odd, a_part part) {
    vu16 datums = *(const vu16 *)&in->a_high[k][column];
    if (part == A_HIGH)
        return (vf32)((odd ? (vu32)datums : high_lanes(datums, false)) & (uint32_t)A_HIGH_BITS);
    if (part == A_LOW) {
        // An odd column has its neighbour below it, which cancels.
        vu32 whole = odd ? (vu32)datums : high_lanes(datums, false);
        return (vf32)whole - (vf32)(whole & ((uint32_t)A_HIGH_BITS | UINT16_MAX));
    }
    vu16 low = low_bits(in->a, in->a_with_low, in->a_row + k, column) & A_LOW_BITS;
    vu32 whole = high_lanes(datums, odd) | low_lanes(low, odd);
    return (vf32)whole - (vf32)(whole & (uint32_t)A_HIGH_BITS);
}

// One of the two sums of `count` rows.
PEN_INLINE void sum_products(const operands *in, unsigned first, unsigned count, unsigned sum, unsigned column,
                             a_part part, term terms[][PEN_SUMS]) {
    const size_t b_stride = sizeof((pen_multiply_cache *)0)->b[0] / sizeof(float);
    vf32 total[TOGETHER][2];
#pragma GCC unroll 4
    for (unsigned i = 0; i < count; i++) {
        vu16 exponent =
            subtract_to_zero16(*(const vu16 *)&in->maxima[(first + i) * PEN_SUMS + sum][column], in->rebias);
        vu16 start = (exponent << EXPONENT16_SHIFT) + (SPARE_BITS << EXPONENT16_SHIFT | (MANTISSA16 + 1) / 2);
        terms[i][sum].exponent = exponent;
        total[i][0] = (vf32)high_lanes(start, false);
        total[i][1] = (vf32)high_lanes(start, true);
    }
#pragma GCC unroll 8
    for (unsigned k = sum * PEN_SUM_TERMS; k < (sum + 1) * PEN_SUM_TERMS; k++) {
        vf32 even = load_a(in, k, column, false, part), odd = load_a(in, k, column, true, part);
#pragma GCC unroll 4
        for (unsigned i = 0; i < count; i++) {
            vf32 b = in->b[(first + i) * b_stride + pen_dest_slot32(k)] - (vf32){0};
            total[i][0] = fused_mad(even, b, total[i][0]);
            total[i][1] = fused_mad(odd, b, total[i][1]);
        }
    }
#pragma GCC unroll 4
    for (unsigned i = 0; i < count; i++)
        terms[i][sum].value =
            times_sign16(interleave((vu32)total[i][0], (vu32)total[i][1] << 16), terms[i][sum].exponent);
}

PEN_INLINE void multiply_rows(const operands *in, unsigned first, unsigned count, a_part part) {
    FOR_EACH_SLICE(column) {
        term terms[TOGETHER][PEN_SUMS];
        sum_products(in, first, count, 0, column, part, terms);
        sum_products(in, first, count, 1, column, part, terms);
        for (unsigned i = 0; i < count; i++)
            accumulate(in->dest, first + i, column, terms[i], PEN_SUMS);
    }
}

PEN_INLINE void multiply_live(const operands *in, unsigned live, a_part part) {
    const unsigned all = (1 << TOGETHER) - 1;
    while (live) {
        unsigned first = __builtin_ctz(live);
        bool together = (live >> first & all) == all;
        if (together)
            multiply_rows(in, first, TOGETHER, part);
        else
            multiply_rows(in, first, 1, part);
        live &= ~((together ? all : 1) << first);
    }
}

PEN_INLINE void multiply_into(pen_dest *dest, const pen_matrix_job *job, pen_multiply_cache *cache, bool wide) {
    unsigned live = prepare(cache, job);
    dest_rows rows = find_dest_rows(dest, job->dest_row, wide);
    PEN_FOR_EACH_BIT(row, claim_rows(dest, job, rows) & ~live) {
        FOR_EACH_SLICE(column) {
            accumulate(rows, row, column, NULL, 0);
        }
    }
    if (!live)
        return;
    const operands in = {
        .a = job->a,
        .a_with_low = pen_rows_with_low(job->a, job->mode.bits[PEN_SRCA]),
        .a_row = job->a_row,
        .a_high = &job->a->high[job->a_row],
        .b = cache->b[job->b_row].parts[job->phase / PEN_PHASE_LOW_B],
        .maxima = cache->maxima[job->a_row / PEN_FACE_ROWS][job->b_row],
        .rebias = splat16(BIAS + pen_phase_shift(job->phase)),
        .dest = rows,
    };
    if (!(job->phase & PEN_PHASE_LOW_A))
        multiply_live(&in, live, A_HIGH);
    else if (!in.a_with_low)
        multiply_live(&in, live, A_LOW);
    else
        multiply_live(&in, live, A_LOW_OF_TF32);
}

static void multiply(pen_dest *dest, const pen_matrix_job *job, pen_multiply_cache *cache) {
    if (job->mode.wide)
        multiply_into(dest, job, cache, true);
    else
        multiply_into(dest, job, cache, false);
}

const pen_multiply_routines PEN_SIMD_NAME(pen_multiply) = {.multiply = multiply};
