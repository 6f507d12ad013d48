// The `penrose` command.
#include <string.h>

#include "base/arith.h"
#include "cli/command.h"
#include "cli/progress.h"

static const cli_entry commands[] = {
    {"run", cli_run, "Chat with a language model, or answer one prompt"},
    {"perplexity", cli_perplexity, "Measure how well a model predicts a text"},
    {"convert", cli_convert, "Rewrite a model as one file that loads quickly"},
    {"tokenize", cli_tokenize, "Print the token ids of a text"},
    {"cc", cli_cc, "Compile a kernel"},
    {"disasm", cli_disasm, "List a kernel's instructions"},
    {"info", cli_info, "Describe a device"},
    {"selftest", cli_selftest, "Check that a device gives the emulator's results"},
    {"cores", cli_cores, "Show what each core is doing, and test it"},
    {"recover", cli_recover, "Stop what runs on a device, and reset its cores"},
    {"profile", cli_profile, "Show where the cycles of an op or a model go"},
    {"bench", cli_bench, "Measure the emulator, the ops and the format conversions"},
};

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--version") == 0) {
        printf("penrose %s\n", pen_version());
        return 0;
    }
    argp_err_exit_status = CLI_EXIT_USAGE;
    argv[0] = "penrose";
    pen_error err;
    if (cli_dispatch(commands, PEN_COUNT(commands), argc, argv, &err) == PEN_OK && cli_flush(&err) == PEN_OK)
        return 0;
    fflush(stdout);
    cli_progress_clear();
    fprintf(stderr, "penrose: %s\n", err.message);
    return CLI_EXIT_FAILED;
}
