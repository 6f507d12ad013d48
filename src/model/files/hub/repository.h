// One model's repository on the Hub, and its folder in the cache that Hugging Face's tools share:
//
//     models--OWNER--NAME/refs/REVISION          holds a commit
//     models--OWNER--NAME/snapshots/COMMIT/FILE  a link to a blob
//     models--OWNER--NAME/blobs/ETAG             the bytes; ETAG.incomplete while they arrive
//     models--OWNER--NAME/.no_exist/COMMIT/FILE  empty: the commit has no such file
//     .locks/models--OWNER--NAME/ETAG.lock
//     .locks/models--OWNER--NAME/ETAG.checked    Penrose's own: the blob has matched its hash
#ifndef PEN_MODEL_FILES_HUB_REPOSITORY_H
#define PEN_MODEL_FILES_HUB_REPOSITORY_H

#include "model/files/hub/http.h"

enum { PEN_COMMIT_LENGTH = 40 };

typedef struct {
    pen_hub_environment environment;
    const pen_hub_options *options;
    pen_http *http; // NULL until the network is needed
    const char *name, *revision;
    char folder[PATH_MAX], locks[PATH_MAX];
    char commit[PEN_COMMIT_LENGTH + 1]; // empty if not known yet
    bool settled;                       // a file of that commit is in the cache, so the others must come from it too
    bool downloaded;                    // a file was missing from the cache
    bool unanswered;                    // a question about an optional file failed, so no more are asked
} pen_repository;

// `name`, `revision` and `options` must outlive it. Touches neither the network nor the cache's contents.
pen_status pen_repository_open(pen_repository *repository, const char *name, const char *revision,
                               const pen_hub_options *options, pen_error *err);
void pen_repository_close(pen_repository *repository);

// Where `file` is, or would be. With a NULL `file`, the snapshot's folder.
pen_status pen_repository_path(const pen_repository *repository, const char *file, char path[PATH_MAX], pen_error *err);
bool pen_repository_has_cached(const pen_repository *repository, const char *file);

// Brings `file` into the cache, or checks the copy that is there. If the repository has no such file, that is a failure
// unless `found` is there to say so.
pen_status pen_repository_fetch(pen_repository *repository, const char *file, bool *found, pen_error *err);

// For a file that a model can do without. It remembers an absence. While all else has been in the cache, it does not
// mind if the Hub cannot be asked: another tool has then fetched what it needed. A Hub that is only busy is a failure.
pen_status pen_repository_fetch_optional(pen_repository *repository, const char *file, pen_error *err);

#endif
