// penrose.1
#include <string.h>

#include "cli/manual/manual.h"

// argp's \v parts a command's summary from its notes.
static void put_text(const char *text) {
    for (const char *at = text; *at; at++) {
        if ((at == text || strchr("\n\v", at[-1])) && strchr(".'", *at))
            fputs("\\&", stdout);
        switch (*at) {
        case '\v': putchar('\n'); break;
        case '\\': fputs("\\e", stdout); break;
        case '-': fputs("\\-", stdout); break;
        default: putchar(*at);
        }
    }
}

static void put_in_font(char font, const char *text) {
    printf("\\f%c", font);
    put_text(text);
    fputs("\\fR", stdout);
}

static void put_meaning(const char *text) {
    putchar('\n');
    put_text(text);
    putchar('\n');
}

static void put_group(const char *path, const cli_entry *entries, size_t count) {
    printf(".SS %s COMMAND\n", path);
    for (size_t i = 0; i < count; i++) {
        puts(".TP");
        put_in_font('B', entries[i].name);
        put_meaning(entries[i].summary);
    }
}

static void put_command(const char *path, const char *operands, const char *doc) {
    printf(".SS %s [OPTION...] ", path);
    put_text(operands ? operands : "");
    put_meaning(doc ? doc : "");
}

static void put_option(const char *path, const struct argp_option *option) {
    (void)path;
    puts(".TP");
    if (manual_letter(option))
        printf("\\fB\\-%c\\fR%s", manual_letter(option), option->name ? ", " : "");
    if (option->name) {
        put_in_font('B', "--");
        put_in_font('B', option->name);
    }
    if (option->arg) {
        putchar(option->name ? '=' : ' ');
        put_in_font('I', option->arg);
    }
    put_meaning(option->doc);
}

const manual_writer manual_man = {
    .kind = "man",
    .opening = ".TH PENROSE 1 \"\" \"Penrose " PEN_VERSION "\"\n"
               ".SH NAME\n"
               "penrose \\- " PEN_DESCRIPTION "\n"
               ".SH SYNOPSIS\n"
               "\\fBpenrose\\fR \\fICOMMAND\\fR [\\fIARGUMENT\\fR...]\n"
               ".SH DESCRIPTION\n"
               "Results go to standard output, and progress and figures to standard error.\n",
    .closing = ".SH EXIT STATUS\n"
               "0 after success, 1 after a failure, and 2 for wrong usage.\n"
               ".SH SEE ALSO\n"
               "The manual, which also lists the environment variables, starts at\n"
               "\\fIshare/doc/penrose/README.md\\fR in the folder that \\fBpenrose \\-\\-prefix\\fR prints.\n",
    .group = put_group,
    .command = put_command,
    .option = put_option,
    .after_options = "",
};
