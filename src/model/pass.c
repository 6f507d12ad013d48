#include "model/pass.h"

static const pen_matmul_options by_weights = {.fidelity = PEN_FIDELITY_WEIGHTS};

void pen_pass_add_result(pen_pass *pass, pen_tensor_spec spec) {
    if (pass->status == PEN_OK)
        pass->status = pen_tensor_list_add(&pass->results, pass->model->device, spec, &pass->newest, pass->err);
}

pen_tensor *pen_pass_add(pen_pass *pass, const pen_tensor *a, const pen_tensor *b) {
    return PEN_RESULT(pass, pen_add, a, b);
}

pen_tensor *pen_pass_scale(pen_pass *pass, pen_tensor *in, float factor) {
    return factor == 1 ? in : PEN_RESULT(pass, pen_scale, in, factor, 0);
}

pen_tensor *pen_pass_columns(pen_pass *pass, const pen_tensor *in, uint32_t first, uint32_t count) {
    return PEN_RESULT(pass, pen_slice, in, -1, first, first + count, 1);
}

pen_tensor *pen_pass_embed(pen_pass *pass, const pen_tensor *table) {
    if (pen_block_values(pen_tensor_describe(table)->format))
        return PEN_RESULT(pass, pen_take_columns, table, pass->tokens);
    return PEN_RESULT(pass, pen_embedding, table, pass->tokens);
}

static pen_tensor *take_rows(pen_pass *pass, const pen_tensor *table, pen_number first, uint32_t count) {
    pen_tensor_spec rows = {PEN_SHAPE(count, pen_tensor_describe(table)->shape[1]), .infer = PEN_INFER_FORMAT};
    return PEN_RESULT_AS(pass, rows, pen_take_rows, table, first);
}

pen_tensor *pen_pass_at_positions(pen_pass *pass, const pen_tensor *table) {
    return table ? take_rows(pass, table, PEN_POSITION, pass->rows) : NULL;
}

pen_tensor *pen_pass_linear_as(pen_pass *pass, const pen_tensor *in, pen_linear linear, pen_format format) {
    pen_tensor_spec spec = {.format = format, .infer = PEN_INFER_SHAPE};
    pen_tensor *product = PEN_RESULT_AS(pass, spec, pen_matmul, in, linear.weight, &by_weights);
    return linear.bias ? pen_pass_add(pass, product, linear.bias) : product;
}

pen_tensor *pen_pass_linear(pen_pass *pass, const pen_tensor *in, pen_linear linear) {
    return pen_pass_linear_as(pass, in, linear, PEN_BF16);
}

pen_products pen_pass_joined(pen_pass *pass, const pen_tensor *in, const pen_joined *joined) {
    pen_products products = {0};
    for (size_t i = 0; i < PEN_MAX_PARTS && joined->pieces[i].weight; i++)
        products.pieces[i] = pen_pass_linear(pass, in, joined->pieces[i]);
    return products;
}

pen_tensor *pen_pass_part(pen_pass *pass, const pen_products *products, uint32_t first, uint32_t count) {
    pen_tensor *const *piece = products->pieces;
    for (; pass->status == PEN_OK && first >= pen_tensor_describe(*piece)->shape[1]; piece++)
        first -= pen_tensor_describe(*piece)->shape[1];
    return pen_pass_columns(pass, *piece, first, count);
}

// A draw goes by the position that it fills, however the tokens before were fed.
static void sample(pen_pass *pass, const pen_model *model) {
    pen_sampling sampling = {.temperature = {0, PEN_VARIABLE(PEN_PASS_TEMPERATURE)},
                             .top_k = {0, PEN_VARIABLE(PEN_PASS_TOP_K)},
                             .top_p = {0, PEN_VARIABLE(PEN_PASS_TOP_P)},
                             .seed = {0, PEN_VARIABLE(PEN_PASS_SEED)},
                             .draw = {pass->rows, PEN_VARIABLE(PEN_PASS_POSITION)},
                             .min_p = {0, PEN_VARIABLE(PEN_PASS_MIN_P)},
                             .repetition_penalty = {0, PEN_VARIABLE(PEN_PASS_PENALTY)},
                             .seen = model->history.seen};
    PEN_DO(pass, pen_sample, model->next, model->logits, &sampling);
}

