#include "cli/bench/workload.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "cli/bench/bench.h"
#include "cli/chip_time.h"

static const float EPSILON = 1e-5f;

// An fp32 matrix of the tensor's size, with seeded values for the caller to free.
static pen_status host_matrix(const pen_tensor *tensor, pen_matrix *matrix, pen_error *err) {
    const pen_tensor_spec *spec = pen_tensor_describe(tensor);
    size_t rows = 1, cols = spec->shape[spec->rank - 1];
    for (uint32_t i = 0; i + 1 < spec->rank; i++)
        rows *= spec->shape[i];
    *matrix = (pen_matrix){bench_values(rows * cols), PEN_FP32, rows, cols, (ptrdiff_t)cols, 1};
    return matrix->data ? PEN_OK : pen_fail_no_memory(err);
}

static pen_status create_input(pen_device *device, const pen_tensor_spec *spec, pen_tensor **tensor, pen_error *err) {
    pen_matrix matrix;
    if (!spec->rank)
        return PEN_OK;
    PEN_TRY(pen_tensor_create(device, spec, tensor, err));
    PEN_TRY(host_matrix(*tensor, &matrix, err));
    pen_status status = pen_tensor_write(*tensor, &matrix, err);
    free(matrix.data);
    return status;
}

// Each op overwrites the last one's result, so nothing but the end can be seen.
static pen_status record_chain(const workload *w, pen_error *err) {
    const struct {
        pen_function function;
        pen_operand other;
    } links[] = {{PEN_MULTIPLY, {.scalar = 1.5}},
                 {PEN_ADD, {.scalar = 0.25}},
                 {PEN_RELU},
                 {PEN_MULTIPLY, {w->second}},
                 {PEN_SILU},
                 {PEN_SUBTRACT, {.scalar = 1}}};
    for (size_t i = 0; i < PEN_COUNT(links); i++)
        PEN_TRY(pen_elementwise(w->program, w->out, links[i].function,
                                (pen_operand[]){{i ? w->out : w->first}, links[i].other},
                                pen_function_arity(links[i].function), err));
    return PEN_OK;
}

static pen_status record(const work_spec *spec, const workload *w, pen_error *err) {
    const size_t *cache = spec->second.shape;
    pen_attention_options attention = spec->attention;
    switch (spec->op) {
    case WORK_MATMUL: return pen_matmul(w->program, w->out, w->first, w->second, &spec->matmul, err);
    case WORK_ADD: return pen_add(w->program, w->out, w->first, w->second, err);
    case WORK_SILU_MULTIPLY: return pen_silu_multiply(w->program, w->out, w->first, w->second, err);
    case WORK_RMS_NORM: return pen_rms_norm(w->program, w->out, w->first, w->second, EPSILON, err);
    case WORK_LAYER_NORM: return pen_layer_norm(w->program, w->out, w->first, w->second, w->third, EPSILON, err);
    case WORK_MULTIPLY: return pen_multiply(w->program, w->out, w->first, w->second, err);
    case WORK_DIVIDE: return pen_divide(w->program, w->out, w->first, w->second, err);
    case WORK_CHAIN: return record_chain(w, err);
    case WORK_APPLY: return pen_apply(w->program, w->out, w->first, spec->function, err);
    case WORK_SUM: return pen_reduce(w->program, w->out, w->first, PEN_SUM, err);
    case WORK_SOFTMAX: return pen_softmax(w->program, w->out, w->first, err);
    case WORK_DOT_PRODUCT_ATTENTION:
        attention.mask = w->mask;
        return pen_scaled_dot_product_attention(w->program, w->out, w->first, w->second, w->third, &attention, err);
    default:
        return pen_attention(w->program, w->out, w->first, w->second, (pen_number){cache[1] - spec->first.shape[0]},
                             1 / sqrtf((float)cache[2]), err);
    }
}

pen_status workload_open(pen_device *device, const work_spec *spec, workload *work, pen_error *err) {
    *work = (workload){0};
    PEN_TRY(pen_program_create(device, &work->program, err));
    PEN_TRY(pen_tensor_create(device, &spec->out, &work->out, err));
    PEN_TRY(create_input(device, &spec->first, &work->first, err));
    PEN_TRY(create_input(device, &spec->second, &work->second, err));
    PEN_TRY(create_input(device, &spec->third, &work->third, err));
    PEN_TRY(create_input(device, &spec->mask, &work->mask, err));
    return record(spec, work, err);
}

