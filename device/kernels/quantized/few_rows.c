// A few rows times quantized weights, 8 rows at a time: the tokens that speculation checks, or a small batch.
//
// The matrix unit multiplies the rows by each group's levels, and keeps the groups' sums apart. The pack thread has the
// SFPU add them up, times their steps, while the matrix unit works on the next quad of groups. As in the matvec kernel,
// the step has a column of cores for each bank, starts early, and leaves the readers nothing to do but stream weights.
#include "device/kernels/quantized/few_rows.h"

#include "device/kernels/matmul/range_check.h"
#include "device/kernels/quantized/low_bits.h"
#include "device/kernels/quantized/pages.h"

enum {
    BLOCK = PEN_FEW_ROWS_BLOCK,
    LEFT_HALF_BYTES = BLOCK * PEN_FACE_WIDTH * 2,
    LEFT_TILE_BYTES = 2 * LEFT_HALF_BYTES
};

// This core's columns of tiles are `count`, the step's cores apart from `first`.
typedef struct {
    uint32_t first, count, depth;
} share;

PEN_INLINE share find_share(const pen_few_rows_args *args) {
    uint32_t banks = pen_cores().columns, cores = pen_core_count();
    uint32_t first =
        (pen_core_column() + banks - args->weights.first_tile_col % banks) % banks + pen_core_row() * banks;
    return (share){first, (pen_tiles_across(&args->out) + cores - 1 - first) / cores, pen_tiles_across(&args->left)};
}

// Each block of rows reads the column anew.
PEN_READER void few_rows_read(const pen_few_rows_args *args) {
    share mine = find_share(args);
    uint32_t page_tiles = args->page_tiles, column_pages = pen_div_up(mine.depth, page_tiles);
    uint32_t count = mine.count * args->blocks * column_pages;
    pen_await_buffers();
    for (uint32_t started = 0, ended = 0; ended < count; ended++) {
        for (uint32_t end = pages_allowed(PEN_FEW_ROWS_WEIGHTS, ended, count); started < end; started++) {
            uint32_t first = started % column_pages * page_tiles, turn = started / column_pages / args->blocks;
            pen_tag_reads(page_tag(started));
            request_chunks(pen_cb_page_ahead(PEN_FEW_ROWS_WEIGHTS, started - ended).address, &args->weights, 0,
                           mine.first + turn * pen_core_count(), first, pen_min(page_tiles, mine.depth - first));
        }
        pen_wait_tagged_reads(page_tag(ended));
        pen_cb_push(PEN_FEW_ROWS_WEIGHTS);
    }
    pen_tag_reads(0);
}

// The writer. The left operand is many small pieces of its tiles, so each core fetches and checks a part, and sends it
// to the leader, which multicasts the whole.

enum { PARTS_GATHERED, LEFT_ARRIVED }; // semaphores

PEN_INLINE void fetch_part(const pen_tiles *left, uint32_t depth, slice part, uint32_t to) {
    for (uint32_t i = part.first; i < part.first + part.count; i++, to += LEFT_TILE_BYTES) {
        pen_place place = pen_tiles_locate(left, PEN_SELF->banks, 0, i % depth);
        pen_row_halves halves = pen_find_row(left->layout, i / depth * BLOCK);
        uint32_t xy = PEN_SELF->bank_xy[place.bank];
        pen_noc_read(to, xy, place.address + halves.left, LEFT_HALF_BYTES);
        pen_noc_read(to + LEFT_HALF_BYTES, xy, place.address + halves.right, LEFT_HALF_BYTES);
    }
    pen_wait_reads();
}

