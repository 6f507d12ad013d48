// The emulator as a guest in its host's process: fork, address space, cancellation and deadlines.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/runtime/kernels/busy.h"
#include "tests/support/marks.h"
#include "tests/support/values.h"

extern const pen_image pen_image_busy;

enum { PATIENT_MS = 120000 };

typedef struct {
    values a, out;
    pen_program *program;
} product;

// Of a square matrix of ones with itself.
static product make_product(size_t size) {
    pen_tensor_spec spec = {PEN_SHAPE(size, size), PEN_BF16};
    product p = {values_all(spec, 1), values_all(spec, 0), NULL};
    EXPECT_OK(pen_program_create(test_device, &p.program, &err));
    EXPECT_OK(pen_matmul(p.program, p.out.tensor, p.a.tensor, p.a.tensor, NULL, &err));
    return p;
}

static void expect_all(values *v, float value) {
    values_download(v);
    for (size_t i = 0; i < v->count; i++)
        if (v->at[i] != value)
            fail_msg("value %zu is %g, not %g", i, v->at[i], value);
}

static void free_product(product *p) {
    pen_program_free(p->program);
    VALUES_FREE(&p->a, &p->out);
}

static void expect_product(size_t size) {
    product p = make_product(size);
    EXPECT_OK(pen_program_run(p.program, NULL, 0, &err));
    expect_all(&p.out, (float)size);
    free_product(&p);
}

// A failed check in the child aborts it.
static void in_a_child(void (*work)(void *), void *argument) {
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        signal(SIGSEGV, SIG_DFL);
        work(argument);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void read_run_and_close(void *argument) {
    product *p = argument;
    expect_all(&p->a, 1);
    EXPECT_OK(pen_program_run(p->program, NULL, 0, &err));
    expect_all(&p->out, 256);
    expect_product(128);
    free_product(p);
    pen_device_close(test_device);
}

static void a_child_has_its_own_copy_of_the_chip(void **state) {
    (void)state;
    expect_product(512); // starts the helper threads
    product p = make_product(256);
    expect_all(&p.a, 1);
    in_a_child(read_run_and_close, &p);
    expect_all(&p.out, 0);
    EXPECT_OK(pen_program_run(p.program, NULL, 0, &err));
    expect_all(&p.out, 256);
    free_product(&p);
}

// Lets the process map only so much more. The sanitizers' own mappings are there already.
static void limit_address_space(size_t more_bytes) {
    FILE *statm = fopen("/proc/self/statm", "r");
    char pages[32];
    assert_non_null(fgets(pages, sizeof pages, statm));
    fclose(statm);
    rlim_t bytes = strtoull(pages, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE) + more_bytes;
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}), 0);
}

static void run_in_little_space(void *argument) {
    (void)argument;
    bool observed = getenv("PENROSE_CHECK") || getenv("PENROSE_TIMING");
    limit_address_space((size_t)(observed ? 3072 : 512) << 20);
    EXPECT_OK(pen_device_open("emu", &test_device, &err));
    expect_product(256);
}

// Each word takes a new part of DRAM.
static void fill_dram(void *argument) {
    (void)argument;
    pen_chip *chip;
    EXPECT_OK(pen_chip_open("emu", &chip, &err));
    limit_address_space(16 << 20);
    pen_error error;
    uint32_t word = 0;
    while (pen_dram_write(chip, 0, (uint64_t)word << 24, &word, sizeof word, &error) == PEN_OK && word < 200)
        word++;
    if (word == 200) // an emulated host, such as qemu, ignores the limit
        return;
    assert_int_equal(error.status, PEN_ERR_MEMORY);
    assert_non_null(strstr(error.message, "ulimit -v"));
    EXPECT_OK(pen_dram_read(chip, 0, 1 << 24, &word, sizeof word, &err));
    assert_int_equal(word, 1);
}

static void address_space_is_taken_as_it_is_needed(void **state) {
    (void)state;
    in_a_child(run_in_little_space, NULL);
    in_a_child(fill_dram, NULL);
}

static volatile int cancelled;

static void *cancel_soon(void *argument) {
    (void)argument;
    usleep(100000);
    __atomic_store_n(&cancelled, 1, __ATOMIC_RELAXED);
    return NULL;
}

static double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static pen_status run_and_cancel(pen_program *program) {
    pthread_t thread;
    cancelled = 0;
    pen_device_set_cancel(test_device, &cancelled);
    assert_int_equal(pthread_create(&thread, NULL, cancel_soon, NULL), 0);
    pen_status status = pen_program_run(program, NULL, 0, NULL);
    pthread_join(thread, NULL);
    pen_device_set_cancel(test_device, NULL);
    return status;
}

// The whole product would take minutes. The bound is on this thread's time, and leaves room for sanitizers.
static void cancelling_does_not_wait_for_the_op(void **state) {
    (void)state;
    pen_tensor *a, *out;
    pen_tensor_spec spec = {PEN_SHAPE(16384, 16384), PEN_BF16};
    values kept = values_all((pen_tensor_spec){PEN_SHAPE(64, 64), PEN_BF16}, 3);
    EXPECT_OK(pen_tensor_create(test_device, &spec, &a, &err));
    EXPECT_OK(pen_tensor_create(test_device, &spec, &out, &err));
    pen_program *program;
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_matmul(program, out, a, a, NULL, &err));
    double began = thread_seconds();
    assert_int_equal(run_and_cancel(program), PEN_ERR_CANCELLED);
    print_message("cancelled after %.2f s\n", thread_seconds() - began);
    assert_true(thread_seconds() - began < 4);
    pen_program_free(program);
    pen_tensor_free(a);
    pen_tensor_free(out);
    expect_all(&kept, 3);
    values_free(&kept);
    expect_product(256);
}

static pen_program *busy_program(uint32_t rounds) {
    const pen_chip_info *info = pen_device_describe(test_device);
    busy_args args = {rounds};
    return program_of(
        &pen_image_busy,
        (pen_launch){.cores = {0, 0, info->columns, info->rows}, .arguments = &args, .argument_bytes = sizeof args});
}

// A card would take well under the deadline for either, and the emulator many times it.
static void slow_progress_is_no_hang(void **state) {
    (void)state;
    product p = make_product(1024);
    pen_device_set_timeout(test_device, 10);
    EXPECT_OK(pen_program_run(p.program, NULL, 0, &err));
    EXPECT_OK(run_listening(busy_program(500000), &err));
    pen_device_set_timeout(test_device, PATIENT_MS);
    expect_all(&p.out, 1024);
    free_product(&p);
}

// In step with each other, the tiles would take a hundred times as long to reach the deadline.
static void a_loop_on_every_tile_still_ends(void **state) {
    (void)state;
    pen_chip *chip = pen_device_chip(test_device);
    double began = pen_chip_seconds(chip);
    pen_device_set_timeout(test_device, 200);
    EXPECT_ERROR(run_listening(busy_program(0), &err), PEN_ERR_TIMEOUT, "timed out after 0.2 s");
    pen_device_set_timeout(test_device, PATIENT_MS);
    assert_true(pen_chip_seconds(chip) - began >= 0.2);
    expect_product(128);
}

int main(void) {
    setenv("PENROSE_THREADS", "2", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_has_its_own_copy_of_the_chip),
        cmocka_unit_test(address_space_is_taken_as_it_is_needed),
        cmocka_unit_test(cancelling_does_not_wait_for_the_op),
        cmocka_unit_test(slow_progress_is_no_hang),
        cmocka_unit_test(a_loop_on_every_tile_still_ends),
    };
    return EMULATOR_RUN(tests);
}
