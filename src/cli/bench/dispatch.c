// penrose bench dispatch: the chip's time from one op to the next.
#include "cli/bench/bench.h"
#include "cli/chip_time.h"
#include "penrose/profile.h"

enum { OPS = 100 };

// The first run also loads the kernel.
static pen_status time_ops(pen_device *device, pen_program *program, json_t *rows, pen_error *err) {
    const char *kind;
    double start, end;
    PEN_TRY(cli_chip_time_kind(device, &kind, err));
    for (int i = 0; i < OPS; i++)
        PEN_TRY(pen_empty_op(program, err));
    PEN_TRY(pen_program_run(program, NULL, 0, err));
    PEN_TRY(cli_chip_seconds(device, &start, err));
    PEN_TRY(pen_program_run(program, NULL, 0, err));
    PEN_TRY(cli_chip_seconds(device, &end, err));
    const pen_chip_info *chip = pen_device_describe(device);
    return cli_table_add(rows,
                         json_pack("{s:s, s:i, s+:f}", "op", "empty", "cores", chip->columns * chip->rows, kind, "_us",
                                   (end - start) / OPS * 1e6),
                         err);
}

pen_status bench_dispatch_table(pen_device *device, json_t *rows, pen_error *err) {
    pen_program *program;
    PEN_TRY(pen_program_create(device, &program, err));
    pen_status status = time_ops(device, program, rows, err);
    pen_program_free(program);
    return status;
}
