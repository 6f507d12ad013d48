// Quantized weights to floats, a chunk at a time.
//
// The matrix unit multiplies the codes by powers of two, which leaves twice each level in Dest. The SFPU decodes the
// header, spreads each group's step and offset over a register, and makes each value with one multiply-add.
#include "device/kernels/quantized/widen.h"

#include "device/kernels/layout/indices.h"
#include "device/kernels/quantized/scales.h"

typedef struct {
    uint32_t strip, first, tiles; // the last two count tiles down the column
} piece;

PEN_INLINE uint32_t count_pieces(const pen_widen_args *args) {
    return args->strips * pen_div_up(args->weights.rows / PEN_TILE_WIDTH, PEN_CHUNK_TILES);
}

// Consecutive pieces lie in consecutive banks.
PEN_INLINE piece find_piece(const pen_widen_args *args, uint32_t number) {
    uint32_t first = number / args->strips * PEN_CHUNK_TILES;
    return (piece){number % args->strips, first, pen_min(PEN_CHUNK_TILES, args->weights.rows / PEN_TILE_WIDTH - first)};
}

PEN_INLINE uint32_t spread_address(const pen_widen_args *args, uint32_t page) {
    return page + PEN_CHUNK_TILES * PEN_LAYOUT_BYTES(args->weights.layout);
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
    pen_place place = pen_quantized_locate(weights, PEN_SELF->banks, matrix, col);
    pen_noc_read(page, PEN_SELF->bank_xy[place.bank], place.address + p.first * PEN_LAYOUT_BYTES(weights->layout),
                 pen_column_bytes(weights->layout, p.tiles));
}

