// Random work for the unpackers.
#include "tensix.h"

enum { FACE_DATUMS = 256, FACE_ROWS = 16, BURST_ROWS = 8 };

// One or more UNPACRs, which differ by the increments of their address counters.
typedef struct {
    uint32_t x_dim, y_dim, z_dim;
    uint32_t in[PEN_AXES], out[PEN_AXES];
    uint32_t y_rows, z_rows, first_row; // of the output
    bool adds_counters, transposes;
    uint32_t row_bytes; // to tilize, or 0
    unsigned pieces;
    pen_UNPACR instruction;
} geometry;

// In the order of what the matrix unit can multiply together.
static const source_format formats_to_src[] = {
    {PEN_DATA_BF16, PEN_DATA_BF16, false}, {PEN_DATA_BF16, PEN_DATA_BF16, false},
    {PEN_DATA_BFP8, PEN_DATA_BFP8, false}, {PEN_DATA_BFP8, PEN_DATA_BFP8, false},
    {PEN_DATA_BFP4, PEN_DATA_BFP4, false}, {PEN_DATA_FP32, PEN_DATA_BF16, false},
    {PEN_DATA_FP32, PEN_DATA_TF32, false}, {PEN_DATA_FP32, PEN_DATA_TF32, false},
    {PEN_DATA_FP16, PEN_DATA_FP16, false}, {PEN_DATA_FP32, PEN_DATA_FP16, false},
    {PEN_DATA_FP8, PEN_DATA_FP8, false},   {PEN_DATA_FP8, PEN_DATA_FP8, true},
    {PEN_DATA_INT8, PEN_DATA_INT8, false}, {PEN_DATA_INT8, PEN_DATA_INT8, true},
    {PEN_DATA_BFP2, PEN_DATA_BFP2, false}, {PEN_DATA_INT16, PEN_DATA_INT16, false},
};
enum { WIDE_FORMATS = 8, NARROW_PAIRS = 3 };

bool has_narrow_exponents(source_format format) {
    return format.out == PEN_DATA_FP16 || format.out == PEN_DATA_FP8 || format.out == PEN_DATA_INT8;
}

source_format pick_source_format(program *p) {
    return ONE_OF(p, formats_to_src);
}

void pick_operand_formats(program *p, source_format formats[2]) {
    bool wide = chance(p, 65);
    unsigned first = wide ? 0 : WIDE_FORMATS + 2 * below(p, NARROW_PAIRS);
    for (unsigned unit = UNIT_A; unit <= UNIT_B; unit++)
        formats[unit] = formats_to_src[first + below(p, wide ? WIDE_FORMATS : 2)];
}

void clear_wide_exponents(tensix *t) {
    if (!t->wide_exponents || t->p->muted)
        return;
    ISSUE(t, ZEROSRC, .srcs = PEN_SRC_BOTH, .both_banks = 1);
    t->wide_exponents = false;
}

// A tile of four faces, unpacked at once or face by face.
static geometry tile_geometry(program *p) {
    geometry g = {.x_dim = FACE_DATUMS, .y_dim = 1, .z_dim = 4, .z_rows = FACE_ROWS, .adds_counters = true};
    g.pieces = PICK(p, 1, 4);
    g.out[PEN_AXIS_X] = TILE_DATUMS / g.pieces - 1;
    g.instruction = (pen_UNPACR){.z0_inc = 1, .z1_inc = 1};
    return g;
}

static geometry odd_geometry(program *p, bool aligned) {
    geometry g = {.y_dim = between(p, 1, 2), .z_dim = below(p, 5), .pieces = between(p, 1, 3)};
    g.x_dim = aligned ? PICK(p, 64, 128) : chance(p, 60) ? PICK(p, 16, 32, 128) : between(p, 1, 100);
    g.in[PEN_AXIS_X] = aligned || chance(p, 70) ? 0 : below(p, 40);
    for (unsigned axis = PEN_AXIS_Y; axis < PEN_AXES; axis++)
        g.in[axis] = chance(p, 40);
    uint32_t count = chance(p, 70) ? 16u << below(p, 5) : between(p, 1, 300);
    g.out[PEN_AXIS_X] = g.in[PEN_AXIS_X] + count - 1;
    g.out[PEN_AXIS_Y] = chance(p, 30);
    g.out[PEN_AXIS_Z] = chance(p, 30);
    g.adds_counters = chance(p, 75);
    g.instruction =
        (pen_UNPACR){.z0_inc = below(p, 4), .y0_inc = below(p, 4), .z1_inc = below(p, 4), .y1_inc = below(p, 4)};
    return g;
}

static uint32_t datums_in_piece(const geometry *g) {
    return g->out[PEN_AXIS_X] - g->in[PEN_AXIS_X] + 1;
}

