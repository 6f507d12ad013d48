// Quantized weights to floats, a chunk at a time.
//
// The matrix unit multiplies the codes by powers of two, which leaves twice each level in Dest. The SFPU decodes the
// header, spreads each group's step and offset over a register, and makes each value with one multiply-add. The step
// starts early: only the indices and the output wait for the step before.
#include "device/kernels/quantized/widen.h"

#include "device/kernels/layout/indices.h"
#include "device/kernels/quantized/low_bits.h"
#include "device/kernels/quantized/pages.h"

typedef struct {
    uint32_t strip, first, tiles; // the last two count tiles down the column
} piece;

// This core's pieces are `count` numbers, `step` apart from `first`.
typedef struct {
    uint32_t first, step, count, turn;
    uint32_t strips, chunks, down;
    bool is_local;
} share;

// An output in L1 has a page for each chunk, so a core takes the pieces that it will hold. Neighbours would then all
// read one bank, so each starts at another turn. Otherwise consecutive pieces lie in consecutive banks.
PEN_INLINE share find_share(const pen_widen_args *args) {
    uint32_t down = args->weights.rows / PEN_TILE_WIDTH, cores = pen_core_count();
    share s = {pen_core_index(), cores, .strips = args->strips, pen_div_up(down, PEN_CHUNK_TILES), down,
               args->is_local};
    if (s.is_local) {
        uint32_t columns = pen_cores().columns, row = pen_core_row();
        uint32_t place = (pen_core_column() + columns - row % columns) % columns * pen_cores().rows + row;
        s.first = (place + cores - args->out.address % cores) % cores;
        s.turn = place;
    }
    s.count = (s.strips * s.chunks + cores - 1 - s.first) / cores;
    return s;
}

PEN_INLINE piece find_piece(const share *s, uint32_t i) {
    uint32_t number = s->first + (i + s->turn) % s->count * s->step;
    uint32_t first = (s->is_local ? number % s->chunks : number / s->strips) * PEN_CHUNK_TILES;
    return (piece){s->is_local ? number / s->chunks : number % s->strips, first,
                   pen_min(PEN_CHUNK_TILES, s->down - first)};
}

PEN_INLINE uint32_t take_index(const pen_widen_args *args, index_reader *reader, uint32_t number, uint32_t extent) {
    uint32_t index = read_index(reader, number);
    resolve_index(&index, extent, args->index_wraps);
    return index;
}

// The reader.

PEN_INLINE void request_piece(const pen_widen_args *args, index_reader *indices, piece p, uint32_t page) {
    const pen_tiles *weights = &args->weights;
    uint32_t across = pen_tiles_across(weights), matrix = p.strip / across, col = p.strip % across;
    if (args->mode == PEN_WIDEN_MATRICES) {
        matrix = take_index(args, indices, matrix, weights->batches);
    } else if (args->mode == PEN_WIDEN_COLUMNS) {
        matrix = 0;
        col = take_index(args, indices, p.strip, weights->cols) / PEN_TILE_WIDTH;
    }
    request_chunks(page, weights, matrix, col, p.first, p.tiles);
}

PEN_READER void widen_read(const pen_widen_args *args) {
    index_reader indices = start_indices(&args->indices, PEN_WIDEN_READER_INDICES);
    share mine = find_share(args);
    pen_await_buffers();
    if (args->mode != PEN_WIDEN_ALL)
        pen_await_turn();
    for (uint32_t started = 0, ended = 0; ended < mine.count; ended++) {
        for (uint32_t end = pages_allowed(PEN_WIDEN_CHUNKS, ended, mine.count); started < end; started++) {
            pen_tag_reads(page_tag(started));
            request_piece(args, &indices, find_piece(&mine, started),
                          pen_cb_page_ahead(PEN_WIDEN_CHUNKS, started - ended).address);
        }
        pen_wait_tagged_reads(page_tag(ended));
        pen_cb_push(PEN_WIDEN_CHUNKS);
    }
    pen_tag_reads(0);
}

