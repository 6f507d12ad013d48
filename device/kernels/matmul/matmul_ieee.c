// A product on the SFPU. This file fetches the operands, and ieee_sums.h has the arithmetic.
#include "device/kernels/matmul/ieee_sums.h"

PEN_INLINE pen_tile left_page(uint32_t k) {
    return pen_cb_page_ahead(PEN_IEEE_LEFT, 2 * PEN_IS_WRITER + k % 2);
}

// Reads this core's half of a tile, or all of a tile of one row.
PEN_INLINE void read_left(const pen_tiles *left, piece p, uint32_t k) {
    pen_place place = pen_tiles_locate(left, PEN_SELF->banks, p.row, k);
    uint32_t bytes = PEN_LAYOUT_BYTES(left->layout) >> (PEN_LAYOUT_HEIGHT(left->layout) > 1);
    pen_noc_read(left_page(k).address, PEN_SELF->bank_xy[place.bank], place.address + PEN_IS_WRITER * bytes, bytes);
}

PEN_INLINE void start_reads(const pen_product *product, piece p, uint32_t k) {
    read_left(&product->left, p, k);
    if (!PEN_IS_READER)
        return;
    uint32_t batch = p.row / (pen_tiles_down_all(&product->out) / product->right.batches);
    pen_read_tiles(pen_cb_reserve(PEN_MATMUL_RIGHT), &product->right, batch * pen_tiles_down(&product->right) + k,
                   p.col, p.width, PEN_ALONG_ROW);
}

PEN_INLINE void bring_operands(const pen_product *product, piece p) {
    start_reads(product, p, 0);
    for (uint32_t k = 0, depth = pen_tiles_across(&product->left); k < depth; k++) {
        pen_wait_reads();
        if (PEN_IS_READER)
            pen_cb_push(PEN_MATMUL_RIGHT);
        if (k + 1 < depth)
            start_reads(product, p, k + 1);
        spread_left(p, left_page(k));
    }
}

PEN_READER void matmul_ieee_read(const pen_matmul_ieee_args *args) {
    const pen_product *product = &args->product;
    PEN_FOR_MY_ITEMS (index, count_pieces(args)) {
        piece p = find_piece(args, index);
        bring_operands(product, p);
        bring_terms(product, p);
    }
}

PEN_WRITER void matmul_ieee_write(const pen_matmul_ieee_args *args) {
    routine_fetch(&args->product.epilogue, PEN_MATMUL_EPILOGUE);
    PEN_FOR_MY_ITEMS (index, count_pieces(args)) {
        piece p = find_piece(args, index);
        if (p.rows > FIRST_ROW)
            bring_operands(&args->product, p);
        store_piece(&args->product, p);
    }
}

PEN_COMPUTE void matmul_ieee_compute(const pen_matmul_ieee_args *args) {
    compute_pieces(args);
}
