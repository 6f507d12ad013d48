// Transposing, searching and streaming: what depends on an element's size but not on its meaning.
#include <string.h>

#include "base/arith.h"
#include "format/lanes.h"
#include "format/routines.h"

// Each 16-byte piece of the vectors holds a row of its own square, which log2(side) perfect shuffles transpose.
SPECIALIZED void transpose_squares(uint8_t *to, ptrdiff_t to_pitch, const uint8_t *from, ptrdiff_t from_pitch,
                                   size_t bytes) {
    const ptrdiff_t side = (ptrdiff_t)(sizeof(bytes16) / bytes);
    vu8 rows[sizeof(bytes16)], mixed[sizeof(bytes16)];
    UNROLLED
    for (ptrdiff_t i = 0; i < side; i++)
        rows[i] = load_pieces(from + i * from_pitch, side * from_pitch);
    UNROLLED
    for (int round = 0; round < __builtin_ctzl((size_t)side); round++) {
        UNROLLED
        for (ptrdiff_t i = 0; i < side / 2; i++) {
            mixed[2 * i] = zip_low(rows[i], rows[i + side / 2], bytes);
            mixed[2 * i + 1] = zip_high(rows[i], rows[i + side / 2], bytes);
        }
        UNROLLED
        for (ptrdiff_t i = 0; i < side; i++)
            rows[i] = mixed[i];
    }
    UNROLLED
    for (ptrdiff_t i = 0; i < side; i++)
        *(vu8 *)(to + i * to_pitch) = rows[i];
}

SPECIALIZED void transpose_sized(pen_rows to, pen_rows from, size_t bytes) {
    const size_t side = sizeof(bytes16) / bytes;
    size_t step = 0;
    for (size_t row = 0; row < PEN_TILE; row += PIECES * side) {
        for (size_t col = 0; col < PEN_TILE; col += side) {
            pen_prefetch(from.ahead, step++, side * PEN_VEC_BYTES);
            transpose_squares(pen_run(&to, col, 0) + row * bytes, to.down, pen_run(&from, row, 0) + col * bytes,
                              from.down, bytes);
        }
    }
}

static void transpose(const pen_rows *to, const pen_rows *from, size_t bytes) {
    switch (bytes) {
    case 1: transpose_sized(*to, *from, 1); break;
    case 2: transpose_sized(*to, *from, 2); break;
    default: transpose_sized(*to, *from, 4); break;
    }
}

SPECIALIZED vu32 matches(vu32 elements, size_t bytes, pen_pattern p) {
    if (bytes == 1)
        return (vu32)(((vu8)elements & (uint8_t)p.mask) == (uint8_t)p.bits);
    if (bytes == 2)
        return (vu32)(((vu16)elements & (uint16_t)p.mask) == (uint16_t)p.bits);
    return (vu32)((elements & p.mask) == p.bits);
}

SPECIALIZED size_t skip_sized(const uint8_t *elements, size_t count, size_t bytes, pen_pattern pattern) {
    const size_t lanes = PEN_VEC_BYTES / bytes, vectors = count / lanes;
    if (!vectors)
        return 0;
    vu32 found = matches(*(const vu32 *)(elements + (count - lanes) * bytes), bytes, pattern);
#pragma GCC unroll 4
    for (size_t v = 0; v < vectors; v++)
        found |= matches(((const vu32 *)elements)[v], bytes, pattern);
    return any_set(found) ? 0 : count;
}

static size_t skip_unlike(const uint8_t *elements, size_t count, size_t bytes, pen_pattern pattern) {
    switch (bytes) {
    case 1: return skip_sized(elements, count, 1, pattern);
    case 2: return skip_sized(elements, count, 2, pattern);
    default: return skip_sized(elements, count, 4, pattern);
    }
}

// Only whole cache lines are streamed: memory would have to merge a part of one.
static void stream(uint8_t *to, const uint8_t *from, size_t bytes) {
    size_t done = PEN_MIN(bytes, -(uintptr_t)to % PEN_CACHE_LINE);
    if (done)
        memcpy(to, from, done);
    for (; done + PEN_CACHE_LINE <= bytes; done += PEN_CACHE_LINE) {
        UNROLLED
        for (size_t i = 0; i < PEN_CACHE_LINE; i += sizeof(bytes16))
            store_piece(to + done + i, *(const bytes16 *)(from + done + i), true);
    }
    if (done < bytes)
        memcpy(to + done, from + done, bytes - done);
}

static void end_streams(void) {
#ifdef __SSE2__
    _mm_sfence();
#endif
}

const pen_memory_routines PEN_SIMD_NAME(pen_memory) = {
    .transpose = transpose,
    .skip_unlike = skip_unlike,
    .stream = stream,
    .end_streams = end_streams,
};
