// Sums and maxima within a tile in Dest, by the SFPU, which keeps all of fp32's bits.
#ifndef PEN_LIB_REDUCE_H
#define PEN_LIB_REDUCE_H

#include "device/lib/sfpu_tile.h"

typedef enum { PEN_TILE_SUM, PEN_TILE_MAX } pen_tile_reduction;
typedef enum { PEN_EACH_ROW = 1, PEN_EACH_COLUMN, PEN_WHOLE_TILE } pen_tile_span;

// It may overwrite `other`.
PEN_INLINE void pen_sfpu_merge(pen_tile_reduction reduction, pen_vreg total, pen_vreg other) {
    if (reduction == PEN_TILE_MAX)
        pen_sfpu_order(other, total);
    else
        pen_sfpu_add(total, total, other);
}

PEN_INLINE void pen_reduce_each_row(pen_dst tile, uint32_t height, pen_tile_reduction reduction) {
    PEN_FOR_GROUPS (row, height) {
        pen_sfpu_load(PEN_V0, tile + pen_group_at(row));
        for (uint32_t vector = 1; vector < PEN_GROUP_VECTORS; vector++) {
            pen_sfpu_load(PEN_V1, tile + pen_group_at(row) + pen_vector_at(vector));
            pen_sfpu_merge(reduction, PEN_V0, PEN_V1);
        }
        pen_sfpu_reduce_lanes(PEN_V0, reduction == PEN_TILE_MAX);
        PEN_FOR_GROUP_VECTORS (at, row)
            pen_sfpu_store(tile + at, PEN_V0);
    }
}

// The first four registers gather a group's four vectors. SFPTRANSP then brings the rows of each into the same lanes.
PEN_INLINE void pen_reduce_each_column(pen_dst tile, uint32_t height, pen_tile_reduction reduction) {
#pragma unroll
    for (pen_vreg x = PEN_V0; x <= PEN_V3; x++) {
        pen_sfpu_load(x, tile + pen_vector_at(x));
        for (uint32_t row = PEN_SFPU_ROWS; row < height; row += PEN_SFPU_ROWS) {
            pen_sfpu_load(PEN_V4, tile + pen_group_at(row) + pen_vector_at(x));
            pen_sfpu_merge(reduction, x, PEN_V4);
        }
    }
    PEN_PUSH(SFPNOP);
    PEN_PUSH(SFPTRANSP);
    for (pen_vreg x = PEN_V1; x <= PEN_V3; x++)
        pen_sfpu_merge(reduction, PEN_V0, x);
    for (pen_vreg x = PEN_V1; x <= PEN_V3; x++)
        pen_sfpu_copy(x, PEN_V0);
    PEN_PUSH(SFPTRANSP);
    PEN_FOR_GROUPS (row, height)
        for (pen_vreg x = PEN_V0; x <= PEN_V3; x++)
            pen_sfpu_store(tile + pen_group_at(row) + pen_vector_at(x), x);
}

// Replaces every value by the sum or maximum of its row, its column or the tile, padding included. It overwrites all of
// the SFPU's registers. Any thread may call it.
PEN_INLINE void pen_reduce_tile(pen_dst tile, uint32_t height, pen_tile_reduction reduction, pen_tile_span span) {
    if (!PEN_IS_MATH)
        return;
    pen_check_dest_rows(tile, pen_dst_at(0, height, 1), PEN_FACE_ROWS);
    if (PEN_ALL_FORMATS && reduction == PEN_TILE_SUM && pen_dest_is_32() &&
        pen_face_mask(tile, height, 1) & PEN_SELF->checked.integer_faces)
        pen_refuse("Dest holds integers here, and this sums floats");
    pen_sfpu_begin();
    if (span & PEN_EACH_COLUMN && height > 1)
        pen_reduce_each_column(tile, height, reduction);
    if (span & PEN_EACH_ROW)
        pen_reduce_each_row(tile, height, reduction);
}

#endif
