// Running tokens through a model.
#include <math.h>

#include "model/pass.h"

// The most tokens in one pass. Each pass reads all the weights once, so only a long one keeps the matrix units busy. A
// pass that gives every token's logits is kept short for their size.
enum { PREFILL_ROWS = 2048, SCORED_ROWS = 128 };

static uint32_t most_rows(const pen_model *model, pen_pass_kind kind) {
    uint32_t for_experts = PEN_MAX_EXPERT_CHOICES / PEN_MAX(model->config.experts.chosen, 1) / PEN_TILE * PEN_TILE;
    return kind == PEN_PASS_ALL_LOGITS ? SCORED_ROWS : PEN_MIN(PREFILL_ROWS, for_experts);
}

static pen_status check_tokens(const pen_model *model, const uint32_t *tokens, size_t count, pen_error *err) {
    const pen_model_info *info = &model->info;
    if (!count)
        return pen_fail(err, PEN_ERR_ARGUMENT, "there are no tokens to run");
    if (count > info->context - info->position)
        return pen_fail(err, PEN_ERR_RANGE, "%zu tokens do not fit the context of %u", info->position + count,
                        info->context);
    for (size_t i = 0; i < count; i++)
        if (tokens[i] >= info->vocabulary)
            return pen_fail(err, PEN_ERR_RANGE, "token %u is not in the model's vocabulary of %u", tokens[i],
                            info->vocabulary);
    return PEN_OK;
}

// The table grows with the text, so that a long context costs nothing until it is used.
static pen_status extend_angles(pen_model *model, uint32_t rows, pen_error *err) {
    float row[PEN_MAX_HEAD_DIM];
    size_t width = pen_head_width(&model->config);
    pen_rope_table table = {model->config.rope_frequencies, model->config.rotary_dim, width,
                            model->config.rope_magnitude};
    for (; model->angles && model->angle_rows < rows; model->angle_rows++) {
        pen_rope_angles(&table, model->angle_rows, row);
        pen_matrix matrix = {row, PEN_FP32, 1, width, (ptrdiff_t)width, 1};
        PEN_TRY(pen_tensor_write_at(model->angles, model->angle_rows, 0, &matrix, err));
    }
    return PEN_OK;
}

static pen_status check_sampler(const pen_model *model, pen_sampler *sampler, pen_error *err) {
    if (!(sampler->temperature >= 0 && isfinite(sampler->temperature) && sampler->top_p >= 0 && sampler->top_p <= 1))
        return pen_fail(err, PEN_ERR_ARGUMENT, "the temperature, %g, must be 0 or more, and top-p, %g, from 0 to 1",
                        sampler->temperature, sampler->top_p);
    if (!(sampler->min_p >= 0 && sampler->min_p <= 1))
        return pen_fail(err, PEN_ERR_ARGUMENT, "min-p is %g; it must be from 0 to 1", sampler->min_p);
    if (sampler->repetition_penalty == 0)
        sampler->repetition_penalty = 1;
    if (!isnormal(sampler->repetition_penalty) || sampler->repetition_penalty < 0)
        return pen_fail(err, PEN_ERR_ARGUMENT, "the repetition penalty is %g; it must be finite and positive",
                        sampler->repetition_penalty);
    if (sampler->temperature > 0 && model->config.unsupported_filter)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "the model's settings have %s for sampling, which is not supported",
                        model->config.unsupported_filter);
    if (sampler->top_k >= model->info.vocabulary || sampler->temperature == 0)
        sampler->top_k = 0;
    if (sampler->top_k > PEN_MAX_SAMPLING_TOP_K)
        return pen_fail(err, PEN_ERR_RANGE, "top-k is %u; it must be at most %d, or 0 for no limit", sampler->top_k,
                        PEN_MAX_SAMPLING_TOP_K);
    return PEN_OK;
}

pen_sampler pen_model_default_sampler(const pen_model *model) {
    const pen_config *config = &model->config;
    return (pen_sampler){config->temperature, config->top_k, config->top_p, .min_p = config->min_p,
                         .repetition_penalty = config->repetition_penalty};
}

// Runs the tokens from `done` on, as many as one pass takes. The position moves only when all passes have succeeded.
static pen_status run_pass(pen_model *model, pen_pass_kind kind, const uint32_t *tokens, size_t done, size_t count,
                           pen_sampler sampler, pen_pass **ran, pen_error *err) {
    uint32_t rows = PEN_MIN(count - done, most_rows(model, kind)), position = model->info.position + done;
    pen_pass **pass = rows == 1 && kind == PEN_PASS_NEXT_TOKEN ? &model->decode : &model->prefill;
    if (!*pass || (*pass)->rows != rows || (*pass)->kind != kind) {
        pen_pass_free(*pass);
        *pass = NULL;
        PEN_TRY(pen_pass_record(model, kind, rows, pass, err));
    }
    *ran = *pass;
    model->has_logits = false;
    PEN_TRY(extend_angles(model, position + rows, err));
    return pen_pass_run(*pass, tokens + done, position, sampler, err);
}

