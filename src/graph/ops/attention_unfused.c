// Attention as two products and a softmax, all in fp32.
#include "graph/infer.h"
#include "graph/program.h"
#include "ops/op.h"
#include "penrose/ops.h"

typedef struct {
    pen_composite composite;
    const pen_attention_spec *spec;
    const pen_attention_shape *shape;
} builder;

// A tensor of [batches..., heads, rows, cols].
static pen_status by_head(builder *b, uint32_t rows, uint32_t cols, pen_tensor **value, pen_error *err) {
    pen_tensor_spec spec = pen_op_resized(b->spec->queries->spec, PEN_ROWS, rows);
    spec = (pen_tensor_spec){.rank = spec.rank, .format = PEN_FP32};
    uint32_t batch_rank = b->spec->heads ? spec.rank - 2 : PEN_MAX(spec.rank, 3) - 3;
    if (batch_rank + 3 > PEN_MAX_RANK)
        return pen_fail(err, PEN_ERR_RANGE, "attention: %s queries have too many dimensions to split their heads",
                        PEN_SHAPE_OF(b->spec->queries));
    memcpy(spec.shape, b->spec->queries->spec.shape, batch_rank * sizeof *spec.shape);
    memcpy(spec.shape + batch_rank, (size_t[]){b->shape->heads, rows, cols}, 3 * sizeof *spec.shape);
    spec.rank = batch_rank + 3;
    return pen_composite_value(&b->composite, spec, value, err);
}

// Gives each query head its own matrix of an operand that has `heads` heads; with `transposed`, the transpose of that.
static pen_status split_heads(builder *b, const pen_tensor *in, uint32_t heads, uint32_t width, bool transposed,
                              pen_tensor **split, pen_error *err) {
    size_t rows = in->tiles.rows, batch = (size_t)heads * rows * width;
    size_t head = b->spec->heads ? width : rows * width, row = in->tiles.cols;
    pen_strided view = {PEN_SHAPE(b->shape->batches, heads, b->shape->heads / heads, rows, width),
                        .strides = {pen_spec_values(&in->spec) > batch ? batch : 0, head, 0, row, 1}};
    if (transposed) {
        view.shape[3] = width, view.strides[3] = 1;
        view.shape[4] = rows, view.strides[4] = row;
    }
    PEN_TRY(by_head(b, view.shape[3], view.shape[4], split, err));
    return pen_copy_strided(b->composite.program, *split, in, &view, err);
}

static pen_status write_causal_mask(pen_tensor *mask, pen_error *err) {
    enum { BF16_MINUS_INFINITY = 0xFF80 };
    size_t rows = mask->tiles.rows, cols = mask->tiles.cols;
    uint16_t *values = calloc(rows * cols, sizeof *values);
    if (!values)
        return pen_fail_no_memory(err);
    for (size_t row = 0; row < rows; row++)
        for (size_t col = row + 1; col < cols; col++)
            values[row * cols + col] = BF16_MINUS_INFINITY;
    pen_status status = pen_tensor_write(mask, &(pen_matrix){values, PEN_BF16, rows, cols, (ptrdiff_t)cols, 1}, err);
    free(values);
    return status;
}

// Replaces `*mask`, which may be NULL, by one that also hides later keys.
static pen_status add_causal_rule(builder *b, const pen_tensor **mask, pen_error *err) {
    pen_tensor *causal, *both;
    pen_tensor_spec spec = {PEN_SHAPE(b->shape->queries, b->shape->keys), PEN_BF16};
    PEN_TRY(pen_composite_value(&b->composite, spec, &causal, err));
    PEN_TRY(pen_tensor_place(causal, err));
    PEN_TRY(write_causal_mask(causal, err));
    if (!*mask) {
        *mask = causal;
        return PEN_OK;
    }
    PEN_TRY(pen_composite_value(&b->composite, (pen_tensor_spec){.infer = PEN_INFER_ALL}, &both, err));
    PEN_TRY(pen_add(b->composite.program, both, *mask, causal, err));
    *mask = both;
    return PEN_OK;
}

// The last node, which puts the heads back as the queries have them.
static pen_status join_heads(builder *b, pen_tensor *out, const pen_tensor *sums, pen_error *err) {
    const pen_attention_shape *shape = b->shape;
    pen_tensor_spec result = pen_attention_result(b->spec, shape);
    size_t width = shape->value_width, head = shape->queries * width;
    pen_strided by_row = {PEN_SHAPE(shape->batches, shape->queries, shape->heads, width),
                          .strides = {shape->heads * head, width, head, 1}};
    if (!(out->spec.infer & PEN_INFER_SHAPE) && !pen_spec_same_shape(&out->spec, &result))
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: the output is %s, and not %s", PEN_SHAPE_OF(out),
                        pen_spec_shape_text(&result).text);
    pen_tensor *joined;
    PEN_TRY(pen_composite_value(&b->composite, result, &joined, err));
    PEN_TRY(pen_copy_strided(b->composite.program, joined, sums, b->spec->heads ? &by_row : NULL, err));
    return pen_copy(b->composite.program, out, joined, err);
}

static pen_status add_nodes(builder *b, pen_tensor *out, pen_error *err) {
    const pen_attention_spec *spec = b->spec;
    const pen_attention_shape *shape = b->shape;
    pen_program *program = b->composite.program;
    pen_tensor *queries, *keys, *values, *scores, *weights, *sums;
    const pen_tensor *mask = spec->mask;
    PEN_TRY(split_heads(b, spec->queries, shape->heads, shape->width, false, &queries, err));
    PEN_TRY(split_heads(b, spec->keys, shape->key_heads, shape->width, true, &keys, err));
    PEN_TRY(split_heads(b, spec->values, shape->key_heads, shape->value_width, false, &values, err));
    if (spec->causal)
        PEN_TRY(add_causal_rule(b, &mask, err));
    PEN_TRY(by_head(b, shape->queries, shape->keys, &scores, err));
    PEN_TRY(by_head(b, shape->queries, shape->keys, &weights, err));
    PEN_TRY(by_head(b, shape->queries, shape->value_width, &sums, err));
    PEN_TRY(pen_matmul(program, scores, queries, keys, NULL, err));
    PEN_TRY(pen_masked_softmax(program, weights, scores, mask, spec->scale, err));
    PEN_TRY(pen_matmul(program, sums, weights, values, NULL, err));
    return join_heads(b, out, sums, err);
}

pen_status pen_add_unfused_attention(pen_program *program, pen_tensor *out, const pen_attention_spec *spec,
                                     const pen_attention_shape *shape, pen_error *err) {
    builder b = {pen_composite_begin(program), spec, shape};
    return pen_composite_end(&b.composite, add_nodes(&b, out, err));
}
