// The copy kernel's moves within L1, from staged source tiles to a page of the output. The three TRISCs share them, and
// use loads and stores alone: the unpacker and the packer would change denormals and -0.
#ifndef PEN_KERNELS_COPY_MOVE_H
#define PEN_KERNELS_COPY_MOVE_H

#include "device/kernels/layout/copy.h"
#include "device/lib/kernel.h"

// The positions first, first + step, ... along one dimension of some tiles in L1, and the bytes from one tile, face and
// value to the next along it. A step of 32 thus goes from tile to tile, and one of 0 repeats a value.
typedef struct {
    uint32_t first;
    int32_t step;
    uint32_t tile_bytes;
    uint16_t face_bytes, value_bytes;
} walk;

PEN_INLINE uint32_t face_offset(const walk *w, uint32_t position) {
    return position / PEN_TILE_WIDTH * w->tile_bytes + position / PEN_FACE_WIDTH % 2 * w->face_bytes;
}

PEN_INLINE uint32_t offset_at(const walk *w, uint32_t position) {
    return face_offset(w, position) + position % PEN_FACE_WIDTH * w->value_bytes;
}

typedef struct {
    uint32_t count;
    walk from, to;
} block_axis;

// Values to move. An address is `from` or `to`, plus an offset for each axis. The first axis is the innermost.
typedef struct {
    _Alignas(PEN_L1_UNIT) uint32_t from, to;
    uint32_t constant; // for `from` to point at
    uint32_t rows;     // if not 0, so many rows go one by one: the first axis has steps of 1, and the third is unused
    uint32_t shift;    // with several such rows: how much further along the source each starts than the one before
    block_axis axes[PEN_COPY_AXES];
} block;

// What a staging page starts with. A list of no blocks ends the step.
typedef struct {
    uint32_t count;
    block blocks[];
} block_list;

enum { LIST_BLOCKS = (PEN_COPY_LIST_BYTES - sizeof(block_list)) / sizeof(block), MOVERS = 3 };

// Semaphores: the lists that the reader has filled, and that each TRISC has finished.
enum { LISTS_FILLED, LISTS_MOVED };

// Part of an axis along which both addresses change evenly: it ends where either side leaves a face.
typedef struct {
    uint32_t count, from, to;
    int32_t from_stride, to_stride;
} run;

PEN_INLINE uint32_t steps_within(uint32_t position, int32_t step, uint32_t extent) {
    return (step < 0 ? position / -step : (extent - 1 - position) / step) + 1;
}

PEN_INLINE uint32_t start_run(const walk *w, uint32_t done, uint32_t *count, int32_t *stride) {
    uint32_t position = w->first + done * w->step;
    if (w->step % PEN_TILE_WIDTH) {
        *count = pen_min(*count, steps_within(position % PEN_FACE_WIDTH, w->step, PEN_FACE_WIDTH));
        *stride = w->step * w->value_bytes;
    } else {
        *stride = w->step / PEN_TILE_WIDTH * w->tile_bytes;
    }
    return offset_at(w, position);
}

PEN_INLINE run find_run(const block_axis *axis, uint32_t done) {
    run r = {axis->count - done, 0, 0, 0, 0};
    r.from = start_run(&axis->from, done, &r.count, &r.from_stride);
    r.to = start_run(&axis->to, done, &r.count, &r.to_stride);
    return r;
}

typedef uint32_t __attribute__((may_alias)) word;
typedef uint16_t __attribute__((may_alias)) half;
#define WORDS(address) ((word *)(uintptr_t)(address))
#define HALVES(address) ((half *)(uintptr_t)(address))

// In all of these, loads come before stores, so that their latencies overlap.
PEN_INLINE void copy_words(uint32_t to, uint32_t from, uint32_t count, bool is_shifted) {
    word words[9];
#pragma unroll
    for (uint32_t i = 0; i < count + is_shifted; i++)
        words[i] = WORDS(from - is_shifted * sizeof(half))[i];
#pragma unroll
    for (uint32_t i = 0; i < count; i++)
        WORDS(to)[i] = is_shifted ? words[i] >> 16 | words[i + 1] << 16 : words[i];
}

// The same `words` words of each row.
PEN_INLINE void copy_column(uint32_t to, uint32_t from, const run *rows, uint32_t words, bool is_shifted) {
    int32_t to_stride = rows->to_stride, from_stride = rows->from_stride;
#pragma nounroll
    for (uint32_t left = rows->count; left; left--, to += to_stride, from += from_stride)
        copy_words(to, from, words, is_shifted);
}

