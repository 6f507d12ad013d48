// Which blocks of a matmul's output are this core's.
#ifndef PEN_KERNELS_MATMUL_BLOCKS_H
#define PEN_KERNELS_MATMUL_BLOCKS_H

#include "device/kernels/matmul/matmul.h"
#include "device/lib/kernel.h"

// `row` and `col` are places in the axes' orders. At the edges a block may be empty: the core then still takes part in
// the multicasts of its row and its column.
typedef struct {
    uint32_t row, rows, col, cols;
    uint32_t right_batch; // the matrix of the right operand that serves it
    bool first_in_row, last_in_row, first_in_column;
} block;

// The tags of reads, by what they bring. Tag 0 is the writes'.
enum { ADDEND_TAG = 1, BACKGROUND_TAG, FIRST_PAGE_TAG };

// Up to `size` of the `total` that remain from `start` on.
PEN_INLINE uint32_t extent(uint32_t start, uint32_t size, uint32_t total) {
    return start < total ? pen_min(size, total - start) : 0;
}

// The matrix of the right operand, and the bias, that a column of the output comes from.
typedef struct {
    const pen_tiles *right, *bias;
    uint32_t col, run; // in those; and the columns from there to their end
} column_source;

PEN_OUTLINE column_source find_source(const pen_matmul_args *args, uint32_t col) {
    column_source source = {&args->product.right, &args->product.bias, col, UINT32_MAX};
    for (const pen_matmul_joined *next = args->joined; next < args->joined + PEN_MATMUL_MOST_JOINED - 1; next++) {
        if (!next->first_col)
            break;
        if (col < next->first_col) {
            source.run = next->first_col - col;
            break;
        }
        source = (column_source){&next->right, &next->bias, col - next->first_col, UINT32_MAX};
    }
    return source;
}

// Reads `count` tiles of a row of the right operand or of the bias, from the output's column `col` on.
PEN_OUTLINE void read_columns(const pen_matmul_args *args, bool of_bias, uint32_t to, uint32_t row, uint32_t col,
                              uint32_t count) {
    for (uint32_t run; count; count -= run, col += run) {
        column_source source = find_source(args, col);
        const pen_tiles *tensor = of_bias ? source.bias : source.right;
        run = pen_min(count, source.run);
        pen_read_tiles((pen_tile){to, tensor->layout}, tensor, row, source.col, run, PEN_ALONG_ROW);
        to += run * PEN_LAYOUT_BYTES(tensor->layout);
    }
}

// The row or column at a place in an axis's order.
PEN_OUTLINE uint32_t in_order(const pen_matmul_axis *axis, uint32_t place) {
    uint32_t banks = axis->banks;
    if (!banks)
        return place;
    uint32_t each = axis->total / banks, longer = axis->total - each * banks;
    for (const uint8_t *first = axis->firsts;; first++) {
        uint32_t count = each + (*first < longer);
        if (place < count)
            return *first + place * banks;
        place -= count;
    }
}

// The same, more quickly, given the row or column at the place before.
PEN_INLINE uint32_t next_in_order(const pen_matmul_axis *axis, uint32_t place, uint32_t before) {
    return !axis->banks ? place : before + axis->banks < axis->total ? before + axis->banks : in_order(axis, place);
}

typedef struct {
    uint32_t first, end;
    uint32_t group, groups; // which of the axis's shares this is, and of how many
} range;

typedef struct {
    range rows, cols;
} share;

PEN_INLINE uint32_t share_start(const pen_matmul_axis *axis, uint32_t group, uint32_t groups) {
    return (group * axis->share_units + group * axis->spare_units / groups) * axis->unit;
}

PEN_INLINE range share_of(const pen_matmul_axis *axis, uint32_t group, uint32_t groups) {
    return (range){share_start(axis, group, groups), share_start(axis, group + 1, groups), group, groups};
}

// The cores of a flat split count down each column in turn, so that a column keeps to one bank.
PEN_INLINE share find_share(const pen_matmul_plan *plan) {
    uint32_t row = pen_core_row(), rows = pen_cores().rows, column = pen_core_column(), columns = pen_cores().columns;
    if (plan->split.flat) {
        column = column * rows + row;
        columns *= rows;
        row = 0;
        rows = 1;
    }
    bool swapped = plan->split.swapped;
    return (share){share_of(&plan->rows, swapped ? column : row, swapped ? columns : rows),
                   share_of(&plan->cols, swapped ? row : column, swapped ? rows : columns)};
}

PEN_OUTLINE void find_block(const pen_matmul_plan *plan, const share *mine, uint32_t round, block *b) {
    uint32_t down = round / plan->col_rounds, across = round - down * plan->col_rounds;
    b->first_in_row = across == 0;
    b->first_in_column = down == 0;
    b->last_in_row = across == plan->col_rounds - 1;
    b->col = mine->cols.first + across * plan->cols.block;
    b->cols = extent(b->col, plan->cols.block, mine->cols.end);

    uint32_t padded_row = mine->rows.first + down * plan->rows.block;
    uint32_t rows = extent(padded_row, plan->rows.block, mine->rows.end),
             batch = rows ? padded_row / plan->padded_span : 0;
    uint32_t row = padded_row - batch * plan->padded_span;
    b->row = batch * plan->span + row;
    b->rows = extent(row, rows, plan->span);
    b->right_batch = batch;
}

#endif
