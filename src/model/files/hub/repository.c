#include "model/files/hub/repository.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "model/files/hub/blob.h"
#include "model/files/hub/checksum.h"

enum { HTTP_BAD_REQUEST = 400, HTTP_UNAUTHORIZED = 401, HTTP_FORBIDDEN = 403, HTTP_NOT_FOUND = 404 };

#define HEX_DIGITS "0123456789abcdef"

static bool is_commit(const char *text) {
    return strspn(text, HEX_DIGITS) == PEN_COMMIT_LENGTH && !text[PEN_COMMIT_LENGTH];
}

// References

static pen_status ref_path(const pen_repository *repository, char path[PATH_MAX], pen_error *err) {
    return pen_path_format(path, err, "%s/refs/%s", repository->folder, repository->revision);
}

static void read_ref(pen_repository *repository) {
    char path[PATH_MAX], commit[PEN_COMMIT_LENGTH + 1] = "";
    pen_file *file;
    if (ref_path(repository, path, NULL) != PEN_OK || pen_file_open(path, &file, NULL) != PEN_OK)
        return;
    if (pen_file_read(file, 0, commit, PEN_COMMIT_LENGTH, NULL) == PEN_OK && is_commit(commit))
        memcpy(repository->commit, commit, sizeof commit);
    pen_file_close(file);
}

// One small write over text of the same length, so that no reader sees part of a commit.
static pen_status write_ref(const pen_repository *repository, pen_error *err) {
    char path[PATH_MAX];
    int descriptor;
    PEN_TRY(ref_path(repository, path, err));
    PEN_TRY(pen_create_file(path, O_WRONLY, &descriptor, err));
    pen_status status = write(descriptor, repository->commit, PEN_COMMIT_LENGTH) == PEN_COMMIT_LENGTH
                            ? PEN_OK
                            : pen_fail(err, PEN_ERR_IO, "cannot write %s: %m", path);
    close(descriptor);
    return status;
}

pen_status pen_repository_open(pen_repository *repository, const char *name, const char *revision,
                               const pen_hub_options *options, pen_error *err) {
    *repository = (pen_repository){.options = options, .name = name, .revision = revision};
    PEN_TRY(pen_hub_environment_read(&repository->environment, err));
    char folder[PATH_MAX];
    const char *slash = strchr(name, '/'), *cache = repository->environment.cache;
    PEN_TRY(slash ? pen_path_format(folder, err, "models--%.*s--%s", (int)(slash - name), name, slash + 1)
                  : pen_path_format(folder, err, "models--%s", name));
    PEN_TRY(pen_path_format(repository->folder, err, "%s/%s", cache, folder));
    PEN_TRY(pen_path_format(repository->locks, err, "%s/.locks/%s", cache, folder));
    repository->settled = is_commit(revision);
    if (repository->settled)
        memcpy(repository->commit, revision, sizeof repository->commit);
    else
        read_ref(repository);
    return PEN_OK;
}

void pen_repository_close(pen_repository *repository) {
    pen_http_close(repository->http);
}

pen_status pen_repository_path(const pen_repository *repository, const char *file, char path[PATH_MAX],
                               pen_error *err) {
    return pen_path_format(path, err, "%s/snapshots/%s%s%s", repository->folder, repository->commit, file ? "/" : "",
                           file ? file : "");
}

bool pen_repository_has_cached(const pen_repository *repository, const char *file) {
    char path[PATH_MAX];
    return *repository->commit && pen_repository_path(repository, file, path, NULL) == PEN_OK && pen_path_exists(path);
}

// Asking the Hub

static bool has_error(const pen_remote_file *remote, const char *code) {
    return strcmp(remote->error_code, code) == 0;
}

