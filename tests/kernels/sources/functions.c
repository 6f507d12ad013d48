// Vector functions of every kind, on a tile of floats `x` and `y` and of integers `i` and `j`. `which` picks one.
#include "device/lib/kernel.h"

typedef struct {
    pen_tiles x, y, i, j, out_float, out_int;
    uint32_t which;
    float scale;
    int16_t offset;
} function_args;

typedef struct {
    float x, y;
    int32_t i, j;
} element; // the results replace x and i

// Libraries, exact and approximate.

PEN_VECTOR void exponentials(element *e) {
    e->x = expf(e->x) + expm1f(e->y) + pen_sigmoid(e->x) + pen_softplus(e->y) + powf(fabsf(e->x), 0.3f);
    e->i = (int32_t)(e->y * 100);
}

PEN_VECTOR void others(element *e) {
    float x = e->x, y = e->y;
    e->x = sinf(x) * cosf(y) + sqrtf(fabsf(x)) / (2 + tanhf(y)) + erff(x) + log1pf(y * y) + 1 / (1 + x * x);
    e->i = (int32_t)(floorf(x) + 10 * ceilf(x) + 100 * truncf(y) + 1000 * rintf(y) + 10000 * roundf(x));
}

PEN_VECTOR void integers(element *e) {
    int32_t i = e->i, j = e->j | 1, sevens = i / 7;
    e->x = (float)sevens + (float)((uint32_t)i % 10);
    e->i = (i * j ^ i >> (j & 7)) + i / j - i % j + (int32_t)((uint32_t)i >> 3) + (i < j) + ((uint32_t)i < (uint32_t)j);
}

// Control.

static float bump(float x, float width) {
    if (x < -width || x > width)
        return 0;
    return x > 0 ? width - x : width + x;
}

PEN_VECTOR void branches(element *e) {
    float sum = bump(e->x, 1) + bump(e->y, 2);
    switch (e->j & 3) {
    case 0: sum += 1; break;
    case 1: sum *= e->x > e->y && e->i > 0 ? 3 : 5; break;
    default: sum = fmaxf(sum, fminf(e->x, e->y));
    }
    *(e->x > 0 ? &e->i : &e->j) = 7;
    e->x = sum;
}

PEN_VECTOR void loops(element *e) {
    static const float coefficients[] = {0.5, -1, 0.25, 2};
    float powers[4] = {1}, sum = 0, size = fabsf(e->y);
    for (int k = 1; k < 4; k++)
        powers[k] = powers[k - 1] * e->x;
    for (int k = 0; k < 4; k++)
        sum += coefficients[k] * powers[k] * (float)(k + 1);
    int32_t doublings = 0;
    for (; doublings < 12 && size < 4; doublings++)
        size *= 2;
    e->x = sum + size;
    e->i = doublings;
}

PEN_VECTOR void arguments(element *e, const function_args *args, float bias, int32_t step) {
    e->x = e->x * args->scale + bias;
    e->i = args->offset + step * (int32_t)(100 * pen_row() + pen_column());
}

// Each tile is read after another has been written, and more values are alive than there are registers.
PEN_VECTOR void crowded(element *e) {
    float terms[12], x = e->x, product = 0;
    for (int k = 0; k < 12; k++)
        x = terms[k] = x * 0.5f + e->y;
    for (int k = 0; k < 12; k++)
        product = product * 0.25f + terms[11 - k];
    int32_t i = e->i;
    e->y = e->x;
    e->x = product;
    e->i = e->j;
    e->j = i;
}

PEN_STREAMS(function_args, 4, 2, PEN_BY_PAGES)

PEN_COMPUTE void compute(const function_args *args) {
    pen_compute_init((pen_compute_options){.whole = true});
    PEN_FOR_MY_TILES (tile, &args->x, PEN_BY_PAGES) {
        pen_dst dst = pen_dst_acquire();
        for (uint32_t i = 0; i < 4; i++)
            pen_load_next(pen_dst_tile(dst, i), i, &tile);
        switch (args->which) {
        case 0: pen_apply(exponentials, dst, 8); break;
        case 1: pen_apply(others, dst, 8); break;
        case 2: pen_apply(integers, dst, 8); break;
        case 3: pen_apply(branches, dst, 8); break;
        case 4: pen_apply(loops, dst, 8); break;
        case 5: pen_apply(arguments, dst, 4, args, 1.25f, -3); break;
        default: pen_apply(crowded, dst, 8);
        }
        pen_dst_commit();
        pen_pack_next_tile(4, dst, &tile);
        pen_pack_next_tile(5, pen_dst_tile(dst, 2), &tile);
        pen_dst_release();
    }
}
