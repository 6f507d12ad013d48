// Every vector level that the host has, against the plain definitions.
#include <stdlib.h>

#include "base/arith.h"
#include "format/tile.h"
#include "format/walk.h"
#include "plain.h"
#include "tests/support/test.h"

static const pen_format narrow_formats[] = {PEN_BF16, PEN_FP16, PEN_E4M3, PEN_E5M2};

static void expect_same(const uint8_t *want, const uint8_t *got, size_t bytes, const pen_tile_job *job, uint64_t seed) {
    for (size_t i = 0; i < bytes; i++)
        if (want[i] != got[i])
            fail_msg("seed %llu, %zux%zu %s, %s tiles: byte %zu is %#x, not %#x", (unsigned long long)seed,
                     job->matrix.rows, job->matrix.cols, pen_format_name(job->format),
                     pen_format_name(job->tiling.format), i, got[i], want[i]);
}

static void recode_row(pen_simd_level level, void *to, pen_format to_format, const void *from, pen_format from_format) {
    pen_routines simd = pen_routines_for(level);
    pen_rows out = pen_dense_rows(to, pen_element_bytes(to_format));
    pen_rows in = pen_dense_rows(from, pen_element_bytes(from_format));
    pen_recode(&simd, &out, to_format, &in, from_format, 1);
}

static void check_widening(pen_simd_level level, pen_format format) {
    const size_t bytes = pen_element_bytes(format);
    for (uint32_t first = 0; first < 1u << pen_formats[format].bits; first += PEN_TILE) {
        uint8_t codes[PEN_TILE * 2];
        uint32_t wide[PEN_TILE];
        for (uint32_t i = 0; i < PEN_TILE; i++)
            memcpy(codes + i * bytes, &(uint32_t){first + i}, bytes);
        recode_row(level, wide, PEN_FP32, codes, format);
        for (uint32_t i = 0; i < PEN_TILE; i++)
            assert_int_equal(wide[i], plain_widen(first + i, format));
    }
}

static void check_narrowing(pen_simd_level level, pen_format format) {
    const size_t bytes = pen_element_bytes(format);
    uint64_t seed = format;
    for (int round = 0; round < 10000; round++) {
        uint8_t codes[PEN_TILE * 2];
        uint32_t wide[PEN_TILE];
        for (size_t i = 0; i < PEN_TILE; i++)
            wide[i] = awkward_fp32(&seed);
        recode_row(level, codes, format, wide, PEN_FP32);
        for (size_t i = 0; i < PEN_TILE; i++)
            if (pen_load_bits(codes + i * bytes, bytes) != plain_narrow(wide[i], format))
                fail_msg("%#x became %s %#x", wide[i], pen_format_name(format),
                         pen_load_bits(codes + i * bytes, bytes));
    }
}

static void floats_widen_and_narrow(void **state) {
    for (size_t f = 0; f < PEN_COUNT(narrow_formats); f++) {
        check_widening(*(pen_simd_level *)*state, narrow_formats[f]);
        check_narrowing(*(pen_simd_level *)*state, narrow_formats[f]);
    }
}

static void every_bfp8_code_decodes(void **state) {
    pen_routines simd = pen_routines_for(*(pen_simd_level *)*state);
    uint8_t tile[PEN_TILE_EXPONENTS + PEN_TILE_VALUES];
    uint32_t values[PEN_TILE_VALUES];
    pen_rows rows = pen_dense_rows(values, sizeof(float));
    for (unsigned i = 0; i < PEN_TILE_VALUES; i++)
        tile[PEN_TILE_EXPONENTS + i] = (uint8_t)i;
    uint16_t halves[PEN_TILE_VALUES];
    pen_rows half_rows = pen_dense_rows(halves, sizeof *halves);
    for (unsigned exponent = 0; exponent <= UINT8_MAX; exponent++) {
        memset(tile, (int)exponent, PEN_TILE_EXPONENTS);
        pen_tile_decode(&simd, &rows, PEN_FP32, tile, (pen_tiling){PEN_BFP8, PEN_ROW_ORDER}, 0);
        pen_tile_decode(&simd, &half_rows, PEN_BF16, tile, (pen_tiling){PEN_BFP8, PEN_ROW_ORDER}, 0);
        for (unsigned code = 0; code <= UINT8_MAX; code++) {
            assert_int_equal(values[code], plain_unpack(code, exponent, 8));
            assert_int_equal(halves[code], plain_narrow(values[code], PEN_BF16));
        }
    }
}

