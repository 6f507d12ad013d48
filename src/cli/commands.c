// The table of commands, from which `penrose --help`, the man page and the shell completions are all made.
#include "base/arith.h"
#include "cli/files.h"

static pen_status show_version(int argc, char **argv, pen_error *err) {
    (void)argc, (void)argv, (void)err;
    printf("penrose %s\n", pen_version());
    return PEN_OK;
}

static pen_status show_prefix(int argc, char **argv, pen_error *err) {
    (void)argc, (void)argv;
    char prefix[PATH_MAX];
    PEN_TRY(cli_find_installed(".", prefix, err));
    puts(prefix);
    return PEN_OK;
}

static const cli_entry commands[] = {
    {"run", cli_run, "Chat with a language model, or answer one prompt"},
    {"serve", cli_serve, "Serve a model through OpenAI's API, with llama.cpp"},
    {"perplexity", cli_perplexity, "Measure how well a model predicts a text"},
    {"convert", cli_convert, "Rewrite a model as one file that loads quickly"},
    {"tokenize", cli_tokenize, "Print the token ids of a text"},
    {"cc", cli_cc, "Compile a kernel"},
    {"disasm", cli_disasm, "List a kernel's instructions"},
    {"info", cli_info, "Describe a device"},
    {"selftest", cli_selftest, "Check that a device gives the emulator's results"},
    {"cores", cli_cores, "Show what each core is doing, and test it"},
    {"recover", cli_recover, "Stop what runs on a device, and reset its cores"},
    {"profile", cli_profile, "Show where the cycles of an op, a model or your own program go"},
    {"bench", cli_bench, "Measure the emulator, the ops and the format conversions"},
    {"--version", show_version, "Print the version"},
    {"--prefix", show_prefix, "Print the folder that holds Penrose's bin, lib and include"},
};

pen_status cli_penrose(int argc, char **argv, pen_error *err) {
    return cli_dispatch(commands, PEN_COUNT(commands), argc, argv, err);
}
