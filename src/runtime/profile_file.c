// The file of PENROSE_PROFILE. Each step is a signature, its pen_step_profile up to the pointers, its events, its
// spans and its lines, all as they lie in memory.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "base/arith.h"
#include "base/error.h"
#include "hw/tile.h"
#include "runtime/profiler.h"

static const char signature[32] = "Penrose " PEN_VERSION " step 3";

enum { FIXED_BYTES = offsetof(pen_step_profile, events), PIECE_ITEMS = 1 << 12 };

pen_status pen_profile_append(FILE *file, const pen_step_profile *step, pen_error *err) {
    struct iovec parts[] = {{(void *)signature, sizeof signature},
                            {(void *)step, FIXED_BYTES},
                            {(void *)step->events, step->event_count * sizeof *step->events},
                            {(void *)step->spans, step->span_count * sizeof *step->spans},
                            {(void *)step->lines, step->line_count * sizeof *step->lines}};
    size_t bytes = 0;
    for (size_t i = 0; i < PEN_COUNT(parts); i++)
        bytes += parts[i].iov_len;
    ssize_t written = writev(fileno(file), parts, PEN_COUNT(parts));
    if (written == (ssize_t)bytes)
        return PEN_OK;
    return pen_fail(err, PEN_ERR_IO, "cannot write the file that PENROSE_PROFILE names: %s",
                    written < 0 ? strerror(errno) : "it took only part of a step");
}

typedef struct {
    void *items;
    size_t capacity;
} list;

typedef struct {
    FILE *file;
    const char *path;
    pen_step_profile step;
    list events, spans, lines;
} reader;

static pen_status damaged(const reader *r, pen_error *err) {
    if (ferror(r->file))
        return pen_fail(err, PEN_ERR_IO, "cannot read %s: %s", r->path, strerror(errno));
    return pen_fail(err, PEN_ERR_FORMAT, "%s is not a whole profile from Penrose " PEN_VERSION, r->path);
}

// A piece at a time, so that a false count takes no more memory than the file has bytes.
static pen_status read_list(const reader *r, list *to, uint64_t count, size_t item_bytes, pen_error *err) {
    for (size_t done = 0, piece; (piece = PEN_MIN(count - done, PIECE_ITEMS)); done += piece) {
        if (!pen_array_reserve(&to->items, &to->capacity, done + piece, item_bytes))
            return pen_fail_no_memory(err);
        if (fread((char *)to->items + done * item_bytes, item_bytes, piece, r->file) != piece)
            return damaged(r, err);
    }
    return PEN_OK;
}

static bool is_sound(const pen_step_profile *step) {
    bool sound = !step->name[PEN_PROFILE_NAME_BYTES - 1] && memchr(step->chip.name, 0, sizeof step->chip.name);
    for (uint64_t i = 0; i < step->event_count; i++)
        sound &= step->events[i].core < PEN_RISC_COUNT && !step->events[i].text[PEN_PROFILE_NAME_BYTES - 1];
    for (uint64_t i = 0; i < step->span_count; i++)
        sound &= step->spans[i].x < PEN_LOAD_WIDTH && step->spans[i].y < PEN_LOAD_HEIGHT &&
                 step->spans[i].part < PEN_LOAD_PARTS;
    for (uint64_t i = 0; i < step->line_count; i++)
        sound &= step->lines[i].core < PEN_RISC_COUNT && !step->lines[i].text[PEN_PROFILE_NAME_BYTES - 1];
    return sound;
}

static pen_status read_steps(reader *r, pen_step_watcher *watcher, void *context, pen_error *err) {
    pen_step_profile *step = &r->step;
    char start[sizeof signature];
    for (size_t got; (got = fread(start, 1, sizeof start, r->file));) {
        if (got < sizeof start || memcmp(start, signature, sizeof start) != 0 || !fread(step, FIXED_BYTES, 1, r->file))
            return damaged(r, err);
        PEN_TRY(read_list(r, &r->events, step->event_count, sizeof *step->events, err));
        PEN_TRY(read_list(r, &r->spans, step->span_count, sizeof *step->spans, err));
        PEN_TRY(read_list(r, &r->lines, step->line_count, sizeof *step->lines, err));
        step->lines = r->lines.items;
        step->events = r->events.items;
        step->spans = r->spans.items;
        if (!is_sound(step))
            return damaged(r, err);
        watcher(step, context);
    }
    return ferror(r->file) ? damaged(r, err) : PEN_OK;
}

pen_status pen_profile_read(const char *path, pen_step_watcher *watcher, void *context, pen_error *err) {
    reader r = {fopen(path, "rbe"), path};
    if (!r.file)
        return pen_fail(err, PEN_ERR_IO, "cannot read %s: %s", path, strerror(errno));
    pen_status status = read_steps(&r, watcher, context, err);
    fclose(r.file);
    free(r.events.items);
    free(r.spans.items);
    free(r.lines.items);
    return status;
}