// Any strides. The inner loop takes the first run.
PEN_INLINE void move_values_of(uint32_t to, uint32_t from, const run *inner, const run *outer, uint32_t bytes) {
    enum { AT_ONCE = 4 };
    int32_t to_stride = inner->to_stride, from_stride = inner->from_stride;
    for (uint32_t i = outer->count; i; i--, to += outer->to_stride, from += outer->from_stride) {
        uint32_t out = to, in = from, left = inner->count, values[AT_ONCE];
        for (; left >= AT_ONCE; left -= AT_ONCE) {
#pragma unroll
            for (uint32_t k = 0; k < AT_ONCE; k++, in += from_stride)
                values[k] = bytes == sizeof(half) ? *HALVES(in) : *WORDS(in);
#pragma unroll
            for (uint32_t k = 0; k < AT_ONCE; k++, out += to_stride)
                bytes == sizeof(half) ? (void)(*HALVES(out) = values[k]) : (void)(*WORDS(out) = values[k]);
        }
#pragma nounroll
        for (; left; left--, in += from_stride, out += to_stride)
            bytes == sizeof(half) ? (void)(*HALVES(out) = *HALVES(in)) : (void)(*WORDS(out) = *WORDS(in));
    }
}

PEN_OUTLINE void move_values(uint32_t to, uint32_t from, const run *inner, const run *outer, uint32_t bytes) {
    if (bytes == sizeof(half))
        move_values_of(to, from, inner, outer, sizeof(half));
    else
        move_values_of(to, from, inner, outer, sizeof(word));
}

// Rows of `bytes` that are contiguous on both sides.
PEN_INLINE void copy_rows(uint32_t to, uint32_t from, const run *rows, uint32_t bytes) {
    for (uint32_t done; bytes; bytes -= done, to += done, from += done) {
        bool is_shifted = from % sizeof(word);
        if (to % sizeof(word) || bytes < sizeof(word)) {
            move_values(to, from, rows, &(run){.count = 1}, done = sizeof(half));
            continue;
        }
        uint32_t words = bytes >= 32 && !is_shifted ? 8 : bytes >= 16 ? 4 : bytes >= 8 ? 2 : 1;
        done = words * sizeof(word);
        if (words == 8)
            copy_column(to, from, rows, 8, false);
        else if (words == 4)
            is_shifted ? copy_column(to, from, rows, 4, true) : copy_column(to, from, rows, 4, false);
        else if (words == 2)
            is_shifted ? copy_column(to, from, rows, 2, true) : copy_column(to, from, rows, 2, false);
        else
            is_shifted ? copy_column(to, from, rows, 1, true) : copy_column(to, from, rows, 1, false);
    }
}

// Each row becomes `bytes` of copies of one value.
PEN_INLINE void fill_rows(uint32_t to, uint32_t from, const run *rows, uint32_t bytes, uint32_t value_bytes) {
    uint32_t left = rows->count;
    if (!rows->from_stride && rows->to_stride == (int32_t)bytes)
        bytes *= left, left = 1;
    for (; left; left--, to += rows->to_stride, from += rows->from_stride) {
        uint32_t value = value_bytes == sizeof(half) ? *HALVES(from) * 0x10001u : *WORDS(from);
        uint32_t at = (to + sizeof(half)) & -sizeof(word), end = (to + bytes) & -sizeof(word);
        if (at != to)
            *HALVES(to) = value;
#pragma nounroll
        for (; at < end && (end - at) % PEN_L1_UNIT; at += sizeof(word))
            *WORDS(at) = value;
#pragma nounroll
        for (; at < end; at += PEN_L1_UNIT)
            WORDS(at)[0] = WORDS(at)[1] = WORDS(at)[2] = WORDS(at)[3] = value;
        if (end != to + bytes)
            *HALVES(end) = value;
    }
}

// Transposes 16-bit values, two rows by eight columns of the output at a time.
PEN_INLINE void transpose_halves(uint32_t to, uint32_t from, const run *cols, const run *rows) {
    enum { COLS = 8 };
    int32_t from_stride = cols->from_stride, to_stride = rows->to_stride;
    for (uint32_t col = cols->count; col; col -= COLS, to += COLS * sizeof(half), from += COLS * from_stride)
        for (uint32_t out = to, in = from, end = from + rows->count * sizeof(half); in < end;
             in += sizeof(word), out += 2 * to_stride) {
            word pairs[COLS];
#pragma unroll
            for (uint32_t i = 0; i < COLS; i++)
                pairs[i] = *WORDS(in + i * from_stride);
#pragma unroll
            for (uint32_t i = 0; i < COLS / 2; i++)
                WORDS(out)[i] = (pairs[2 * i] & 0xFFFF) | pairs[2 * i + 1] << 16;
#pragma unroll
            for (uint32_t i = 0; i < COLS / 2; i++)
                WORDS(out + to_stride)[i] = pairs[2 * i] >> 16 | (pairs[2 * i + 1] & 0xFFFF0000);
        }
}

