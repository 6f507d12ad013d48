// A node of a program's graph, and the table of ops.
//
// An op is a row of PEN_OPS, a public function in graph/ops/ that fills in a node, and beside that an emitter, which
// passes the node's members to the op's lowering in src/ops/. The lowering has all the checks: it runs once in the
// steps' checking mode when the node is added, and again when the program is compiled.
#ifndef PEN_GRAPH_NODE_H
#define PEN_GRAPH_NODE_H

#include "graph/ops/attention.h"
#include "graph/ops/convolution.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/launch.h"
#include "graph/ops/layout.h"
#include "graph/ops/matmul.h"
#include "graph/ops/matvec.h"
#include "graph/ops/ranking.h"
#include "graph/ops/recurrent.h"
#include "graph/ops/rows.h"

enum {
    PEN_WANTS_ROWS = 1,      // its kernel takes the first input as plain rows, and would stage any other
    PEN_READS_SOME_ROWS = 2, // of a table or a cache, so that an input's size says little of its time
    PEN_TAKES_QUANTIZED = 4, // weights, as an input that its lowering checks
};

// Each row has the op's name, its rule in graph/infer.h for the shapes and formats of its results, and its traits.
// clang-format off
#define PEN_OPS(OP)                                           \
    OP(launch,           nothing,        0)                   \
    OP(empty,            nothing,        0)                   \
    OP(clear_padding,    nothing,        0)                   \
    OP(matmul,           product,        PEN_TAKES_QUANTIZED) \
    OP(matvec,           nothing,        PEN_TAKES_QUANTIZED) \
    OP(group_by_expert,  nothing,        0)                   \
    OP(grouped_matmul,   nothing,        PEN_TAKES_QUANTIZED) \
    OP(convolution,      nothing,        0)                   \
    OP(band,             nothing,        0)                   \
    OP(image_means,      nothing,        0)                   \
    OP(check_range,      nothing,        0)                   \
    OP(unfold,           nothing,        0)                   \
    OP(max_pool,         nothing,        0)                   \
    OP(resample,         nothing,        0)                   \
    OP(elementwise,      broadcast,      0)                   \
    OP(rms_norm,         like_input,     0)                   \
    OP(rms_norm_heads,   like_input,     0)                   \
    OP(layer_norm,       like_input,     0)                   \
    OP(softmax,          like_input,     0)                   \
    OP(masked_softmax,   like_input,     0)                   \
    OP(reduce,           reduce,         0)                   \
    OP(cumsum,           cumsum,         PEN_WANTS_ROWS)      \
    OP(top_k,            top_k,          PEN_WANTS_ROWS)      \
    OP(argmax,           row_indices,    PEN_WANTS_ROWS)      \
    OP(sample,           row_indices,    PEN_WANTS_ROWS)      \
    OP(copy,             copy,           0)                   \
    OP(view,             view,           0)                   \
    OP(flip,             same_values,    0)                   \
    OP(pad,              pad,            0)                   \
    OP(concatenate,      concatenate,    0)                   \
    OP(count,            nothing,        0)                   \
    OP(index_select,     index_select,   PEN_READS_SOME_ROWS | PEN_TAKES_QUANTIZED) \
    OP(gather,           gather,         PEN_WANTS_ROWS)      \
    OP(scatter,          same_values,    PEN_WANTS_ROWS)      \
    OP(scatter_add,      same_values,    PEN_WANTS_ROWS)      \
    OP(embedding,        embedding,      PEN_READS_SOME_ROWS) \
    OP(take_rows,        take_rows,      PEN_READS_SOME_ROWS) \
    OP(widen,            widen,          PEN_TAKES_QUANTIZED) \
    OP(take_columns,     take_columns,   PEN_READS_SOME_ROWS | PEN_TAKES_QUANTIZED) \
    OP(put_rows,         nothing,        0)                   \
    OP(rope,             like_input,     0)                   \
    OP(rope_halves,      like_input,     0)                   \
    OP(cache_append,     nothing,        0)                   \
    OP(attention,        attention,      PEN_READS_SOME_ROWS) \
    OP(causal_conv1d,    like_input,     PEN_WANTS_ROWS)      \
    OP(gated_delta_rule, like_input,     PEN_WANTS_ROWS)
// clang-format on

#define PEN_OP_NUMBER(name, rule, traits) PEN_NODE_##name,
typedef enum { PEN_OPS(PEN_OP_NUMBER) PEN_NODE_KINDS } pen_node_kind;

enum {
    PEN_NODE_OUTPUTS = 4,
    PEN_NODE_STATES = 2,
    PEN_NODE_INPUTS = 10,
    PEN_NODE_FIRST_INPUT = PEN_NODE_OUTPUTS + PEN_NODE_STATES,
    PEN_NODE_TENSORS = PEN_NODE_FIRST_INPUT + PEN_NODE_INPUTS,
};

typedef struct {
    pen_node_kind kind;
    // The node's write set and read set. Any may be NULL. The attributes name no tensor.
    union {
        struct {
            pen_tensor *out[PEN_NODE_OUTPUTS];  // written whole, padding too
            pen_tensor *state[PEN_NODE_STATES]; // read, and changed in place
            const pen_tensor *in[PEN_NODE_INPUTS];
        };
        pen_tensor *tensors[PEN_NODE_TENSORS];
    };
    // One for each family of ops.
    union {
        pen_attention_attributes attention;
        pen_convolution_attributes convolution;
        pen_elementwise_attributes elementwise;
        uint32_t choices_per_source; // of group_by_expert
        pen_launch_attributes launch;
        pen_layout_attributes layout;
        pen_matmul_attributes matmul;
        pen_matvec_options matvec;
        pen_ranking_attributes ranking;
        pen_recurrent_attributes recurrent;
        pen_rows_attributes rows;
    };
} pen_node;

// An attention node from its spec, and back. With a token, the keys and the values are its state.
pen_node pen_attention_node(pen_tensor *out, const pen_attention_spec *spec);
pen_attention_spec pen_attention_spec_of(const pen_node *node);

typedef pen_status pen_emitter(pen_steps *steps, const pen_node *node, pen_error *err);

#define PEN_OP_EMITTER(name, rule, traits) pen_emitter pen_emit_##name;
PEN_OPS(PEN_OP_EMITTER)

// Sets the rank, shape and format of each of `results`, which start as the specs of the node's outputs.
typedef pen_status pen_inference(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err);

typedef struct {
    const char *name;
    pen_inference *infer;
    pen_emitter *emit;
    uint32_t traits;
} pen_op;

extern const pen_op pen_ops[PEN_NODE_KINDS];

// Completes the outputs that are to be inferred, checks the node, and adds a copy of it. A failure changes nothing.
pen_status pen_program_append(pen_program *program, const pen_node *node, pen_error *err);

// For a public op that is several nodes, which are added all or none:
//
//     pen_composite composite = pen_composite_begin(program);
//     return pen_composite_end(&composite, add_the_nodes(&composite, ...));
typedef struct {
    pen_program *program;
    size_t first_node;
    PEN_ARRAY(pen_tensor *) values;
} pen_composite;

pen_composite pen_composite_begin(pen_program *program);
pen_status pen_composite_end(pen_composite *composite, pen_status status);

// A tensor that passes between the nodes. What `spec.infer` does not name is as `spec` has it; it gets no memory yet.
pen_status pen_composite_value(pen_composite *composite, pen_tensor_spec spec, pen_tensor **value, pen_error *err);

#endif
