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