PEN_INLINE void share_left(const pen_few_rows_args *args, uint32_t depth) {
    pen_rect cores = pen_cores();
    uint32_t leader = pen_tile_xy(cores.column + cores.columns - 1, cores.row + cores.rows - 1);
    uint32_t tiles = args->blocks * depth, others = pen_core_count() - 1;
    slice part = slice_of(tiles, (checkers){pen_core_index(), pen_core_count()});
    pen_tile left = pen_cb_page(PEN_FEW_ROWS_LEFT), first = pen_tile_at(left, part.first);
    pen_await_turn();
    fetch_part(&args->left, depth, part, first.address);
    if (leader == PEN_SELF->xy) {
        pen_route route = pen_route_to(cores, PEN_TO_OTHERS);
        uint32_t flag = pen_outgoing_word(1);
        if (others && pen_wait_at_least(pen_semaphore(PARTS_GATHERED), others) && !pen_stop_requested()) {
            pen_route_send(&route, left.address, left.address, tiles * LEFT_TILE_BYTES, true);
            pen_route_send(&route, pen_semaphore(LEFT_ARRIVED), flag, sizeof(uint32_t), false);
        }
    } else {
        pen_noc_write_l1(leader, first.address, first.address, part.count * LEFT_TILE_BYTES);
        pen_wait_writes();
        pen_noc_add(leader, pen_semaphore(PARTS_GATHERED), 1);
        pen_wait_at_least(pen_semaphore(LEFT_ARRIVED), 1);
    }
    pen_cb_push(PEN_FEW_ROWS_LEFT);
    check_row_tiles(first, part.count * LEFT_TILE_BYTES, OPERAND_LIMIT);
}

PEN_WRITER void few_rows_write(const pen_few_rows_args *args) {
    share mine = find_share(args);
    write_ones(pen_cb_page(PEN_FEW_ROWS_SCRATCH).address);
    share_left(args, mine.depth);
    for (uint32_t i = 0; i < mine.count; i++)
        pen_drain_page(PEN_FEW_ROWS_OUT, &args->out, 0, mine.first + i * pen_core_count(), 1);
}

// The compute threads. Dest starts with the tile of totals, and then has the chunk's scales. Two stages take turns at
// the quads: their sums have 8 rows for each group and face, and the left operand's own sums 8 rows for each group.
// Each ends with one face's steps, spread. Only a format with 2 low bits has sums of those, and the others use that
// room.
enum {
    AREA = TILE_ROWS,
    FIRST_STAGE = AREA + STORED_SCALES_END,
    SUMS_AT = 0,
    LOW_SUMS_AT = SUMS_AT + PEN_QUAD_GROUPS * FACES * BLOCK,
    LEFT_SUMS_AT = LOW_SUMS_AT + PEN_QUAD_GROUPS * FACES * BLOCK,
    SPREAD_STEPS_AT = LEFT_SUMS_AT + PEN_QUAD_GROUPS * BLOCK,
    STAGE_ROWS = SPREAD_STEPS_AT + PEN_FACE_ROWS,
    SPREAD_OFFSETS_AT = LOW_SUMS_AT + LOW_BITS_ROWS,
    LOW_BITS_AT = FIRST_STAGE + LOW_SUMS_AT,
};
_Static_assert(FIRST_STAGE + 2 * STAGE_ROWS <= 2 * PEN_DEST32_HALF_ROWS, "Dest must hold both stages");

enum { STAGES_FULL = PEN_SEM_HALVES };

// From here on, `kind` is a constant.

PEN_INLINE uint32_t quad_tiles(pen_quantized_kind kind) {
    return PEN_QUAD_GROUPS / kind.tile_groups;
}

// The unpack thread. SrcB holds the left operand for a whole quad. A tile of ones goes first, to scale it.

PEN_INLINE void unpack_run(uint32_t address, uint32_t tiles) {
    point_at(address);
#pragma nounroll
    for (; tiles; tiles--)
        unpack_codes();
}

