// What matvec_kernel.h does with weights in GGUF's formats: it multiplies their levels, and scales the sums.
//
// A product of one row uses one of the 8 rows that the matrix unit computes. Here each group of a chunk gets a row of
// its own: its part of the left row goes to that row of SrcB, and the other rows are zero. So Dest gathers a sum for
// each group and column, laid out as the header's scales are. One more product, with a tile of ones, gives the sums of
// the left row that the offsets multiply. The pack thread then has the SFPU add up sums times scales, while the matrix
// unit works on the next chunk.
#ifndef PEN_KERNELS_MATVEC_QUANTIZED_WEIGHTS_H
#define PEN_KERNELS_MATVEC_QUANTIZED_WEIGHTS_H

#include "device/kernels/matvec/column_product.h"
#include "device/kernels/matvec/columns.h"
#include "device/kernels/quantized/low_bits.h"
#include "device/kernels/quantized/pages.h"

enum { IS_QUANTIZED = true, PAGES_UNDER_WAY = READS_UNDER_WAY };

// The movers.

PEN_INLINE void request_page(pen_tile page, const pen_tiles *weights, uint32_t matrix, uint32_t depth, uint32_t first,
                             uint32_t col, uint32_t tiles) {
    (void)depth;
    request_chunks(page.address, weights, matrix, col, first, tiles);
}

// It ends the left row's page.
PEN_INLINE uint32_t scratch_address(void) {
    return PEN_SELF->cursors[PEN_MATVEC_LEFT].end - PEN_CHUNK_SCRATCH_BYTES;
}

PEN_INLINE void write_constants(const pen_matvec_args *args) {
    if (args->needs_ones)
        write_ones(scratch_address());
}

// The compute threads. The half of Dest that the packer never sees has two stages, which take turns at the chunks. The
// sums of a stage have a face of rows for each face of the weights.
enum {
    STAGE_ROWS = 2 * TILE_ROWS,
    SUMS_AT = SCALES_END,
    LOW_SUMS_AT = SUMS_AT + FACES * PEN_FACE_ROWS,
    LEFT_SUMS_AT = LOW_SUMS_AT + FACES * PEN_FACE_ROWS,
};
_Static_assert(LEFT_SUMS_AT + FACES * PEN_FACE_ROWS <= STAGE_ROWS, "a stage must hold its sums");

// A format with single low bits has no sums of them apart.
enum { LOW_BITS_AT = PEN_DEST32_HALF_ROWS + LOW_SUMS_AT };

enum { STAGES_FULL = PEN_SEM_HALVES, COLUMN_DONE = KERNELS_OWN_SEMAPHORE };

typedef struct {
    uint32_t passes; // that the matrix unit is set up for
    pen_dst stage;
} products;

// Runs of tiles in which the groups have rows of their own in one block of 8.
PEN_INLINE uint32_t run_tiles(pen_quantized_kind kind) {
    return kind.tile_groups == 1 ? PEN_CHUNK_TILES : PEN_CHUNK_TILES / 2;
}

// The unpack thread. Unpacker B's counter Z0 walks through the halves of the left row's tiles, and Z1 counts rows of
// SrcB.

PEN_INLINE void unpack_left_tile(uint32_t groups, uint32_t index, bool flip) {
#pragma unroll
    for (uint32_t half = 0; half < 2; half++) {
        uint32_t group = groups == 1 ? index : 2 * index + half;
        PEN_PUSH(SETADC, .units = 1u << PEN_UNPACKER_B, .channel = 1, .axis = PEN_AXIS_Z,
                 .value = half * PEN_FACE_ROWS + group % PEN_MATRIX_ROWS);
        PEN_PUSH(UNPACR, .unpacker = PEN_UNPACKER_B, .multi_context = 1, .last = 1, .z0_inc = 1, .flip = flip && half);
    }
}

PEN_INLINE void rewind_left(void) {
    PEN_PUSH(SETADCZW, .units = 1u << PEN_UNPACKER_B, .mask = PEN_ADC_Z0 | PEN_ADC_Z1);
}