// The writer.

// The first 8 rows of a tile of bf16 are for the codes, and the others for the low codes.
PEN_INLINE void write_units(pen_quantized_kind kind) {
    enum { BLOCK_BYTES = 2 * PEN_FACE_WIDTH * PEN_MATRIX_ROWS, EXPONENT_ONE = 1 << 23 | 1 << 7 }; // of two bf16
    pen_tile units = pen_cb_page(PEN_WIDEN_UNITS);
    fill_words(units.address, BLOCK_BYTES, (kind.code_bits + kind.low_bits - 1) * EXPONENT_ONE);
    fill_words(units.address + BLOCK_BYTES, pen_tile_size(units) - BLOCK_BYTES, EXPONENT_ONE);
    pen_cb_push(PEN_WIDEN_UNITS);
}

PEN_INLINE void copy_column(uint32_t to, pen_tile from, uint32_t tiles, uint32_t col, uint32_t size) {
    uint32_t at = from.address + (col % PEN_FACE_WIDTH + col / PEN_FACE_WIDTH * PEN_FACE_DATUMS) * size;
    for (uint32_t faces = 2 * tiles; faces; faces--, at += 2 * PEN_FACE_DATUMS * size, to += PEN_FACE_ROWS * size) {
        uint32_t values[PEN_FACE_ROWS]; // all loads come first, so that none waits for the one before
#pragma unroll
        for (uint32_t row = 0; row < PEN_FACE_ROWS; row++) {
            uintptr_t address = at + row * PEN_FACE_WIDTH * size;
            values[row] = size == 4 ? PEN_WORD(address) : *(volatile uint16_t *)address;
        }
#pragma unroll
        for (uint32_t row = 0; row < PEN_FACE_ROWS; row += 4 / size)
            PEN_WORD(to + row * size) = size == 4 ? values[row] : values[row] | values[row + 1] << 16;
    }
}

PEN_INLINE void write_column(const pen_widen_args *args, index_reader *indices, piece p) {
    uint32_t col = take_index(args, indices, p.strip, args->weights.cols) % PEN_TILE_WIDTH;
    pen_tile row = pen_cb_page(PEN_WIDEN_ROWS), page = pen_cb_wait(PEN_WIDEN_OUT);
    if (PEN_LAYOUT_FORMAT(row.layout) == PEN_DATA_FP32)
        copy_column(row.address, page, p.tiles, col, 4);
    else
        copy_column(row.address, page, p.tiles, col, 2);
    pen_publish();
    pen_write_tiles(&args->out, p.strip, p.first, row, p.tiles);
}

PEN_WRITER void widen_write(const pen_widen_args *args) {
    index_reader indices = start_indices(&args->indices, PEN_WIDEN_WRITER_INDICES);
    uint32_t across = pen_tiles_across(&args->weights), down = args->weights.rows / PEN_TILE_WIDTH;
    write_units(pen_quantized_kind_of(args->weights.layout));
    pen_await_turn();
    share mine = find_share(args);
    for (uint32_t i = 0; i < mine.count; i++) {
        piece p = find_piece(&mine, i);
        if (args->mode == PEN_WIDEN_COLUMNS)
            write_column(args, &indices, p);
        else
            pen_move_tiles(false, pen_cb_wait(PEN_WIDEN_OUT), &args->out, p.strip / across * down + p.first,
                           p.strip % across, p.tiles, PEN_ALONG_COLUMN);
        pen_wait_sent();
        pen_cb_pop(PEN_WIDEN_OUT);
    }
}

// The compute threads. Dest has two tiles that go to the packer in turn, and then the scales: as the decoders give
// them, 16 rows for each face; and spread, 4 rows for each group.
enum {
    AREA = 2 * TILE_ROWS,
    LOW_BITS_AT = AREA + STORED_SCALES_END,
    SPREAD_STEPS = 4 * TILE_ROWS,
    SPREAD_OFFSETS = SPREAD_STEPS + FACES * PEN_FACE_ROWS * PEN_SFPU_ROWS,
};

