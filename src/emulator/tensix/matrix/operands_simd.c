// Fills the vector MVMUL's cache from SrcA and SrcB, a block or a face at a time.
#include "emulator/tensix/matrix/operands.h"

// The exponent of a product is that of SrcA plus A_OFFSET, less the distance of SrcB's below B_TOP. As no operand is
// awkward, each of these fits a byte, and a subtraction that stops at zero deals with underflow and zeros alike.
enum { B_TOP = PEN_AWKWARD_EXPONENT - 1, A_OFFSET = B_TOP - BIAS };
_Static_assert(B_TOP + A_OFFSET + SPARE_BITS < INFINITE_EXPONENT, "an accumulator's start must be finite");

// The rows that may not be all zero. Where that is two of four, it takes all four, which costs no more.
PEN_INLINE unsigned find_live_rows(const pen_src_bank *b, size_t first) {
    unsigned used = (uint8_t)(b->used >> first), live = 0;
    if (!(used & (used - 1)))
        return used;
    PEN_FOR_EACH_BIT (row, used) {
        FOR_EACH_SLICE(column) {
            live |= (unsigned)any_set(*(const vu16 *)&b->high[first + row][column] & EXPONENT16) << row;
        }
    }
    for (unsigned four = 0xF; four <= UINT8_MAX; four <<= 4)
        live |= (live & four) & ((live & four) - 1) ? four : 0;
    return live;
}

__attribute__((noinline)) static void scan_b(pen_multiply_cache *cache, const pen_src_bank *b, size_t first) {
    unsigned live = find_live_rows(b, first);
    cache->live[first / PEN_BLOCK_ROWS] = live;
    PEN_FOR_EACH_BIT (row, live) {
        for (size_t k = 0; k < PEN_SUM_TERMS; k += PEN_LANES32) {
            const uint16_t *datums = &b->high[first + row][k];
            vu16 both = (vu16)(widen(datums) | widen(datums + PEN_SUM_TERMS) << 16), exponents = exponent16(both);
            vu32 below = (vu32)(((B_TOP - exponents) | (vu16)(exponents == 0)) & UINT8_MAX);
            vu32 bytes = (below | below >> 8) & UINT16_MAX;
            *(vu32 *)&cache->b_exponents[first + row][k] = bytes | bytes << 16;
        }
    }
}

__attribute__((noinline)) static void split_b(pen_multiply_cache *cache, const pen_matrix_job *job, bool low) {
    const pen_src_bank *b = job->b;
    uint64_t with_low = pen_rows_with_low(b, job->mode.bits[PEN_SRCB]);
    size_t first = job->b_row;
    PEN_FOR_EACH_BIT (i, cache->live[first / PEN_BLOCK_ROWS]) {
#pragma GCC unroll 2
        for (size_t row = first + i, k = 0; k < PEN_ROW_DATUMS; k += PEN_LANES32) {
            vu32 datums = widen(&b->high[row][k]) << 16;
            if (with_low >> row & 1)
                datums |= widen(&b->low[row][k]);
            vu32 part = (vu32)part_of(datums, B_HIGH_BITS, low);
            *(vu32 *)&cache->b_parts[low][row][k] = part | pen_min_u32(part << 1, pen_splat32(1));
        }
    }
}

// Each lane has a byte for each of the two sums.
PEN_INLINE void find_maxima(pen_multiply_cache *cache, const pen_matrix_job *job, unsigned live) {
    const pen_row16 *face = &job->a->high[job->a_row];
    const uint32_t(*b)[PEN_SUM_TERMS] = &cache->b_exponents[job->b_row];
    pen_row16 *maxima = &cache->maxima[job->a_row / PEN_FACE_ROWS][job->b_row];
    FOR_EACH_SLICE(column) {
        vu8 a[PEN_SUM_TERMS];
#pragma GCC unroll 8
        for (size_t k = 0; k < PEN_SUM_TERMS; k++) {
            vu16 first = *(const vu16 *)&face[k][column], second = *(const vu16 *)&face[k + PEN_SUM_TERMS][column];
            vu8 exponents = interleave_bytes(first >> EXPONENT16_SHIFT, second + second);
            a[k] = (exponents + A_OFFSET) & ~(vu8)(exponents == 0);
        }
        PEN_FOR_EACH_BIT (row, live) {
            vu8 largest[2];
#pragma GCC unroll 8
            for (size_t k = 0; k < PEN_SUM_TERMS; k++) {
                vu8 exponent = subtract_to_zero8(a[k], (vu8)pen_splat32(b[row][k]));
                largest[k % 2] = k < 2 ? exponent : max8(largest[k % 2], exponent);
            }
            *(vu8 *)&maxima[row][column] = max8(largest[0], largest[1]);
        }
    }
}

PEN_INLINE void convert_rows(const pen_src_bank *a, size_t first, uint64_t with_low, bool low,
                             float out[][PEN_ROW_DATUMS]) {
#pragma GCC unroll 4
    for (size_t row = 0; row < PEN_FACE_ROWS; row++) {
        FOR_EACH_SLICE(column) {
            vu16 high = *(const vu16 *)&a->high[first + row][column];
            vu16 rest = low_bits(a, with_low, first + row, column) & (uint16_t)A_USED_BITS;
            FOR_EACH_HALF (half, HALVES)
                *(vf32 *)&out[row][half_at(column, half)] = a_part(high_half(high, half) | low_half(rest, half), low);
        }
    }
}

void PEN_SIMD_NAME(pen_convert_face)(const pen_matrix_job *job, float face[][PEN_ROW_DATUMS]) {
    bool low = job->phase & PEN_PHASE_LOW_A;
    uint64_t with_low = pen_rows_with_low(job->a, job->mode.bits[PEN_SRCA]);
    if (!low)
        convert_rows(job->a, job->a_row, 0, false, face);
    else if (!with_low)
        convert_rows(job->a, job->a_row, 0, true, face);
    else
        convert_rows(job->a, job->a_row, with_low, true, face);
}

void PEN_SIMD_NAME(pen_prepare_pair)(pen_multiply_cache *cache, const pen_matrix_job *job, size_t pair) {
    size_t block = job->b_row / PEN_BLOCK_ROWS;
    bool low = job->phase & PEN_PHASE_LOW_B;
    if (!((cache->b_parts_ready[0] | cache->b_parts_ready[1]) >> block & 1))
        scan_b(cache, job->b, job->b_row);
    if (!(cache->b_parts_ready[low] >> block & 1))
        split_b(cache, job, low);
    cache->b_parts_ready[low] |= 1 << block;
    if (cache->live[block] && !(cache->pairs_ready[!low] >> pair & 1)) {
        find_maxima(cache, job, cache->live[block]);
        cache->ahead_phase[pair] = 0;
    }
    cache->pairs_ready[low] |= 1U << pair;
}
