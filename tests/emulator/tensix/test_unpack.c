// The unpackers' vector routines against the plain conversion, at every level that the host has.
#include "emulator/tensix/unpack/unpack.h"
#include "tests/emulator/edges.h"
#include "tests/emulator/tensix/operands.h"
#include "tests/support/test.h"

enum { TRIALS = 2000, MOST_ROWS = 11, BYTE_SIGN = 0x80 };

typedef struct {
    uint8_t bytes[MOST_ROWS * PEN_ROW_DATUMS * sizeof(uint32_t)], exponents[MOST_ROWS + PEN_UNPACK_OVERREAD];
    uint32_t datums[MOST_ROWS][PEN_ROW_DATUMS];
    unsigned rows;
} input;

static input random_input(uint64_t seed, pen_unpack_format format) {
    input in = {.rows = 1 + seed % MOST_ROWS};
    unsigned width = pen_format_bits(format.in);
    bool awkward = seed % 3 == 0;
    datum_style style = random_style(&seed, awkward);
    for (unsigned i = 0; i < in.rows * PEN_ROW_DATUMS; i++) {
        uint32_t datum = random_datum(&seed, &style), bits = datum >> (32 - width);
        if (pen_format_is_block(format.in)) {
            bits = test_random(&seed) % (1U << width);
            bits = bits << (8 - width) == BYTE_SIGN && !awkward ? 0 : bits;
        }
        if (i % PEN_ROW_DATUMS == 0)
            in.exponents[i / PEN_ROW_DATUMS] = pen_datum_exponent(datum);
        for (unsigned bit = 0; bit < width; bit++)
            in.bytes[(i * width + bit) / 8] |= (bits >> bit & 1) << (i * width + bit) % 8;
        in.datums[i / PEN_ROW_DATUMS][i % PEN_ROW_DATUMS] =
            pen_unpack_datum(format, bits, in.exponents[i / PEN_ROW_DATUMS]);
    }
    return in;
}

static void check_routine(pen_unpack_rows routine, pen_unpack_format format) {
    unsigned accepted = 0;
    for (unsigned trial = 0; trial < TRIALS; trial++) {
        input in = random_input(trial, format);
        pen_src_bank want = {0}, got = {0};
        pen_rows_outcome outcome = routine(in.bytes, in.exponents, in.rows, got.high, got.low);
        if (outcome == PEN_ROWS_REFUSED)
            continue;
        for (unsigned row = 0; row < in.rows; row++)
            pen_src_write(&want, row, in.datums[row]);
        assert_memory_equal(want.high, got.high, sizeof want.high);
        assert_memory_equal(want.low, got.low, sizeof want.low);
        assert_int_equal(outcome == PEN_ROWS_AWKWARD, want.awkward != 0);
        accepted++;
    }
    assert_true(accepted > TRIALS / 4);
}

#define FOR_EACH_LEVEL(routines)               \
    for (pen_simd_level level = PEN_SIMD_BASE; \
         level <= pen_simd_best() && (routines = PEN_SIMD_PICK(pen_unpack, level)); level++)

static void converts_as_defined(void **state) {
    (void)state;
    const pen_unpack_routines *routines;
    FOR_EACH_LEVEL(routines) {
        check_routine(routines->bf16, (pen_unpack_format){.in = PEN_DATA_BF16, .out = PEN_DATA_BF16});
        const pen_unpack_block_routines *blocks = PEN_SIMD_PICK(pen_unpack_blocks, level);
        check_routine(blocks->bfp8, (pen_unpack_format){.in = PEN_DATA_BFP8, .out = PEN_DATA_BFP8});
        check_routine(blocks->bfp4, (pen_unpack_format){.in = PEN_DATA_BFP4, .out = PEN_DATA_BFP4});
        check_routine(routines->fp32_to_bf16, (pen_unpack_format){.in = PEN_DATA_FP32, .out = PEN_DATA_BF16});
        check_routine(routines->fp32_to_tf32, (pen_unpack_format){.in = PEN_DATA_FP32, .out = PEN_DATA_TF32});
    }
}

// One datum among zeros, so that it alone decides whether the rows are ordinary, awkward or refused.
static pen_rows_outcome check_lone_datum(pen_unpack_rows routine, pen_unpack_format format, uint32_t bits,
                                         uint8_t exponent, unsigned place) {
    enum { ROWS = 2 };
    static pen_src_bank want;
    _Alignas(64) pen_row16 high[ROWS], low[ROWS] = {0};
    uint32_t words[ROWS * PEN_ROW_DATUMS] = {0}, datums[PEN_ROW_DATUMS] = {0};
    uint8_t exponents[ROWS + PEN_UNPACK_OVERREAD] = {exponent, exponent};
    unsigned width = pen_format_bits(format.in), row = place / PEN_ROW_DATUMS % ROWS, column = place % PEN_ROW_DATUMS;
    unsigned first_bit = (row * PEN_ROW_DATUMS + column) * width;
    words[first_bit / 32] = bits << first_bit % 32;
    pen_rows_outcome outcome = routine((const uint8_t *)words, exponents, ROWS, high, low);
    if (outcome == PEN_ROWS_REFUSED)
        return outcome;
    datums[column] = pen_unpack_datum(format, bits, exponent);
    pen_src_write(&want, 0, datums);
    if (memcmp(want.high, high[row], sizeof *high) != 0 || memcmp(want.low, low[row], sizeof *low) != 0 ||
        (outcome == PEN_ROWS_AWKWARD) != (want.awkward != 0))
        fail_msg("0x%x with the exponent %u, from format %u to %u", bits, exponent, format.in, format.out);
    return outcome;
}