PEN_INLINE void begin_face(uint32_t face, uint32_t context) {
    (void)face, (void)context;
}

PEN_INLINE void end_face(uint32_t face, uint32_t context) {
    (void)face, (void)context;
}

// The scales come halved, which suits the steps.
PEN_INLINE void use_scales(pen_quantized_kind kind, uint32_t face, uint32_t quad, pen_vreg step, pen_vreg rest) {
    store_scales(has_offsets(kind), kind.zero, true, face, quad, step, rest);
}

PEN_INLINE void spread_quads(uint32_t groups, bool with_offsets) {
#pragma unroll
    for (uint32_t i = 0; i < 2 * FACES * groups; i += PEN_SFPU_ROWS) {
        if (i == FACES * groups && !with_offsets)
            return;
        uint32_t row = i / groups * PEN_FACE_ROWS + i % groups;
        spread_rows(AREA + STEPS_AT + row, PEN_SFPU_ROWS, SPREAD_STEPS + row * PEN_SFPU_ROWS, PEN_SFPU_ROWS);
    }
}

PEN_OUTLINE void spread_quads_of_8(bool with_offsets) {
    spread_quads(PEN_CHUNK_TILES, with_offsets);
}

PEN_OUTLINE void spread_quads_of_16(bool with_offsets) {
    spread_quads(2 * PEN_CHUNK_TILES, with_offsets);
}

// From here on, `kind` is a constant.

PEN_INLINE void prepare_scales(pen_quantized_kind kind) {
    pen_await_direct_load();
    decode_scales(kind, -1, AREA, 0);
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
    if (kind.tile_groups == 1)
        spread_quads_of_8(has_offsets(kind));
    else
        spread_quads_of_16(has_offsets(kind));
}

PEN_INLINE void add_codes(uint32_t passes) {
#pragma unroll
    for (; passes; passes--)
#pragma unroll
        for (uint32_t row = 0; row < TILE_ROWS; row += PEN_MATRIX_ROWS)
            PEN_PUSH(ELWMUL, .dst = row, .addr_mod = row + PEN_MATRIX_ROWS < TILE_ROWS ? PEN_NEXT_ANY : PEN_NEXT_PASS);
    PEN_PUSH(SETRWC, .flip = PEN_SRC_A, .mask = PEN_RWC_ALL);
}

PEN_INLINE void find_levels(pen_quantized_kind kind, pen_dst tile) {
    pen_thread_write(PEN_THD_DEST_OFFSET, tile);
    pen_matrix_begin();
    clear_faces(tile, TILE_ROWS / PEN_FACE_ROWS);
    add_codes(kind.code_bits == 8 ? 2 : 1);
    if (kind.low_bits) {
        PEN_PUSH(SETRWC, .mask = PEN_RWC_SRCB, .src_b = PEN_MATRIX_ROWS);
        add_codes(1);
    }
}

#define LEVELS PEN_PAIR
#define STEPS PEN_PAIR_OF(PEN_V2, PEN_V3)
#define OFFSETS PEN_PAIR_OF(PEN_V4, PEN_T0)
#define ENTRIES OFFSETS // no format has both

// Each table is a polynomial of the code, rounded: these come within 0.44 of every entry. The first gives twice IQ4's
// entries, and the second E2M1's values, which are multiples of a half.
PEN_INLINE void look_up(pen_level_table table) {
    if (table == PEN_TABLE_IQ4) {
        pen_sfpu_horner_start(ENTRIES, LEVELS, 0.00158604f / 8, 0.0818398f / 4);
        pen_sfpu_horner(ENTRIES, LEVELS, -0.0168121f / 2);
        pen_sfpu_horner(ENTRIES, LEVELS, 11.43981f);
        pen_sfpu_horner(ENTRIES, LEVELS, 1.43299f * 2);
    } else {
        pen_sfpu_mul(ENTRIES, LEVELS, LEVELS);
        pen_sfpu_mul_short(ENTRIES, 0x1.3cp-10f);
        pen_sfpu_add_short(ENTRIES, 0x1.6cp-3f);
        pen_sfpu_mul(ENTRIES, ENTRIES, LEVELS);
    }
    float rounder = table == PEN_TABLE_IQ4 ? 0x1.8p24f : 0x1.8p22f;
    pen_sfpu_add_short(ENTRIES, rounder);
    pen_sfpu_add_short(ENTRIES, -rounder);
}

