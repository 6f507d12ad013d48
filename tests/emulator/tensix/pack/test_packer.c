// PACR on a coprocessor by itself.
#include "tests/emulator/edges.h"
#include "tests/emulator/tensix/pack/plain.h"
#include "tests/emulator/tensix/sfpu/rig.h"

enum { ROUNDS = 400, ROWS = 4, OUTPUT = 0x1000, ROW_BYTES = 64, UNTOUCHED = 0xa5 };

static void set_formats(rig *r, bool wide, pen_data_format from, pen_data_format to) {
    rig_configure(r, PEN_CFG_PACK_READ_32B, wide);
    rig_configure(r, PEN_CFG_PACK_IN_FORMAT, from);
    rig_configure(r, PEN_CFG_PACK_OUT_FORMAT, to);
    rig_configure(r, PEN_CFG_PACK_ROUND_10B_MANT, wide && from == PEN_DATA_FP16);
    rig_configure(r, PEN_CFG_PACK_Y_STRIDE, plain_bits(from) * PEN_ROW_DATUMS / 8);
}

static void set_columns(rig *r, unsigned first, unsigned last) {
    RUN(r, SETADC, .units = PEN_ADC_PACKER, .channel = 0, .axis = PEN_AXIS_X, .value = first);
    RUN(r, SETADC, .units = PEN_ADC_PACKER, .channel = 1, .axis = PEN_AXIS_X, .value = last);
}

// Packs 32-bit integers to OUTPUT. Dest's first 64 rows hold 100 * (row + 1) + column.
static rig *packer_rig(pen_simd_level level) {
    rig *r = rig_new(level);
    set_formats(r, true, PEN_DATA_INT32, PEN_DATA_INT32);
    set_columns(r, 0, PEN_ROW_DATUMS - 1);
    rig_configure(r, PEN_CFG_PACK_L1_ADDRESS, OUTPUT / PEN_L1_UNIT - 1);
    rig_configure(r, PEN_CFG_PACK_EXP_SECTION_SIZE, 1);
    rig_configure(r, PEN_CFG_PACK_EDGE_MASK, UINT16_MAX);
    rig_configure(r, PEN_CFG_PACK_FP8_E4M3, true);
    memset(r->l1 + OUTPUT, UNTOUCHED, 64 * ROW_BYTES);
    for (unsigned row = 0; row < 64; row++)
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            pen_dest_write_datum(&r->tensix->dest, row, true, column, 100 * (row + 1) + column);
    return r;
}

static uint32_t output(const rig *r, unsigned index) {
    uint32_t word;
    memcpy(&word, r->l1 + OUTPUT + index * sizeof word, sizeof word);
    return word;
}

// Half of the rows hold values of much the same size, so that block formats keep some bits of them.
static void random_row(uint32_t *datums, uint64_t *seed) {
    uint32_t near = awkward_f32(seed), spread = test_random(seed) % 2 ? PEN_F32_SIGN | 0x03ffffff : UINT32_MAX;
    for (unsigned i = 0; i < PEN_ROW_DATUMS; i++)
        datums[i] = (near & ~spread) | (awkward_f32(seed) & spread);
}

static void check_against_plain(rig *r, plain_setting setting, const uint32_t *values) {
    set_formats(r, setting.wide, setting.from, setting.to);
    rig_configure(r, PEN_CFG_PACK_L1_ACC, setting.accumulate);
    rig_configure(r, PEN_CFG_RELU_MODE, setting.relu_mode);
    rig_configure(r, PEN_CFG_RELU_THRESHOLD, setting.relu_threshold);
    unsigned bits = plain_bits(setting.to), row_bytes = bits * PEN_ROW_DATUMS / 8;
    uint8_t wanted[ROWS * ROW_BYTES], *data = wanted + (bits < 16 ? PEN_L1_UNIT : 0);
    memcpy(wanted, r->l1 + OUTPUT, sizeof wanted);
    if (bits < 16 && setting.to != PEN_DATA_FP8)
        memset(wanted, 0, PEN_L1_UNIT);
    for (unsigned row = 0; row < ROWS; row++) {
        uint32_t datums[PEN_ROW_DATUMS];
        pen_dest_write(&r->tensix->dest, row, setting.wide, values + row * PEN_ROW_DATUMS);
        pen_dest_read(&r->tensix->dest, row, setting.wide, datums);
        plain_pack(setting, datums, data + row * row_bytes, wanted + row);
    }
    RUN(r, PACR, .last = true);
    for (unsigned i = 0; i < sizeof wanted; i++)
        if (wanted[i] != r->l1[OUTPUT + i])
            fail_msg("%d-bit Dest through format %d to %d, accumulate %d, ReLU %u: byte %u is %02x, not %02x",
                     setting.wide ? 32 : 16, setting.from, setting.to, setting.accumulate, setting.relu_mode, i,
                     r->l1[OUTPUT + i], wanted[i]);
}

