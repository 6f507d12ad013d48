// timing_replay DEVICE: runs a probe for each line of standard input, and prints its cycles.
//
//     traffic COLUMN ROW COLUMNS ROWS  COLUMN ROW COLUMNS ROWS  PATTERN NOC READS LINKED LOOPBACK BYTES COUNT LOOP
//     NAME TURNS PASSES FORMAT
//
// The first form gives the senders and then a traffic_args; the second names one of the loops of probes.h. The answer
// is the median of the cores' cycles, and the cycles from the first start to the last end.
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "hw/noc.h"
#include "penrose/debug.h"
#include "runtime/kernel.h"
#include "tests/timing/kernels/probes.h"

extern const pen_image pen_image_traffic, pen_image_loops;

typedef struct {
    uint32_t cycles[PEN_MAX_COLUMNS * PEN_MAX_ROWS];
    size_t count;
    uint64_t start, first_start, last_end;
} results;

static void listen(const pen_event *event, void *context) {
    results *r = context;
    if (strcmp(event->text, "start") == 0) {
        r->start = event->clock - (uint32_t)(event->clock - event->value);
        return;
    }
    r->first_start = r->count ? PEN_MIN(r->first_start, r->start) : r->start;
    r->last_end = PEN_MAX(r->last_end, r->start + event->value);
    r->cycles[r->count++] = event->value;
}

static int ascending(const void *a, const void *b) {
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

static pen_status run(pen_device *device, pen_program *program, const pen_launch *launch, pen_error *err) {
    results r = {0};
    pen_program_clear(program);
    pen_device_set_listener(device, listen, &r);
    PEN_TRY(pen_program_add(program, launch, err));
    PEN_TRY(pen_program_run(program, NULL, 0, err));
    if (!r.count)
        return pen_fail(err, PEN_ERR_DEVICE, "the probe marked nothing");
    qsort(r.cycles, r.count, sizeof *r.cycles, ascending);
    printf("%.1f %llu\n", ((double)r.cycles[(r.count - 1) / 2] + r.cycles[r.count / 2]) / 2,
           (unsigned long long)(r.last_end - r.first_start));
    fflush(stdout);
    return PEN_OK;
}

static uint32_t next_number(void) {
    const char *word = strtok(NULL, " \n");
    return word ? (uint32_t)strtoul(word, NULL, 10) : 0;
}

static pen_rect next_rect(void) {
    pen_rect rect;
    rect.column = next_number(), rect.row = next_number(), rect.columns = next_number(), rect.rows = next_number();
    return rect;
}

static pen_status run_traffic(pen_device *device, pen_program *program, pen_kernel *kernel, pen_error *err) {
    enum { VENDOR_NOC1_ENDPOINT = 1 }; // of every bank; on NoC 0 the driver chooses as the vendor does
    enum { SPARE_DRAM = 1 << 30 };     // nothing else is on the device
    pen_layout layout = pen_layout_of(PEN_BF16, PEN_TILE);
    pen_launch launch = {kernel, next_rect(), {{layout, 2 * TRAFFIC_MAX_BYTES / PEN_LAYOUT_BYTES(layout), 1}}};
    traffic_args args = {next_rect(), .dram_address = SPARE_DRAM};
    uint32_t *fields[] = {&args.pattern,  &args.noc,   &args.reads, &args.linked,
                          &args.loopback, &args.bytes, &args.count, &args.loop_cycles};
    for (size_t i = 0; i < PEN_COUNT(fields); i++)
        *fields[i] = next_number();
    const pen_chip_info *chip = pen_device_describe(device);
    for (uint32_t bank = 0; bank < chip->banks; bank++) {
        pen_xy at = chip->bank_endpoints[bank][args.noc ? VENDOR_NOC1_ENDPOINT : chip->bank_endpoint_for_noc[bank][0]];
        args.bank_xy[bank] = PEN_NOC_XY(at.x, at.y);
    }
    launch.arguments = &args;
    launch.argument_bytes = sizeof args;
    return run(device, program, &launch, err);
}

static pen_status run_loop(pen_device *device, pen_program *program, pen_kernel *kernel, const char *name,
                           pen_error *err) {
#define LOOP_TEXT(loop, ...) #loop,
    static const char *const names[] = {CORE_LOOPS(LOOP_TEXT) TENSIX_LOOPS(LOOP_TEXT)};
    loop_args args = {0};
    while (strcmp(names[args.loop], name) != 0)
        if (++args.loop == LOOP_COUNT)
            return pen_fail(err, PEN_ERR_ARGUMENT, "there is no probe called %s", name);
    args.turns = next_number();
    args.passes = next_number();
    const char *format_name = strtok(NULL, " \n");
    pen_format format;
    PEN_TRY(pen_format_parse(format_name ? format_name : "", &format, err));
    pen_buffer operands = {pen_layout_of(format, PEN_TILE), OPERAND_TILES, 1};
    return run(device, program, &(pen_launch){kernel, {.columns = 1, .rows = 1}, {operands}, &args, sizeof args}, err);
}

static pen_status load(pen_device *device, const pen_image *image, pen_kernel **kernel, pen_error *err) {
    return pen_kernel_load(device, image->name, image->start, image->end - image->start, kernel, err);
}

int main(int argc, char **argv) {
    pen_device *device = NULL;
    pen_program *program = NULL;
    pen_kernel *traffic = NULL, *loops = NULL;
    pen_error err;
    bool failed = pen_device_open(argc > 1 ? argv[1] : NULL, &device, &err) ||
                  pen_program_create(device, &program, &err) || load(device, &pen_image_traffic, &traffic, &err) ||
                  load(device, &pen_image_loops, &loops, &err);
    for (char line[256]; !failed && fgets(line, sizeof line, stdin);) {
        const char *name = strtok(line, " \n");
        if (name)
            failed = strcmp(name, "traffic") == 0 ? run_traffic(device, program, traffic, &err)
                                                  : run_loop(device, program, loops, name, &err);
    }
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    pen_program_free(program);
    pen_kernel_free(traffic);
    pen_kernel_free(loops);
    pen_device_close(device);
    return failed;
}
