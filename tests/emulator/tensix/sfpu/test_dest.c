// SFPLOAD and SFPSTORE against plain definitions on the hardware's own bits.
#include "tests/emulator/tensix/sfpu/rig.h"

enum { ROUNDS = 4000, ROWS = 32 };

static bool is_32_bits(unsigned format, bool store) {
    return format == PEN_SFPU_FMT_FP32 || format == PEN_SFPU_FMT_INT32 || format == PEN_SFPU_FMT_INT32_SM ||
           (store && (format == PEN_SFPU_FMT_HI16 || format == PEN_SFPU_FMT_LO16));
}

// Dest keeps a float's exponent below its mantissa.
static uint32_t shuffle(uint32_t sign, uint32_t exponent, uint32_t mantissa, unsigned exponent_bits) {
    return sign << 15 | mantissa << exponent_bits | exponent;
}

static uint32_t plain_load(unsigned format, uint32_t raw, uint32_t old) {
    uint32_t top = raw >> 16, sign = raw & PEN_F32_SIGN, bf16 = sign | (top & 255) << 23 | (top >> 8 & 127) << 16;
    switch (format) {
    case PEN_SFPU_FMT_FP16: return sign | (top & 31 ? (top & 31) + 112 : 0) << 23 | (top >> 5 & 1023) << 13;
    case PEN_SFPU_FMT_INT8: return sign | (top >> 5 & 255);
    case PEN_SFPU_FMT_INT8_COMP: return sign | (top >> 5 & 1023);
    case PEN_SFPU_FMT_INT16: return sign | (top & 0x7fff);
    case PEN_SFPU_FMT_UINT16:
    case PEN_SFPU_FMT_LO16: return top;
    case PEN_SFPU_FMT_HI16: return top << 16;
    case PEN_SFPU_FMT_LO16_ONLY: return (old & 0xffff0000) | top;
    case PEN_SFPU_FMT_HI16_ONLY: return top << 16 | (old & 0xffff);
    case PEN_SFPU_FMT_ZERO: return 0;
    default: return bf16 | (raw & 0xffff);
    }
}

static uint32_t plain_store(unsigned format, uint32_t x) {
    uint32_t sign = x >> 31, exponent = x >> 23 & 255;
    if (exponent == 0 && (format == PEN_SFPU_FMT_BF16 || format == PEN_SFPU_FMT_FP32))
        return x & PEN_F32_SIGN;
    switch (format) {
    case PEN_SFPU_FMT_FP16:
        if (exponent <= 112 || exponent > 143)
            return sign << 31 | (exponent > 143 ? 0x7fff0000 : 0);
        return shuffle(sign, exponent - 112, x >> 13 & 1023, 5) << 16;
    case PEN_SFPU_FMT_INT8:
    case PEN_SFPU_FMT_INT8_COMP: return shuffle(sign, 16, x & 1023, 5) << 16;
    case PEN_SFPU_FMT_INT16: return sign << 31 | (x & 0x7fff) << 16;
    case PEN_SFPU_FMT_UINT16:
    case PEN_SFPU_FMT_LO16_ONLY:
    case PEN_SFPU_FMT_LO16: return x << 16 | x >> 16;
    case PEN_SFPU_FMT_HI16:
    case PEN_SFPU_FMT_HI16_ONLY: return x;
    case PEN_SFPU_FMT_ZERO: return 0;
    default: return shuffle(sign, exponent, x >> 16 & 127, 8) << 16 | (x & 0xffff);
    }
}

// Four rows as the hardware has them, 16-bit datums in the top halves.
static void read_raw(rig *r, unsigned address, bool wide, uint32_t raw[PEN_SFPU_ROWS * PEN_ROW_DATUMS]) {
    for (unsigned row = 0; row < PEN_SFPU_ROWS; row++)
        pen_dest_read(&r->tensix->dest, address / 4 * 4 + row, wide, raw + row * PEN_ROW_DATUMS);
    for (unsigned i = 0; i < PEN_SFPU_ROWS * PEN_ROW_DATUMS; i++)
        raw[i] = PEN_DEST_TO_RAW(raw[i] >> 16) << 16 | (raw[i] & 0xffff);
}

