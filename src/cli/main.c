// The `penrose` command.
#include <string.h>

#include "base/arith.h"
#include "cli/command.h"
#include "cli/progress.h"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

static const struct {
    const char *name;
    cli_command *run;
    const char *summary;
} commands[] = {
    {"run", cli_run, "Answer a prompt with a language model"},
    {"perplexity", cli_perplexity, "Measure how well a model predicts a text"},
    {"tokenize", cli_tokenize, "Print the token ids of a text"},
    {"info", cli_info, "Describe a device"},
};

static void print_usage(FILE *to) {
    fputs("Usage: penrose COMMAND [ARGUMENT...]\n\n", to);
    for (size_t i = 0; i < PEN_COUNT(commands); i++)
        fprintf(to, "  %-12s%s\n", commands[i].name, commands[i].summary);
    fputs("\n`penrose COMMAND --help` tells more.\n", to);
}

static int run_command(cli_command *run, int argc, char **argv) {
    char name[32];
    snprintf(name, sizeof name, "penrose %s", argv[0]);
    argv[0] = name;
    argp_err_exit_status = EXIT_USAGE;
    pen_error err;
    if (run(argc, argv, &err) == PEN_OK && cli_flush(&err) == PEN_OK)
        return 0;
    fflush(stdout);
    cli_progress_clear();
    fprintf(stderr, "penrose: %s\n", err.message);
    return EXIT_FAILED;
}

int main(int argc, char **argv) {
    const char *word = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < PEN_COUNT(commands); i++)
        if (strcmp(word, commands[i].name) == 0)
            return run_command(commands[i].run, argc - 1, argv + 1);
    if (strcmp(word, "--version") == 0) {
        printf("penrose %s\n", pen_version());
        return 0;
    }
    bool wants_help = strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
    if (!wants_help && *word)
        fprintf(stderr, "penrose: there is no command \"%s\"\n", word);
    print_usage(wants_help ? stdout : stderr);
    return wants_help ? 0 : EXIT_USAGE;
}
