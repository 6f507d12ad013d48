// The nodes of penrose/ops/layout.h.
#include <math.h>

#include "graph/ops/composite.h"
#include "ops/op.h"

pen_status pen_infer_copy(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    (void)err;
    pen_spec_copy_shape(results, &node->in[0]->spec);
    results->format = node->in[0]->spec.format;
    return PEN_OK;
}

pen_status pen_copy(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    pen_node node = {PEN_NODE_copy, .out = {out}, .in = {in}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_copy(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_copy(steps, node->out[0], node->in[0], err);
}

pen_status pen_infer_same_values(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    PEN_TRY(pen_infer_copy(node, results, err));
    results->format = pen_op_element_format(node->in[0]);
    return PEN_OK;
}

pen_status pen_flip(pen_program *program, pen_tensor *out, const pen_tensor *in, const int32_t *dims, uint32_t count,
                    pen_error *err) {
    pen_node node = {PEN_NODE_flip, .out = {out}, .in = {in}};
    PEN_TRY(pen_find_dimensions("flip", in, dims, count, &node.layout.flipped, err));
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_flip(pen_steps *steps, const pen_node *node, pen_error *err) {
    PEN_TRY(pen_check_output(node, err));
    return pen_lower_flip(steps, node->out[0], node->in[0], node->layout.flipped, err);
}

pen_status pen_infer_pad(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    PEN_TRY(pen_infer_same_values(node, results, err));
    const pen_padding *padding = &node->layout.padding;
    for (uint32_t back = 0; back < results->rank; back++) {
        size_t *extent = &results->shape[results->rank - 1 - back];
        int64_t before = padding->before[back], after = padding->after[back];
        if ((int64_t)*extent + PEN_MIN(before, 0) + PEN_MIN(after, 0) < 0)
            return pen_fail(err, PEN_ERR_RANGE, "pad: it would cut off more than %s has", PEN_SHAPE_OF(node->in[0]));
        *extent += before + after;
    }
    return PEN_OK;
}

pen_status pen_emit_pad(pen_steps *steps, const pen_node *node, pen_error *err) {
    PEN_TRY(pen_check_output(node, err));
    return pen_lower_pad(steps, node->out[0], node->in[0], &node->layout.padding, err);
}

static pen_status pad_nothing(pen_composite *composite, const pen_node *node, pen_error *err) {
    pen_tensor_spec results[PEN_NODE_OUTPUTS] = {0};
    pen_tensor *filled;
    PEN_TRY(pen_infer_pad(node, results, err));
    PEN_TRY(pen_check_result_shape("pad", node->out[0], results, err));
    PEN_TRY(pen_composite_value(composite, *results, &filled, err));
    pen_operand value = {NULL, node->layout.padding.value, pen_is_index_format(results->format) ? PEN_INT32 : PEN_FP32};
    PEN_TRY(pen_elementwise(composite->program, filled, PEN_IDENTITY, &value, 1, err));
    return pen_copy(composite->program, node->out[0], filled, err);
}

pen_status pen_pad(pen_program *program, pen_tensor *out, const pen_tensor *in, const int64_t *pads, uint32_t count,
                   double value, pen_error *err) {
    PEN_TRY(pen_check_operand("pad", in, err));
    if (count % 2 || count / 2 > in->spec.rank)
        return pen_fail(err, PEN_ERR_ARGUMENT, "pad: %u amounts are not two for each of the last dimensions of %s",
                        count, PEN_SHAPE_OF(in));
    pen_node node = {PEN_NODE_pad, .out = {out}, .in = {in}, .layout.padding.value = value};
    for (uint32_t i = 0; i < count; i++) {
        if (pads[i] > INT32_MAX || pads[i] < -INT32_MAX)
            return pen_fail(err, PEN_ERR_RANGE, "pad: the amounts must be less than 2^31");
        (i % 2 ? node.layout.padding.after : node.layout.padding.before)[i / 2] = (int32_t)pads[i];
    }
    if (!pen_tensor_is_empty(in))
        return pen_program_append(program, &node, err);
    pen_composite composite = pen_composite_begin(program);
    return pen_composite_end(&composite, pad_nothing(&composite, &node, err));
}

// The node's inputs have one format, and none is empty.
pen_status pen_infer_concatenate(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    PEN_TRY(pen_infer_same_values(node, results, err));
    for (const pen_tensor *const *in = node->in + 1; *in; in++)
        results->shape[node->layout.dim] += (*in)->spec.shape[node->layout.dim];
    return PEN_OK;
}

pen_status pen_emit_concatenate(pen_steps *steps, const pen_node *node, pen_error *err) {
    PEN_TRY(pen_check_output(node, err));
    uint32_t count = 1, back = node->in[0]->spec.rank - 1 - node->layout.dim;
    while (node->in[count])
        count++;
    return pen_lower_concatenate(steps, node->out[0], node->in, count, back, err);
}

// A node joins only a few tensors, so more than that make a tree, whose branches are as large as they can be.
static pen_status join(pen_composite *composite, pen_tensor *out, const pen_tensor *const *parts, size_t count,
                       uint32_t dim, pen_error *err) {
    pen_node node = {PEN_NODE_concatenate, .out = {out}, .layout.dim = dim};
    size_t branch = 1;
    while (branch * PEN_MOST_JOINED < count)
        branch *= PEN_MOST_JOINED;
    for (size_t i = 0, taken; count; i++, parts += taken, count -= taken) {
        size_t later = PEN_MOST_JOINED - 1 - i;
        taken = count > later ? PEN_MIN(count - later, branch) : 1;
        node.in[i] = *parts;
        if (taken == 1)
            continue;
        pen_tensor *joined;
        PEN_TRY(pen_composite_result(composite, &joined, err));
        PEN_TRY(join(composite, joined, parts, taken, dim, err));
        node.in[i] = joined;
    }
    return pen_program_append(composite->program, &node, err);
}

// `parts` has room for all the tensors. `result` is the shape and the format of the whole.
static pen_status concatenate(pen_composite *composite, pen_tensor *out, const pen_tensor *const *tensors, size_t count,
                              const pen_tensor **parts, uint32_t dim, const pen_tensor_spec *result, pen_error *err) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        parts[kept] = tensors[i];
        if (!pen_tensor_is_empty(tensors[i]))
            PEN_TRY(pen_composite_cast(composite, &parts[kept++], result->format, err));
    }
    if (kept)
        return join(composite, out, parts, kept, dim, err);
    pen_tensor *nothing;
    PEN_TRY(pen_composite_value(composite, *result, &nothing, err));
    return pen_copy(composite->program, out, nothing, err);
}

pen_status pen_concatenate(pen_program *program, pen_tensor *out, const pen_tensor *const *tensors, size_t count,
                           int32_t dim, pen_error *err) {
    if (!count)
        return pen_fail(err, PEN_ERR_ARGUMENT, "concatenate: there are no tensors");
    for (size_t i = 0; i < count; i++)
        PEN_TRY(pen_check_operand("concatenate", tensors[i], err));
    if (!tensors[0]->spec.rank)
        return pen_fail(err, PEN_ERR_RANGE, "concatenate: a scalar has no dimensions");
    uint32_t found;
    PEN_TRY(pen_find_dimension("concatenate", tensors[0], dim, &found, err));
    pen_tensor result = {.spec.format = tensors[0]->spec.format};
    pen_spec_copy_shape(&result.spec, &tensors[0]->spec);
    result.spec.shape[found] = 0;
    for (size_t i = 0; i < count; i++) {
        pen_tensor_spec others = tensors[i]->spec;
        others.shape[found] = result.spec.shape[found];
        if (!pen_spec_same_shape(&others, &result.spec))
            return pen_fail(err, PEN_ERR_ARGUMENT, "concatenate: %s and %s may differ only in dimension %u",
                            PEN_SHAPE_OF(tensors[0]), PEN_SHAPE_OF(tensors[i]), found);
        result.spec.shape[found] += tensors[i]->spec.shape[found];
        pen_operand both[] = {{&result}, {tensors[i]}};
        PEN_TRY(pen_function_format(PEN_MAXIMUM_OF, both, 2, &result.spec.format, err));
    }
    PEN_TRY(pen_check_result_shape("concatenate", out, &result.spec, err));
    const pen_tensor **parts = calloc(count, sizeof(pen_tensor *));
    if (!parts)
        return pen_fail_no_memory(err);
    pen_composite composite = pen_composite_begin(program);
    pen_status status = concatenate(&composite, out, tensors, count, parts, found, &result.spec, err);
    free(parts);
    return pen_composite_end(&composite, status);
}

pen_status pen_emit_count(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_count(steps, node->out[0], err);
}

// `spec` has the length, and the format in which the values are computed.
static pen_status arange(pen_composite *composite, pen_tensor *out, pen_tensor_spec spec, double start, double step,
                         pen_error *err) {
    pen_tensor *counted;
    pen_format kind = spec.format;
    spec.format = PEN_INT32;
    PEN_TRY(pen_composite_value(composite, spec, &counted, err));
    PEN_TRY(pen_program_append(composite->program, &(pen_node){PEN_NODE_count, .out = {counted}}, err));
    pen_operand operands[] = {{counted}, {NULL, step, kind}, {NULL, start, kind}};
    return pen_elementwise(composite->program, out, PEN_MULTIPLY_ADD, operands, 3, err);
}

// The int32 that is congruent to an integer modulo 2^32.
static double wrapped(double integer) {
    return (int32_t)(uint32_t)(int64_t)fmod(integer, 0x1p32);
}

pen_status pen_arange(pen_program *program, pen_tensor *out, double start, double stop, double step, pen_error *err) {
    double length = fmax(ceil((stop - start) / step), 0), last = start + (length - 1) * step;
    if (!isfinite(start) || !isfinite(stop) || !isfinite(step) || !step || length > INT32_MAX)
        return pen_fail(err, PEN_ERR_ARGUMENT, "arange: steps of %g from %g to %g are not fewer than 2^31 numbers",
                        step, start, stop);
    pen_tensor_spec spec = {PEN_SHAPE((size_t)length), PEN_FP32, PEN_STORE_ROWS};
    PEN_TRY(pen_check_result_shape("arange", out, &spec, err));
    if (!(out->spec.infer & PEN_INFER_FORMAT) && pen_is_index_format(out->spec.format)) {
        double least = out->spec.format == PEN_INT32 ? INT32_MIN : 0;
        bool fits = !length || (fmin(start, last) >= least && fmax(start, last) < least + 0x1p32);
        if (start != trunc(start) || step != trunc(step) || !fits)
            return pen_fail(err, PEN_ERR_RANGE, "arange: %s cannot hold steps of %g from %g to %g",
                            pen_format_name(out->spec.format), step, start, stop);
        spec.format = PEN_INT32;
        start = wrapped(start);
        step = wrapped(step);
    }
    pen_composite composite = pen_composite_begin(program);
    return pen_composite_end(&composite, arange(&composite, out, spec, start, step, err));
}