PEN_INLINE void unpack_plane(uint32_t groups, uint32_t address, uint32_t tiles) {
    point_at(address);
#pragma unroll
    for (uint32_t i = 0; i < PEN_CHUNK_TILES; i++) {
        unpack_codes();
        pen_unpack_zeros(PEN_UNPACKER_B, false);
        unpack_left_tile(groups, i, true);
        if (groups == 1 && i + 1 == tiles)
            break;
    }
    rewind_left();
}

PEN_INLINE void unpack_left_sums(uint32_t groups, uint32_t ones, uint32_t tiles) {
    uint32_t run = PEN_CHUNK_TILES / groups;
    point_at(ones);
#pragma unroll
    for (uint32_t i = 0; i < PEN_CHUNK_TILES; i++) {
        if (i % run == 0) {
            PEN_PUSH(UNPACR, .unpacker = PEN_UNPACKER_A, .multi_context = 1, .last = 1, .flip = 1);
            pen_unpack_zeros(PEN_UNPACKER_B, false);
        }
        if (groups == 1 && i + 1 == tiles) {
            unpack_left_tile(groups, i, true);
            break;
        }
        unpack_left_tile(groups, i, (i + 1) % run == 0);
    }
    rewind_left();
}

PEN_INLINE void unpack_chunk(pen_quantized_kind kind, chunk_parts parts, uint32_t scratch, uint32_t tiles,
                             pen_dst stage) {
    expect_codes(kind);
    unpack_plane(kind.tile_groups, parts.codes, tiles);
    if (kind.low_bits) {
        uint32_t low_codes = fetch_low_codes(kind, parts, tiles, LOW_BITS_AT, scratch);
        expect_low_codes(kind);
        unpack_plane(kind.tile_groups, low_codes, tiles);
    }
    if (has_offsets(kind))
        unpack_left_sums(kind.tile_groups, find_ones(kind, scratch), tiles);
    unpack_words(parts.header, header_rows(kind), stage + HEADER_AT, DEST_IS_FREE, DEST_IS_LOADED);
}

// The math thread.

PEN_INLINE void multiply_runs(pen_quantized_kind kind, pen_dst sums, uint32_t products_in_run, bool throttled) {
#pragma nounroll
    for (pen_dst end = sums + kind.tile_groups * PEN_MATRIX_ROWS; sums < end; sums += PEN_MATRIX_ROWS) {
        pen_thread_write(PEN_THD_DEST_OFFSET, sums);
#pragma nounroll
        for (uint32_t i = products_in_run; i; i--)
            pen_matmul_product(throttled, PEN_SRC_BOTH);
    }
}

// Single low bits are unpacked at half of the codes' unit, and so add to the same sums.
PEN_INLINE void multiply_chunk(pen_quantized_kind kind, uint32_t tiles, pen_dst stage, bool throttled) {
    pen_tensix_wait(STAGES_FULL, PEN_WHILE_MAX);
    pen_thread_write(PEN_THD_DEST_OFFSET, stage);
    clear_faces(stage + SUMS_AT, kind.low_bits == 2 ? 2 * FACES : FACES);
    if (has_offsets(kind))
        clear_faces(stage + LEFT_SUMS_AT, 1);
    tiles = pen_min(tiles, run_tiles(kind));
    multiply_runs(kind, stage + SUMS_AT, tiles, throttled);
    if (kind.low_bits)
        multiply_runs(kind, stage + (kind.low_bits == 1 ? SUMS_AT : LOW_SUMS_AT), tiles, throttled);
    if (has_offsets(kind))
        multiply_runs(kind, stage + LEFT_SUMS_AT, 1, throttled);
    pen_tensix_post(STAGES_FULL, PEN_WAIT_MATRIX);
}