// A tile goes the faster way only if none of its exponents is extreme, which random ones seldom grant.
static void bf16_packs_under_every_exponent(void **state) {
    enum { MANTISSA_BITS = 7, SIGN_AND_MANTISSA = 0x807f, SPREAD = 11 };
    pen_routines simd = pen_routines_for(*(pen_simd_level *)*state);
    uint16_t values[PEN_TILE_VALUES];
    uint8_t want[PEN_TILE_EXPONENTS + PEN_TILE_VALUES], got[sizeof want];
    pen_rows rows = pen_dense_rows(values, sizeof *values);
    uint64_t seed = 1;
    for (unsigned top = 0; top < UINT8_MAX; top++) {
        for (pen_format format = PEN_BFP8; format <= PEN_BFP2; format++) {
            for (unsigned i = 0; i < PEN_TILE_VALUES; i++) {
                uint64_t bits = test_random(&seed);
                unsigned down = i / PEN_FACE % 7 == 6            ? top
                                : i % PEN_FACE == top % PEN_FACE ? 0
                                                                 : (bits >> 32) % SPREAD;
                values[i] = (uint16_t)((bits & SIGN_AND_MANTISSA) | (top - PEN_MIN(down, top)) << MANTISSA_BITS);
            }
            pen_tiling tiling = {format, top % 2 ? PEN_FACE_ORDER : PEN_ROW_ORDER};
            plain_tilize(&(pen_matrix){values, PEN_BF16, PEN_TILE, PEN_TILE, PEN_TILE, 1}, tiling, want);
            pen_tile_encode(&simd, got, tiling, &rows, PEN_BF16, false);
            assert_memory_equal(got, want, pen_tile_bytes(format));
        }
    }
}

// A random matrix and its tiles. Each ends where its allocation does, so that the sanitizer sees an overrun.
typedef struct {
    pen_matrix matrix;
    pen_tile_job job;
    uint8_t *memory, *tile_memory;
    size_t bytes, tile_bytes;
} sample;

static uint8_t *random_bytes(size_t bytes, uint64_t *seed) {
    uint8_t *data = malloc(bytes);
    assert_non_null(data);
    for (size_t i = 0; i < bytes; i++)
        data[i] = (uint8_t)test_random(seed);
    return data;
}

static size_t random_length(size_t most, uint64_t *seed) {
    size_t length = 1 + test_random(seed) % most;
    return test_random(seed) % 3 ? length : pen_round_up(length, PEN_TILE);
}

// Half are aligned well enough to stream.
static size_t random_offset(uint64_t *seed) {
    return test_random(seed) % 2 ? test_random(seed) % 4 * 16 : test_random(seed) % 64;
}

static void lay_out_matrix(sample *s, pen_format format, uint64_t *seed) {
    bool wide = test_random(seed) % 8 == 0, transposed = test_random(seed) % 3 == 0;
    size_t lines = random_length(wide ? 40 : 100, seed), length = random_length(wide ? 2200 : 100, seed);
    ptrdiff_t step = test_random(seed) % 4 ? 1 : 1 + (ptrdiff_t)(test_random(seed) % 3);
    ptrdiff_t pitch = (ptrdiff_t)length * step + (ptrdiff_t)(test_random(seed) % 2 * (test_random(seed) % 20));
    size_t element = pen_element_bytes(format), offset = random_offset(seed);
    size_t last_line = (lines - 1) * (size_t)pitch * element, last = (length - 1) * (size_t)step * element;
    s->bytes = offset + last_line + last + element;
    s->memory = random_bytes(s->bytes, seed);
    if (test_random(seed) % 6 == 0) {
        offset += last_line;
        pitch = -pitch;
    }
    if (test_random(seed) % 6 == 0) {
        offset += last;
        step = -step;
    }
    s->matrix = transposed ? (pen_matrix){s->memory + offset, format, length, lines, step, pitch}
                           : (pen_matrix){s->memory + offset, format, lines, length, pitch, step};
}

static sample random_sample(pen_simd_level level, pen_format format, pen_format tile_format, uint64_t *seed) {
    sample s = {.job = {pen_routines_for(level), .format = format}};
    lay_out_matrix(&s, format, seed);
    s.job.tiling = (pen_tiling){tile_format, test_random(seed) % 3 ? PEN_FACE_ORDER : PEN_ROW_ORDER};
    s.job.stream = s.job.prefetch = test_random(seed) % 2;
    EXPECT_OK(pen_view_of(&s.matrix, &s.job.matrix, &err));
    EXPECT_OK(pen_tiled_size_of(s.matrix.rows, s.matrix.cols, tile_format, &s.job.size, &err));
    s.tile_bytes = random_offset(seed) + s.job.size.bytes;
    s.tile_memory = random_bytes(s.tile_bytes, seed);
    s.job.tiles = s.tile_memory + s.tile_bytes - s.job.size.bytes;
    return s;
}

