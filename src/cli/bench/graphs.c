// penrose bench graphs: programs of several ops, written the plain way, by the chip's clock; and how long they take to
// compile, by the host's.
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/array.h"
#include "base/clock.h"
#include "cli/bench/bench.h"
#include "cli/chip_time.h"
#include "penrose/ops.h"

typedef PEN_ARRAY(pen_tensor *) tensor_list;

// After a failure its calls do nothing and give NULL.
typedef struct {
    pen_device *device;
    pen_program *program;
    tensor_list inputs, results;
    size_t nodes;
    pen_status status;
    pen_error *err;
} recorder;

static pen_tensor *add_tensor(recorder *r, tensor_list *list, const pen_tensor_spec *spec) {
    if (r->status == PEN_OK)
        r->status = PEN_ARRAY_GROW(list) ? pen_tensor_create(r->device, spec, &list->items[list->count], r->err)
                                         : pen_fail_no_memory(r->err);
    return r->status == PEN_OK ? list->items[list->count++] : NULL;
}

// Times do not depend on the values, so all are zero.
static pen_tensor *input(recorder *r, pen_tensor_spec spec) {
    static const float zero;
    size_t rows = 1, cols = spec.shape[spec.rank - 1];
    for (uint32_t i = 0; i + 1 < spec.rank; i++)
        rows *= spec.shape[i];
    spec.format = PEN_BF16;
    pen_tensor *tensor = add_tensor(r, &r->inputs, &spec);
    if (tensor)
        r->status = pen_tensor_write(tensor, &(pen_matrix){(void *)&zero, PEN_FP32, rows, cols, 0, 0}, r->err);
    return tensor;
}
#define INPUT(r, ...) input(r, (pen_tensor_spec){PEN_SHAPE(__VA_ARGS__)})

static pen_tensor *result(recorder *r) {
    r->nodes++;
    return add_tensor(r, &r->results, &(pen_tensor_spec){.infer = PEN_INFER_ALL});
}

// x = op(...), as a statement.
#define SET(r, x, op, ...)                                               \
    do {                                                                 \
        pen_tensor *made = result(r);                                    \
        if (made)                                                        \
            (r)->status = op((r)->program, made, __VA_ARGS__, (r)->err); \
        (x) = made;                                                      \
    } while (0)

static void one_op(recorder *r, const size_t *size) {
    pen_tensor *x = INPUT(r, size[0], size[1], size[2]);
    SET(r, x, pen_scale, x, 2, 1);
}

static void six_ops(recorder *r, const size_t *size) {
    pen_tensor *x = INPUT(r, size[0], size[1], size[2]), *row = INPUT(r, size[2]), *y;
    SET(r, y, pen_scale, x, 2, 1);
    SET(r, y, pen_apply, y, PEN_RELU);
    SET(r, y, pen_multiply, y, row);
    SET(r, y, pen_add, y, row);
    SET(r, y, pen_add, y, x);
    SET(r, y, pen_scale, y, 0.5f, 0);
}

static void six_ops_with_silu(recorder *r, const size_t *size) {
    pen_tensor *x = INPUT(r, size[0], size[1], size[2]), *row = INPUT(r, size[2]), *y;
    SET(r, y, pen_scale, x, 2, 1);
    SET(r, y, pen_apply, y, PEN_RELU);
    SET(r, y, pen_multiply, y, row);
    SET(r, y, pen_apply, y, PEN_SILU);
    SET(r, y, pen_add, y, x);
    SET(r, y, pen_scale, y, 0.5f, 0);
}

static pen_tensor *heads_of(recorder *r, pen_tensor *x, const size_t *size) {
    SET(r, x, pen_reshape, x, ((int64_t[]){(int64_t)size[0], (int64_t)size[1], (int64_t)size[3], -1}), 4);
    SET(r, x, pen_permute, x, ((int32_t[]){0, 2, 1, 3}), 4);
    return x;
}

static void split_heads(recorder *r, const size_t *size) {
    heads_of(r, INPUT(r, size[0], size[1], size[2]), size);
}

static void transpose(recorder *r, const size_t *size) {
    pen_tensor *x = INPUT(r, size[0], size[1], size[2]);
    SET(r, x, pen_transpose, x);
}

static void slice(recorder *r, const size_t *size) {
    pen_tensor *x = INPUT(r, size[0], size[1], size[2]);
    SET(r, x, pen_slice, x, 1, 1, (int64_t)size[1], 1);
}

