// Storing the SFPU's results for the packer.
//
// The packer would round ties away from zero and turn NaN into infinity (ISA: Packers/FormatConversion). So the SFPU
// rounds bf16 results itself, into the 16-bit view of Dest, and the packer copies the 16 bits.
#ifndef PEN_KERNELS_RESULT_H
#define PEN_KERNELS_RESULT_H

#include "device/kernels/common/block_float.h"

// Where the results for a tile of Dest go.
typedef struct {
    uint32_t distance; // from that tile, for a store
    bool rounds;
} sink;

PEN_INLINE sink in_place(void) {
    return (sink){0, !pen_dest_is_32()};
}

// For results that will be packed as `layout`. `spare` is half a tile of Dest, at or after half of `tile`'s place.
PEN_INLINE sink sink_for(pen_layout layout, pen_dst tile, pen_dst spare) {
    bool is_bf16 = PEN_LAYOUT_FORMAT(layout) == PEN_DATA_BF16;
    return (sink){is_bf16 ? PEN_SFPU_UPPER_HALF + 2 * spare - tile : 0, is_bf16};
}

// The same over the tile itself, for results that are made in the order of Dest's rows: a row of 16 bits takes half of
// one of 32 that has been read by then.
PEN_INLINE sink sink_over(pen_layout layout, pen_dst tile) {
    return sink_for(layout, tile, tile);
}

// Stores PEN_PAIR as the results for the pair at `at`.
PEN_INLINE void store_results(sink to, uint32_t at) {
    if (to.rounds)
        pen_sfpu_round_ties_even(PEN_PAIR);
    pen_sfpu_store(to.distance + at, PEN_PAIR);
}

// As pen_pack_tile, for the results for `tile` of 32-bit Dest.
PEN_INLINE void pack_results(pen_tile out, pen_dst tile, sink from) {
    if (from.rounds) {
        out.layout = PEN_LAYOUT(PEN_DATA_INT16, pen_tile_height(out), pen_tile_size(out));
        tile += from.distance - PEN_SFPU_UPPER_HALF;
        if (PEN_IS_PACK && PEN_SELF->setup[0] != out.layout)
            pen_pack_configure_16_bits(out.layout);
    }
    pen_pack_tile(out, tile);
}

#endif
