// The ops that pick and reorder a tensor's values. All are one kind of node, so that the compiler can compose them.
#include "ops/strided.h"

#include <inttypes.h>
#include <string.h>

#include "graph/infer.h"
#include "ops/op.h"

static pen_tensor_spec shape_of(const pen_strided *view) {
    pen_tensor_spec spec = {view->rank};
    memcpy(spec.shape, view->shape, sizeof spec.shape);
    return spec;
}

// A block float becomes bf16, which keeps its values: in a block float they would meet other neighbours.
pen_status pen_infer_view(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    (void)err;
    pen_tensor_spec shape = shape_of(&node->layout.view);
    pen_spec_copy_shape(results, &shape);
    results->format = pen_op_element_format(node->in[0]);
    return PEN_OK;
}

pen_status pen_emit_view(pen_steps *steps, const pen_node *node, pen_error *err) {
    if (!steps->checking && pen_view_takes_blocks(node->out[0], node->in[0], &node->layout.view))
        return pen_lower_blocks(steps, node->out[0], node->in[0], err);
    return pen_lower_copy_strided(steps, node->out[0], node->in[0], &node->layout.view, err);
}

static pen_status check_rank(const char *op, uint32_t rank, pen_error *err) {
    if (rank > PEN_MAX_RANK)
        return pen_fail(err, PEN_ERR_RANGE, "%s: a tensor has at most %d dimensions, not %u", op, PEN_MAX_RANK, rank);
    return PEN_OK;
}

pen_status pen_copy_strided(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_strided *view,
                            pen_error *err) {
    pen_node node = {PEN_NODE_view, .out = {out}, .in = {in}, .layout = {view ? *view : pen_strided_of(&in->spec)}};
    PEN_TRY(check_rank("copy_strided", node.layout.view.rank, err));
    return pen_program_append(program, &node, err);
}

// For the ops whose result has the view's own shape, but for leading dimensions of 1.
static pen_status add_view(const char *op, pen_program *program, pen_tensor *out, const pen_tensor *in,
                           const pen_strided *view, pen_error *err) {
    pen_tensor result = {.spec = shape_of(view)};
    if (!(out->spec.infer & PEN_INFER_SHAPE) && !pen_op_same_shape(out, &result))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: %s is not the %s of %s, which is %s", op, PEN_SHAPE_OF(out), op,
                        PEN_SHAPE_OF(in), PEN_SHAPE_OF(&result));
    return pen_copy_strided(program, out, in, view, err);
}

pen_status pen_transpose(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    pen_strided view = pen_strided_transposed(&in->spec);
    return add_view("transpose", program, out, in, &view, err);
}

pen_status pen_reshape(pen_program *program, pen_tensor *out, const pen_tensor *in, const int64_t *shape, uint32_t rank,
                       pen_error *err) {
    PEN_TRY(check_rank("reshape", rank, err));
    pen_tensor_spec spec = {rank};
    uint64_t values = pen_spec_values(&in->spec), known = 1;
    size_t *unknown = NULL;
    bool overflows = false;
    for (uint32_t i = 0; i < rank; i++) {
        if (shape[i] < -1 || (shape[i] == -1 && unknown))
            return pen_fail(err, PEN_ERR_ARGUMENT, "reshape: only one extent may be negative, and that is -1");
        spec.shape[i] = shape[i] < 0 ? 1 : (size_t)shape[i];
        unknown = shape[i] < 0 ? &spec.shape[i] : unknown;
        overflows |= __builtin_mul_overflow(known, spec.shape[i], &known);
    }
    if (overflows || (unknown ? !known || values % known : known != values))
        return pen_fail(err, PEN_ERR_ARGUMENT, "reshape: the values of %s do not fill %s%s exactly", PEN_SHAPE_OF(in),
                        unknown ? "a multiple of " : "", pen_spec_shape_text(&spec).text);
    if (unknown)
        *unknown = values / known;
    pen_strided view = pen_strided_of(&spec);
    return add_view("reshape", program, out, in, &view, err);
}