// A mirror may give no error code. The Hub answers 401 for a repository that is missing, as for one that is private.
static pen_status explain_refusal(const pen_repository *repository, const char *file, const pen_remote_file *remote,
                                  pen_error *err) {
    const char *name = repository->name;
    const char *advice = repository->environment.token_withheld ? "unset HF_HUB_DISABLE_IMPLICIT_TOKEN"
                         : *repository->environment.token       ? "check that your token has access to it"
                                                                : "set HF_TOKEN or run `hf auth login`";
    long status = remote->http_status;
    if (has_error(remote, "GatedRepo"))
        return pen_fail(err, PEN_ERR_IO, "%s is gated: accept its terms on its page on the Hub, and %s", name, advice);
    if (has_error(remote, "RevisionNotFound"))
        return pen_fail(err, PEN_ERR_IO, "%s has no revision %s", name, repository->revision);
    if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN || has_error(remote, "RepoNotFound"))
        return pen_fail(err, PEN_ERR_IO,
                        "%s is neither a local path nor a model that the Hub offers (HTTP %ld); if it is private, %s",
                        name, status, advice);
    return pen_fail(err, PEN_ERR_IO, "the Hub answered HTTP %ld for %s of %s", status, file, name);
}

// The tag and the commit become file names, and the bytes are checked against the tag.
static bool is_usable(const pen_repository *repository, const pen_remote_file *remote) {
    return pen_etag_is_hash(remote->etag) && remote->bytes >= 0 && (repository->settled || is_commit(remote->commit));
}

static pen_status look_up(pen_repository *repository, const char *file, bool needed, pen_remote_file *remote,
                          bool *found, pen_error *err) {
    if (repository->environment.offline)
        return pen_fail(err, PEN_ERR_IO, "%s of %s is not in the cache at %s, and HF_HUB_OFFLINE forbids downloads",
                        file, repository->name, repository->environment.cache);
    if (!repository->http)
        PEN_TRY(pen_http_open(&repository->environment, repository->options, &repository->http, err));
    pen_hub_address address = {repository->name, repository->settled ? repository->commit : repository->revision, file};
    PEN_TRY(pen_http_look_up(repository->http, &address, needed, remote, err));
    *found = remote->http_status < HTTP_BAD_REQUEST;
    if (remote->http_status == HTTP_NOT_FOUND && (!*remote->error_code || has_error(remote, "EntryNotFound")))
        return PEN_OK;
    if (!*found)
        return explain_refusal(repository, file, remote, err);
    if (!is_usable(repository, remote))
        return pen_fail(err, PEN_ERR_IO, "the Hub gave no valid commit, hash and size for %s of %s; check HF_ENDPOINT",
                        file, repository->name);
    return PEN_OK;
}

// The first file to be downloaded decides which commit the revision means.
static pen_status store(pen_repository *repository, const char *file, const pen_remote_file *remote, pen_error *err) {
    repository->downloaded = true;
    if (repository->settled)
        return pen_blob_store(repository, file, remote, err);
    memcpy(repository->commit, remote->commit, sizeof repository->commit);
    PEN_TRY(pen_blob_store(repository, file, remote, err));
    return write_ref(repository, err);
}

pen_status pen_repository_fetch(pen_repository *repository, const char *file, bool *found, pen_error *err) {
    bool exists = true;
    if (pen_repository_has_cached(repository, file)) {
        PEN_TRY(pen_checksum_check_cached(repository, file, err));
    } else {
        pen_remote_file remote;
        PEN_TRY(look_up(repository, file, true, &remote, &exists, err));
        if (exists)
            PEN_TRY(store(repository, file, &remote, err));
    }
    repository->settled |= exists;
    if (found)
        *found = exists;
    else if (!exists)
        return pen_fail(err, PEN_ERR_IO, "the Hub has no %s in %s", file, repository->name);
    return PEN_OK;
}

pen_status pen_repository_fetch_optional(pen_repository *repository, const char *file, pen_error *err) {
    char absence[PATH_MAX];
    PEN_TRY(pen_path_format(absence, err, "%s/.no_exist/%s/%s", repository->folder, repository->commit, file));
    if (pen_repository_has_cached(repository, file))
        return pen_checksum_check_cached(repository, file, err);
    if (pen_path_exists(absence) || (repository->unanswered && !repository->downloaded))
        return PEN_OK;
    pen_remote_file remote;
    bool found;
    pen_status status = look_up(repository, file, repository->downloaded, &remote, &found, err);
    if (status != PEN_OK) {
        repository->unanswered = true;
        return repository->downloaded || status != PEN_ERR_IO ? status : PEN_OK;
    }
    if (found)
        return store(repository, file, &remote, err);
    int descriptor;
    if (pen_create_file(absence, O_WRONLY, &descriptor, NULL) == PEN_OK) // a read-only cache still serves
        close(descriptor);
    return PEN_OK;
}
