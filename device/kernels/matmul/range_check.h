// Finding the values that the matrix unit would turn into ordinary numbers, and failing the run for them.
//
// The unit reads infinity and NaN as numbers near 2^128, so that NaN times 0 is 0, and a sum that has overflowed can
// come back. Operands must therefore be moderate. An infinite addend then stays as it is, but a NaN would become
// infinite. The cores that share a page of an operand each check a slice of it.
//
// The compute threads keep their verdict on the SFPU's stack of lane flags, since the products may fill Dest and an
// epilogue may use every register. A lane's flag stays set for as long as all that the lane has seen is in range.
#ifndef PEN_KERNELS_MATMUL_RANGE_CHECK_H
#define PEN_KERNELS_MATMUL_RANGE_CHECK_H

#include "device/kernels/matmul/matmul.h"
#include "device/lib/kernel.h"

// The least magnitudes that are out of range, as the bits of an fp32.
#define POWER_OF_TWO(exponent) ((127u + (exponent)) << 23)
#define OPERAND_LIMIT POWER_OF_TWO(PEN_MATMUL_LIMIT_EXPONENT)
#define SQUARES_LIMIT POWER_OF_TWO(2 * PEN_MATMUL_LIMIT_EXPONENT)
#define ADDEND_LIMIT (POWER_OF_TWO(128) + 1)

PEN_OUTLINE void fail_out_of_range(void) {
    pen_kernel_fail(
        "matmul: the addend holds NaN, or an operand holds NaN, infinity or a huge value. The fidelity IEEE "
        "takes any value; the others take magnitudes below 2 to the power of",
        PEN_MATMUL_LIMIT_EXPONENT);
}

// The cores that check one page, and this one's place among them.
typedef struct {
    uint32_t rank, count;
} checkers;

typedef struct {
    uint32_t first, count;
} slice;

PEN_INLINE slice slice_of(uint32_t tiles, checkers cores) {
    uint32_t first = tiles * cores.rank / cores.count;
    return (slice){first, tiles * (cores.rank + 1) / cores.count - first};
}

// A RISC-V core's check of fp32 or bf16 values, which is quick enough for tiles of one row. Adding the distance from
// the limit to the sign bit sets that bit in the magnitudes that reach the limit.
PEN_OUTLINE void check_row_tiles(pen_tile first, uint32_t bytes, uint32_t limit) {
    uint32_t signs = 1u << 31, distance = signs - limit, found = 0;
    if (PEN_LAYOUT_FORMAT(first.layout) == PEN_DATA_BF16) {
        signs |= signs >> 16;
        distance = (distance >> 16) * 0x10001;
    }
    for (uint32_t at = first.address, end = at + bytes; at < end; at += 2 * PEN_L1_UNIT) {
        uint32_t words[2 * PEN_L1_UNIT / 4];
#pragma unroll
        for (uint32_t i = 0; i < 2 * PEN_L1_UNIT / 4; i++)
            words[i] = PEN_WORD(at + 4 * i);
#pragma unroll
        for (uint32_t i = 0; i < 2 * PEN_L1_UNIT / 4; i++)
            found |= (words[i] & ~signs) + distance;
    }
    if (found & signs)
        fail_out_of_range();
}

// The rest is for the compute threads.

PEN_INLINE void open_verdict(void) {
    if (PEN_IS_MATH)
        PEN_PUSH(SFPPUSHC);
}

// Clears the verdict's flag in the lanes where PEN_T0, which is not negative, reaches `limit`.
PEN_INLINE void require_below(uint32_t limit) {
    pen_sfpu_set_bits(PEN_T1, limit);
    PEN_PUSH(SFPPOPC);
    PEN_PUSH(SFPIADD, .vd = PEN_T1, .vc = PEN_T0, .mod1 = PEN_SFPIADD_SUBTRACT);
    PEN_PUSH(SFPPUSHC);
    pen_sfpu_end_if();
}

