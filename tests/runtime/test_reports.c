// What kernels print, what is reported when they fail or hang, and that the device works afterwards.
#include <stdlib.h>

#include "runtime/printf.h"
#include "tests/runtime/kernels/trouble.h"
#include "tests/support/marks.h"

extern const pen_image pen_image_trouble;

#define SOURCE "tests/runtime/kernels/trouble.c"

static const pen_rect ONE = {1, 0, 1, 1}, FOUR = {0, 0, 2, 2};

static pen_status run_image(const pen_image *image, trouble kind, pen_rect cores, pen_error *err) {
    trouble_args args = {kind, -2.625f};
    pen_buffer buffer = {pen_layout_of(PEN_BF16, PEN_TILE), 1, 2};
    return run_listening(program_of(image, (pen_launch){NULL, cores, {buffer, buffer}, &args, sizeof args}), err);
}

static pen_status run(trouble kind, pen_rect cores, pen_error *err) {
    return run_image(&pen_image_trouble, kind, cores, err);
}

static void expect_device_works(void) {
    enum { DOUBLED = TROUBLE_WORD + 0x00800080 };
    EXPECT_OK(run(TROUBLE_NONE, FOUR, &err));
    EXPECT_MARKS("doubled", DOUBLED, DOUBLED, DOUBLED, DOUBLED);
}

static unsigned line_ending_in(const char *comment) {
    char text[200], ending[64];
    snprintf(ending, sizeof ending, "// %s\n", comment);
    FILE *file = fopen(SOURCE, "r");
    assert_non_null(file);
    unsigned line = 1;
    while (fgets(text, sizeof text, file) && !strstr(text, ending))
        line++;
    fclose(file);
    return line;
}

// `words` has a %u for the line that ends in `comment`.
static void expect_report(trouble kind, pen_status status, const char *comment, const char *words) {
    char expected[300];
    snprintf(expected, sizeof expected, words, line_ending_in(comment));
    EXPECT_ERROR(run(kind, FOUR, &err), status, expected);
    expect_device_works();
}

static void expect_heard(const char *line) {
    if (!strstr(heard_text(), line))
        fail_msg("\"%s\" is not in:\n%s", line, heard_text());
}

static void kernels_print_and_dump(void **state) {
    (void)state;
    EXPECT_OK(run(TROUBLE_PRINT, ONE, &err));
    expect_heard("(2,2) reader: -7 4000000000 0xff    ab|z   |-3 %\n"
                 "(2,2) reader: -5000000000 1 123456789ab -2.62 1e+100    2\n"
                 "(2,2) reader: two\n(2,2) reader: lines 0x1234\n"
                 "(2,2) reader: (a string that is not in L1)\n"
                 "(2,2) reader: page 0x45000: 00000000 00000001 ");
    expect_heard(" 0000003f\n(2,2) reader: page 0x45100: 00000040 00000041\n");
}

static void a_full_log_loses_nothing(void **state) {
    (void)state;
    EXPECT_OK(run(TROUBLE_FLOOD, FOUR, &err));
    const marks *flood = heard_marks("flood");
    assert_int_equal(flood->count, 4 * FLOOD_MARKS);
    for (size_t i = 0; i < flood->count; i++)
        assert_int_equal(flood->values[i], i % FLOOD_MARKS);
}

static void failures_name_their_line(void **state) {
    (void)state;
    expect_report(TROUBLE_ASSERT, PEN_ERR_DEVICE, "assertion",
                  SOURCE ":%u: assertion failed: pen_core_index() < 3 (tile (2,3), TRISC");
    expect_report(TROUBLE_FAIL_ALONE, PEN_ERR_DEVICE, "failure",
                  "told to fail with 12 (" SOURCE ":%u, tile (2,2), NCRISC), in step 0 (trouble)");
}

static void booting_clears_the_counts_of_tags(void **state) {
    (void)state;
    EXPECT_ERROR(run(TROUBLE_TAG_SPOILT, FOUR, &err), PEN_ERR_DEVICE, "spoilt");
    expect_device_works();
}

static void a_fault_names_its_line(void **state) {
    (void)state;
    expect_report(TROUBLE_FAULT, PEN_ERR_DEVICE, "fault", "bad_address: " SOURCE ":%u: a write to");
}

static void deadlocks_say_who_waits_for_what(void **state) {
    (void)state;
#define AT(call, core) "\n  " SOURCE ":%u, in " call ": " core " of tile (1,2) and 3 more waits for "
    static const struct {
        trouble kind;
        const char *comment, *words;
    } hangs[] = {
        {TROUBLE_NO_PAGE, "page",
         AT("pen_cb_wait", "the unpack thread (TRISC0)") "a page of buffer 0 (pages pushed so far: 0)"},
        {TROUBLE_NO_PAGE, "page", "\n  returned on every tile: reader"},
        {TROUBLE_NO_ROOM, "room",
         AT("pen_cb_reserve", "the reader (NCRISC)") "room in buffer 0 (pages popped so far: 1)"},
        {TROUBLE_SEMAPHORE, "semaphore", AT("pen_wait_at_least", "the reader (NCRISC)") "semaphore 5 to change from 0"},
        {TROUBLE_DEST_KEPT, "Dest",
         AT("pen_dst_acquire", "the math thread (TRISC1)") "the pack thread to release a half of Dest"},
        {TROUBLE_SOURCE_KEPT, "full", AT("pen_unpack_zeros", "the unpack thread (TRISC0)")},
        {TROUBLE_SOURCE_EMPTY, "empty", AT("pen_push", "the math thread (TRISC1)")},
        {TROUBLE_MUTEX, "Tensix semaphore",
         AT("pen_tensix_wait", "the pack thread (TRISC2)") "Tensix semaphore 4 to rise"},
        {TROUBLE_MAILBOX, "mailbox", AT("pen_mailbox_receive", "the writer (BRISC)")},
    };
    for (size_t i = 0; i < sizeof hangs / sizeof *hangs; i++)
        expect_report(hangs[i].kind, PEN_ERR_DEADLOCK, hangs[i].comment, hangs[i].words);
}

