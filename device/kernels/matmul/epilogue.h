// What both matmul kernels do with a tile of complete sums: the epilogue, the padding, rounding and packing.
#ifndef PEN_KERNELS_MATMUL_EPILOGUE_H
#define PEN_KERNELS_MATMUL_EPILOGUE_H

#include "device/kernels/common/routine.h"
#include "device/kernels/matmul/product.h"

// An epilogue rounds bf16 results itself, and stores them as 16 bits that the packer copies: see result.h.
PEN_INLINE sink sink_of(const pen_product *product, pen_dst tile) {
    if (!product->epilogue.words || PEN_LAYOUT_FORMAT(product->out.layout) != PEN_DATA_BF16)
        return (sink){0};
    return pen_dest_is_32() ? sink_over(product->out.layout, tile) : (sink){PEN_SFPU_UPPER_HALF, true};
}

// Whether finish_tile has more to do than to zero padding.
PEN_INLINE bool finishes_values(const pen_product *product) {
    return product->epilogue.words || product->rounds_blocks;
}

// For the math thread. The tile has `rows` by `cols` values that are not padding.
PEN_INLINE void finish_tile(const pen_product *product, pen_dst tile, uint32_t rows, uint32_t cols) {
    sink to = sink_of(product, tile);
    if (product->epilogue.words)
        routine_run(&product->epilogue, PEN_MATMUL_EPILOGUE, tile, rows, to);
    pen_zero_padding(tile + to.distance, PEN_LAYOUT_HEIGHT(product->out.layout), rows, cols);
    if (product->rounds_blocks)
        round_to_block_float(tile, rows, product->out.layout);
}

// As pen_pack_page, for finished tiles that lie `pitch` rows of Dest apart.
PEN_INLINE void pack_output(const pen_product *product, pen_dst dst, uint32_t count, uint32_t pitch) {
    pen_tile page = pen_cb_reserve(PEN_MATMUL_OUT);
    bool copies = sink_of(product, 0).rounds;
    pen_dst_commit();
    for (uint32_t i = 0; i < count; i++, dst += pitch)
        pack_results(pen_tile_at(page, i), dst, copies ? sink_of(product, dst) : (sink){0});
    pen_dst_release();
    pen_cb_push(PEN_MATMUL_OUT);
}

// For the writer, with a page of the output.
PEN_INLINE void check_output(const pen_product *product, pen_tile page, uint32_t count) {
    if (product->may_not_be_finite)
        check_block_floats(page, count);
}

#endif
