// The range that a value's numbers must lie in, whatever the program's inputs are. An integer or a bool with only one
// possible number becomes a constant, and a product need not check an operand that is known to be moderate.
#include <math.h>

#include "graph/compiler/passes.h"
#include "ops/op.h"

// With an infinite end, it may hold NaN too.
typedef pen_interval range;

static const range unknown = {-INFINITY, INFINITY};

static range within(double size) {
    return size < 0x1p120 ? (range){-size, size} : unknown;
}

static double size_of(range r) {
    return fmax(-r.low, r.high);
}

static range either(range a, range b) {
    return (range){fmin(a.low, b.low), fmax(a.high, b.high)};
}

static range sum(range a, range b) {
    return (range){a.low + b.low, a.high + b.high};
}

static range product(range a, range b) {
    if (isinf(size_of(a)) || isinf(size_of(b)))
        return unknown;
    return either((range){fmin(a.low * b.low, a.low * b.high), fmax(a.low * b.low, a.low * b.high)},
                  (range){fmin(a.high * b.low, a.high * b.high), fmax(a.high * b.low, a.high * b.high)});
}

// After a conversion. Floats get room for the rounding of any format, and integers that may wrap are unknown.
static range as(range r, pen_format format) {
    if (format == PEN_BOOL)
        return (range){r.low > 0 || r.high < 0, r.low != 0 || r.high != 0};
    if (!pen_is_index_format(format))
        return within(1.25 * size_of(r) + 1);
    bool fits = r.low >= (format == PEN_INT32 ? INT32_MIN : 0) && r.high <= INT32_MAX;
    return fits ? (range){trunc(r.low), trunc(r.high)} : unknown;
}

static range is_less(range a, range b, bool or_equal) {
    return (range){a.high < b.low + or_equal, a.low < b.high + or_equal};
}

static range of_function(const pen_term *term, const range *terms) {
    range x[PEN_MAX_ARITY];
    for (uint32_t i = 0; i < PEN_MAX_ARITY; i++)
        x[i] = i < pen_function_arity(term->function)
                   ? as(terms[term->inputs[i]], term->function == PEN_WHERE && !i ? PEN_BOOL : term->domain)
                   : unknown;
    bool is_exact = pen_value_type(term->domain) != PEN_FP32, of_bools = term->domain == PEN_BOOL;
    switch (term->function) {
    case PEN_IDENTITY:
    case PEN_CAST: return x[0];
    case PEN_RELU:
    case PEN_SILU:
    case PEN_GELU:
    case PEN_GELU_TANH:
    case PEN_SIGMOID:
    case PEN_TANH:
    case PEN_ABS:
    case PEN_NEGATIVE: return within(size_of(x[0]));
    case PEN_ADD: return sum(x[0], x[1]);
    case PEN_SUBTRACT: return sum(x[0], (range){-x[1].high, -x[1].low});
    case PEN_MULTIPLY: return product(x[0], x[1]);
    case PEN_MULTIPLY_ADD: return sum(product(x[0], x[1]), x[2]);
    case PEN_MINIMUM_OF:
    case PEN_MAXIMUM_OF: return either(x[0], x[1]);
    case PEN_WHERE: return x[0].low ? x[1] : x[0].high ? either(x[1], x[2]) : x[2];
    case PEN_LESS:
    case PEN_LESS_EQUAL: return is_exact ? is_less(x[0], x[1], term->function == PEN_LESS_EQUAL) : unknown;
    case PEN_GREATER:
    case PEN_GREATER_EQUAL: return is_exact ? is_less(x[1], x[0], term->function == PEN_GREATER_EQUAL) : unknown;
    case PEN_LOGICAL_AND:
    case PEN_BITWISE_AND: return of_bools ? product(x[0], x[1]) : unknown;
    case PEN_LOGICAL_OR:
    case PEN_BITWISE_OR: return of_bools ? sum(x[0], x[1]) : unknown;
    case PEN_LOGICAL_NOT:
    case PEN_BITWISE_NOT: return of_bools ? (range){1 - x[0].high, 1 - x[0].low} : unknown;
    default: return unknown;
    }
}

