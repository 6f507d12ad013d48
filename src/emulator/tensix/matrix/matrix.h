// The matrix unit's arithmetic (ISA page MatrixUnitArithmetic): what one instruction asks for, its plain definition,
// and the vector routines that must give the same bits.
#ifndef PEN_EMULATOR_TENSIX_MATRIX_H
#define PEN_EMULATOR_TENSIX_MATRIX_H

#include "base/simd.h"
#include "emulator/tensix/counters.h"
#include "emulator/tensix/src.h"

enum {
    PEN_BLOCK_ROWS = 8, // of SrcB and Dest in one instruction
    PEN_POOL_ROWS = 4,
    PEN_SUM_TERMS = 8, // products that share an exponent
    PEN_SUMS = PEN_ROW_DATUMS / PEN_SUM_TERMS,
    // A fidelity phase multiplies the high or the low bits of each mantissa.
    PEN_PHASE_LOW_A = 1,
    PEN_PHASE_LOW_B = 2,
    PEN_A_PART_BITS = 5,
    PEN_B_PART_BITS = 7,
};

typedef enum { PEN_LONG_EXPONENTS, PEN_SHORT_EXPONENTS, PEN_INTEGERS } pen_number_kind;
typedef enum { PEN_ELEMENT_ADD, PEN_ELEMENT_SUBTRACT, PEN_ELEMENT_MULTIPLY } pen_element_op;

typedef struct {
    pen_number_kind kind;
    uint32_t bits[PEN_SRCS]; // of each datum, that the formats let through
    bool wide;               // Dest has 32 bits
    bool keep_denormal_b;
} pen_matrix_mode;

typedef struct {
    pen_matrix_mode mode;
    const pen_src_bank *a, *b;
    unsigned a_row, b_row, dest_row, rows, phase;
    // For the element-wise instructions.
    pen_element_op op;
    unsigned broadcast;
    bool accumulate;
} pen_matrix_job;

// What differs between the MVMULs of a run: the first rows and the phase.
typedef pen_rwcs pen_product;

static inline void pen_matrix_aim(pen_matrix_job *job, pen_product product) {
    job->a_row = product.src_a;
    job->b_row = product.src_b;
    job->dest_row = product.dest;
    job->phase = product.fidelity;
}

// How far below the product of the whole mantissas that of a phase's parts lies.
static inline unsigned pen_phase_shift(unsigned phase) {
    return (phase & PEN_PHASE_LOW_A ? PEN_A_PART_BITS : 0) + (phase & PEN_PHASE_LOW_B ? PEN_B_PART_BITS : 0);
}

// The rows of a bank whose `low` bits count.
static inline uint64_t pen_rows_with_low(const pen_src_bank *bank, uint32_t bits) {
    return bits & ~PEN_BF16_BITS ? bank->has_low : 0;
}

void pen_multiply_plain(pen_dest *dest, const pen_matrix_job *job);
void pen_elements_plain(pen_dest *dest, const pen_matrix_job *job);
void pen_matrix_max_pool(pen_dest *dest, const pen_matrix_job *job);

enum {
    PEN_SRC_FACES = PEN_SRC_ROWS / PEN_FACE_ROWS,
    PEN_SRC_BLOCKS = PEN_SRC_ROWS / PEN_BLOCK_ROWS,
    PEN_PAIRS = PEN_SRC_FACES * PEN_SRC_BLOCKS, // of a face of SrcA and a block of SrcB
};

// What the vector MVMUL has worked out from the two banks that it last saw, for their other phases and pairs to reuse.
// An index of 2 is for the high and the low part of a mantissa.
typedef struct {
    uint64_t a_version, b_version;
    uint32_t a_bits, b_bits;
    uint32_t pairs_ready[2];        // a bit for each pair, by the part of SrcB
    uint8_t a_parts_ready;          // a bit for each part of each face
    uint8_t b_parts_ready[2];       // a bit for each block
    uint8_t phases, earlier_phases; // a bit for each that has run on this SrcA, and on the one before
    uint8_t live[PEN_SRC_BLOCKS];   // a bit for each row of SrcB; the others are zero
    uint8_t ahead_phase[PEN_PAIRS]; // whose sums are in `ahead`, or 0
    _Alignas(64) pen_row16 ahead[PEN_PAIRS][PEN_SUMS];
    pen_row16 maxima[PEN_SRC_FACES][PEN_SRC_ROWS]; // the largest exponent among the products of each sum
    uint32_t b_exponents[PEN_SRC_ROWS][PEN_SUM_TERMS];
    float a_parts[2][PEN_SRC_ROWS][PEN_ROW_DATUMS], b_parts[2][PEN_SRC_ROWS][PEN_ROW_DATUMS];
} pen_multiply_cache;

// All are for PEN_LONG_EXPONENTS.
typedef struct {
    // Does `job` with each product's rows and phase in turn. None has awkward rows.
    void (*multiply)(pen_dest *dest, pen_matrix_job *job, const pen_product *products, size_t count,
                     pen_multiply_cache *cache);
} pen_multiply_routines;
PEN_SIMD_DECLARE(pen_multiply_routines, pen_multiply);

typedef struct {
    void (*combine)(pen_dest *dest, const pen_matrix_job *job); // without keep_denormal_b
    // MOVA2D of a block, as bf16 to 16-bit rows or as tf32 to 32-bit ones.
    void (*copy)(pen_dest *dest, unsigned dest_row, bool wide, const pen_src_bank *bank, unsigned row, bool flush);
} pen_element_routines;
PEN_SIMD_DECLARE(pen_element_routines, pen_elements);

typedef struct {
    // If it can, points a job with awkward banks at copies that give the same products and are not awkward.
    bool (*rebalance)(pen_matrix_job *job, pen_src_bank copies[PEN_SRCS]);
} pen_rebalance_routines;
PEN_SIMD_DECLARE(pen_rebalance_routines, pen_rebalance);

typedef struct {
    uint64_t mode_key; // what `job.mode` was worked out from
    pen_matrix_job job;
    const pen_multiply_routines *multiply;
    const pen_element_routines *elements;
    const pen_rebalance_routines *rebalance;
    pen_multiply_cache cache;
    pen_src_bank rebalanced[PEN_SRCS];
} pen_matrix_unit;

#endif
