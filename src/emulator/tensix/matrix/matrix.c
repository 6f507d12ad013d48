// The matrix unit's arithmetic instructions: from fields, counters and configuration to a job, and to its routine.
#include "emulator/tensix/matrix/formats.h"

__attribute__((noinline)) static pen_tensix_result find_mode(pen_tensix *tensix, const pen_tensix_thread *thread,
                                                             pen_matrix_job *job) {
    unsigned a, b;
    PEN_TENSIX_TRY(pen_matrix_format(tensix, thread, PEN_SRCA, job->a, &a));
    PEN_TENSIX_TRY(pen_matrix_format(tensix, thread, PEN_SRCB, job->b, &b));
    if (pen_config_get(thread->config, PEN_CFG_FPU_STOCHASTIC))
        return PEN_FAIL_UNSUPPORTED(tensix, "stochastic rounding is not emulated");
    bool integers = pen_config_get(thread->config, PEN_CFG_INT8_MATH_ENABLED);
    if (integers ? a != PEN_DATA_INT8 : pen_has_short_exponent(a) != pen_has_short_exponent(b))
        return PEN_FAIL_UNSUPPORTED(tensix, "%s arithmetic on formats %u and %u is not emulated",
                                    integers ? "integer" : "floating-point", a, b);
    job->mode = (pen_matrix_mode){
        .kind = integers                    ? PEN_INTEGERS
                : pen_has_short_exponent(a) ? PEN_SHORT_EXPONENTS
                                            : PEN_LONG_EXPONENTS,
        .bits = {pen_datum_bits(a), pen_datum_bits(integers ? a : b)},
        .wide = pen_dest_is_wide(thread),
        .keep_denormal_b = pen_config_get(thread->config, PEN_CFG_ZERO_FLAG_DISABLED_SRC),
    };
    return PEN_TENSIX_DONE;
}

// What the configuration adds to the counters.
static inline pen_rwcs find_base(const pen_tensix_thread *thread) {
    return (pen_rwcs){.dest = (pen_tensix_dest_row(thread, 0) - thread->rwc.now.dest) % PEN_DEST_ROWS,
                      .fidelity = pen_config_get(thread->settings, PEN_THD_FIDELITY_BASE)};
}

static inline pen_product place(pen_rwcs now, pen_rwcs base, unsigned dst, unsigned rows) {
    const pen_rwcs offset = {.dest = dst},
                   limits = {{PEN_SRC_ROWS - PEN_BLOCK_ROWS, PEN_SRC_ROWS - PEN_BLOCK_ROWS, PEN_DEST_ROWS - rows, 3}};
    return (pen_product){.all = (now.all + base.all + offset.all) & limits.all};
}

// Waits for both operands, and fills in the unit's job for `rows` rows of Dest.
static inline __attribute__((always_inline)) pen_tensix_result begin(pen_tensix *tensix, pen_tensix_thread *thread,
                                                                     unsigned dst, unsigned rows) {
    PEN_TENSIX_TRY(pen_tensix_await_data(tensix, thread, PEN_SRC_BOTH));
    pen_matrix_unit *unit = &tensix->matrix;
    pen_matrix_job *job = &unit->job;
    job->a = tensix->src[PEN_SRCA].of_matrix;
    job->b = tensix->src[PEN_SRCB].of_matrix;
    uint64_t key = tensix->config_version << 10 | thread->index << 8 | job->a->format << 4 | job->b->format;
    if (PEN_UNLIKELY(key != unit->mode_key)) {
        PEN_TENSIX_TRY(find_mode(tensix, thread, job));
        unit->mode_key = key;
    }
    pen_matrix_aim(job, place(thread->rwc.now, find_base(thread), dst, rows));
    job->rows = rows;
    return PEN_TENSIX_DONE;
}

static inline pen_tensix_result finish(pen_tensix *tensix, pen_tensix_thread *thread, unsigned addr_mod,
                                       unsigned flip) {
    pen_rwc_apply(&thread->rwc, &thread->addr_mods[addr_mod]);
    if (flip)
        pen_tensix_flip(tensix, thread, flip);
    return PEN_TENSIX_DONE;
}

static inline __attribute__((always_inline)) pen_tensix_result multiply(pen_tensix *tensix, pen_tensix_thread *thread,
                                                                        pen_MVMUL fields, unsigned rows) {
    PEN_TENSIX_TRY(begin(tensix, thread, fields.dst, rows));
    pen_matrix_unit *unit = &tensix->matrix;
    pen_matrix_job *job = &unit->job;
    if (fields.broadcast_row)
        return PEN_FAIL_UNSUPPORTED(tensix, "broadcasting a row of SrcB is not emulated");
    if (job->a_row % PEN_FACE_ROWS)
        return PEN_FAIL_UNSUPPORTED(tensix, "row %u of SrcA does not start a face", job->a_row);
    if (job->mode.keep_denormal_b)
        return PEN_FAIL_UNSUPPORTED(tensix, "multiplying with ALU_ACC_CTRL_Zero_Flag_disabled_src is not emulated");
    bool awkward = (uint16_t)(job->a->awkward >> job->a_row) || (uint8_t)(job->b->awkward >> job->b_row);
    if (job->mode.kind == PEN_LONG_EXPONENTS && (!awkward || unit->rebalance->rebalance(job, unit->rebalanced)))
        unit->multiply->multiply(&tensix->dest, job,
                                 &(pen_product){{job->a_row, job->b_row, job->dest_row, job->phase}}, 1, &unit->cache);
    else
        pen_multiply_plain(&tensix->dest, job);
    return finish(tensix, thread, fields.addr_mod, fields.flip);
}

