// What both matmul kernels do with a tile of complete sums: the epilogue, the padding, rounding and packing.
#ifndef PEN_KERNELS_MATMUL_EPILOGUE_H
#define PEN_KERNELS_MATMUL_EPILOGUE_H

#include "device/kernels/common/routine.h"
#include "device/kernels/matmul/product.h"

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

// What the pack thread needs for each tile, in its registers.
typedef struct {
    routine_entries routine;
    pen_layout layout;
    bool has_routine, rounds_blocks, stores_16_bits;
} finisher;

PEN_INLINE finisher finisher_of(const pen_product *product) {
    bool has_routine = product->epilogue.words;
    return (finisher){routine_find(&product->epilogue, PEN_MATMUL_EPILOGUE), product->out.layout, has_routine,
                      product->rounds_blocks, has_routine && PEN_LAYOUT_FORMAT(product->out.layout) == PEN_DATA_BF16};
}

// A routine rounds bf16 results itself, and stores them as 16 bits that the packer copies: see result.h.
PEN_INLINE sink sink_of(const finisher *f, pen_dst tile) {
    if (!f->stores_16_bits)
        return (sink){0};
    return pen_dest_is_32() ? sink_over(f->layout, tile) : (sink){PEN_SFPU_UPPER_HALF, true};
}

PEN_OUTLINE void zero_padding(pen_dst tile, uint32_t height, uint32_t rows, uint32_t cols) {
    pen_sfpu_fill_padding(tile, height, rows, cols, PEN_ZERO);
}

// After pen_dst_commit, for a tile that has `rows` by `cols` values.
PEN_INLINE void finish_tile(const finisher *f, pen_dst tile, uint32_t rows, uint32_t cols) {
    sink results = sink_of(f, tile);
    if (f->has_routine)
        routine_apply(f->routine, tile, rows, results);
    if (rows < PEN_LAYOUT_HEIGHT(f->layout) || cols < PEN_TILE_WIDTH)
        zero_padding(tile + results.distance, PEN_LAYOUT_HEIGHT(f->layout), rows, cols);
    if (f->rounds_blocks)
        round_to_block_float(tile, rows, f->layout);
}

// The finished tiles lie `pitch` rows of Dest apart.
PEN_INLINE void pack_finished(const finisher *f, pen_tile page, pen_dst first, uint32_t count, uint32_t pitch) {
    pen_stall(PEN_BLOCK_PACKER, PEN_WAIT_SFPU);
    for (uint32_t i = 0; i < count; i++, first += pitch)
        pack_results(pen_tile_at(page, i), first, sink_of(f, first));
}

// The packer's ReLU takes no time. It would lose a NaN, which the matrix unit's sums never are.
PEN_INLINE uint32_t packer_relu_of(const pen_product *product) {
    uint32_t limit = product->relu_limit, top = 31 - __builtin_clz(limit | 1);
    uint32_t as_bf16 = ((126 + top) << 7) + (limit << (7 - top));
    return limit
               ? PEN_CFG_PLACE(PEN_CFG_RELU_MODE, PEN_PACK_RELU_UP_TO) | PEN_CFG_PLACE(PEN_CFG_RELU_THRESHOLD, as_bf16)
               : PEN_CFG_PLACE(PEN_CFG_RELU_MODE, PEN_PACK_RELU);
}

// With 0 it turns that off.
PEN_INLINE void set_packer_relu(uint32_t setting) {
    if (!PEN_IS_PACK)
        return;
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_PACKER);
    pen_config_modify(PEN_CFG_RELU_MODE, PEN_CFG_MASK(PEN_CFG_RELU_MODE) | PEN_CFG_MASK(PEN_CFG_RELU_THRESHOLD),
                      setting);
}

// For the writer, with a page of the output.
PEN_INLINE void check_output(const pen_product *product, pen_tile page, uint32_t count) {
    if (product->may_not_be_finite)
        check_block_floats(page, count);
}

#endif
