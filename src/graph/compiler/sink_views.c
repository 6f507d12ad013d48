// Moving a permutation of images past the element-wise ops that follow it, so that it meets its inverse:
//
//     permute(relu(permute(convolution) + bias))   becomes   permute(permute(relu(convolution + permute(bias))))
//
// A value's `scratch` tells whether it is images as their ops keep them: a matrix with a row for each pixel.
#include "graph/compiler/calls.h"
#include "graph/compiler/passes.h"
#include "ops/op.h"
#include "ops/strided.h"

// Where a dense permutation of `values` values takes each from. False for any other view.
static bool invert(const pen_strided *given, uint64_t values, pen_strided *inverse) {
    pen_strided view = pen_strided_simplified(given);
    size_t reached = 1;
    *inverse = (pen_strided){view.rank};
    for (uint32_t found = view.rank; found--; reached *= inverse->shape[found]) {
        size_t place = 1;
        uint32_t i = view.rank;
        for (; i && view.strides[i - 1] != reached; i--)
            place *= view.shape[i - 1];
        if (!i)
            return false;
        inverse->shape[found] = view.shape[i - 1];
        inverse->strides[found] = place;
    }
    return !view.offset && reached == values;
}

// The matrix of images that a tensor rearranges, or NULL; and the view that does so.
static const pen_tensor *find_matrix(const pen_graph *graph, const pen_tensor *tensor, pen_strided *view) {
    enum { LONGEST_CHAIN = 8 };
    *view = pen_strided_of(&tensor->spec);
    for (uint32_t i = 0; i < LONGEST_CHAIN; i++) {
        const pen_instruction *before = pen_graph_producer(graph, tensor, PEN_NODE_view);
        pen_strided later = *view;
        if (!before || !pen_strided_compose(&before->node.layout.view, &later, view))
            return NULL;
        tensor = before->node.in[0];
        if (pen_facts_of(graph, tensor)->scratch)
            return tensor;
    }
    return NULL;
}

// An operand in the matrix's order. It stays one row, or one column, if it is the same in all.
static bool view_operand(const pen_tensor *operand, const pen_tensor *out, const pen_strided *inverse,
                         const pen_tiles *matrix, pen_strided *view, pen_tensor_spec *spec) {
    pen_strided repeated = pen_strided_broadcast(&operand->spec, &out->spec);
    if (!pen_element_bytes(operand->spec.format) || !pen_strided_compose(&repeated, inverse, view))
        return false;
    *spec = (pen_tensor_spec){PEN_SHAPE(matrix->rows, matrix->cols), operand->spec.format};
    for (uint32_t side = 0; view->rank && side < 2; side++) {
        uint32_t dim = side ? view->rank - 1 : 0;
        if (!view->strides[dim] && view->shape[dim] % spec->shape[side] == 0) {
            view->shape[dim] /= spec->shape[side];
            spec->shape[side] = 1;
        }
    }
    return true;
}

static void sink(pen_graph *graph, pen_instruction *at, const pen_tensor *matrix, const pen_strided *view,
                 const pen_strided *inverse) {
    pen_node moved = at->node;
    pen_tensor *out = at->node.out[0];
    pen_strided views[PEN_MAX_OPERANDS];
    pen_tensor_spec specs[PEN_MAX_OPERANDS];
    for (uint32_t i = 0; moved.in[i]; i++)
        if (!view_operand(moved.in[i], out, inverse, &matrix->tiles, &views[i], &specs[i]))
            return;
    for (uint32_t i = 0; moved.in[i]; i++) {
        pen_node node = {PEN_NODE_view, .out = {pen_graph_value(graph, specs[i])}, .in = {moved.in[i]},
                         .layout = {views[i]}};
        if (!node.out[0] || !pen_graph_insert(graph, at, &node))
            return;
        moved.in[i] = node.out[0];
    }
    pen_tensor_spec spec = matrix->spec;
    spec.format = out->spec.format;
    if (!(moved.out[0] = pen_graph_value(graph, spec)) || !pen_graph_insert(graph, at, &moved))
        return;
    pen_facts_of(graph, moved.out[0])->scratch = true;
    pen_graph_replace(graph, at, &(pen_node){PEN_NODE_view, .out = {out}, .in = {moved.out[0]}, .layout = {*view}});
}