static void check_one(rig *r, bool store, unsigned format, unsigned address) {
    bool wide = is_32_bits(format, store);
    uint32_t wanted[PEN_SFPU_ROWS * PEN_ROW_DATUMS], found[PEN_COUNT(wanted)], lanes[PEN_SFPU_LANES];
    read_raw(r, address, wide, wanted);
    memcpy(lanes, r->sfpu->lreg[2], sizeof lanes);
    EACH_LANE(lane) {
        uint32_t *datum = &wanted[2 * lane + address / 2 % 2];
        if (!(r->sfpu->enabled >> lane & 1))
            continue;
        if (store)
            *datum = plain_store(format, lanes[lane]) & (wide ? UINT32_MAX : 0xffff0000);
        else
            lanes[lane] = plain_load(format, *datum, lanes[lane]);
    }
    uint32_t fields = PEN_INSN(SFPLOAD, .vd = 2, .mod0 = format, .imm10 = address) & PEN_OPERAND_BITS;
    rig_run(r, (uint32_t)(store ? PEN_OP_SFPSTORE : PEN_OP_SFPLOAD) << PEN_OPCODE_SHIFT | fields);
    read_raw(r, address, wide, found);
    if (memcmp(found, wanted, sizeof found) != 0 || memcmp(lanes, r->sfpu->lreg[2], sizeof lanes) != 0)
        fail_msg("%s in format %u at %u differs", store ? "a store" : "a load", format, address);
}

static void test_every_format_matches_its_definition(void **state) {
    (void)state;
    EACH_LEVEL(level) {
        rig *r = rig_new(level);
        uint64_t seed = level;
        for (unsigned round = 0; round < ROUNDS; round++) {
            uint64_t random = test_random(&seed);
            EACH_LANE(lane) r->sfpu->lreg[2][lane] = awkward_f32(&seed);
            r->sfpu->conditions.now.flags = random & 1 ? PEN_SFPU_ALL_LANES : random >> 32;
            pen_sfpu_update_enabled(r->sfpu);
            unsigned format = 1 + (random >> 8 & UINT8_MAX) % 15;
            if (format != PEN_SFPU_FMT_INT32_ALL)
                check_one(r, random & 2, format, (random >> 16) % ROWS);
        }
        rig_free(r);
    }
}

static void test_cleared_rows_read_as_zero_until_stored(void **state) {
    (void)state;
    rig *r = rig_new(pen_simd_best());
    RUN(r, SFPSTORE, .vd = PEN_LREG_ONE, .mod0 = PEN_SFPU_FMT_BF16);
    RUN(r, ZEROACC, .mode = PEN_ZEROACC_ALL);
    RUN(r, SFPIADD, .vc = PEN_LREG_LANE_TIMES_2, .imm12 = -2U, .mod1 = PEN_SFPIADD_IMM); // only lane 0 stays enabled
    RUN(r, SFPSTORE, .vd = PEN_LREG_ZERO, .mod0 = PEN_SFPU_FMT_BF16);
    RUN(r, SFPENCC, .mod1 = 0);
    RUN(r, SFPLOAD, .mod0 = PEN_SFPU_FMT_BF16);
    EACH_LANE(lane) assert_int_equal(r->sfpu->lreg[0][lane], lane > 0 && lane < 8 ? PEN_F32_ONE : 0);
    REFUSE(r, "unsupported", "INT32_ALL", SFPLOAD, .mod0 = PEN_SFPU_FMT_INT32_ALL);
    rig_free(r);
}

static void test_a_load_can_capture_its_indices(void **state) {
    (void)state;
    rig *r = rig_new(pen_simd_best());
    unsigned bits = 1 << PEN_SFPU_LANE_DEST_INDEX | 1 << PEN_SFPU_LANE_CAPTURE_DEST_INDEX;
    RUN(r, SFPSTORE, .vd = PEN_LREG_ONE, .mod0 = PEN_SFPU_FMT_FP32, .imm10 = 8 + PEN_SFPU_ODD_COLUMNS);
    RUN(r, SFPCONFIG, .vd = PEN_SFPU_CONFIG_LANE, .imm16 = bits | 1 << PEN_SFPU_LANE_LOAD_ODD_COLUMNS, .mod1 = 1);
    rig_configure(r, PEN_CFG_SFPU_FP32_ENABLED, true);
    RUN(r, SFPLOAD, .vd = 1, .mod0 = PEN_SFPU_FMT_SRCB, .imm10 = 8);
    EACH_LANE(lane) {
        assert_int_equal(r->sfpu->lreg[1][lane], PEN_F32_ONE);
        assert_int_equal(r->sfpu->lreg[5][lane], 8 * PEN_ROW_DATUMS + 2 * lane + 1);
    }
    rig_free(r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_format_matches_its_definition),
        cmocka_unit_test(test_cleared_rows_read_as_zero_until_stored),
        cmocka_unit_test(test_a_load_can_capture_its_indices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