PEN_INLINE void unpack_quad(pen_quantized_kind kind, chunk_parts parts, uint32_t first, uint32_t tiles, uint32_t left) {
    uint32_t ones = pen_cb_page(PEN_FEW_ROWS_SCRATCH).address;
    pen_unpack_point(PEN_UNPACKER_B, (pen_tile){.address = left});
    PEN_PUSH(SETADCXX, .units = 1u << PEN_UNPACKER_B, .x1 = tiles * BLOCK * PEN_TILE_WIDTH - 1);
    PEN_PUSH(UNPACR, .unpacker = PEN_UNPACKER_B, .multi_context = 1, .last = 1, .flip = 1);
    expect_format(PEN_DATA_BFP4);
    share_exponent(129 + PEN_LEFT_POWER);
    unpack_run(ones, 1);
    expect_format(format_of_codes(kind.code_bits));
    share_exponent(CODE_EXPONENT);
    unpack_run(parts.codes + first * kind.code_bits * PEN_TILE_BIT_BYTES, tiles);
    if (kind.low_bits) {
        expect_low_codes(kind);
        unpack_run(parts.low_codes + first * 2 * PEN_TILE_BIT_BYTES, tiles);
    }
    if (has_offsets(kind))
        unpack_run(find_ones(kind, ones), 1);
}

// The math thread. It multiplies all the left operand's bits, in passes that skip those that short codes lack. The unit
// is busy for under a third of the time, so it need not heed a request for less power.

PEN_INLINE uint32_t count_passes(pen_quantized_kind kind) {
    return kind.code_bits == 8 ? 4 : 2;
}

PEN_INLINE void set_fidelity_step(uint32_t step) {
    pen_thread_write(PEN_CFG_SECTION(PEN_THD_FIDELITY_INCR, PEN_NEXT_PASS), PEN_CFG_PLACE(PEN_THD_FIDELITY_INCR, step));
}

// With no offset, ZEROACC reaches all of Dest.
PEN_INLINE void clear_rows(pen_dst first, uint32_t rows) {
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
#pragma unroll
    for (uint32_t face = 0; face < rows / PEN_FACE_ROWS; face++)
        pen_push(PEN_INSN(ZEROACC, .mode = PEN_ZEROACC_16_ROWS, .dst32 = 1, .addr_mod = PEN_ADDR_MOD_NONE) +
                 first / PEN_FACE_ROWS + face);
}

// `opcode` multiplies each half of a tile in SrcB by the ones in SrcA. So many halves add to each block of rows.
PEN_INLINE void multiply_ones(pen_quantized_kind kind, uint32_t opcode, pen_dst at, uint32_t halves_in_sum) {
    uint32_t halves = 2 * quad_tiles(kind);
#pragma nounroll
    for (uint32_t pass = count_passes(kind); pass; pass--) {
#pragma unroll
        for (uint32_t half = 0; half < halves; half++)
            pen_push(opcode | (PEN_INSN(MVMUL, .dst = at + half / halves_in_sum * BLOCK,
                                        .addr_mod = half + 1 < halves ? PEN_NEXT_ROWS : PEN_NEXT_PASS) &
                               PEN_OPERAND_BITS));
        PEN_PUSH(SETRWC, .mask = PEN_RWC_SRCA | PEN_RWC_SRCB);
    }
}

// SrcB goes through the stage, times 2^PEN_LEFT_POWER.
PEN_INLINE void scale_left(pen_quantized_kind kind, pen_dst stage) {
    clear_rows(stage, quad_tiles(kind) * 2 * BLOCK);
    pen_push(pen_offset_instruction(stage));
    multiply_ones(kind, PEN_INSN(ELWMUL), 0, 1);
    PEN_PUSH(SETRWC, .flip = PEN_SRC_A);
    pen_stall(PEN_BLOCK_MATRIX, PEN_WAIT_MATRIX);
#pragma unroll
    for (uint32_t row = 0; row < quad_tiles(kind) * 2 * BLOCK; row += PEN_SFPU_ROWS)
        PEN_PUSH(MOVD2B, .dst = row, .src = row, .mode = PEN_MOVE_ROWS, .addr_mod = PEN_ADDR_MOD_NONE);
    pen_stall(PEN_BLOCK_MATRIX, PEN_WAIT_MATRIX);
}

