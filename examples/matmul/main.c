// Multiplies two matrices on 24 cores, with the kernel that its argument names.
#include "../example.h"
#include "matmul.h"

enum { CORE_ROWS = 8, CORE_COLUMNS = 3 };
enum { M = CORE_ROWS * PEN_TILE, K = 256, N = CORE_COLUMNS * WIDTH * PEN_TILE };

static int count_right(const float *left, const float *right, const float *out) {
    int count = 0;
    for (int i = 0; i < M * N; i++) {
        float sum = 0;
        for (int k = 0; k < K; k++)
            sum += left[i / N * K + k] * right[k * N + i % N];
        count += out[i] == sum;
    }
    return count;
}

int main(int argc, char **argv) {
    pen_device *device;
    pen_program *program;
    TRY(pen_device_open(NULL, &device, &err));
    TRY(pen_program_create(device, &program, &err));
    matrix left = make_matrix(device, M, K, PEN_BF16), right = make_matrix(device, K, N, PEN_BFP8);
    matrix out = make_matrix(device, M, N, PEN_FP32);

    matmul_args args;
    TRY(pen_program_bind(program, left.tensor, &args.left, &err));
    TRY(pen_program_bind(program, right.tensor, &args.right, &err));
    TRY(pen_program_bind(program, out.tensor, &args.out, &err));
    pen_launch launch = {
        .cores = {.columns = CORE_COLUMNS, .rows = CORE_ROWS},
        .buffers = {[CB_LEFT] = {args.left.layout, .page_tiles = 1, .pages = 2},
                    [CB_RIGHT] = {args.right.layout, .page_tiles = WIDTH, .pages = 2},
                    [CB_OUT] = {args.out.layout, .page_tiles = WIDTH, .pages = 1}},
        .arguments = &args,
        .argument_bytes = sizeof args,
    };
    run_kernel(device, program, argc > 1 ? argv[1] : "matmul.elf", launch);

    TRY(pen_tensor_read(out.tensor, &out.host, &err));
    int count = count_right(left.at, right.at, out.at);
    printf("%d of %d products are right\n", count, M * N);
    free_matrix(left), free_matrix(right), free_matrix(out);
    pen_device_close(device);
    return count != M * N;
}
