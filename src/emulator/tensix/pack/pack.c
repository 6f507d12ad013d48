// PACR: which rows of Dest are read, and where in L1 they go (PACR.md, Packers/*AddressGenerator.md).
#include "emulator/tensix/pack/plan.h"
#include "hw/tile.h"

#define GET(name) pen_config_get(config, PEN_CFG_##name)

enum { INTERFACES = 4, ALL_INTERFACES = (1 << INTERFACES) - 1, L1_UNIT_MASK = 0x1ffff };
enum { PAD_NEVER, PAD_ALWAYS, PAD_UNLESS_CONCAT, PAD_IF_LAST, PAD_RUNNING_COUNT };

static const uint32_t zero_row[PEN_ROW_DATUMS];

// The sum of a channel's Y, Z and W counters times their strides, in bytes.
static inline uint32_t channel_offset(const uint32_t *config, const pen_adc_channel *adc, unsigned channel) {
    const uint32_t *now = adc[channel].now;
    return pen_config_get(config, PEN_CFG_SECTION(PEN_CFG_PACK_BASE, channel)) +
           now[PEN_AXIS_Y] * pen_config_get(config, PEN_CFG_SECTION(PEN_CFG_PACK_Y_STRIDE, channel)) +
           now[PEN_AXIS_Z] * pen_config_get(config, PEN_CFG_SECTION(PEN_CFG_PACK_Z_STRIDE, channel)) +
           now[PEN_AXIS_W] * pen_config_get(config, PEN_CFG_SECTION(PEN_CFG_PACK_W_STRIDE, channel));
}

// Every format under 16 bits leaves room for exponents, whether it has any or not.
static void open_tile(pen_packer *packer, const uint32_t *config, const pen_adc_channel *adc) {
    uint32_t unit = GET(PACK_L1_ADDRESS) + !GET(PACK_SUB_TILE_HEADER) + channel_offset(config, adc, 1) / PEN_L1_UNIT;
    if ((unit & L1_UNIT_MASK) > GET(PACK_LIMIT_ADDRESS) * 2 + 1)
        unit -= GET(PACK_FIFO_SIZE) * 2;
    packer->exponent_address = (unit & L1_UNIT_MASK) * PEN_L1_UNIT;
    if (packer->plan.datum_bits < 16)
        unit += GET(PACK_EXP_SECTION_SIZE);
    packer->data_address = (unit & L1_UNIT_MASK) * PEN_L1_UNIT;
    packer->position = 0;
    packer->tile_open = true;
}

// `address` follows bytes that were written, and L1 ends on a unit, so the padding is within it.
static void pad_to_unit(pen_tensix *tensix, uint32_t address) {
    uint32_t bytes = -address % PEN_L1_UNIT;
    if (bytes == 0)
        return;
    memset(tensix->port.l1 + address, 0, bytes);
    tensix->port.l1_written(tensix->port.tile, address, bytes);
}

static void close_tile(pen_tensix *tensix) {
    pen_packer *packer = &tensix->packer;
    pad_to_unit(tensix, packer->data_address);
    if (packer->plan.block_float)
        pad_to_unit(tensix, packer->exponent_address);
    packer->tile_open = false;
}

static inline pen_tensix_result check_room(pen_tensix *tensix, uint32_t bytes, unsigned rows) {
    const pen_packer *packer = &tensix->packer;
    if (packer->data_address + bytes > PEN_L1_BYTES)
        return PEN_FAIL_BAD_ADDRESS(tensix, "%u packed bytes at 0x%x overrun L1", bytes, packer->data_address);
    if (packer->plan.block_float && packer->exponent_address + rows > PEN_L1_BYTES)
        return PEN_FAIL_BAD_ADDRESS(tensix, "%u packed exponents at 0x%x overrun L1", rows, packer->exponent_address);
    return PEN_TENSIX_DONE;
}

// ttsim steps the exponent address in every format, which shows if the format changes within a tile.
static inline void note_written(pen_tensix *tensix, uint32_t bytes, unsigned rows) {
    pen_packer *packer = &tensix->packer;
    tensix->port.l1_written(tensix->port.tile, packer->data_address, bytes);
    if (packer->plan.block_float)
        tensix->port.l1_written(tensix->port.tile, packer->exponent_address, rows);
    packer->data_address += bytes;
    packer->exponent_address += rows;
}

