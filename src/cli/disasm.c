// penrose disasm
#include <stdlib.h>

#include "cli/files.h"
#include "penrose/debug.h"

static error_t parse(int key, char *arg, struct argp_state *state) {
    return cli_parse_one_file(key, arg, state, state->input);
}

static const struct argp parser = {
    .parser = parse,
    .args_doc = "KERNEL.elf",
    .doc = "Lists a kernel's RISC-V and Tensix instructions by name, under the source lines that they come from."};

pen_status cli_disasm(int argc, char **argv, pen_error *err) {
    const char *path = NULL;
    argp_parse(&parser, argc, argv, 0, NULL, &path);
    cli_text elf;
    PEN_TRY(cli_read_text(path, &elf, err));
    pen_status status = pen_kernel_disassemble(path, elf.bytes, elf.count, stdout, err);
    free(elf.bytes);
    return status;
}