static void check_random_values(rig *r, plain_setting setting, uint64_t *seed) {
    for (unsigned round = 0; round < ROUNDS; round++) {
        uint32_t random = (uint32_t)test_random(seed), values[ROWS * PEN_ROW_DATUMS];
        for (unsigned row = 0; row < ROWS; row++)
            random_row(values + row * PEN_ROW_DATUMS, seed);
        setting.accumulate = plain_bits(setting.to) >= 16 && round % 4;
        setting.relu_mode = random % 2 ? random / 2 % 4 : 0;
        setting.relu_threshold = 0x3000 + random / 8 % 0x2000;
        check_against_plain(r, setting, values);
    }
}

// Every 16-bit datum, or every edge of a 32-bit one, in rows that span several exponents. The adders are the host's, so
// each value then gets an addend that cancels it, nearly does, or lies about its last bit.
// The suite takes one block of rows in four; with PENROSE_TRIALS set, all.
static void check_edges(rig *r, plain_setting setting, uint64_t *seed) {
    enum { COUNT = ROWS * PEN_ROW_DATUMS, STRIDE = 67 };
    static const uint32_t exponents_below[] = {0, 0, 0, 1, 8, 9, 24, 25};
    bool all = getenv("PENROSE_TRIALS");
    for (uint32_t first = 0, values[COUNT]; first < (setting.wide ? EDGE_F32S : UINT16_MAX + 1); first += COUNT) {
        if (!all && test_random(seed) % 4)
            continue;
        for (uint32_t i = 0; i < COUNT; i++)
            values[i] = setting.wide ? edge_f32(first + i) : (first + i) * STRIDE << 16;
        setting.accumulate = false;
        check_against_plain(r, setting, values);
        if (plain_bits(setting.to) < 16)
            continue;
        for (uint32_t i = 0; i < COUNT; i++) {
            uint32_t random = (uint32_t)test_random(seed), last_bit = setting.to == PEN_DATA_FP32 ? 1 : 1 << 16;
            values[i] ^= random & PEN_F32_SIGN;
            values[i] += (random / 8 % 3 - 1) * last_bit - exponents_below[random % 8] * PEN_F32_HIDDEN_BIT;
        }
        setting.accumulate = true;
        check_against_plain(r, setting, values);
    }
}

typedef void conversion_check(rig *r, plain_setting setting, uint64_t *seed);

static void check_all_outputs(rig *r, bool wide, pen_data_format from, conversion_check *check, uint64_t *seed) {
    const pen_data_format outputs[] = {PEN_DATA_FP32, PEN_DATA_BF16, PEN_DATA_FP16,  PEN_DATA_FP8,  PEN_DATA_BFP8,
                                       PEN_DATA_BFP4, PEN_DATA_BFP2, PEN_DATA_BFP8A, PEN_DATA_BFP4A};
    for (size_t i = 0; i < PEN_COUNT(outputs); i++) {
        // Through fp16 to a longer exponent, 32-bit values are cut twice, which the plain definition leaves out.
        if (!wide || from != PEN_DATA_FP16 || outputs[i] == PEN_DATA_FP16 || outputs[i] == PEN_DATA_FP8)
            check(r, (plain_setting){.wide = wide, .from = from, .to = outputs[i]}, seed);
    }
}

static void check_all_conversions(conversion_check *check) {
    const pen_data_format from_32[] = {PEN_DATA_FP32, PEN_DATA_TF32, PEN_DATA_BF16, PEN_DATA_BFP8, PEN_DATA_FP16};
    const pen_data_format from_16[] = {PEN_DATA_BF16, PEN_DATA_BFP8, PEN_DATA_FP16, PEN_DATA_BFP8A};
    EACH_LEVEL(level) {
        rig *r = packer_rig(level);
        uint64_t seed = level;
        for (size_t i = 0; i < PEN_COUNT(from_32); i++)
            check_all_outputs(r, true, from_32[i], check, &seed);
        for (size_t i = 0; i < PEN_COUNT(from_16); i++)
            check_all_outputs(r, false, from_16[i], check, &seed);
        rig_free(r);
    }
}

static void test_float_conversions_match_their_definitions(void **state) {
    (void)state;
    check_all_conversions(check_random_values);
}

static void test_float_conversions_at_their_edges(void **state) {
    (void)state;
    check_all_conversions(check_edges);
}

