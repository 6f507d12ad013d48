// What the commands of `penrose` share. A command parses its arguments, which exits with 2 on wrong usage, and then
// returns a status for main to print. Results go to standard output, progress and figures to standard error.
// A command does nothing else before it calls argp_parse or cli_dispatch: manual/walk.c stops it there to read its
// tables.
#ifndef PEN_CLI_COMMAND_H
#define PEN_CLI_COMMAND_H

#include <argp.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

typedef pen_status cli_command(int argc, char **argv, pen_error *err);

cli_command cli_penrose, cli_cc, cli_disasm;
cli_command cli_run, cli_convert, cli_perplexity, cli_tokenize, cli_info, cli_cores, cli_recover, cli_selftest;
cli_command cli_profile, cli_bench, cli_serve;

enum { CLI_EXIT_FAILED = 1, CLI_EXIT_USAGE = 2 };

typedef struct {
    const char *name;
    cli_command *run;
    const char *summary;
} cli_entry;

enum { CLI_PATH_BYTES = 64 }; // for the words that name a command, as "penrose bench matmul"

// Runs the entry that argv[1] names, or lists them all.
pen_status cli_dispatch(const cli_entry *entries, size_t count, int argc, char **argv, pen_error *err);

// Keys of options that have no letter start here.
enum { CLI_LONG_OPTION = 256 };

// A child parser for --device; its input is a `const char *`, left NULL for the default device.
extern const struct argp cli_device_argp;

// A child parser for --json; its input is a `bool`.
extern const struct argp cli_json_argp;

// For a command that takes only --device and switches. Each `given` is set if its switch is, and `switches` ends with
// one that has no name. Returns the device's name, or NULL for the default.
typedef struct {
    const char *name, *help;
    bool *given;
} cli_switch;

const char *cli_parse_switches(int argc, char **argv, const char *summary, const cli_switch *switches);

#define CLI_JSON_SWITCH(given) \
    { "json", "Print JSON", given }

// A number in [least, most], or else a usage error.
uint64_t cli_parse_count(struct argp_state *state, const char *option, const char *text, uint64_t least, uint64_t most);

// For a parser that takes exactly one file: its keys other than options.
error_t cli_parse_one_file(int key, char *arg, struct argp_state *state, const char **path);
double cli_parse_real(struct argp_state *state, const char *option, const char *text, double least, double most);

// Prints and frees `json`, which is NULL if building it failed.
pen_status cli_print_json(json_t *json, pen_error *err);

// Flushes standard output, and fails if anything written to it was lost.
pen_status cli_flush(pen_error *err);

#endif
