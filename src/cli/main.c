// The `penrose` command: finding the command that was asked for, and reporting how it ended.
#include <stdlib.h>
#include <string.h>

#include "cli/files.h"
#include "cli/progress.h"

pen_status cli_dispatch(const cli_entry *entries, size_t count, int argc, char **argv, pen_error *err) {
    const char *word = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < count; i++)
        if (strcmp(word, entries[i].name) == 0) {
            char name[CLI_PATH_BYTES];
            snprintf(name, sizeof name, "%s %s", argv[0], word);
            argv[1] = name;
            return entries[i].run(argc - 1, argv + 1, err);
        }
    bool wants_help = strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
    FILE *to = wants_help ? stdout : stderr;
    if (!wants_help && *word)
        fprintf(to, "%s: there is no command \"%s\"\n", argv[0], word);
    fprintf(to, "Usage: %s COMMAND [ARGUMENT...]\n\n", argv[0]);
    for (size_t i = 0; i < count; i++)
        fprintf(to, "  %-12s%s\n", entries[i].name, entries[i].summary);
    fprintf(to, "\n`%s COMMAND --help` tells more.\n", argv[0]);
    if (!wants_help)
        exit(CLI_EXIT_USAGE);
    return PEN_OK;
}

int main(int argc, char **argv) {
    cli_occupy_standard_streams();
    argp_err_exit_status = CLI_EXIT_USAGE;
    argv[0] = "penrose";
    pen_error err;
    if (cli_penrose(argc, argv, &err) == PEN_OK && cli_flush(&err) == PEN_OK)
        return 0;
    fflush(stdout);
    cli_progress_clear();
    fprintf(stderr, "penrose: %s\n", err.message);
    return CLI_EXIT_FAILED;
}
