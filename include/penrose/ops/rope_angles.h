// The table of cosines and sines that pen_rope and pen_rope_halves take, computed on the host.
//
//     float frequencies[32], row[64];
//     pen_rope_frequencies(&(pen_rope_settings){.width = 64, .base = 10000}, frequencies);
//     pen_rope_angles(&(pen_rope_table){frequencies, .width = 64, .head_width = 64, .magnitude = 1}, position, row);
#ifndef PENROSE_OPS_ROPE_ANGLES_H
#define PENROSE_OPS_ROPE_ANGLES_H

#include <stdbool.h>
#include <stdint.h>

#include "penrose/status.h"

// Which pairs `factor` slows. The last two slow long waves by all of it, short ones not at all, and the rest by a
// blend.
typedef enum { PEN_ROPE_LINEAR, PEN_ROPE_LLAMA3, PEN_ROPE_YARN } pen_rope_scaling;

typedef struct {
    uint32_t width;        // how many of a head's elements turn; even
    float base;            // pair i turns by base^(-2i / width) radians for each position, before scaling
    const float *divisors; // optional: one for each pair's frequency, as llama.cpp's frequency factors
    pen_rope_scaling scaling;
    double factor; // 0 is 1
    // The blend lies between the pairs that make this many turns over the trained context: Llama 3's low_freq_factor
    // and high_freq_factor, or YaRN's beta_slow and beta_fast.
    double trained_context, few_turns, many_turns;
    double extrapolation; // YaRN's: the share of the unscaled frequency that short waves keep, usually 1
} pen_rope_settings;

// Fills in width / 2 frequencies, in radians for each position. Returns the magnitude that the scaling asks of the
// cosines and sines, which is 1 except with YaRN.
PEN_API float pen_rope_frequencies(const pen_rope_settings *settings, float *frequencies);

typedef struct {
    const float *frequencies;
    uint32_t width, head_width; // pairs beyond `width` are left as they are
    float magnitude;
    bool halves; // for pen_rope_halves
} pen_rope_table;

// Fills in the `head_width` values of one position's row.
PEN_API void pen_rope_angles(const pen_rope_table *table, int64_t position, float *row);

#endif