static void test_integers_shift_and_clamp(void **state) {
    (void)state;
    const uint32_t datums[PEN_ROW_DATUMS] = {5, PEN_F32_SIGN | 6, 510, PEN_F32_SIGN | 100000, 1 << 30};
    EACH_LEVEL(level) {
        rig *r = packer_rig(level);
        const uint8_t *data = r->l1 + OUTPUT + PEN_L1_UNIT;
        pen_dest_write(&r->tensix->dest, 0, true, datums);
        set_formats(r, true, PEN_DATA_INT8, PEN_DATA_INT8);
        RUN(r, PACR, .interfaces = 1, .last = true);
        assert_memory_equal(data, ((uint8_t[]){5, 0x86, 127, 0xff, 127, 0}), 6);
        rig_configure(r, PEN_CFG_PACK_READ_UNSIGNED, true);
        rig_configure(r, PEN_CFG_INT_DESCALE_ENABLE, true);
        rig_configure(r, PEN_CFG_INT_DESCALE_VALUE, 2);
        RUN(r, PACR, .interfaces = 1, .last = true);
        assert_memory_equal(data, ((uint8_t[]){1, 0, 128, 0, 255, 0}), 6);
        rig_free(r);
    }
}

static void test_a_block_never_rounds_into_its_sign(void **state) {
    (void)state;
    rig *r = packer_rig(pen_simd_best());
    const uint32_t datums[PEN_ROW_DATUMS] = {pen_f32_bits(1.9921875F), pen_f32_bits(-1.9921875F), pen_f32_bits(-1e-9F)};
    pen_dest_write(&r->tensix->dest, 0, false, datums);
    set_formats(r, false, PEN_DATA_BF16, PEN_DATA_BFP8);
    RUN(r, PACR, .interfaces = 1, .last = true);
    assert_int_equal(output(r, 0), PEN_F32_BIAS);
    assert_int_equal(output(r, PEN_L1_UNIT / 4), 0x00ff7f);
    rig_free(r);
}

static void test_interfaces_and_strides_pick_rows(void **state) {
    (void)state;
    rig *r = packer_rig(pen_simd_best());
    rig_configure(r, PEN_CFG_DEST_SWIZZLE_32B, true);
    rig_configure(r, PEN_CFG_DEST_REMAP_ADDRS, true);
    r->thread->settings[PEN_CFG_WORD(PEN_THD_PACK_Y_SRC_INCR)] = PEN_CFG_PLACE(PEN_THD_PACK_Y_SRC_INCR, 4);
    RUN(r, PACR, .interfaces = 0xa);
    RUN(r, PACR, .interfaces = 0x7);
    RUN(r, PACR, .interfaces = 0x1, .zero_write = true);
    RUN(r, PACR, .interfaces = 0x3, .strided = true, .last = true);
    const uint32_t first_datums[] = {200, 400, 500, 600, 700, 0, 1300, 2900, UNTOUCHED * 0x01010101U};
    for (unsigned row = 0; row < PEN_COUNT(first_datums); row++)
        assert_int_equal(output(r, row * PEN_ROW_DATUMS), first_datums[row]);
    rig_free(r);
}

static void test_short_rows_close_up_or_are_padded(void **state) {
    (void)state;
    rig *r = packer_rig(pen_simd_best());
    set_columns(r, 3, 5);
    RUN(r, PACR, .interfaces = 0x3, .last = true);
    const uint32_t closed_up[] = {103, 104, 105, 203, 204, 205, 0, 0, UNTOUCHED * 0x01010101U};
    assert_memory_equal(r->l1 + OUTPUT, closed_up, sizeof closed_up);
    RUN(r, PACR, .interfaces = 0x3, .row_pad_zero = 1, .last = true);
    for (unsigned i = 0; i < 2 * PEN_ROW_DATUMS; i++)
        assert_int_equal(output(r, i), i % 16 < 3 ? 103 + i / 16 * 100 + i % 16 : 0);
    rig_free(r);
}

