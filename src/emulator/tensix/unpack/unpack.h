// The two unpackers, which convert datums from L1 into SrcA, SrcB or Dest (ISA page UNPACR_Regular).
#ifndef PEN_EMULATOR_TENSIX_UNPACK_H
#define PEN_EMULATOR_TENSIX_UNPACK_H

#include "base/simd.h"
#include "emulator/tensix/src.h"

enum {
    PEN_UNPACK_CONTEXTS = 2,
    PEN_UNPACK_OVERREAD = 16, // bytes that a vector routine may read past the last exponent
};

typedef struct {
    uint8_t in, out; // pen_data_format
    bool to_dest, is_unsigned, is_e4m3;
} pen_unpack_format;

unsigned pen_format_bits(unsigned format);
bool pen_format_is_block(unsigned format);

// The definition of every conversion: one datum from its bits in L1 and, for block formats, its shared exponent. The
// result is what pen_src_write or pen_dest_write takes.
uint32_t pen_unpack_datum(pen_unpack_format format, uint32_t bits, uint8_t exponent);

typedef enum {
    PEN_ROWS_ORDINARY,
    PEN_ROWS_AWKWARD, // see pen_src_bank
    PEN_ROWS_REFUSED, // too odd for the routine; what it wrote is wrong
} pen_rows_outcome;

// Converts up to a bank of whole rows that follow each other in L1.
typedef pen_rows_outcome (*pen_unpack_rows)(const uint8_t *in, const uint8_t *exponents, unsigned rows, pen_row16 *high,
                                            pen_row16 *low);

typedef struct {
    pen_unpack_rows bf16, fp32_to_bf16, fp32_to_tf32;
    void (*to_dest32)(const uint8_t *in, unsigned rows, uint32_t *out);
    void (*transpose)(pen_row16 face[PEN_FACE_ROWS]);
} pen_unpack_routines;
PEN_SIMD_DECLARE(pen_unpack_routines, pen_unpack);

typedef struct {
    pen_unpack_rows bfp8, bfp4;
    // For one exponent that all rows share, of PEN_AWKWARD_EXPONENT or more. They call every row awkward.
    pen_unpack_rows huge_bfp8, huge_bfp4, huge_bfp2;
} pen_unpack_block_routines;
PEN_SIMD_DECLARE(pen_unpack_block_routines, pen_unpack_blocks);

// What the configuration means for one context of one unpacker, worked out when it changes. Sizes are in datums unless
// they say otherwise.
typedef struct {
    uint64_t key;
    pen_unpack_rows convert_rows; // NULL if there is no vector routine
    pen_unpack_format format;
    bool transpose, tileize, has_exponents;
    uint8_t bits, forced_exponent;
    uint8_t burst_rows;            // SrcA is written this many rows at a time
    uint32_t header_units;         // of PEN_L1_UNIT
    uint32_t exponent_bytes;       // between the header and the datums
    uint32_t run, run_step_bytes;  // `run` datums follow each other in L1, and then the next run starts
    uint32_t in_strides[PEN_AXES]; // of channel 0
    uint32_t out_base, out_strides[PEN_AXES];
} pen_unpack_plan;

typedef struct {
    unsigned first, count;
    bool wide;
} pen_dest_rows;

typedef struct {
    const pen_unpack_routines *routines;
    const pen_unpack_block_routines *block_routines;
    pen_unpack_plan plans[PEN_SRCS][PEN_UNPACK_CONTEXTS];
    pen_dest_rows observed; // on an observed chip, those that the last UNPACR wrote
} pen_unpackers;

#endif
