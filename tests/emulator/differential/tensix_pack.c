// Random work for the packer.
#include "tensix.h"

enum { ROWS_PER_PACR = 4, PACK_ADDR_MODS = 4, GUARD_BYTES = 32 };

typedef struct {
    pen_data_format in, out;
    bool rounds; // Round_10b_mant
} conversion;

// All that ttsim has.
#define CONVERSION(in, out, rounds) \
    { PEN_DATA_##in, PEN_DATA_##out, rounds }
static const conversion from_16_bits[] = {
    CONVERSION(FP16, FP32, false),   CONVERSION(FP16, FP16, false), CONVERSION(FP16, BF16, false),
    CONVERSION(FP16, FP8, false),    CONVERSION(FP16, FP8, true),   CONVERSION(BFP8A, BFP8, false),
    CONVERSION(BF16, FP32, false),   CONVERSION(BF16, BF16, false), CONVERSION(BF16, BFP8, false),
    CONVERSION(BF16, BFP4, false),   CONVERSION(BF16, BFP2, false), CONVERSION(BFP8, FP32, false),
    CONVERSION(BFP8, BF16, false),   CONVERSION(BFP8, BFP8, false), CONVERSION(BFP8, BFP4, false),
    CONVERSION(INT16, INT16, false),
};
static const conversion from_32_bits[] = {
    CONVERSION(FP32, FP32, false), CONVERSION(FP32, FP16, false),   CONVERSION(FP32, BFP8, false),
    CONVERSION(FP32, BFP4, false), CONVERSION(FP32, BFP2, false),   CONVERSION(FP16, FP16, true),
    CONVERSION(FP16, FP8, true),   CONVERSION(BF16, BF16, false),   CONVERSION(BFP8, BFP8, false),
    CONVERSION(BFP8, BFP4, false), CONVERSION(INT32, INT32, false), CONVERSION(INT16, INT16, false),
    CONVERSION(INT8, INT8, false),
};

// A conversion with no ReLU, mask or accumulation, in which Y counts rows of Dest, Z faces and W tiles.
static void configure_plainly(tensix *t, bool dest32, conversion c) {
    uint32_t row_bytes = PEN_ROW_DATUMS * format_bits(c.in) / 8;
    SET(t, DEST_FORMAT, 0, c.in);
    SET(t, PACK_IN_FORMAT, 0, c.in);
    SET(t, PACK_OUT_FORMAT, 0, c.out);
    SET(t, PACK_UNCOMPRESSED, 0, 1);
    SET(t, PACK_READ_32B, 0, dest32);
    SET(t, PACK_ROUND_10B_MANT, 0, c.rounds);
    SET(t, PACK_FP8_E4M3, 0, c.out == PEN_DATA_FP8);
    SET(t, PACK_READ_INT8, 0, 0);
    SET(t, PACK_READ_UNSIGNED, 0, 0);
    SET(t, PACK_Y_STRIDE, 0, row_bytes);
    SET(t, PACK_Z_STRIDE, 0, 16 * row_bytes);
    SET(t, PACK_W_STRIDE, 0, 64 * row_bytes);
    SET(t, PACK_Y_STRIDE, 1, 0);
    SET(t, PACK_READS_PER_XY_PLANE, 0, 16);
    SET(t, PACK_EDGE_MASK, 0, 0xffff);
    SET(t, PACK_EDGE_MASK, 1, 0xffff);
    SET(t, RELU_MODE, 0, 0);
    SET(t, PACK_L1_ACC, 0, 0);
}

static void pick_relu(tensix *t, conversion c, bool dest32) {
    if (c.in == PEN_DATA_INT16 || c.in == PEN_DATA_INT8)
        return;
    bool narrow = !dest32 && (c.in == PEN_DATA_FP16 || c.in == PEN_DATA_BFP8A);
    SET(t, RELU_MODE, 0, c.in == PEN_DATA_INT32 ? 1 : between(t->p, 1, 3));
    SET(t, RELU_THRESHOLD, 0, awkward_float(t->p, narrow ? PEN_DATA_FP16 : PEN_DATA_BF16) & 0x7fff);
}

static void pick_edge_masks(tensix *t) {
    program *p = t->p;
    SET(t, PACK_READS_PER_XY_PLANE, 0, chance(p, 50) ? 16 : between(p, 1, 16));
    SET(t, PACK_ROW_SET_SELECT, 0, below(p, 2));
    for (unsigned set = 0; set < 2; set++) {
        SET(t, PACK_EDGE_MASK, set, PICK(p, 0, 1, 0xffff));
        for (unsigned row = 0; row < 16; row++)
            set_config(t, PEN_CFG_NEIGHBOUR(PEN_CFG_SECTION(PEN_CFG_PACK_ROW_SET_MAPPING, set), row), below(p, 2));
    }
}

pen_data_format configure_packer(tensix *t) {
    program *p = t->p;
    bool dest32 = t->mixed_widths ? chance(p, 50) : t->dest32;
    conversion c = dest32 ? ONE_OF(p, from_32_bits) : ONE_OF(p, from_16_bits);
    configure_plainly(t, dest32, c);
    bool may_read_raw = c.rounds || c.in == PEN_DATA_FP32 || c.in == PEN_DATA_INT32 || c.in == PEN_DATA_INT16;
    SET(t, PACK_READ_INT8, 0, may_read_raw && chance(p, 30));
    SET(t, PACK_READ_UNSIGNED, 0, chance(p, c.in == PEN_DATA_INT8 ? 50 : 5));
    if (chance(p, 30))
        PART(p) {
            pick_relu(t, c, dest32);
        }
    if (chance(p, 25))
        PART(p) {
            pick_edge_masks(t);
        }
    if (c.out == PEN_DATA_FP32 || c.out == PEN_DATA_FP16 || c.out == PEN_DATA_BF16)
        SET(t, PACK_L1_ACC, 0, chance(p, 40));
    return c.out;
}

static void aim_packer(tensix *t, uint32_t address, unsigned dest_row, uint32_t exponent_units) {
    SET(t, PACK_L1_ADDRESS, 0, (address / PEN_L1_UNIT - 1) | style(t->p, 2) << 31);
    SET(t, PACK_DEST_OFFSET, 0, dest_row);
    SET(t, PACK_EXP_SECTION_SIZE, 0, exponent_units);
}

// Gives the packer a place for `rows` rows and `slack` bytes more, with numbers in it to overwrite or add to.
static void prepare_output(tensix *t, pen_data_format format, unsigned dest_row, unsigned rows, unsigned slack) {
    program *p = t->p;
    uint32_t exponent_units = (has_shared_exponents(format) ? pen_ceil_div(rows, PEN_L1_UNIT) : 0) + chance(p, 20);
    uint32_t bytes =
        (exponent_units + 1) * PEN_L1_UNIT + rows * PEN_ROW_DATUMS * format_bits(format) / 8 + slack + 2 * GUARD_BYTES;
    place output = {home_tile(p), allocate_l1(p, bytes + 64) + PEN_L1_UNIT * below(p, 4)};
    if (format_bits(format) > 8)
        write_data(p, output, pick_data_style(p, t->tame), format, 0, bytes * 8 / format_bits(format));
    else
        host_write_noise(p, BEFORE, output, bytes);
    observe(p, AFTER, output, bytes, "the packer's output");
    aim_packer(t, output.address + GUARD_BYTES, dest_row, exponent_units);
    if (!p->muted)
        t->last_output = output.address + GUARD_BYTES;
}

static void set_pack_modifier(tensix *t, unsigned mod, uint32_t word) {
    set_thread_config(t, PEN_CFG_FIELD(PEN_CFG_WORD(PEN_THD_PACK_Y_SRC_INCR) + mod, 0, 16, 0), word);
}

static void pack_rows(tensix *t, unsigned rows) {
    set_pack_modifier(t, 0, PEN_CFG_PLACE(PEN_THD_PACK_Y_SRC_INCR, ROWS_PER_PACR));
    set_address_counters(t, UNIT_PACKER, (uint32_t[PEN_AXES]){0}, (uint32_t[PEN_AXES]){PEN_ROW_DATUMS - 1});
    issue_repeated(t, PEN_INSN(PACR), PEN_INSN(PACR, .last = 1), rows / ROWS_PER_PACR, 1);
}

void pack_tile(tensix *t, pen_data_format format, unsigned dest_row) {
    prepare_output(t, format, dest_row, FOCUS_ROWS, 0);
    pack_rows(t, FOCUS_ROWS);
}

static void pick_pack_modifier(tensix *t, unsigned mod) {
    program *p = t->p;
    set_pack_modifier(t, mod, 0);
    SET_THREAD(t, PACK_Y_SRC_INCR, mod, chance(p, 70) ? PICK(p, 1, 2, 4) : below(p, 16));
    SET_THREAD(t, PACK_Y_SRC_CR, mod, chance(p, 20));
    SET_THREAD(t, PACK_Y_SRC_CLEAR, mod, chance(p, 20));
    SET_THREAD(t, PACK_Y_DST_INCR, mod, below(p, 3));
    SET_THREAD(t, PACK_Y_DST_CLEAR, mod, chance(p, 15));
    SET_THREAD(t, PACK_Z_SRC_INCR, mod, chance(p, 25));
    SET_THREAD(t, PACK_Z_SRC_CLEAR, mod, chance(p, 20));
    // ttsim starts no output while this counter is not zero, so it only rises where it is also cleared.
    bool clears = chance(p, 20);
    SET_THREAD(t, PACK_Z_DST_CLEAR, mod, clears);
    SET_THREAD(t, PACK_Z_DST_INCR, mod, clears);
}

// A few PACRs with any read interfaces and address modifiers. `Last` on one sends the next back to the start.
static void pack_oddly(tensix *t, pen_data_format format) {
    enum { MAX_PACRS = 8, MAX_OUT_Y = 1 + 2 * MAX_PACRS };
    program *p = t->p;
    bool half_rows = format_bits(format) > 8 && chance(p, 10);
    bool strided =
        pen_config_get(t->config, PEN_CFG_DEST_REMAP_ADDRS) && pen_config_get(t->config, PEN_CFG_DEST_SWIZZLE_32B);
    uint32_t out_stride = PICK(p, 0, 0, 8, 16, 64, 72);
    prepare_output(t, format, t->base_row, MAX_PACRS * ROWS_PER_PACR, MAX_OUT_Y * out_stride);
    SET(t, PACK_Y_STRIDE, 1, out_stride);
    for (unsigned mod = 0; mod < PACK_ADDR_MODS; mod++)
        pick_pack_modifier(t, mod);
    uint32_t in[PEN_AXES] = {0, below(p, 8), chance(p, 30), chance(p, 5)};
    set_address_counters(t, UNIT_PACKER, in, (uint32_t[PEN_AXES]){half_rows ? 7 : 15, chance(p, 30)});

    for (unsigned left = between(p, 1, MAX_PACRS); left; left--) {
        pen_PACR f = {.last = left == 1 || chance(p, 15),
                      .concat = chance(p, 5),
                      .addr_mod = below(p, PACK_ADDR_MODS),
                      .strided = chance(p, 50) && strided};
        f.interfaces = half_rows ? 1 : f.strided ? PICK(p, 0, 1, 3) : PICK(p, 0, 0, 1, 3, 5, 10);
        if (left == 1)
            issue(t, pen_encode_PACR(f));
        else
            PART(p) {
                issue(t, pen_encode_PACR(f));
            }
    }
}

void pack_episode(tensix *t) {
    pen_data_format format = configure_packer(t);
    if (chance(t->p, 50))
        pack_tile(t, format, t->base_row);
    else
        pack_oddly(t, format);
    await_units(t);
}

void observe_dest(tensix *t, bool dest32) {
    enum { DEST_BYTES = PEN_DEST_ROWS * PEN_ROW_DATUMS * 2 };
    pen_data_format raw = dest32 ? PEN_DATA_INT32 : PEN_DATA_INT16;
    place copy = {home_tile(t->p), allocate_l1(t->p, DEST_BYTES)};
    configure_plainly(t, dest32, (conversion){raw, raw, false});
    aim_packer(t, copy.address, 0, 0);
    pack_rows(t, dest32 ? PEN_DEST_ROWS / 2 : PEN_DEST_ROWS);
    observe(t->p, AFTER, copy, DEST_BYTES, dest32 ? "Dest, 64 bytes a row" : "Dest, 32 bytes a row");
}
