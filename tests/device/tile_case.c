#include "tests/device/tile_case.h"

#include <math.h>

#include "base/arith.h"
#include "hw/tensix_modes.h"
#include "runtime/kernel.h"

extern const pen_image pen_image_tiles;

enum { VALUES = PEN_TILE * PEN_TILE, FULL_EXPONENTS = VALUES / PEN_FACE };

typedef float tile_values[PEN_TILE][PEN_TILE];

typedef struct {
    tile_values values[TILES_BUFFERS][TILES_ROUNDS];
    uint32_t bytes[TILES_BUFFERS][TILES_ROUNDS][VALUES];
} tile_data;

typedef struct {
    pen_format format;
    uint32_t height, width;
} tile_shape;

static tile_shape shape_of(const tile_case *c, uint32_t cb) {
    bool full = !c->height || (cb == TILES_B && c->job.op == OP_MATMUL);
    return (tile_shape){cb == TILES_OUT ? c->out : c->in, full ? PEN_TILE : c->height,
                        c->one_face ? PEN_FACE : PEN_TILE};
}

static pen_layout layout_of(tile_shape shape) {
    return (shape.width == PEN_FACE ? pen_face_layout_of : pen_layout_of)(shape.format, shape.height);
}

// A small tile is some rows of a full one's faces, after as many exponents, rounded up to 16, if it has any.
static void move_rows(tile_shape shape, uint8_t *full, uint8_t *small, bool cutting) {
    size_t face_rows = PEN_MIN(shape.height, PEN_FACE), rows = shape.height * shape.width / PEN_FACE;
    bool block = !pen_element_bytes(shape.format);
    size_t full_start = block ? FULL_EXPONENTS : 0, small_start = block ? pen_round_up(rows, 16) : 0;
    size_t row_bytes = (pen_tile_bytes(shape.format) - full_start) / FULL_EXPONENTS;
    for (size_t row = 0; row < rows; row++) {
        size_t full_row = row / face_rows * PEN_FACE + row % face_rows;
        uint8_t *in_full = full + full_start + full_row * row_bytes, *in_small = small + small_start + row * row_bytes;
        memcpy(cutting ? in_small : in_full, cutting ? in_full : in_small, row_bytes);
        if (block)
            *(cutting ? small + row : full + full_row) = cutting ? full[full_row] : small[row];
    }
}

static bool is_integer(pen_format format) {
    return format >= PEN_INT8;
}

static pen_matrix matrix_for(pen_format format, void *data) {
    return (pen_matrix){data, is_integer(format) ? format : PEN_FP32, PEN_TILE, PEN_TILE, PEN_TILE, 1};
}

static void decode(tile_shape shape, void *bytes, tile_values values) {
    uint32_t full[VALUES] = {0}, host[VALUES];
    pen_matrix matrix = matrix_for(shape.format, host);
    move_rows(shape, (uint8_t *)full, bytes, false);
    EXPECT_OK(pen_untilize(full, sizeof full, shape.format, &matrix, &err));
    EXPECT_OK(pen_convert(host, matrix.format, values, PEN_FP32, VALUES, &err));
}

static void encode(tile_shape shape, tile_values values, void *bytes) {
    uint32_t full[VALUES], host[VALUES];
    pen_matrix matrix = matrix_for(shape.format, host);
    EXPECT_OK(pen_convert(values, PEN_FP32, host, matrix.format, VALUES, &err));
    EXPECT_OK(pen_tilize(&matrix, shape.format, full, sizeof full, &err));
    move_rows(shape, (uint8_t *)full, bytes, true);
}

static float random_value(pen_format format, uint64_t *seed) {
    uint64_t bits = test_random(seed);
    int sign = bits >> 63 ? -1 : 1;
    switch (format) {
    case PEN_INT8: return sign * (int)(bits % 128);
    case PEN_UINT8:
    case PEN_UINT16: return bits % 256;
    case PEN_INT32: return sign * (int)((bits & 0xFFFFFF) >> (bits >> 32) % 24);
    case PEN_UINT32: return (uint32_t)(bits & 0xFFFFFF) << (bits >> 32) % 9;
    default: return sign * (0.25f + 3.5f * (bits & 0xFFFFFF) / 0x1000000);
    }
}

// Leaves the inputs' values as their formats hold them.
static void make_inputs(const tile_case *c, tile_data *data) {
    uint64_t seed = 1;
    for (uint32_t cb = TILES_A; cb <= TILES_B; cb++)
        for (uint32_t round = 0; round < TILES_ROUNDS; round++) {
            for (size_t i = 0; i < VALUES; i++)
                data->values[cb][round][i / PEN_TILE][i % PEN_TILE] = random_value(c->in, &seed);
            encode(shape_of(c, cb), data->values[cb][round], data->bytes[cb][round]);
            decode(shape_of(c, cb), data->bytes[cb][round], data->values[cb][round]);
        }
}

