// Writing the man page and the shell completions. walk.c visits every command, and a writer prints it.
#ifndef PEN_CLI_MANUAL_H
#define PEN_CLI_MANUAL_H

#include "cli/command.h"

// `path` is the words that name a command, as "penrose bench matmul".
typedef struct {
    const char *kind;
    const char *opening, *closing;
    void (*group)(const char *path, const cli_entry *entries, size_t count);
    void (*command)(const char *path, const char *operands, const char *doc); // both may be NULL
    void (*option)(const char *path, const struct argp_option *option);
    const char *after_options;
} manual_writer;

extern const manual_writer manual_man, manual_bash, manual_zsh, manual_fish;

// 0 if the option has only a long name.
static inline char manual_letter(const struct argp_option *option) {
    return option->key > ' ' && option->key <= '~' ? (char)option->key : '\0';
}

#endif
