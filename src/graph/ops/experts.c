// The nodes of penrose/ops/experts.h. One token's products are matvec nodes with a slot for each choice. For more
// tokens, the choices are sorted by expert, so that each matrix is read once.
#include "ops/experts.h"

#include "graph/ops/composite.h"
#include "ops/op.h"
#include "ops/quantized.h"
#include "ops/strided.h"
#include "penrose/ops.h"

pen_status pen_emit_group_by_expert(pen_steps *steps, const pen_node *node, pen_error *err) {
    pen_groups groups = {node->out[0], node->out[1], node->out[2]};
    return pen_lower_group_by_expert(steps, &groups, node->in[0], node->choices_per_source, err);
}

pen_status pen_emit_grouped_matmul(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_grouped_matmul(steps, node->out[0], node->in[0], node->in[1], node->in[2], node->in[3], err);
}

enum { MOST_SINGLE_TOKENS = 32 };

// An op that is being recorded.
typedef struct {
    pen_composite composite;
    const pen_tensor *chosen;
    size_t tokens, k;
    pen_format format; // of the values between its nodes
    bool widens;       // all its weights are quantized
    size_t token;      // whose matvec nodes are being recorded
    pen_groups groups;
    const pen_tensor *picked; // if not NULL, each choice is a group of its own, and these are the groups' experts
} mixture;

// Checks

static pen_status check_weights(const char *op, const pen_tensor *weights, pen_error *err) {
    if (!pen_tensor_is_quantized(weights)) {
        PEN_TRY(pen_check_operand(op, weights, err));
        PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, weights));
    }
    if (weights->spec.rank != 3 || pen_tensor_is_empty(weights) || !pen_matvec_is_weights(weights) ||
        weights->spec.format == PEN_FP32)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "%s: weights are [experts, depth, width] in columns of tiles, and not fp32; these are %s %s",
                        op, pen_format_name(weights->spec.format), PEN_SHAPE_OF(weights));
    if (weights->tiles.batches > PEN_MAX_EXPERTS || weights->tiles.rows > PEN_MAX_EXPERT_DEPTH)
        return pen_fail(err, PEN_ERR_RANGE, "%s: there may be %d experts of a depth of %d, and the weights are %s", op,
                        PEN_MAX_EXPERTS, PEN_MAX_EXPERT_DEPTH, PEN_SHAPE_OF(weights));
    return PEN_OK;
}

static pen_status begin(const char *op, mixture *mix, const pen_tensor *out, const pen_tensor *in, pen_error *err) {
    const pen_tensor *chosen = mix->chosen;
    PEN_TRY(pen_check_operand(op, in, err));
    PEN_TRY(pen_check_operand(op, chosen, err));
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, in));
    if (!pen_is_index_format(chosen->spec.format) || pen_tensor_is_empty(chosen) || in->spec.rank != 2 ||
        chosen->spec.rank != 2 || !pen_op_same_from(in, chosen, PEN_ROWS))
        return pen_fail(
            err, PEN_ERR_ARGUMENT,
            "%s: the input is a matrix, and each row chooses int32 or uint32 experts; here %s chooses %s %s", op,
            PEN_SHAPE_OF(in), pen_format_name(chosen->spec.format), PEN_SHAPE_OF(chosen));
    mix->tokens = chosen->tiles.rows;
    mix->k = chosen->tiles.cols;
    if (mix->tokens * mix->k > PEN_MAX_EXPERT_CHOICES)
        return pen_fail(err, PEN_ERR_RANGE, "%s: %s choices are more than %d", op, PEN_SHAPE_OF(chosen),
                        PEN_MAX_EXPERT_CHOICES);
    mix->format = pen_result_format(out->spec.infer & PEN_INFER_FORMAT ? in : out);
    return PEN_OK;
}

// Values

static pen_status add_matrix(mixture *mix, size_t rows, size_t cols, pen_tensor **value, pen_error *err) {
    return pen_composite_value(&mix->composite, (pen_tensor_spec){PEN_SHAPE(rows, cols), mix->format}, value, err);
}

static pen_status reshape(mixture *mix, const pen_tensor **tensor, pen_tensor_spec shape, pen_error *err) {
    return pen_composite_view(&mix->composite, tensor, NULL, &shape, err);
}

// Replaces `*tensor`, the first operand, by the function's result.
static pen_status apply(mixture *mix, const pen_tensor **tensor, pen_format format, pen_function function,
                        const pen_tensor *second, pen_error *err) {
    pen_tensor *result;
    pen_operand operands[] = {{*tensor}, {second}};
    PEN_TRY(pen_composite_value(&mix->composite, (pen_tensor_spec){.format = format, .infer = PEN_INFER_SHAPE}, &result,
                                err));
    *tensor = result;
    return pen_elementwise(mix->composite.program, result, function, operands, pen_function_arity(function), err);
}

