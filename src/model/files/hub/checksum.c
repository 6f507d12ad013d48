#include "model/files/hub/checksum.h"

#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/error.h"
#include "model/files/hub/blob.h"

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64, CHUNK_BYTES = 1 << 18 };

bool pen_etag_is_hash(const char *etag) {
    size_t digits = strspn(etag, "0123456789abcdefABCDEF");
    return !etag[digits] && (digits == SHA1_DIGITS || digits == SHA256_DIGITS);
}

// Hashing

static pen_status hash_file(const pen_repository *repository, const pen_file *file, bool as_git_blob, EVP_MD_CTX *hash,
                            char *chunk, char text[SHA256_DIGITS + 1], pen_error *err) {
    bool ok = EVP_DigestInit_ex(hash, as_git_blob ? EVP_sha1() : EVP_sha256(), NULL);
    if (ok && as_git_blob)
        ok = EVP_DigestUpdate(hash, chunk, (size_t)sprintf(chunk, "blob %" PRIu64, file->bytes) + 1);
    for (uint64_t done = 0; ok && done < file->bytes; done += CHUNK_BYTES) {
        size_t bytes = PEN_MIN(file->bytes - done, CHUNK_BYTES);
        PEN_TRY(pen_hub_check_cancel(repository->options, err));
        PEN_TRY(pen_file_read(file, done, chunk, bytes, err));
        ok = EVP_DigestUpdate(hash, chunk, bytes);
    }
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned bytes;
    if (!ok || !EVP_DigestFinal_ex(hash, digest, &bytes))
        return pen_fail(err, PEN_ERR_IO, "OpenSSL could not hash %s", file->path);
    for (size_t i = 0; i < bytes; i++)
        sprintf(text + 2 * i, "%02x", digest[i]);
    return PEN_OK;
}

pen_status pen_checksum_compare(const pen_repository *repository, const char *path, const char *etag, bool *matches,
                                pen_error *err) {
    pen_file *file;
    PEN_TRY(pen_file_open(path, &file, err));
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    char *chunk = malloc(CHUNK_BYTES), text[SHA256_DIGITS + 1] = "";
    pen_status status = hash && chunk ? hash_file(repository, file, strlen(etag) == SHA1_DIGITS, hash, chunk, text, err)
                                      : pen_fail_no_memory(err);
    *matches = strcasecmp(text, etag) == 0;
    free(chunk);
    EVP_MD_CTX_free(hash);
    pen_file_close(file);
    return status;
}

// Stamps. They lie among the locks, where Hugging Face's tools mind no stray file.

// The time of the last change is the kernel's, and unlike that of the last modification it cannot be set back.
typedef struct {
    uint64_t inode, bytes, changed_seconds, changed_nanoseconds;
} stamp;

static stamp stamp_of(const char *path) {
    struct stat file = {0};
    stat(path, &file);
    return (stamp){file.st_ino, (uint64_t)file.st_size, (uint64_t)file.st_ctim.tv_sec, (uint64_t)file.st_ctim.tv_nsec};
}

static bool find_stamp(const pen_repository *repository, const char *etag, char path[PATH_MAX]) {
    return pen_path_format(path, NULL, "%s/%s.checked", repository->locks, etag) == PEN_OK;
}

// A cache that cannot be written still serves, and its files are hashed each time.
static void write_stamp(const pen_repository *repository, const char *etag, stamp checked) {
    char path[PATH_MAX];
    int descriptor;
    if (!find_stamp(repository, etag, path) || pen_create_file(path, O_WRONLY, &descriptor, NULL) != PEN_OK)
        return;
    if (write(descriptor, &checked, sizeof checked) != sizeof checked)
        unlink(path);
    close(descriptor);
}

static bool has_stamp(const pen_repository *repository, const char *etag, stamp current) {
    char path[PATH_MAX];
    pen_file *file;
    if (!find_stamp(repository, etag, path) || pen_file_open(path, &file, NULL) != PEN_OK)
        return false;
    stamp checked;
    bool read = pen_file_read(file, 0, &checked, sizeof checked, NULL) == PEN_OK;
    pen_file_close(file);
    return read && memcmp(&checked, &current, sizeof checked) == 0;
}

void pen_checksum_stamp(const pen_repository *repository, const char *path, const char *etag) {
    write_stamp(repository, etag, stamp_of(path));
}

pen_status pen_checksum_check_cached(const pen_repository *repository, const char *file, pen_error *err) {
    char path[PATH_MAX], target[PATH_MAX] = "";
    PEN_TRY(pen_repository_path(repository, file, path, err));
    const char *slash = readlink(path, target, sizeof target - 1) > 0 ? strrchr(target, '/') : NULL;
    if (!slash || !pen_etag_is_hash(slash + 1)) // only a link to a blob tells what the hash should be
        return PEN_OK;
    const char *etag = slash + 1;
    stamp before = stamp_of(path);
    if (has_stamp(repository, etag, before))
        return PEN_OK;
    bool matches;
    PEN_TRY(pen_checksum_compare(repository, path, etag, &matches, err));
    if (!matches)
        return pen_fail(
            err, PEN_ERR_FORMAT,
            "%s is damaged: it does not match the Hub's hash. Delete it and run again to download it anew; if "
            "you changed it on purpose, give its folder as the model",
            path);
    write_stamp(repository, etag, before);
    return PEN_OK;
}
