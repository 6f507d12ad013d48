// A column-major matrix is walked as its transpose, so that "row" below always means the direction in which memory
// runs. Each tile is then transposed on its way.
#include "format/walk.h"

#include "format/tile.h"

typedef struct {
    const pen_tile_job *job;
    pen_view view;
    bool transposed;
    size_t tile_bytes;
    size_t tile_down, tile_across; // bytes to the tile that is 32 rows or 32 columns on in `view`
} walk;

static walk start_walk(const pen_tile_job *job) {
    size_t tile_bytes = pen_tile_bytes(job->tiling.format), strip_bytes = job->size.strip_bytes;
    if (pen_view_is_column_major(&job->matrix))
        return (walk){job, pen_view_transposed(&job->matrix), true, tile_bytes, tile_bytes, strip_bytes};
    return (walk){job, job->matrix, false, tile_bytes, strip_bytes, tile_bytes};
}

static uint8_t *tile_at(const walk *w, size_t row, size_t col) {
    return w->job->tiles + row / PEN_TILE * w->tile_down + col / PEN_TILE * w->tile_across;
}

// Whether the vector routines can work on a tile's part of the matrix where it lies.
static bool is_whole(const pen_view *part) {
    return part->rows == PEN_TILE && part->cols == PEN_TILE && pen_view_has_dense_rows(part);
}

static pen_rows rows_of(const pen_view *view) {
    return pen_rows_at(view->data, view->down, view->bytes);
}

// A view of the same shape as `part`, in a buffer with `pitch` bytes to a row.
static pen_view stand_in(const pen_view *part, uint8_t *buffer, size_t pitch) {
    return (pen_view){buffer, part->rows, part->cols, (ptrdiff_t)pitch, (ptrdiff_t)part->bytes, part->bytes};
}

static void encode(const walk *w, uint8_t *tile, const pen_view *part) {
    const pen_tile_job *job = w->job;
    pen_scratch padded, turned;
    pen_rows rows = rows_of(part);
    if (!is_whole(part)) {
        pen_view copy = stand_in(part, padded.bytes, PEN_TILE * part->bytes);
        memset(padded.bytes, 0, PEN_TILE_VALUES * part->bytes);
        pen_view_copy(&copy, part);
        rows = rows_of(&copy);
    }
    if (w->transposed) {
        pen_rows upright = pen_dense_rows(turned.bytes, part->bytes);
        job->simd.memory->transpose(&upright, &rows, part->bytes);
        rows = upright;
    }
    pen_tile_encode(&job->simd, tile, job->tiling, &rows, job->format);
}

static void decode(const walk *w, const pen_view *part, const uint8_t *tile) {
    const pen_tile_job *job = w->job;
    pen_scratch padded, turned;
    pen_view target = is_whole(part) ? *part : stand_in(part, padded.bytes, PEN_TILE * part->bytes);
    pen_rows rows = rows_of(&target), upright = pen_dense_rows(turned.bytes, part->bytes);
    pen_tile_decode(&job->simd, w->transposed ? &upright : &rows, job->format, tile, job->tiling);
    if (w->transposed)
        job->simd.memory->transpose(&rows, &upright, part->bytes);
    if (!is_whole(part))
        pen_view_copy(part, &target);
}

void pen_walk_tilize(const pen_tile_job *job) {
    const walk w = start_walk(job);
    pen_scratch staged;
    for (size_t row = 0; row < w.view.rows; row += PEN_TILE) {
        for (size_t col = 0; col < w.view.cols; col += PEN_TILE) {
            pen_view part = pen_view_part(&w.view, row, col, PEN_TILE, PEN_TILE);
            encode(&w, job->stream ? staged.bytes : tile_at(&w, row, col), &part);
            if (job->stream)
                job->simd.memory->stream(tile_at(&w, row, col), staged.bytes, w.tile_bytes);
        }
    }
    job->simd.memory->end_streams();
}

void pen_walk_untilize(const pen_tile_job *job) {
    const walk w = start_walk(job);
    for (size_t row = 0; row < w.view.rows; row += PEN_TILE) {
        for (size_t col = 0; col < w.view.cols; col += PEN_TILE) {
            pen_view part = pen_view_part(&w.view, row, col, PEN_TILE, PEN_TILE);
            decode(&w, &part, tile_at(&w, row, col));
        }
    }
}
