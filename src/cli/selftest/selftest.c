// penrose selftest. All that it prints is the report, line by line, so that a case that takes the host down is on
// record.
#include "cli/selftest/selftest.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/error.h"
#include "cli/chip_time.h"
#include "hw/arc.h"

enum { NAME_WIDTH = 38 };

// A card's times hold the host's jitter, and the model's are exact but slow to come by.
enum { CARD_REPEATS = 64, CARD_RUNS = 5, MODEL_REPEATS = 2, MODEL_RUNS = 1 };

typedef struct {
    pen_device *device, *emulator;
    pen_chip_info at_start;
    unsigned cases, failures;
} report;

static void begin_line(const char *name) {
    printf("  %-*s", NAME_WIDTH, name);
    fflush(stdout);
}

static void end_case(report *r, pen_status status, const pen_error *err) {
    r->cases++;
    r->failures += status != PEN_OK;
    if (status == PEN_OK)
        puts("ok");
    else
        printf("FAILED: %s\n", err->message);
}

static void print_board(const report *r) {
    const pen_chip_info *info = &r->at_start;
    struct utsname host;
    uname(&host);
    pen_host_buffer buffer;
    pen_error err;
    bool pins = pen_host_alloc(pen_device_chip(r->device), 2 << 20, &buffer, &err) == PEN_OK;
    if (pins)
        pen_host_free(pen_device_chip(r->device), &buffer);
    printf("penrose %s on %s\n", pen_version(), info->name);
    printf("  board     %s, firmware %s, columns 0x%x, banks 0x%x\n", info->board, info->firmware,
           info->enabled_columns, info->enabled_banks);
    printf("  clock     %u MHz, at %.0f C\n", info->clock_mhz, (double)info->temperature_c);
    printf("  host      %s %s, %s\n", host.sysname, host.release, host.machine);
    printf("  pinning   %s\n", pins ? "works" : err.message);
}

static void run_check(report *r, const char *name, pen_status (*check)(pen_device *device, pen_error *err)) {
    pen_error err;
    begin_line(name);
    end_case(r, check(r->device, &err), &err);
}

static void run_case(report *r, const char *name, const selftest_case *test) {
    pen_error err;
    begin_line(name);
    end_case(r, selftest_compare(r->device, r->emulator, test, &err), &err);
}

static void run_cases(report *r, const char *title, const selftest_case *cases) {
    printf("\n%s\n", title);
    for (const selftest_case *test = cases; test->name; test++)
        run_case(r, test->name, test);
}

// "measured" for a card, "modelled" for an emulator under its cycle model, and NULL for a device with no true clock.
static const char *clock_kind(pen_device *device) {
    const char *kind;
    pen_load load;
    if (cli_chip_time_kind(device, &kind, NULL) != PEN_OK)
        return NULL;
    return strcmp(kind, "measured") == 0 || pen_chip_load(pen_device_chip(device), &load) ? kind : NULL;
}

static pen_status print_probe(const report *r, pen_device *model, const char *kind, const selftest_case *probe,
                              pen_error *err) {
    double modelled, own;
    PEN_TRY(selftest_time(model, probe, MODEL_REPEATS, MODEL_RUNS, &modelled, err));
    printf("%10.0f", modelled);
    if (kind) {
        bool is_card = strcmp(kind, "measured") == 0;
        PEN_TRY(selftest_time(r->device, probe, is_card ? CARD_REPEATS : MODEL_REPEATS,
                              is_card ? CARD_RUNS : MODEL_RUNS, &own, err));
        printf("%10.0f%8.2f", own, own / modelled);
    }
    putchar('\n');
    return PEN_OK;
}

// A time is no pass or failure, but a probe that does not run is.
static void run_probes(report *r) {
    const char *kind = clock_kind(r->device);
    printf("\n%-*s%10s", NAME_WIDTH + 2, "Cycles for one op", "modelled");
    if (kind)
        printf("%10s%8s", kind, "ratio");
    putchar('\n');
    char name[64];
    snprintf(name, sizeof name, "emu:columns=0x%x,banks=0x%x,timing", r->at_start.enabled_columns,
             r->at_start.enabled_banks);
    pen_device *model;
    pen_error err;
    if (pen_device_open(name, &model, &err) != PEN_OK) {
        printf("  no times: %s\n", err.message);
        return;
    }
    for (const selftest_case *probe = selftest_probes; probe->name; probe++) {
        begin_line(probe->name);
        pen_status status = print_probe(r, model, kind, probe, &err);
        if (status != PEN_OK)
            end_case(r, status, &err);
    }
    pen_device_close(model);
}

// Old firmware also reports the errors of DRAM's training, so only new ones count.
static pen_status print_aftermath(const report *r, pen_error *err) {
    pen_chip *chip = pen_device_chip(r->device);
    const pen_chip_info *info = pen_chip_describe(chip);
    uint32_t throttles;
    PEN_TRY(pen_chip_refresh(chip, err));
    PEN_TRY(pen_l1_read(chip, (pen_xy){info->column_x[0], info->row_y[0]}, PEN_ARC_THROTTLE_WORD, &throttles,
                        sizeof throttles, err));
    printf("%u MHz, %.0f C, throttled %u times since boot: ", info->clock_mhz, (double)info->temperature_c,
           throttles / 2 + throttles % 2);
    if (info->dram_errors & ~r->at_start.dram_errors)
        return pen_fail(err, PEN_ERR_DEVICE, "DRAM had errors beyond correction (0x%x)", info->dram_errors);
    return PEN_OK;
}

static pen_status run_all(report *r, bool times, pen_error *err) {
    r->at_start = *pen_device_describe(r->device);
    print_board(r);
    puts("\nMemory, written and read by the host");
    run_check(r, "each tile's L1", selftest_l1);
    run_check(r, "each DRAM bank", selftest_dram);
    run_cases(r, "Ops, against the emulator's bytes", selftest_ops);
    run_cases(r, "Ways of using the chip that no card has confirmed", selftest_untried);
    if (times)
        run_probes(r);
    puts("\nAfterwards");
    begin_line("the board");
    end_case(r, print_aftermath(r, err), err);
    run_check(r, "reset of the coprocessors", selftest_rescue);
    pen_device_close(r->device);
    r->device = NULL;
    PEN_TRY(pen_device_open(r->at_start.name, &r->device, err));
    run_case(r, "a matmul after that reset", &selftest_ops[1]);
    if (r->failures)
        return pen_fail(err, PEN_ERR_DEVICE, "%u of %u cases failed on %s; please put all of the above in a bug report",
                        r->failures, r->cases, r->at_start.name);
    printf("\nall %u cases passed\n", r->cases);
    return PEN_OK;
}

pen_status cli_selftest(int argc, char **argv, pen_error *err) {
    bool no_times = false;
    const char *name = cli_parse_switches(argc, argv,
                                          "Runs each op on a device and on the emulator, compares their results byte "
                                          "for byte, and times a few beside the "
                                          "cycle model. The output is a report, to be pasted whole into a bug.",
                                          (cli_switch[]){{"no-times", "Leave out the timed probes", &no_times}, {0}});
    report r = {0};
    PEN_TRY(pen_device_open(name, &r.device, err));
    pen_status status = pen_device_open("emu", &r.emulator, err);
    if (status == PEN_OK)
        status = run_all(&r, !no_times, err);
    pen_device_close(r.emulator);
    pen_device_close(r.device);
    return status;
}