static geometry pick_geometry(program *p, unsigned unit, pen_data_format format, unpack_shape shape, bool to_dest) {
    bool transposes = unit == UNIT_A && !to_dest && chance(p, 20);
    bool tilizes = unit == UNIT_A && shape == ANY_SHAPE && format_bits(format) >= 8 && chance(p, 20);
    bool is_tile = shape != ANY_SHAPE || chance(p, 40);
    geometry g = is_tile ? tile_geometry(p) : odd_geometry(p, transposes || tilizes);
    g.transposes = transposes;
    g.row_bytes = !tilizes ? 0 : chance(p, 3) ? 0x1010 : PEN_L1_UNIT * between(p, 1, 20);
    if (g.row_bytes > 0x1000)
        g.out[PEN_AXIS_X] = PEN_MIN(g.out[PEN_AXIS_X], 63);
    if (is_tile)
        return g;
    // Long writes to SrcA must start at a multiple of the burst; writes to SrcB must end within it.
    unsigned grain = unit == UNIT_A && !to_dest && datums_in_piece(&g) > PEN_ROW_DATUMS ? BURST_ROWS : 1;
    g.z_rows = grain * below(p, grain == 1 ? 7 : 3);
    g.y_rows = unit == UNIT_A ? grain * below(p, 3) : 0;
    g.first_row = grain * below(p, 48 / grain);
    return g;
}

// How many datums from the start of the tile the last piece reaches.
static uint32_t datums_reached(const geometry *g, unsigned bits) {
    uint32_t y = g->in[PEN_AXIS_Y] + (g->pieces - 1) * g->instruction.y0_inc;
    uint32_t z = g->in[PEN_AXIS_Z] + (g->pieces - 1) * g->instruction.z0_inc + g->in[PEN_AXIS_W] * PEN_MAX(g->z_dim, 1);
    uint32_t count = datums_in_piece(g), row_datums = bits <= 8 ? 16 : 32;
    if (g->row_bytes)
        count = (count - 1) / row_datums * g->row_bytes * 8 / bits + row_datums;
    return g->in[PEN_AXIS_X] + (y + z * g->y_dim) * g->x_dim + count;
}

static void set_in_context(tensix *t, pen_config_field field, unsigned unit, unsigned context, uint32_t value) {
    set_config(t, PEN_CFG_NEIGHBOUR(PEN_CFG_SECTION(field, unit), context), value);
}

// ttsim has no offset, forced exponent, Y stride or context registers for unpacker 1.
static void configure_input(tensix *t, unsigned unit, unsigned context, const geometry *g, pen_data_format format,
                            unpack_shape shape) {
    program *p = t->p;
    bool forced = shape == ANY_SHAPE && chance(p, 10);
    uint32_t described = g->x_dim * g->y_dim * PEN_MAX(g->z_dim, 1), exponents = 0;
    if (has_shared_exponents(format) && !forced)
        exponents = pen_round_up(pen_ceil_div(described, PEN_ROW_DATUMS), PEN_L1_UNIT);
    uint32_t count = datums_reached(g, format_bits(format));
    uint32_t address = allocate_l1(p, exponents + count * format_bits(format) / 8 + 64) + PEN_L1_UNIT * below(p, 4);
    data_style how = shape == TILE_OF_ONES ? (data_style){.values = ONES} : pick_data_style(p, t->tame);
    write_data(p, (place){home_tile(p), address}, how, format, exponents, count);
    if (shape == ANY_SHAPE && chance(p, 10) && t->last_output)
        address = t->last_output;

    uint32_t offset = unit == UNIT_A && chance(p, 30) ? below(p, 0x1000) : 0;
    set_in_context(t, PEN_CFG_UNPACK_L1_ADDRESS, unit, context, address / PEN_L1_UNIT - 1 - offset);
    SET(t, UNPACK_FORCE_SHARED_EXP, unit, forced);
    SET(t, UNPACK_X_DIM, unit, unit == UNIT_B || chance(p, 50) ? g->x_dim : 0);
    SET(t, UNPACK_Y_DIM, unit, g->y_dim);
    SET(t, UNPACK_Z_DIM, unit, g->z_dim);
    if (unit == UNIT_B)
        return;
    set_config(t, PEN_CFG_AFTER(PEN_CFG_UNPACK_L1_OFFSET, context), offset);
    set_in_context(t, PEN_CFG_UNPACK_CONTEXT_X_DIM, unit, context, g->x_dim);
    SET(t, UNPACK_SHARED_EXP, unit, forced ? below(p, 256) : 0);
    SET(t, UNPACK_TILEIZE, unit, g->row_bytes != 0);
    for (unsigned i = 0; i < 3; i++)
        set_in_context(t, PEN_CFG_UNPACK_SHIFT, unit, i, g->row_bytes / PEN_L1_UNIT >> 4 * i);
}

