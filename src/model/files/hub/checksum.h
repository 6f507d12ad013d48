// Checking a file against its entity tag, which on the Hub is a hash: SHA-256 for a large file, and for any other the
// SHA-1 by which Git names its blob.
#ifndef PEN_MODEL_FILES_HUB_CHECKSUM_H
#define PEN_MODEL_FILES_HUB_CHECKSUM_H

#include "model/files/hub/repository.h"

bool pen_etag_is_hash(const char *etag);

// Reads all of the file at `path`. It fails only if that cannot be done, or is cancelled.
pen_status pen_checksum_compare(const pen_repository *repository, const char *path, const char *etag, bool *matches,
                                pen_error *err);

// Notes that the blob at `path` has matched, in a stamp that any change to the file makes void.
void pen_checksum_stamp(const pen_repository *repository, const char *path, const char *etag);

// Fails, with the remedy, if a file of the snapshot differs from its blob's name. Reads it only if it has no stamp.
pen_status pen_checksum_check_cached(const pen_repository *repository, const char *file, pen_error *err);

#endif