// Replaces `*table` by some of its rows.
static pen_status pick_rows(mixture *mix, const pen_tensor **table, const pen_tensor *rows, pen_error *err) {
    pen_tensor *picked;
    const pen_tensor *from = *table;
    PEN_TRY(pen_composite_result(&mix->composite, &picked, err));
    *table = picked;
    return pen_index_select(mix->composite.program, picked, from, 0, rows, err);
}

static pen_status deliver(mixture *mix, pen_tensor *out, const pen_tensor *result, size_t cols, pen_error *err) {
    return pen_reshape(mix->composite.program, out, result, (int64_t[]){(int64_t)mix->tokens, (int64_t)cols}, 2, err);
}

// Token by token

// Groups need quantized weights widened, which moves several times their bytes. So a few tokens go one by one too.
static bool suits_slots(const mixture *mix, const pen_tensor *weights, size_t left_length) {
    bool are_few = mix->tokens == 1 || (pen_tensor_is_quantized(weights) && mix->tokens <= MOST_SINGLE_TOKENS &&
                                        mix->tokens * mix->k <= (size_t)2 * weights->tiles.batches);
    return are_few && !pen_needs_table(weights) && mix->k <= UINT8_MAX && weights->tiles.rows % PEN_TILE == 0 &&
           weights->tiles.cols % PEN_TILE == 0 && left_length <= PEN_MATVEC_LONGEST_LEFT;
}

// Replaces `*rows` by the current token's, as a plain row.
static pen_status take_token(mixture *mix, const pen_tensor **rows, pen_error *err) {
    size_t cols = (*rows)->tiles.cols;
    if (mix->tokens == 1 && pen_op_height(*rows) == 1)
        return PEN_OK;
    pen_strided row = {PEN_SHAPE(1, cols), .strides = {cols, 1}, .offset = mix->token * cols};
    return pen_composite_view(&mix->composite, rows, &row, NULL, err);
}

// Replaces `*rows` by the results of all the tokens.
static pen_status join_tokens(mixture *mix, const pen_tensor **rows, const pen_tensor *const *results, pen_error *err) {
    *rows = results[0];
    if (mix->tokens == 1)
        return PEN_OK;
    pen_tensor *joined;
    PEN_TRY(pen_composite_result(&mix->composite, &joined, err));
    *rows = joined;
    return pen_concatenate(mix->composite.program, joined, results, mix->tokens, 0, err);
}

// Replaces `*row` by its products with the chosen matrices.
static pen_status multiply_token(mixture *mix, const pen_tensor **row, const pen_tensor *weights, bool adds_up,
                                 pen_error *err) {
    pen_matvec_slots slots = {mix->k, (*row)->tiles.cols != weights->tiles.rows, !adds_up};
    pen_node node = {PEN_NODE_matvec,
                     .in = {[PEN_MATVEC_LEFT_INPUT] = *row,
                            [PEN_MATVEC_INDICES_INPUT] = mix->chosen,
                            [PEN_MATVEC_FIRST_OPERAND] = weights},
                     .matvec = {.fidelity = PEN_FIDELITY_WEIGHTS, .index_number = mix->token * mix->k, .slots = slots}};
    pen_expression_operand(&node.matvec.expression, 0, PEN_FP32);
    PEN_TRY(add_matrix(mix, 1, (adds_up ? 1 : mix->k) * weights->tiles.cols, node.out, err));
    *row = node.out[0];
    return pen_program_append(mix->composite.program, &node, err);
}

// The shares scale the hidden values, so that the last product is one sum.
static pen_status mix_token(mixture *mix, const pen_tensor **x, const pen_experts *experts, const pen_tensor *shares,
                            pen_error *err) {
    size_t width = experts->gate->tiles.cols;
    PEN_TRY(take_token(mix, x, err));
    const pen_tensor *up = *x;
    pen_strided repeated = {PEN_SHAPE(mix->k, width), .strides = {1, 0}, .offset = mix->token * mix->k};
    PEN_TRY(
        pen_composite_view(&mix->composite, &shares, &repeated, &(pen_tensor_spec){PEN_SHAPE(1, mix->k * width)}, err));
    PEN_TRY(multiply_token(mix, x, experts->gate, false, err));
    PEN_TRY(multiply_token(mix, &up, experts->up, false, err));
    PEN_TRY(apply(mix, x, PEN_FP32, experts->activation, NULL, err));
    PEN_TRY(apply(mix, x, PEN_FP32, PEN_MULTIPLY, up, err));
    PEN_TRY(apply(mix, x, mix->format, PEN_MULTIPLY, shares, err));
    return multiply_token(mix, x, experts->down, true, err);
}