// The pack thread. A column's totals wait in the operand's place in Dest: 4 rows of each face, one for each group of a
// quad. `context` is the distance from the stage to that place.
#define TERM PEN_T1
#define TOTAL PEN_T2

PEN_INLINE void begin_face(uint32_t face, uint32_t context) {
    pen_sfpu_load(TOTAL, context + face * PEN_FACE_ROWS);
}

PEN_INLINE void end_face(uint32_t face, uint32_t context) {
    pen_sfpu_store(context + face * PEN_FACE_ROWS, TOTAL);
}

PEN_INLINE void add_term(pen_dst sums, pen_vreg scale) {
    pen_sfpu_load(TERM, sums);
    pen_sfpu_mad(TOTAL, TERM, scale, TOTAL);
}

// Low codes of 2 bits have 4 times the unit of the codes, where they should have a quarter.
PEN_INLINE void use_scales(pen_quantized_kind kind, uint32_t face, uint32_t quad, pen_vreg step, pen_vreg rest) {
    uint32_t row = quad * PEN_SFPU_ROWS, at = face * PEN_FACE_ROWS + row;
    add_term((kind.low_bits == 2 ? LOW_SUMS_AT : SUMS_AT) + at, step);
    if (!has_offsets(kind))
        return;
    pen_sfpu_mul_short(step, kind.zero);
    pen_sfpu_load(TERM, LEFT_SUMS_AT + row);
    if (rest != PEN_ZERO)
        pen_sfpu_mad(TOTAL, TERM, rest, TOTAL);
    if (rest != PEN_ZERO)
        PEN_PUSH(SFPNOP);
    pen_sfpu_mad(TOTAL, TERM, step, TOTAL);
    if (kind.low_bits == 2) {
        pen_sfpu_mul_short(step, 16.0f / kind.zero);
        add_term(SUMS_AT + at, step);
    }
}

PEN_INLINE void scale_chunk_sums(pen_quantized_kind kind, pen_dst stage, pen_dst totals, uint32_t scratch) {
    if (kind.low_bits == 1)
        make_low_codes(LOW_BITS_AT, scratch);
    await_words();
    pen_tensix_wait(STAGES_FULL, PEN_WHILE_ZERO);
    decode_scales(kind, sums_power(kind), stage, (totals - stage) % PEN_DEST_ROWS);
    pen_tensix_take(STAGES_FULL, PEN_WAIT_SFPU);
}

PEN_INLINE void clear_totals(pen_dst totals) {
    pen_thread_write(PEN_THD_DEST_OFFSET, totals);
#pragma unroll
    for (uint32_t face = 0; face < FACES; face++)
        pen_sfpu_store(face * PEN_FACE_ROWS, PEN_PAIR_OF(PEN_ZERO, PEN_ZERO));
}

PEN_INLINE void add_up_totals(pen_dst totals) {
    pen_thread_write(PEN_THD_DEST_OFFSET, totals);
#pragma unroll
    for (uint32_t face = 0; face < FACES; face++) {
        const pen_vreg sum = PEN_PAIR_OF(PEN_V0, PEN_V4);
        load_spread_rows(face * PEN_FACE_ROWS);
#pragma unroll
        for (uint32_t row = 1; row < PEN_SFPU_ROWS; row++)
            pen_sfpu_add(sum, sum, PEN_PAIR_OF(row, row + PEN_SFPU_ROWS));
        pen_sfpu_store(face * PEN_FACE_ROWS, sum);
    }
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
}

// All three.

PEN_INLINE products start_products(void) {
    if (PEN_IS_MATH) {
        mark_for_unpacker(pen_dst_scratch() + HEADER_AT);
        mark_for_unpacker(pen_dst_scratch() + STAGE_ROWS + HEADER_AT);
        mark_for_unpacker(LOW_BITS_AT);
    }
    prepare_pack_thread();
    return (products){0, pen_dst_scratch()};
}

