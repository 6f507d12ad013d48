#include "model/files/hub/blob.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/clock.h"
#include "base/error.h"
#include "model/files/hub/checksum.h"

enum { MAX_DOWNLOADS = 3 }; // of a file that keeps failing its hash

typedef struct {
    pen_repository *repository;
    const char *file, *etag;
    uint64_t bytes;
    char blobs[PATH_MAX], path[PATH_MAX], link[PATH_MAX];
    bool reported;
} blob;

static pen_status make_parents(const char *path, pen_error *err) {
    char folder[PATH_MAX];
    PEN_TRY(pen_path_format(folder, err, "%s", path));
    for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        if (!pen_path_is_folder(folder) && mkdir(folder, ACCESSPERMS) != 0 && errno != EEXIST)
            return pen_fail(err, PEN_ERR_IO, "cannot create %s: %m", folder);
        *slash = '/';
    }
    return PEN_OK;
}

pen_status pen_create_file(const char *path, int flags, int *descriptor, pen_error *err) {
    PEN_TRY(make_parents(path, err));
    *descriptor = open(path, flags | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    return *descriptor < 0 ? pen_fail(err, PEN_ERR_IO, "cannot create %s: %m", path) : PEN_OK;
}

// Locking

// How far another process has got. huggingface_hub puts a random word into the name of its unfinished file.
static uint64_t bytes_arrived(const blob *wanted) {
    uint64_t bytes = 0;
    DIR *folder = opendir(wanted->blobs);
    if (!folder)
        return 0;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (pen_has_prefix(entry->d_name, wanted->etag) && fstatat(dirfd(folder), entry->d_name, &status, 0) == 0)
            bytes = PEN_MAX(bytes, (uint64_t)status.st_size);
    closedir(folder);
    return bytes;
}

// Gives -1 if another process holds the lock. Python's filelock may delete the file as it lets go.
static pen_status try_lock(const char *path, int *lock, pen_error *err) {
    PEN_TRY(pen_create_file(path, O_RDWR, lock, err));
    struct stat file;
    bool held = flock(*lock, LOCK_EX | LOCK_NB) == 0;
    if (held && fstat(*lock, &file) == 0 && file.st_nlink > 0)
        return PEN_OK;
    pen_status status = held || errno == EWOULDBLOCK ? PEN_OK : pen_fail(err, PEN_ERR_IO, "cannot lock %s: %m", path);
    close(*lock);
    *lock = -1;
    return status;
}

// Waits for as long as the holder's download moves.
static pen_status take_lock(blob *wanted, int *lock, pen_error *err) {
    const pen_repository *repository = wanted->repository;
    const double patience =
        (PEN_HUB_RETRIES + 3) * repository->environment.download_seconds; // the holder gives up sooner
    char path[PATH_MAX];
    PEN_TRY(pen_path_format(path, err, "%s/%s.lock", repository->locks, wanted->etag));
    uint64_t seen = 0;
    for (double last_change = pen_seconds(); pen_seconds() - last_change < patience;) {
        PEN_TRY(try_lock(path, lock, err));
        if (*lock >= 0)
            return PEN_OK;
        PEN_TRY(pen_hub_check_cancel(repository->options, err));
        uint64_t arrived = bytes_arrived(wanted);
        if (arrived != seen)
            last_change = pen_seconds();
        seen = arrived;
        pen_hub_report(repository->options, wanted->file, seen, wanted->bytes);
        wanted->reported = true;
        poll(NULL, 0, PEN_HUB_POLL_MS);
    }
    return pen_fail(err, PEN_ERR_TIMEOUT, "another process holds %s but has downloaded nothing of %s for %g s", path,
                    wanted->file, patience);
}

// Storing

static pen_status check_room(const blob *wanted, int descriptor, pen_error *err) {
    struct statvfs disk;
    if (fstatvfs(descriptor, &disk) != 0 || !disk.f_blocks) // some network file systems cannot say
        return PEN_OK;
    double needed = (double)wanted->bytes - (double)lseek(descriptor, 0, SEEK_END);
    double room = (double)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * (double)disk.f_frsize;
    if (needed <= room)
        return PEN_OK;
    return pen_fail(err, PEN_ERR_IO,
                    "%s needs %.1f MB, but the disk that holds %s has %.1f MB free; make room or set HF_HOME",
                    wanted->file, needed / 1e6, wanted->repository->environment.cache, room / 1e6);
}

// The bytes may be wrong only because of what an earlier run left, or of one bad answer, so it tries again from
// nothing.
static pen_status download_checked(const blob *wanted, int descriptor, const char *partial, pen_error *err) {
    const pen_repository *repository = wanted->repository;
    const pen_hub_address address = {repository->name, repository->commit, wanted->file};
    for (int tries = 0; tries < MAX_DOWNLOADS; tries++) {
        bool matches;
        PEN_TRY(pen_http_download(repository->http, &address, wanted->bytes, descriptor, partial, err));
        PEN_TRY(pen_checksum_compare(repository, partial, wanted->etag, &matches, err));
        if (matches)
            return PEN_OK;
        if (ftruncate(descriptor, 0) != 0)
            return pen_fail(err, PEN_ERR_IO, "cannot write %s: %m", partial);
    }
    return pen_fail(
        err, PEN_ERR_IO,
        "%s of %s arrived %d times with bytes that do not match the Hub's hash; a proxy or a mirror may be changing it",
        wanted->file, repository->name, MAX_DOWNLOADS);
}

static pen_status download(blob *wanted, pen_error *err) {
    char partial[PATH_MAX];
    int descriptor;
    PEN_TRY(pen_path_format(partial, err, "%s.incomplete", wanted->path));
    PEN_TRY(pen_create_file(partial, O_WRONLY | O_APPEND, &descriptor, err));
    pen_status status = check_room(wanted, descriptor, err);
    if (status == PEN_OK)
        status = download_checked(wanted, descriptor, partial, err);
    if (status == PEN_OK && (fsync(descriptor) != 0 || rename(partial, wanted->path) != 0))
        status = pen_fail(err, PEN_ERR_IO, "cannot write %s: %m", wanted->path);
    close(descriptor);
    wanted->reported = true;
    return status;
}

// The link is relative, so that the cache can be moved.
static pen_status link_into_snapshot(const blob *wanted, pen_error *err) {
    char target[PATH_MAX], shorter[PATH_MAX];
    PEN_TRY(pen_path_format(target, err, "../../blobs/%s", wanted->etag));
    for (const char *slash = wanted->file; (slash = strchr(slash + 1, '/'));) {
        strcpy(shorter, target);
        PEN_TRY(pen_path_format(target, err, "../%s", shorter));
    }
    PEN_TRY(make_parents(wanted->link, err));
    unlink(wanted->link); // it may be left from a blob that was deleted
    // On a file system with no links, the blob itself moves there.
    if (symlink(target, wanted->link) != 0 && (errno != EPERM || rename(wanted->path, wanted->link) != 0))
        return pen_fail(err, PEN_ERR_IO, "cannot create %s: %m", wanted->link);
    return PEN_OK;
}

static pen_status store_under_lock(blob *wanted, pen_error *err) {
    if (pen_path_exists(wanted->link))
        return pen_checksum_check_cached(wanted->repository, wanted->file, err);
    bool matches = false;
    if (pen_path_exists(wanted->path))
        PEN_TRY(pen_checksum_compare(wanted->repository, wanted->path, wanted->etag, &matches, err));
    if (!matches)
        PEN_TRY(download(wanted, err));
    pen_checksum_stamp(wanted->repository, wanted->path, wanted->etag);
    return link_into_snapshot(wanted, err);
}

pen_status pen_blob_store(pen_repository *repository, const char *file, const pen_remote_file *remote, pen_error *err) {
    blob wanted = {.repository = repository, .file = file, .etag = remote->etag, .bytes = (uint64_t)remote->bytes};
    PEN_TRY(pen_path_format(wanted.blobs, err, "%s/blobs", repository->folder));
    PEN_TRY(pen_path_format(wanted.path, err, "%s/%s", wanted.blobs, wanted.etag));
    PEN_TRY(pen_repository_path(repository, file, wanted.link, err));
    int lock;
    PEN_TRY(take_lock(&wanted, &lock, err));
    pen_status status = store_under_lock(&wanted, err);
    close(lock);
    const pen_hub_options *options = repository->options;
    if (status == PEN_OK && wanted.reported && options->progress)
        options->progress(options->context, file, wanted.bytes, wanted.bytes);
    return status;
}