// Many tokens

static pen_status add_words(mixture *mix, size_t count, pen_tensor **vector, pen_error *err) {
    return pen_composite_value(&mix->composite, (pen_tensor_spec){PEN_SHAPE(count), PEN_UINT32}, vector, err);
}

// Makes the groups, and replaces `*rows`, which are one for each token or for each choice, by the sorted rows.
static pen_status sort_rows(mixture *mix, const pen_tensor **rows, const pen_tensor *weights, pen_error *err) {
    size_t choices = mix->tokens * mix->k, experts = weights->tiles.batches;
    pen_groups *groups = &mix->groups;
    const pen_tensor *chosen = mix->chosen;
    PEN_TRY(reshape(mix, &chosen, (pen_tensor_spec){PEN_SHAPE(choices), .order = PEN_STORE_ROWS}, err));
    if (mix->widens && choices < experts) { // so that only the chosen matrices are widened
        pen_tensor *numbers;
        PEN_TRY(add_words(mix, choices, &numbers, err));
        PEN_TRY(pen_arange(mix->composite.program, numbers, 0, (double)choices, 1, err));
        mix->picked = chosen;
        chosen = numbers;
        experts = choices;
    }
    size_t blocks = (choices + PEN_MIN(experts, choices) * (PEN_TILE - 1)) / PEN_TILE;
    PEN_TRY(add_words(mix, choices, &groups->places, err));
    PEN_TRY(add_words(mix, blocks * PEN_TILE, &groups->sources, err));
    PEN_TRY(add_words(mix, experts + 1, &groups->starts, err));
    pen_node node = {PEN_NODE_group_by_expert, .out = {groups->places, groups->sources, groups->starts}, .in = {chosen},
                     .choices_per_source = choices / (*rows)->tiles.rows};
    PEN_TRY(pen_program_append(mix->composite.program, &node, err));
    return pick_rows(mix, rows, groups->sources, err);
}

static pen_status multiply_groups(mixture *mix, const pen_tensor **rows, const pen_tensor *weights, pen_error *err) {
    pen_node node = {PEN_NODE_grouped_matmul, .in = {*rows, weights, mix->groups.starts, mix->picked}};
    PEN_TRY(add_matrix(mix, (*rows)->tiles.rows, weights->tiles.cols, node.out, err));
    *rows = node.out[0];
    return pen_program_append(mix->composite.program, &node, err);
}

// Replaces the sorted rows by each token's sum of them, times their shares.
static pen_status sum_choices(mixture *mix, const pen_tensor **rows, const pen_tensor *shares, pen_error *err) {
    size_t tokens = mix->tokens, k = mix->k, width = (*rows)->tiles.cols;
    const pen_tensor *places = mix->groups.places, *sum = NULL;
    PEN_TRY(pen_composite_view(&mix->composite, &places, &(pen_strided){PEN_SHAPE(k, tokens), .strides = {1, k}}, NULL,
                               err));
    PEN_TRY(pick_rows(mix, rows, places, err));
    PEN_TRY(pen_composite_view(&mix->composite, &shares, &(pen_strided){PEN_SHAPE(k, tokens, 1), .strides = {1, k}},
                               NULL, err));
    PEN_TRY(apply(mix, rows, mix->format, PEN_MULTIPLY, shares, err));
    for (size_t i = 0; i < k; i++) {
        const pen_tensor *term = *rows;
        pen_strided choice = {PEN_SHAPE(tokens, width), .strides = {width, 1}, .offset = i * tokens * width};
        PEN_TRY(pen_composite_view(&mix->composite, &term, &choice, NULL, err));
        if (sum)
            PEN_TRY(apply(mix, &term, i + 1 < k ? PEN_FP32 : mix->format, PEN_ADD, sum, err));
        sum = term;
    }
    *rows = sum;
    return PEN_OK;
}

static pen_status mix_groups(mixture *mix, const pen_tensor **x, const pen_experts *experts, const pen_tensor *shares,
                             pen_error *err) {
    PEN_TRY(sort_rows(mix, x, experts->gate, err));
    const pen_tensor *up = *x;
    PEN_TRY(multiply_groups(mix, x, experts->gate, err));
    PEN_TRY(multiply_groups(mix, &up, experts->up, err));
    PEN_TRY(apply(mix, x, PEN_FP32, experts->activation, NULL, err));
    PEN_TRY(apply(mix, x, mix->format, PEN_MULTIPLY, up, err));
    PEN_TRY(multiply_groups(mix, x, experts->down, err));
    return sum_choices(mix, x, shares, err);
}

// The ops

