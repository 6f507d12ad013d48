// penrose profile
#include "cli/profile/profile.h"

#include <stdlib.h>

#include "base/arith.h"
#include "cli/bench/workload.h"
#include "cli/chip_time.h"
#include "cli/session.h"
#include "cli/table.h"

enum {
    OPTION_TRACE = CLI_LONG_OPTION,
    OPTION_SVG,
    OPTION_KERNEL,
    OPTION_TOTALS,
    OPTION_LINES,
    OPTION_POSITION,
    OPTION_TOKENS
};
enum { MAX_TOKENS = 1 << 20 };

typedef struct {
    const char *trace_path, *svg_path;
    bool json, totals, lines;
    cli_session session; // of one op, only the device
    void *work_options;  // what the op's own parser fills in
    work_spec spec;
    workload work;
    uint32_t position, tokens, *ids;
    char **command;
    profile recording;
} request;

static error_t parse_output(int key, char *arg, struct argp_state *state) {
    request *asked = state->input;
    switch (key) {
    case ARGP_KEY_INIT: state->child_inputs[0] = &asked->json; return 0;
    case OPTION_TRACE: asked->trace_path = arg; return 0;
    case OPTION_SVG: asked->svg_path = arg; return 0;
    case OPTION_KERNEL: asked->recording.drawn_name = arg; return 0;
    case ARGP_KEY_END:
        if (asked->recording.drawn_name && !asked->svg_path && !asked->lines)
            argp_error(state, "--kernel chooses what --svg draws or --lines lists, so it needs --svg or --lines");
        if (asked->totals && (asked->svg_path || asked->trace_path || asked->lines))
            argp_error(state, "--totals does not look into steps, so it cannot give --svg, --trace or --lines");
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp output_argp = {
    (const struct argp_option[]){
        {"trace", OPTION_TRACE, "FILE", 0, "Write when each core, unit and NIU was at work, for Perfetto"},
        {"svg", OPTION_SVG, "FILE", 0, "Draw the chip with the load on its links and banks"},
        {"kernel", OPTION_KERNEL, "NAME", 0,
         "Take only this kernel's steps for the picture or the lines (default: all but transfers)"},
        {0}},
    parse_output, .children = (const struct argp_child[]){{&cli_json_argp}, {0}}};

typedef pen_status action(request *asked, pen_error *err);

static void watch(request *asked) {
    pen_device_watch_steps(asked->session.device, profile_add_step, &asked->recording);
}

static pen_status record(request *asked, action *run, pen_error *err) {
    profile *p = &asked->recording;
    PEN_TRY(run(asked, err));
    if (p->failure.status != PEN_OK)
        return pen_fail(err, p->failure.status, "%s", p->failure.message);
    if (!p->entries.count)
        return pen_fail(err, PEN_ERR_ARGUMENT, "nothing ran on a device, so there is no profile");
    if (asked->svg_path && !p->total.is_modelled)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "--svg needs the emulator: a card does not tell its load");
    if (!p->drawn_cycles && p->drawn_name)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "no kernel named %s ran; without --kernel, the table lists those that did",
                        profile_text_of(p->drawn_name).text);
    if (asked->svg_path && !p->drawn_cycles)
        return pen_fail(err, PEN_ERR_ARGUMENT, "only transfers ran; to draw those, give --kernel relay");
    if (p->trace)
        profile_trace_close(p);
    fprintf(stderr, "%llu %s cycles, or %.2f us, on %s\n", (unsigned long long)p->total.cycles, p->kind,
            (double)p->total.cycles / p->total.chip.clock_mhz, p->total.chip.name);
    return PEN_OK;
}

static pen_status draw(const request *asked, pen_error *err) {
    cli_output svg;
    PEN_TRY(cli_output_open(asked->svg_path, &svg, err));
    if (svg.file)
        profile_draw(&asked->recording, svg.file);
    return cli_output_close(&svg, PEN_OK, err);
}

static pen_status profile_and_report(request *asked, action *run, pen_error *err) {
    cli_want_chip_time();
    cli_output trace;
    PEN_TRY(cli_output_open(asked->trace_path, &trace, err));
    asked->recording.trace = trace.file;
    pen_status status = cli_output_close(&trace, record(asked, run, err), err);
    json_t *rows = json_array();
    if (status == PEN_OK)
        status = draw(asked, err);
    if (status == PEN_OK)
        status = (asked->lines ? profile_tabulate_lines : profile_tabulate)(&asked->recording, rows, err);
    workload_close(&asked->work);
    cli_session_close(&asked->session);
    free(asked->recording.entries.items);
    free(asked->recording.lines.items);
    free(asked->ids);
    return cli_table_finish(rows, asked->json, status, err);
}

// One op.

static error_t parse_work(int key, char *arg, struct argp_state *state) {
    (void)arg;
    request *asked = state->input;
    if (key != ARGP_KEY_INIT)
        return ARGP_ERR_UNKNOWN;
    state->child_inputs[0] = asked;
    state->child_inputs[1] = asked->work_options;
    state->child_inputs[2] = &asked->session.device_name;
    return 0;
}

// A first run loads the kernel.
static pen_status run_work(request *asked, pen_error *err) {
    PEN_TRY(pen_device_open(asked->session.device_name, &asked->session.device, err));
    PEN_TRY(workload_open(asked->session.device, &asked->spec, &asked->work, err));
    PEN_TRY(workload_run(&asked->work, err));
    watch(asked);
    return workload_run(&asked->work, err);
}

static void parse_work_options(int argc, char **argv, const struct argp *own, const char *help, request *asked) {
    const struct argp parser = {NULL, parse_work, NULL, help,
                                (const struct argp_child[]){{&output_argp}, {own}, {&cli_device_argp}, {0}}};
    argp_parse(&parser, argc, argv, 0, NULL, asked);
}

