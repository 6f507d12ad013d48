// Bringing a chunk of quantized weights (hw/quantized.h) from L1 to the coprocessor: its header to Dest, and its codes
// to SrcA, where a code of n bits becomes its integer times 2^(129 - n).
#ifndef PEN_KERNELS_QUANTIZED_CHUNKS_H
#define PEN_KERNELS_QUANTIZED_CHUNKS_H

#include "device/lib/kernel.h"
#include "hw/quantized.h"

enum { CODE_EXPONENT = 254, HEADER_ROWS = 16, TILE_ROWS = 4 * PEN_FACE_ROWS };

// The first two semaphores pass Dest between the SFPU and the unpacker, since nothing says that they can share it.
enum { DEST_IS_FREE = PEN_SEM_FIRST_FREE, DEST_IS_LOADED, LOW_CODES_READY, KERNELS_OWN_SEMAPHORE };

// Addresses in L1.
typedef struct {
    uint32_t header, codes, low_codes;
} chunk_parts;

PEN_INLINE chunk_parts find_parts(pen_quantized_kind kind, uint32_t chunk, uint32_t tiles) {
    uint32_t codes = chunk + pen_header_bytes(kind, tiles);
    return (chunk_parts){chunk, codes, codes + tiles * kind.code_bits * PEN_TILE_BIT_BYTES};
}

PEN_INLINE void fill_words(uint32_t address, uint32_t bytes, uint32_t word) {
    for (uint32_t end = address + bytes; address < end; address += PEN_L1_UNIT)
#pragma unroll
        for (uint32_t i = 0; i < PEN_L1_UNIT; i += sizeof word)
            PEN_WORD(address + i) = word;
}

PEN_INLINE void write_ones(uint32_t address) {
    fill_words(address, 4 * PEN_TILE_BIT_BYTES, 0x11111111);
    fill_words(address + 4 * PEN_TILE_BIT_BYTES, 2 * PEN_TILE_BIT_BYTES, 0x55555555);
}

// Those in the format of the last codes that a product unpacks, so that they have the unit of its levels.
PEN_INLINE uint32_t find_ones(pen_quantized_kind kind, uint32_t address) {
    return address + (kind.low_bits || kind.code_bits == 2 ? 4 * PEN_TILE_BIT_BYTES : 0);
}

// That unit is 2 to this power. Single low bits get half of the codes' unit.
PEN_INLINE int32_t level_power(pen_quantized_kind kind) {
    return kind.low_bits == 2 ? 127 : 129 - kind.code_bits - kind.low_bits;
}

// What the scales must be multiplied by to undo that unit, and the scaling of the left operand.
PEN_INLINE int32_t sums_power(pen_quantized_kind kind) {
    return -PEN_LEFT_POWER - level_power(kind);
}

// For the math thread, whose offset in Dest must be in the same half. `count` is a constant.
PEN_INLINE void clear_faces(pen_dst first, uint32_t count) {
#pragma unroll
    for (uint32_t face = 0; face < count; face++)
        pen_push(PEN_INSN(ZEROACC, .mode = PEN_ZEROACC_16_ROWS, .dst32 = 1, .addr_mod = PEN_ADDR_MOD_NONE) +
                 first % PEN_DEST32_HALF_ROWS / PEN_FACE_ROWS + face);
}

// The rest is for the unpack thread. Between begin_chunks and end_chunks, unpacker A serves only these.

// While the unpacker is idle. ttsim cannot change a part of this word, so its other field is set again as at boot.
PEN_INLINE void share_exponent(uint32_t exponent) {
    pen_config_write(PEN_CFG_UNPACK_SHARED_EXP, exponent | PEN_CFG_MASK(PEN_CFG_UNPACK_ADD_DEST_COUNTER));
}

