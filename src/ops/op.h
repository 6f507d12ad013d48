// What the ops share: checks on tensors, the choice of cores, staging tensors, and recording a built-in kernel.
#ifndef PEN_OPS_OP_H
#define PEN_OPS_OP_H

#include "base/arith.h"
#include "ops/layout.h"
#include "penrose/function.h"
#include "runtime/steps.h"

// For pen_op_extent.
enum { PEN_COLUMNS, PEN_ROWS, PEN_FIRST_BATCH };

// A tensor's shape for a message: "%s".
#define PEN_SHAPE_OF(tensor) pen_tensor_shape_text(tensor).text

static inline uint32_t pen_op_height(const pen_tensor *tensor) {
    return PEN_LAYOUT_HEIGHT(tensor->tiles.layout);
}

// The dimension `back` places before the last; 1 beyond the first.
static inline size_t pen_op_extent(const pen_tensor *tensor, uint32_t back) {
    return back < tensor->spec.rank ? tensor->spec.shape[tensor->spec.rank - 1 - back] : 1;
}

// The tensor's spec with that dimension changed.
pen_tensor_spec pen_op_resized(pen_tensor_spec spec, uint32_t back, size_t extent);

// Whether the dimensions from `back` places before the last to the first are equal; or each equal, or 1 in `in`.
bool pen_op_same_from(const pen_tensor *a, const pen_tensor *b, uint32_t back);
bool pen_op_broadcasts_from(const pen_tensor *in, const pen_tensor *out, uint32_t back);

static inline bool pen_op_same_shape(const pen_tensor *a, const pen_tensor *b) {
    return pen_op_same_from(a, b, PEN_COLUMNS);
}

// Whether the compiler has proved that the matrix unit can take all of its values.
static inline bool pen_op_is_moderate(const pen_tensor *tensor) {
    return tensor->storage->bound && tensor->storage->bound < (float)(1ull << PEN_MODERATE_EXPONENT);
}

static inline bool pen_op_is_vector(const pen_tensor *tensor, uint32_t length) {
    return tensor->tiles.batches * tensor->tiles.rows == 1 && tensor->tiles.cols == length;
}

// Whether `heads`, whose matrices are heads, has before their number the batch dimensions of `rows`.
bool pen_op_has_batches(const pen_tensor *heads, const pen_tensor *rows);

// Whether the two share any tile.
bool pen_op_overlap(const pen_tensor *a, const pen_tensor *b);

// Fails unless each tensor that is not NULL is fp32, bf16, BFP8 or BFP4.
pen_status pen_op_check_floats(const char *op, const pen_tensor *const *tensors, size_t count, pen_error *err);
#define PEN_OP_CHECK_FLOATS(op, err, ...)                        \
    pen_op_check_floats(op, (const pen_tensor *[]){__VA_ARGS__}, \
                        sizeof((const void *[]){__VA_ARGS__}) / sizeof(void *), err)

// The same, but int32, uint32 and bool pass too.
pen_status pen_op_check_movable(const char *op, const pen_tensor *tensor, pen_error *err);

// Fails if writing `out` could change a part of `in` that has yet to be read: if they overlap but are not the same.
pen_status pen_op_check_in_place(const char *op, const pen_tensor *out, const pen_tensor *in, pen_error *err);
pen_status pen_op_check_apart(const char *op, const pen_tensor *out, const pen_tensor *in, pen_error *err);

pen_status pen_op_number(const char *op, pen_number number, pen_dynamic *dynamic, pen_error *err);

// The largest rectangle of at most `cores` cores; one core at least.
pen_rect pen_op_cores(const pen_steps *steps, uint64_t cores);

// The smallest rectangle of at least `cores` cores, or the whole grid.
pen_rect pen_op_cores_for(const pen_steps *steps, uint64_t cores);

// How many tiles make a page of a streamed row, so that reads are long and buffers small.
uint32_t pen_op_page_tiles(const pen_tensor *tensor);

// A buffer of two pages, so that one fills while the other is used.
static inline pen_buffer pen_op_stream(const pen_tiles *tiles, uint32_t page_tiles) {
    return (pen_buffer){tiles->layout, page_tiles, 2};
}

// A buffer of so many bytes lets a core go on while its bank serves the others, or mostly reads, or mostly writes.
enum { PEN_DEEP_BYTES = 192 << 10 };

// The tiles of a page of about 8 KB, however narrow the tensor is; and a deep buffer, of two pages at least.
uint32_t pen_op_stream_tiles(const pen_tiles *tiles);
pen_buffer pen_op_deep_stream(const pen_tiles *tiles, uint32_t page_tiles);

// A buffer of at least `bytes` that one core has to itself.
pen_buffer pen_op_scratch(uint64_t bytes);

// The step of pen_empty_op.
pen_status pen_lower_empty_op(pen_steps *steps, pen_error *err);

// Adds `launch` with this image as its kernel.
pen_status pen_op_record(pen_steps *steps, const pen_image *image, pen_launch launch, pen_error *err);
#define PEN_ARGUMENTS(args) .arguments = &(args), .argument_bytes = sizeof(args)

// A kernel takes tensors in the forms that suit it. An op stages any other through a temporary of such a form.

// The tensor's own format, or for a block float bf16, which holds it exactly.
static inline pen_format pen_op_element_format(const pen_tensor *tensor) {
    return pen_element_bytes(tensor->spec.format) ? tensor->spec.format : PEN_BF16;
}

// `*staged` is `out` if it has that format and height of tiles; else a temporary, which pen_lower_copy must then
// deliver.
pen_status pen_op_stage_output(pen_steps *steps, pen_tensor *out, pen_format format, uint32_t height,
                               pen_tensor **staged, pen_error *err);

// Replaces `*in` by a copy that the program makes, unless it has that format and height already.
pen_status pen_op_stage_input(pen_steps *steps, const pen_tensor **in, pen_format format, uint32_t height,
                              pen_error *err);

// The same for the height alone; and then binding it.
pen_status pen_op_stage_height(pen_steps *steps, const pen_tensor **in, uint32_t height, pen_error *err);
pen_status pen_op_bind_as(pen_steps *steps, const pen_tensor *tensor, uint32_t height, pen_tiles *tiles,
                          pen_error *err);

// The element-wise kernel's copy, which converts and broadcasts.
pen_status pen_op_convert(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err);

// As staging, for rows of heads that are `width` wide: in a temporary, each head is padded to a multiple of 32.
pen_status pen_op_pad_input(pen_steps *steps, const pen_tensor **in, uint32_t width, pen_error *err);
pen_status pen_op_pad_output(pen_steps *steps, pen_tensor *out, uint32_t width, pen_tensor **padded, pen_error *err);
pen_status pen_op_deliver_padded(pen_steps *steps, pen_tensor *out, const pen_tensor *padded, uint32_t width,
                                 pen_error *err);

#endif
