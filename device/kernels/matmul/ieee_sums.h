// A product in fp32 multiply-adds on the SFPU, which keeps all of fp32 and takes infinity and NaN as IEEE 754 does.
//
// A register has 4 rows of 8 lanes. It takes the right operand as that lies in Dest: 4 places of the depth by 8
// columns. The matching register of the left operand has one value to a row, in all 8 lanes:
//
//     a[m][k]    a[m][k]   ...        b[k][0]    b[k][2]   ...
//     a[m][k+1]  a[m][k+1] ...   x    b[k+1][0]  b[k+1][2] ...      and so on for k+2 and k+3
//
// So each row of the product's register sums a quarter of the depth, and the rows are added at the end of a tile. The
// SFPU is slow to move values between lanes, so the reader and the writer spread the left operand's values in L1.
#ifndef PEN_KERNELS_MATMUL_IEEE_SUMS_H
#define PEN_KERNELS_MATMUL_IEEE_SUMS_H

#include "device/kernels/matmul/epilogue.h"
#include "device/kernels/matmul/matmul_ieee.h"

enum { PAGE_ROWS = 2 * PEN_IEEE_ROW_PAIRS, TILE_ROWS = 4 * PEN_FACE_ROWS };

// Dest, in its rows. The totals take the last tile of the sums and of the right operand, where the width allows.
enum { SUMS = 0, RIGHT = PEN_IEEE_MOST_WIDTH * TILE_ROWS, SPREAD = 2 * RIGHT, FIRST_TOTAL = RIGHT - TILE_ROWS };

// Tiles of a row of the output.
typedef struct {
    uint32_t row, col, width;
    uint32_t rows; // of values, that are not padding
} piece;

PEN_INLINE uint32_t pieces_across(const pen_matmul_ieee_args *args) {
    return pen_div_up(pen_tiles_across(&args->product.out), args->width);
}

PEN_INLINE uint32_t count_pieces(const pen_matmul_ieee_args *args) {
    return pen_tiles_down_all(&args->product.out) * pieces_across(args);
}

PEN_FUNCTION piece find_piece(const pen_matmul_ieee_args *args, uint32_t index) {
    const pen_tiles *out = &args->product.out;
    uint32_t row = index / pieces_across(args), col = index % pieces_across(args) * args->width;
    return (piece){row, col, pen_min(args->width, pen_tiles_across(out) - col), pen_real_rows(out, row)};
}

// Rows i and i + 4 of a page make a pair. This is the number of pairs, for the page that starts at `row`.
PEN_INLINE uint32_t count_pairs(piece p, uint32_t row) {
    return pen_min(p.rows - row, PEN_IEEE_ROW_PAIRS);
}

// The reader and the writer.

enum { FIRST_ROW = PEN_IS_READER ? 0 : PEN_FACE_ROWS, MY_BUFFER = PEN_IS_READER ? PEN_IEEE_UPPER : PEN_IEEE_LOWER };

PEN_INLINE uint32_t value_at(uint32_t address, uint32_t size) {
    return size == sizeof(float) ? PEN_WORD(address) : (uint32_t) * (volatile uint16_t *)address << 16;
}

// Makes a row of Dest from each column of two rows of a face: the first row's value in the even columns, and the
// second's in the odd ones.
PEN_INLINE void spread_face_rows(uint32_t to, uint32_t first, uint32_t second, uint32_t size) {
    enum { AT_ONCE = 4 }; // so that no store waits for its load
#pragma nounroll
    for (uint32_t col = 0; col < PEN_FACE_WIDTH; col += AT_ONCE, to += AT_ONCE * PEN_FACE_WIDTH * sizeof(float)) {
        uint32_t values[AT_ONCE][2];
#pragma unroll
        for (uint32_t i = 0; i < 2 * AT_ONCE; i++)
            values[i / 2][i % 2] = value_at((i % 2 ? second : first) + (col + i / 2) * size, size);
#pragma unroll
        for (uint32_t i = 0; i < AT_ONCE * PEN_FACE_WIDTH; i++)
            PEN_WORD(to + i * sizeof(float)) = values[i / PEN_FACE_WIDTH][i % 2];
    }
}

// A tile of one row pairs that row with itself.
PEN_FUNCTION void spread_left(piece p, pen_tile half) {
    for (uint32_t row = FIRST_ROW; row < pen_min(p.rows, FIRST_ROW + PEN_FACE_ROWS); row += PAGE_ROWS) {
        uint32_t to = pen_cb_reserve(MY_BUFFER).address;
        for (uint32_t pair = 0; pair < count_pairs(p, row); pair++) {
            pen_row_halves from = pen_find_row(half.layout, row - FIRST_ROW + pair);
            uint32_t apart = pen_tile_height(half) > 1 ? PEN_IEEE_ROW_PAIRS * from.bytes : 0;
#pragma nounroll
            for (uint32_t face = 0; face < 2; face++, to += PEN_FACE_DATUMS * sizeof(float)) {
                uint32_t first = half.address + (face ? from.right : from.left);
                if (PEN_LAYOUT_FORMAT(half.layout) == PEN_DATA_FP32)
                    spread_face_rows(to, first, first + apart, sizeof(float));
                else
                    spread_face_rows(to, first, first + apart, sizeof(uint16_t));
            }
        }
        pen_cb_push(MY_BUFFER);
    }
}

