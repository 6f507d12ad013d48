// UNPACR and UNPACR_NOP.
#include "emulator/tensix/unpack/plan.h"
#include "hw/tile.h"

// One instruction's work, known to lie within L1 and its register.
typedef struct {
    const pen_unpack_plan *plan;
    const uint8_t *l1;
    pen_src_bank *bank;
    uint32_t first_bit;         // of the datums in L1
    uint32_t exponent_position; // the address of the first datum's exponent, in sixteenths of a byte
    uint32_t count, row;
    bool zeros;
} job;

static inline uint64_t bit_offset(const pen_unpack_plan *plan, uint32_t index) {
    if (PEN_LIKELY(!plan->tileize))
        return (uint64_t)index * plan->bits;
    return (uint64_t)(index / plan->run) * plan->run_step_bytes * 8 + index % plan->run * plan->bits;
}

static uint32_t read_datum(const job *work, uint32_t index) {
    const pen_unpack_plan *plan = work->plan;
    uint32_t bit = work->first_bit + bit_offset(plan, index), bits = 0;
    for (unsigned byte = 0; byte * 8 < plan->bits; byte++)
        bits |= (uint32_t)work->l1[bit / 8 + byte] << 8 * byte;
    bits = bits >> bit % 8 & UINT32_MAX >> (32 - plan->bits);
    uint8_t exponent =
        plan->has_exponents ? work->l1[(work->exponent_position + index) / PEN_ROW_DATUMS] : plan->forced_exponent;
    return work->zeros ? 0 : pen_unpack_datum(plan->format, bits, exponent);
}

static void unpack_plain_to_dest(pen_dest *dest, const job *work) {
    bool wide = pen_format_bits(work->plan->format.out) == 32;
    for (uint32_t i = 0; i < work->count; i++)
        pen_dest_write_datum(dest, work->row + i / PEN_ROW_DATUMS, wide, i % PEN_ROW_DATUMS, read_datum(work, i));
}

static void unpack_plain_to_src(const job *work) {
    uint32_t datums[PEN_SRC_ROWS][PEN_ROW_DATUMS];
    uint64_t touched = 0;
    for (uint32_t i = 0; i < work->count; i++) {
        unsigned row = (work->row + i / PEN_ROW_DATUMS) % PEN_SRC_ROWS, column = i % PEN_ROW_DATUMS;
        if (work->plan->transpose) {
            unsigned within_face = row % PEN_FACE_ROWS;
            row += column - within_face;
            column = within_face;
        }
        if (!(touched >> row & 1))
            pen_src_read(work->bank, row, datums[row]);
        touched |= pen_row_mask(row, 1);
        datums[row][column] = read_datum(work, i);
    }
    for (; touched; touched &= touched - 1)
        pen_src_write(work->bank, __builtin_ctzll(touched), datums[__builtin_ctzll(touched)]);
}

static inline bool has_whole_rows(const job *work) {
    return !work->zeros && (work->count | work->exponent_position) % PEN_ROW_DATUMS == 0;
}

static bool unpack_rows_to_dest(pen_tensix *tensix, const job *work) {
    const pen_unpack_plan *plan = work->plan;
    if (pen_format_bits(plan->format.out) != 32 || !has_whole_rows(work))
        return false;
    for (unsigned done = 0, rows; done < work->count / PEN_ROW_DATUMS; done += rows) {
        unsigned row = work->row + done;
        rows = plan->tileize ? 1 : PEN_DEST_GROUP_ROWS - row % PEN_DEST_GROUP_ROWS;
        rows = PEN_MIN(rows, work->count / PEN_ROW_DATUMS - done);
        const uint8_t *in = work->l1 + (work->first_bit + bit_offset(plan, done * PEN_ROW_DATUMS)) / 8;
        tensix->unpackers.routines->to_dest32(in, rows, pen_dest_row32(&tensix->dest, row));
        pen_dest_written(&tensix->dest, row, true, (1U << rows) - 1);
    }
    return true;
}

// Returns the worst outcome among the runs.
static pen_rows_outcome convert_runs(const job *work, const uint8_t *in, const uint8_t *exponents, unsigned end) {
    const pen_unpack_plan *plan = work->plan;
    pen_rows_outcome worst = PEN_ROWS_ORDINARY;
    unsigned step = plan->run / PEN_ROW_DATUMS;
    for (unsigned row = work->row; row < end;
         row += step, in += plan->run_step_bytes, exponents += plan->has_exponents ? step : 0) {
        pen_rows_outcome outcome =
            plan->convert_rows(in, exponents, PEN_MIN(step, end - row), &work->bank->high[row], &work->bank->low[row]);
        worst = PEN_MAX(worst, outcome);
    }
    return worst;
}

