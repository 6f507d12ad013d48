// The kernel library's functions agree with the ops', which are assembled apart from them and held to fp64.
#include <math.h>
#include <stdlib.h>

#include "runtime/kernel.h"
#include "tests/device/kernels/sfpu_functions.h"
#include "tests/support/values.h"

extern const pen_image pen_image_sfpu_functions;

static pen_status record(pen_program *program, pen_kernel *kernel, pen_tensor *tensor, uint32_t function,
                         pen_error *err) {
    sfpu_functions_args args = {.function = function};
    PEN_TRY(pen_program_bind(program, tensor, &args.tensor, err));
    pen_buffer tile = {args.tensor.layout, 1, 1};
    pen_launch launch = {.kernel = kernel,
                         .cores = {0, 0, 1, 1},
                         .buffers = {tile, tile},
                         .arguments = &args,
                         .argument_bytes = sizeof args};
    return pen_program_add(program, &launch, err);
}

static void functions_agree_with_the_ops(void **state) {
    (void)state;
    const pen_image *image = &pen_image_sfpu_functions;
    const pen_tensor_spec spec = {PEN_SHAPE(PEN_TILE, PEN_TILE), PEN_FP32};
    pen_kernel *kernel;
    EXPECT_OK(pen_kernel_load(test_device, "functions", image->start, image->end - image->start, &kernel, &err));
    for (uint32_t function = SFPU_RELU; function <= SFPU_RSQRT; function++) {
        uint64_t seed = function;
        values x = values_random(spec, &seed, 6), by_op = values_for_output(spec);
        bool takes_all = function >= SFPU_RECIPROCAL;
        for (int i = 0; takes_all && i < 256; i++) // from 0 to infinity
            x.at[i] = i ? ldexpf(1.3f, i - 127) : 0;
        x.at[256] = NAN, x.at[257] = -NAN, x.at[258] = INFINITY;
        x.at[259] = function == SFPU_SIGMOID || takes_all ? -INFINITY : 0;
        values_upload(&x);
        RUN(pen_apply(program, by_op.tensor, x.tensor, function, &err) ||
            record(program, kernel, x.tensor, function, &err));
        values_download(&by_op);
        double *expected = calloc(x.count, sizeof *expected);
        for (size_t i = 0; i < x.count; i++)
            expected[i] = by_op.at[i];
        values_check(&x, expected, takes_all ? 0 : 1e-10);
        VALUES_FREE(&x, &by_op);
    }
    pen_kernel_free(kernel);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(functions_agree_with_the_ops)};
    return WITNESS_RUN("tests/device/digests/sfpu_functions.txt", tests);
}
