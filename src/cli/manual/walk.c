// write_manual KIND FILE. It is linked with the commands, but has its own cli_dispatch and argp_parse. So starting a
// command hands its tables to the writer, and goes no further.
#include <err.h>
#include <setjmp.h>
#include <string.h>

#include "base/arith.h"
#include "cli/manual/manual.h"

static const manual_writer *writer;
static jmp_buf described;

static void visit(cli_command *command, char *path) {
    if (setjmp(described) == 0)
        command(2, (char *[]){path, "--help", NULL}, NULL);
}

pen_status cli_dispatch(const cli_entry *entries, size_t count, int argc, char **argv, pen_error *err) {
    (void)argc, (void)err;
    writer->group(argv[0], entries, count);
    for (size_t i = 0; i < count; i++) {
        char path[CLI_PATH_BYTES];
        snprintf(path, sizeof path, "%s %s", argv[0], entries[i].name);
        if (entries[i].name[0] != '-')
            visit(entries[i].run, path);
    }
    return PEN_OK;
}

static const char *find_operands(const struct argp *parser) {
    const char *operands = parser->args_doc;
    for (const struct argp_child *child = parser->children; !operands && child && child->argp; child++)
        operands = find_operands(child->argp);
    return operands;
}

static void list_options(const char *path, const struct argp *parser) {
    for (const struct argp_option *option = parser->options; option && (option->key || option->doc); option++)
        if (option->key && !(option->flags & OPTION_HIDDEN))
            writer->option(path, option);
    for (const struct argp_child *child = parser->children; child && child->argp; child++)
        list_options(path, child->argp);
}

error_t argp_parse(const struct argp *argp, int argc, char **argv, unsigned flags, int *arg_index, void *input) {
    (void)argc, (void)flags, (void)arg_index, (void)input;
    writer->command(argv[0], find_operands(argp), argp->doc);
    list_options(argv[0], argp);
    writer->option(argv[0], &(struct argp_option){"help", .doc = "List these options"});
    fputs(writer->after_options, stdout);
    longjmp(described, 1);
}

int main(int argc, char **argv) {
    const manual_writer *writers[] = {&manual_man, &manual_bash, &manual_zsh, &manual_fish};
    for (size_t i = 0; argc == 3 && i < PEN_COUNT(writers); i++)
        if (strcmp(argv[1], writers[i]->kind) == 0)
            writer = writers[i];
    if (!writer)
        errx(CLI_EXIT_USAGE, "usage: write_manual man|bash|zsh|fish FILE");
    if (!freopen(argv[2], "w", stdout))
        err(CLI_EXIT_FAILED, "%s", argv[2]);
    fputs(writer->opening, stdout);
    visit(cli_penrose, "penrose");
    fputs(writer->closing, stdout);
    if (cli_flush(NULL) != PEN_OK)
        err(CLI_EXIT_FAILED, "%s", argv[2]);
    return 0;
}
