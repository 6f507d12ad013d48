// What both matmul kernels do with a tile of complete sums: the epilogue, the padding, and packing.
#ifndef PEN_KERNELS_MATMUL_EPILOGUE_H
#define PEN_KERNELS_MATMUL_EPILOGUE_H

#include "device/kernels/elementwise/function_tile.h"
#include "device/kernels/matmul/product.h"

// Where a tile's results go if they may be NaN, which the packer would turn into infinity as it rounds to bf16.
PEN_INLINE sink bf16_sink(pen_dst tile) {
    return (sink){PEN_SFPU_UPPER_HALF + (pen_dest_is_32() ? tile : 0), true};
}

// A tile's room in 32-bit Dest also holds its 16-bit results: in the order of Dest's rows, each store lands on rows
// that have been loaded already.
PEN_OUTLINE void round_to_bf16(pen_dst tile, uint32_t height) {
    sink to = bf16_sink(tile);
    pen_sfpu_begin();
    for (uint32_t row = 0; row<pen_faces(height) * PEN_FACE_ROWS; row += height> 1 ? PEN_SFPU_ROWS : PEN_FACE_ROWS) {
        pen_thread_write(PEN_THD_DEST_OFFSET, tile + row);
        pen_sfpu_load(PEN_PAIR, 0);
        store_results(to, 0);
    }
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
}

// Whether finish_tile has more to do than to zero padding.
PEN_INLINE bool has_epilogue(const pen_product *product) {
    return product->activation || product->keeps_nan;
}

// For the math thread. The tile has `rows` by `cols` values that are not padding.
PEN_INLINE void finish_tile(const pen_product *product, pen_dst tile, uint32_t rows, uint32_t cols) {
    uint32_t height = PEN_LAYOUT_HEIGHT(product->out.layout);
    if (product->activation)
        apply_function(product->activation, tile, rows);
    pen_zero_padding(tile, height, rows, cols);
    if (product->keeps_nan)
        round_to_bf16(tile, height);
}

// As pen_pack_page, for finished tiles that lie `pitch` rows of Dest apart.
PEN_INLINE void pack_output(const pen_product *product, pen_dst dst, uint32_t count, uint32_t pitch) {
    pen_tile page = pen_cb_reserve(PEN_MATMUL_OUT);
    bool keeps_nan = product->keeps_nan;
    pen_dst_commit();
    for (uint32_t i = 0; i < count; i++, dst += pitch)
        pack_results(pen_tile_at(page, i), dst, keeps_nan ? bf16_sink(dst) : (sink){0});
    pen_dst_release();
    pen_cb_push(PEN_MATMUL_OUT);
}

#endif