static inline __attribute__((always_inline)) bool unpack_rows_to_src(const pen_unpack_routines *routines,
                                                                     const job *work, bool reshapes) {
    const pen_unpack_plan *plan = work->plan;
    pen_src_bank *bank = work->bank;
    unsigned rows = work->count / PEN_ROW_DATUMS, end = work->row + rows;
    unsigned first_exponent = work->exponent_position / PEN_ROW_DATUMS;
    bool transpose = reshapes && plan->transpose, has_low = plan->format.out == PEN_DATA_TF32;
    if (!plan->convert_rows || !has_whole_rows(work) || end > PEN_SRC_ROWS ||
        first_exponent + rows + PEN_UNPACK_OVERREAD > PEN_L1_BYTES || (transpose && (work->row | rows) % PEN_FACE_ROWS))
        return false;
    const uint8_t *in = work->l1 + work->first_bit / 8,
                  *exponents = plan->has_exponents ? work->l1 + first_exponent : &plan->forced_exponent;
    pen_rows_outcome outcome =
        reshapes && plan->tileize
            ? convert_runs(work, in, exponents, end)
            : plan->convert_rows(in, exponents, rows, &bank->high[work->row], &bank->low[work->row]);
    for (unsigned row = work->row; transpose && row < end; row += PEN_FACE_ROWS) {
        routines->transpose(&bank->high[row]);
        if (has_low)
            routines->transpose(&bank->low[row]);
    }
    pen_src_written(bank, pen_row_mask(work->row, rows), has_low, outcome != PEN_ROWS_ORDINARY);
    return outcome != PEN_ROWS_REFUSED;
}

// Takes a copy, so that the common case can keep its job in registers.
__attribute__((noinline)) static void unpack_any(pen_tensix *tensix, job work) {
    if (!work.plan->format.to_dest) {
        if (!unpack_rows_to_src(tensix->unpackers.routines, &work, true))
            unpack_plain_to_src(&work);
    } else if (!unpack_rows_to_dest(tensix, &work)) {
        unpack_plain_to_dest(&tensix->dest, &work);
    }
}

__attribute__((noinline, cold)) static void tell_observer(pen_tensix *tensix, job work) {
    const pen_tensix_port *port = &tensix->port;
    const pen_unpack_plan *plan = work.plan;
    tensix->unpackers.observed = (pen_dest_rows){work.row, plan->format.to_dest ? work.count / PEN_ROW_DATUMS : 0,
                                                 pen_format_bits(plan->format.out) == 32};
    uint32_t run = plan->tileize ? plan->run : work.count;
    for (uint32_t done = 0; done < work.count && !work.zeros; done += run)
        port->l1_read(port->tile, (work.first_bit + bit_offset(plan, done)) / 8,
                      pen_ceil_div((uint64_t)PEN_MIN(run, work.count - done) * plan->bits, 8));
    if (plan->has_exponents && !work.zeros)
        port->l1_read(port->tile, work.exponent_position / PEN_ROW_DATUMS, pen_ceil_div(work.count, PEN_ROW_DATUMS));
}

static inline uint32_t position(const pen_adc_channel *channel, const uint32_t strides[PEN_AXES]) {
    uint32_t sum = 0;
#pragma GCC unroll 4
    for (unsigned axis = 0; axis < PEN_AXES; axis++)
        sum += channel->now[axis] * strides[axis];
    return sum;
}

static inline pen_tensix_result find_input(pen_tensix *tensix, const pen_tensix_thread *thread, unsigned unpacker,
                                           unsigned context, job *work) {
    const pen_unpack_plan *plan = work->plan;
    const pen_adc_channel *adc = thread->adc[unpacker];
    const uint32_t *config = thread->config + context;
    uint32_t first_x = adc[0].now[PEN_AXIS_X], last_x = adc[1].now[PEN_AXIS_X];
    if (last_x < first_x)
        return PEN_FAIL_UNDEFINED(tensix, "the last datum, %u, comes before the first, %u", last_x, first_x);
    work->count = last_x - first_x + 1;
    uint32_t units = pen_config_get(config, PEN_CFG_SECTION(PEN_CFG_UNPACK_L1_ADDRESS, unpacker)) +
                     pen_config_get(config, PEN_CFG_SECTION(PEN_CFG_UNPACK_L1_OFFSET, unpacker)) + plan->header_units;
    uint64_t start = (uint32_t)(units * PEN_L1_UNIT), first = position(&adc[0], plan->in_strides);
    uint64_t first_bit = (start + plan->exponent_bytes) * 8 + first * plan->bits;
    uint32_t last = work->count - 1;
    uint64_t reach = bit_offset(plan, last);
    if (PEN_UNLIKELY(plan->tileize) && last >= plan->run) // with a short step, the run before the last reaches further
        reach = PEN_MAX(reach, bit_offset(plan, (last & -plan->run) - 1));
    uint64_t exponent_position = start * PEN_ROW_DATUMS + first;
    if ((first_bit + reach) / 8 >= PEN_L1_BYTES || (exponent_position + last) / PEN_ROW_DATUMS >= PEN_L1_BYTES)
        return PEN_FAIL_BAD_ADDRESS(tensix, "%u datums at 0x%llx run past the end of L1", work->count,
                                    (unsigned long long)first_bit / 8);
    if ((plan->transpose || plan->tileize) && first_bit % (8 * PEN_L1_UNIT))
        return pen_tensix_fail(tensix, "misaligned", "transposing or tileizing must start at a multiple of 16 bytes");
    work->first_bit = first_bit;
    work->exponent_position = plan->has_exponents ? exponent_position : 0;
    return PEN_TENSIX_DONE;
}

