#include "format/traits.h"

#include <limits.h>
#include <stdio.h>

#include "base/arith.h"
#include "base/error.h"
#include "penrose/quantized.h"

const pen_format_traits pen_formats[PEN_FORMATS] = {
    [PEN_FP32] = {"fp32", PEN_NUMBER_FLOAT, 32, 0x7f800000}, [PEN_BF16] = {"bf16", PEN_NUMBER_FLOAT, 16, 0x7f80},
    [PEN_FP16] = {"fp16", PEN_NUMBER_FLOAT, 16, 0x7c00},     [PEN_BFP8] = {"bfp8", PEN_NUMBER_BLOCK, 8, 0},
    [PEN_BFP4] = {"bfp4", PEN_NUMBER_BLOCK, 4, 0},           [PEN_BFP2] = {"bfp2", PEN_NUMBER_BLOCK, 2, 0},
    [PEN_E4M3] = {"e4m3", PEN_NUMBER_FLOAT, 8, 0x7f},        [PEN_E5M2] = {"e5m2", PEN_NUMBER_FLOAT, 8, 0x7c},
    [PEN_INT8] = {"int8", PEN_NUMBER_SIGNED, 8, 0},          [PEN_UINT8] = {"uint8", PEN_NUMBER_UNSIGNED, 8, 0},
    [PEN_UINT16] = {"uint16", PEN_NUMBER_UNSIGNED, 16, 0},   [PEN_INT32] = {"int32", PEN_NUMBER_SIGNED, 32, 0},
    [PEN_UINT32] = {"uint32", PEN_NUMBER_UNSIGNED, 32, 0},   [PEN_BOOL] = {"bool", PEN_NUMBER_UNSIGNED, 8, 0},
};

static const char *const quantized_names[] = {"q4_0", "q4_1", "q5_0", "q5_1",   "q8_0",   "q2_k", "q3_k",
                                              "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs", "mxfp4"};

// Of those that have tiles on the host.
static bool is_format(pen_format format) {
    return (unsigned)format < PEN_FORMATS;
}

static pen_status check_format(pen_format format, pen_error *err) {
    if (pen_block_values(format))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s exists only as GGUF's blocks, not as tiles or single elements",
                        pen_format_name(format));
    return is_format(format) ? PEN_OK : pen_fail(err, PEN_ERR_ARGUMENT, "%d is not a number format", (int)format);
}

pen_status pen_check_element_format(pen_format format, pen_error *err) {
    PEN_TRY(check_format(format, err));
    if (pen_is_block(format))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s exists only as tiles, not as single elements",
                        pen_format_name(format));
    return PEN_OK;
}

pen_status pen_check_order(pen_tile_order order, pen_error *err) {
    if (order != PEN_FACE_ORDER && order != PEN_ROW_ORDER)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%d is not a tile order", (int)order);
    return PEN_OK;
}

const char *pen_format_name(pen_format format) {
    if (pen_block_values(format))
        return quantized_names[format - PEN_Q4_0];
    return is_format(format) ? pen_formats[format].name : "unknown";
}

pen_status pen_format_parse(const char *name, pen_format *format, pen_error *err) {
    char known[(PEN_MXFP4 + 1) * sizeof ", uint32"];
    size_t used = 0;
    for (pen_format f = 0; f <= PEN_MXFP4; f++) {
        if (name && strcmp(name, pen_format_name(f)) == 0) {
            *format = f;
            return PEN_OK;
        }
        used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", pen_format_name(f));
    }
    return pen_fail(err, PEN_ERR_ARGUMENT, "unknown number format \"%.64s\"; the formats are %s", name ? name : "",
                    known);
}

size_t pen_element_bytes(pen_format format) {
    return is_format(format) && !pen_is_block(format) ? pen_formats[format].bits / CHAR_BIT : 0;
}

size_t pen_tile_bytes(pen_format format) {
    if (!is_format(format))
        return 0;
    return PEN_TILE_VALUES / CHAR_BIT * pen_formats[format].bits + (pen_is_block(format) ? PEN_TILE_EXPONENTS : 0);
}

pen_status pen_tiled_size_of(size_t rows, size_t cols, pen_format format, pen_tiled_size *size, pen_error *err) {
    PEN_TRY(check_format(format, err));
    pen_tiled_size s = {.strips = pen_ceil_div(rows, PEN_TILE), .tiles_per_strip = pen_ceil_div(cols, PEN_TILE)};
    if (__builtin_mul_overflow(s.tiles_per_strip, pen_tile_bytes(format), &s.strip_bytes) ||
        __builtin_mul_overflow(s.strips, s.strip_bytes, &s.bytes) || s.bytes > PTRDIFF_MAX)
        return pen_fail(err, PEN_ERR_RANGE, "a %zux%zu matrix is too large to address as %s tiles", rows, cols,
                        pen_format_name(format));
    s.tiles = s.strips * s.tiles_per_strip;
    *size = s;
    return PEN_OK;
}

pen_status pen_tiled_index(size_t rows, size_t cols, pen_tile_order order, size_t row, size_t col, size_t *index,
                           pen_error *err) {
    PEN_TRY(pen_check_order(order, err));
    if (row >= rows || col >= cols)
        return pen_fail(err, PEN_ERR_RANGE, "element (%zu, %zu) is outside a %zux%zu matrix", row, col, rows, cols);
    pen_tiled_size size; // with one byte a value, every index fits if the bytes do
    PEN_TRY(pen_tiled_size_of(rows, cols, PEN_UINT8, &size, err));

    pen_tile_steps steps = pen_steps_of(order);
    size_t tile = row / PEN_TILE * size.tiles_per_strip + col / PEN_TILE;
    size_t across = col % PEN_TILE / PEN_FACE * (size_t)steps.right + col % PEN_FACE;
    *index = tile * PEN_TILE_VALUES + pen_row_start(steps, row % PEN_TILE) + across;
    return PEN_OK;
}
