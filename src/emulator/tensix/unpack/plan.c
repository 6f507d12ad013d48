// Reads and checks an unpacker's configuration.
#include "emulator/tensix/unpack/plan.h"

typedef struct {
    pen_tensix *tensix;
    const pen_tensix_thread *thread;
    unsigned unpacker, context;
} source;

#define GET(name) pen_config_get(from->thread->config, PEN_CFG_SECTION(PEN_CFG_UNPACK_##name, from->unpacker))
#define GET_NTH(name, n) \
    pen_config_get(from->thread->config, PEN_CFG_NEIGHBOUR(PEN_CFG_SECTION(PEN_CFG_UNPACK_##name, from->unpacker), n))

// The ISA page gives little confidence in these, and knows no program that uses them.
static const char *rare_feature(const source *from, const pen_unpack_plan *plan) {
    const uint32_t *settings = from->thread->settings;
    if (!GET_NTH(CONTEXT_UNCOMPRESSED, from->context))
        return "zero compression";
    if (GET(OVERRIDE_FORMAT))
        return "a format for each context";
    if (GET(UPSAMPLE_RATE) || GET(UPSAMPLE_INTERLEAVE))
        return "upsampling";
    if (!plan->tileize && from->unpacker == PEN_SRCA && GET_NTH(SHIFT, from->context))
        return "shifting columns";
    if (GET(FIFO_SIZE))
        return "wrapping addresses";
    if (plan->has_exponents && GET(NO_EXP_SECTION))
        return "a block format with no exponent section";
    if (pen_format_is_block(plan->format.in) && pen_has_short_exponent(plan->format.in))
        return "a block format with 5-bit exponents";
    if (pen_config_get(settings, PEN_THD_SRCA_SET_BASE) || pen_config_get(settings, PEN_THD_SRCB_SET_BASE))
        return "a base row in SrcA or SrcB";
    if (!plan->format.to_dest && !pen_config_get(settings, PEN_THD_SRCA_SET_OVERRIDE))
        return "unpacking without SRCA_SET_SetOvrdWithAddr";
    return NULL;
}

static pen_tensix_result check(const source *from, const pen_unpack_plan *plan) {
    pen_tensix *tensix = from->tensix;
    unsigned in = plan->format.in, out = plan->format.out;
    bool narrows = in == PEN_DATA_FP32 && (out == PEN_DATA_TF32 || out == PEN_DATA_BF16 || out == PEN_DATA_FP16);
    if (!plan->bits || (in != out && !narrows))
        return PEN_FAIL_UNDEFINED(tensix, "format %u cannot be unpacked to format %u", in, out);
    if (plan->bits == 32 && !narrows && !plan->format.to_dest)
        return PEN_FAIL_UNDEFINED(tensix, "format %u does not fit SrcA or SrcB", in);
    if (plan->format.to_dest && (plan->transpose || pen_config_get(from->thread->settings, PEN_THD_SRCA_SET_OVERRIDE)))
        return PEN_FAIL_UNDEFINED(tensix, "unpacking to Dest cannot go with transposing or SRCA_SET_SetOvrdWithAddr");
    if (plan->transpose && from->unpacker == PEN_SRCB)
        return PEN_FAIL_UNDEFINED(tensix, "unpacker 1 cannot transpose");
    if (plan->tileize && plan->bits < 8)
        return PEN_FAIL_UNDEFINED(tensix, "format %u cannot be tileized", in);
    const char *feature = rare_feature(from, plan);
    return feature ? PEN_FAIL_UNSUPPORTED(tensix, "%s is not emulated", feature) : PEN_TENSIX_DONE;
}

static void plan_input(const source *from, pen_unpack_plan *plan) {
    uint32_t *strides = plan->in_strides;
    strides[PEN_AXIS_X] = 1;
    strides[PEN_AXIS_Y] = from->unpacker == PEN_SRCA ? GET_NTH(CONTEXT_X_DIM, from->context) : GET(X_DIM);
    strides[PEN_AXIS_Z] = strides[PEN_AXIS_Y] * GET(Y_DIM);
    strides[PEN_AXIS_W] = strides[PEN_AXIS_Z] * PEN_MAX(GET(Z_DIM), 1);
    uint64_t exponents = pen_ceil_div((uint64_t)strides[PEN_AXIS_W] * PEN_MAX(GET(W_DIM), 1), PEN_ROW_DATUMS);
    plan->exponent_bytes = plan->has_exponents ? PEN_MIN(pen_round_up(exponents, PEN_L1_UNIT), UINT32_MAX) : 0;
    plan->header_units = 1 + GET(DIGEST_SIZE);
    plan->run = plan->bits <= 8 ? PEN_ROW_DATUMS : 2 * PEN_ROW_DATUMS;
    uint32_t step_units = GET_NTH(SHIFT, 0) | GET_NTH(SHIFT, 1) << 4 | GET_NTH(SHIFT, 2) << 8;
    plan->run_step_bytes = plan->tileize ? step_units * PEN_L1_UNIT : plan->run * plan->bits / 8;
}

// The configuration counts bytes of the output format.
static pen_tensix_result plan_output(const source *from, pen_unpack_plan *plan) {
    unsigned bytes = pen_ceil_div(pen_format_bits(plan->format.out), 8);
    if ((GET(OUT_BASE) | GET(Y_STRIDE) | GET(Z_STRIDE) | GET(W_STRIDE)) % bytes)
        return PEN_FAIL_UNDEFINED(from->tensix, "an output stride is not a whole number of datums");
    if (from->unpacker == PEN_SRCB || plan->format.to_dest || GET(ADD_DEST_COUNTER)) {
        plan->out_base = GET(OUT_BASE) / bytes;
        plan->out_strides[PEN_AXIS_Y] = GET(Y_STRIDE) / bytes;
        plan->out_strides[PEN_AXIS_Z] = GET(Z_STRIDE) / bytes;
        plan->out_strides[PEN_AXIS_W] = GET(W_STRIDE) / bytes;
    }
    if (from->unpacker == PEN_SRCA)
        plan->out_base += GET_NTH(CONTEXT_DEST, from->context) - PEN_UNPACK_ROW_BIAS * PEN_ROW_DATUMS;
    return PEN_TENSIX_DONE;
}

static unsigned burst_rows(const source *from, const pen_unpack_plan *plan) {
    enum { X1, X2, X4, X8, MOST_ROWS = 8 };
    if (from->unpacker == PEN_SRCB || plan->format.to_dest)
        return 1;
    unsigned rate = GET(OVERRIDE_THROTTLE) ? GET(THROTTLE) : plan->bits == 8 ? X8 : X4;
    rate = plan->bits == 2 ? X1 : plan->tileize ? X4 : rate;
    unsigned burst_bits = 8 * PEN_L1_UNIT << (rate == X4 && plan->bits >= 16 ? X8 : rate);
    return PEN_MIN(PEN_MAX(burst_bits / (PEN_ROW_DATUMS * plan->bits), 1), MOST_ROWS);
}

static pen_unpack_rows pick_routine(const pen_unpackers *unpackers, const pen_unpack_plan *plan) {
    const pen_unpack_routines *routines = unpackers->routines;
    const pen_unpack_block_routines *blocks = unpackers->block_routines;
    bool is_huge = !plan->has_exponents && plan->forced_exponent >= PEN_AWKWARD_EXPONENT;
    if (plan->format.to_dest)
        return NULL;
    switch (plan->format.out) {
    case PEN_DATA_BF16: return plan->format.in == PEN_DATA_FP32 ? routines->fp32_to_bf16 : routines->bf16;
    case PEN_DATA_TF32: return routines->fp32_to_tf32;
    case PEN_DATA_BFP8: return plan->has_exponents ? blocks->bfp8 : is_huge ? blocks->huge_bfp8 : NULL;
    case PEN_DATA_BFP4: return plan->has_exponents ? blocks->bfp4 : is_huge ? blocks->huge_bfp4 : NULL;
    case PEN_DATA_BFP2: return is_huge ? blocks->huge_bfp2 : NULL;
    default: return NULL;
    }
}

pen_tensix_result pen_unpack_make_plan(pen_tensix *tensix, const pen_tensix_thread *thread, unsigned unpacker,
                                       unsigned context, pen_unpack_plan *plan) {
    const source *from = &(source){tensix, thread, unpacker, context};
    *plan = (pen_unpack_plan){
        .format = {.in = GET(IN_FORMAT),
                   .out = GET(OUT_FORMAT),
                   .to_dest = unpacker == PEN_SRCA && GET_NTH(CONTEXT_TO_DEST, context),
                   .is_unsigned = pen_config_get(thread->config, PEN_CFG_NEIGHBOUR(PEN_CFG_SRCA_UNSIGNED, unpacker)),
                   .is_e4m3 = GET(FP8_E4M3)},
        .transpose = GET(TRANSPOSE),
        .tileize = GET(TILEIZE),
        .has_exponents = pen_format_is_block(GET(IN_FORMAT)) && !GET(FORCE_SHARED_EXP),
        .bits = pen_format_bits(GET(IN_FORMAT)),
        .forced_exponent = GET(SHARED_EXP),
    };
    PEN_TENSIX_TRY(check(from, plan));
    plan_input(from, plan);
    plan->burst_rows = burst_rows(from, plan);
    plan->convert_rows = pick_routine(&tensix->unpackers, plan);
    return plan_output(from, plan);
}
