// Vector functions: plain C on one element of each of some tiles, which the SFPU runs for all of their elements.
//
//     PEN_VECTOR void blend(float *v, float t) { v[0] = v[0] > t ? logf(v[1]) : v[0] * v[1]; }
//     ...
//     pen_apply(blend, dst, 2, args->threshold);
//
// `penrose cc` allocates the registers. docs/vector-functions.md says what such a function may do.
#ifndef PEN_LIB_VECTOR_H
#define PEN_LIB_VECTOR_H

#include "device/lib/sfpu_tile.h"

#ifdef PEN_VECTOR_BUILD
#define PEN_VECTOR static __attribute__((used))
#else
#define PEN_VECTOR static __attribute__((unused))
#endif

// What a vector function can call, besides those of its own file. docs/expressions.md gives their accuracy.
#define PEN_PURE __attribute__((const))
PEN_PURE float expf(float x), expm1f(float x), logf(float x), log1pf(float x), powf(float x, float y), sqrtf(float x);
PEN_PURE float sinf(float x), cosf(float x), tanhf(float x), erff(float x);
PEN_PURE float floorf(float x), ceilf(float x), truncf(float x), rintf(float x) __asm__("pen_round");
PEN_PURE float pen_reciprocal(float x), pen_rsqrt(float x), pen_sign(float x), pen_relu(float x);
PEN_PURE float pen_sigmoid(float x), pen_silu(float x), pen_gelu(float x), pen_gelu_tanh(float x),
    pen_softplus(float x);
PEN_PURE float pen_minimum(float a, float b), pen_maximum(float a, float b),
    pen_clamp(float x, float least, float most);
PEN_PURE float pen_floor_divide(float a, float b), pen_remainder(float a, float b);
PEN_PURE float pen_round_to_bf16(float x);         // to nearest, ties to even
PEN_PURE uint32_t pen_row(void), pen_column(void); // of the element within its tile

PEN_INLINE float fabsf(float x) {
    return __builtin_fabsf(x);
}
PEN_INLINE float copysignf(float x, float sign) {
    return __builtin_copysignf(x, sign);
}
PEN_INLINE float fminf(float a, float b) {
    return __builtin_fminf(a, b);
}
PEN_INLINE float fmaxf(float a, float b) {
    return __builtin_fmaxf(a, b);
}
PEN_INLINE float fmaf(float a, float b, float c) {
    return __builtin_fmaf(a, b, c);
}
PEN_INLINE float roundf(float x) {
    return copysignf(floorf(fabsf(x) + 0x1.fffffep-2f), x);
}
PEN_INLINE bool isnan(float x) {
    return x != x;
}
PEN_INLINE bool isinf(float x) {
    return pen_float_bits(x) << 1 == pen_float_bits(__builtin_inff()) << 1;
}
PEN_INLINE bool isfinite(float x) {
    return pen_float_bits(x) << 1 < pen_float_bits(__builtin_inff()) << 1;
}
PEN_INLINE float pen_float_of_bits(uint32_t bits) {
    float x;
    __builtin_memcpy(&x, &bits, sizeof x);
    return x;
}

#ifndef INFINITY
#define INFINITY __builtin_inff()
#endif
#ifndef NAN
#define NAN __builtin_nanf("")
#endif

// `penrose cc` makes two symbols for each function that is applied. pen_routine_NAME takes the same arguments, with
// pen_vector_rows for the first. pen_facts_NAME is one of these.
typedef struct {
    uint8_t tiles;                           // that it needs: those that it names, and any that it spills to
    uint8_t named;                           //
    uint8_t read, written, floats, integers; // masks of tiles
} pen_vector_facts;

// The rows of Dest from `first` to `end`, counted from the first of `tiles` tiles.
PEN_INLINE void *pen_vector_rows(pen_dst dst, uint32_t tiles, uint32_t first, uint32_t end) {
    return (void *)(uintptr_t)(dst | tiles << 10 | first << 16 | end << 24);
}

// From a mask of tiles to one for pen_checked_state.
PEN_INLINE uint32_t pen_faces_of_tiles(pen_dst dst, uint32_t tiles) {
    tiles = (tiles | tiles << 12) & 0x000F000F;
    tiles = (tiles | tiles << 6) & 0x03030303;
    return ((tiles | tiles << 3) & 0x11111111) << dst / PEN_FACE_ROWS;
}

PEN_INLINE void pen_vector_begin(const pen_vector_facts *facts, pen_dst dst, uint32_t tiles) {
    pen_checked_state *state = &PEN_SELF->checked;
    if (!pen_dest_is_32())
        pen_refuse("a vector function needs Dest of 32 bits");
    if (tiles < facts->named)
        pen_refuse("the vector function uses more tiles than it is given");
    if (tiles < facts->tiles)
        pen_refuse("the vector function has too many values for the registers: give it more tiles, to spill to");
    pen_check_dest_rows(dst, pen_dst_at(0, PEN_TILE_WIDTH, tiles), PEN_FACE_ROWS);
    uint32_t floats = pen_faces_of_tiles(dst, facts->floats), integers = pen_faces_of_tiles(dst, facts->integers);
    uint32_t read = pen_faces_of_tiles(dst, facts->read), written = pen_faces_of_tiles(dst, facts->written);
    if (read & floats & state->integer_faces)
        pen_refuse("the vector function takes a tile of integers as floats");
    if (read & integers & state->float_faces)
        pen_refuse("the vector function takes a tile of floats as integers");
    state->float_faces = (state->float_faces & ~written) | (written & floats);
    state->integer_faces = (state->integer_faces & ~written) | (written & integers);
    pen_stall(PEN_BLOCK_SFPU, PEN_WAIT_MATRIX);
}

// Runs `function` on each element of the full tiles from `dst` on. Of those `tiles`, it may overwrite any after the
// last that it names. The rest are its other arguments. Any thread may call it.
#define pen_apply(function, dst, tiles, ...) pen_apply_to_rows(function, dst, tiles, PEN_TILE_WIDTH, ##__VA_ARGS__)

// The same for tiles of `height` rows, which lie as far apart as full ones.
#define pen_apply_to_rows(function, dst, tiles, height, ...)                                                           \
    do {                                                                                                               \
        extern __typeof__(function) pen_routine_##function;                                                            \
        extern const pen_vector_facts pen_facts_##function;                                                            \
        _Static_assert(__builtin_types_compatible_p(__typeof__(function(NULL, ##__VA_ARGS__)), void),                  \
                       "a vector function returns nothing: it stores its results in its elements");                    \
        pen_dst pen_first = (dst);                                                                                     \
        uint32_t pen_count = (tiles), pen_height = (height),                                                           \
                 pen_rows = pen_height > PEN_FACE_ROWS ? 2 * PEN_TILE_WIDTH : pen_height;                              \
        if (PEN_IS_MATH) {                                                                                             \
            pen_vector_begin(&pen_facts_##function, pen_first, pen_count);                                             \
            pen_routine_##function(pen_vector_rows(pen_first, pen_count, 0, pen_rows), ##__VA_ARGS__);                 \
            if (pen_height <= PEN_FACE_ROWS)                                                                           \
                pen_routine_##function(pen_vector_rows(pen_first, pen_count, PEN_FACE_ROWS, PEN_FACE_ROWS + pen_rows), \
                                       ##__VA_ARGS__);                                                                 \
        }                                                                                                              \
    } while (0)

// The place of the full tile `index` tiles after `first`.
PEN_INLINE pen_dst pen_dst_tile(pen_dst first, uint32_t index) {
    return pen_dst_at(first, PEN_TILE_WIDTH, index);
}

#endif
