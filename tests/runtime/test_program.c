// Launching kernels, and getting the device back when they misbehave.
#include "runtime/image.h"
#include "tests/runtime/kernels/probe.h"
#include "tests/support/values.h"

#include "penrose/kernel.h"

extern const pen_image pen_image_probe;

static const pen_rect SOME_CORES = {2, 3, 9, 4}; // away from the dispatcher, and across the gap in the columns

static pen_kernel *load_probe(void) {
    pen_kernel *kernel;
    const pen_image *image = &pen_image_probe;
    EXPECT_OK(pen_kernel_load(test_device, "probe", image->start, image->end - image->start, &kernel, &err));
    return kernel;
}

static pen_status add_probe(pen_program *program, pen_kernel *kernel, pen_rect cores, const values *out,
                            probe_action action, pen_error *err) {
    probe_args args = {.action = action};
    PEN_TRY(pen_program_bind(program, out->tensor, &args.out, err));
    return pen_program_add(program, &(pen_launch){kernel, cores, {{args.out.layout, 1, 1}}, &args, sizeof args}, err);
}

static values make_out(pen_rect cores) {
    return values_for_output((pen_tensor_spec){PEN_SHAPE(cores.columns * cores.rows, 3), PEN_UINT32, PEN_STORE_ROWS});
}

// The program holds the only reference to its kernel.
static pen_program *make_program(pen_rect cores, const values *out, probe_action action) {
    pen_program *program;
    pen_kernel *kernel = load_probe();
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(add_probe(program, kernel, cores, out, action, &err));
    pen_kernel_free(kernel);
    return program;
}

static void expect_report(pen_program *program, values *out, uint32_t variable) {
    uint32_t variables[PEN_MAX_VARIABLES] = {[PEN_MAX_VARIABLES - 1] = variable};
    EXPECT_OK(pen_program_run(program, variables, PEN_MAX_VARIABLES, &err));
    values_collect(out);
    for (size_t core = 0; core < out->rows; core++)
        assert_memory_equal(out->at + 3 * core, ((float[]){core, variable, 'a' + core % 5}), 3 * sizeof(float));
}

static void expect_device_works(pen_rect cores) {
    values out = make_out(cores);
    pen_program *program = make_program(cores, &out, PROBE_REPORT);
    expect_report(program, &out, 7);
    expect_report(program, &out, 8);
    pen_program_free(program);
    values_free(&out);
}

static void any_rectangle_runs(void **state) {
    (void)state;
    static const pen_rect rectangles[] = {{0, 0, 1, 1}, {5, 5, 1, 1}, {0, 0, 12, 10}, {11, 0, 1, 10}, {2, 3, 9, 4}};
    for (size_t i = 0; i < sizeof rectangles / sizeof *rectangles; i++)
        expect_device_works(rectangles[i]);
}

static void a_program_outlives_its_place_in_l1(void **state) {
    (void)state;
    pen_rect one = {1, 1, 1, 1};
    values out = make_out(SOME_CORES), other_out = make_out(one);
    pen_program *program = make_program(SOME_CORES, &out, PROBE_REPORT);
    expect_report(program, &out, 1);
    for (uint32_t loaded = 0; loaded < 500; loaded++) {
        pen_program *other = make_program(one, &other_out, PROBE_REPORT);
        expect_report(other, &other_out, loaded);
        pen_program_free(other);
    }
    expect_report(program, &out, 2);
    pen_program_free(program);
    values_free(&out), values_free(&other_out);
}

static void a_failing_kernel_is_reported(void **state) {
    (void)state;
    values out = make_out(SOME_CORES);
    pen_program *program = make_program(SOME_CORES, &out, PROBE_FAIL);
    EXPECT_ERROR(pen_program_run(program, NULL, 0, &err), PEN_ERR_DEVICE, "told to fail on core 35");
    EXPECT_ERROR(pen_program_run(program, NULL, 0, &err), PEN_ERR_DEVICE, "NCRISC), in step 0 (probe)");
    pen_program_free(program);
    values_free(&out);
    expect_device_works(SOME_CORES);
}

// The emulator sees a deadlock; on ttsim the deadline passes. The first kind heeds the stop request, and the second
// needs a reset.
static void a_hung_kernel_is_stopped(void **state) {
    (void)state;
    values out = make_out(SOME_CORES);
    for (probe_action action = PROBE_WAIT_FOREVER; action <= PROBE_SPIN_FOREVER; action++) {
        pen_program *program = make_program(SOME_CORES, &out, action);
        pen_device_set_timeout(test_device, 2000);
        pen_status status = pen_program_run(program, NULL, 0, NULL);
        pen_device_set_timeout(test_device, 120000);
        assert_true(status == PEN_ERR_DEADLOCK || status == PEN_ERR_TIMEOUT);
        pen_program_free(program);
        expect_device_works(SOME_CORES);
    }
    values_free(&out);
}

static void bad_launches_are_refused(void **state) {
    (void)state;
    values out = make_out(SOME_CORES);
    pen_program *program = make_program(SOME_CORES, &out, PROBE_REPORT);
    pen_kernel *kernel = load_probe();
    EXPECT_ERROR(add_probe(program, kernel, (pen_rect){0, 5, 1, 6}, &out, 0, &err), PEN_ERR_RANGE,
                 "not within the grid");
    pen_launch large = {kernel, SOME_CORES, {{pen_layout_of(PEN_BF16, PEN_TILE), 400, 2}}};
    EXPECT_ERROR(pen_program_add(program, &large, &err), PEN_ERR_RANGE, "buffers take 1638400 bytes");
    int cancel = 1;
    pen_device_set_cancel(test_device, &cancel);
    EXPECT_ERROR(pen_program_run(program, NULL, 0, &err), PEN_ERR_CANCELLED, "cancelled");
    pen_device_set_cancel(test_device, NULL);
    expect_report(program, &out, 3);
    pen_kernel_free(kernel);
    EXPECT_ERROR(pen_kernel_load(test_device, "text", "hello", 5, &kernel, &err), PEN_ERR_FORMAT, "text is not");
    EXPECT_ERROR(pen_kernel_load(test_device, "cut", pen_image_probe.start, 200, &kernel, &err), PEN_ERR_FORMAT,
                 "cut off");
    pen_program_free(program);
    values_free(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_rectangle_runs),           cmocka_unit_test(a_program_outlives_its_place_in_l1),
        cmocka_unit_test(a_failing_kernel_is_reported), cmocka_unit_test(a_hung_kernel_is_stopped),
        cmocka_unit_test(bad_launches_are_refused),
    };
    return WITNESS_RUN("tests/runtime/digests/program.txt", tests);
}
