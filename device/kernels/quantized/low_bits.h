// The unpackers have no format of 1 bit, so a chunk's single low bits first become codes of 2 bits, with a sign of 0.
// They go through Dest, where the pack thread has the SFPU part them, and back to L1.
#ifndef PEN_KERNELS_QUANTIZED_LOW_BITS_H
#define PEN_KERNELS_QUANTIZED_LOW_BITS_H

#include "device/kernels/quantized/scales.h"

enum { LOW_BITS_ROWS = 2 * PEN_FACE_ROWS }; // of Dest, which mark_for_unpacker must have marked

// The unpack thread's share. Gives the address of the low codes, which for other formats lie in the chunk.
PEN_INLINE uint32_t fetch_low_codes(pen_quantized_kind kind, chunk_parts parts, uint32_t tiles, pen_dst scratch,
                                    uint32_t constants) {
    if (kind.low_bits != 1)
        return parts.low_codes;
    unpack_words(parts.low_codes, pen_div_up(tiles, 2) * PEN_SFPU_ROWS, scratch, DEST_IS_FREE, DEST_IS_LOADED);
    pen_tensix_wait(LOW_CODES_READY, PEN_WHILE_ZERO);
    pen_tensix_take(LOW_CODES_READY, 0);
    return constants + PEN_ONES_BYTES;
}

// The pack thread's. It goes from the last pair of tiles to the first, so that the codes overwrite no unread bits.
PEN_OUTLINE void make_low_codes(pen_dst scratch, uint32_t constants) {
    const pen_vreg odd_bits = PEN_PAIR_OF(PEN_V2, PEN_V3), mask = PEN_V4;
    await_words();
    pen_push(pen_offset_instruction(scratch));
    pen_sfpu_set_bits(mask, 0x55555555);
#pragma unroll
    for (int32_t row = PEN_FACE_ROWS - PEN_SFPU_ROWS; row >= 0; row -= PEN_SFPU_ROWS) {
        PEN_FOR_SIDES (side, BOTH)
            load_words(pen_side(BOTH, side), row + side * PEN_SFPU_ODD_COLUMNS);
        shift_bits(odd_bits, BOTH, -1);
        PEN_SFPU_PUSH(SFPAND, BOTH, mask);
        PEN_SFPU_PUSH(SFPAND, odd_bits, mask);
#pragma unroll
        for (pen_vreg i = PEN_V0; i <= PEN_V3; i++)
            pen_sfpu_store_bits(2 * row + i * PEN_SFPU_ODD_COLUMNS, i);
    }
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
    pen_stall(PEN_BLOCK_PACKER, PEN_WAIT_SFPU);
    pen_pack_tile(
        (pen_tile){constants + PEN_ONES_BYTES, PEN_LAYOUT(PEN_DATA_INT32, PEN_FACE_ROWS, PEN_LOW_CODES_BYTES)},
        scratch);
    pen_tensix_post(LOW_CODES_READY, PEN_WAIT_PACKER);
}

#endif