static inline pen_tensix_result find_output(pen_tensix *tensix, const pen_tensix_thread *thread, unsigned unpacker,
                                            job *work) {
    const pen_unpack_plan *plan = work->plan;
    int32_t out = (int32_t)(plan->out_base + position(&thread->adc[unpacker][1], plan->out_strides));
    if (out < 0 || out % PEN_ROW_DATUMS)
        return PEN_FAIL_UNSUPPORTED(tensix, "the output starts at datum %d, which is not the start of a row", out);
    work->row = out / PEN_ROW_DATUMS;
    if (unpacker == PEN_SRCB && out + work->count > PEN_SRC_ROWS * PEN_ROW_DATUMS)
        return PEN_FAIL_UNDEFINED(tensix, "%u datums from row %u overrun SrcB", work->count, work->row);
    if (work->count > PEN_ROW_DATUMS && work->row & (plan->burst_rows - 1))
        return PEN_FAIL_UNSUPPORTED(tensix, "bursts of %u rows from row %u of SrcA may be dropped", plan->burst_rows,
                                    work->row);
    if (!plan->format.to_dest)
        work->row %= PEN_SRC_ROWS;
    return PEN_TENSIX_DONE;
}

static inline void hand_over(pen_tensix *tensix, pen_src *src, unsigned format) {
    src->of_unpacker->valid = true;
    src->of_unpacker->format = format;
    src->of_unpacker = pen_src_other(src, src->of_unpacker);
    pen_tensix_signal(tensix, PEN_BANKS_CHANGED);
}

static inline pen_tensix_result find_plan(pen_tensix *tensix, const pen_tensix_thread *thread, unsigned unpacker,
                                          unsigned context, job *work) {
    if (context >= PEN_UNPACK_CONTEXTS)
        return PEN_FAIL_UNSUPPORTED(tensix, "context %u is not emulated", context);
    pen_unpack_plan *plan = &tensix->unpackers.plans[unpacker][context];
    uint64_t key = tensix->config_version * PEN_TENSIX_THREADS + thread->index;
    work->plan = plan;
    if (PEN_UNLIKELY(plan->key != key)) {
        PEN_TENSIX_TRY(pen_unpack_make_plan(tensix, thread, unpacker, context, plan));
        plan->key = key;
        work->zeros |= tensix->port.spoils_first_unpack; // the first always needs a plan
        tensix->port.spoils_first_unpack = false;
    }
    return PEN_TENSIX_DONE;
}

static inline void advance(pen_adc_channel adc[PEN_ADC_CHANNELS], pen_UNPACR fields) {
    pen_adc_add(&adc[0], PEN_AXIS_Z, fields.z0_inc);
    if (!(fields.y0_inc | fields.y1_inc | fields.z1_inc))
        return;
    pen_adc_add(&adc[0], PEN_AXIS_Y, fields.y0_inc);
    pen_adc_add(&adc[1], PEN_AXIS_Y, fields.y1_inc);
    pen_adc_add(&adc[1], PEN_AXIS_Z, fields.z1_inc);
}