// For the reader, after the operands.
PEN_INLINE void bring_terms(const pen_product *product, piece p) {
    if (product->addend.layout)
        pen_fill_page(PEN_MATMUL_ADDEND, &product->addend, p.row % pen_tiles_down_all(&product->addend), p.col,
                      p.width);
    if (product->bias.layout)
        pen_fill_page(PEN_MATMUL_BIAS, &product->bias, 0, p.col, p.width);
}

PEN_INLINE void store_piece(const pen_product *product, piece p) {
    check_output(product, pen_cb_wait(PEN_MATMUL_OUT), p.width);
    pen_drain_page(PEN_MATMUL_OUT, &product->out, p.row, p.col, p.width);
}

// The math thread. Until a piece is complete, one register's worth of its sums holds a pair of rows of a face: the even
// columns of the first row, its odd columns, and the same of the second row.

// Adds a pair of spread rows times the two faces that begin at `right` to the sums at `sums`. The places of the
// operands are constants, which lets every instruction be pushed in one cycle.
PEN_INLINE void multiply_pair(uint32_t pair, pen_dst right, pen_dst sums) {
    const pen_vreg a = PEN_V4, even = PEN_T0, odd = PEN_T1, b = PEN_PAIR_OF(even, odd);
#pragma unroll
    for (uint32_t k = 0; k < PEN_TILE_WIDTH; k += PEN_SFPU_ROWS) {
        pen_sfpu_load(b, right + pen_group_at(k));
#pragma unroll
        for (uint32_t row = 0; row < 2; row++) {
            pen_vreg sum = PEN_PAIR_OF(PEN_V0 + 2 * row, PEN_V1 + 2 * row);
            pen_sfpu_load(a, SPREAD + pair * PEN_TILE_WIDTH + k + row * PEN_SFPU_ODD_COLUMNS);
            pen_sfpu_mad(sum, a, b, k ? sum : PEN_ZERO);
        }
    }
    pen_sfpu_transpose_rows();
    pen_sfpu_add(PEN_PAIR, PEN_PAIR, PEN_PAIR_OF(PEN_V2, PEN_V3));
    pen_sfpu_load(a, sums);
    pen_sfpu_add(PEN_V0, PEN_V0, PEN_V1);
    pen_sfpu_add(PEN_V0, PEN_V0, a);
    pen_sfpu_store(sums, PEN_V0);
}

PEN_OUTLINE void multiply_page(pen_dst sums, uint32_t pairs, uint32_t width) {
    pen_sfpu_begin();
#pragma clang loop unroll(full)
    for (uint32_t pair = 0; pair < PEN_IEEE_ROW_PAIRS; pair++)
#pragma clang loop unroll(full)
        for (uint32_t tile = 0; tile < PEN_IEEE_MOST_WIDTH; tile++)
            if (pair < pairs && tile < width) {
                pen_dst at = tile * TILE_ROWS;
                multiply_pair(pair, RIGHT + at, sums + at + 2 * pair);
                multiply_pair(pair, RIGHT + at + PEN_FACE_ROWS, sums + at + PEN_FACE_ROWS + 2 * pair);
            }
}

PEN_OUTLINE void zero_tile(pen_dst tile, uint32_t rows) {
    pen_sfpu_begin();
    PEN_FOR_PAIRS_OF (at, tile, rows)
        pen_sfpu_store(at, PEN_PAIR_OF(PEN_ZERO, PEN_ZERO));
}

PEN_OUTLINE void add_tile(pen_dst to, pen_dst from, uint32_t rows) {
    pen_sfpu_begin();
    PEN_FOR_GROUPS (row, rows)
#pragma unroll
        for (uint32_t face = 0; face <= PEN_FACE_ROWS; face += PEN_FACE_ROWS) {
            uint32_t at = pen_group_at(row) + face;
            pen_sfpu_load(PEN_PAIR, to + at);
            pen_sfpu_load(PEN_T0_PAIR, from + at);
            pen_sfpu_add(PEN_PAIR, PEN_PAIR, PEN_T0_PAIR);
            pen_sfpu_store(to + at, PEN_PAIR);
        }
}

// Puts the sums of each page's rows where a tile has them.
PEN_INLINE void order_sums(pen_dst tile, uint32_t rows) {
    for (uint32_t row = 0; row < rows; row += PAGE_ROWS)
        for (uint32_t face = 0; face <= PEN_FACE_ROWS; face += PEN_FACE_ROWS) {
            pen_dst at = tile + pen_group_at(row) + face;
            pen_sfpu_load(PEN_PAIR, at);
            pen_sfpu_load(PEN_PAIR_OF(PEN_V2, PEN_V3), at + PEN_SFPU_ROWS);
            pen_sfpu_transpose_rows();
            pen_sfpu_store(at, PEN_PAIR);
            pen_sfpu_store(at + PEN_SFPU_ROWS, PEN_PAIR_OF(PEN_V2, PEN_V3));
        }
}