// Pictures of 3 channels become a row for each square of 16 pixels, as in a vision transformer.
static void cut_patches(recorder *r, const size_t *size) {
    int64_t pictures = (int64_t)size[0], side = (int64_t)size[1] / 16;
    pen_tensor *x = INPUT(r, size[0], 3, size[1], size[1]);
    SET(r, x, pen_reshape, x, ((int64_t[]){pictures, 3, side, 16, side, 16}), 6);
    SET(r, x, pen_permute, x, ((int32_t[]){0, 2, 4, 1, 3, 5}), 6);
    SET(r, x, pen_reshape, x, ((int64_t[]){pictures * side * side, -1}), 2);
}

// Scattered numbers below `limit`, of rank 2 or 3.
static pen_tensor *indices(recorder *r, pen_tensor_spec spec, size_t limit) {
    enum { PRIME = 7919 };
    size_t cols = spec.shape[spec.rank - 1], rows = spec.shape[0] * (spec.rank > 2 ? spec.shape[1] : 1);
    spec.format = PEN_INT32;
    pen_tensor *tensor = add_tensor(r, &r->inputs, &spec);
    int32_t *values = tensor ? malloc(rows * cols * sizeof *values) : NULL;
    for (size_t i = 0; values && i < rows * cols; i++)
        values[i] = (int32_t)(i * PRIME % limit);
    if (tensor)
        r->status = values ? pen_tensor_write(tensor, &(pen_matrix){values, PEN_INT32, rows, cols, cols, 1}, r->err)
                           : pen_fail_no_memory(r->err);
    free(values);
    return tensor;
}

// The last size is the table's rows.
static void embed(recorder *r, const size_t *size) {
    pen_tensor *table = input(r, (pen_tensor_spec){PEN_SHAPE(size[3], size[2]), .order = PEN_STORE_ROWS});
    pen_tensor *tokens = indices(r, (pen_tensor_spec){PEN_SHAPE(size[0], size[1])}, size[3]);
    SET(r, table, pen_embedding, table, tokens);
}

static void gather(recorder *r, const size_t *size) {
    pen_tensor *x = INPUT(r, size[0], size[1], size[2]);
    pen_tensor *places = indices(r, (pen_tensor_spec){PEN_SHAPE(size[0], size[1], size[2])}, size[2]);
    SET(r, x, pen_gather, x, -1, places);
}

static void scatter(recorder *r, const size_t *size) {
    pen_tensor *x = INPUT(r, size[0], size[1], size[2]);
    pen_tensor *places = indices(r, (pen_tensor_spec){PEN_SHAPE(size[0], size[1], size[2])}, size[2]);
    SET(r, x, pen_scatter, x, -1, places, x);
}

static void cumsum(recorder *r, const size_t *size) {
    pen_tensor *x = INPUT(r, size[0], size[1], size[2]);
    SET(r, x, pen_cumsum, x, -1);
}

static pen_tensor *linear(recorder *r, pen_tensor *x, size_t depth, size_t width) {
    pen_tensor *weight = INPUT(r, depth, width), *bias = INPUT(r, width);
    SET(r, x, pen_matmul, x, weight, NULL);
    SET(r, x, pen_add, x, bias);
    return x;
}

static pen_tensor *add_and_norm(recorder *r, pen_tensor *x, pen_tensor *residual, size_t width) {
    pen_tensor *weight = INPUT(r, width), *bias = INPUT(r, width);
    SET(r, x, pen_add, residual, x);
    SET(r, x, pen_layer_norm, x, weight, bias, 1e-12f);
    return x;
}

// BERT's layers. The sizes are the batch, the tokens, the width, the heads and the layers.
static void encoder(recorder *r, const size_t *size) {
    size_t width = size[2], head_width = width / size[3];
    pen_tensor *x = INPUT(r, size[0], size[1], width), *mask = INPUT(r, size[0], 1, 1, size[1]), *qkv[3], *y;
    for (size_t layer = 0; layer < size[4]; layer++) {
        for (size_t i = 0; i < PEN_COUNT(qkv); i++)
            qkv[i] = heads_of(r, linear(r, x, width, width), size);
        SET(r, y, pen_transpose, qkv[1]);
        SET(r, y, pen_matmul, qkv[0], y, NULL);
        SET(r, y, pen_scale, y, 1 / sqrtf((float)head_width), 0);
        SET(r, y, pen_add, y, mask);
        SET(r, y, pen_softmax, y);
        SET(r, y, pen_matmul, y, qkv[2], NULL);
        SET(r, y, pen_permute, y, ((int32_t[]){0, 2, 1, 3}), 4);
        SET(r, y, pen_reshape, y, ((int64_t[]){(int64_t)size[0], (int64_t)size[1], -1}), 3);
        x = add_and_norm(r, linear(r, y, width, width), x, width);
        y = linear(r, x, width, 4 * width);
        SET(r, y, pen_apply, y, PEN_GELU);
        x = add_and_norm(r, linear(r, y, 4 * width, width), x, width);
    }
}

