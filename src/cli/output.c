// Result files. One is written under another name, and takes its own only when the command has succeeded.
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/array.h"
#include "cli/files.h"

enum { MAX_LINKS = 40 }; // as in Linux

static pen_status failed(const char *path, pen_error *err) {
    return pen_fail(err, PEN_ERR_IO, "cannot write %s: %s", path, strerror(errno));
}

void cli_occupy_standard_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY); // it gets the lowest free number
}

// What must not be replaced

typedef struct {
    dev_t device;
    ino_t inode;
    char *name;
} protected_file;

static PEN_ARRAY(protected_file) protected_files;
static const char *open_path; // of the output that is open

static pen_status check_apart(const char *path, protected_file other, pen_error *err) {
    struct stat file;
    if (path && stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_dev == other.device &&
        file.st_ino == other.inode)
        return pen_fail(err, PEN_ERR_ARGUMENT, "the output %s would overwrite %s", path, other.name);
    return PEN_OK;
}

pen_status cli_protect_input(const char *path, pen_error *err) {
    struct stat file;
    if (!path || stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return PEN_OK;
    char *name = PEN_ARRAY_GROW(&protected_files) ? strdup(path) : NULL;
    if (!name)
        return pen_fail_no_memory(err);
    protected_file input = {file.st_dev, file.st_ino, name};
    protected_files.items[protected_files.count++] = input;
    return check_apart(open_path, input, err);
}

static pen_status check_replaceable(const char *path, pen_error *err) {
    static char *const streams[] = {"the file on standard input", "standard output", "standard error"};
    struct stat file;
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fstat(stream, &file) == 0)
            PEN_TRY(check_apart(path, (protected_file){file.st_dev, file.st_ino, streams[stream]}, err));
    for (size_t i = 0; i < protected_files.count; i++)
        PEN_TRY(check_apart(path, protected_files.items[i], err));
    return access(path, W_OK) == 0 || errno == ENOENT ? PEN_OK : failed(path, err);
}

// Writing

// Where the output will lie, and its name until then. `partial` is empty if it goes straight to its place.
static char target[PATH_MAX], partial[PATH_MAX + sizeof ".2147483647.partial"];

static void remove_partial(int number) {
    unlink(partial);
    raise(number);
}

static void remove_partial_on_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ};
    struct sigaction action = {.sa_handler = remove_partial, .sa_flags = SA_RESETHAND}, before;
    for (size_t i = 0; i < PEN_COUNT(numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(numbers[i], &action, NULL);
}

// Follows links, even to a file that does not exist yet. False if renaming cannot deliver the output there: to a
// device, a pipe, or a descriptor such as /dev/fd/3.
static bool find_target(const char *path) {
    char link[PATH_MAX], copy[PATH_MAX];
    int length = snprintf(target, sizeof target, "%s", path);
    for (int links = 0; links < MAX_LINKS && length < PATH_MAX; links++) {
        struct stat file;
        if (lstat(target, &file) != 0 || S_ISREG(file.st_mode))
            return true;
        struct statfs system;
        const char *folder = dirname(strcpy(copy, target));
        ssize_t bytes = readlink(target, link, sizeof link - 1);
        if (bytes < 0 || (statfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC))
            return false;
        link[bytes] = '\0';
        length = snprintf(target, sizeof target, "%s%s%s", *link == '/' ? "" : folder, *link == '/' ? "" : "/", link);
    }
    return false;
}

pen_status cli_output_open(const char *path, cli_output *output, pen_error *err) {
    *output = (cli_output){.path = path};
    if (!path)
        return PEN_OK;
    PEN_TRY(check_replaceable(path, err));
    if (find_target(path)) {
        snprintf(partial, sizeof partial, "%s.%d.partial", target, getpid());
        remove_partial_on_signals();
    }
    output->file = *partial ? fopen(partial, "wbxe") : fopen(path, "wbe");
    if (!output->file) {
        *partial = '\0';
        return failed(path, err);
    }
    struct stat old;
    if (*partial && stat(target, &old) == 0) // a private file stays private
        fchmod(fileno(output->file), old.st_mode & ACCESSPERMS);
    open_path = path;
    return PEN_OK;
}

pen_status cli_output_write(cli_output *output, const void *data, size_t bytes, pen_error *err) {
    return !output->file || fwrite(data, 1, bytes, output->file) == bytes ? PEN_OK : failed(output->path, err);
}

pen_status cli_output_close(cli_output *output, pen_status status, pen_error *err) {
    if (!output->file)
        return status;
    if (status == PEN_OK) // or the command could still fail once the old file is gone
        status = cli_flush(err);
    bool closed = !ferror(output->file);
    closed &= fclose(output->file) == 0;
    if (status == PEN_OK && (!closed || (*partial && rename(partial, target) != 0)))
        status = failed(output->path, err);
    if (status != PEN_OK)
        unlink(partial);
    *partial = '\0';
    open_path = NULL;
    return status == PEN_OK ? cli_protect_input(output->path, err) : status;
}
