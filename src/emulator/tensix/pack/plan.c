// Packers/FormatConversion.md lists the conversions. Settings that it does not describe are refused.
#include "emulator/tensix/pack/plan.h"

#include "emulator/common/fma.h"

#define GET(name) pen_config_get(config, PEN_CFG_##name)

// Mantissa widths
enum { FP32_BITS = PEN_F32_MANTISSA_BITS, TF32_BITS = 10, FP16_BITS = 10, BF16_BITS = 7, BFP8_BITS = 6, FP8_BITS = 2 };

typedef enum { NO_FAMILY, EXPONENT_8, EXPONENT_5, INTEGER } family;

static const struct {
    uint8_t family, bits;
    bool block_float;
} formats[16] = {
    [PEN_DATA_FP32] = {EXPONENT_8, 32, false}, [PEN_DATA_TF32] = {EXPONENT_8, 32, false},
    [PEN_DATA_BF16] = {EXPONENT_8, 16, false}, [PEN_DATA_BFP8] = {EXPONENT_8, 8, true},
    [PEN_DATA_BFP4] = {EXPONENT_8, 4, true},   [PEN_DATA_BFP2] = {EXPONENT_8, 2, true},
    [PEN_DATA_FP16] = {EXPONENT_5, 16, false}, [PEN_DATA_FP8] = {EXPONENT_5, 8, false},
    [PEN_DATA_BFP8A] = {EXPONENT_5, 8, true},  [PEN_DATA_BFP4A] = {EXPONENT_5, 4, true},
    [PEN_DATA_BFP2A] = {EXPONENT_5, 2, true},  [PEN_DATA_INT32] = {INTEGER, 32, false},
    [PEN_DATA_INT16] = {INTEGER, 16, false},   [PEN_DATA_INT8] = {INTEGER, 8, false},
};

static pen_tensix_result check_features(pen_tensix *tensix, const uint32_t *config) {
    static const struct {
        pen_config_field field;
        const char *name;
    } missing[] = {
        {PEN_CFG_GASKET_STOCHASTIC, "stochastic rounding"},
        {PEN_CFG_PACK_STOCHASTIC, "stochastic rounding"},
        {PEN_CFG_PACK_YZ_TRANSPOSED, "pack_yz_transposed"},
        {PEN_CFG_PACK_ROW_START_SECTION_SIZE, "compression"},
        {PEN_CFG_PACK_ADD_L1_OFFSET, "Add_l1_dest_addr_offset"},
        {PEN_CFG_PACK_DISABLE_SHARED_EXP, "Dis_shared_exp_assembler"},
        {PEN_CFG_PACK_AUTO_LAST_INTERFACE, "Auto_set_last_pacr_intf_sel"},
        {PEN_CFG_PACK_ENABLE_OUT_FIFO, "Enable_out_fifo"},
        {PEN_CFG_PACK_SOURCE_IS_L1, "packing from L1"},
        {PEN_CFG_PACK_START_INTERFACE, "pack_start_intf_pos"},
        {PEN_CFG_PACK_ADD_TILE_HEADER, "Add_tile_header_size"},
        {PEN_CFG_PACK_DOWNSAMPLE_MASK, "downsampling"},
        {PEN_CFG_PACK_DOWNSAMPLE_RATE, "downsampling"},
    };
#pragma GCC unroll 16
    for (unsigned i = 0; i < PEN_COUNT(missing); i++)
        if (pen_config_get(config, missing[i].field))
            return PEN_FAIL_UNSUPPORTED(tensix, "the packer is set to use %s", missing[i].name);
    return PEN_TENSIX_DONE;
}

static bool choose(pen_pack_recipe *recipe, pen_pack_source source, pen_pack_early early, unsigned mantissa_bits) {
    *recipe = (pen_pack_recipe){.source = source, .early = early, .mantissa_bits = mantissa_bits};
    return true;
}

static bool choose_early_from_32(pen_pack_recipe *recipe, unsigned format, bool raw, bool round_10) {
    const pen_pack_source source = PEN_PACK_FROM_32_BITS;
    const pen_pack_early early = raw ? PEN_PACK_TRUNCATE : PEN_PACK_ROUND;
    switch (format) {
    case PEN_DATA_FP32:
        return raw || !round_10 ? choose(recipe, source, PEN_PACK_TRUNCATE, FP32_BITS)
                                : choose(recipe, source, early, TF32_BITS);
    case PEN_DATA_TF32: return choose(recipe, source, early, raw ? FP32_BITS : TF32_BITS);
    case PEN_DATA_BF16: return choose(recipe, source, early, !raw && round_10 ? TF32_BITS : BF16_BITS);
    case PEN_DATA_BFP8: return choose(recipe, source, early, raw ? BF16_BITS : BFP8_BITS);
    // ttsim rounds here even when told to read raw.
    case PEN_DATA_FP16: return round_10 && choose(recipe, source, PEN_PACK_ROUND, TF32_BITS);
    case PEN_DATA_INT32: return choose(recipe, source, PEN_PACK_TRUNCATE, FP32_BITS);
    case PEN_DATA_INT16: return choose(recipe, PEN_PACK_FROM_RAW16_OF_32, PEN_PACK_TRUNCATE, FP32_BITS);
    case PEN_DATA_INT8: return choose(recipe, source, raw ? PEN_PACK_INT8_WRAP : PEN_PACK_INT8_CLAMP, 0);
    default: return false;
    }
}