PEN_INLINE void scale_rows(pen_quantized_kind kind, uint32_t row) {
    pen_sfpu_load(LEVELS, row);
    if (kind.table)
        look_up(kind.table);
    pen_sfpu_mad(LEVELS, kind.table ? ENTRIES : LEVELS, STEPS, has_offsets(kind) ? OFFSETS : PEN_ZERO);
    pen_sfpu_store(row, LEVELS);
}

// With no table, the instructions for a face fit the replay buffer, and the core is free while they run.
enum { FACE_INSTRUCTIONS = 6 * PEN_FACE_ROWS / PEN_SFPU_ROWS };

PEN_INLINE void scale_face(pen_quantized_kind kind) {
#pragma unroll
    for (uint32_t row = 0; row < PEN_FACE_ROWS; row += PEN_SFPU_ROWS)
        scale_rows(kind, row);
}

PEN_OUTLINE void scale_iq4_face(void) {
    scale_face((pen_quantized_kind){.table = PEN_TABLE_IQ4});
}

PEN_OUTLINE void scale_e2m1_face(void) {
    scale_face((pen_quantized_kind){.table = PEN_TABLE_E2M1});
}

PEN_INLINE void scale_tile(pen_quantized_kind kind, pen_dst tile, uint32_t index) {
    pen_dst spread = SPREAD_STEPS + index * kind.tile_groups * PEN_SFPU_ROWS - tile;
    pen_sfpu_begin();
#pragma unroll
    for (uint32_t i = 0; i < 2 * FACES; i++) {
        uint32_t face = i / 2, lower = i % 2, row = (lower * FACES + face) * PEN_FACE_ROWS;
        pen_dst scales = spread + (face * PEN_FACE_ROWS + lower) * PEN_SFPU_ROWS - row;
        pen_push(pen_offset_instruction(row) + tile);
        if (lower < kind.tile_groups)
            pen_sfpu_load(STEPS, scales);
        if (lower < kind.tile_groups && has_offsets(kind))
            pen_sfpu_load(OFFSETS, scales + SPREAD_OFFSETS - SPREAD_STEPS);
        if (kind.table)
            (kind.table == PEN_TABLE_IQ4 ? scale_iq4_face : scale_e2m1_face)();
        else
            pen_replay(0, FACE_INSTRUCTIONS);
    }
}

PEN_INLINE uint32_t count_tiles(const share *mine, uint32_t i) {
    return mine->down % PEN_CHUNK_TILES ? find_piece(mine, i).tiles : PEN_CHUNK_TILES;
}

PEN_INLINE void compute_pieces(pen_quantized_kind kind, const share *mine) {
    pen_dst tile = 0;
    if (!kind.table) {
        pen_replay_record(0, FACE_INSTRUCTIONS);
        scale_face(kind);
    }
    for (uint32_t i = 0; i < mine->count; i++) {
        uint32_t tiles = count_tiles(mine, i);
        prepare_scales(kind);
#pragma nounroll
        for (uint32_t index = 0; index < tiles; index++, tile ^= TILE_ROWS) {
            pen_tensix_wait(PEN_SEM_HALVES, PEN_WHILE_MAX);
            find_levels(kind, tile);
            scale_tile(kind, tile, index);
            pen_tensix_post(PEN_SEM_HALVES, PEN_WAIT_SFPU);
        }
    }
}

