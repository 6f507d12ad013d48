// Reading a text, writing a result file that is either whole or not there, and finding what is installed with the
// command.
#ifndef PEN_CLI_FILES_H
#define PEN_CLI_FILES_H

#include <limits.h>

#include "cli/command.h"

typedef struct {
    char *bytes; // the caller frees them; a NUL follows the last
    size_t count;
} cli_text;

// From standard input if `path` is NULL. At most 1 GiB. A byte-order mark is not part of the text.
pen_status cli_read_text(const char *path, cli_text *text, pen_error *err);

// Gives a closed standard stream a descriptor on which every use fails, so that no file which is opened later takes its
// number and gets its text.
void cli_occupy_standard_streams(void);

// Makes sure that no output replaces this file, under whatever name. It fails if the output that is open would, and
// otherwise a later cli_output_open does. A path that names no regular file is passed over.
pen_status cli_protect_input(const char *path, pen_error *err);

// One at a time. With a NULL path, all three calls do nothing. The output is refused if it is an input, a standard
// stream's file, or an earlier output.
typedef struct {
    FILE *file;
    const char *path;
} cli_output;

pen_status cli_output_open(const char *path, cli_output *output, pen_error *err);
pen_status cli_output_write(cli_output *output, const void *data, size_t bytes, pen_error *err);

// Puts the file in place if `status` is PEN_OK, and else discards it. Returns the first failure.
pen_status cli_output_close(cli_output *output, pen_status status, pen_error *err);

// The real path of `name`, which starts from the folder that holds the command's bin/.
pen_status cli_find_installed(const char *name, char path[PATH_MAX], pen_error *err);

#endif