// A KV cache can simply be written again from the old position. A recurrent state must be built again.
static pen_status settle_position(pen_model *model, size_t count, pen_status status) {
    if (status == PEN_OK)
        model->info.position += count;
    else
        model->state_is_ahead = model->arch->recurrent;
    return status;
}

// After a rewind or a failure, builds a recurrent state again from the tokens that were kept.
static pen_status restore_state(pen_model *model, pen_error *err) {
    if (!model->state_is_ahead)
        return PEN_OK;
    uint32_t kept = model->info.position;
    model->state_is_ahead = false;
    model->info.position = 0;
    pen_pass *pass;
    pen_status status = PEN_OK;
    for (size_t done = 0; status == PEN_OK && done < kept;) {
        status = run_pass(model, PEN_PASS_CACHE_ONLY, model->history.tokens, done, kept, (pen_sampler){0}, &pass, err);
        done += status == PEN_OK ? pass->rows : 0;
    }
    model->info.position = kept;
    return status;
}

static pen_status feed_passes(pen_model *model, const uint32_t *tokens, size_t count, pen_sampler sampler,
                              uint32_t *next, pen_error *err) {
    PEN_TRY(restore_state(model, err));
    uint32_t end = model->info.position + count;
    pen_history_put(&model->history, model->info.position, tokens, count);
    if (sampler.repetition_penalty != 1)
        PEN_TRY(pen_history_send(&model->history, end - PEN_MIN(end, model->config.penalty_window), end, err));
    pen_pass *pass;
    for (size_t done = 0; done < count; done += pass->rows) {
        bool is_last = count - done <= most_rows(model, PEN_PASS_NEXT_TOKEN);
        PEN_TRY(run_pass(model, is_last ? PEN_PASS_NEXT_TOKEN : PEN_PASS_CACHE_ONLY, tokens, done, count, sampler,
                         &pass, err));
    }
    PEN_TRY(pen_tensor_read(model->next, &(pen_matrix){next, PEN_UINT32, 1, 1, 1, 1}, err));
    model->has_logits = true;
    return PEN_OK;
}

pen_status pen_model_feed(pen_model *model, const uint32_t *tokens, size_t count, const pen_sampler *sampler,
                          uint32_t *next, pen_error *err) {
    pen_sampler chosen = sampler ? *sampler : (pen_sampler){0};
    PEN_TRY(check_sampler(model, &chosen, err));
    PEN_TRY(check_tokens(model, tokens, count, err));
    return settle_position(model, count, feed_passes(model, tokens, count, chosen, next, err));
}

static pen_status read_logits(const pen_tensor *tensor, size_t rows, size_t cols, float *logits, pen_error *err) {
    return pen_tensor_read(tensor, &(pen_matrix){logits, PEN_FP32, rows, cols, (ptrdiff_t)cols, 1}, err);
}

pen_status pen_model_logits(const pen_model *model, float *logits, pen_error *err) {
    if (!model->has_logits)
        return pen_fail(err, PEN_ERR_ARGUMENT, "there are no logits until pen_model_feed has succeeded");
    return read_logits(model->logits, 1, model->info.vocabulary, logits, err);
}

static pen_status score_into(pen_model *model, const uint32_t *tokens, size_t count, pen_logits_sink *sink,
                             void *context, float *logits, pen_error *err) {
    PEN_TRY(restore_state(model, err));
    pen_history_put(&model->history, model->info.position, tokens, count);
    pen_pass *pass;
    for (size_t done = 0; done < count; done += pass->rows) {
        PEN_TRY(run_pass(model, PEN_PASS_ALL_LOGITS, tokens, done, count, (pen_sampler){0}, &pass, err));
        float *rows = sink ? logits : (float *)context + done * model->info.vocabulary;
        PEN_TRY(read_logits(pass->logits, pass->rows, model->info.vocabulary, rows, err));
        if (sink)
            PEN_TRY(sink(context, done, pass->rows, rows, err));
    }
    return PEN_OK;
}

pen_status pen_model_score(pen_model *model, const uint32_t *tokens, size_t count, pen_logits_sink *sink, void *context,
                           pen_error *err) {
    PEN_TRY(check_tokens(model, tokens, count, err));
    float *logits =
        sink ? reallocarray(NULL, PEN_MIN(count, SCORED_ROWS) * model->info.vocabulary, sizeof *logits) : NULL;
    if (sink && !logits)
        return pen_fail_no_memory(err);
    pen_status status = score_into(model, tokens, count, sink, context, logits, err);
    free(logits);
    return settle_position(model, count, status);
}

void pen_model_rewind(pen_model *model, uint32_t position) {
    if (position >= model->info.position)
        return;
    model->info.position = position;
    model->state_is_ahead = model->arch->recurrent;
}