// The kernel counts as built in, so that only its own traits make the firmware undo its settings.
static pen_status run_on_device(const tile_case *c, tile_data *data, pen_error *outcome) {
    pen_program *program;
    pen_tensor *tensors[TILES_BUFFERS];
    tiles_args args = {.job = c->job};
    pen_launch launch = {.cores = {0, 0, 1, 1}, .arguments = &args, .argument_bytes = sizeof args};
    pen_tensor_spec spec = {PEN_SHAPE(TILES_ROUNDS, VALUES), PEN_UINT32, PEN_STORE_ROWS};
    pen_matrix bytes = {NULL, PEN_UINT32, TILES_ROUNDS, VALUES, VALUES, 1};
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_kernel_built_in(test_device, &pen_image_tiles, &launch.kernel, &err));
    for (uint32_t cb = 0; cb < TILES_BUFFERS; cb++) {
        bytes.data = data->bytes[cb];
        EXPECT_OK(pen_tensor_create(test_device, &spec, &tensors[cb], &err));
        EXPECT_OK(pen_tensor_write(tensors[cb], &bytes, &err));
        EXPECT_OK(pen_program_bind(program, tensors[cb], &args.bytes[cb], &err));
        launch.buffers[cb] = (pen_buffer){layout_of(shape_of(c, cb)), 1, 2};
    }
    EXPECT_OK(pen_program_add(program, &launch, &err));
    pen_status status = pen_program_run(program, NULL, 0, outcome);
    EXPECT_OK(pen_tensor_read(tensors[TILES_OUT], &bytes, &err));
    pen_program_free(program);
    for (uint32_t cb = 0; cb < TILES_BUFFERS; cb++)
        pen_tensor_free(tensors[cb]);
    return status;
}

static double reduce(const tile_case *c, tile_values a, size_t row, size_t col) {
    enum { EACH_ROW = 1, EACH_COLUMN = 2 };
    double total = c->job.op == OP_MAX ? -INFINITY : 0;
    for (size_t i = 0; i < shape_of(c, TILES_A).height; i++)
        for (size_t j = 0; j < PEN_TILE; j++)
            if ((i == row || c->job.along & EACH_COLUMN) && (j == col || c->job.along & EACH_ROW))
                total = c->job.op == OP_MAX ? fmax(total, a[i][j]) : total + a[i][j];
    return total;
}

static double in_dest(const tile_case *c, tile_values a, tile_values b, size_t row, size_t col) {
    double other = b[c->job.along & PEN_BROADCAST_ROW ? 0 : row][c->job.along & PEN_BROADCAST_COLUMN ? 0 : col],
           sum = 0;
    switch (c->job.op) {
    case OP_COPY: return a[row][col];
    case OP_SPREAD: return other;
    case OP_TRANSPOSE: return a[col][row];
    case OP_ADD: return a[row][col] + other;
    case OP_SUB: return a[row][col] - other;
    case OP_MUL: return a[row][col] * other;
    case OP_CLEAR: return 0;
    case OP_MATMUL:
        for (size_t k = 0; k < PEN_TILE; k++)
            sum += (double)a[row][k] * b[k][col];
        return sum;
    default: return reduce(c, a, row, col);
    }
}

static double packed(const tile_case *c, double value, size_t row, size_t col) {
    enum { RELU_ABOVE = 2, RELU_UP_TO };
    const tiles_job *job = &c->job;
    if (job->masked && !(job->rows >> row % PEN_FACE & job->columns >> col % PEN_FACE & 1))
        return job->negative_infinity ? -INFINITY : 0;
    if (job->relu && value <= (job->relu == RELU_ABOVE ? job->threshold : 0))
        value = 0;
    if (job->relu == RELU_UP_TO)
        value = fmin(value, job->threshold);
    if (c->out == PEN_INT8 || c->out == PEN_UINT8)
        value = c->out == PEN_INT8 ? fmax(-127, fmin(value, 127)) : fmax(0, fmin(value, 255));
    return job->accumulate ? 2 * value : value;
}

pen_status run_tile_case(tile_case c, pen_error *err) {
    static tile_data data;
    make_inputs(&c, &data);
    return run_on_device(&c, &data, err);
}

void check_tile_case(tile_case c) {
    static tile_data data;
    make_inputs(&c, &data);
    EXPECT_OK(run_on_device(&c, &data, &err));
    tile_shape shape = shape_of(&c, TILES_OUT);
    for (uint32_t round = 0; round < TILES_ROUNDS; round++) {
        float(*out)[PEN_TILE] = data.values[TILES_OUT][round];
        decode(shape, data.bytes[TILES_OUT][round], out);
        witness_bytes(out, sizeof(tile_values));
        for (size_t row = 0; row < shape.height; row++)
            for (size_t col = 0; col < shape.width; col++) {
                double value = in_dest(&c, data.values[TILES_A][round], data.values[TILES_B][round], row, col);
                double expected = packed(&c, value, row, col);
                if (out[row][col] != expected && !(fabs(out[row][col] - expected) <= c.tolerance))
                    fail_msg("op %d along %u, %s to %s through Dest %d, %ux%u: (%zu,%zu) of tile %u is %.9g, not %.9g",
                             c.job.op, c.job.along, pen_format_name(c.in), pen_format_name(c.out), c.job.dest,
                             shape.height, shape.width, row, col, round, out[row][col], expected);
            }
    }
}