void workload_close(workload *work) {
    pen_program_free(work->program);
    pen_tensor_free(work->out);
    pen_tensor_free(work->first);
    pen_tensor_free(work->second);
    pen_tensor_free(work->third);
    pen_tensor_free(work->mask);
}

pen_status workload_run(void *work, pen_error *err) {
    return pen_program_run(((workload *)work)->program, NULL, 0, err);
}

// The cycles for which all the SFPUs together have worked. False if the device does not tell.
static bool sfpu_cycles(pen_device *device, double *cycles) {
    pen_load load;
    bool has_load = pen_chip_load(pen_device_chip(device), &load);
    *cycles = 0;
    for (unsigned y = 0; has_load && y < PEN_LOAD_HEIGHT; y++)
        for (unsigned x = 0; x < PEN_LOAD_WIDTH; x++)
            *cycles += (double)load.cycles[y][x][PEN_LOAD_SFPU];
    return has_load;
}

static pen_status time_run(pen_device *device, workload *work, work_time *time, pen_error *err) {
    const pen_chip_info *chip = pen_device_describe(device);
    double start, end, sfpu_before, sfpu_after;
    sfpu_cycles(device, &sfpu_before);
    PEN_TRY(cli_chip_seconds(device, &start, err));
    PEN_TRY(workload_run(work, err));
    PEN_TRY(cli_chip_seconds(device, &end, err));
    time->has_load = sfpu_cycles(device, &sfpu_after);
    time->seconds = end - start;
    time->sfpu_share =
        (sfpu_after - sfpu_before) / (time->seconds * chip->clock_mhz * 1e6 * chip->columns * chip->rows);
    return PEN_OK;
}

static pen_status time_repeats(pen_device *device, const work_spec *spec, workload *work, work_time *time,
                               pen_error *err) {
    enum { LEAST_US = 200, MOST_REPEATS = 16 };
    PEN_TRY(time_run(device, work, time, err));
    uint32_t repeats = (uint32_t)fmin(ceil(LEAST_US * 1e-6 / time->seconds), MOST_REPEATS);
    for (uint32_t i = 1; i < repeats; i++)
        PEN_TRY(record(spec, work, err));
    PEN_TRY(time_run(device, work, time, err));
    time->seconds /= repeats;
    return PEN_OK;
}

pen_status workload_time(pen_device *device, const work_spec *spec, work_time *time, pen_error *err) {
    workload work;
    PEN_TRY(cli_chip_time_kind(device, &time->kind, err));
    pen_status status = workload_open(device, spec, &work, err);
    if (status == PEN_OK)
        status = time_repeats(device, spec, &work, time, err);
    workload_close(&work);
    return status;
}

pen_status workload_digest(const workload *work, uint64_t *digest, pen_error *err) {
    pen_matrix matrix;
    PEN_TRY(host_matrix(work->out, &matrix, err));
    pen_status status = pen_tensor_read(work->out, &matrix, err);
    *digest = 0;
    for (size_t i = 0; i < matrix.rows * matrix.cols; i++)
        *digest = (*digest ^ pen_f32_bits(((float *)matrix.data)[i])) * 0x100000001b3u + (*digest >> 32);
    free(matrix.data);
    return status;
}

static double tensor_bytes(const pen_tensor_spec *spec) {
    pen_tiled_size tile;
    if (!spec->rank || spec->memory != PEN_IN_DRAM ||
        pen_tiled_size_of(PEN_TILE, PEN_TILE, spec->format, &tile, NULL) != PEN_OK)
        return 0;
    return (double)spec->shape[0] * (double)spec->shape[1] * (double)tile.bytes / (PEN_TILE * PEN_TILE);
}

double workload_dram_bytes(const work_spec *spec) {
    return tensor_bytes(&spec->out) + tensor_bytes(&spec->first) + tensor_bytes(&spec->second) +
           tensor_bytes(&spec->third);
}
