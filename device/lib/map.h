// A whole element-wise kernel from one vector function. Its elements are those of the inputs and then of the outputs,
// in the order of the arguments, to which its second parameter points.
//
//     typedef struct { pen_tiles x, out; float slope; } leaky_args;
//     PEN_VECTOR void leaky(float *v, const leaky_args *args) { v[1] = v[0] > 0 ? v[0] : args->slope * v[0]; }
//     PEN_ELEMENTWISE(leaky_args, 1, 1, leaky)
#ifndef PEN_LIB_MAP_H
#define PEN_LIB_MAP_H

#include "device/lib/streams.h"

// The packer rounds ties away from zero, and makes NaN infinite. So the SFPU rounds a result to bf16, as for the ops,
// into the 16-bit view of its tile. A row of that takes half of a row of 32 bits which has been read by then.
PEN_FUNCTION void pen_round_tile_to_bf16(pen_dst tile, uint32_t height) {
    pen_stall(PEN_BLOCK_SFPU, PEN_WAIT_MATRIX);
    pen_sfpu_set_16_bits(PEN_T2, PEN_SFPLOADI_UINT16, INT16_MAX);
    pen_sfpu_set_16_bits(PEN_V2, PEN_SFPLOADI_UINT16, 1);
    uint32_t end = tile + pen_dst_at(0, height, 1), rows = height > PEN_FACE_ROWS ? end - tile : height;
    for (pen_dst face = tile; face<end; face += height> PEN_FACE_ROWS ? rows : PEN_FACE_ROWS)
        for (pen_dst at = face; at < face + rows; at += PEN_SFPU_ROWS) {
            pen_push(pen_offset_instruction(at));
            pen_sfpu_load(PEN_PAIR, 0);
            pen_sfpu_signed_mad(PEN_PAIR, PEN_PAIR, PEN_ONE, PEN_ZERO,
                                PEN_SFPMAD_NEGATE_VC); // a NaN that no carry spoils
            PEN_SFPU_PUSH(SFPSHFT, PEN_T0_PAIR, PEN_PAIR, .imm12 = -16,
                          .mod1 = PEN_SFPSHFT_IMM | PEN_SFPSHFT_IMM_SHIFTS_VC);
            PEN_SFPU_PUSH(SFPAND, PEN_T0_PAIR, PEN_V2);
            pen_sfpu_add_to(PEN_PAIR, PEN_T0_PAIR);
            pen_sfpu_add_to(PEN_PAIR, PEN_T2);
            pen_sfpu_store(PEN_SFPU_UPPER_HALF + tile, PEN_PAIR);
        }
    pen_push(pen_offset_instruction(0));
}

// As pen_pack_next_tile, for such a tile.
PEN_INLINE void pen_pack_next_bf16(uint32_t cb, pen_dst tile, const pen_walk *walk) {
    pen_tile to = pen_next_output(cb, walk);
    to.layout = PEN_LAYOUT(PEN_DATA_INT16, pen_tile_height(to), pen_tile_size(to));
    pen_check_page(to, 1);
    if (PEN_SELF->setup[0] != to.layout)
        pen_pack_configure_16_bits(to.layout);
    pen_pack_unchecked(to, 2 * tile);
    if (pen_walk_ends_page(walk))
        pen_cb_push(cb);
}

PEN_INLINE bool pen_buffer_is_bf16(uint32_t cb) {
    return PEN_LAYOUT_FORMAT(PEN_SELF->cursors[cb].layout) == PEN_DATA_BF16;
}

PEN_INLINE void pen_map_load(pen_dst dst, uint32_t inputs, const pen_walk *tile) {
    for (uint32_t i = 0; i < inputs; i++)
        pen_load_next(pen_dst_tile(dst, i), i, tile);
}

PEN_INLINE void pen_map_pack(pen_dst dst, uint32_t first, uint32_t end, uint32_t height, const pen_walk *tile) {
    for (uint32_t i = first; PEN_IS_MATH && i < end; i++)
        if (pen_buffer_is_bf16(i))
            pen_round_tile_to_bf16(pen_dst_tile(dst, i), height);
    pen_dst_commit();
    for (uint32_t i = first; i < end; i++) {
        if (PEN_IS_PACK && pen_buffer_is_bf16(i))
            pen_pack_next_bf16(i, pen_dst_tile(dst, i), tile);
        else
            pen_pack_next_tile(i, pen_dst_tile(dst, i), tile);
    }
    pen_dst_release();
}

// Returns how many tiles of Dest go round.
PEN_INLINE uint32_t pen_map_begin(const pen_vector_facts *facts, uint32_t inputs, uint32_t outputs) {
    enum { HALF_TILES = PEN_DEST32_HALF_ROWS / (4 * PEN_FACE_ROWS) };
    uint32_t output_mask = ((1u << outputs) - 1) << inputs;
    if (facts->named > inputs + outputs)
        pen_refuse("the vector function uses more elements than the kernel has inputs and outputs");
    if (output_mask & ~facts->written)
        pen_refuse("the vector function leaves an output unwritten: the outputs' elements come after the inputs'");
    bool whole = facts->tiles > HALF_TILES;
    pen_compute_init((pen_compute_options){.whole = whole});
    return HALF_TILES << whole;
}

#define PEN_ELEMENTWISE(type, inputs, outputs, function)                                            \
    PEN_STREAMS(type, inputs, outputs, PEN_BY_PAGES)                                                \
    PEN_COMPUTE void pen_map_compute(const type *pen_map_args) {                                    \
        extern const pen_vector_facts pen_facts_##function;                                         \
        uint32_t pen_map_tiles = pen_map_begin(&pen_facts_##function, inputs, outputs);             \
        uint32_t pen_map_height = PEN_LAYOUT_HEIGHT(((const pen_tiles *)pen_map_args)->layout);     \
        type pen_map_copy = *pen_map_args; /* in local RAM, which is quicker */                     \
        PEN_FOR_MY_TILES (pen_map_tile, (const pen_tiles *)pen_map_args, PEN_BY_PAGES) {            \
            pen_dst pen_map_dst = pen_dst_acquire();                                                \
            pen_map_load(pen_map_dst, inputs, &pen_map_tile);                                       \
            pen_apply_to_rows(function, pen_map_dst, pen_map_tiles, pen_map_height, &pen_map_copy); \
            pen_map_pack(pen_map_dst, inputs, (inputs) + (outputs), pen_map_height, &pen_map_tile); \
        }                                                                                           \
    }

#endif