static range of_expression(const pen_expression *expression, const range *operands) {
    range terms[PEN_MAX_TERMS];
    for (uint32_t i = 0; i < expression->term_count; i++) {
        const pen_term *term = &expression->terms[i];
        if (term->kind == PEN_TERM_CONSTANT)
            terms[i] = as(isfinite(term->value) ? (range){term->value, term->value} : unknown, term->format);
        else
            terms[i] =
                as(term->kind == PEN_TERM_OPERAND ? operands[term->slot] : of_function(term, terms), term->format);
    }
    return expression->term_count ? terms[expression->term_count - 1] : operands[0];
}

double pen_largest_constant(const pen_graph *graph, const pen_tensor *tensor) {
    if (!tensor)
        return 0;
    const pen_storage *storage = tensor->storage;
    bool is_known =
        pen_facts_of(graph, tensor)->is_constant && !storage->kernels_may_write && storage->magnitude == PEN_MODERATE;
    return is_known && storage->largest ? storage->largest : INFINITY;
}

// An absent tensor is zeros.
static range of_tensor(const pen_graph *graph, const pen_tensor *tensor) {
    if (!tensor)
        return (range){0, 0};
    const pen_facts *facts = pen_facts_of(graph, tensor);
    return facts->is_value ? facts->range : as(within(pen_largest_constant(graph, tensor)), tensor->spec.format);
}

// A value that a later pass has added has no range yet, which shows as zeros.
bool pen_is_known_finite(const pen_graph *graph, const pen_tensor *tensor) {
    double size = size_of(of_tensor(graph, tensor));
    return size && isfinite(size);
}

// The matrix unit takes only moderate operands: it checks those that an op wrote, and the program is compiled again if
// the host writes others.
static double size_of_operand(const pen_graph *graph, const pen_tensor *tensor) {
    const pen_storage *storage = tensor->storage;
    bool suits = storage->kernels_may_write || storage->magnitude == PEN_MODERATE;
    return suits ? fmin(size_of(of_tensor(graph, tensor)), ldexp(2, PEN_MODERATE_EXPONENT)) : INFINITY;
}

// A constant that an op computes from others is checked with the weight: see check_weights.c.
static double size_of_bias(const pen_graph *graph, const pen_tensor *right, const pen_tensor *bias, bool is_checked) {
    return is_checked && pen_is_computed_constant(graph, right) && pen_is_computed_constant(graph, bias)
               ? size_of_operand(graph, bias)
               : size_of(of_tensor(graph, bias));
}

static range of_matmul(const pen_graph *graph, const pen_node *node) {
    const pen_tensor *left = node->in[PEN_MATMUL_LEFT_INPUT];
    double largest = 0;
    for (uint32_t i = 0; i < PEN_MATMUL_MOST_JOINED && node->in[pen_matmul_right_input(i)]; i++) {
        const pen_tensor *right = node->in[pen_matmul_right_input(i)];
        bool is_checked =
            pen_matmul_fidelity(left->spec.format, right->spec.format, &node->matmul.options) != PEN_FIDELITY_IEEE;
        range terms = is_checked ? product(within(size_of_operand(graph, left)), within(size_of_operand(graph, right)))
                                 : product(of_tensor(graph, left), of_tensor(graph, right));
        double depth =
            node->kind == PEN_NODE_matmul ? left->tiles.cols : (double)right->tiles.batches * right->tiles.rows;
        largest = fmax(largest, 2 * depth * size_of(terms) +
                                    size_of_bias(graph, right, node->in[pen_matmul_bias_input(i)], is_checked));
    }
    range sums = within(largest + size_of(of_tensor(graph, node->in[PEN_MATMUL_ADDEND_INPUT])));
    return of_expression(&node->matmul.epilogue, &sums);
}

