// timing_replay DEVICE: runs a probe for each line of standard input, and prints its cycles.
//
//     traffic COLUMN ROW COLUMNS ROWS  COLUMN ROW COLUMNS ROWS  PATTERN NOC READS LINKED LOOPBACK BYTES COUNT LOOP
//     product REPEATS GRID_COLUMNS ROWS COLUMNS STRIP DEPTH BLOCKS ALL_IN_DRAM PASSES FORMAT
//     stream PLACEMENT CORES NOC0_ACTION NOC1_ACTION BYTES COUNT BLOCK DEPTH
//     NAME TURNS PASSES FORMAT
//
// These give, in order: the senders and a traffic_args; a product_args; a placement and a stream_args; one of the loops
// of probes.h. The answer is the median of the cores' cycles, the cycles from the first start to the last end, and the
// cycles from submission to the end, for each of the repeats.
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "hw/noc.h"
#include "penrose/debug.h"
#include "penrose/profile.h"
#include "runtime/kernel.h"
#include "tests/emulator/timing/kernels/probes.h"

extern const pen_image pen_image_traffic, pen_image_stream, pen_image_loops, pen_image_blocked_matmul;

typedef struct {
    uint32_t cycles[PEN_NOC_COUNT * PEN_MAX_COLUMNS * PEN_MAX_ROWS];
    size_t count;
    uint32_t step; // the one that counts
    uint64_t start, first_start, last_end;
} results;