// The other two threads have time to spare, and take any kind.

PEN_INLINE void unpack_piece(pen_quantized_kind kind, uint32_t tiles) {
    uint32_t page = pen_cb_wait(PEN_WIDEN_CHUNKS).address;
    chunk_parts parts = find_parts(kind, page, tiles);
    pen_tensix_wait(PEN_SEM_DEST_FREE, PEN_WHILE_ZERO); // the math thread has left the SFPU
    parts.low_codes = fetch_low_codes(kind, parts, tiles, LOW_BITS_AT, pen_cb_page(PEN_WIDEN_SCRATCH).address);
    unpack_words(parts.header, header_rows(kind), AREA + HEADER_AT, PEN_SEM_DEST_FREE, PEN_SEM_DEST_LOADED);
    for (uint32_t i = 0; i < tiles; i++) {
        if (!i || kind.low_bits)
            expect_format(format_of_codes(kind.code_bits));
        point_at(parts.codes + i * kind.code_bits * PEN_TILE_BIT_BYTES);
        unpack_codes();
        if (!kind.low_bits)
            continue;
        expect_format(PEN_DATA_BFP2);
        point_at(parts.low_codes + i * 2 * PEN_TILE_BIT_BYTES);
        unpack_codes();
    }
    PEN_PUSH(SETADCZW, .units = 1u << PEN_UNPACKER_A, .mask = PEN_ADC_Z0);
    pen_cb_pop(PEN_WIDEN_CHUNKS);
}

// Takes the place of the next tile in Dest, and gives that of the one after its last.
PEN_INLINE pen_dst pack_piece(pen_quantized_kind kind, uint32_t tiles, pen_dst tile) {
    if (kind.low_bits == 1)
        make_low_codes(LOW_BITS_AT, pen_cb_page(PEN_WIDEN_SCRATCH).address);
    pen_tile page = pen_cb_reserve(PEN_WIDEN_OUT);
    for (uint32_t i = 0; i < tiles; i++, tile ^= TILE_ROWS) {
        pen_tensix_wait(PEN_SEM_HALVES, PEN_WHILE_ZERO);
        pen_pack_tile(pen_tile_at(page, i), tile);
        pen_tensix_take(PEN_SEM_HALVES, PEN_WAIT_PACKER);
    }
    pen_cb_push(PEN_WIDEN_OUT);
    return tile;
}

PEN_COMPUTE void widen_compute(const pen_widen_args *args) {
    share mine = find_share(args);
    pen_compute_init((pen_compute_options){0});
    prepare_pack_thread();
    if (PEN_IS_UNPACK) {
        pen_quantized_kind kind = pen_quantized_kind_of(args->weights.layout);
        pen_unpack_tile(PEN_UNPACKER_B, pen_cb_wait(PEN_WIDEN_UNITS), PEN_TO_SOURCE);
        begin_chunks();
        for (uint32_t i = 0; i < mine.count; i++)
            unpack_piece(kind, count_tiles(&mine, i));
        end_chunks();
    } else if (PEN_IS_MATH) {
        pen_matmul_move(PEN_NEXT_ANY, 0, PEN_MATRIX_ROWS);
        pen_matmul_move(PEN_NEXT_PASS, 0, PEN_MATRIX_ROWS);
#define WITH_KIND(kind) compute_pieces(kind, &mine)
        switch (PEN_LAYOUT_FORMAT(args->weights.layout)) { KIND_CASES }
        pen_stall(PEN_BLOCK_ALL, PEN_WAIT_SRCB_VALID);
        pen_release_sources(PEN_SRC_B, 0);
        pen_thread_write(PEN_THD_DEST_OFFSET, 0);
    } else {
        for (uint32_t i = 0, tile = 0; i < mine.count; i++)
            tile = pack_piece(pen_quantized_kind_of(args->weights.layout), count_tiles(&mine, i), tile);
    }
}
