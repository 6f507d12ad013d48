#include "model/files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

static pen_status check_contents(pen_file *file, pen_error *err) {
    struct stat status;
    if (fstat(file->descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return pen_fail(err, PEN_ERR_IO, "%s is not a regular file", file->path);
    file->bytes = (uint64_t)status.st_size;

    static const char pointer[] = "version https://git-lfs";
    char start[sizeof pointer] = {0};
    if (pread(file->descriptor, start, sizeof start - 1, 0) > 0 && strcmp(start, pointer) == 0)
        return pen_fail(err, PEN_ERR_FORMAT, "%s is a Git LFS pointer, not the file itself; run `git lfs pull` there",
                        file->path);
    return PEN_OK;
}

pen_status pen_file_open(const char *path, pen_file **file, pen_error *err) {
    size_t path_bytes = strlen(path) + 1;
    pen_file *opened = malloc(sizeof *opened + path_bytes);
    if (!opened)
        return pen_fail_no_memory(err);
    memcpy(opened->path, path, path_bytes);
    opened->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a FIFO would otherwise wait for a writer
    pen_status status =
        opened->descriptor < 0 ? pen_fail(err, PEN_ERR_IO, "cannot open %s: %m", path) : check_contents(opened, err);
    if (status == PEN_OK)
        *file = opened;
    else
        pen_file_close(opened);
    return status;
}

void pen_file_close(pen_file *file) {
    if (file && file->descriptor >= 0)
        close(file->descriptor);
    free(file);
}

pen_status pen_file_check_range(const pen_file *file, uint64_t offset, uint64_t bytes, pen_error *err) {
    if (offset <= file->bytes && bytes <= file->bytes - offset)
        return PEN_OK;
    return pen_fail(err, PEN_ERR_FORMAT,
                    "%s is cut off or damaged: it has %" PRIu64 " bytes, too few for %" PRIu64 " at offset %" PRIu64,
                    file->path, file->bytes, bytes, offset);
}

pen_status pen_file_read(const pen_file *file, uint64_t offset, void *data, size_t bytes, pen_error *err) {
    PEN_TRY(pen_file_check_range(file, offset, bytes, err));
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(file->descriptor, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return pen_fail(err, PEN_ERR_FORMAT, "%s was cut off while it was being read", file->path);
        else if (errno != EINTR)
            return pen_fail(err, PEN_ERR_IO, "cannot read %s: %m", file->path);
    }
    return PEN_OK;
}

pen_status pen_path_format(char path[PATH_MAX], pen_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = vsnprintf(path, PATH_MAX, format, args);
    va_end(args);
    if (length >= PATH_MAX)
        return pen_fail(err, PEN_ERR_RANGE, "the path %.100s... is longer than %d bytes", path, PATH_MAX - 1);
    return PEN_OK;
}

bool pen_path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool pen_path_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool pen_path_stays_inside(const char *name) {
    for (;;) {
        size_t length = strcspn(name, "/");
        if (length <= 2 && strspn(name, ".") == length) // "", "." or ".."
            return false;
        if (!name[length])
            return true;
        name += length + 1;
    }
}

bool pen_has_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool pen_has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool pen_is_printable(const char *text) {
    while ((unsigned char)*text >= ' ')
        text++;
    return !*text;
}