typedef struct {
    const char *name;
    void (*record)(recorder *r, const size_t *size);
    size_t size[5];
    bool only_compiles;
} graph_case;

static const graph_case cases[] = {
    {"one op, 4096x4096", one_op, {1, 4096, 4096}},
    {"six ops, 4096x4096", six_ops, {1, 4096, 4096}},
    {"six ops with SiLU, 4096x4096", six_ops_with_silu, {1, 4096, 4096}},
    {"one op, 8x384x768", one_op, {8, 384, 768}},
    {"split heads, 8x384x768", split_heads, {8, 384, 768, 12}},
    {"transpose, 8x384x768", transpose, {8, 384, 768}},
    {"all rows but the first, 8x384x768", slice, {8, 384, 768}},
    {"embedding, 8x384x768", embed, {8, 384, 768, 4096}},
    {"embedding from 2 rows, 8x384x768", embed, {8, 384, 768, 2}},
    {"gather, 8x384x768", gather, {8, 384, 768}},
    {"scatter, 8x384x768", scatter, {8, 384, 768}},
    {"cumsum, 8x384x768", cumsum, {8, 384, 768}},
    {"patches, 10x3x224x224", cut_patches, {10, 224}},
    {"MiniLM's layers, 8x128", encoder, {8, 128, 384, 12, 6}},
    {"A layer of BERT-base, 8x384", encoder, {8, 384, 768, 12, 1}},
    {"65 small layers", encoder, {2, 64, 64, 2, 65}, true},
    {"650 small layers", encoder, {2, 64, 64, 2, 650}, true},
};

// The first run also loads the kernels.
static pen_status add_chip_time(const recorder *r, json_t *row, pen_error *err) {
    const char *kind;
    double start, end;
    PEN_TRY(cli_chip_time_kind(r->device, &kind, err));
    PEN_TRY(pen_program_run(r->program, NULL, 0, err));
    PEN_TRY(cli_chip_seconds(r->device, &start, err));
    PEN_TRY(pen_program_run(r->program, NULL, 0, err));
    PEN_TRY(cli_chip_seconds(r->device, &end, err));
    json_t *time = json_pack("{s+:f}", kind, "_us", (end - start) * 1e6);
    return json_object_update_new(row, time) == 0 ? PEN_OK : pen_fail_no_memory(err);
}

static pen_status measure(recorder *r, const graph_case *chosen, json_t *rows, pen_error *err) {
    PEN_TRY(pen_program_create(r->device, &r->program, err));
    chosen->record(r, chosen->size);
    PEN_TRY(r->status);
    // Only the last result is kept.
    for (size_t i = 0; i + 1 < r->results.count; i++) {
        pen_tensor_free(r->results.items[i]);
        r->results.items[i] = NULL;
    }
    double start = pen_seconds();
    PEN_TRY(pen_program_compile(r->program, err));
    json_t *row = json_pack("{s:s, s:I, s:I, s:f}", "graph", chosen->name, "nodes", (json_int_t)r->nodes, "steps",
                            (json_int_t)pen_program_steps(r->program), "compile_ms", (pen_seconds() - start) * 1e3);
    PEN_TRY(cli_table_add(rows, row, err));
    return chosen->only_compiles ? PEN_OK : add_chip_time(r, row, err);
}

pen_status bench_graphs_table(pen_device *device, json_t *rows, pen_error *err) {
    pen_status status = PEN_OK;
    for (size_t i = 0; status == PEN_OK && i < PEN_COUNT(cases); i++) {
        recorder r = {device, .err = err};
        status = measure(&r, &cases[i], rows, err);
        pen_program_free(r.program);
        while (r.inputs.count)
            pen_tensor_free(r.inputs.items[--r.inputs.count]);
        while (r.results.count)
            pen_tensor_free(r.results.items[--r.results.count]);
        free(r.inputs.items);
        free(r.results.items);
    }
    return status;
}