// Checks full tiles of an operand by the sums of their squares, which cannot cancel. These go to the first 8 rows of
// `sums`, a tile that products have been added to, whose own values meanwhile wait in the SFPU's registers.
PEN_OUTLINE void check_operand(pen_tile page, slice tiles, pen_dst sums) {
    for (uint32_t i = 0; PEN_IS_UNPACK && i < tiles.count; i++) {
        pen_unpack_tile(PEN_UNPACKER_A, pen_tile_at(page, tiles.first + i), PEN_TO_SOURCE);
        pen_unpack_tile(PEN_UNPACKER_B, pen_tile_at(page, tiles.first + i), PEN_TO_SOURCE);
    }
    if (!PEN_IS_MATH)
        return;
    enum { VECTORS = 4 };
    pen_thread_write(PEN_THD_DEST_OFFSET, sums);
    pen_matmul_move(PEN_NEXT_ANY, PEN_MATRIX_ROWS, PEN_MATRIX_ROWS);
    pen_sfpu_begin();
#pragma unroll
    for (uint32_t i = 0; i < VECTORS; i++) {
        pen_sfpu_load(PEN_V0 + i, 2 * i);
        pen_sfpu_store(2 * i, PEN_ZERO);
    }
    pen_matrix_begin();
    for (uint32_t tile = 0; tile < tiles.count; tile++) {
#pragma unroll
        for (uint32_t row = 0; row < 4 * PEN_FACE_ROWS; row += PEN_MATRIX_ROWS)
            PEN_PUSH(ELWMUL, .addr_mod = PEN_NEXT_ANY);
        pen_release_sources(PEN_SRC_BOTH, PEN_RWC_ALL);
    }
    pen_sfpu_begin();
#pragma unroll
    for (uint32_t i = 0; i < VECTORS; i++) {
        pen_sfpu_load(i ? PEN_T1 : PEN_T0, 2 * i);
        if (i)
            pen_sfpu_add(PEN_T0, PEN_T0, PEN_T1);
        pen_sfpu_store(2 * i, PEN_V0 + i);
    }
    require_below(SQUARES_LIMIT);
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
}

// Checks full tiles of the addend in Dest. A sum of squares is NaN only if a term is.
PEN_OUTLINE void check_addend(pen_dst first, uint32_t tiles) {
    if (!PEN_IS_MATH)
        return;
    pen_sfpu_begin();
    pen_sfpu_copy(PEN_T0, PEN_ZERO);
    for (pen_dst face = first, end = pen_dst_at(first, PEN_TILE_WIDTH, tiles); face < end; face += PEN_FACE_ROWS) {
        pen_thread_write(PEN_THD_DEST_OFFSET, face);
#pragma unroll
        for (uint32_t at = 0; at < PEN_FACE_ROWS; at += 2) {
            pen_sfpu_load(PEN_T1, at);
            pen_sfpu_mad(PEN_T0, PEN_T1, PEN_T1, PEN_T0);
        }
    }
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
    PEN_PUSH(SFPSETSGN, .vd = PEN_T0, .vc = PEN_T0, .mod1 = PEN_SFPSET_IMM);
    require_below(ADDEND_LIMIT);
}

// Brings the verdict to the pack thread, as a row that is infinite where a flag has been cleared.
PEN_OUTLINE void close_verdict(void) {
    pen_dst dst = pen_dst_acquire();
    if (PEN_IS_MATH) {
        pen_sfpu_begin();
        pen_sfpu_set(PEN_V0, __builtin_inff());
        PEN_PUSH(SFPPOPC);
        pen_sfpu_copy(PEN_V0, PEN_ZERO);
        pen_sfpu_end_if();
        pen_sfpu_reduce_rows(false);
        PEN_FOR_GROUP_VECTORS (at, 0)
            pen_sfpu_store(dst + at, PEN_V0);
    }
    pen_tile row = pen_cb_page(PEN_MATMUL_VERDICT);
    pen_dst_commit();
    pen_pack_tile(row, dst);
    pen_dst_release();
    if (PEN_IS_PACK) {
        pen_tensix_sync();
        pen_fence();
        check_row_tiles(row, pen_tile_size(row), OPERAND_LIMIT);
    }
}

#endif
