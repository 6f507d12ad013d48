// What the ops share: checks on tensors, the choice of cores, and recording a built-in kernel.
#ifndef PEN_OPS_OP_H
#define PEN_OPS_OP_H

#include "base/arith.h"
#include "penrose/ops.h"
#include "runtime/program.h"
#include "runtime/tensor.h"

enum { PEN_BUFFER_BYTES = PEN_L1_BYTES - PEN_BUFFER_ADDRESS };

// A tensor's shape for a message: "%s".
#define PEN_SHAPE_OF(tensor) pen_tensor_shape_text(tensor).text

static inline uint32_t pen_op_height(const pen_tensor *tensor) {
    return PEN_LAYOUT_HEIGHT(tensor->tiles.layout);
}

static inline bool pen_op_same_shape(const pen_tensor *a, const pen_tensor *b) {
    return a->tiles.batches == b->tiles.batches && a->tiles.rows == b->tiles.rows && a->tiles.cols == b->tiles.cols;
}

// Whether the batch dimensions of `inner`, less any leading 1s, are the last ones of `outer`.
bool pen_op_batches_repeat(const pen_tensor *inner, const pen_tensor *outer);

// Whether the two share any tile.
bool pen_op_overlap(const pen_tensor *a, const pen_tensor *b);

// Fails unless each tensor, up to a NULL, holds floats and is not a table of plain rows.
pen_status pen_op_check_floats(const char *op, const pen_tensor *const *tensors, pen_error *err);
#define PEN_OP_CHECK_FLOATS(op, err, ...) pen_op_check_floats(op, (const pen_tensor *[]){__VA_ARGS__, NULL}, err)

// Fails if writing `out` could change a part of `in` that has yet to be read: if they overlap but are not the same.
pen_status pen_op_check_in_place(const char *op, const pen_tensor *out, const pen_tensor *in, pen_error *err);

pen_status pen_op_number(const char *op, pen_number number, pen_dynamic *dynamic, pen_error *err);

// The largest rectangle of at most `cores` cores; one core at least.
pen_rect pen_op_cores(const pen_program *program, uint64_t cores);

// How many tiles make a page of a streamed row, so that reads are long and buffers small.
uint32_t pen_op_page_tiles(const pen_tensor *tensor);

// A buffer of two pages, so that one fills while the other is used.
static inline pen_buffer pen_op_stream(const pen_tiles *tiles, uint32_t page_tiles) {
    return (pen_buffer){tiles->layout, page_tiles, 2};
}

// A tensor that lives as long as the program's record does.
pen_status pen_op_temporary(pen_program *program, const pen_tensor_spec *spec, pen_tensor **tensor, pen_error *err);

// Binds `*tensor`, or if its tiles have another height, a copy of it that the program makes first.
pen_status pen_op_bind_as(pen_program *program, const pen_tensor *tensor, uint32_t height, pen_tiles *tiles,
                          pen_error *err);

// Adds `launch` with this image as its kernel.
pen_status pen_op_record(pen_program *program, const pen_image *image, pen_launch launch, pen_error *err);
#define PEN_ARGUMENTS(args) .arguments = &(args), .argument_bytes = sizeof(args)

#endif
