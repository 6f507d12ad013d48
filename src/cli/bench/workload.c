#include "cli/bench/workload.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "cli/bench/bench.h"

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
    PEN_TRY(pen_tensor_create(device, spec, tensor, err));
    PEN_TRY(host_matrix(*tensor, &matrix, err));
    pen_status status = pen_tensor_write(*tensor, &matrix, err);
    free(matrix.data);
    return status;
}

static pen_status record(const work_spec *spec, const workload *w, pen_error *err) {
    const size_t *cache = spec->second.shape;
    switch (spec->op) {
    case WORK_MATMUL: return pen_matmul(w->program, w->out, w->first, w->second, &spec->matmul, err);
    case WORK_ADD: return pen_add(w->program, w->out, w->first, w->second, err);
    case WORK_SILU_MULTIPLY: return pen_silu_multiply(w->program, w->out, w->first, w->second, err);
    case WORK_RMS_NORM: return pen_rms_norm(w->program, w->out, w->first, w->second, 1e-5f, err);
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
    return record(spec, work, err);
}

void workload_close(workload *work) {
    pen_program_free(work->program);
    pen_tensor_free(work->out);
    pen_tensor_free(work->first);
    pen_tensor_free(work->second);
}

pen_status workload_run(void *work, pen_error *err) {
    return pen_program_run(((workload *)work)->program, NULL, 0, err);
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