static pen_status record(pen_pass *pass, const pen_model *model, pen_error *err) {
    pen_tensor_spec tokens = {PEN_SHAPE(pass->rows), PEN_UINT32};
    pen_tensor_spec logits = {PEN_SHAPE(pass->rows, model->config.vocabulary), PEN_FP32};
    PEN_TRY(pen_program_create(model->device, &pass->program, err));
    PEN_TRY(pen_tensor_create(model->device, &tokens, &pass->tokens, err));
    if (pass->kind == PEN_PASS_ALL_LOGITS)
        PEN_TRY(pen_tensor_create(model->device, &logits, &pass->logits, err));
    pen_tensor *x = model->arch->layers(pass, model);
    if (pass->status != PEN_OK || pass->kind == PEN_PASS_CACHE_ONLY)
        return pass->status;
    if (pass->kind == PEN_PASS_NEXT_TOKEN && pass->rows > 1)
        x = take_rows(pass, x, (pen_number){pass->rows - 1}, 1);
    x = model->arch->normalize(pass, x, model->final_norm);
    pen_tensor *out = pass->logits ? pass->logits : model->logits;
    if (model->config.logit_scale == 1) {
        PEN_DO(pass, pen_matmul, out, x, model->head.weight, &by_weights);
    } else {
        x = pen_pass_linear_as(pass, x, model->head, PEN_FP32);
        PEN_DO(pass, pen_scale, out, x, model->config.logit_scale, 0);
    }
    if (pass->kind == PEN_PASS_NEXT_TOKEN)
        sample(pass, model);
    return pass->status;
}

pen_status pen_pass_record(pen_model *model, pen_pass_kind kind, uint32_t rows, pen_pass **pass, pen_error *err) {
    pen_pass *made = malloc(sizeof *made);
    if (!made)
        return pen_fail_no_memory(err);
    *made = (pen_pass){.model = model, .kind = kind, .rows = rows, .err = err};
    pen_status status = record(made, model, err);
    pen_tensor_list_free(&made->results);
    if (status == PEN_OK) // now, so that a lack of memory shows when the model is opened
        status = pen_program_compile(made->program, err);
    if (status == PEN_OK)
        *pass = made;
    else
        pen_pass_free(made);
    return status;
}

pen_status pen_pass_run(pen_pass *pass, const uint32_t *tokens, uint32_t position, pen_sampler sampler,
                        pen_error *err) {
    pen_matrix ids = {(void *)tokens, PEN_UINT32, 1, pass->rows, pass->rows, 1};
    PEN_TRY(pen_tensor_write(pass->tokens, &ids, err));
    uint32_t variables[PEN_PASS_VARIABLES] = {[PEN_PASS_POSITION] = position,
                                              [PEN_PASS_TEMPERATURE] = pen_f32_bits(sampler.temperature),
                                              [PEN_PASS_TOP_K] = sampler.top_k,
                                              [PEN_PASS_TOP_P] = pen_f32_bits(sampler.top_p),
                                              [PEN_PASS_SEED] = sampler.seed,
                                              [PEN_PASS_MIN_P] = pen_f32_bits(sampler.min_p),
                                              [PEN_PASS_PENALTY] = pen_f32_bits(sampler.repetition_penalty)};
    return pen_program_run(pass->program, variables, PEN_PASS_VARIABLES, err);
}

void pen_pass_free(pen_pass *pass) {
    if (!pass)
        return;
    pen_program_free(pass->program);
    pen_tensor_free(pass->tokens);
    pen_tensor_free(pass->logits);
    free(pass);
}