// A normalised value is at most the root of the row's length. Squares that overflow make it 0.
static range of_norm(const pen_graph *graph, const pen_node *node) {
    double length = node->in[0]->tiles.cols;
    if (length * size_of(of_tensor(graph, node->in[0])) >= 0x1p120 || node->rows.epsilon < 0x1p-100f)
        return unknown;
    range weight = node->in[1] ? of_tensor(graph, node->in[1]) : within(1);
    return sum(product(within(2 * sqrt(length)), weight), of_tensor(graph, node->in[2]));
}

static range of_node(const pen_graph *graph, const pen_node *node) {
    range in[PEN_NODE_INPUTS], all = of_tensor(graph, node->in[0]);
    for (uint32_t i = 0; i < PEN_NODE_INPUTS; i++) {
        in[i] = of_tensor(graph, node->in[i]);
        all = node->in[i] ? either(all, in[i]) : all;
    }
    switch (node->kind) {
    case PEN_NODE_count: return (range){0, (double)pen_spec_values(&node->out[0]->spec) - 1};
    case PEN_NODE_copy:
    case PEN_NODE_view:
    case PEN_NODE_flip: return in[0];
    // These may be there to fail the run for an index, so their results must not become constants.
    case PEN_NODE_embedding:
    case PEN_NODE_take_rows:
    case PEN_NODE_index_select:
    case PEN_NODE_gather: return either(in[0], within(1));
    case PEN_NODE_concatenate: return all;
    case PEN_NODE_elementwise: return of_expression(&node->elementwise.expression, in);
    case PEN_NODE_matmul: return of_matmul(graph, node);
    case PEN_NODE_convolution: return node->convolution.is_depthwise ? unknown : of_matmul(graph, node);
    // A result is a weighted sum, with weights of a few at most.
    case PEN_NODE_resample: return within(4.0 * (double)pen_spec_values(&node->in[0]->spec) * size_of(in[0]));
    case PEN_NODE_band:
    case PEN_NODE_unfold:
    case PEN_NODE_image_means: return within(size_of(in[0]));
    // A window with a dilation may be all padding.
    case PEN_NODE_max_pool:
        return node->convolution.sliding.y.dilation == 1 && node->convolution.sliding.x.dilation == 1 ? in[0] : unknown;
    case PEN_NODE_rms_norm:
    case PEN_NODE_layer_norm: return of_norm(graph, node);
    case PEN_NODE_attention: {
        const pen_tensor *values = pen_attention_spec_of(node).values;
        return values && !node->state[0] ? within(size_of(of_tensor(graph, values))) : unknown;
    }
    default: return unknown;
    }
}

static void find_ranges(pen_graph *graph, const pen_instruction *at) {
    PEN_FOR_OUTPUTS (slot, &at->node)
        pen_facts_of(graph, *slot)->range =
            as(slot == at->node.out ? of_node(graph, &at->node) : unknown, (*slot)->spec.format);
}

void pen_fold_known_integers(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        find_ranges(graph, at);
        pen_tensor *out = at->node.out[0];
        if (!out || !at->node.in[0] || pen_facts_of(graph, out)->range.low != pen_facts_of(graph, out)->range.high)
            continue;
        pen_operand only = {.scalar = pen_facts_of(graph, out)->range.low,
                            .format = out->spec.format == PEN_BOOL ? PEN_BOOL : PEN_INT32};
        pen_node node = {PEN_NODE_elementwise, .out = {out}, .elementwise = {"fill"}};
        if (pen_expression_of(PEN_IDENTITY, &only, 1, out->spec.format, &node.elementwise.expression, node.in, NULL) ==
            PEN_OK)
            pen_graph_try(graph, at, &node);
    }
}

void pen_bound_values(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        find_ranges(graph, at);
        PEN_FOR_OUTPUTS (slot, &at->node) {
            const pen_facts *facts = pen_facts_of(graph, *slot);
            if (facts->is_value && isfinite(size_of(facts->range)))
                (*slot)->storage->bound = (float)size_of(facts->range);
        }
    }
}
