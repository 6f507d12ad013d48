// Unpacking windows straight from a patch into SrcB, so that no tap is ever copied. For the unpack thread.
//
// A tile's 32 output pixels are a few *pieces* of rows of the image. At any tap and in any plane, their input pixels
// lie at the same distances from one another. So one list of instructions serves them all, and only the address
// changes:
//
//     a plane of the patch                          SrcB
//     0 0 0 0 0 0 0 0 0                             +-------+
//     0 . . . a a a a 0     one UNPACR a piece,     | a b c |  rows 0 to 31: this plane
//     0 b b b b b b b 0     or with a stride   -->  +-------+
//     0 c c c . . . . 0     one a pixel             | a b c |  rows 32 to 63: the next
//                                                   +-------+
//
// The input's Y counter says where a piece comes from, and the output's Z counter where it goes (ISA: UNPACR_Regular).
// Only SrcB takes a piece at any row.
#ifndef PEN_KERNELS_CONVOLUTION_WINDOWS_H
#define PEN_KERNELS_CONVOLUTION_WINDOWS_H

#include "device/kernels/convolution/position.h"
#include "device/kernels/convolution/walk.h"

typedef struct {
    bool is_strided;
    uint32_t x_dim, z_stride;     // datums for the input's Y counter, and bytes for the output's Z counter
    uint32_t pitch, image_rows;   // the first in windows, from a row of the patch to the next
    uint32_t first_tap, row_taps; // bytes from a window's corner to its first tap; taps along the width
    int32_t across, down;         // bytes to the next tap
    pen_tile patch;
    uint32_t first_row, loads, kept; // of the patch; blocks and chunks that have been waited for; patches gone through
    // For each row of the block: without a stride, its REPLAY. With one, where its instructions start in `list`.
    uint32_t rows[PEN_IM2COL_MOST_ROWS + 1];
    uint32_t list[2 * PEN_MOST_STRIDED_PIECES];
    pen_im2col source;
} windows;

PEN_INLINE uint32_t set_counter(uint32_t channel, uint32_t axis, uint32_t value) {
    return PEN_INSN(SETADC, .units = PEN_ADC_UNPACKER1, .channel = channel, .axis = axis) + value;
}

#define UNPACK_PIECE(...) PEN_INSN(UNPACR, .unpacker = PEN_UNPACKER_B, .multi_context = 1, .last = 1, __VA_ARGS__)

// Undoes what pieces have done to unpacker B's counters.
PEN_INLINE void unpack_whole_tiles(void) {
    if (!PEN_IS_UNPACK)
        return;
    PEN_PUSH(SETADCXY, .units = PEN_ADC_UNPACKER1, .mask = PEN_ADC_ALL);
    PEN_PUSH(SETADCZW, .units = PEN_ADC_UNPACKER1, .mask = PEN_ADC_Z1);
    PEN_PUSH(SETADCXX, .units = PEN_ADC_UNPACKER1, .x1 = PEN_TILE_WIDTH * PEN_TILE_WIDTH - 1);
}

// Sets unpacker B up for the left operand. The input's Y counter then counts windows, and the output's Z counter rows.
// Whole tiles do not depend on either, unless they are block floats: before those, call expect_faces.
PEN_INLINE void expect_pieces(const windows *u, pen_layout left) {
    if (!PEN_IS_UNPACK)
        return;
    pen_unpack_expect(PEN_UNPACKER_B, left, PEN_TO_SOURCE);
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_UNPACKER1);
    pen_config_set(PEN_UNPACK_FIELD(PEN_UNPACKER_B, X_DIM), u->x_dim);
    pen_config_set(PEN_UNPACK_FIELD(PEN_UNPACKER_B, Z_STRIDE), u->z_stride);
}

PEN_INLINE void expect_faces(void) {
    if (PEN_IS_UNPACK)
        PEN_SELF->setup[PEN_UNPACKER_B] = 0;
}

PEN_OUTLINE void open_windows(windows *u, const pen_convolution_args *args) {
    pen_layout layout = args->source.in.layout;
    int32_t pixel_bytes =
        PEN_FACE_WIDTH * (PEN_LAYOUT_FORMAT(layout) == PEN_DATA_FP32 ? sizeof(float) : sizeof(uint16_t));
    u->z_stride = pixel_bytes;
    u->x_dim = args->patches.rows ? args->source.x.stride * PEN_FACE_WIDTH : PEN_FACE_DATUMS;
    expect_pieces(u, layout);
    if (!args->patches.rows)
        return;
    u->source = args->source;
    const pen_im2col_axis *y = &u->source.y, *x = &u->source.x;
    int32_t row_bytes = (int32_t)args->patches.row_pixels * pixel_bytes;
    u->is_strided = x->stride > 1;
    u->pitch = args->patches.row_pixels / x->stride;
    u->image_rows = args->patches.image_rows;
    u->first_tap = (y->offset - pen_axis_origin(y)) * row_bytes + (x->offset - pen_axis_origin(x)) * pixel_bytes;
    u->row_taps = x->taps;
    u->across = x->dilation * pixel_bytes;
    u->down = y->dilation * row_bytes;
    u->loads = 1;
    pen_unpack_set_step(PEN_STEP_LEFT, args->pairs_taps ? u->across : (int32_t)args->patches.rows * row_bytes);
    if (!u->is_strided)
        return;
    pen_replay_record(0, PEN_TILE_WIDTH - 1);
#pragma unroll
    for (uint32_t i = 1; i < PEN_TILE_WIDTH; i++)
        pen_push(UNPACK_PIECE(.y0_inc = 1, .z1_inc = 1));
}

