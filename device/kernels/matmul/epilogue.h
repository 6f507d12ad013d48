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

// The pack thread finishes tiles, so that the matrix unit can meanwhile work on the other half of Dest. It calls this
// once, before the first. The firmware gives only the math thread its counters and address modes.
PEN_OUTLINE void open_epilogue(const pen_product *product) {
    pen_thread_write(PEN_CFG_SECTION(PEN_THD_DEST_INCR, PEN_ADDR_MOD_NONE), 0);
    pen_thread_write(PEN_CFG_SECTION(PEN_THD_BIAS_INCR, PEN_ADDR_MOD_NONE), 0);
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
    PEN_PUSH(SETRWC, .mask = PEN_RWC_DEST);
    if (product->epilogue.words)
        routine_await(PEN_MATMUL_EPILOGUE);
}

// For the pack thread, after pen_dst_commit: finishes a tile that has `rows` by `cols` values, and packs it.
PEN_OUTLINE void finish_tile(const pen_product *product, pen_tile to, pen_dst tile, uint32_t rows, uint32_t cols) {
    sink results = sink_of(product, tile);
    if (product->epilogue.words)
        routine_apply(routine_find(&product->epilogue, PEN_MATMUL_EPILOGUE), tile, rows, results);
    if (rows < pen_tile_height(to) || cols < PEN_TILE_WIDTH)
        pen_sfpu_fill_padding(tile + results.distance, pen_tile_height(to), rows, cols, PEN_ZERO);
    if (product->rounds_blocks)
        round_to_block_float(tile, rows, to.layout);
    pen_stall(PEN_BLOCK_PACKER, PEN_WAIT_SFPU);
    pack_results(to, tile, results);
}

// For the writer, with a page of the output.
PEN_INLINE void check_output(const pen_product *product, pen_tile page, uint32_t count) {
    if (product->may_not_be_finite)
        check_block_floats(page, count);
}

#endif