static pen_tensix_result mvmul(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    return multiply(tensix, thread, pen_decode_MVMUL(instruction), PEN_BLOCK_ROWS);
}

bool pen_matrix_multiply_run(pen_tensix *tensix, pen_tensix_thread *thread, const uint32_t *instructions,
                             unsigned count) {
    pen_matrix_unit *unit = &tensix->matrix;
    pen_matrix_job *job = &unit->job;
    if (tensix->handlers[PEN_OP_MVMUL] != mvmul || !pen_tensix_has_data(tensix) ||
        begin(tensix, thread, 0, PEN_BLOCK_ROWS) != PEN_TENSIX_DONE || job->mode.kind != PEN_LONG_EXPONENTS ||
        job->mode.keep_denormal_b ||
        ((job->a->awkward || job->b->awkward) && !unit->rebalance->rebalance(job, unit->rebalanced)))
        return false;
    pen_product products[PEN_RUN_PRODUCTS];
    pen_rwc_state rwc = thread->rwc;
    pen_rwcs base = find_base(thread);
    for (unsigned i = 0; i < count; i++) {
        pen_MVMUL fields = pen_decode_MVMUL(instructions[i]);
        products[i] = place(rwc.now, base, fields.dst, PEN_BLOCK_ROWS);
        if (fields.broadcast_row || products[i].src_a % PEN_FACE_ROWS)
            return false;
        pen_rwc_apply(&rwc, &thread->addr_mods[fields.addr_mod]);
    }
    unit->multiply->multiply(&tensix->dest, job, products, count, &unit->cache);
    thread->rwc = rwc;
    pen_tensix_flip(tensix, thread, pen_decode_MVMUL(instructions[count - 1]).flip);
    return true;
}

static pen_tensix_result gapool(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_GAPOOL fields = pen_decode_GAPOOL(instruction);
    if (fields.arg_max)
        return PEN_FAIL_UNSUPPORTED(tensix, "an average has no index");
    return multiply(tensix, thread, (pen_MVMUL){.dst = fields.dst, .addr_mod = fields.addr_mod, .flip = fields.flip},
                    PEN_POOL_ROWS);
}

static pen_tensix_result gmpool(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_GMPOOL fields = pen_decode_GMPOOL(instruction);
    PEN_TENSIX_TRY(begin(tensix, thread, fields.dst, PEN_POOL_ROWS));
    pen_matrix_job *job = &tensix->matrix.job;
    if (fields.arg_max || !fields.whole_face || (job->mode.kind != PEN_LONG_EXPONENTS && job->mode.wide))
        return PEN_FAIL_UNSUPPORTED(tensix,
                                    "only the maximum of a face of floats, in their own exponent range, is emulated");
    job->a_row &= -PEN_FACE_ROWS;
    pen_matrix_max_pool(&tensix->dest, job);
    return finish(tensix, thread, fields.addr_mod, fields.flip);
}

static pen_tensix_result element_wise(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_ELWADD fields = pen_decode_ELWADD(instruction);
    PEN_TENSIX_TRY(begin(tensix, thread, fields.dst, PEN_BLOCK_ROWS));
    pen_matrix_job *job = &tensix->matrix.job;
    unsigned opcode = pen_opcode(instruction);
    job->op = opcode == PEN_OP_ELWMUL   ? PEN_ELEMENT_MULTIPLY
              : opcode == PEN_OP_ELWSUB ? PEN_ELEMENT_SUBTRACT
                                        : PEN_ELEMENT_ADD;
    job->accumulate = fields.add_dst || opcode == PEN_OP_ELWMUL;
    job->broadcast = fields.broadcast;
    if (fields.broadcast & PEN_BROADCAST_ROW)
        job->b_row = thread->rwc.now.src_b;
    if (job->phase && opcode != PEN_OP_ELWMUL)
        return PEN_FAIL_UNDEFINED(tensix, "a sum needs fidelity phase 0, not %u", job->phase);
    if (job->mode.kind == PEN_LONG_EXPONENTS && !job->mode.keep_denormal_b)
        tensix->matrix.elements->combine(&tensix->dest, job);
    else
        pen_elements_plain(&tensix->dest, job);
    return finish(tensix, thread, fields.addr_mod, fields.flip);
}

void pen_matrix_install(pen_tensix *tensix, pen_simd_level level) {
    tensix->matrix.multiply = PEN_SIMD_PICK(pen_multiply, level);
    tensix->matrix.rebalance = PEN_SIMD_PICK(pen_rebalance, level);
    tensix->matrix.elements = PEN_SIMD_PICK(pen_elements, level);
    pen_tensix_handler *handlers = tensix->handlers;
    handlers[PEN_OP_MVMUL] = handlers[PEN_OP_DOTPV] = mvmul;
    handlers[PEN_OP_GAPOOL] = gapool;
    handlers[PEN_OP_GMPOOL] = gmpool;
    handlers[PEN_OP_ELWADD] = handlers[PEN_OP_ELWSUB] = handlers[PEN_OP_ELWMUL] = element_wise;
}