static inline pen_tensix_result write_rows(pen_tensix *tensix, const void *rows, unsigned count) {
    const pen_packer *packer = &tensix->packer;
    const pen_pack_plan *plan = &packer->plan;
    uint32_t bytes = count * plan->datum_bits * (PEN_ROW_DATUMS / 8);
    PEN_TENSIX_TRY(check_room(tensix, bytes, count));
    uint8_t *l1 = tensix->port.l1;
    plan->routine(&plan->conversion, rows, count, l1 + packer->data_address,
                  plan->block_float ? l1 + packer->exponent_address : NULL);
    note_written(tensix, bytes, count);
    return PEN_TENSIX_DONE;
}

// The first `count` of a row's datums, which are in column order.
static pen_tensix_result write_datums(pen_tensix *tensix, const uint32_t *datums, unsigned count) {
    const pen_pack_plan *plan = &tensix->packer.plan;
    union {
        uint32_t wide[PEN_ROW_DATUMS];
        uint16_t narrow[PEN_ROW_DATUMS];
    } row;
    if (plan->wide)
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            row.wide[pen_dest_slot32(column)] = datums[column];
    else
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            row.narrow[column] = datums[column] >> 16;
    if (count == PEN_ROW_DATUMS)
        return write_rows(tensix, &row, 1);

    if (plan->block_float)
        return PEN_FAIL_UNSUPPORTED(tensix, "packing rows of %u datums to a block format", count);
    uint32_t bytes = count * plan->datum_bits / 8;
    PEN_TENSIX_TRY(check_room(tensix, bytes, 0));
    uint8_t packed[sizeof row] = {0}, *target = tensix->port.l1 + tensix->packer.data_address;
    memcpy(packed, target, bytes);
    plan->routine(&plan->conversion, &row, 1, packed, NULL);
    memcpy(target, packed, bytes);
    note_written(tensix, bytes, 0);
    return PEN_TENSIX_DONE;
}

// The columns that a PACR takes from each row, and how many datums it makes of them.
typedef struct {
    unsigned first, count, padded;
} column_range;

// On ttsim a row of 8 datums moves the position by half a row, so the next row's mask may be made of two.
static uint32_t next_edge_mask(pen_packer *packer, const uint32_t *config, column_range columns) {
    enum { HALF_ROW = PEN_ROW_DATUMS / 2, LOW_COLUMNS = (1 << HALF_ROW) - 1 };
    uint32_t position = packer->position;
    packer->position += columns.count == HALF_ROW && columns.first == 0 ? HALF_ROW : PEN_ROW_DATUMS;
    if (!packer->plan.masked)
        return PEN_PACK_WHOLE_ROW;
    uint32_t mask = pen_pack_edge_mask(config, position / PEN_ROW_DATUMS);
    if (position % PEN_ROW_DATUMS == 0)
        return mask;
    return (mask & LOW_COLUMNS) | (pen_pack_edge_mask(config, position / PEN_ROW_DATUMS + 1) & ~LOW_COLUMNS);
}

static inline const void *stored_row(pen_dest *dest, unsigned row, bool wide) {
    if (wide)
        return pen_dest_row32(dest, row);
    return pen_dest_row16(dest, row);
}

static pen_tensix_result pack_row(pen_tensix *tensix, const uint32_t *config, unsigned row, column_range columns) {
    const pen_pack_plan *plan = &tensix->packer.plan;
    uint32_t mask = next_edge_mask(&tensix->packer, config, columns);
    if (columns.count == PEN_ROW_DATUMS && (mask == PEN_PACK_WHOLE_ROW || (mask == 0 && plan->masked_datum == 0))) {
        bool valid = mask & pen_dest_valid(&tensix->dest, row, plan->wide) & 1;
        return write_rows(tensix, valid ? stored_row(&tensix->dest, row, plan->wide) : zero_row, 1);
    }
    uint32_t datums[PEN_ROW_DATUMS], kept[PEN_ROW_DATUMS] = {0};
    pen_dest_read(&tensix->dest, row, plan->wide, datums);
    for (unsigned i = 0, column = columns.first; i < columns.count; i++, column++)
        kept[i] = mask >> column & 1 ? datums[column] : plan->masked_datum;
    return write_datums(tensix, kept, columns.padded);
}

