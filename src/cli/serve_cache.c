// A copy is named PLACE-STATE.gguf, by hashes of where its checkpoint lies and of the state of that checkpoint's files.
#include "cli/serve_cache.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "cli/progress.h"
#include "penrose/convert.h"

static bool is_gguf(const char *path) {
    char magic[4] = {0};
    FILE *file = fopen(path, "rb");
    bool found = file && fread(magic, sizeof magic, 1, file) == 1 && memcmp(magic, "GGUF", sizeof magic) == 0;
    if (file)
        fclose(file);
    return found;
}

static pen_status make_folder(char folder[PATH_MAX], pen_error *err) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool has_cache = cache && *cache == '/';
    if (!has_cache && (!home || !*home))
        return pen_fail(err, PEN_ERR_IO,
                        "neither XDG_CACHE_HOME nor HOME is set, so there is no place for a GGUF file");
    snprintf(folder, PATH_MAX, "%s/%spenrose/", has_cache ? cache : home, has_cache ? "" : ".cache/");
    for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(folder, 0700) != 0 && errno != EEXIST)
            return pen_fail(err, PEN_ERR_IO, "cannot make %s: %s", folder, strerror(errno));
        *slash = '/';
    }
    return PEN_OK;
}

// A sum, so that the order of the files does not matter.
static pen_status add_state(void *sum, const char *path, pen_error *err) {
    struct stat file;
    if (stat(path, &file) != 0)
        return pen_fail(err, PEN_ERR_IO, "cannot read %s: %s", path, strerror(errno));
    const int64_t state[] = {(int64_t)file.st_ino, file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
    *(uint64_t *)sum += XXH3_64bits_withSeed(state, sizeof state, XXH3_64bits(path, strlen(path)));
    return PEN_OK;
}

static void show_progress(void *context, uint64_t done, uint64_t total) {
    (void)context;
    cli_progress("Writing a GGUF file", done, total, 1e6, "MB");
}

static void remove_stale_copies(const char *folder, uint64_t place, const char *current) {
    char prefix[32], path[2 * PATH_MAX];
    int length = snprintf(prefix, sizeof prefix, "%016" PRIx64 "-", place);
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        snprintf(path, sizeof path, "%s%s", folder, entry->d_name);
        if (strncmp(entry->d_name, prefix, (size_t)length) == 0 && strncmp(path, current, strlen(current)) != 0)
            unlink(path);
    }
    if (entries)
        closedir(entries);
}

pen_status cli_find_gguf(const cli_session *session, char gguf[PATH_MAX], pen_error *err) {
    const char *model = session->path;
    if (is_gguf(model)) {
        snprintf(gguf, PATH_MAX, "%s", model);
        return PEN_OK;
    }
    char folder[PATH_MAX], real[PATH_MAX];
    const char *whole =
        realpath(session->name, real) ? real : session->name; // a name on the Hub outlasts its revisions
    uint64_t place = XXH3_64bits(whole, strlen(whole)), state = XXH3_64bits(pen_version(), strlen(pen_version()));
    PEN_TRY(cli_each_model_file(model, add_state, &state, err));
    PEN_TRY(make_folder(folder, err));
    if (snprintf(gguf, PATH_MAX, "%s%016" PRIx64 "-%016" PRIx64 ".gguf", folder, place, state) >= PATH_MAX)
        return pen_fail(err, PEN_ERR_RANGE, "the cache's path, %s, is too long", folder);
    if (access(gguf, R_OK) == 0)
        return PEN_OK;
    PEN_TRY(pen_model_convert(model, gguf, &(pen_convert_options){.progress = show_progress}, err));
    fprintf(stderr, "Wrote %s, in q8_0\n", gguf);
    remove_stale_copies(folder, place, gguf);
    return PEN_OK;
}
