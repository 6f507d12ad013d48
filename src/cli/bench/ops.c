// penrose bench ops: the chip's time for the element-wise and row-wise ops, beside the rooflines that limit them.
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "cli/bench/bench.h"
#include "cli/bench/workload.h"
#include "cli/chip_time.h"
#include "cli/progress.h"
#include "cli/session.h"

typedef enum { NO_OPERAND, WHOLE, ONE_ROW, ONE_COLUMN } operand_shape;

static const struct named_op {
    const char *name;
    work_op op;
    operand_shape second, third;
    pen_function function;
} ops[] = {
    {"add", WORK_ADD, WHOLE},
    {"multiply", WORK_MULTIPLY, WHOLE},
    {"add_row", WORK_ADD, ONE_ROW},
    {"multiply_column", WORK_MULTIPLY, ONE_COLUMN},
    {"silu_multiply", WORK_SILU_MULTIPLY, WHOLE},
    {"divide", WORK_DIVIDE, WHOLE},
    {"chain", WORK_CHAIN, WHOLE},
    {"relu", WORK_APPLY, .function = PEN_RELU},
    {"silu", WORK_APPLY, .function = PEN_SILU},
    {"sigmoid", WORK_APPLY, .function = PEN_SIGMOID},
    {"gelu", WORK_APPLY, .function = PEN_GELU},
    {"gelu_tanh", WORK_APPLY, .function = PEN_GELU_TANH},
    {"exp", WORK_APPLY, .function = PEN_EXP},
    {"reciprocal", WORK_APPLY, .function = PEN_RECIPROCAL},
    {"rsqrt", WORK_APPLY, .function = PEN_RSQRT},
    {"tanh", WORK_APPLY, .function = PEN_TANH},
    {"sin", WORK_APPLY, .function = PEN_SIN},
    {"sum", WORK_SUM},
    {"rms_norm", WORK_RMS_NORM, ONE_ROW},
    {"layer_norm", WORK_LAYER_NORM, ONE_ROW, ONE_ROW},
    {"softmax", WORK_SOFTMAX},
};

static const size_t usual_shapes[][2] = {{4096, 4096}, {3001, 2500}};

static pen_tensor_spec operand_spec(const op_choice *choice, operand_shape shape) {
    if (shape == NO_OPERAND)
        return (pen_tensor_spec){0};
    return (pen_tensor_spec){PEN_SHAPE(shape == ONE_ROW ? 1 : choice->rows, shape == ONE_COLUMN ? 1 : choice->cols),
                             choice->format};
}

work_spec workload_op_spec(op_choice choice) {
    if (!choice.rows) {
        choice.rows = usual_shapes[0][0];
        choice.cols = usual_shapes[0][1];
    }
    const struct named_op *op = choice.op ? choice.op : ops;
    return (work_spec){.name = op->name,
                       .op = op->op,
                       .out = operand_spec(&choice, op->op == WORK_SUM ? ONE_COLUMN : WHOLE),
                       .first = operand_spec(&choice, WHOLE),
                       .second = operand_spec(&choice, op->second),
                       .third = operand_spec(&choice, op->third),
                       .function = op->function};
}

// Options.

enum { OPTION_SHAPE = CLI_LONG_OPTION, OPTION_FORMAT };

static const struct named_op *parse_op(struct argp_state *state, const char *text) {
    char names[256] = "";
    for (size_t i = 0, used = 0; i < PEN_COUNT(ops); i++) {
        if (strcmp(text, ops[i].name) == 0)
            return &ops[i];
        used += snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "", ops[i].name);
    }
    argp_error(state, "OP is one of %s, and not \"%s\"", names, text);
    return NULL;
}