PEN_OUTLINE void move_rectangle(uint32_t to, uint32_t from, const run *cols, const run *rows, uint32_t bytes) {
    bool is_dense = cols->to_stride == (int32_t)bytes;
    bool rows_are_aligned = (rows->from_stride | rows->to_stride) % sizeof(word) == 0;
    if (is_dense && cols->from_stride == (int32_t)bytes && rows_are_aligned)
        copy_rows(to, from, rows, cols->count * bytes);
    else if (is_dense && !cols->from_stride)
        fill_rows(to, from, rows, cols->count * bytes, bytes);
    else if (is_dense && rows->from_stride == sizeof(half) && cols->count % 8 == 0 && rows->count % 2 == 0 &&
             (to | from | cols->from_stride | rows->to_stride) % sizeof(word) == 0)
        transpose_halves(to, from, cols, rows);
    else if (cols->count < 4 && rows->count > cols->count)
        move_values(to, from, rows, cols, bytes);
    else
        move_values(to, from, cols, rows, bytes);
}

// The TRISCs take pieces of work in turn. `*wait` is how many others come before this one's next.
PEN_INLINE bool is_my_turn(uint32_t *wait) {
    bool is_mine = !*wait;
    *wait = is_mine ? MOVERS - 1 : *wait - 1;
    return is_mine;
}

// Where both sides start at the edge of a face, the whole halves of tiles need no runs.
PEN_OUTLINE void move_row(const block *shared, uint32_t row, uint32_t bytes) {
    enum { WORDS_AT_ONCE = 8 };
    block_axis across = shared->axes[0];
    const block_axis *down = &shared->axes[1];
    uint32_t to = shared->to, from = shared->from, col = 0;
    if (shared->rows > 1) {
        across.from.first += row * shared->shift;
        from += offset_at(&down->from, down->from.first + row * down->from.step);
        to += offset_at(&down->to, down->to.first + row * down->to.step);
    }
    if ((across.from.first | across.to.first) % PEN_FACE_WIDTH == 0)
        for (; col + PEN_FACE_WIDTH <= across.count; col += PEN_FACE_WIDTH) {
            uint32_t out = to + face_offset(&across.to, across.to.first + col);
            uint32_t in = from + face_offset(&across.from, across.from.first + col);
            copy_words(out, in, WORDS_AT_ONCE, false);
            if (bytes == sizeof(word))
                copy_words(out + WORDS_AT_ONCE * sizeof(word), in + WORDS_AT_ONCE * sizeof(word), WORDS_AT_ONCE, false);
        }
    for (run cols; col < across.count; col += cols.count) {
        cols = find_run(&across, col);
        move_values(to + cols.to, from + cols.from, &cols, &(run){.count = 1}, bytes);
    }
}

// A small block is one piece of work. A larger one is shared by layers if it has many, and else by rectangles.
PEN_INLINE void move_block(const block *shared, uint32_t bytes, uint32_t *wait) {
    enum { SMALL_VALUES = 256, MANY_LAYERS = 6 };
    uint32_t layers = shared->axes[2].count;
    bool is_small = shared->axes[0].count * shared->axes[1].count * layers <= SMALL_VALUES;
    if (is_small && !is_my_turn(wait))
        return;
    bool by_layers = !is_small && layers >= MANY_LAYERS, by_rectangles = !is_small && !by_layers;
    const block_axis across = shared->axes[0], *down = &shared->axes[1], *deep = &shared->axes[2];
    for (uint32_t layer = 0; layer < layers; layer++) {
        if (by_layers && !is_my_turn(wait))
            continue;
        uint32_t from = shared->from + offset_at(&deep->from, deep->from.first + layer * deep->from.step);
        uint32_t to = shared->to + offset_at(&deep->to, deep->to.first + layer * deep->to.step);
        run rows, cols;
        for (uint32_t row = 0; row < down->count; row += rows.count) {
            rows = find_run(down, row);
            for (uint32_t col = 0; col < across.count; col += cols.count) {
                cols = find_run(&across, col);
                if (!by_rectangles || is_my_turn(wait))
                    move_rectangle(to + rows.to + cols.to, from + rows.from + cols.from, &cols, &rows, bytes);
            }
        }
    }
}

PEN_INLINE void move_lists(uint32_t bytes) {
    uint32_t me = PEN_RISC - PEN_TRISC0, wait = me;
    for (uint32_t done = 1; pen_wait_at_least(pen_semaphore(LISTS_FILLED), done); done++) {
        const block_list *list = (const block_list *)(uintptr_t)pen_cb_page(PEN_COPY_STAGING).address;
        uint32_t count = list->count;
        if (!count)
            return;
        for (const block *b = list->blocks; b < list->blocks + count; b++) {
            if (!b->rows)
                move_block(b, bytes, &wait);
            for (uint32_t row = 0; row < b->rows; row++)
                if (is_my_turn(&wait))
                    move_row(b, row, bytes);
        }
        pen_word_set(pen_semaphore(LISTS_MOVED + me), done);
        pen_cb_advance(PEN_COPY_STAGING);
    }
}

// False if the step is being stopped.
PEN_FUNCTION bool await_moves(uint32_t lists) {
    for (uint32_t mover = 0; mover < MOVERS; mover++)
        if (!pen_wait_at_least(pen_semaphore(LISTS_MOVED + mover), lists))
            return false;
    return true;
}

#endif