static void check_every_block_code(pen_unpack_rows routine, pen_data_format format) {
    unsigned codes = 1U << pen_format_bits(format);
    for (unsigned exponent = 0; exponent <= UINT8_MAX; exponent++) {
        for (unsigned code = 0; code < codes; code++) {
            bool ordinary = code == 0 || (code != codes / 2 && exponent >= 7 && exponent < PEN_AWKWARD_EXPONENT);
            pen_rows_outcome outcome = check_lone_datum(routine, (pen_unpack_format){.in = format, .out = format}, code,
                                                        exponent, code + exponent);
            assert_int_equal(outcome, ordinary ? PEN_ROWS_ORDINARY : PEN_ROWS_REFUSED);
        }
    }
}

static void converts_every_code_and_edge(void **state) {
    (void)state;
    const pen_unpack_routines *routines;
    FOR_EACH_LEVEL(routines) {
        check_every_block_code(PEN_SIMD_PICK(pen_unpack_blocks, level)->bfp8, PEN_DATA_BFP8);
        check_every_block_code(PEN_SIMD_PICK(pen_unpack_blocks, level)->bfp4, PEN_DATA_BFP4);
        for (uint32_t bits = 0; bits <= UINT16_MAX; bits++)
            check_lone_datum(routines->bf16, (pen_unpack_format){.in = PEN_DATA_BF16, .out = PEN_DATA_BF16}, bits, 0,
                             bits % 37);
        for (uint32_t i = 0; i < EDGE_F32S; i++) {
            check_lone_datum(routines->fp32_to_bf16, (pen_unpack_format){.in = PEN_DATA_FP32, .out = PEN_DATA_BF16},
                             edge_f32(i), 0, i % 37);
            check_lone_datum(routines->fp32_to_tf32, (pen_unpack_format){.in = PEN_DATA_FP32, .out = PEN_DATA_TF32},
                             edge_f32(i), 0, i % 37);
        }
    }
}

static void check_huge_blocks(pen_unpack_rows routine, pen_data_format format) {
    enum { ROWS = 32 };
    unsigned width = pen_format_bits(format);
    uint8_t bytes[ROWS * PEN_ROW_DATUMS];
    _Alignas(64) pen_row16 high[ROWS];
    for (unsigned exponent = PEN_AWKWARD_EXPONENT; exponent <= UINT8_MAX; exponent++) {
        for (unsigned i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)(i * 37 + exponent);
        assert_int_equal(routine(bytes, &(uint8_t){exponent}, ROWS, high, NULL), PEN_ROWS_AWKWARD);
        for (unsigned i = 0; i < ROWS * PEN_ROW_DATUMS; i++) {
            uint32_t code = bytes[i * width / 8] >> i * width % 8 & ((1U << width) - 1);
            assert_int_equal((uint32_t)high[i / PEN_ROW_DATUMS][i % PEN_ROW_DATUMS] << 16,
                             pen_unpack_datum((pen_unpack_format){.in = format, .out = format}, code, exponent));
        }
    }
}

static void converts_with_a_huge_shared_exponent(void **state) {
    (void)state;
    for (pen_simd_level level = PEN_SIMD_BASE; level <= pen_simd_best(); level++) {
        check_huge_blocks(PEN_SIMD_PICK(pen_unpack_blocks, level)->huge_bfp8, PEN_DATA_BFP8);
        check_huge_blocks(PEN_SIMD_PICK(pen_unpack_blocks, level)->huge_bfp4, PEN_DATA_BFP4);
        check_huge_blocks(PEN_SIMD_PICK(pen_unpack_blocks, level)->huge_bfp2, PEN_DATA_BFP2);
    }
}

static void lays_out_dest(void **state) {
    (void)state;
    const pen_unpack_routines *routines;
    FOR_EACH_LEVEL(routines) {
        input in = random_input(MOST_ROWS - 1, (pen_unpack_format){.to_dest = true});
        uint32_t out[MOST_ROWS][PEN_ROW_DATUMS];
        routines->to_dest32(in.bytes, in.rows, out[0]);
        for (unsigned i = 0; i < MOST_ROWS * PEN_ROW_DATUMS; i++)
            assert_int_equal(out[i / PEN_ROW_DATUMS][pen_dest_slot32(i % PEN_ROW_DATUMS)],
                             in.datums[i / PEN_ROW_DATUMS][i % PEN_ROW_DATUMS]);
    }
}

static void transposes(void **state) {
    (void)state;
    const pen_unpack_routines *routines;
    FOR_EACH_LEVEL(routines) {
        pen_row16 face[PEN_FACE_ROWS];
        for (unsigned i = 0; i < PEN_FACE_ROWS * PEN_ROW_DATUMS; i++)
            face[i / PEN_ROW_DATUMS][i % PEN_ROW_DATUMS] = i;
        routines->transpose(face);
        for (unsigned i = 0; i < PEN_FACE_ROWS * PEN_ROW_DATUMS; i++)
            assert_int_equal(face[i % PEN_ROW_DATUMS][i / PEN_ROW_DATUMS], i);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(converts_as_defined),
        cmocka_unit_test(converts_every_code_and_edge),
        cmocka_unit_test(converts_with_a_huge_shared_exponent),
        cmocka_unit_test(lays_out_dest),
        cmocka_unit_test(transposes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
