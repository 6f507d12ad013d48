// Converting arrays of single elements. Floats use the vector routines; integers go one by one through a double.
#include <math.h>

#include "base/error.h"
#include "format/tile.h"
#include "format/view.h"

static void convert_floats(const uint8_t *from, pen_format from_format, uint8_t *to, pen_format to_format,
                           size_t count) {
    const pen_routines simd = pen_routines_for(pen_simd_best());
    const size_t from_bytes = pen_element_bytes(from_format), to_bytes = pen_element_bytes(to_format);
    while (count >= PEN_TILE) {
        size_t rows = PEN_MIN(count / PEN_TILE, PEN_TILE);
        pen_rows in = pen_dense_rows(from, from_bytes), out = pen_dense_rows(to, to_bytes);
        pen_recode(&simd, &out, to_format, &in, from_format, rows);
        from = pen_run(&in, rows, 0);
        to = pen_run(&out, rows, 0);
        count -= rows * PEN_TILE;
    }
    if (count) {
        uint8_t padded[PEN_TILE * PEN_MAX_ELEMENT_BYTES] = {0}, converted[sizeof padded];
        memcpy(padded, from, count * from_bytes);
        convert_floats(padded, from_format, converted, to_format, PEN_TILE);
        memcpy(to, converted, count * to_bytes);
    }
}

// How many values an integer format has.
static double range_of(pen_format format) {
    return (double)(1ull << pen_formats[format].bits);
}

static double lowest_of(pen_format format) {
    return pen_formats[format].kind == PEN_NUMBER_SIGNED ? -range_of(format) / 2 : 0;
}

// Up to 32 elements as doubles, which hold every format exactly.
static void load_values(double *values, const uint8_t *from, pen_format format, size_t count) {
    if (!pen_is_integer(format)) {
        float floats[PEN_TILE];
        convert_floats(from, format, (uint8_t *)floats, PEN_FP32, count);
        for (size_t i = 0; i < count; i++)
            values[i] = floats[i];
        return;
    }
    const size_t bytes = pen_element_bytes(format);
    for (size_t i = 0; i < count; i++) {
        double value = pen_load_bits(from + i * bytes, bytes);
        if (format == PEN_BOOL)
            value = value != 0;
        values[i] = value < lowest_of(format) + range_of(format) ? value : value - range_of(format);
    }
}

// An inexact result gets an odd last bit, so that rounding it again to fewer bits equals rounding `value` once.
static float round_to_odd(double value) {
    float nearest = (float)value;
    uint32_t toward_zero = pen_f32_bits(nearest) - (fabs((double)nearest) > fabs(value));
    return pen_f32_from_bits(toward_zero | (nearest != value));
}

static void store_values(uint8_t *to, pen_format format, const double *values, size_t count) {
    if (!pen_is_integer(format)) {
        float floats[PEN_TILE];
        for (size_t i = 0; i < count; i++)
            floats[i] = format == PEN_FP32 ? (float)values[i] : round_to_odd(values[i]);
        convert_floats((const uint8_t *)floats, PEN_FP32, to, format, count);
        return;
    }
    const size_t bytes = pen_element_bytes(format);
    for (size_t i = 0; i < count; i++) {
        int64_t whole = format == PEN_BOOL ? values[i] != 0 : (int64_t)values[i];
        memcpy(to + i * bytes, &whole, bytes); // hosts are little-endian, as the chip is
    }
}

static pen_status check_integers(const pen_view *from, pen_format from_format, pen_format to_format, pen_error *err) {
    const double lowest = lowest_of(to_format), end = lowest + range_of(to_format);
    for (size_t first = 0; first < from->cols; first += PEN_TILE) {
        double values[PEN_TILE];
        size_t count = PEN_MIN(from->cols - first, PEN_TILE);
        load_values(values, pen_view_at(from, 0, first), from_format, count);
        for (size_t i = 0; i < count; i++)
            if (!(values[i] >= lowest && values[i] < end) || values[i] != (double)(int64_t)values[i])
                return pen_fail(err, PEN_ERR_ARGUMENT, "element %zu is %.10g, which %s cannot hold", first + i,
                                values[i], pen_format_name(to_format));
    }
    return PEN_OK;
}

static void convert_values(const pen_view *from, pen_format from_format, const pen_view *to, pen_format to_format) {
    for (size_t first = 0; first < from->cols; first += PEN_TILE) {
        double values[PEN_TILE];
        size_t count = PEN_MIN(from->cols - first, PEN_TILE);
        load_values(values, pen_view_at(from, 0, first), from_format, count);
        store_values(pen_view_at(to, 0, first), to_format, values, count);
    }
}

static pen_status view_array(const void *data, pen_format format, size_t count, pen_view *view, pen_error *err) {
    return pen_view_of(&(pen_matrix){(void *)data, format, .rows = 1, .cols = count, .col_stride = 1}, view, err);
}

pen_status pen_convert(const void *from, pen_format from_format, void *to, pen_format to_format, size_t count,
                       pen_error *err) {
    pen_view in, out;
    PEN_TRY(view_array(from, from_format, count, &in, err));
    PEN_TRY(view_array(to, to_format, count, &out, err));
    if (!count)
        return PEN_OK;
    if (pen_view_overlaps(&in, to, count * out.bytes))
        return pen_fail(err, PEN_ERR_ARGUMENT, "the elements and their conversion overlap in memory");

    if (from_format == to_format) {
        pen_view_copy(&out, &in);
    } else if (!pen_is_integer(from_format) && !pen_is_integer(to_format)) {
        convert_floats(from, from_format, to, to_format, count);
    } else {
        if (pen_is_integer(to_format) && to_format != PEN_BOOL)
            PEN_TRY(check_integers(&in, from_format, to_format, err));
        convert_values(&in, from_format, &out, to_format);
    }
    return PEN_OK;
}
