// Adds two matrices on four cores, with the kernel that its argument names.
#include "../example.h"
#include "add.h"

enum { ROWS = 100, COLS = 200 };

int main(int argc, char **argv) {
    pen_device *device;
    pen_program *program;
    TRY(pen_device_open(NULL, &device, &err));
    TRY(pen_program_create(device, &program, &err));
    matrix a = make_matrix(device, ROWS, COLS, PEN_BF16), b = make_matrix(device, ROWS, COLS, PEN_BF16);
    matrix sum = make_matrix(device, ROWS, COLS, PEN_BF16);

    add_args args;
    TRY(pen_program_bind(program, a.tensor, &args.a, &err));
    TRY(pen_program_bind(program, b.tensor, &args.b, &err));
    TRY(pen_program_bind(program, sum.tensor, &args.sum, &err));
    args.across = pen_tiles_across(&args.sum);
    args.tiles = args.across * pen_tiles_down(&args.sum);
    pen_launch launch = {
        .cores = {.columns = 2, .rows = 2},
        .buffers = {[CB_A] = {args.a.layout, .page_tiles = 1, .pages = 2},
                    [CB_B] = {args.b.layout, .page_tiles = 1, .pages = 2},
                    [CB_SUM] = {args.sum.layout, .page_tiles = 1, .pages = 2}},
        .arguments = &args,
        .argument_bytes = sizeof args,
    };
    run_kernel(device, program, argc > 1 ? argv[1] : "add.elf", launch);

    TRY(pen_tensor_read(sum.tensor, &sum.host, &err));
    int right = 0;
    for (int i = 0; i < ROWS * COLS; i++)
        right += sum.at[i] == a.at[i] + b.at[i];
    printf("%d of %d sums are right\n", right, ROWS * COLS);
    free_matrix(a), free_matrix(b), free_matrix(sum);
    pen_device_close(device);
    return right != ROWS * COLS;
}
