// The taps and weights of average pooling and resizing along one axis.
#include <math.h>
#include <stdlib.h>

#include "ops/convolution/gather.h"

enum { MOST_ENTRIES = 1 << 26, NO_INPUT = -1 };

static pen_tap average_tap(const pen_resampling *how, uint32_t output, uint32_t tap) {
    const pen_im2col_axis *axis = &how->windows;
    int64_t in = axis->in, start = (int64_t)output * axis->stride + axis->offset;
    int64_t end = PEN_MIN(start + axis->taps, in - axis->offset);
    if (axis->kind == PEN_AXIS_ADAPTIVE) {
        start = output * in / axis->out;
        end = (int64_t)pen_ceil_div((output + 1) * in, axis->out);
    }
    int64_t input = start + tap, count = how->count_padding ? end - start : PEN_MIN(end, in) - PEN_MAX(start, 0);
    if (input < 0 || input >= PEN_MIN(end, in))
        return (pen_tap){NO_INPUT};
    return (pen_tap){(int32_t)input, (float)(1.0 / (double)(how->divisor ? how->divisor : count))};
}

// Keys' cubic kernel, with PyTorch's constant.
static float cubic_weight(float distance) {
    const float a = -0.75f;
    return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                         : ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

// Places are computed in fp32, as PyTorch's are, so that the same pixels are nearest.
static pen_tap resize_tap(const pen_resampling *how, uint32_t output, uint32_t tap) {
    uint32_t in = how->windows.in, out = how->windows.out;
    float scale = how->scale > 0 ? (float)(1 / how->scale) : (float)in / (float)out, at = (float)output;
    if (how->align_corners)
        scale = out > 1 ? (float)(in - 1) / (float)(out - 1) : 0;
    float place = how->align_corners ? scale * at : scale * (at + 0.5f) - 0.5f, weight = 1;
    if (how->mode == PEN_RESIZE_LINEAR)
        place = in == out ? at : fmaxf(place, 0);
    float below = fminf(floorf(place), (float)(in - 1)), part = fminf(place - below, 1);
    double input = below;
    switch (how->mode) {
    case PEN_RESIZE_NEAREST: input = floorf(at * scale); break;
    case PEN_RESIZE_NEAREST_EXACT: input = floorf((at + 0.5f) * scale); break;
    case PEN_RESIZE_LINEAR:
        input += in == out ? 0 : tap;
        weight = tap ? part : 1 - part;
        break;
    case PEN_RESIZE_CUBIC:
        input += (double)tap - 1;
        weight = cubic_weight(fabsf((float)tap - 1 - part));
        break;
    }
    return (pen_tap){(int32_t)fmin(fmax(input, 0), in - 1), weight};
}

static uint32_t forward_taps(const pen_resampling *how) {
    return how->averages                    ? how->windows.taps
           : how->mode == PEN_RESIZE_CUBIC  ? 4
           : how->mode == PEN_RESIZE_LINEAR ? 2
                                            : 1;
}

// Counts the taps of each of the table's outputs, and gives the most. With a table, it also enters them.
static uint32_t list_taps(const pen_resampling *how, uint32_t outputs, uint32_t *counts, pen_tap *table) {
    uint32_t most = 1;
    for (uint32_t i = 0; i < outputs; i++)
        counts[i] = 0;
    for (uint32_t output = 0; output < how->windows.out; output++)
        for (uint32_t tap = 0; tap < forward_taps(how); tap++) {
            pen_tap found = (how->averages ? average_tap : resize_tap)(how, output, tap);
            if (found.input == NO_INPUT)
                continue;
            uint32_t to = how->backward ? (uint32_t)found.input : output;
            if (table)
                table[(size_t)counts[to] * outputs + to] =
                    how->backward ? (pen_tap){(int32_t)output, found.weight} : found;
            counts[to]++;
            most = PEN_MAX(most, counts[to]);
        }
    return most;
}

static pen_status check_entries(uint64_t entries, pen_error *err) {
    if (entries > MOST_ENTRIES)
        return pen_fail(err, PEN_ERR_RANGE, "pooling and resizing take at most 2^26 taps along one axis of an image");
    return PEN_OK;
}

static pen_status upload_table(pen_steps *steps, const pen_resampling *how, pen_im2col_axis *axis, uint32_t *counts,
                               pen_im2col *source, pen_error *err) {
    axis->taps = list_taps(how, axis->out, counts, NULL);
    uint64_t entries = pen_round_up((uint64_t)axis->taps * axis->out, PEN_NOC_DRAM_READ_ALIGN / sizeof(pen_tap));
    PEN_TRY(check_entries(entries, err));
    pen_tap *table = malloc(entries * sizeof *table);
    if (!table)
        return pen_fail_no_memory(err);
    for (size_t i = 0; i < entries; i++)
        table[i] = (pen_tap){NO_INPUT};
    list_taps(how, axis->out, counts, table);
    source->table_bytes = entries * sizeof *table;
    pen_status status = pen_steps_constant(steps, table, source->table_bytes, &source->table, err);
    free(table);
    return status;
}

pen_status pen_tabulate(pen_steps *steps, const pen_resampling *how, pen_sliding *sliding, pen_im2col *source,
                        pen_error *err) {
    pen_im2col_axis *axis = sliding->y.kind == PEN_AXIS_TABLE ? &sliding->y : &sliding->x;
    PEN_TRY(check_entries(PEN_MAX((uint64_t)forward_taps(how) * how->windows.out, axis->out), err));
    if (steps->checking)
        return PEN_OK;
    uint32_t *counts = malloc(axis->out * sizeof *counts);
    pen_status status = counts ? upload_table(steps, how, axis, counts, source, err) : pen_fail_no_memory(err);
    free(counts);
    return status;
}