static bool choose_early_from_16(pen_pack_recipe *recipe, unsigned format, bool raw, bool round_10) {
    const pen_pack_early early = raw ? PEN_PACK_TRUNCATE : PEN_PACK_ROUND;
    switch (format) {
    case PEN_DATA_FP32: return !raw && round_10 && choose(recipe, PEN_PACK_FROM_BF16, early, BF16_BITS);
    case PEN_DATA_TF32: return !raw && choose(recipe, PEN_PACK_FROM_BF16, early, BF16_BITS);
    case PEN_DATA_BF16: return choose(recipe, PEN_PACK_FROM_BF16, early, BF16_BITS);
    case PEN_DATA_BFP8: return !raw && choose(recipe, PEN_PACK_FROM_BF16, early, BFP8_BITS);
    case PEN_DATA_FP16:
        return round_10 ? choose(recipe, PEN_PACK_FROM_BF16, PEN_PACK_NARROW, FP16_BITS)
                        : choose(recipe, PEN_PACK_FROM_FP16, early, FP16_BITS);
    case PEN_DATA_BFP8A: return choose(recipe, PEN_PACK_FROM_FP16, early, raw ? BF16_BITS : BFP8_BITS);
    case PEN_DATA_FP8: return raw && choose(recipe, PEN_PACK_FROM_FP16, early, FP8_BITS);
    case PEN_DATA_INT16: return choose(recipe, PEN_PACK_FROM_RAW16, PEN_PACK_TRUNCATE, FP32_BITS);
    case PEN_DATA_INT8: return raw && choose(recipe, PEN_PACK_FROM_BF16, PEN_PACK_INT8_WRAP, 0);
    default: return false;
    }
}

static bool choose_late(pen_pack_recipe *recipe, unsigned from, unsigned to) {
    recipe->format = to;
    if (formats[from].family == INTEGER || formats[to].family == INTEGER)
        return from == to;
    if (formats[to].family == NO_FAMILY || (to == PEN_DATA_TF32 && recipe->mantissa_bits > TF32_BITS))
        return false;
    // Reading 32 bits as fp16 narrows them after ReLU, whatever the format in L1.
    bool from_5 = formats[from].family == EXPONENT_5, to_5 = formats[to].family == EXPONENT_5;
    recipe->narrow = from_5 ? recipe->source == PEN_PACK_FROM_32_BITS : to_5;
    recipe->widen = from_5 && !to_5;
    if (to_5)
        recipe->flush = formats[to].bits < 16 && from != to;
    else
        recipe->flush = formats[to].bits <= 16 && (from_5 || formats[from].bits == 32);
    return true;
}

static pen_tensix_result plan_filters(pen_tensix *tensix, const uint32_t *config, unsigned from) {
    pen_pack_conversion *conversion = &tensix->packer.plan.conversion;
    conversion->relu_mode = GET(RELU_MODE) & PEN_RELU_MAX_THRESHOLD;
    conversion->relu_threshold = GET(RELU_THRESHOLD) << 16;
    if (conversion->relu_mode > PEN_RELU_ZERO && conversion->relu_threshold & PEN_F32_SIGN)
        return PEN_FAIL_UNDEFINED(tensix, "the ReLU threshold 0x%04x is negative", GET(RELU_THRESHOLD));
    if (formats[from].family == INTEGER && conversion->relu_mode > (from == PEN_DATA_INT32 ? PEN_RELU_ZERO : 0))
        return PEN_FAIL_UNSUPPORTED(tensix, "ReLU mode %u on integer format %u", conversion->relu_mode, from);

    if (GET(PACK_EXP_THRESHOLD_ENABLE) && formats[from].family != INTEGER) {
        bool short_exponent = formats[from].family == EXPONENT_5;
        if (short_exponent && conversion->recipe.source == PEN_PACK_FROM_32_BITS)
            return PEN_FAIL_UNSUPPORTED(tensix, "an exponent threshold while reading 32-bit Dest as fp16");
        uint64_t least = (uint64_t)GET(PACK_EXP_THRESHOLD) << (short_exponent ? 16 + FP16_BITS : FP32_BITS);
        conversion->least_magnitude = PEN_MIN(least, PEN_F32_SIGN);
    }
    conversion->recipe.filter = conversion->relu_mode || conversion->least_magnitude;
    return PEN_TENSIX_DONE;
}

static unsigned row_set(const uint32_t *config, unsigned face) {
    if (!GET(PACK_FACE_SET_ENABLE))
        return GET(PACK_ROW_SET_SELECT);
    pen_config_field mapping = PEN_CFG_SECTION(PEN_CFG_PACK_FACE_SET_MAPPING, GET(PACK_FACE_SET_SELECT));
    return pen_config_get(config, PEN_CFG_NEIGHBOUR(mapping, (GET(PACK_DEST_Z_OFFSET) + face) % PEN_ROW_DATUMS));
}