static void configure_output(tensix *t, unsigned unit, unsigned context, const geometry *g, pen_data_format format,
                             bool to_dest) {
    uint32_t row_stride = PEN_ROW_DATUMS * pen_ceil_div(format_bits(format), 8);
    SET(t, UNPACK_Z_STRIDE, unit, g->z_rows * row_stride);
    SET_THREAD(t, SRCA_SET_OVERRIDE, 0, !to_dest);
    if (unit == UNIT_B)
        return;
    SET(t, UNPACK_Y_STRIDE, unit, g->y_rows * row_stride);
    SET(t, UNPACK_ADD_DEST_COUNTER, unit, g->adds_counters);
    SET(t, UNPACK_TRANSPOSE, unit, g->transposes);
    set_in_context(t, PEN_CFG_UNPACK_CONTEXT_TO_DEST, unit, context, to_dest);
    set_in_context(t, PEN_CFG_UNPACK_CONTEXT_DEST, unit, context,
                   (g->first_row + PEN_UNPACK_ROW_BIAS) * PEN_ROW_DATUMS);
}

void configure_unpack_format(tensix *t, unsigned unit, source_format format) {
    SET(t, UNPACK_IN_FORMAT, unit, format.in);
    SET(t, UNPACK_OUT_FORMAT, unit, format.out);
    SET(t, UNPACK_FP8_E4M3, unit, format.variant && format.in == PEN_DATA_FP8);
    set_config(t, PEN_CFG_NEIGHBOUR(PEN_CFG_SRCA_UNSIGNED, unit), format.variant && format.in == PEN_DATA_INT8);
    SET(t, UNPACK_THROTTLE, unit, below(t->p, 4));
    if (!t->concurrent) // the packer reads this word too
        SET(t, UNPACK_OVERRIDE_THROTTLE, 0, chance(t->p, 20));
}

static void unpack(tensix *t, unsigned unit, source_format format, unpack_shape shape, bool to_dest, bool flip) {
    geometry g = pick_geometry(t->p, unit, format.in, shape, to_dest);
    g.first_row += to_dest ? t->base_row : 0;
    unsigned context = below(t->p, 2);
    set_thread_config(t, unit == UNIT_A ? PEN_THD_UNPACK0_CONTEXT : PEN_THD_UNPACK1_CONTEXT, context);
    set_in_context(t, PEN_CFG_UNPACK_CONTEXT_UNCOMPRESSED, unit, context, 1);
    configure_unpack_format(t, unit, format);
    configure_input(t, unit, context, &g, format.in, shape);
    configure_output(t, unit, context, &g, format.out, to_dest);
    set_address_counters(t, unit, g.in, g.out);

    g.instruction.unpacker = unit;
    g.instruction.last = g.instruction.multi_context = 1;
    uint32_t body = pen_encode_UNPACR(g.instruction);
    g.instruction.flip = flip;
    issue_repeated(t, body, pen_encode_UNPACR(g.instruction), g.pieces, 1);
}

static void clear_bank(tensix *t, unsigned unit, uint32_t value, bool flip) {
    ISSUE(t, UNPACR_NOP, .mode = PEN_UNPACR_NOP_CLEAR, .value = value, .wait_like_unpacr = 1, .flip = flip,
          .unpacker = unit);
}

void unpack_to_src(tensix *t, unsigned unit, source_format format, unpack_shape shape) {
    program *p = t->p;
    bool wide = !has_narrow_exponents(format);
    t->wide_exponents |= wide && !p->muted;
    if (shape == ANY_SHAPE && chance(p, 15)) {
        bool only_clears = chance(p, 40);
        SET(t, UNPACK_OUT_FORMAT, unit, format.out);
        clear_bank(t, unit, wide && unit == UNIT_A && chance(p, 40) ? PEN_CLEAR_TO_NEGATIVE_INF : PEN_CLEAR_TO_ZERO,
                   only_clears);
        if (only_clears)
            return;
    }
    if (shape == ANY_SHAPE && chance(p, 15))
        PART(p) {
            unpack(t, unit, format, shape, false, false);
        }
    unpack(t, unit, format, shape, false, true);
}

void unpack_to_dest(tensix *t, unpack_shape shape) {
    static const source_format formats[] = {{PEN_DATA_FP32, PEN_DATA_FP32, false},
                                            {PEN_DATA_FP32, PEN_DATA_TF32, false},
                                            {PEN_DATA_INT32, PEN_DATA_INT32, false}};
    bool flip = chance(t->p, 20);
    unpack(t, UNIT_A, ONE_OF(t->p, formats), shape, true, flip);
    await_units(t);
    if (flip)
        ISSUE(t, CLEARDVALID, .flip = PEN_SRC_A);
}
