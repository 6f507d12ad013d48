// The vector routines behind tilize, untilize and convert. None of them can fail: values are checked beforehand.
#ifndef PEN_FORMAT_ROUTINES_H
#define PEN_FORMAT_ROUTINES_H

#include "base/simd.h"
#include "format/traits.h"

enum { PEN_CACHE_LINE = 64, PEN_STREAM_ALIGNMENT = 16 };

// Rows of 32 elements, each as two runs of 16. This describes part of a matrix as well as half a tile in either order.
typedef struct {
    uint8_t *data;
    ptrdiff_t down;  // bytes from one row to the next
    ptrdiff_t right; // bytes from a row's first run to its second
    // Of a source: if not 0, as many bytes as are read here are prefetched from this address on, a few at a time.
    uintptr_t ahead;
    // Of a source: if not 0, what lies this many bytes after each run is prefetched too.
    size_t beside;
    // Of a destination: write around the caches. The runs must follow each other from a multiple of 16 bytes.
    bool stream;
} pen_rows;

// Rows whose 32 elements of `bytes` each are consecutive, `pitch` bytes apart.
static inline pen_rows pen_rows_at(const void *data, ptrdiff_t pitch, size_t bytes) {
    return (pen_rows){(uint8_t *)data, .down = pitch, .right = (ptrdiff_t)(PEN_FACE * bytes)};
}

// The same, with no gaps between the rows.
static inline pen_rows pen_dense_rows(const void *data, size_t bytes) {
    return pen_rows_at(data, (ptrdiff_t)(PEN_TILE * bytes), bytes);
}

// Run 0 or 1 of a row.
static inline uint8_t *pen_run(const pen_rows *rows, size_t row, size_t run) {
    return rows->data + (ptrdiff_t)row * rows->down + (ptrdiff_t)run * rows->right;
}

// Prefetches the `step`-th `bytes` of what lies ahead. Always inlined: gcc drops calls that do nothing but prefetch.
static inline __attribute__((always_inline)) void pen_prefetch(uintptr_t ahead, size_t step, size_t bytes) {
    enum { READ = 0, INTO_L2 = 2 };
    for (size_t i = 0; ahead && i < bytes; i += PEN_CACHE_LINE)
        __builtin_prefetch((const void *)(ahead + step * bytes + i), READ, INTO_L2);
}

// What a source asks to have prefetched while one of its rows, of elements of `bytes`, is worked on.
static inline __attribute__((always_inline)) void pen_prefetch_row(const pen_rows *from, size_t row, size_t bytes) {
    pen_prefetch(from->ahead, row, PEN_TILE * bytes);
    if (from->beside) {
        pen_prefetch((uintptr_t)pen_run(from, row, 0) + from->beside, 0, 1);
        pen_prefetch((uintptr_t)pen_run(from, row, 1) + from->beside, 0, 1);
    }
}

typedef void pen_recode_fn(const pen_rows *to, const pen_rows *from, size_t rows);

typedef struct {
    pen_recode_fn *keep[PEN_FORMATS];   // between matrix and tile in one format, in either direction
    pen_recode_fn *widen[PEN_FORMATS];  // a float format to fp32
    pen_recode_fn *narrow[PEN_FORMATS]; // fp32 to a float format
} pen_element_routines;

// Whole tiles of a block float, from and to 32 rows.
typedef struct {
    void (*pack_fp32)(uint8_t *tile, pen_tiling tiling, const pen_rows *from);
    void (*pack_bf16)(uint8_t *tile, pen_tiling tiling, const pen_rows *from);
    void (*unpack_fp32)(const pen_rows *to, const uint8_t *tile, pen_tiling tiling);
    void (*unpack_bf16)(const pen_rows *to, const uint8_t *tile, pen_tiling tiling);
} pen_block_routines;

// The elements whose bits under `mask` equal `bits`.
typedef struct {
    uint32_t mask, bits;
} pen_pattern;

typedef struct {
    // 32x32 elements of `bytes` each; both sides have consecutive runs.
    void (*transpose)(const pen_rows *to, const pen_rows *from, size_t bytes);
    // How many of `count` consecutive elements, from the first, surely do not match. The rest are for the caller.
    size_t (*skip_unlike)(const uint8_t *elements, size_t count, size_t bytes, pen_pattern pattern);
    // A copy that goes around the caches where the host can. Call end_streams before the bytes are handed on.
    void (*stream)(uint8_t *to, const uint8_t *from, size_t bytes);
    void (*end_streams)(void);
} pen_memory_routines;

PEN_SIMD_DECLARE(pen_element_routines, pen_format_elements);
PEN_SIMD_DECLARE(pen_block_routines, pen_blocks);
PEN_SIMD_DECLARE(pen_memory_routines, pen_memory);

typedef struct {
    const pen_element_routines *elements;
    const pen_block_routines *blocks;
    const pen_memory_routines *memory;
} pen_routines;

static inline pen_routines pen_routines_for(pen_simd_level level) {
    return (pen_routines){PEN_SIMD_PICK(pen_format_elements, level), PEN_SIMD_PICK(pen_blocks, level),
                          PEN_SIMD_PICK(pen_memory, level)};
}

#endif
