// The ops. Each checks its tensors and adds a node to a program; pen_program_run then does the work.
// They compute in fp32 and round once, to the format of `out`. Results do not depend on the board or the cores used.
// docs/ops.md gives their accuracy and limits.
#ifndef PENROSE_OPS_H
#define PENROSE_OPS_H

#include "penrose/ops/attention.h"
#include "penrose/ops/convolution.h"
#include "penrose/ops/elementwise.h"
#include "penrose/ops/experts.h"
#include "penrose/ops/indexing.h"
#include "penrose/ops/layout.h"
#include "penrose/ops/matmul.h"
#include "penrose/ops/quantized.h"
#include "penrose/ops/ranking.h"
#include "penrose/ops/recurrent.h"
#include "penrose/ops/reductions.h"
#include "penrose/ops/rope_angles.h"
#include "penrose/ops/rows.h"

#endif