// Finite values whose exponents lie close enough within a row to leave bits in a block float.
static void fill_for_blocks(const pen_matrix *m, uint64_t *seed) {
    const uint32_t not_finite = pen_formats[m->format].not_finite;
    for (size_t row = 0; row < m->rows; row++) {
        uint32_t top = awkward_fp32(seed) >> 23 & 0xff, spread = test_random(seed) % 4 ? 10 : 256;
        for (size_t col = 0; col < m->cols; col++) {
            uint32_t down = (uint32_t)(test_random(seed) % spread), exponent = top > down ? top - down : 0;
            uint32_t code = plain_narrow((awkward_fp32(seed) & 0x807fffff) | exponent << 23, m->format);
            memcpy(plain_element(m, row, col), (code & not_finite) == not_finite ? &(uint32_t){0} : &code,
                   pen_element_bytes(m->format));
        }
    }
}

static uint8_t *copy_of(const uint8_t *data, size_t bytes) {
    uint8_t *copy = malloc(bytes);
    assert_non_null(copy);
    return memcpy(copy, data, bytes);
}

// Whole allocations are compared, so a write between the elements or before the tiles shows too.
static void check_sample(pen_simd_level level, pen_format format, pen_format tile_format, uint64_t seed) {
    uint64_t state = seed;
    sample s = random_sample(level, format, tile_format, &state);

    uint8_t *want = copy_of(s.memory, s.bytes);
    pen_matrix wanted = s.matrix;
    wanted.data = want + ((uint8_t *)s.matrix.data - s.memory);
    plain_untilize(s.job.tiles, s.job.tiling, &wanted);
    pen_walk_untilize(&s.job);
    expect_same(want, s.memory, s.bytes, &s.job, seed);
    free(want);

    if (pen_is_block(tile_format) || (format != tile_format && seed % 2))
        fill_for_blocks(&s.matrix, &state);
    for (size_t i = 0; i < s.job.size.bytes; i++)
        s.job.tiles[i] ^= 0xa5;
    want = copy_of(s.tile_memory, s.tile_bytes);
    plain_tilize(&s.matrix, s.job.tiling, want + (s.job.tiles - s.tile_memory));
    pen_walk_tilize(&s.job);
    expect_same(want, s.tile_memory, s.tile_bytes, &s.job, seed);
    free(want);
    free(s.memory);
    free(s.tile_memory);
}

static void random_matrices_in_every_pair_of_formats(void **state) {
    uint64_t seed = 0;
    for (pen_format format = 0; pen_tile_bytes(format); format++) {
        for (pen_format tiles = 0; pen_tile_bytes(tiles); tiles++) {
            if (pen_is_block(format) || (format != tiles && (pen_is_integer(format) || pen_is_integer(tiles))))
                continue;
            for (int round = 0; round < 60; round++)
                check_sample(*(pen_simd_level *)*state, format, tiles, seed++);
        }
    }
}

static void search_finds_a_lone_element_anywhere(void **state) {
    pen_routines simd = pen_routines_for(*(pen_simd_level *)*state);
    for (size_t bytes = 1; bytes <= 4; bytes *= 2) {
        const pen_pattern pattern = {0x7cu << (8 * bytes - 8), 0x5cu << (8 * bytes - 8)};
        for (size_t cols = 1; cols <= 140; cols++) {
            uint8_t data[2 * 140 * 4];
            memset(data, 0x7c, sizeof data);
            pen_view view = {data, 2, cols, (ptrdiff_t)(cols * bytes), (ptrdiff_t)bytes, bytes};
            size_t row, col;
            assert_false(pen_view_find(&simd, &view, pattern, &row, &col));
            for (size_t i = 0; i < 2 * cols; i++) {
                data[i * bytes + bytes - 1] = 0xdd;
                assert_true(pen_view_find(&simd, &view, pattern, &row, &col));
                assert_int_equal(row * cols + col, i);
                data[i * bytes + bytes - 1] = 0x7c;
            }
        }
    }
}

int main(void) {
    int failed = 0;
    pen_simd_level level = PEN_SIMD_BASE;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(floats_widen_and_narrow, &level),
        cmocka_unit_test_prestate(every_bfp8_code_decodes, &level),
        cmocka_unit_test_prestate(bf16_packs_under_every_exponent, &level),
        cmocka_unit_test_prestate(random_matrices_in_every_pair_of_formats, &level),
        cmocka_unit_test_prestate(search_finds_a_lone_element_anywhere, &level),
    };
    for (; level <= PEN_SIMD_AVX512; level++) {
        bool present = level <= pen_simd_best();
        print_message("level %s%s\n", pen_simd_level_name(level), present ? "" : ": skipped, the host lacks it");
        if (present)
            failed += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failed;
}
