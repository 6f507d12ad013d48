// The vector MVMUL cannot take huge datums. But a product depends only on the sum of its factors' exponents, so if all
// of SrcA is huge and all of SrcB is small, it can work on copies that have traded some of their exponents.
#define PEN_TWO_ROWS
#include "emulator/tensix/matrix/matrix.h"
#include "emulator/tensix/row_lanes.h"

enum { TRADED = UINT8_MAX + 1 - PEN_AWKWARD_EXPONENT };

#define COPY_VERSIONS (1ULL << 63) // which no bank reaches

// Tells whether all the datums are then normal and not awkward. Denormals count as zero, and become it.
PEN_INLINE bool add_to_exponents(pen_src_bank *to, const pen_src_bank *from, int amount) {
    vu16 outside = {0};
    uint64_t rows = to->used | from->used;
    rows = VECTOR_ROWS > 1 ? (rows | rows >> 1) & 0x5555555555555555 : rows;
    for (; rows; rows &= rows - 1) {
        size_t row = __builtin_ctzll(rows);
        FOR_EACH_SLICE(column) {
            vu16 datums = *(const vu16 *)&from->high[row][column], exponents = exponent16(datums);
            vu16 moved = exponents + (uint16_t)(amount - 1);
            outside |= zero_unless16((vu16)(moved >= PEN_AWKWARD_EXPONENT - 1), exponents);
            *(vu16 *)&to->high[row][column] =
                zero_unless16(datums + (uint16_t)(amount * (1 << EXPONENT16_SHIFT)), exponents);
        }
    }
    for (rows = from->has_low; rows; rows &= rows - 1) {
        size_t row = __builtin_ctzll(rows);
        for (size_t column = 0; column < PEN_ROW_DATUMS; column++)
            to->low[row][column] = to->high[row][column] ? from->low[row][column] : 0;
    }
    to->version = from->version | COPY_VERSIONS;
    to->used = from->used;
    to->has_low = from->has_low;
    return !any_set(outside);
}

// A copy's `valid` tells whether the vector MVMUL can take it.
static bool rebalance(pen_matrix_job *job, pen_src_bank copies[PEN_SRCS]) {
    pen_src_bank *a = &copies[PEN_SRCA], *b = &copies[PEN_SRCB];
    if (a->version != (job->a->version | COPY_VERSIONS))
        a->valid = add_to_exponents(a, job->a, -TRADED);
    if (a->valid && b->version != (job->b->version | COPY_VERSIONS))
        b->valid = add_to_exponents(b, job->b, TRADED);
    if (!a->valid || !b->valid)
        return false;
    job->a = a;
    job->b = b;
    return true;
}

const pen_rebalance_routines PEN_SIMD_NAME(pen_rebalance) = {.rebalance = rebalance};
