// A file that takes its name only once it is whole and on the disk. Until then it has no name at all, so that even a
// killed process leaves nothing; on a file system that cannot do that, it is PATH.PID.partial. If PATH is a
// link, the file that it leads to is replaced.
#ifndef PEN_MODEL_FILES_DRAFT_H
#define PEN_MODEL_FILES_DRAFT_H

#include "model/files/file.h"

typedef struct pen_draft pen_draft;

pen_status pen_draft_open(const char *path, pen_draft **draft, pen_error *err);

// Finds out at the start that the disk is too full, where the file system can tell.
pen_status pen_draft_reserve(pen_draft *draft, uint64_t bytes, pen_error *err);
pen_status pen_draft_write(pen_draft *draft, uint64_t offset, const void *data, size_t bytes, pen_error *err);
pen_status pen_draft_commit(pen_draft *draft, pen_error *err);

// Discards a draft that was not committed.
void pen_draft_close(pen_draft *draft);

#endif
