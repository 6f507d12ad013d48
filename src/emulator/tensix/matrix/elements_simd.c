// ELWADD, ELWSUB, ELWMUL and MOVA2D in vector form. pen_elements_plain and move.c are the definitions.
#define PEN_TWO_ROWS
#include "emulator/tensix/matrix/accumulate.h"

typedef struct {
    vu16 bits;              // of bf16, for the sign
    vu16 exponent, doubled; // see doubled_mantissa
} operand;

PEN_INLINE operand take_apart(vu16 high, vu16 low) {
    return (operand){high, exponent16(high), doubled_mantissa(high, low)};
}

PEN_INLINE operand load(const pen_src_bank *bank, uint64_t with_low, size_t row, size_t column, unsigned broadcast) {
    vu16 high, low;
    if (broadcast & PEN_BROADCAST_COLUMN)
        column = 0;
    if (broadcast & PEN_BROADCAST_ROW) {
        high = load_row(&bank->high[row][column]);
        low = with_low >> row & 1 ? load_row(&bank->low[row][column]) : (vu16){0};
    } else {
        high = *(const vu16 *)&bank->high[row][column];
        low = low_bits(bank, with_low, row, column);
    }
    return broadcast & PEN_BROADCAST_COLUMN ? take_apart(spread_first(high), spread_first(low)) : take_apart(high, low);
}

PEN_INLINE vu16 aligned(operand x, vu16 exponent) {
    return negate_if16(halve_and_shift16(x.doubled, exponent - x.exponent), x.bits);
}

PEN_INLINE term add(operand a, operand b) {
    vu16 exponent = max16(a.exponent, b.exponent);
    return (term){exponent, aligned(a, exponent) + aligned(b, exponent)};
}

PEN_INLINE term multiply(operand a, operand b, unsigned phase) {
    vu16 a_part = phase & PEN_PHASE_LOW_A ? (vu16)(a.doubled >> 2 & 0x1F) : (vu16)(a.doubled >> 7);
    vu16 b_part = phase & PEN_PHASE_LOW_B ? (vu16)((b.doubled & 0x1E) << 2) : (vu16)(b.doubled >> 5);
    vu16 exponent = zero_unless16(a.exponent + b.exponent, min16(a.exponent, b.exponent));
    return make_term(exponent, splat16(BIAS + pen_phase_shift(phase)),
                     negate_if16(a_part, a.bits) * negate_if16(b_part, b.bits));
}

PEN_INLINE void overwrite(dest_rows rows, unsigned row, unsigned column, term sum) {
    if (!rows.wide) {
        *slice16(rows, row, column) = normalize_bf16((sum16){sum.value, sum.value, sum.exponent});
        return;
    }
    FOR_EACH_HALF (half, HALVES) {
        vu32 doubled = (vu32)((vi32)high_half(sum.value, half) >> (16 - SPARE_BITS - 1));
        *slice32(rows, row, column, half) = normalize_fp32((sum32){doubled, low_half(sum.exponent, half)});
    }
}

// A pass of its own, since shorter chains let the host overlap more rows. `plain` rules out low bits and broadcasts.
PEN_INLINE void make_terms(const pen_matrix_job *job, bool plain, bool is_product, size_t column,
                           term *restrict terms) {
    const pen_src_bank *a_bank = job->a, *b_bank = job->b;
    uint64_t a_with_low = plain ? 0 : pen_rows_with_low(a_bank, job->mode.bits[PEN_SRCA]);
    uint64_t b_with_low = plain ? 0 : pen_rows_with_low(b_bank, job->mode.bits[PEN_SRCB]);
    unsigned broadcast = plain ? 0 : job->broadcast, phase = job->phase;
    vu16 negate = splat16(job->op == PEN_ELEMENT_SUBTRACT ? SIGN16 : 0);
    for (size_t row = 0, a_row = job->a_row, b_row = job->b_row; row < PEN_BLOCK_ROWS; row += VECTOR_ROWS) {
        operand a = load(a_bank, a_with_low, a_row + row, column, 0);
        operand b = load(b_bank, b_with_low, b_row + (broadcast & PEN_BROADCAST_ROW ? 0 : row), column, broadcast);
        b.bits ^= negate;
        terms[row] = is_product ? multiply(a, b, phase) : add(a, b);
    }
}

PEN_INLINE void store_terms(dest_rows rows, bool keep_dest, size_t column, const term *terms) {
    for (size_t row = 0; keep_dest && row < PEN_BLOCK_ROWS; row += VECTOR_ROWS)
        accumulate(rows, row, column, &terms[row], 1, HALVES);
    for (size_t row = 0; !keep_dest && row < PEN_BLOCK_ROWS; row += VECTOR_ROWS)
        overwrite(rows, row, column, terms[row]);
}

static void combine(pen_dest *dest, const pen_matrix_job *job) {
    bool plain = !(job->a->has_low | job->b->has_low | job->broadcast);
    dest_rows rows = find_dest_rows(dest, job->dest_row, job->mode.wide);
    if (job->accumulate)
        claim_rows(dest, job, rows);
    else
        pen_dest_written(dest, job->dest_row, rows.wide, PEN_DEST_WHOLE_GROUP);
    FOR_EACH_SLICE(column) {
        term terms[PEN_BLOCK_ROWS];
        if (job->op == PEN_ELEMENT_MULTIPLY)
            make_terms(job, false, true, column, terms);
        else if (plain)
            make_terms(job, true, false, column, terms);
        else
            make_terms(job, false, false, column, terms);
        if (rows.wide)
            store_terms((dest_rows){rows.first, true}, job->accumulate, column, terms);
        else
            store_terms((dest_rows){rows.first, false}, job->accumulate, column, terms);
    }
}

static void copy(pen_dest *dest, unsigned dest_row, bool wide, const pen_src_bank *bank, unsigned first, bool flush) {
    dest_rows rows = find_dest_rows(dest, dest_row, wide);
    vu16 keep_denormals = splat16(!flush);
    for (unsigned row = 0; row < PEN_BLOCK_ROWS; row += VECTOR_ROWS) {
        FOR_EACH_SLICE(column) {
            vu16 high = *(const vu16 *)&bank->high[first + row][column], keep = (high & EXPONENT16) | keep_denormals;
            high = zero_unless16(high, keep);
            if (wide) {
                vu16 low = zero_unless16(low_bits(bank, bank->has_low, first + row, column), keep);
                FOR_EACH_HALF (half, HALVES)
                    *slice32(rows, row, column, half) = high_half(high, half) | low_half(low, half);
            } else {
                *slice16(rows, row, column) = high;
            }
        }
    }
    pen_dest_written(dest, dest_row, wide, PEN_DEST_WHOLE_GROUP);
}

const pen_element_routines PEN_SIMD_NAME(pen_elements) = {.combine = combine, .copy = copy};