PEN_INLINE void begin_column(products *state, uint32_t passes, pen_dst dst) {
    if (PEN_IS_UNPACK) {
        pen_layout left = pen_cb_page(PEN_MATVEC_LEFT).layout;
        pen_unpack_expect(PEN_UNPACKER_B, left, PEN_TO_SOURCE);
        pen_config_set(PEN_UNPACK_FIELD(PEN_UNPACKER_B, Z_STRIDE), PEN_LAYOUT_BYTES(left) / FACES);
        begin_chunks();
        pen_cb_wait(PEN_MATVEC_LEFT);
    } else if (PEN_IS_MATH) {
        if (state->passes != passes)
            product_init(state->passes = passes);
        pen_matmul_aim(0, 0);
    } else {
        clear_totals(dst);
    }
}

// `kind` is a constant. Gives the stage for the next chunk.
PEN_INLINE pen_dst multiply_pages(const pen_matvec_args *args, pen_quantized_kind kind, pen_tile left, uint32_t depth,
                                  pen_dst stage, pen_dst totals) {
    uint32_t page_tiles = args->page_tiles, scratch = scratch_address();
    for (uint32_t count; depth; depth -= count) {
        count = pen_min(page_tiles, depth);
        uint32_t chunk = PEN_IS_UNPACK ? pen_cb_wait(PEN_MATVEC_WEIGHTS).address : 0;
        bool throttled = PEN_IS_MATH && pen_is_throttled();
        for (uint32_t first = 0; first < count; first += PEN_CHUNK_TILES, stage ^= STAGE_ROWS) {
            uint32_t tiles = has_large_blocks(kind) ? PEN_CHUNK_TILES : pen_min(count - first, PEN_CHUNK_TILES);
            if (PEN_IS_UNPACK) {
                pen_unpack_point(PEN_UNPACKER_B, left);
                unpack_chunk(kind, find_parts(kind, chunk, tiles), scratch, tiles, stage);
                left = pen_tile_at(left, PEN_CHUNK_TILES);
                chunk += pen_chunk_bytes(kind, PEN_CHUNK_TILES);
            } else if (PEN_IS_MATH) {
                multiply_chunk(kind, tiles, stage, throttled);
            } else {
                scale_chunk_sums(kind, stage, totals, scratch);
            }
        }
        pen_cb_pop(PEN_MATVEC_WEIGHTS);
    }
    return stage;
}

PEN_OUTLINE pen_dst multiply_matrix(const pen_matvec_args *args, pen_layout layout, pen_tile left, uint32_t depth,
                                    pen_dst stage, pen_dst totals) {
#define WITH_KIND(kind) \
    if (!(kind).table)  \
    stage = multiply_pages(args, kind, left, depth, stage, totals)
    switch (PEN_LAYOUT_FORMAT(layout)) { KIND_CASES }
    return stage;
}

PEN_INLINE void multiply_column(const pen_matvec_args *args, products *state, const column *c, pen_dst dst,
                                uint32_t operand) {
    const pen_tiles *weights = &args->tensors[operand];
    uint32_t depth = slot_depth(args);
    begin_column(state, args->passes[operand], dst);
    for (slot_range slots = slots_of(args, c, weights); slots.first < slots.end; slots.first++) {
        pen_tile left = pen_tile_at(pen_cb_page(PEN_MATVEC_LEFT), args->slots.have_own_left * slots.first * depth);
        state->stage = multiply_matrix(args, weights->layout, left, depth, state->stage, dst);
    }
    if (PEN_IS_UNPACK)
        end_chunks();
    else if (PEN_IS_MATH)
        product_end();
    else
        add_up_totals(dst);
}

// The SFPU and the operands' places pass to the math thread.
PEN_INLINE void await_products(void) {
    if (PEN_IS_PACK) {
        pen_tensix_post(COLUMN_DONE, PEN_WAIT_SFPU);
    } else if (PEN_IS_MATH) {
        pen_tensix_wait(COLUMN_DONE, PEN_WHILE_ZERO);
        pen_tensix_take(COLUMN_DONE, 0);
    }
}

#endif
