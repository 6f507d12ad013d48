#include "model/weights/formats.h"

#include <fnmatch.h>

static pen_status check_roundable(pen_format format, pen_error *err) {
    if (pen_is_weight_format(format) && (!pen_is_quantized(format) || format == PEN_Q8_0 || format == PEN_Q4_0))
        return PEN_OK;
    return pen_fail(err, PEN_ERR_ARGUMENT, "weights can be bf16, bfp8, bfp4, q8_0 or q4_0, not %s",
                    pen_format_name(format));
}

pen_status pen_format_policy_make(const pen_checkpoint *checkpoint, const pen_precision *precision,
                                  pen_format_policy *policy, pen_error *err) {
    pen_format asked = precision->format, stored = pen_checkpoint_quantization(checkpoint);
    *policy = (pen_format_policy){checkpoint, precision, asked ? asked : PEN_BFP8};
    if (pen_checkpoint_is_converted(checkpoint, &policy->usual) && asked && asked != policy->usual)
        return pen_fail(err, PEN_ERR_ARGUMENT, "the model was converted to %s; for %s, use the original checkpoint",
                        pen_format_name(policy->usual), pen_format_name(asked));
    if (pen_checkpoint_is_converted(checkpoint, NULL) && pen_is_quantized(policy->usual))
        return PEN_OK;
    bool is_mix = asked == PEN_Q4_K || asked == PEN_Q5_K || asked == PEN_Q6_K;
    policy->keeps_blocks = pen_checkpoint_is_blank(checkpoint) ? is_mix : stored && !asked;
    if (policy->keeps_blocks && stored)
        policy->usual = stored;
    return policy->keeps_blocks ? PEN_OK : check_roundable(policy->usual, err);
}

static bool matches(const pen_format_rule *rule, const pen_source *source) {
    return fnmatch(rule->pattern, source->name, 0) == 0;
}

static pen_status check_rule(const pen_plan *plan, const pen_format_rule *rule, pen_error *err) {
    PEN_TRY(check_roundable(rule->format, err));
    for (size_t i = 0; i < plan->count; i++)
        for (uint32_t part = 0; part < plan->items[i].source_count; part++)
            if (matches(rule, &plan->items[i].sources[part]))
                return PEN_OK;
    return pen_fail(err, PEN_ERR_ARGUMENT, "the pattern \"%s\" matches no tensor's whole name, such as %s",
                    rule->pattern, plan->items[plan->count - 1].sources[0].name);
}

pen_status pen_format_policy_check(const pen_format_policy *policy, const pen_plan *plan, pen_error *err) {
    for (size_t i = 0; i < policy->precision->rule_count; i++)
        PEN_TRY(check_rule(plan, &policy->precision->rules[i], err));
    return PEN_OK;
}

// What llama.cpp's mixes Q4_K_M, Q5_K_M and Q6_K give a tensor. Q6_K goes to the output layer, and to the values and
// the down projection of the first and last eighths of the layers and of every third layer between.
static pen_format format_in_mix(const pen_format_policy *policy, const pen_planned *planned, const pen_source *source) {
    const pen_config *config = pen_checkpoint_config(policy->checkpoint);
    const char *number = source->name + strcspn(source->name, "0123456789");
    uint32_t layer = strtoul(number, NULL, 10), eighth = config->layers / 8;
    bool is_fine_layer = layer < eighth || layer >= 7 * config->layers / 8 || (layer - eighth) % 3 == 2;
    bool is_fine = planned->kind == PEN_AS_TABLE ? config->tied_embeddings
                   : !*number                    ? true
                              : is_fine_layer && (strstr(number, "v_proj") || strstr(number, "down_proj"));
    pen_format format = is_fine ? PEN_Q6_K : policy->usual;
    if (planned->inputs.count % pen_block_values(format) == 0)
        return format;
    return format == PEN_Q4_K ? PEN_Q5_0 : format == PEN_Q5_K ? PEN_Q5_1 : PEN_Q8_0;
}

static pen_format format_in_file(const pen_format_policy *policy, const pen_planned *planned,
                                 const pen_source *source) {
    if (pen_checkpoint_is_blank(policy->checkpoint))
        return source->delicate ? PEN_BF16 : format_in_mix(policy, planned, source);
    return source->quantization && pen_planned_has_files_columns(planned) ? source->quantization : PEN_BF16;
}

pen_format pen_format_choose(const pen_format_policy *policy, const pen_planned *planned, const pen_source *source) {
    bool is_table = planned->kind == PEN_AS_TABLE;
    pen_format format = policy->keeps_blocks           ? format_in_file(policy, planned, source)
                        : is_table || source->delicate ? PEN_BF16
                                                       : policy->usual;
    for (size_t i = 0; !is_table && i < policy->precision->rule_count; i++)
        if (matches(&policy->precision->rules[i], source))
            format = policy->precision->rules[i].format;
    bool has_whole_blocks = planned->inputs.head_dim || planned->inputs.count % PEN_TILE == 0;
    return pen_is_quantized(format) && !has_whole_blocks ? PEN_BF16 : format;
}