static error_t parse_choice(int key, char *arg, struct argp_state *state) {
    op_choice *choice = state->input;
    size_t sides[2];
    switch (key) {
    case ARGP_KEY_INIT: *choice = (op_choice){.format = PEN_BF16}; return 0;
    case ARGP_KEY_ARG:
        if (choice->op)
            return ARGP_ERR_UNKNOWN;
        choice->op = parse_op(state, arg);
        return 0;
    case OPTION_SHAPE:
        bench_parse_shape(state, arg, "ROWSxCOLUMNS", sides, PEN_COUNT(sides));
        choice->rows = sides[0];
        choice->cols = sides[1];
        return 0;
    case OPTION_FORMAT:
        choice->format = strcmp(arg, "fp32") == 0 ? PEN_FP32 : cli_parse_weight_format(state, "--format", arg);
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

const struct argp workload_op_argp = {
    (const struct argp_option[]){
        {"shape", OPTION_SHAPE, "ROWSxCOLUMNS", 0, "Of the first operand"},
        {"format", OPTION_FORMAT, "FORMAT", 0, "Of all tensors: fp32, bf16 (the default), bfp8 or bfp4"},
        {0}},
    parse_choice, "[OP]"};

// Measuring.

static pen_status measure(pen_device *device, const work_spec *spec, json_t *rows, pen_error *err) {
    work_time time;
    PEN_TRY(workload_time(device, spec, &time, err));
    const pen_chip_info *chip = pen_device_describe(device);
    double bytes = workload_dram_bytes(spec);
    double dram_share = bytes / (time.seconds * chip->banks * CLI_BANK_BYTES_PER_SECOND);
    json_t *row =
        json_pack("{s:s, s:o, s+:f, s+:f, s:f}", "op", spec->name, "shape",
                  json_sprintf("%zux%zu", spec->first.shape[0], spec->first.shape[1]), time.kind, "_us",
                  time.seconds * 1e6, time.kind, "_gb_per_s", bytes / time.seconds / 1e9, "dram_pct", 100 * dram_share);
    if (time.has_load)
        json_object_update_new(row, json_pack("{s:f, s:s}", "sfpu_pct", 100 * time.sfpu_share, "roofline",
                                              time.sfpu_share > dram_share ? "SFPU" : "DRAM"));
    return cli_table_add(rows, row, err);
}

// The choice, with every op and each usual shape for what it leaves open.
static pen_status measure_all(const char *device_name, op_choice choice, json_t *rows, pen_error *err) {
    size_t shapes = choice.rows ? 1 : PEN_COUNT(usual_shapes), count = (choice.op ? 1 : PEN_COUNT(ops)) * shapes;
    pen_device *device;
    cli_want_chip_time();
    PEN_TRY(pen_device_open(device_name, &device, err));
    pen_status status = PEN_OK;
    for (size_t i = 0; status == PEN_OK && i < count; i++) {
        op_choice one = {choice.op ? choice.op : &ops[i / shapes], choice.rows, choice.cols, choice.format};
        if (!choice.rows) {
            one.rows = usual_shapes[i % shapes][0];
            one.cols = usual_shapes[i % shapes][1];
        }
        work_spec spec = workload_op_spec(one);
        status = measure(device, &spec, rows, err);
        cli_progress("Measuring", i + 1, count, 1, "ops");
    }
    pen_device_close(device);
    return status;
}

pen_status bench_ops_table(const char *device_name, json_t *rows, pen_error *err) {
    return measure_all(device_name, (op_choice){.format = PEN_BF16}, rows, err);
}

pen_status cli_bench_ops(int argc, char **argv, pen_error *err) {
    op_choice choice;
    bench_request asked = {&choice};
    bench_parse(argc, argv, &workload_op_argp,
                "Times an op, or all of them, by the chip's clock, with every tensor in DRAM. The emulator models that "
                "time.\vdram_pct is the tensors' bytes as a share of what DRAM can move in that time. sfpu_pct is the "
                "share of it in which the chip's vector units take an instruction.",
                &asked);
    json_t *rows = json_array();
    return cli_table_finish(rows, asked.json, measure_all(asked.device_name, choice, rows, err), err);
}