PEN_OUTLINE void begin_chunks(void) {
    pen_unpack_configure_a(PEN_LAYOUT(PEN_DATA_BFP4, PEN_TILE_WIDTH, 0), PEN_TO_SOURCE);
    pen_config_set(PEN_CFG_UNPACK_CONTEXT_X_DIM, PEN_TILE_WIDTH * PEN_TILE_WIDTH); // so that Z counts tiles
    pen_config_set(PEN_CFG_UNPACK_FORCE_SHARED_EXP, 1);
    share_exponent(CODE_EXPONENT);
}

PEN_INLINE void end_chunks(void) {
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_UNPACKER0);
    pen_config_set(PEN_CFG_UNPACK_FORCE_SHARED_EXP, 0);
    PEN_SELF->setup[PEN_UNPACKER_A] = 0;
}

PEN_INLINE uint32_t format_of_codes(uint32_t bits) {
    return bits == 4 ? PEN_DATA_BFP4 : bits == 8 ? PEN_DATA_BFP8 : PEN_DATA_BFP2;
}

PEN_INLINE void expect_format(uint32_t format) {
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_UNPACKER0);
    pen_config_set(PEN_CFG_UNPACK_IN_FORMAT, format);
    pen_config_set(PEN_CFG_UNPACK_OUT_FORMAT, format);
}

// These two are for products.
PEN_INLINE void expect_codes(pen_quantized_kind kind) {
    expect_format(format_of_codes(kind.code_bits));
    if (kind.low_bits == 1)
        share_exponent(CODE_EXPONENT);
}

PEN_INLINE void expect_low_codes(pen_quantized_kind kind) {
    expect_format(PEN_DATA_BFP2);
    if (kind.low_bits == 1)
        share_exponent(127 + level_power(kind));
}

// unpack_codes then takes one tile after another from here.
PEN_INLINE void point_at(uint32_t address) {
    PEN_PUSH(SETADCZW, .units = 1u << PEN_UNPACKER_A, .mask = PEN_ADC_Z0);
    pen_unpack_point(PEN_UNPACKER_A, (pen_tile){.address = address});
}

PEN_INLINE void unpack_codes(void) {
    PEN_PUSH(UNPACR, .unpacker = PEN_UNPACKER_A, .multi_context = 1, .last = 1, .z0_inc = 1, .flip = 1);
}

// The rows that the SFPU reads of a header. They may reach into the chunk's codes, whose bits then count for nothing.
PEN_INLINE uint32_t header_rows(pen_quantized_kind kind) {
    return (pen_header_bytes(kind, PEN_CHUNK_TILES) / PEN_HEADER_ROW_BYTES + PEN_SFPU_ROWS - 1) & -PEN_SFPU_ROWS;
}

// Takes the semaphore `is_free` before it writes Dest, and posts `is_loaded` after. It leaves Z at 0, and no format.
PEN_INLINE void unpack_words(uint32_t address, uint32_t rows, pen_dst to, uint32_t is_free, uint32_t is_loaded) {
    expect_format(PEN_DATA_INT32);
    pen_config_set(PEN_CFG_UNPACK_CONTEXT_TO_DEST, 1);
    pen_unpack_aim(to);
    point_at(address);
    PEN_PUSH(SETADCXX, .units = 1u << PEN_UNPACKER_A, .x1 = rows * PEN_ROW_DATUMS - 1);
    pen_tensix_wait(is_free, PEN_WHILE_ZERO);
    pen_tensix_take(is_free, 0);
    pen_unpack_address_dest(true);
    PEN_PUSH(UNPACR, .unpacker = PEN_UNPACKER_A, .multi_context = 1, .last = 1);
    pen_tensix_post(is_loaded, PEN_WAIT_UNPACKER0);
    pen_unpack_address_dest(false);
    pen_config_set(PEN_CFG_UNPACK_CONTEXT_TO_DEST, 0);
    pen_unpack_aim(0);
    PEN_PUSH(SETADCXX, .units = 1u << PEN_UNPACKER_A, .x1 = PEN_TILE_WIDTH * PEN_TILE_WIDTH - 1);
}

#endif
