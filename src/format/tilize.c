// The public tilize and untilize. Everything is checked before the first byte is written.
#include <math.h>

#include "base/error.h"
#include "format/walk.h"

static pen_status check_buffer(const pen_tile_job *job, size_t tiles_bytes, pen_error *err) {
    if (!job->tiles || tiles_bytes < job->size.bytes)
        return pen_fail(err, PEN_ERR_RANGE, "%zux%zu values take %zu bytes as %s tiles, but the buffer has %zu",
                        job->matrix.rows, job->matrix.cols, job->size.bytes, pen_format_name(job->tiling.format),
                        job->tiles ? tiles_bytes : 0);
    if (pen_view_overlaps(&job->matrix, job->tiles, job->size.bytes))
        return pen_fail(err, PEN_ERR_ARGUMENT, "the matrix and its tiles overlap in memory");
    return PEN_OK;
}

// The job for the whole matrix, or for one strip of it if `strip` is not NULL.
static pen_status plan(const pen_matrix *matrix, const size_t *strip, pen_tiling tiling, const void *tiles,
                       size_t tiles_bytes, pen_tile_job *job, pen_error *err) {
    *job = (pen_tile_job){.simd = pen_routines_for(pen_simd_best()),
                          .format = matrix->format,
                          .tiles = (uint8_t *)tiles,
                          .tiling = tiling};
    PEN_TRY(pen_check_order(tiling.order, err));
    PEN_TRY(pen_view_of(matrix, &job->matrix, err));
    if (strip && *strip >= pen_ceil_div(matrix->rows, PEN_TILE))
        return pen_fail(err, PEN_ERR_RANGE, "a matrix of %zu rows has no strip %zu", matrix->rows, *strip);
    if (strip && matrix->cols)
        job->matrix = pen_view_part(&job->matrix, *strip * PEN_TILE, 0, PEN_TILE, matrix->cols);
    PEN_TRY(pen_tiled_size_of(job->matrix.rows, job->matrix.cols, tiling.format, &job->size, err));
    if (matrix->format != tiling.format && (pen_is_integer(matrix->format) || pen_is_integer(tiling.format)))
        return pen_fail(err, PEN_ERR_ARGUMENT, "a matrix of %s does not match %s tiles: integers keep their format",
                        pen_format_name(matrix->format), pen_format_name(tiling.format));
    return job->size.tiles ? check_buffer(job, tiles_bytes, err) : PEN_OK;
}

// An Inf or NaN would take the exponent of its 15 neighbours with it.
static pen_status check_finite(const pen_tile_job *job, size_t first_row, pen_error *err) {
    uint32_t bits = pen_formats[job->format].not_finite;
    size_t row, col;
    if (!pen_view_find(&job->simd, &job->matrix, (pen_pattern){bits, bits}, &row, &col))
        return PEN_OK;
    float value;
    PEN_TRY(pen_convert(pen_view_at(&job->matrix, row, col), job->format, &value, PEN_FP32, 1, err));
    const char *name = isnan(value) ? "NaN" : value < 0 ? "-Inf" : "Inf";
    return pen_fail(err, PEN_ERR_ARGUMENT, "element (%zu, %zu) is %s, which %s cannot hold", first_row + row, col, name,
                    pen_format_name(job->tiling.format));
}

// Sign and magnitude has no code for the lowest two's-complement number.
static pen_status check_magnitudes(const pen_tile_job *job, size_t first_row, pen_error *err) {
    uint32_t sign = 1u << (pen_formats[job->format].bits - 1);
    size_t row, col;
    if (!pen_view_find(&job->simd, &job->matrix, (pen_pattern){sign | (sign - 1), sign}, &row, &col))
        return PEN_OK;
    return pen_fail(err, PEN_ERR_ARGUMENT, "element (%zu, %zu) is -%u, which the chip's sign-magnitude %s cannot hold",
                    first_row + row, col, sign, pen_format_name(job->format));
}

static size_t matrix_bytes(const pen_tile_job *job) {
    return job->matrix.rows * job->matrix.cols * job->matrix.bytes;
}

static pen_status tilize(const pen_matrix *matrix, const size_t *strip, pen_tiling tiling, void *tiles,
                         size_t tiles_bytes, pen_error *err) {
    pen_tile_job job;
    PEN_TRY(plan(matrix, strip, tiling, tiles, tiles_bytes, &job, err));
    if (!job.size.tiles)
        return PEN_OK;
    size_t first_row = strip ? *strip * PEN_TILE : 0;
    if (pen_is_block(tiling.format))
        PEN_TRY(check_finite(&job, first_row, err));
    if (pen_formats[tiling.format].kind == PEN_NUMBER_SIGNED)
        PEN_TRY(check_magnitudes(&job, first_row, err));
    job.prefetch = matrix_bytes(&job) >= PEN_PREFETCH_BYTES;
    job.stream = job.size.bytes >= PEN_STREAM_BYTES;
    pen_walk_tilize(&job);
    return PEN_OK;
}

static pen_status untilize(const void *tiles, size_t tiles_bytes, pen_tiling tiling, const pen_matrix *matrix,
                           const size_t *strip, pen_error *err) {
    pen_tile_job job;
    PEN_TRY(plan(matrix, strip, tiling, tiles, tiles_bytes, &job, err));
    if (!job.size.tiles)
        return PEN_OK;
    if (pen_view_overlaps_itself(&job.matrix))
        return pen_fail(err, PEN_ERR_ARGUMENT, "strides %td and %td give two elements of a %zux%zu matrix one address",
                        matrix->row_stride, matrix->col_stride, matrix->rows, matrix->cols);
    job.prefetch = job.size.bytes >= PEN_PREFETCH_BYTES;
    job.stream = matrix_bytes(&job) >= PEN_STREAM_BYTES;
    pen_walk_untilize(&job);
    return PEN_OK;
}

pen_status pen_tilize(const pen_matrix *matrix, pen_format format, void *tiles, size_t tiles_bytes, pen_error *err) {
    return tilize(matrix, NULL, (pen_tiling){format, PEN_FACE_ORDER}, tiles, tiles_bytes, err);
}

pen_status pen_tilize_as(const pen_matrix *matrix, pen_tiling tiling, void *tiles, size_t tiles_bytes, pen_error *err) {
    return tilize(matrix, NULL, tiling, tiles, tiles_bytes, err);
}

pen_status pen_tilize_strip(const pen_matrix *matrix, size_t strip, pen_tiling tiling, void *tiles, size_t tiles_bytes,
                            pen_error *err) {
    return tilize(matrix, &strip, tiling, tiles, tiles_bytes, err);
}

pen_status pen_untilize(const void *tiles, size_t tiles_bytes, pen_format format, const pen_matrix *matrix,
                        pen_error *err) {
    return untilize(tiles, tiles_bytes, (pen_tiling){format, PEN_FACE_ORDER}, matrix, NULL, err);
}

pen_status pen_untilize_as(const void *tiles, size_t tiles_bytes, pen_tiling tiling, const pen_matrix *matrix,
                           pen_error *err) {
    return untilize(tiles, tiles_bytes, tiling, matrix, NULL, err);
}

pen_status pen_untilize_strip(const void *tiles, size_t tiles_bytes, pen_tiling tiling, const pen_matrix *matrix,
                              size_t strip, pen_error *err) {
    return untilize(tiles, tiles_bytes, tiling, matrix, &strip, err);
}
