// A column-major matrix is walked as its transpose, so that "row" below always means the direction in which memory
// runs. Each tile is then transposed on its way.
#include "format/walk.h"

#include "format/tile.h"

enum {
    BAND_ROWS = 8,
    STAGED_BYTES = 512, // of each row of a panel that is decoded and then streamed out; it fits the L1 cache
    TILES_AHEAD = 2,
};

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

static bool can_stream(uintptr_t address) {
    return address % PEN_STREAM_ALIGNMENT == 0;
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

static void encode(const walk *w, uint8_t *tile, const pen_view *part, uintptr_t ahead) {
    const pen_tile_job *job = w->job;
    pen_scratch padded, turned;
    pen_rows rows = rows_of(part);
    rows.beside = job->prefetch ? part->bytes * PEN_TILE * TILES_AHEAD : 0;
    if (!is_whole(part)) {
        pen_view copy = stand_in(part, padded.bytes, PEN_TILE * part->bytes);
        memset(padded.bytes, 0, PEN_TILE_VALUES * part->bytes);
        pen_view_copy(&copy, part);
        rows = rows_of(&copy);
    }
    rows.ahead = ahead;
    if (w->transposed) {
        pen_rows upright = pen_dense_rows(turned.bytes, part->bytes);
        job->simd.memory->transpose(&upright, &rows, part->bytes);
        rows = upright;
    }
    pen_tile_encode(&job->simd, tile, job->tiling, &rows, job->format, job->stream && can_stream((uintptr_t)tile));
}

static void decode(const walk *w, const pen_view *part, const uint8_t *tile) {
    const pen_tile_job *job = w->job;
    pen_scratch padded, turned;
    pen_view target = is_whole(part) ? *part : stand_in(part, padded.bytes, PEN_TILE * part->bytes);
    pen_rows rows = rows_of(&target), upright = pen_dense_rows(turned.bytes, part->bytes);
    uintptr_t ahead = job->prefetch ? (uintptr_t)tile + TILES_AHEAD * w->tile_across : 0;
    pen_tile_decode(&job->simd, w->transposed ? &upright : &rows, job->format, tile, job->tiling, ahead);
    if (w->transposed)
        job->simd.memory->transpose(&rows, &upright, part->bytes);
    if (!is_whole(part))
        pen_view_copy(part, &target);
}

// A tile takes a little from each of many rows, which hardware prefetchers follow badly. So each fetches its share of
// the next `height` rows, taken in memory order. A wide strip overflows the L2 cache, so `encode` also fetches a nearer
// tile.
static uintptr_t share_of_next_rows(const walk *w, size_t row, size_t col, size_t height) {
    size_t first = col * height, ahead = row + height + first / w->view.cols;
    if (!w->job->prefetch || ahead >= w->view.rows || !pen_view_has_dense_rows(&w->view))
        return 0;
    return (uintptr_t)pen_view_at(&w->view, ahead, first % w->view.cols);
}

// The fastest way in for large matrices: a few rows at a time, which stay in the L1 cache even where their pitch is a
// power of two. Returns the columns that it has done.
static size_t stream_strip_by_bands(const walk *w, size_t row) {
    const pen_tile_job *job = w->job;
    const size_t whole = w->view.cols / PEN_TILE * PEN_TILE;
    for (size_t band = row; band < row + PEN_TILE; band += BAND_ROWS) {
        pen_rows in = pen_rows_at(pen_view_at(&w->view, band, 0), w->view.down, w->view.bytes);
        pen_rows out = pen_tile_rows(tile_at(w, row, 0), job->tiling, band - row);
        out.stream = true;
        for (size_t col = 0; col < whole; col += PEN_TILE) {
            in.ahead = share_of_next_rows(w, band, col, BAND_ROWS);
            pen_recode(&job->simd, &out, job->tiling.format, &in, job->format, BAND_ROWS);
            in.data += PEN_TILE * w->view.bytes;
            out.data += w->tile_bytes;
        }
    }
    return whole;
}

void pen_walk_tilize(const pen_tile_job *job) {
    const walk w = start_walk(job);
    const bool by_bands = job->stream && (uintptr_t)job->tiles % PEN_CACHE_LINE == 0 && !w.transposed &&
                          !pen_is_block(job->tiling.format) && pen_view_has_dense_rows(&w.view);
    for (size_t row = 0; row < w.view.rows; row += PEN_TILE) {
        size_t col = by_bands && row + PEN_TILE <= w.view.rows ? stream_strip_by_bands(&w, row) : 0;
        for (; col < w.view.cols; col += PEN_TILE) {
            pen_view part = pen_view_part(&w.view, row, col, PEN_TILE, PEN_TILE);
            encode(&w, tile_at(&w, row, col), &part, share_of_next_rows(&w, row, col, PEN_TILE));
        }
    }
    job->simd.memory->end_streams();
}

// Decodes the tiles of `panel`, which stands for the part of the matrix at (row, col).
static void untilize_panel(const walk *w, const pen_view *panel, size_t row, size_t col) {
    for (size_t c = 0; c < panel->cols; c += PEN_TILE) {
        pen_view part = pen_view_part(panel, 0, c, PEN_TILE, PEN_TILE);
        decode(w, &part, tile_at(w, row, col + c));
    }
}

// The fastest way out for large matrices: one row at a time from up to 32 tiles, streamed with no stop on the way.
static void stream_strip_by_rows(const walk *w, const pen_view *strip, size_t row) {
    const pen_tile_job *job = w->job;
    const size_t whole = strip->cols / PEN_TILE * PEN_TILE, step = (size_t)PEN_TILE * PEN_TILE;
    const size_t row_bytes = w->tile_bytes / PEN_TILE;
    for (size_t col = 0; col < whole; col += step) {
        const size_t tiles = PEN_MIN(step, whole - col) / PEN_TILE;
        const uint8_t *first = tile_at(w, row, col);
        for (size_t r = 0; r < strip->rows; r++) {
            pen_rows in = pen_tile_rows(first, job->tiling, r);
            pen_rows out = pen_dense_rows(pen_view_at(strip, r, col), strip->bytes);
            in.down = (ptrdiff_t)w->tile_bytes;
            in.ahead = (uintptr_t)first + PEN_TILE * w->tile_bytes + r * tiles * row_bytes;
            out.stream = true;
            pen_recode(&job->simd, &out, job->format, &in, job->tiling.format, tiles);
        }
    }
    if (whole < strip->cols) {
        pen_view edge = pen_view_part(strip, 0, whole, PEN_TILE, PEN_TILE);
        decode(w, &edge, tile_at(w, row, whole));
    }
}

// For any format and alignment. Rows leave in whole cache lines: the end of each waits in front of the staged row, and
// goes with the next panel.
static void stream_strip_by_panels(const walk *w, size_t row) {
    enum { PITCH = PEN_CACHE_LINE + STAGED_BYTES };
    _Alignas(PEN_CACHE_LINE) uint8_t buffer[PEN_TILE * PITCH];
    const size_t cols = STAGED_BYTES / w->view.bytes;
    for (size_t col = 0; col < w->view.cols; col += cols) {
        pen_view panel = pen_view_part(&w->view, row, col, PEN_TILE, cols);
        pen_view staged = stand_in(&panel, buffer + PEN_CACHE_LINE, PITCH);
        untilize_panel(w, &staged, row, col);
        bool is_last = col + cols >= w->view.cols;
        for (size_t r = 0; r < panel.rows; r++) {
            uint8_t *to = pen_view_at(&panel, r, 0), *from = pen_view_at(&staged, r, 0);
            size_t skew = (uintptr_t)to % PEN_CACHE_LINE, waiting = col ? skew : 0;
            size_t ready = panel.cols * panel.bytes - (is_last ? 0 : skew);
            w->job->simd.memory->stream(to - waiting, from - waiting, waiting + ready);
            memcpy(from - PEN_CACHE_LINE, from + STAGED_BYTES - PEN_CACHE_LINE, PEN_CACHE_LINE);
        }
    }
}

void pen_walk_untilize(const pen_tile_job *job) {
    const walk w = start_walk(job);
    const bool by_rows = !w.transposed && !pen_is_block(job->tiling.format) &&
                         can_stream((uintptr_t)w.view.data | (uintptr_t)w.view.down);
    for (size_t row = 0; row < w.view.rows; row += PEN_TILE) {
        pen_view strip = pen_view_part(&w.view, row, 0, PEN_TILE, w.view.cols);
        if (!job->stream || !pen_view_has_dense_rows(&strip))
            untilize_panel(&w, &strip, row, 0);
        else if (by_rows)
            stream_strip_by_rows(&w, &strip, row);
        else
            stream_strip_by_panels(&w, row);
    }
    job->simd.memory->end_streams();
}