// Faces of two rows. The first is whole; in the second, row 0 keeps five columns and row 1 none.
static void test_edge_masks_by_face_and_row(void **state) {
    (void)state;
    rig *r = packer_rig(pen_simd_best());
    set_formats(r, true, PEN_DATA_FP32, PEN_DATA_FP32);
    rig_configure(r, PEN_CFG_PACK_READS_PER_XY_PLANE, 2);
    rig_configure(r, PEN_CFG_PACK_FACE_SET_ENABLE, true);
    rig_configure(r, PEN_CFG_NEIGHBOUR(PEN_CFG_PACK_FACE_SET_MAPPING, 1), 3);
    rig_configure(r, PEN_CFG_SECTION(PEN_CFG_PACK_ROW_SET_MAPPING, 3), 2);
    rig_configure(r, PEN_CFG_NEIGHBOUR(PEN_CFG_SECTION(PEN_CFG_PACK_ROW_SET_MAPPING, 3), 1), 1);
    rig_configure(r, PEN_CFG_SECTION(PEN_CFG_PACK_EDGE_MASK, 2), 0x1f);
    for (unsigned to_infinity = 0; to_infinity < 2; to_infinity++) {
        rig_configure(r, PEN_CFG_PACK_EDGE_MODE, to_infinity);
        RUN(r, PACR, .last = true);
        for (unsigned i = 0; i < ROWS * PEN_ROW_DATUMS; i++)
            assert_int_equal(output(r, i), i < 2 * 16 + 5 ? 100 + i / 16 * 100 + i % 16 : to_infinity * 0xff800000);
    }
    rig_free(r);
}

static void test_what_cannot_be_packed_is_refused(void **state) {
    (void)state;
    rig *r = packer_rig(pen_simd_best());
    REFUSE(r, "undefined", "Flush", PACR, .flush = true);
    REFUSE(r, "unsupported", "contexts", PACR, .context = 1);
    rig_configure(r, PEN_CFG_PACK_L1_ACC, true);
    REFUSE(r, "unsupported", "accumulating", PACR, .last = true);
    rig_configure(r, PEN_CFG_PACK_L1_ACC, false);
    set_formats(r, true, PEN_DATA_INT32, PEN_DATA_BF16);
    REFUSE(r, "unsupported", "through format 8 to format 5", PACR, .last = true);
    set_formats(r, true, PEN_DATA_FP32, PEN_DATA_FP32);
    RUN(r, PACR, .last = true);
    rig_configure(r, PEN_CFG_PACK_L1_ADDRESS, (PEN_L1_BYTES - ROW_BYTES) / PEN_L1_UNIT - 1);
    RUN(r, PACR, .interfaces = 1);
    REFUSE(r, "bad_address", "overrun L1", PACR, .interfaces = 1);
    rig_free(r);
}

// The rig checks each write that is reported, and the sanitizers each one that is made.
static void test_no_configuration_reaches_outside_l1(void **state) {
    (void)state;
    const pen_config_field fields[] = {
        PEN_CFG_PACK_IN_FORMAT,  PEN_CFG_PACK_OUT_FORMAT,       PEN_CFG_PACK_READ_32B,           PEN_CFG_PACK_READ_INT8,
        PEN_CFG_PACK_L1_ADDRESS, PEN_CFG_PACK_EXP_SECTION_SIZE, PEN_CFG_PACK_DEST_OFFSET,        PEN_CFG_PACK_EDGE_MASK,
        PEN_CFG_PACK_FIFO_SIZE,  PEN_CFG_PACK_FACE_SET_ENABLE,  PEN_CFG_PACK_READS_PER_XY_PLANE, PEN_CFG_PACK_L1_ACC,
        PEN_CFG_PACK_EDGE_MODE,  PEN_CFG_PACK_ROUND_10B_MANT,   PEN_CFG_DEST_SWIZZLE_32B,        PEN_CFG_RELU_MODE,
    };
    const uint32_t varied =
        PEN_INSN(PACR, .last = 1, .interfaces = ~0U, .zero_write = 1, .strided = 1, .row_pad_zero = 1);
    rig *r = packer_rig(pen_simd_best());
    uint64_t seed = 1;
    unsigned ran = 0;
    for (unsigned round = 0; round < 100000; round++) {
        uint64_t random = test_random(&seed);
        rig_configure(r, fields[random % PEN_COUNT(fields)], random >> 32);
        if (round % 16 == 0)
            set_columns(r, 0, random % 3 ? PEN_ROW_DATUMS - 1 : random >> 60);
        if (round % 64 == 0)
            r->tensix->packer.tile_open = false;
        ran += rig_try(r, varied & (test_random(&seed) | ~PEN_OPERAND_BITS));
    }
    assert_true(ran > 1000);
    rig_free(r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_float_conversions_match_their_definitions),
        cmocka_unit_test(test_float_conversions_at_their_edges),
        cmocka_unit_test(test_integers_shift_and_clamp),
        cmocka_unit_test(test_a_block_never_rounds_into_its_sign),
        cmocka_unit_test(test_interfaces_and_strides_pick_rows),
        cmocka_unit_test(test_short_rows_close_up_or_are_padded),
        cmocka_unit_test(test_edge_masks_by_face_and_row),
        cmocka_unit_test(test_what_cannot_be_packed_is_refused),
        cmocka_unit_test(test_no_configuration_reaches_outside_l1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
