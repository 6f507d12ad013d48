#include "model/pass.h"

static pen_tensor *create(pen_pass *pass, pen_tensor_spec spec) {
    pen_tensor *tensor = NULL;
    if (pass->status == PEN_OK)
        pass->status = pen_tensor_list_add(&pass->tensors, pass->model->device, spec, &tensor, pass->err);
    return tensor;
}

// A single row goes to L1 while there is room, where it does not queue behind the weights.
static pen_tensor *create_rows(pen_pass *pass, uint32_t cols, pen_format format) {
    pen_tensor_spec spec = {PEN_SHAPE(pass->rows, cols), format, .memory = PEN_IN_L1};
    pen_tensor *tensor;
    if (pass->rows == 1 && pen_tensor_list_add(&pass->tensors, pass->model->device, spec, &tensor, NULL) == PEN_OK)
        return tensor;
    spec.memory = PEN_IN_DRAM;
    return create(pass, spec);
}

pen_tensor *pen_pass_tensor(pen_pass *pass, uint32_t cols) {
    return create_rows(pass, cols, PEN_BF16);
}

pen_tensor *pen_pass_fp32_tensor(pen_pass *pass, uint32_t cols) {
    return create_rows(pass, cols, PEN_FP32);
}

pen_tensor *pen_pass_columns(pen_pass *pass, pen_tensor *tensor, uint32_t first, uint32_t count) {
    pen_tensor *view = NULL;
    if (pass->status == PEN_OK)
        pass->status = PEN_ARRAY_GROW(&pass->tensors) ? pen_tensor_columns(tensor, first, count, &view, pass->err)
                                                      : pen_fail_no_memory(pass->err);
    if (view)
        pass->tensors.items[pass->tensors.count++] = view;
    return view;
}

static void multiply(pen_pass *pass, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                     const pen_tensor *addend, pen_function activation) {
    PEN_DO(pass, pen_matmul, out, in, weight,
           (&(pen_matmul_options){.addend = addend, .fidelity = PEN_FIDELITY_WEIGHTS, .activation = activation}));
}

void pen_pass_linear(pen_pass *pass, pen_tensor *out, const pen_tensor *in, pen_linear linear) {
    multiply(pass, out, in, linear.weight, linear.bias, PEN_IDENTITY);
}

void pen_pass_activate(pen_pass *pass, pen_tensor *out, const pen_tensor *in, pen_linear linear,
                       pen_function function) {
    multiply(pass, out, in, linear.weight, linear.bias, function);
}

void pen_pass_add_linear(pen_pass *pass, pen_tensor *sum, const pen_tensor *in, pen_linear linear) {
    multiply(pass, sum, in, linear.weight, sum, PEN_IDENTITY);
    if (linear.bias)
        PEN_DO(pass, pen_add, sum, sum, linear.bias);
}

static void record(pen_pass *pass) {
    const pen_model *model = pass->model;
    pass->tokens = create(pass, (pen_tensor_spec){PEN_SHAPE(pass->rows), PEN_UINT32});
    pen_tensor *hidden = model->arch->layers(pass, model);
    if (pass->kind == PEN_PASS_ALL_LOGITS) {
        pass->logits = create(pass, (pen_tensor_spec){PEN_SHAPE(pass->rows, model->config.vocabulary), PEN_FP32});
        model->arch->head(pass, model, pass->logits, hidden);
    } else if (pass->kind == PEN_PASS_NEXT_TOKEN) {
        if (pass->rows > 1) {
            pen_tensor *last = create(pass, (pen_tensor_spec){PEN_SHAPE(model->config.hidden), PEN_BF16});
            PEN_DO(pass, pen_take_rows, last, hidden, (pen_number){pass->rows - 1});
            hidden = last;
        }
        model->arch->head(pass, model, model->logits, hidden);
        // A draw goes by the position that it fills, however the tokens before were fed.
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
}

pen_status pen_pass_record(pen_model *model, pen_pass_kind kind, uint32_t rows, pen_pass **pass, pen_error *err) {
    pen_pass *made = malloc(sizeof *made);
    if (!made)
        return pen_fail_no_memory(err);
    *made = (pen_pass){.model = model, .kind = kind, .rows = rows, .err = err};
    made->status = pen_program_create(model->device, &made->program, err);
    record(made);
    made->err = NULL;
    pen_status status = made->status;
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
    pen_tensor_list_free(&pass->tensors);
    free(pass);
}