// As on ttsim, a face ends after exactly its number of rows, even in the middle of a PACR.
uint32_t pen_pack_edge_mask(const uint32_t *config, unsigned row) {
    unsigned face_rows = GET(PACK_READS_PER_XY_PLANE) ? GET(PACK_READS_PER_XY_PLANE) : UINT8_MAX + 1;
    pen_config_field mapping = PEN_CFG_SECTION(PEN_CFG_PACK_ROW_SET_MAPPING, row_set(config, row / face_rows));
    unsigned mask = pen_config_get(config, PEN_CFG_NEIGHBOUR(mapping, row % face_rows % PEN_ROW_DATUMS));
    return pen_config_get(config, PEN_CFG_SECTION(PEN_CFG_PACK_EDGE_MASK, mask));
}

static pen_tensix_result plan_edges(pen_tensix *tensix, const uint32_t *config, unsigned from) {
    pen_pack_plan *plan = &tensix->packer.plan;
    uint32_t mapping = config[PEN_CFG_WORD(PEN_CFG_SECTION(PEN_CFG_PACK_ROW_SET_MAPPING, GET(PACK_ROW_SET_SELECT)))];
    plan->masked = GET(PACK_FACE_SET_ENABLE) || mapping != 0 || GET(PACK_EDGE_MASK) != PEN_PACK_WHOLE_ROW;
    if (!plan->masked || !GET(PACK_EDGE_MODE))
        return PEN_TENSIX_DONE;
    if (formats[from].family == INTEGER)
        return PEN_FAIL_UNSUPPORTED(tensix, "masking edges to -Inf in integer format %u", from);
    bool fp16 = plan->conversion.recipe.source == PEN_PACK_FROM_FP16;
    plan->masked_datum = fp16 ? UINT32_MAX : PEN_F32_SIGN | PEN_F32_EXPONENT;
    return PEN_TENSIX_DONE;
}

static pen_tensix_result plan_conversion(pen_tensix *tensix, const uint32_t *config, unsigned from, unsigned to) {
    pen_pack_conversion *conversion = &tensix->packer.plan.conversion;
    pen_pack_recipe *recipe = &conversion->recipe;
    bool wide = GET(PACK_READ_32B), raw = GET(PACK_READ_INT8), round_10 = GET(PACK_ROUND_10B_MANT);
    bool known = (wide ? choose_early_from_32 : choose_early_from_16)(recipe, from, raw, round_10);
    conversion->e4m3 = GET(PACK_FP8_E4M3);
    conversion->is_unsigned = GET(PACK_READ_UNSIGNED);
    if (!known || !choose_late(recipe, from, to) || (from == PEN_DATA_INT8 && !wide && conversion->is_unsigned))
        return PEN_FAIL_UNSUPPORTED(tensix, "packing %d-bit Dest through format %u to format %u%s%s", wide ? 32 : 16,
                                    from, to, raw ? ", read raw" : "", round_10 ? ", with Round_10b_mant" : "");

    recipe->accumulate = GET(PACK_L1_ACC);
    if (recipe->accumulate && to != PEN_DATA_FP32 && to != PEN_DATA_BF16 && to != PEN_DATA_FP16)
        return PEN_FAIL_UNSUPPORTED(tensix, "accumulating into L1 in format %u", to);
    if (recipe->early == PEN_PACK_INT8_CLAMP && GET(INT_DESCALE_ENABLE)) {
        if (GET(INT_DESCALE_MODE))
            return PEN_FAIL_UNSUPPORTED(tensix, "a descaling shift for each face");
        conversion->descale_shift = GET(INT_DESCALE_VALUE) % 32;
    }
    return PEN_TENSIX_DONE;
}

pen_tensix_result pen_pack_make_plan(pen_tensix *tensix, const uint32_t *config) {
    // On Blackhole the packer's input format is also the intermediate one, whatever DEST_FORMAT says.
    unsigned from = GET(PACK_IN_FORMAT), to = GET(PACK_OUT_FORMAT);
    pen_pack_plan *plan = &tensix->packer.plan;
    *plan = (pen_pack_plan){
        .wide = GET(PACK_READ_32B),
        .block_float = formats[to].block_float,
        .datum_bits = formats[to].bits,
        .source_shift = formats[from].bits / 16,
    };
    tensix->packer.plan_config = NULL;
    PEN_TENSIX_TRY(check_features(tensix, config));
    PEN_TENSIX_TRY(plan_conversion(tensix, config, from, to));
    PEN_TENSIX_TRY(plan_filters(tensix, config, from));
    PEN_TENSIX_TRY(plan_edges(tensix, config, from));
    plan->routine = tensix->packer.routines->pick(&plan->conversion.recipe);
    tensix->packer.plan_version = tensix->config_version;
    tensix->packer.plan_config = config;
    return PEN_TENSIX_DONE;
}
