// What matvec_kernel.h does with weights that the matrix unit takes as they are.
#ifndef PEN_KERNELS_MATVEC_FLOAT_WEIGHTS_H
#define PEN_KERNELS_MATVEC_FLOAT_WEIGHTS_H

#include "device/kernels/matvec/column_product.h"
#include "device/kernels/matvec/columns.h"

enum { IS_QUANTIZED = false, PAGES_UNDER_WAY = 2 };

PEN_INLINE void request_page(pen_tile page, const pen_tiles *weights, uint32_t matrix, uint32_t depth, uint32_t first,
                             uint32_t col, uint32_t tiles) {
    pen_read_tiles(page, weights, matrix * depth + first, col, tiles, PEN_ALONG_COLUMN);
}

PEN_INLINE void write_constants(const pen_matvec_args *args) {
    (void)args;
}

typedef struct {
    uint32_t passes; // that the matrix unit is set up for
} products;

PEN_INLINE products start_products(void) {
    return (products){0};
}

PEN_INLINE void multiply_column(const pen_matvec_args *args, products *state, const column *c, pen_dst dst,
                                uint32_t operand) {
    if (PEN_IS_PACK)
        return;
    if (state->passes != args->passes[operand])
        product_init(state->passes = args->passes[operand]);
    const pen_tiles *weights = &args->tensors[operand];
    uint32_t depth = slot_depth(args), page_tiles = args->page_tiles;
    slot_range slots = slots_of(args, c, weights);
    pen_tile row = pen_cb_page(PEN_MATVEC_LEFT);
    product_begin(dst, row.layout, weights->layout);
    pen_cb_wait(PEN_MATVEC_LEFT);
    for (; slots.first < slots.end; slots.first++) {
        pen_tile left = pen_tile_at(row, args->slots.have_own_left * slots.first * depth);
        for (uint32_t k = 0; k < depth; k += page_tiles) {
            product_add(pen_tile_at(left, k), pen_cb_wait(PEN_MATVEC_WEIGHTS), pen_min(page_tiles, depth - k));
            pen_cb_pop(PEN_MATVEC_WEIGHTS);
        }
    }
    product_end();
}

PEN_INLINE void await_products(void) {}

#endif
