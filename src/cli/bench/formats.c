// penrose bench formats: the host's tile conversions, beside memcpy of the same matrix.
#include <stdlib.h>

#include "base/arith.h"
#include "cli/bench/bench.h"
#include "penrose/format.h"

typedef struct {
    pen_matrix matrix;
    pen_format format;
    void *tiles; // has room for the matrix too
    size_t tiles_bytes;
} conversion;

static size_t matrix_bytes(const pen_matrix *m) {
    return m->rows * m->cols * pen_element_bytes(m->format);
}

static pen_status copy(void *context, pen_error *err) {
    (void)err;
    conversion *job = context;
    memcpy(job->tiles, job->matrix.data, matrix_bytes(&job->matrix));
    return PEN_OK;
}

static pen_status tilize(void *context, pen_error *err) {
    conversion *job = context;
    return pen_tilize(&job->matrix, job->format, job->tiles, job->tiles_bytes, err);
}

static pen_status untilize(void *context, pen_error *err) {
    conversion *job = context;
    return pen_untilize(job->tiles, job->tiles_bytes, job->format, &job->matrix, err);
}

static pen_status measure(conversion *job, const float *values, json_t *rows, pen_error *err) {
    const pen_matrix *m = &job->matrix;
    pen_tiled_size size;
    double copying, there, back;
    PEN_TRY(pen_tiled_size_of(m->rows, m->cols, job->format, &size, err));
    job->tiles_bytes = size.bytes;
    PEN_TRY(pen_convert(values, PEN_FP32, m->data, m->format, m->rows * m->cols, err));
    PEN_TRY(bench_best_time(copy, job, &copying, err));
    PEN_TRY(bench_best_time(tilize, job, &there, err));
    PEN_TRY(bench_best_time(untilize, job, &back, err));
    return cli_table_add(rows,
                         json_pack("{s:o, s:s, s:s, s:f, s:f, s:f}", "shape", json_sprintf("%zux%zu", m->rows, m->cols),
                                   "matrix", pen_format_name(m->format), "tiles", pen_format_name(job->format),
                                   "memcpy_gb_per_s", (double)matrix_bytes(m) / copying / 1e9, "tilize_percent",
                                   100 * copying / there, "untilize_percent", 100 * copying / back),
                         err);
}

static pen_status measure_shape(size_t rows, size_t cols, json_t *table, pen_error *err) {
    static const pen_format pairs[][2] = {{PEN_FP32, PEN_FP32}, {PEN_BF16, PEN_BF16}, {PEN_FP32, PEN_BF16},
                                          {PEN_FP32, PEN_BFP8}, {PEN_FP32, PEN_BFP4}, {PEN_BF16, PEN_BFP8},
                                          {PEN_BF16, PEN_BFP4}};
    enum { LINE_BYTES = 64 };
    size_t bytes = pen_round_up(rows, PEN_TILE) * pen_round_up(cols, PEN_TILE) * sizeof(float);
    float *values = bench_values(rows * cols);
    void *matrix = aligned_alloc(LINE_BYTES, bytes), *tiles = aligned_alloc(LINE_BYTES, bytes);
    pen_status status = values && matrix && tiles ? PEN_OK : pen_fail_no_memory(err);
    for (size_t i = 0; status == PEN_OK && i < PEN_COUNT(pairs); i++) {
        conversion job = {{matrix, pairs[i][0], rows, cols, (ptrdiff_t)cols, 1}, pairs[i][1], tiles};
        status = measure(&job, values, table, err);
    }
    free(values);
    free(matrix);
    free(tiles);
    return status;
}

static const struct argp parser = {
    .doc = "Times tilize and untilize on one thread. A percentage is their speed beside memcpy of the matrix.",
    .children = (const struct argp_child[]){{&cli_json_argp}, {0}}};

pen_status bench_formats_table(const char *device_name, json_t *rows, pen_error *err) {
    (void)device_name;
    static const size_t shapes[][2] = {{256, 256}, {4096, 4096}, {3001, 5003}};
    for (size_t i = 0; i < PEN_COUNT(shapes); i++)
        PEN_TRY(measure_shape(shapes[i][0], shapes[i][1], rows, err));
    return PEN_OK;
}

pen_status cli_bench_formats(int argc, char **argv, pen_error *err) {
    bool json = false;
    argp_parse(&parser, argc, argv, 0, NULL, &json);
    json_t *rows = json_array();
    return cli_table_finish(rows, json, bench_formats_table(NULL, rows, err), err);
}