static pen_status add_matmul(mixture *mix, pen_tensor *out, const pen_tensor *in, const pen_tensor *weights,
                             pen_error *err) {
    const char *op = "expert_matmul";
    PEN_TRY(begin(op, mix, out, in, err));
    PEN_TRY(check_weights(op, weights, err));
    mix->widens = pen_tensor_is_quantized(weights);
    size_t depth = weights->tiles.rows, cols = mix->k * weights->tiles.cols;
    if (in->tiles.cols != depth && in->tiles.cols != mix->k * depth)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a row of %s is neither one input for %s weights nor %zu", op,
                        PEN_SHAPE_OF(in), PEN_SHAPE_OF(weights), mix->k);
    PEN_TRY(pen_check_result_shape(op, out, &(pen_tensor_spec){PEN_SHAPE(mix->tokens, cols)}, err));
    if (suits_slots(mix, weights, in->tiles.cols)) {
        const pen_tensor *results[MOST_SINGLE_TOKENS];
        for (; mix->token < mix->tokens; mix->token++) {
            results[mix->token] = in;
            PEN_TRY(take_token(mix, &results[mix->token], err));
            PEN_TRY(multiply_token(mix, &results[mix->token], weights, false, err));
        }
        PEN_TRY(join_tokens(mix, &in, results, err));
    } else {
        PEN_TRY(reshape(mix, &in, (pen_tensor_spec){PEN_SHAPE(pen_spec_values(&in->spec) / depth, depth)}, err));
        PEN_TRY(sort_rows(mix, &in, weights, err));
        PEN_TRY(multiply_groups(mix, &in, weights, err));
        PEN_TRY(pick_rows(mix, &in, mix->groups.places, err));
    }
    return deliver(mix, out, in, cols, err);
}

pen_status pen_expert_matmul(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weights,
                             const pen_tensor *chosen, pen_error *err) {
    mixture mix = {pen_composite_begin(program), chosen};
    return pen_composite_end(&mix.composite, add_matmul(&mix, out, in, weights, err));
}

static pen_status check_experts(const char *op, const pen_experts *experts, const pen_tensor *in, pen_error *err) {
    const pen_tensor *gate = experts->gate, *up = experts->up, *down = experts->down;
    PEN_TRY(check_weights(op, gate, err));
    PEN_TRY(check_weights(op, up, err));
    PEN_TRY(check_weights(op, down, err));
    if (gate->tiles.rows != in->tiles.cols || !pen_op_same_shape(gate, up) || down->tiles.rows != gate->tiles.cols ||
        down->tiles.batches != gate->tiles.batches)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a %s input, %s gate, %s up and %s down do not fit together", op,
                        PEN_SHAPE_OF(in), PEN_SHAPE_OF(gate), PEN_SHAPE_OF(up), PEN_SHAPE_OF(down));
    if (pen_function_arity(experts->activation) != 1)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the activation must be a function of one operand", op);
    return PEN_OK;
}

static pen_status add_mlp(mixture *mix, pen_tensor *out, const pen_tensor *x, const pen_experts *experts,
                          const pen_tensor *shares, pen_error *err) {
    const char *op = "expert_mlp";
    PEN_TRY(begin(op, mix, out, x, err));
    PEN_TRY(check_experts(op, experts, x, err));
    PEN_TRY(pen_check_operand(op, shares, err));
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, shares));
    if (!pen_op_same_shape(shares, mix->chosen))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the shares are %s, and the choices %s", op, PEN_SHAPE_OF(shares),
                        PEN_SHAPE_OF(mix->chosen));
    mix->widens = pen_tensor_is_quantized(experts->gate) && pen_tensor_is_quantized(experts->up) &&
                  pen_tensor_is_quantized(experts->down);
    size_t cols = experts->down->tiles.cols;
    PEN_TRY(pen_check_result_shape(op, out, &(pen_tensor_spec){PEN_SHAPE(mix->tokens, cols)}, err));
    if (suits_slots(mix, experts->gate, x->tiles.cols) && suits_slots(mix, experts->up, x->tiles.cols) &&
        suits_slots(mix, experts->down, mix->k * experts->down->tiles.rows)) {
        const pen_tensor *results[MOST_SINGLE_TOKENS];
        for (; mix->token < mix->tokens; mix->token++) {
            results[mix->token] = x;
            PEN_TRY(mix_token(mix, &results[mix->token], experts, shares, err));
        }
        PEN_TRY(join_tokens(mix, &x, results, err));
    } else {
        PEN_TRY(mix_groups(mix, &x, experts, shares, err));
    }
    return deliver(mix, out, x, cols, err);
}

pen_status pen_expert_mlp(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_experts *experts,
                          const pen_tensor *chosen, const pen_tensor *shares, pen_error *err) {
    mixture mix = {pen_composite_begin(program), chosen};
    return pen_composite_end(&mix.composite, add_mlp(&mix, out, in, experts, shares, err));
}