PEN_INLINE void multiply_plane(pen_quantized_kind kind, pen_dst sums, uint32_t tiles) {
    const uint32_t lower = (kind.tile_groups - 1) * FACES * BLOCK;
#pragma nounroll
    for (; tiles; tiles--, sums += kind.tile_groups * FACES * BLOCK) {
        pen_push(pen_offset_instruction(sums));
#pragma unroll
        for (uint32_t pass = count_passes(kind); pass; pass--) {
            PEN_PUSH(MVMUL, .addr_mod = PEN_NEXT_COLUMNS);
            PEN_PUSH(MVMUL, .dst = BLOCK, .addr_mod = PEN_NEXT_DEPTH);
            PEN_PUSH(MVMUL, .dst = lower, .addr_mod = PEN_NEXT_COLUMNS);
            PEN_PUSH(MVMUL, .dst = lower + BLOCK, .addr_mod = pass > 1 ? PEN_NEXT_PASS : PEN_NEXT_DEPTH);
        }
        PEN_PUSH(SETRWC, .flip = PEN_SRC_A, .mask = PEN_RWC_FIDELITY);
    }
    PEN_PUSH(SETRWC, .mask = PEN_RWC_SRCB);
}

// A format with no minimums has an offset of 2 steps, which costs the SFPU least as twice the left operand's sums.
PEN_INLINE void multiply_quad(pen_quantized_kind kind, uint32_t tiles, pen_dst stage) {
    pen_tensix_wait(STAGES_FULL, PEN_WHILE_MAX);
    scale_left(kind, stage);
    clear_rows(stage, kind.low_bits == 2 ? LEFT_SUMS_AT : LOW_SUMS_AT);
    if (has_offsets(kind))
        clear_rows(stage + LEFT_SUMS_AT, SPREAD_STEPS_AT - LEFT_SUMS_AT);
    multiply_plane(kind, stage + SUMS_AT, tiles);
    if (kind.low_bits)
        multiply_plane(kind, stage + (kind.low_bits == 1 ? SUMS_AT : LOW_SUMS_AT), tiles);
    if (has_offsets(kind)) {
        pen_push(pen_offset_instruction(stage));
        for (uint32_t times = has_minimums(kind) ? 1 : kind.zero; times; times--)
            multiply_ones(kind, PEN_INSN(MVMUL), LEFT_SUMS_AT, 2 / kind.tile_groups);
    }
    PEN_PUSH(SETRWC, .flip = has_offsets(kind) ? PEN_SRC_BOTH : PEN_SRC_B, .mask = PEN_RWC_ALL);
    pen_tensix_post(STAGES_FULL, PEN_WAIT_MATRIX);
}

// The pack thread. A pair of registers holds 8 rows of the even or the odd columns of a face.
#define TOTALS PEN_PAIR
#define TERMS PEN_PAIR_OF(PEN_V2, PEN_V3)
#define MORE_TERMS PEN_PAIR_OF(PEN_V4, PEN_T0)
#define STEP PEN_T1
#define FACTOR PEN_T2 // the offset, or what the sums of the codes are worth in those of 2 low bits

PEN_INLINE void begin_face(uint32_t face, uint32_t context) {
    (void)face, (void)context;
}

PEN_INLINE void end_face(uint32_t face, uint32_t context) {
    (void)face, (void)context;
}

PEN_INLINE void use_scales(pen_quantized_kind kind, uint32_t face, uint32_t quad, pen_vreg step, pen_vreg rest) {
    store_scales(has_minimums(kind), kind.zero, false, face, quad, step, rest);
}

PEN_INLINE void load_block(pen_vreg pair, pen_dst at) {
    PEN_FOR_SIDES (side, pair)
        pen_sfpu_load(pen_side(pair, side), at + side * PEN_SFPU_ROWS);
}

PEN_INLINE void add_group(pen_quantized_kind kind, uint32_t group, uint32_t face) {
    uint32_t at = (group * FACES + face) * BLOCK, left_sums = LEFT_SUMS_AT + group * BLOCK;
    pen_sfpu_load(STEP, SPREAD_STEPS_AT + group * PEN_SFPU_ROWS);
    load_block(TERMS, SUMS_AT + at);
    if (kind.low_bits == 2) {
        load_block(MORE_TERMS, LOW_SUMS_AT + at);
        pen_sfpu_mad(TERMS, TERMS, FACTOR, MORE_TERMS);
        load_block(MORE_TERMS, left_sums);
        pen_sfpu_add(TERMS, TERMS, MORE_TERMS);
    }
    pen_sfpu_mad(TOTALS, TERMS, STEP, TOTALS);
    if (has_minimums(kind)) {
        pen_sfpu_load(FACTOR, SPREAD_OFFSETS_AT + group * PEN_SFPU_ROWS);
        load_block(TERMS, left_sums);
        pen_sfpu_mad(TOTALS, TERMS, FACTOR, TOTALS);
    }
}