static pen_tensix_result find_columns(pen_tensix *tensix, const pen_adc_channel *adc, pen_PACR op,
                                      column_range *columns) {
    uint32_t first = adc[0].now[PEN_AXIS_X], last = adc[1].now[PEN_AXIS_X];
    if (first > last || last >= PEN_ROW_DATUMS)
        return PEN_FAIL_UNSUPPORTED(tensix, "the X range %u to %u is not within one row", first, last);
    if (op.row_pad_zero > PAD_RUNNING_COUNT || (op.row_pad_zero && op.zero_write))
        return PEN_FAIL_UNSUPPORTED(tensix, "RowPadZero %u%s", op.row_pad_zero, op.zero_write ? " with ZeroWrite" : "");
    bool pad = op.row_pad_zero == PAD_ALWAYS || (op.row_pad_zero == PAD_UNLESS_CONCAT && (op.last || !op.concat)) ||
               (op.row_pad_zero == PAD_IF_LAST && op.last);
    *columns = (column_range){first, last - first + 1, pad ? PEN_ROW_DATUMS : last - first + 1};
    return PEN_TENSIX_DONE;
}

// With no interface named, the X range is the number of zeros.
static pen_tensix_result pack_zeros(pen_tensix *tensix, const pen_adc_channel *adc, pen_PACR op) {
    column_range columns = {.padded = PEN_ROW_DATUMS};
    unsigned rows = (unsigned)__builtin_popcount(op.interfaces), datums = adc[1].now[PEN_AXIS_X] + 1;
    if (rows > 0)
        PEN_TENSIX_TRY(find_columns(tensix, adc, op, &columns));
    else if (adc[0].now[PEN_AXIS_X] == 0 && datums % PEN_ROW_DATUMS == 0 && !op.row_pad_zero)
        rows = datums / PEN_ROW_DATUMS;
    else
        return PEN_FAIL_UNSUPPORTED(tensix, "ZeroWrite of X range %u to %u", adc[0].now[PEN_AXIS_X], datums - 1);
    for (unsigned row = 0; row < rows; row++)
        PEN_TENSIX_TRY(write_datums(tensix, zero_row, columns.padded));
    return PEN_TENSIX_DONE;
}

static inline uint32_t first_datum(const pen_packer *packer, const uint32_t *config, const pen_adc_channel *adc) {
    return channel_offset(config, adc, 0) >> packer->plan.source_shift;
}

static inline unsigned row_of(const uint32_t *config, uint32_t datum) {
    return datum / PEN_ROW_DATUMS + GET(PACK_DEST_OFFSET);
}

unsigned pen_pack_source_row(const pen_packer *packer, const uint32_t *config, const pen_adc_channel *adc) {
    return row_of(config, first_datum(packer, config, adc));
}

static pen_tensix_result pack_each_row(pen_tensix *tensix, const uint32_t *config, const pen_adc_channel *adc,
                                       pen_PACR op) {
    uint32_t datum = first_datum(&tensix->packer, config, adc), first_row = row_of(config, datum);
    if (datum % PEN_ROW_DATUMS)
        return PEN_FAIL_UNSUPPORTED(tensix, "the packer's input starts at datum %u, within a row of Dest", datum);
    if (op.strided && tensix->packer.plan.wide && !GET(DEST_SWIZZLE_32B))
        return PEN_FAIL_UNSUPPORTED(tensix, "a strided read of 32-bit Dest without swizzle_32b");

    column_range columns = {0};
    PEN_TENSIX_TRY(find_columns(tensix, adc, op, &columns));
    unsigned stride = op.strided ? PEN_DEST_GROUP_ROWS << GET(DEST_REMAP_ADDRS) : 1;
    for (unsigned left = op.interfaces ? op.interfaces : ALL_INTERFACES; left; left &= left - 1)
        PEN_TENSIX_TRY(pack_row(tensix, config, first_row + (unsigned)__builtin_ctz(left) * stride, columns));
    return PEN_TENSIX_DONE;
}

static inline void step_counter(pen_adc_channel *channel, unsigned axis, uint32_t increment, bool cr, bool clear) {
    if (clear || cr)
        pen_adc_set(channel, axis, clear ? 0 : channel->cr[axis] + increment);
    else
        pen_adc_add(channel, axis, increment);
}

