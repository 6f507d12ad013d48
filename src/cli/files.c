#include "cli/files.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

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

// Some editors put one at the start of a file.
static void drop_byte_order_mark(cli_text *text) {
    static const char mark[] = "\xef\xbb\xbf";
    if (!text->count || strncmp(text->bytes, mark, strlen(mark)) != 0)
        return;
    text->count -= strlen(mark);
    memmove(text->bytes, text->bytes + strlen(mark), text->count + 1);
}

pen_status cli_read_text(const char *path, cli_text *text, pen_error *err) {
    FILE *file = path ? fopen(path, "rb") : stdin;
    if (!file)
        return failed("read", path, err);
    cli_text read = {0};
    pen_status status = read_all(file, path ? path : "standard input", &read, err);
    if (path)
        fclose(file);
    drop_byte_order_mark(&read);
    if (status == PEN_OK)
        *text = read;
    else
        free(read.bytes);
    return status;
}

pen_status cli_find_installed(const char *name, char path[PATH_MAX], pen_error *err) {
    char self[PATH_MAX], place[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return pen_fail(err, PEN_ERR_IO, "cannot tell where this program lies: %s", strerror(errno));
    snprintf(place, sizeof place, "%s/%s", dirname(dirname(self)), name);
    return realpath(place, path) ? PEN_OK : failed("find", place, err);
}