pen_status pen_find_dimension(const char *op, const pen_tensor *tensor, int32_t dim, uint32_t *found, pen_error *err) {
    int32_t rank = (int32_t)PEN_MAX(tensor->spec.rank, 1);
    if (dim < -rank || dim >= rank)
        return pen_fail(err, PEN_ERR_RANGE, "%s: a %s tensor has no dimension %d", op, PEN_SHAPE_OF(tensor), dim);
    *found = dim < 0 ? dim + rank : dim;
    return PEN_OK;
}

pen_status pen_permute(pen_program *program, pen_tensor *out, const pen_tensor *in, const int32_t *dims, uint32_t rank,
                       pen_error *err) {
    pen_strided whole = pen_strided_of(&in->spec), view = whole;
    uint32_t named = 0, dim;
    for (uint32_t i = 0; rank == whole.rank && i < rank; i++) {
        PEN_TRY(pen_find_dimension("permute", in, dims[i], &dim, err));
        view.shape[i] = whole.shape[dim];
        view.strides[i] = whole.strides[dim];
        named |= 1u << dim;
    }
    if (rank != whole.rank || named != (1u << rank) - 1)
        return pen_fail(err, PEN_ERR_ARGUMENT, "permute: each dimension of %s must be named once", PEN_SHAPE_OF(in));
    return add_view("permutation", program, out, in, &view, err);
}

static int64_t clamp_bound(int64_t bound, int64_t extent) {
    return bound < 0 ? PEN_MAX(bound + extent, 0) : PEN_MIN(bound, extent);
}

pen_status pen_slice(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim, int64_t start,
                     int64_t stop, int64_t step, pen_error *err) {
    uint32_t at;
    PEN_TRY(pen_find_dimension("slice", in, dim, &at, err));
    if (!in->spec.rank)
        return pen_fail(err, PEN_ERR_RANGE, "slice: a scalar has no dimensions");
    if (step < 1)
        return pen_fail(err, PEN_ERR_ARGUMENT, "slice: the step is %" PRId64 "; it must be positive", step);
    pen_strided view = pen_strided_of(&in->spec);
    start = clamp_bound(start, (int64_t)view.shape[at]);
    stop = clamp_bound(stop, (int64_t)view.shape[at]);
    view.shape[at] = stop > start ? (stop - start - 1) / step + 1 : 0;
    view.offset = start * view.strides[at];
    view.strides[at] *= view.shape[at] > 1 ? step : 1;
    return add_view("slice", program, out, in, &view, err);
}

pen_status pen_broadcast(pen_program *program, pen_tensor *out, const pen_tensor *in, const int64_t *shape,
                         uint32_t rank, pen_error *err) {
    PEN_TRY(check_rank("broadcast", rank, err));
    pen_tensor wanted = {.spec = {rank}};
    bool fits = rank >= in->spec.rank;
    for (uint32_t i = 0; i < rank; i++) {
        wanted.spec.shape[i] = shape[i];
        fits &= shape[i] >= 0;
    }
    fits &= pen_op_broadcasts_from(in, &wanted, PEN_COLUMNS);
    pen_strided view = pen_strided_broadcast(&in->spec, &wanted.spec);
    if (!fits)
        return pen_fail(err, PEN_ERR_ARGUMENT, "broadcast: %s does not broadcast to %s", PEN_SHAPE_OF(in),
                        PEN_SHAPE_OF(&wanted));
    return add_view("broadcast", program, out, in, &view, err);
}

pen_status pen_tensor_view(pen_tensor *tensor, const pen_strided *view, pen_tensor **shared, pen_error *err) {
    PEN_TRY(check_rank("view", view->rank, err));
    pen_tensor_spec shape = shape_of(view);
    pen_window window;
    uint64_t last = view->offset;
    for (uint32_t i = 0; i < view->rank; i++)
        last += (view->shape[i] - 1) * view->strides[i];
    if (tensor->spec.infer || !pen_spec_values(&shape) || last >= pen_spec_values(&tensor->spec) ||
        !pen_strided_window(tensor, view, &shape, &window))
        return pen_fail(err, PEN_ERR_RANGE, "a %s view is not whole tiles of a %s tensor; pen_copy_strided takes any",
                        pen_spec_shape_text(&shape).text, PEN_SHAPE_OF(tensor));
    return pen_tensor_window(tensor, &window, shared, err);
}
