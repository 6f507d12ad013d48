#include "model/files/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

enum { FILE_MODE = 0666 };

struct pen_draft {
    int descriptor;
    bool named; // `partial` exists
    char path[PATH_MAX], partial[PATH_MAX];
};

static pen_status failed(const pen_draft *draft, pen_error *err) {
    return pen_fail(err, PEN_ERR_IO, "cannot write %s: %m", draft->path);
}

static pen_status create(pen_draft *draft, const char *path, pen_error *err) {
    char folder[PATH_MAX], target[PATH_MAX];
    struct stat old;
    bool is_link = lstat(path, &old) == 0 && S_ISLNK(old.st_mode);
    if (is_link && !realpath(path, target))
        return pen_fail(err, PEN_ERR_IO, "cannot write through the link %s: %m", path);
    path = is_link ? target : path;
    PEN_TRY(pen_path_format(draft->path, err, "%s", path));
    PEN_TRY(pen_path_format(folder, err, "%s", path));
    PEN_TRY(pen_path_format(draft->partial, err, "%s.%d.partial", path, getpid()));
    if (pen_path_is_folder("/proc/self/fd")) // the only way to name such a file later
        draft->descriptor = open(dirname(folder), O_TMPFILE | O_WRONLY | O_CLOEXEC, FILE_MODE);
    if (draft->descriptor < 0) {
        draft->descriptor = open(draft->partial, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, FILE_MODE);
        draft->named = draft->descriptor >= 0;
    }
    if (draft->descriptor < 0)
        return failed(draft, err);
    if (stat(path, &old) == 0) // a private file stays private
        fchmod(draft->descriptor, old.st_mode & ACCESSPERMS);
    return PEN_OK;
}

pen_status pen_draft_open(const char *path, pen_draft **draft, pen_error *err) {
    pen_draft *opened = malloc(sizeof *opened);
    if (!opened)
        return pen_fail_no_memory(err);
    *opened = (pen_draft){.descriptor = -1};
    pen_status status = create(opened, path, err);
    if (status == PEN_OK)
        *draft = opened;
    else
        pen_draft_close(opened);
    return status;
}

pen_status pen_draft_reserve(pen_draft *draft, uint64_t bytes, pen_error *err) {
    if (fallocate(draft->descriptor, 0, 0, (off_t)bytes) == 0 || (errno != ENOSPC && errno != EDQUOT && errno != EFBIG))
        return PEN_OK;
    return pen_fail(err, PEN_ERR_IO, "cannot write the %.1f MB of %s: %m", (double)bytes / 1e6, draft->path);
}

pen_status pen_draft_write(pen_draft *draft, uint64_t offset, const void *data, size_t bytes, pen_error *err) {
    for (size_t done = 0; done < bytes;) {
        ssize_t put = pwrite(draft->descriptor, (const char *)data + done, bytes - done, (off_t)(offset + done));
        if (put >= 0)
            done += (size_t)put;
        else if (errno != EINTR)
            return failed(draft, err);
    }
    // Sets the disk to work now, so that the commit has little to wait for. Any failure shows there.
    sync_file_range(draft->descriptor, (off_t)offset, (off_t)bytes, SYNC_FILE_RANGE_WRITE);
    return PEN_OK;
}

pen_status pen_draft_commit(pen_draft *draft, pen_error *err) {
    char self[PATH_MAX];
    PEN_TRY(pen_path_format(self, err, "/proc/self/fd/%d", draft->descriptor));
    if (fsync(draft->descriptor) != 0 ||
        (!draft->named && linkat(AT_FDCWD, self, AT_FDCWD, draft->partial, AT_SYMLINK_FOLLOW) != 0))
        return failed(draft, err);
    draft->named = rename(draft->partial, draft->path) != 0;
    return draft->named ? failed(draft, err) : PEN_OK;
}

void pen_draft_close(pen_draft *draft) {
    if (!draft)
        return;
    if (draft->named)
        unlink(draft->partial);
    if (draft->descriptor >= 0)
        close(draft->descriptor);
    free(draft);
}