// All three compute threads.

// Loads a page of tiles to RIGHT and on, a full tile's room apart whatever their height.
PEN_FUNCTION void load_page(uint32_t cb, uint32_t count, uint32_t height, uint32_t broadcast) {
    pen_tile page = pen_cb_wait(cb);
    if (height > 1 && !broadcast)
        pen_load_tiles(RIGHT, page, count);
    else
        for (uint32_t i = 0; i < count; i++)
            pen_load_spread(RIGHT + i * TILE_ROWS, height, pen_tile_at(page, i), broadcast);
    pen_cb_pop(cb);
}

// Two pairs lie as one full tile does, which is quicker to load. The packer is idle, and so clears nothing meanwhile.
PEN_INLINE void load_spread_rows(uint32_t cb, uint32_t pairs) {
    pen_tile page = pen_cb_wait(cb);
    if (pairs % 2 == 0) {
        page.layout = PEN_LAYOUT(PEN_DATA_FP32, PEN_TILE_WIDTH, 2 * pen_tile_size(page));
        pairs /= 2;
    }
    if (PEN_IS_MATH)
        pen_await_direct_load();
    else
        pen_load_direct(SPREAD, page, pairs);
    pen_cb_pop(cb);
}

PEN_INLINE void multiply_tiles(piece p) {
    load_page(PEN_MATMUL_RIGHT, p.width, PEN_TILE_WIDTH, 0);
    for (uint32_t row = 0; row < p.rows; row += PAGE_ROWS) {
        uint32_t cb = row < PEN_FACE_ROWS ? PEN_IEEE_UPPER : PEN_IEEE_LOWER, pairs = count_pairs(p, row);
        load_spread_rows(cb, pairs);
        if (PEN_IS_MATH)
            multiply_page(SUMS + pen_group_at(row), pairs, p.width);
    }
}

// Adding K-blocks to totals keeps the error of a long sum near that of two sums as long as its square root.
PEN_INLINE void sum_products(const pen_matmul_ieee_args *args, piece p) {
    uint32_t depth = pen_tiles_across(&args->product.left), rows = (p.rows + PAGE_ROWS - 1) & -PAGE_ROWS;
    bool has_totals = args->k_block < depth;
    for (uint32_t k = 0; k < depth;) {
        uint32_t end = pen_min(depth, k + args->k_block);
        for (uint32_t i = 0; PEN_IS_MATH && i < p.width; i++) {
            if (has_totals && k == 0)
                zero_tile(FIRST_TOTAL + i * RIGHT, rows);
            zero_tile(SUMS + i * TILE_ROWS, k ? rows : PEN_TILE_WIDTH);
        }
        for (; k < end; k++)
            multiply_tiles(p);
        for (uint32_t i = 0; PEN_IS_MATH && i < p.width; i++) {
            pen_dst sums = SUMS + i * TILE_ROWS, totals = FIRST_TOTAL + i * RIGHT;
            if (has_totals)
                add_tile(k < depth ? totals : sums, k < depth ? sums : totals, rows);
            if (k == depth)
                order_sums(sums, rows);
        }
    }
}

PEN_FUNCTION void add_page(uint32_t cb, piece p, uint32_t height, uint32_t broadcast) {
    load_page(cb, p.width, height, broadcast);
    for (uint32_t i = 0; PEN_IS_MATH && i < p.width; i++)
        add_tile(SUMS + i * TILE_ROWS, RIGHT + i * TILE_ROWS, p.rows);
}

PEN_INLINE void finish_piece(const pen_product *product, piece p) {
    uint32_t height = PEN_LAYOUT_HEIGHT(product->out.layout);
    if (product->bias.layout)
        add_page(PEN_MATMUL_BIAS, p, height, height > 1 ? PEN_BROADCAST_ROW : 0);
    if (product->addend.layout)
        add_page(PEN_MATMUL_ADDEND, p, height, product->addend_broadcast);
    pen_tile page = pen_cb_reserve(PEN_MATMUL_OUT);
    pen_dst_commit();
    if (PEN_IS_PACK) {
        finisher f = finisher_of(product);
        for (uint32_t i = 0; i < p.width; i++)
            finish_tile(&f, SUMS + i * TILE_ROWS, p.rows, pen_real_cols(&product->out, p.col + i));
        pack_finished(&f, page, SUMS, p.width, TILE_ROWS);
    }
    pen_dst_release();
    pen_cb_push(PEN_MATMUL_OUT);
}

PEN_INLINE void compute_pieces(const pen_matmul_ieee_args *args) {
    pen_compute_init((pen_compute_options){.whole = true});
    if (PEN_IS_PACK)
        open_epilogue(&args->product);
    PEN_FOR_MY_ITEMS (index, count_pieces(args)) {
        piece p = find_piece(args, index);
        pen_dst_acquire();
        sum_products(args, p);
        finish_piece(&args->product, p);
    }
}

#endif