// Lists the instructions for each row of the block. Each list lacks its last UNPACR, which differs between the planes.
// Rows after the last pixel keep what SrcB held before.
PEN_OUTLINE void list_pieces(windows *u, const walk *w) {
    const pen_im2col *source = &u->source;
    uint32_t pixel = w->row * PEN_TILE_WIDTH, slots = 0, width = source->x.out;
    position at = position_of(source, pixel);
    if (w->starts_span)
        u->first_row = at.image * u->image_rows + at.y * source->y.stride;
    for (uint32_t i = 0; i < w->rows; i++, pixel += PEN_TILE_WIDTH) {
        uint32_t pixels = pen_min(PEN_TILE_WIDTH, source->pixels - pixel), first_slot = slots;
        for (uint32_t done = 0, count; done < pixels; done += count) {
            uint32_t from = (at.image * u->image_rows + at.y * source->y.stride - u->first_row) * u->pitch + at.x;
            count = pen_min(pixels - done, width - at.x);
            uint32_t is_last = done + count == pixels;
            move_on(source, &at, count);
            if (u->is_strided) {
                u->list[slots++] = set_counter(0, PEN_AXIS_Y, from);
                u->list[slots++] = count > is_last ? PEN_INSN(REPLAY, .count = count - is_last) : PEN_INSN(NOP);
                continue;
            }
            uint32_t own = pen_min(count, PEN_UNPACK_MOST_ROWS), rest = is_last ? 0 : count - own;
            uint32_t length = 3 - is_last + pen_div_up(rest, PEN_INCREMENT_MOST_ROWS);
            pen_replay_record(slots, length);
            pen_push(set_counter(0, PEN_AXIS_Y, from));
            PEN_PUSH(SETADCXX, .units = PEN_ADC_UNPACKER1, .x1 = count * PEN_FACE_WIDTH - 1);
            if (!is_last)
                pen_push(UNPACK_PIECE(.z1_inc = own));
            for (uint32_t part; (part = pen_min(rest, PEN_INCREMENT_MOST_ROWS)); rest -= part)
                PEN_PUSH(INCADCZW, .units = PEN_ADC_UNPACKER1, .z1 = part);
            slots += length;
        }
        u->rows[i] = u->is_strided ? first_slot : PEN_INSN(REPLAY, .index = first_slot, .count = slots - first_slot);
    }
    u->rows[w->rows] = slots;
}

// A page of the walk goes between these two calls, which the math thread may make too.

PEN_INLINE void begin_windows(windows *u, const walk *w) {
    if (!PEN_IS_UNPACK)
        return;
    if (!w->page) {
        list_pieces(u, w);
        u->kept = w->starts_panel ? 0 : u->kept;
    }
    if (!w->tap && patches_travel(w)) {
        pen_wait_at_least(pen_semaphore(WRITER_SEMAPHORE), ++u->loads);
        pen_wait_at_least(pen_semaphore(READER_SEMAPHORE), u->loads);
    }
    u->patch = pen_cb_page_ahead(PEN_MATMUL_LEFT, u->kept);
    if (u->is_strided)
        PEN_PUSH(SETADCXX, .units = PEN_ADC_UNPACKER1, .x1 = PEN_FACE_WIDTH - 1);
}

PEN_INLINE bool ends_patch(const walk *w) {
    return w->ends_span && w->tap + w->page_taps == w->taps;
}

PEN_INLINE void end_windows(windows *u, const walk *w) {
    if (PEN_IS_UNPACK && ends_patch(w) && w->keeps_patches)
        u->kept++;
    else if (ends_patch(w))
        pen_cb_pop(PEN_MATMUL_LEFT);
}

typedef struct {
    uint32_t row, address, left_in_row;
} tap_walk;

PEN_INLINE tap_walk first_tap(const windows *u, uint32_t tap) {
    uint32_t y = tap / u->row_taps, x = tap - y * u->row_taps, row = u->patch.address + u->first_tap + y * u->down;
    return (tap_walk){row, row + x * u->across, u->row_taps - x};
}

// Points the unpacker at the tap's first plane, and moves on to the next tap.
PEN_INLINE void point_at_tap(const windows *u, tap_walk *tap) {
    pen_unpack_point(PEN_UNPACKER_B, (pen_tile){.address = tap->address});
    tap->address += u->across;
    if (--tap->left_in_row)
        return;
    tap->left_in_row = u->row_taps;
    tap->address = tap->row += u->down;
}

PEN_INLINE void unpack_pieces(const windows *u, uint32_t row) {
    if (!u->is_strided)
        return pen_push(u->rows[row]);
    const uint32_t *next = u->list + u->rows[row], *end = u->list + u->rows[row + 1];
#pragma nounroll
    do {
        pen_push(next[0]);
        pen_push(next[1]);
    } while ((next += 2) < end);
}

PEN_INLINE void unpack_left_plane(const windows *u, uint32_t row) {
    unpack_pieces(u, row);
    pen_push(UNPACK_PIECE());
    pen_push(set_counter(1, PEN_AXIS_Z, PEN_TILE_WIDTH));
}

PEN_INLINE void unpack_right_plane(const windows *u, uint32_t row) {
    unpack_pieces(u, row);
    pen_push(UNPACK_PIECE(.flip = 1));
    pen_push(set_counter(1, PEN_AXIS_Z, 0));
}

// Gives the matrix unit the next two planes.
PEN_INLINE void unpack_window(const windows *u, uint32_t row) {
    // A step needs an instruction between it and the unpacker's next, and a list starts with one.
    unpack_left_plane(u, row);
    pen_unpack_start_step(PEN_UNPACKER_B, PEN_STEP_LEFT);
    unpack_right_plane(u, row);
    pen_unpack_step(PEN_UNPACKER_B, PEN_STEP_LEFT);
}

#endif
