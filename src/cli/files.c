#include "cli/files.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/array.h"

enum { READ_BYTES = 1 << 16, MAX_TEXT_BYTES = 1 << 30 };

static pen_status failed(const char *verb, const char *path, pen_error *err) {
    return pen_fail(err, PEN_ERR_IO, "cannot %s %s: %s", verb, path, strerror(errno));
}

static pen_status read_all(FILE *file, const char *name, cli_text *text, pen_error *err) {
    for (size_t capacity = 0; !feof(file);) {
        if (!pen_array_reserve(&text->bytes, &capacity, text->count + READ_BYTES + 1, 1))
            return pen_fail_no_memory(err);
        text->count += fread(text->bytes + text->count, 1, READ_BYTES, file);
        text->bytes[text->count] = '\0';
        if (ferror(file))
            return failed("read", name, err);
        if (text->count > MAX_TEXT_BYTES)
            return pen_fail(err, PEN_ERR_RANGE, "%s is longer than the limit of 1 GiB", name);
    }
    return PEN_OK;
}

pen_status cli_read_text(const char *path, cli_text *text, pen_error *err) {
    FILE *file = path ? fopen(path, "rb") : stdin;
    if (!file)
        return failed("read", path, err);
    cli_text read = {0};
    pen_status status = read_all(file, path ? path : "standard input", &read, err);
    if (path)
        fclose(file);
    if (status == PEN_OK)
        *text = read;
    else
        free(read.bytes);
    return status;
}

// The name under which the output is being written; empty if it goes straight to its place.
static char partial[PATH_MAX];

static void remove_partial(int number) {
    unlink(partial);
    raise(number);
}

static void remove_partial_on_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    struct sigaction action = {.sa_handler = remove_partial, .sa_flags = SA_RESETHAND}, before;
    for (size_t i = 0; i < PEN_COUNT(numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(numbers[i], &action, NULL);
}

pen_status cli_output_open(const char *path, cli_output *output, pen_error *err) {
    *output = (cli_output){.path = path};
    if (!path)
        return PEN_OK;
    // Renaming would replace a device, a pipe or a link, and not write to it.
    struct stat existing;
    if (lstat(path, &existing) != 0 || S_ISREG(existing.st_mode)) {
        snprintf(partial, sizeof partial, "%s.%d.partial", path, getpid());
        remove_partial_on_signals();
    }
    output->file = *partial ? fopen(partial, "wbx") : fopen(path, "wb");
    if (output->file)
        return PEN_OK;
    *partial = '\0';
    return failed("write", path, err);
}

pen_status cli_output_write(cli_output *output, const void *data, size_t bytes, pen_error *err) {
    return !output->file || fwrite(data, 1, bytes, output->file) == bytes ? PEN_OK : failed("write", output->path, err);
}

pen_status cli_output_close(cli_output *output, pen_status status, pen_error *err) {
    if (!output->file)
        return status;
    bool closed = !ferror(output->file);
    closed &= fclose(output->file) == 0;
    if (status == PEN_OK && (!closed || (*partial && rename(partial, output->path) != 0)))
        status = failed("write", output->path, err);
    if (status != PEN_OK)
        unlink(partial);
    *partial = '\0';
    return status;
}

pen_status cli_find_installed(const char *name, char path[PATH_MAX], pen_error *err) {
    char self[PATH_MAX], place[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return pen_fail(err, PEN_ERR_IO, "cannot tell where this program lies: %s", strerror(errno));
    snprintf(place, sizeof place, "%s/%s", dirname(dirname(self)), name);
    return realpath(place, path) ? PEN_OK : failed("find", place, err);
}