static pen_tensix_result unpacr(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_UNPACR fields = pen_decode_UNPACR(instruction);
    unsigned unpacker = fields.unpacker;
    pen_src *src = &tensix->src[unpacker];
    PEN_TENSIX_TRY(pen_tensix_await_room(tensix, thread, unpacker, src->of_unpacker));
    const uint32_t usual = PEN_INSN(UNPACR, .multi_context = 1);
    const uint32_t free_bits = PEN_INSN(UNPACR, .last = 1, .zero_write = 1, .flip = 1, .z0_inc = ~0U, .y0_inc = ~0U,
                                        .z1_inc = ~0U, .y1_inc = ~0U, .unpacker = 1) &
                               PEN_OPERAND_BITS;
    if ((instruction & ~free_bits) != usual)
        return PEN_FAIL_UNSUPPORTED(tensix,
                                    "only multi-context mode, with the context that SETC16 selects, is emulated");
    if (!fields.flip && pen_config_get(thread->config, PEN_CFG_SECTION(PEN_CFG_UNPACK_SRC_SET_UPDATE, unpacker)))
        return PEN_FAIL_UNSUPPORTED(tensix, "Unpack_Src_Reg_Set_Upd is not emulated");
    unsigned context = pen_config_get(thread->settings, unpacker ? PEN_THD_UNPACK1_CONTEXT : PEN_THD_UNPACK0_CONTEXT);
    job work = {.l1 = tensix->port.l1, .bank = src->of_unpacker, .zeros = fields.zero_write};
    PEN_TENSIX_TRY(find_plan(tensix, thread, unpacker, context, &work));
    PEN_TENSIX_TRY(find_input(tensix, thread, unpacker, context, &work));
    PEN_TENSIX_TRY(find_output(tensix, thread, unpacker, &work));
    if (PEN_UNLIKELY(tensix->port.l1_read))
        tell_observer(tensix, work);
    if (work.plan->transpose || work.plan->tileize || !unpack_rows_to_src(tensix->unpackers.routines, &work, false))
        unpack_any(tensix, work);
    advance(thread->adc[unpacker], fields);
    if (fields.flip)
        hand_over(tensix, src, work.plan->format.out);
    return PEN_TENSIX_DONE;
}

static pen_tensix_result unpacr_nop(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_UNPACR_NOP fields = pen_decode_UNPACR_NOP(instruction);
    unsigned unpacker = fields.unpacker;
    if (fields.mode == PEN_UNPACR_NOP_DELAY && !fields.flip)
        return PEN_TENSIX_DONE;
    unsigned highest_value = unpacker == PEN_SRCA ? PEN_CLEAR_TO_NEGATIVE_INF : PEN_CLEAR_TO_ZERO;
    if (fields.mode != PEN_UNPACR_NOP_CLEAR || fields.value > highest_value || fields.one_format ||
        fields.clear_count || fields.stream)
        return PEN_FAIL_UNSUPPORTED(tensix, "only clearing to zero, or SrcA to -Inf, is emulated");
    pen_src *src = &tensix->src[unpacker];
    PEN_TENSIX_TRY(
        pen_tensix_await_room(tensix, thread, unpacker, fields.wait_like_unpacr ? src->of_unpacker : src->of_matrix));
    if (fields.flip && src->of_unpacker->valid)
        return PEN_FAIL_UNDEFINED(tensix, "the bank that it hands over is already the matrix unit's");
    pen_src_bank *other = pen_src_other(src, src->of_unpacker);
    if (fields.both_banks && (other->valid || src->of_unpacker->valid)) // it has waited for only one
        return PEN_FAIL_UNDEFINED(tensix, "it clears both banks, and the matrix unit may still be reading one");
    pen_src_fill(src->of_unpacker, fields.value ? PEN_DATUM_BITS : 0);
    if (fields.both_banks)
        pen_src_fill(other, fields.value ? PEN_DATUM_BITS : 0);
    if (fields.flip)
        hand_over(tensix, src, pen_config_get(thread->config, PEN_CFG_SECTION(PEN_CFG_UNPACK_OUT_FORMAT, unpacker)));
    return PEN_TENSIX_DONE;
}

// No page says what format it implies, so an instruction that goes on to depend on that faults.
static pen_tensix_result setdvalid(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    (void)thread;
    PEN_FOR_EACH_BIT (which, pen_decode_SETDVALID(instruction).flip) {
        hand_over(tensix, &tensix->src[which], PEN_FORMAT_UNKNOWN);
    }
    return PEN_TENSIX_DONE;
}

void pen_unpackers_install(pen_tensix *tensix, pen_simd_level level) {
    tensix->unpackers.routines = PEN_SIMD_PICK(pen_unpack, level);
    tensix->unpackers.block_routines = PEN_SIMD_PICK(pen_unpack_blocks, level);
    tensix->handlers[PEN_OP_UNPACR] = unpacr;
    tensix->handlers[PEN_OP_UNPACR_NOP] = unpacr_nop;
    tensix->handlers[PEN_OP_SETDVALID] = setdvalid;
}
