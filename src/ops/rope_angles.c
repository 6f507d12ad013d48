// RoPE's frequencies and angles. Both are rounded to single precision, as they were when the models were trained.
#include "penrose/ops/rope_angles.h"

#include <math.h>

static double clamp_share(double share) {
    return fmin(1, fmax(0, share));
}

// The pair, as a fraction, that makes a number of turns over the trained context.
static double pair_turning(const pen_rope_settings *settings, double turns) {
    return settings->width * log(settings->trained_context / (turns * 2 * M_PI)) / (2 * log((double)settings->base));
}

// The share of a pair's frequency that is not slowed. Llama 3 blends by turns, and YaRN (arXiv:2309.00071) by pairs.
static double unscaled_share(const pen_rope_settings *settings, uint32_t pair, float frequency) {
    double few = settings->few_turns, many = settings->many_turns;
    if (settings->scaling == PEN_ROPE_LLAMA3) {
        double turns = settings->trained_context * frequency / (2 * M_PI);
        return turns <= few ? 0 : clamp_share((turns - few) / (many - few));
    }
    if (settings->scaling != PEN_ROPE_YARN)
        return 0;
    const double narrowest_band = 0.001;
    double first = fmax(0, floor(pair_turning(settings, many)));
    double last = fmin(settings->width - 1.0, ceil(pair_turning(settings, few)));
    return settings->extrapolation * (1 - clamp_share((pair - first) / fmax(narrowest_band, last - first)));
}

float pen_rope_frequencies(const pen_rope_settings *settings, float *frequencies) {
    double factor = settings->factor ? settings->factor : 1;
    for (uint32_t pair = 0; pair < settings->width / 2; pair++) {
        float frequency = 1 / powf(settings->base, (float)(2 * pair) / (float)settings->width);
        if (settings->divisors)
            frequency /= settings->divisors[pair];
        double kept = unscaled_share(settings, pair, frequency);
        frequencies[pair] = settings->scaling == PEN_ROPE_LINEAR ? frequency / (float)factor
                                                                 : frequency * (float)(kept + (1 - kept) / factor);
    }
    const double yarn_gain = 0.1;
    return settings->scaling == PEN_ROPE_YARN ? (float)(1 + yarn_gain * log(factor)) : 1;
}

void pen_rope_angles(const pen_rope_table *table, int64_t position, float *row) {
    uint32_t pairs = table->head_width / 2;
    for (uint32_t pair = 0; pair < pairs; pair++) {
        float *cosine = row + (table->halves ? pair : 2 * pair), *sine = cosine + (table->halves ? pairs : 1);
        bool turns = pair < table->width / 2;
        double angle = turns ? (float)position * table->frequencies[pair] : 0, length = turns ? table->magnitude : 1;
        *cosine = (float)(length * cos(angle));
        *sine = (float)(length * sin(angle));
    }
}