// One piece is under way while the low bits of the one before are spread.
PEN_READER void widen_read(const pen_widen_args *args) {
    pen_quantized_kind kind = pen_quantized_kind_of(args->weights.layout);
    index_reader indices = start_indices(&args->indices, PEN_WIDEN_READER_INDICES);
    uint32_t end = count_pieces(args), number = pen_core_index();
    piece next = find_piece(args, number);
    if (number < end)
        request_piece(args, &indices, next, pen_cb_page(PEN_WIDEN_CHUNKS).address);
    while (number < end) {
        uint32_t tiles = next.tiles, page = pen_cb_page(PEN_WIDEN_CHUNKS).address;
        pen_wait_reads();
        if ((number += pen_core_count()) < end) {
            PEN_WAIT_UNTIL(pen_cb_free_pages(PEN_WIDEN_CHUNKS) > 1);
            next = find_piece(args, number);
            request_piece(args, &indices, next, pen_cb_page_ahead(PEN_WIDEN_CHUNKS, 1).address);
        }
        if (kind.low_bits == 1)
            spread_low_bits(kind, page, tiles, spread_address(args, page));
        pen_cb_push(PEN_WIDEN_CHUNKS);
    }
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
    PEN_FOR_MY_ITEMS (number, count_pieces(args)) {
        piece p = find_piece(args, number);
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
    STEPS_AT = SCALES_END,
    OFFSETS_AT = STEPS_AT + FACES * PEN_FACE_ROWS,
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
    uint32_t row = face * PEN_FACE_ROWS + quad * PEN_SFPU_ROWS;
    if (has_offsets(kind)) {
        pen_sfpu_set(PEN_T1, kind.zero);
        pen_sfpu_mad(PEN_T1, step, PEN_T1, rest);
    }
    pen_sfpu_store(STEPS_AT + row, step);
    if (has_offsets(kind)) {
        pen_sfpu_add(PEN_T1, PEN_T1, PEN_T1);
        pen_sfpu_store(OFFSETS_AT + row, PEN_T1);
    }
}

PEN_OUTLINE void spread_scales(pen_dst from, pen_dst to, uint32_t groups) {
#pragma nounroll
    for (uint32_t face = 0; face < FACES; face++)
#pragma nounroll
        for (uint32_t row = face * PEN_FACE_ROWS, end = row + groups; row < end; row += PEN_SFPU_ROWS) {
            pen_thread_write(PEN_THD_DEST_OFFSET, from + row);
            spread_rows(0, PEN_SFPU_ROWS, to - from + (PEN_SFPU_ROWS - 1) * row, PEN_SFPU_ROWS);
        }
}

PEN_OUTLINE void prepare_scales(pen_layout layout) {
    pen_await_direct_load();
#define WITH_KIND(kind) decode_scales(kind, -1, AREA, 0)
    switch (PEN_LAYOUT_FORMAT(layout)) { KIND_CASES }
    pen_quantized_kind kind = pen_quantized_kind_of(layout);
    spread_scales(AREA + STEPS_AT, SPREAD_STEPS, PEN_CHUNK_TILES * kind.tile_groups);
    if (has_offsets(kind))
        spread_scales(AREA + OFFSETS_AT, SPREAD_OFFSETS, PEN_CHUNK_TILES * kind.tile_groups);
}

PEN_INLINE void add_codes(uint32_t passes) {
#pragma nounroll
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

PEN_INLINE void scale_face(pen_level_table table, pen_vreg offsets) {
#pragma unroll
    for (uint32_t row = 0; row < PEN_FACE_ROWS; row += PEN_SFPU_ROWS) {
        pen_sfpu_load(LEVELS, row);
        if (table)
            look_up(table);
        pen_sfpu_mad(LEVELS, table ? ENTRIES : LEVELS, STEPS, offsets);
        pen_sfpu_store(row, LEVELS);
    }
}

PEN_INLINE void scale_tile(pen_quantized_kind kind, pen_dst tile, uint32_t index) {
    pen_sfpu_begin();
#pragma nounroll
    for (uint32_t i = 0; i < 2 * FACES; i++) {
        uint32_t face = i / 2, lower = i % 2;
        pen_dst at = tile + (lower * FACES + face) * PEN_FACE_ROWS;
        pen_thread_write(PEN_THD_DEST_OFFSET, at);
        if (lower < kind.tile_groups) {
            pen_dst spread = (face * PEN_FACE_ROWS + index * kind.tile_groups + lower) * PEN_SFPU_ROWS - at;
            pen_sfpu_load(STEPS, SPREAD_STEPS + spread);
            if (has_offsets(kind))
                pen_sfpu_load(OFFSETS, SPREAD_OFFSETS + spread);
        }
        if (has_offsets(kind))
            scale_face(PEN_NO_TABLE, OFFSETS);
        else if (kind.table == PEN_NO_TABLE)
            scale_face(PEN_NO_TABLE, PEN_ZERO);
        else if (kind.table == PEN_TABLE_IQ4)
            scale_face(PEN_TABLE_IQ4, PEN_ZERO);
        else
            scale_face(PEN_TABLE_E2M1, PEN_ZERO);
    }
}

PEN_INLINE void unpack_piece(const pen_widen_args *args, pen_quantized_kind kind, uint32_t tiles) {
    uint32_t page = pen_cb_wait(PEN_WIDEN_CHUNKS).address;
    chunk_parts parts = find_parts(kind, page, tiles, spread_address(args, page));
    unpack_header(parts.header, header_rows(kind), AREA + HEADER_AT, PEN_SEM_DEST_FREE, PEN_SEM_DEST_LOADED);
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

// These two take the place of the next tile in Dest, and give that of the one after their last.
PEN_INLINE pen_dst compute_piece(const pen_widen_args *args, pen_quantized_kind kind, uint32_t tiles, pen_dst tile) {
    prepare_scales(args->weights.layout);
    for (uint32_t i = 0; i < tiles; i++, tile ^= TILE_ROWS) {
        pen_tensix_wait(PEN_SEM_HALVES, PEN_WHILE_MAX);
        find_levels(kind, tile);
        scale_tile(kind, tile, i);
        pen_tensix_post(PEN_SEM_HALVES, PEN_WAIT_SFPU);
    }
    return tile;
}

PEN_INLINE pen_dst pack_piece(uint32_t tiles, pen_dst tile) {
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
    pen_quantized_kind kind = pen_quantized_kind_of(args->weights.layout);
    pen_dst tile = 0;
    pen_compute_init((pen_compute_options){0});
    if (PEN_IS_UNPACK) {
        pen_unpack_tile(PEN_UNPACKER_B, pen_cb_wait(PEN_WIDEN_UNITS), PEN_TO_SOURCE);
        begin_chunks();
    } else if (PEN_IS_MATH) {
        pen_matmul_move(PEN_NEXT_ANY, 0, PEN_MATRIX_ROWS);
        pen_matmul_move(PEN_NEXT_PASS, 0, PEN_MATRIX_ROWS);
    }
    PEN_FOR_MY_ITEMS (number, count_pieces(args)) {
        uint32_t tiles = find_piece(args, number).tiles;
        if (PEN_IS_UNPACK)
            unpack_piece(args, kind, tiles);
        else if (PEN_IS_MATH)
            tile = compute_piece(args, kind, tiles, tile);
        else
            tile = pack_piece(tiles, tile);
    }
    if (PEN_IS_UNPACK) {
        end_chunks();
    } else if (PEN_IS_MATH) {
        pen_stall(PEN_BLOCK_ALL, PEN_WAIT_SRCB_VALID);
        pen_release_sources(PEN_SRC_B, 0);
        pen_thread_write(PEN_THD_DEST_OFFSET, 0);
    }
}