static void listen(const pen_event *event, void *context) {
    results *r = context;
    if (event->step != r->step)
        return;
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

typedef struct {
    pen_device *device;
    pen_program *program;
} bench;

static pen_status run(const bench *b, const pen_image *image, pen_launch launch, uint32_t repeats, pen_error *err) {
    results r = {.step = repeats - 1};
    pen_program *program = b->program;
    pen_program_clear(program);
    pen_device_set_listener(b->device, listen, &r);
    PEN_TRY(pen_kernel_load(b->device, image->name, image->start, image->end - image->start, &launch.kernel, err));
    pen_status status = PEN_OK;
    for (uint32_t i = 0; i < repeats && status == PEN_OK; i++)
        status = pen_program_add(program, &launch, err);
    pen_kernel_free(launch.kernel);
    PEN_TRY(status);
    uint64_t submitted, ended;
    PEN_TRY(pen_chip_clock(pen_device_chip(b->device), &submitted, err));
    PEN_TRY(pen_program_run(program, NULL, 0, err));
    PEN_TRY(pen_chip_clock(pen_device_chip(b->device), &ended, err));
    if (!r.count)
        return pen_fail(err, PEN_ERR_DEVICE, "the probe marked nothing");
    qsort(r.cycles, r.count, sizeof *r.cycles, ascending);
    uint64_t middle_two = (uint64_t)r.cycles[(r.count - 1) / 2] + r.cycles[r.count / 2];
    printf("%.1f %llu %llu\n", (double)middle_two / 2, (unsigned long long)(r.last_end - r.first_start),
           (unsigned long long)(ended - submitted) / repeats);
    fflush(stdout);
    return PEN_OK;
}

static uint32_t next_number(void) {
    const char *word = strtok(NULL, " \n");
    return word ? (uint32_t)strtoul(word, NULL, 10) : 0;
}

static void next_numbers(uint32_t *const *fields, size_t count) {
    for (size_t i = 0; i < count; i++)
        *fields[i] = next_number();
}

static pen_rect next_rect(void) {
    pen_rect rect;
    rect.column = next_number(), rect.row = next_number(), rect.columns = next_number(), rect.rows = next_number();
    return rect;
}

static pen_xy vendors_endpoint(const pen_chip_info *chip, uint32_t bank, uint32_t noc) {
    enum { VENDOR_NOC1_ENDPOINT = 1 }; // of every bank; on NoC 0 the driver chooses as the vendor does
    return chip->bank_endpoints[bank][noc ? VENDOR_NOC1_ENDPOINT : chip->bank_endpoint_for_noc[bank][0]];
}

static pen_status run_traffic(const bench *b, pen_error *err) {
    pen_layout layout = pen_layout_of(PEN_BF16, PEN_TILE);
    pen_launch launch = {NULL, next_rect(), {{layout, 2 * TRAFFIC_MAX_BYTES / PEN_LAYOUT_BYTES(layout), 1}}};
    traffic_args args = {next_rect()};
    uint32_t *fields[] = {&args.pattern,  &args.noc,   &args.reads, &args.linked,
                          &args.loopback, &args.bytes, &args.count, &args.loop_cycles};
    next_numbers(fields, PEN_COUNT(fields));
    const pen_chip_info *chip = pen_device_describe(b->device);
    for (uint32_t bank = 0; bank < chip->banks; bank++) {
        pen_xy at = vendors_endpoint(chip, bank, args.noc);
        args.bank_xy[bank] = PEN_NOC_XY(at.x, at.y);
    }
    launch.arguments = &args;
    launch.argument_bytes = sizeof args;
    return run(b, &pen_image_traffic, launch, 1, err);
}

// The tile that a bank's responses on NoC 0 reach first, by its number.
static pen_status tile_beside(const bench *b, uint32_t bank, uint32_t *index, pen_error *err) {
    const pen_chip *chip = pen_device_chip(b->device);
    const pen_chip_info *info = pen_chip_describe(chip);
    pen_xy at;
    PEN_TRY(pen_chip_convert(chip, vendors_endpoint(info, bank, 0), PEN_COORDS_TRANSLATED, PEN_COORDS_NOC0, &at, err));
    PEN_TRY(pen_chip_convert(chip, (pen_xy){at.x + 1, at.y}, PEN_COORDS_NOC0, PEN_COORDS_LOGICAL, &at, err));
    *index = at.y * info->columns + at.x;
    return PEN_OK;
}

// The first cores take a bank each, all take bank 0, or go through the banks; or each core lies beside its bank.
typedef enum { OWN_BANK, BANK_0, ALL_BANKS, BESIDE_BANK } placement;

static pen_status run_stream(const bench *b, pen_error *err) {
    enum { VENDOR_COLUMNS = 11 };
    const pen_chip_info *chip = pen_device_describe(b->device);
    uint32_t place = next_number(), cores = next_number();
    stream_args args;
    uint32_t *fields[] = {&args.action[0], &args.action[1], &args.bytes, &args.count, &args.block, &args.depth};
    next_numbers(fields, PEN_COUNT(fields));
    for (uint32_t i = 0; i < PEN_NOC_COUNT * chip->banks; i++) {
        pen_xy at = vendors_endpoint(chip, i / PEN_NOC_COUNT, i % PEN_NOC_COUNT);
        args.bank_xy[i % PEN_NOC_COUNT][i / PEN_NOC_COUNT] = PEN_NOC_XY(at.x, at.y);
    }
    memset(args.bank_of, NO_BANK, sizeof args.bank_of);
    for (uint32_t i = 0; i < PEN_MIN(cores, VENDOR_COLUMNS * chip->rows); i++) {
        uint32_t index = i / VENDOR_COLUMNS * chip->columns + i % VENDOR_COLUMNS, bank = i % chip->banks;
        if (place == BESIDE_BANK)
            PEN_TRY(tile_beside(b, bank, &index, err));
        args.bank_of[index] = place == ALL_BANKS ? EACH_BANK : place == BANK_0 ? 0 : bank;
    }
    pen_layout layout = pen_layout_of(PEN_BF16, PEN_TILE);
    pen_buffer room = {layout, PEN_NOC_COUNT * PEN_NOC_BURST_BYTES / PEN_LAYOUT_BYTES(layout), 1};
    pen_launch launch = {NULL, {.columns = chip->columns, .rows = chip->rows}, {room}, &args, sizeof args};
    return run(b, &pen_image_stream, launch, 1, err);
}

static pen_status next_layout(pen_layout *layout, pen_error *err) {
    const char *name = strtok(NULL, " \n");
    pen_format format;
    PEN_TRY(pen_format_parse(name ? name : "", &format, err));
    *layout = pen_layout_of(format, PEN_TILE);
    return PEN_OK;
}

static pen_status run_product(const bench *b, pen_error *err) {
    uint32_t repeats = next_number();
    pen_rect cores = {.columns = next_number(), .rows = PRODUCT_ROWS};
    product_args args;
    uint32_t *fields[] = {&args.rows,   &args.columns,     &args.strip, &args.depth,
                          &args.blocks, &args.all_in_dram, &args.passes};
    next_numbers(fields, PEN_COUNT(fields));
    pen_layout layout;
    PEN_TRY(next_layout(&layout, err));
    uint32_t strips = args.rows * args.columns / PEN_MAX(args.strip, 1);
    pen_launch launch = {NULL,
                         cores,
                         {
                             [CB_LEFT] = {layout, args.rows * args.depth, 2},
                             [CB_RIGHT] = {layout, args.depth * args.columns, 2},
                             [CB_SUMS] = {pen_layout_of(PEN_BF16, PEN_TILE), args.strip, strips},
                             [CB_FINISHED] = {pen_layout_of(PEN_BF16, 1), 1, strips},
                         },
                         &args,
                         sizeof args};
    return run(b, &pen_image_blocked_matmul, launch, repeats, err);
}

static pen_status run_loop(const bench *b, const char *name, pen_error *err) {
#define LOOP_TEXT(loop, ...) #loop,
    static const char *const names[] = {CORE_LOOPS(LOOP_TEXT) TENSIX_LOOPS(LOOP_TEXT)};
    loop_args args = {0};
    while (strcmp(names[args.loop], name) != 0)
        if (++args.loop == LOOP_COUNT)
            return pen_fail(err, PEN_ERR_ARGUMENT, "there is no probe called %s", name);
    args.turns = next_number();
    args.passes = next_number();
    pen_buffer operands = {.page_tiles = OPERAND_TILES, .pages = 1};
    PEN_TRY(next_layout(&operands.layout, err));
    return run(b, &pen_image_loops, (pen_launch){NULL, {.columns = 1, .rows = 1}, {operands}, &args, sizeof args}, 1,
               err);
}

static pen_status run_lines(const char *device, bench *b, pen_error *err) {
    PEN_TRY(pen_device_open(device, &b->device, err));
    PEN_TRY(pen_program_create(b->device, &b->program, err));
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        const char *name = strtok(line, " \n");
        if (name && strcmp(name, "traffic") == 0)
            PEN_TRY(run_traffic(b, err));
        else if (name && strcmp(name, "stream") == 0)
            PEN_TRY(run_stream(b, err));
        else if (name)
            PEN_TRY(strcmp(name, "product") == 0 ? run_product(b, err) : run_loop(b, name, err));
    }
    return PEN_OK;
}

int main(int argc, char **argv) {
    bench b = {0};
    pen_error err;
    pen_status status = run_lines(argc > 1 ? argv[1] : NULL, &b, &err);
    if (status != PEN_OK)
        fprintf(stderr, "%s\n", err.message);
    pen_program_free(b.program);
    pen_device_close(b.device);
    return status != PEN_OK;
}
