// The compiler's passes, in the order in which compile.c runs them.
#ifndef PEN_GRAPH_COMPILER_PASSES_H
#define PEN_GRAPH_COMPILER_PASSES_H

#include <stdio.h>

#include "graph/compiler/graph.h"

// values.c: copies the program's nodes. If it is optimised, results that the caller cannot read become values, and dead
// nodes go.
void pen_build_graph(pen_graph *graph);
void pen_remove_dead_nodes(pen_graph *graph);

// ranges.c: an integer or a bool that can only be one number becomes a constant.
void pen_fold_known_integers(pen_graph *graph);

// match_rope.c: RoPE that was written out of slices and products.
void pen_match_rope(pen_graph *graph);

// views.c: a chain of views becomes one.
void pen_compose_views(pen_graph *graph);

// sink_views.c: element-wise ops on permuted images are done before the permutation, which may then cancel.
void pen_sink_views(pen_graph *graph);

// views.c: a view that the tiles can serve as they lie becomes a window, and its node goes.
void pen_share_views(pen_graph *graph);

// fold_batch_norm.c: a convolution's weight and bias take in the constant scale and shift that follow it.
void pen_fold_batch_norms(pen_graph *graph);
void pen_round_folded_biases(pen_graph *graph); // once products have their residuals

// Patterns, which match ops as they were recorded: match_rows.c, match_attention.c, match_token.c and fuse_matmul.c.
void pen_match_row_ops(pen_graph *graph);
void pen_match_head_norms(pen_graph *graph); // match_heads.c
void pen_match_attention(pen_graph *graph);
void pen_match_tokens(pen_graph *graph);
void pen_match_matmuls(pen_graph *graph);

// share_heads.c: attention takes keys and values as they were before their heads were repeated.
void pen_share_heads(pen_graph *graph);

// Element-wise nodes join one another (fuse_expressions.c), and then the matmul before them (fuse_matmul.c).
void pen_fuse_expressions(pen_graph *graph);
void pen_fuse_epilogues(pen_graph *graph);

// match_pages.c: one query's attention takes the table by which its keys and values were to be gathered.
void pen_match_pages(pen_graph *graph);

// join_matmuls.c: small products of one left operand, as a layer's Q, K and V, become one.
void pen_join_matmuls(pen_graph *graph);

// layouts.c: which nodes need only run once, and the order in which each value is stored.
void pen_fold_constants(pen_graph *graph);
void pen_choose_layouts(pen_graph *graph);

// layouts.c: the tall images that convolutions and pooling pass to one another are to lie in shards.
void pen_choose_shards(pen_graph *graph);

// Whether the node is folded if its inputs are constant and its result is a value.
bool pen_can_fold(const pen_node *node);

// match_matvec.c: products of one row and weights, which by now have their layout, take in the ops around them.
void pen_match_matvecs(pen_graph *graph);

// match_attention.c: an attention's mask that is the same for every query becomes one row, which layers share;
// and after rough products the scores may be rough too.
void pen_simplify_attention(pen_graph *graph);

// ranges.c: gives each value its `bound`, if it has one.
void pen_bound_values(pen_graph *graph);

// A bound on the magnitudes in a tensor that the host has written and that can no longer change; 0 for NULL, and
// infinity for any other.
double pen_largest_constant(const pen_graph *graph, const pen_tensor *tensor);

// By the ranges that pen_fold_known_integers found.
bool pen_is_known_finite(const pen_graph *graph, const pen_tensor *tensor);

// check_weights.c: a folded weight's range is checked once, and not by each run of its product.
void pen_check_weights(pen_graph *graph);
bool pen_is_computed_constant(const pen_graph *graph, const pen_tensor *tensor);

// memory.c: gives memory to the shared tensors that the nodes name, and takes it from those that nothing needs.
pen_status pen_place_shared(pen_graph *graph, pen_error *err);

// padding.c: clears the padding that the caller's kernels may have written, and notes how a run uses each shared
// tensor.
void pen_guard_padding(pen_graph *graph);

// integers.c: gives the caller's kernels their int32 tensors in sign and magnitude.
void pen_convert_bound_integers(pen_graph *graph);

// memory.c: places the values by their lifetimes, in L1 if `uses_l1` and there is room, and else in DRAM.
pen_status pen_plan_memory(pen_graph *graph, bool uses_l1, pen_error *err);

// listing.c
void pen_print_graph(const pen_graph *graph, FILE *to);

#endif