static bool is_mean(const pen_instruction *at) {
    return at && at->node.kind == PEN_NODE_reduce && at->node.rows.reduction == PEN_MEAN;
}

// A mean over the pixels is recorded as one of rows with the channels first, or as a mean of such means.
static void take_image_means(pen_graph *graph, pen_instruction *at) {
    pen_tensor *out = at->node.out[0];
    const pen_tensor *rows = at->node.in[0], *means = rows;
    const pen_instruction *view = pen_graph_sole_producer(graph, means, PEN_NODE_view);
    if (view && pen_strided_is_reshape(&view->node.layout.view, pen_spec_values(&view->node.in[0]->spec)))
        means = view->node.in[0];
    const pen_instruction *inner = pen_graph_sole_producer(graph, means, PEN_NODE_reduce);
    if (is_mean(inner) && means->spec.format == PEN_FP32)
        rows = inner->node.in[0];
    pen_strided found;
    const pen_tensor *matrix = find_matrix(graph, rows, &found);
    if (!matrix || !pen_is_plain_float(out) || pen_spec_values(&out->spec) % matrix->tiles.cols)
        return;
    size_t channels = matrix->tiles.cols, images = pen_spec_values(&out->spec) / channels;
    size_t pixels = matrix->tiles.rows / images;
    pen_strided wanted = {PEN_SHAPE(images, channels, pixels), {pixels * channels, 1, channels}};
    if (images * pixels != matrix->tiles.rows || !pen_strided_equal(&found, &wanted))
        return;
    pen_tensor *value =
        pen_graph_value(graph, (pen_tensor_spec){PEN_SHAPE(images, channels), out->spec.format, PEN_STORE_TILE_ROWS});
    if (!value || !pen_graph_insert(graph, at, &(pen_node){PEN_NODE_image_means, .out = {value}, .in = {matrix}}))
        return;
    pen_facts_of(graph, value)->scratch = true;
    pen_graph_replace(
        graph, at, &(pen_node){PEN_NODE_view, .out = {out}, .in = {value}, .layout = {pen_strided_of(&value->spec)}});
}

static bool makes_images(const pen_node *node) {
    return node->kind == PEN_NODE_convolution || node->kind == PEN_NODE_max_pool || node->kind == PEN_NODE_resample ||
           node->kind == PEN_NODE_image_means;
}

// The views that join a convolution's groups, and the sums that its own op adds, give such matrices too.
static bool keeps_images(const pen_graph *graph, const pen_node *node) {
    PEN_FOR_INPUTS (slot, node) {
        const pen_facts *facts = pen_facts_of(graph, *slot);
        if (node->kind == PEN_NODE_elementwise && facts->scratch && pen_op_same_shape(*slot, node->out[0]))
            return true;
        if (node->kind == PEN_NODE_view && (*slot)->spec.rank == 3 && facts->producer &&
            facts->producer->node.kind == PEN_NODE_convolution)
            return true;
    }
    return false;
}

void pen_sink_views(pen_graph *graph) {
    for (size_t i = 0; i < graph->facts.count; i++)
        graph->facts.items[i]->scratch = false;
    PEN_FOR_INSTRUCTIONS (at, graph) {
        const pen_node *node = &at->node;
        const pen_tensor *out = node->out[0];
        if (makes_images(node) || keeps_images(graph, node)) {
            pen_facts_of(graph, out)->scratch = out->spec.rank == 2 && pen_facts_of(graph, out)->is_value;
            continue;
        }
        if (is_mean(at))
            take_image_means(graph, at);
        bool can_sink = node->kind == PEN_NODE_elementwise || node->kind == PEN_NODE_copy;
        for (uint32_t i = 0; can_sink && node->in[i] && pen_element_bytes(out->spec.format); i++) {
            pen_strided view, inverse;
            const pen_tensor *matrix = find_matrix(graph, node->in[i], &view);
            uint64_t values = pen_spec_values(&out->spec);
            if (matrix && pen_spec_values(&matrix->spec) == values && invert(&view, values, &inverse)) {
                sink(graph, at, matrix, &view, &inverse);
                break;
            }
        }
    }
}