PEN_INLINE void spread_to_stage(pen_dst from, pen_dst stage, pen_dst at) {
    pen_push(pen_offset_instruction(from));
    load_spread_rows(0);
    pen_push(pen_offset_instruction(stage));
    store_spread_rows(PEN_SFPU_ROWS, at, PEN_SFPU_ROWS);
}

PEN_INLINE void add_quad(pen_quantized_kind kind, uint32_t quad, uint32_t groups, pen_dst stage, pen_dst totals) {
#pragma unroll
    for (uint32_t face = 0; face < FACES; face++) {
        pen_dst row = AREA + face * PEN_FACE_ROWS + quad * PEN_SFPU_ROWS;
        spread_to_stage(row + STEPS_AT, stage, SPREAD_STEPS_AT);
        if (has_minimums(kind))
            spread_to_stage(row + OFFSETS_AT, stage, SPREAD_OFFSETS_AT);
        if (kind.low_bits == 2)
            pen_sfpu_set(FACTOR, 16);
        if (!face)
            pen_tensix_wait(STAGES_FULL, PEN_WHILE_ZERO);
        pen_dst to_totals = (totals + face * PEN_FACE_ROWS - stage) % PEN_DEST_ROWS;
#pragma nounroll
        for (pen_dst at = stage; at <= stage + PEN_SFPU_ODD_COLUMNS; at += PEN_SFPU_ODD_COLUMNS) {
            pen_push(pen_offset_instruction(at));
            load_block(TOTALS, to_totals);
#pragma unroll
            for (uint32_t group = 0; group < PEN_QUAD_GROUPS; group++)
                if (has_large_blocks(kind) || group < groups)
                    add_group(kind, group, face);
            PEN_FOR_SIDES (side, TOTALS)
                pen_sfpu_store(to_totals + side * PEN_SFPU_ROWS, pen_side(TOTALS, side));
        }
    }
    pen_tensix_take(STAGES_FULL, PEN_WAIT_SFPU);
}

PEN_INLINE void clear_totals(pen_dst totals) {
    pen_stall(PEN_BLOCK_SFPU, PEN_WAIT_PACKER);
    pen_push(pen_offset_instruction(totals));
#pragma unroll
    for (uint32_t i = 0; i < 2 * FACES; i++)
        pen_sfpu_store(i / 2 * PEN_FACE_ROWS + i % 2 * PEN_SFPU_ROWS, PEN_PAIR_OF(PEN_ZERO, PEN_ZERO));
}

// All three. These give the stage for the next quad.

PEN_INLINE pen_dst multiply_chunk(pen_quantized_kind kind, chunk_parts parts, uint32_t tiles, uint32_t left,
                                  pen_dst stage, pen_dst totals) {
    uint32_t scratch = pen_cb_page(PEN_FEW_ROWS_SCRATCH).address;
    if (PEN_IS_UNPACK) {
        parts.low_codes = fetch_low_codes(kind, parts, tiles, LOW_BITS_AT, scratch);
    } else if (PEN_IS_PACK) {
        if (kind.low_bits == 1)
            make_low_codes(LOW_BITS_AT, scratch);
        await_words();
        decode_scales(kind, sums_power(kind), AREA, 0);
    }
#pragma nounroll
    for (uint32_t first = 0; first < tiles; first += quad_tiles(kind)) {
        uint32_t count = has_large_blocks(kind) ? quad_tiles(kind) : pen_min(tiles - first, quad_tiles(kind));
        if (PEN_IS_UNPACK) {
            unpack_quad(kind, parts, first, count, left + first * LEFT_TILE_BYTES);
            if (!first)
                unpack_words(parts.header, header_rows(kind), AREA + HEADER_AT, DEST_IS_FREE, DEST_IS_LOADED);
        } else if (PEN_IS_MATH) {
            multiply_quad(kind, count, stage);
        } else {
            add_quad(kind, first / quad_tiles(kind), count, stage, totals);
        }
        stage = 2 * FIRST_STAGE + STAGE_ROWS - stage;
    }
    return stage;
}