static inline void apply_addr_mod(pen_adc_channel *adc, const uint32_t *settings, unsigned addr_mod) {
    uint32_t word = settings[PEN_CFG_WORD(PEN_THD_PACK_Y_SRC_INCR) + addr_mod];
#define MOD(name) PEN_CFG_EXTRACT(PEN_THD_PACK_##name, word)
    if (word == MOD(Y_SRC_INCR)) { // most rows of a tile
        pen_adc_add(&adc[0], PEN_AXIS_Y, word);
        return;
    }
    step_counter(&adc[0], PEN_AXIS_Y, MOD(Y_SRC_INCR), MOD(Y_SRC_CR), MOD(Y_SRC_CLEAR));
    step_counter(&adc[1], PEN_AXIS_Y, MOD(Y_DST_INCR), MOD(Y_DST_CR), MOD(Y_DST_CLEAR));
    step_counter(&adc[0], PEN_AXIS_Z, MOD(Z_SRC_INCR), false, MOD(Z_SRC_CLEAR));
    step_counter(&adc[1], PEN_AXIS_Z, MOD(Z_DST_INCR), false, MOD(Z_DST_CLEAR));
#undef MOD
}

// Any PACR at all, a row at a time.
static __attribute__((noinline)) pen_tensix_result execute_any(pen_tensix *tensix, pen_tensix_thread *thread,
                                                               uint32_t instruction) {
    pen_PACR op = pen_decode_PACR(instruction);
    if (op.flush)
        return PEN_FAIL_UNDEFINED(tensix, "Flush hangs Blackhole's packer; end the tile with Last");
    if (op.context || op.context_ctrl)
        return PEN_FAIL_UNSUPPORTED(tensix, "packer configuration contexts");
    if (op.override_thread && op.context_adc >= PEN_TENSIX_THREADS)
        return PEN_FAIL_UNDEFINED(tensix, "there is no thread %u to take counters from", op.context_adc);
    pen_adc_channel *adc = (op.override_thread ? &tensix->threads[op.context_adc] : thread)->adc[PEN_ADC_OF_PACKER];
    if (!tensix->packer.tile_open)
        open_tile(&tensix->packer, thread->config, adc);
    PEN_TENSIX_TRY(op.zero_write ? pack_zeros(tensix, adc, op) : pack_each_row(tensix, thread->config, adc, op));
    if (op.last)
        close_tile(tensix);
    apply_addr_mod(adc, thread->settings, op.addr_mod);
    return PEN_TENSIX_DONE;
}

// Most take a few whole, valid rows that lie together in Dest, and convert them in one call.
static inline __attribute__((always_inline)) pen_tensix_result
execute_planned(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction, bool wide) {
    // For each mask of interfaces that names the first few rows, how many.
    static const uint8_t leading_rows[ALL_INTERFACES + 1] = {[0] = 4, [1] = 1, [3] = 2, [7] = 3, [15] = 4};
    const uint32_t usual = PEN_INSN(PACR, .last = 1, .concat = 1, .interfaces = ~0U, .addr_mod = ~0U);
    pen_PACR op = pen_decode_PACR(instruction);
    pen_packer *packer = &tensix->packer;
    pen_adc_channel *adc = thread->adc[PEN_ADC_OF_PACKER];
    uint32_t datum = first_datum(packer, thread->config, adc);
    unsigned row = row_of(thread->config, datum), count = leading_rows[op.interfaces];
    uint32_t odd = (instruction & ~usual) | datum % PEN_ROW_DATUMS | packer->plan.masked | adc[0].now[PEN_AXIS_X] |
                   (adc[1].now[PEN_AXIS_X] ^ (PEN_ROW_DATUMS - 1));
    unsigned valid_rows = (unsigned)__builtin_ctz(~pen_dest_valid(&tensix->dest, row, wide));
    if (PEN_UNLIKELY(odd || count - 1 >= valid_rows))
        return execute_any(tensix, thread, instruction);

    if (!packer->tile_open)
        open_tile(packer, thread->config, adc);
    packer->position += count * PEN_ROW_DATUMS;
    apply_addr_mod(adc, thread->settings, op.addr_mod);
    PEN_TENSIX_TRY(write_rows(tensix, stored_row(&tensix->dest, row, wide), count));
    if (op.last)
        close_tile(tensix);
    return PEN_TENSIX_DONE;
}

static pen_tensix_result execute_pacr(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_packer *packer = &tensix->packer;
    if (PEN_UNLIKELY(packer->plan_version != tensix->config_version || packer->plan_config != thread->config))
        PEN_TENSIX_TRY(pen_pack_make_plan(tensix, thread->config));
    return packer->plan.wide ? execute_planned(tensix, thread, instruction, true)
                             : execute_planned(tensix, thread, instruction, false);
}

void pen_packer_install(pen_tensix *tensix, pen_simd_level level) {
    tensix->packer = (pen_packer){.routines = PEN_SIMD_PICK(pen_pack, level)};
    tensix->handlers[PEN_OP_PACR] = execute_pacr;
}