static void idle_cores_are_left_out(void **state) {
    (void)state;
    pen_error report;
    assert_int_equal(run(TROUBLE_NO_ROOM, ONE, &report), PEN_ERR_DEADLOCK);
    assert_ptr_equal(strstr(report.message, "deadlock: nothing on the chip can move, in step 0 (trouble)\n"),
                     report.message);
    assert_null(strstr(report.message, "more"));
    assert_null(strstr(report.message, "firmware"));
    expect_heard("doubled"); // what was marked before the hang
}

static void a_timeout_names_who_has_not_finished(void **state) {
    (void)state;
    pen_device_set_timeout(test_device, 100);
    EXPECT_ERROR(run(TROUBLE_BUSY, ONE, &err), PEN_ERR_TIMEOUT, "the reader (NCRISC) of tile (2,2) is running");
    pen_device_set_timeout(test_device, 120000);
    expect_device_works();
}

static void without_debug_information_reports_give_addresses(void **state) {
    (void)state;
    size_t bytes = pen_image_trouble.end - pen_image_trouble.start;
    uint8_t *elf = malloc(bytes);
    assert_non_null(elf);
    memcpy(elf, pen_image_trouble.start, bytes);
    for (uint8_t *name; (name = memmem(elf, bytes, ".debug_", strlen(".debug_")));)
        *name = '_';
    EXPECT_ERROR(run_image(&(pen_image){"bare", elf, elf + bytes}, TROUBLE_NO_ROOM, ONE, &err), PEN_ERR_DEADLOCK,
                 "(bare)\n  pc 0x");
    free(elf);
}

static void files_that_are_no_kernels_are_refused(void **state) {
    (void)state;
    pen_kernel *kernel;
    EXPECT_ERROR(pen_kernel_open(test_device, "missing.elf", &kernel, &err), PEN_ERR_IO, "cannot read missing.elf");
    EXPECT_ERROR(pen_kernel_open(test_device, "tests", &kernel, &err), PEN_ERR_FORMAT, "not a regular file");
    EXPECT_ERROR(pen_kernel_open(test_device, SOURCE, &kernel, &err), PEN_ERR_FORMAT, "not a Penrose kernel");
}

static void rare_formats_need_a_kernel_built_for_them(void **state) {
    (void)state;
    pen_program *program;
    pen_launch launch = {NULL, ONE, {{pen_layout_of(PEN_FP16, PEN_TILE), 1, 1}}};
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_kernel_built_in(test_device, &pen_image_trouble, &launch.kernel, &err));
    EXPECT_ERROR(pen_program_add(program, &launch, &err), PEN_ERR_UNSUPPORTED, "buffer 0 has another format");
    pen_program_free(program);
}

static pen_text no_string(const void *context, uint32_t address) {
    (void)context, (void)address;
    return (pen_text){""};
}

static void bad_formats_are_copied_as_they_stand(void **state) {
    (void)state;
    static const char *const formats[] = {"%n", "%", "%5", "%ll", "%.*d", "%f", "%1$d", "%----------d"};
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        assert_string_equal(pen_format_text(formats[i], &(pen_arguments){(uint32_t[]){1}, 1, 0, no_string}).text,
                            formats[i]);
    pen_text wide = pen_format_text("%99999999999d", &(pen_arguments){(uint32_t[]){1}, 1, 0, no_string});
    assert_int_equal(strlen(wide.text), PEN_TEXT_BYTES - 1);
    assert_string_equal(wide.text + PEN_TEXT_BYTES - sizeof "...", "...");
}

int main(void) {
    const struct CMUnitTest witnessed[] = {
        cmocka_unit_test(kernels_print_and_dump),
        cmocka_unit_test(a_full_log_loses_nothing),
        cmocka_unit_test(failures_name_their_line),
    };
    const struct CMUnitTest others[] = {
        cmocka_unit_test(booting_clears_the_counts_of_tags),
        cmocka_unit_test(a_fault_names_its_line),
        cmocka_unit_test(deadlocks_say_who_waits_for_what),
        cmocka_unit_test(idle_cores_are_left_out),
        cmocka_unit_test(a_timeout_names_who_has_not_finished),
        cmocka_unit_test(without_debug_information_reports_give_addresses),
        cmocka_unit_test(files_that_are_no_kernels_are_refused),
        cmocka_unit_test(rare_formats_need_a_kernel_built_for_them),
        cmocka_unit_test(bad_formats_are_copied_as_they_stand),
    };
    return WITNESS_RUN("tests/runtime/digests/reports.txt", witnessed) | EMULATOR_RUN(others);
}
