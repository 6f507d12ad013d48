#include "cli/command.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static error_t parse_device(int key, char *arg, struct argp_state *state) {
    if (key != 'd')
        return ARGP_ERR_UNKNOWN;
    *(const char **)state->input = arg;
    return 0;
}

static const struct argp_option device_options[] = {
    {"device", 'd', "NAME", 0,
     "emu, emu:p100, emu:p150-140, ttsim:PATH, card:N or pci:BDF (default: PENROSE_DEVICE, else the first card, else "
     "emu)"},
    {0},
};

const struct argp cli_device_argp = {device_options, parse_device};

static error_t parse_json(int key, char *arg, struct argp_state *state) {
    (void)arg;
    if (key != CLI_LONG_OPTION)
        return ARGP_ERR_UNKNOWN;
    *(bool *)state->input = true;
    return 0;
}

const struct argp cli_json_argp = {(const struct argp_option[]){{"json", CLI_LONG_OPTION, NULL, 0, "Print JSON"}, {0}},
                                   parse_json};

typedef struct {
    const char *device;
    const cli_switch *switches;
    int count;
} switch_request;

static error_t parse_switch(int key, char *arg, struct argp_state *state) {
    (void)arg;
    switch_request *asked = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &asked->device;
    else if (key >= CLI_LONG_OPTION && key < CLI_LONG_OPTION + asked->count)
        *asked->switches[key - CLI_LONG_OPTION].given = true;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

const char *cli_parse_switches(int argc, char **argv, const char *summary, const cli_switch *switches) {
    switch_request asked = {.switches = switches};
    while (switches[asked.count].name)
        asked.count++;
    struct argp_option options[asked.count + 1];
    for (int i = 0; i < asked.count; i++)
        options[i] = (struct argp_option){switches[i].name, CLI_LONG_OPTION + i, .doc = switches[i].help};
    options[asked.count] = (struct argp_option){0};
    const struct argp parser = {options, parse_switch, NULL, summary,
                                (const struct argp_child[]){{&cli_device_argp}, {0}}};
    argp_parse(&parser, argc, argv, 0, NULL, &asked);
    return asked.device;
}

uint64_t cli_parse_count(struct argp_state *state, const char *option, const char *text, uint64_t least,
                         uint64_t most) {
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value < least || value > most)
        argp_error(state, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", option, least, most,
                   text);
    return value;
}

error_t cli_parse_one_file(int key, char *arg, struct argp_state *state, const char **path) {
    if (key != ARGP_KEY_ARG && key != ARGP_KEY_NO_ARGS)
        return ARGP_ERR_UNKNOWN;
    if (key == ARGP_KEY_NO_ARGS || *path)
        argp_error(state, "give exactly one file");
    *path = arg;
    return 0;
}

double cli_parse_real(struct argp_state *state, const char *option, const char *text, double least, double most) {
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= least && value <= most))
        argp_error(state, "%s takes a number from %g to %g, not \"%s\"", option, least, most, text);
    return value;
}

pen_status cli_print_json(json_t *json, pen_error *err) {
    if (!json)
        return pen_fail(err, PEN_ERR_FORMAT, "the result cannot be written as JSON");
    json_dumpf(json, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    json_decref(json);
    putchar('\n');
    return PEN_OK;
}

pen_status cli_flush(pen_error *err) {
    if (fflush(stdout) != 0 || ferror(stdout))
        return pen_fail(err, PEN_ERR_IO, "cannot write to standard output: %s", strerror(errno));
    return PEN_OK;
}