static pen_status profile_matmul(int argc, char **argv, pen_error *err) {
    request asked = {.work_options = &asked.spec};
    parse_work_options(argc, argv, &workload_matmul_argp, "Shows where a matrix product's cycles go.", &asked);
    return profile_and_report(&asked, run_work, err);
}

static pen_status profile_op(int argc, char **argv, pen_error *err) {
    op_choice choice;
    request asked = {.work_options = &choice};
    parse_work_options(argc, argv, &workload_op_argp,
                       "Shows where the cycles of an element-wise or row-wise op go (default: add, 4096x4096).",
                       &asked);
    asked.spec = workload_op_spec(choice);
    return profile_and_report(&asked, run_work, err);
}

// A model's pass. What the tokens are has no bearing on the time, so they are all token 0.

static error_t parse_model(int key, char *arg, struct argp_state *state) {
    request *asked = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = asked;
        state->child_inputs[1] = &asked->session;
        return 0;
    case OPTION_POSITION: asked->position = cli_parse_count(state, "--position", arg, 1, MAX_TOKENS); return 0;
    case OPTION_TOKENS: asked->tokens = cli_parse_count(state, "--tokens", arg, 1, MAX_TOKENS); return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static pen_status feed(request *asked, uint32_t count, pen_error *err) {
    uint32_t next;
    return pen_model_feed(asked->session.model, asked->ids, count, NULL, &next, err);
}

static pen_status run_model(request *asked, pen_error *err) {
    if (!(asked->ids = calloc(PEN_MAX(asked->position, asked->tokens), sizeof *asked->ids)))
        return pen_fail_no_memory(err);
    PEN_TRY(cli_session_resolve(&asked->session, false, err));
    PEN_TRY(cli_session_load(&asked->session, err));
    cli_session_announce(&asked->session);
    PEN_TRY(feed(asked, asked->position, err));
    watch(asked);
    return feed(asked, asked->tokens, err);
}

static pen_status profile_model(int argc, char **argv, pen_error *err) {
    const struct argp parser = {
        (const struct argp_option[]){
            {"position", OPTION_POSITION, "COUNT", 0, "Tokens that the model has seen before (default: 1)"},
            {"tokens", OPTION_TOKENS, "COUNT", 0, "Tokens to take in at once (default: 1, as when replying)"},
            {0}},
        parse_model, NULL, "Shows where the cycles of a model's pass go.\v" CLI_MODEL_HELP,
        (const struct argp_child[]){{&output_argp}, {&cli_session_argp}, {0}}};
    request asked = {.position = 1, .tokens = 1};
    argp_parse(&parser, argc, argv, 0, NULL, &asked);
    return profile_and_report(&asked, run_model, err);
}

// Any host program. All that follows its name is its own.

static error_t parse_program(int key, char *arg, struct argp_state *state) {
    (void)arg;
    request *asked = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = asked;
        state->child_inputs[1] = &asked->session.device_name;
        return 0;
    case OPTION_LINES: asked->lines = true; return 0;
    case OPTION_TOTALS: asked->totals = true; return 0;
    case ARGP_KEY_ARG:
        asked->command = state->argv + state->next - 1;
        state->next = state->argc;
        return 0;
    case ARGP_KEY_NO_ARGS: argp_error(state, "give the command to profile"); return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static pen_status read_steps(const char *path, void *recording, pen_error *err) {
    return pen_profile_read(path, profile_add_step, recording, err);
}

static pen_status run_program(request *asked, pen_error *err) {
    return profile_host_program(asked->command, asked->json, "PENROSE_PROFILE", read_steps, &asked->recording, err);
}

static pen_status report_totals(const request *asked, pen_error *err) {
    profile_totals totals = {0};
    cli_want_chip_time();
    unsetenv("PENROSE_PROFILE"); // which would have the programs run a step at a time
    PEN_TRY(profile_host_program(asked->command, false, "PENROSE_TOTALS", profile_read_totals, &totals, err));
    return profile_print_totals(&totals, asked->json, err);
}

static pen_status profile_program(int argc, char **argv, pen_error *err) {
    const struct argp parser = {
        (const struct argp_option[]){
            {"totals", OPTION_TOTALS, NULL, 0,
             "Run programs whole, as when not profiled, and give only their total time"},
            {"lines", OPTION_LINES, NULL, 0, "List where each core of your kernels works and stalls, by source line"},
            {0}},
        parse_program, "COMMAND [ARGUMENT...]",
        "Runs a command that uses Penrose, from C or Python, and shows where the cycles of its kernels go.\v"
        "Options go before the command. With --json, the command's own output goes to standard error; with "
        "--totals it stays on standard output, and the totals come last.",
        (const struct argp_child[]){{&output_argp}, {&cli_device_argp}, {0}}};
    request asked = {0};
    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &asked);
    for (char **word = asked.command; *word; word++) // any of them may name a file that the command reads
        PEN_TRY(cli_protect_input(*word, err));
    if (asked.session.device_name)
        setenv("PENROSE_DEVICE", asked.session.device_name, true);
    return asked.totals ? report_totals(&asked, err) : profile_and_report(&asked, run_program, err);
}

pen_status cli_profile(int argc, char **argv, pen_error *err) {
    static const cli_entry subjects[] = {
        {"matmul", profile_matmul, "A matrix product"},
        {"op", profile_op, "An element-wise op, a norm or softmax"},
        {"model", profile_model, "A language model's pass over one token or several"},
        {"program", profile_program, "Your own kernels, or whatever else a host program runs"},
    };
    return cli_dispatch(subjects, PEN_COUNT(subjects), argc, argv, err);
}
