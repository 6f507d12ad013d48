#include "graph/infer.h"

#define ROW(name, rule, traits) {#name, pen_infer_##rule, pen_emit_##name, traits},
const pen_op pen_ops[PEN_NODE_KINDS] = {PEN_OPS(ROW)};
