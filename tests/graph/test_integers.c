// The callers' kernels see int32 in sign and magnitude, and everything else in two's complement.
#include "runtime/kernel.h"
#include "tests/support/values.h"

extern const pen_image pen_image_fails, pen_image_smear;

enum { ROWS = 3, COLS = 40, COUNT = ROWS * COLS };

static pen_tensor *filled(int32_t value) {
    int32_t numbers[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        numbers[i] = value;
    pen_tensor *tensor;
    EXPECT_OK(pen_tensor_create(test_device, &(pen_tensor_spec){PEN_SHAPE(ROWS, COLS), PEN_INT32}, &tensor, &err));
    EXPECT_OK(pen_tensor_write(tensor, &(pen_matrix){numbers, PEN_INT32, ROWS, COLS, COLS, 1}, &err));
    return tensor;
}

static void expect_all(const pen_tensor *tensor, int32_t value) {
    int32_t numbers[COUNT];
    EXPECT_OK(pen_tensor_read(tensor, &(pen_matrix){numbers, PEN_INT32, ROWS, COLS, COLS, 1}, &err));
    witness_bytes(numbers, sizeof numbers);
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(numbers[i], value);
}

static void a_kernels_sign_and_magnitude_reaches_ops_and_the_host(void **state) {
    (void)state;
    pen_tensor *written, *only_bound = filled(INT32_MIN), *sum = filled(-2);
    EXPECT_OK(pen_tensor_create(test_device, pen_tensor_describe(sum), &written, &err));
    struct {
        pen_tiles out;
        uint32_t word;
    } args = {.word = 0x80000005};
    pen_launch launch = {.cores = {0, 0, 1, 1}, .arguments = &args, .argument_bytes = sizeof args};
    const pen_image *image = &pen_image_smear;
    pen_program *program;
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_kernel_load(test_device, "smear", image->start, image->end - image->start, &launch.kernel, &err));
    EXPECT_OK(pen_program_bind(program, only_bound, &args.out, &err));
    EXPECT_OK(pen_program_bind(program, sum, &args.out, &err));
    EXPECT_OK(pen_program_bind(program, written, &args.out, &err));
    launch.buffers[0] = (pen_buffer){args.out.layout, 1, 1};
    EXPECT_OK(pen_program_add(program, &launch, &err));
    EXPECT_OK(pen_add(program, sum, sum, written, &err));
    EXPECT_OK(pen_program_add(program, &launch, &err));
    EXPECT_OK(pen_program_run(program, NULL, 0, &err));
    expect_all(written, -5);
    expect_all(sum, -7);
    expect_all(only_bound, INT32_MIN);
    pen_program_free(program);
    pen_kernel_free(launch.kernel);
    pen_tensor_free(written), pen_tensor_free(only_bound), pen_tensor_free(sum);
}

static void a_failed_kernel_leaves_them_whole(void **state) {
    (void)state;
    pen_tensor *tensor = filled(-6);
    pen_launch launch = {.cores = {0, 0, 1, 1}};
    const pen_image *image = &pen_image_fails;
    pen_program *program;
    pen_tiles tiles;
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_kernel_load(test_device, "fails", image->start, image->end - image->start, &launch.kernel, &err));
    EXPECT_OK(pen_program_bind(program, tensor, &tiles, &err));
    EXPECT_OK(pen_program_add(program, &launch, &err));
    EXPECT_ERROR(pen_program_run(program, NULL, 0, &err), PEN_ERR_DEVICE, "on purpose");
    expect_all(tensor, -6);
    pen_program_free(program);
    pen_kernel_free(launch.kernel);
    pen_tensor_free(tensor);
}

static void strips_are_tiles_as_the_host_makes_them(void **state) {
    (void)state;
    int32_t value = -9, tiles[2 * PEN_TILE * PEN_TILE];
    pen_tensor *tensor = filled(0);
    EXPECT_OK(pen_tilize(&(pen_matrix){&value, PEN_INT32, ROWS, COLS}, PEN_INT32, tiles, sizeof tiles, &err));
    EXPECT_OK(pen_tensor_write_strips(tensor, 0, tiles, sizeof tiles, &err));
    expect_all(tensor, value);
    pen_tensor_free(tensor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernels_sign_and_magnitude_reaches_ops_and_the_host),
        cmocka_unit_test(a_failed_kernel_leaves_them_whole),
        cmocka_unit_test(strips_are_tiles_as_the_host_makes_them),
    };
    return WITNESS_RUN("tests/graph/digests/integers.txt", tests);
}