PEN_INLINE pen_dst multiply_column(pen_quantized_kind kind, uint32_t depth, uint32_t page_tiles, uint32_t left,
                                   pen_dst stage, pen_dst totals) {
    if (PEN_IS_MATH)
        set_fidelity_step(4 / count_passes(kind));
    for (uint32_t count; depth; depth -= count) {
        count = pen_min(page_tiles, depth);
        uint32_t page = pen_cb_wait(PEN_FEW_ROWS_WEIGHTS).address;
        for (uint32_t first = 0; first < count; first += PEN_CHUNK_TILES, left += PEN_CHUNK_TILES * LEFT_TILE_BYTES) {
            uint32_t tiles = has_large_blocks(kind) ? PEN_CHUNK_TILES : pen_min(count - first, PEN_CHUNK_TILES);
            chunk_parts parts =
                find_parts(kind, page + first / PEN_CHUNK_TILES * pen_chunk_bytes(kind, PEN_CHUNK_TILES), tiles);
            stage = multiply_chunk(kind, parts, tiles, left, stage, totals);
        }
        pen_cb_pop(PEN_FEW_ROWS_WEIGHTS);
    }
    return stage;
}

PEN_INLINE void begin_products(void) {
    pen_compute_init((pen_compute_options){0});
    if (PEN_IS_UNPACK) {
        pen_unpack_configure_b(pen_cb_wait(PEN_FEW_ROWS_LEFT).layout);
        begin_chunks();
    } else if (PEN_IS_MATH) {
        pen_matmul_move(PEN_NEXT_COLUMNS, 0, PEN_FACE_ROWS);
        pen_matmul_move(PEN_NEXT_DEPTH, BLOCK, PEN_FACE_ROWS);
        pen_matmul_move(PEN_NEXT_PASS, -BLOCK, PEN_FACE_ROWS);
        mark_for_unpacker(AREA + HEADER_AT);
        mark_for_unpacker(LOW_BITS_AT);
    }
    prepare_pack_thread();
}

PEN_INLINE void pack_totals(void) {
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
    pen_stall(PEN_BLOCK_PACKER, PEN_WAIT_SFPU);
    pen_pack_tile(pen_cb_reserve(PEN_FEW_ROWS_OUT), 0);
    pen_cb_push(PEN_FEW_ROWS_OUT);
}

PEN_COMPUTE void few_rows_compute(const pen_few_rows_args *args) {
    share mine = find_share(args);
    if (!mine.count)
        return;
    begin_products();
    pen_dst stage = FIRST_STAGE;
    for (; mine.count; mine.count--) {
        for (uint32_t block = 0; block < args->blocks; block++) {
            uint32_t left = pen_tile_at(pen_cb_page(PEN_FEW_ROWS_LEFT), block * mine.depth).address;
            pen_dst totals = pen_matmul_row_of(block);
            if (PEN_IS_PACK)
                clear_totals(totals);
#define WITH_KIND(kind) \
    if (!(kind).table)  \
    stage = multiply_column(kind, mine.depth, args->page_tiles, left, stage, totals)
            switch (PEN_LAYOUT_FORMAT(args->weights.layout)) { KIND_CASES }
        }
        if (PEN_IS_PACK)
            pack_totals();
    }
    if (PEN_IS_UNPACK) {
        PEN_PUSH(SETADCZW, .units = 1u << PEN_UNPACKER_A, .mask = PEN_ADC_Z0);
        end_chunks();
    } else if (PEN_IS_MATH) {
        set_fidelity_step(1);
        pen_thread_write(PEN_THD_DEST_OFFSET, 0);
    }
}
