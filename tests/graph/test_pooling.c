// Pooling, resizing and their gradients against their definitions in fp64.
#include "tests/graph/images.h"

typedef struct {
    uint32_t axes, count, channels, in[2], out[2]; // with one axis, the first members are 1
    pen_tensor *tensor;
    float *values;
} images;

static images random_images(void) {
    images m = {pick(0, 3) ? 2 : 1};
    m.count = pick(1, 3);
    m.channels = pick(1, 70);
    m.in[0] = m.axes == 2 ? pick(5, 12) : 1;
    m.in[1] = pick(5, m.axes == 2 ? 20 : 90);
    m.out[0] = 1;
    m.tensor = images_of(m.axes, m.count, m.in[0], m.in[1], m.channels);
    for (uint32_t i = 0; i < 6; i++)
        set_value(m.tensor, pick(0, count_values(m.tensor) - 1), (float[]){NAN, -NAN, -INFINITY}[i % 3]);
    m.values = download(m.tensor);
    return m;
}

static size_t index_of(const images *m, const uint32_t size[2], size_t plane, size_t y, size_t x) {
    return ((plane / m->channels * size[0] + y) * size[1] + x) * m->channels + plane % m->channels;
}

static pen_tensor *gradient_for(const images *m) {
    return images_of(m->axes, m->count, m->out[0], m->out[1], m->channels);
}

// The input coordinates of one output, with their weights.
typedef struct {
    uint32_t count, at[100];
    double weights[100];
} window;

static pen_pool_options random_pool(images *m, bool averages) {
    pen_pool_options o = {.adaptive = !pick(0, 3)};
    o.ceil_mode = !o.adaptive && pick(0, 1);
    o.count_padding = averages && pick(0, 1);
    o.divisor = averages && !pick(0, 4) ? 3 : 0;
    for (uint32_t i = 0; i < m->axes; i++) {
        uint32_t in = m->in[2 - m->axes + i], *out = &m->out[2 - m->axes + i];
        *out = o.size[i] = o.adaptive ? pick(1, in + 2) : pick(1, 3);
        if (o.adaptive)
            continue;
        o.stride[i] = pick(1, 3);
        o.dilation[i] = averages ? 1 : pick(1, 2);
        o.padding[i] = pick(0, o.size[i] / 2);
        double last = (in + 2 * o.padding[i] - (o.size[i] - 1) * o.dilation[i] - 1.0) / o.stride[i];
        *out = (uint32_t)(o.ceil_mode ? ceil(last) : floor(last)) + 1;
        *out -= o.ceil_mode && (*out - 1) * o.stride[i] >= in + o.padding[i];
    }
    return o;
}

static window pool_window(const images *m, const void *options, uint32_t axis, uint32_t output) {
    const pen_pool_options *o = options;
    if (axis + m->axes < 2)
        return (window){1, {0}, {1}};
    uint32_t i = axis + m->axes - 2, counted = 0;
    int64_t in = m->in[axis], start = (int64_t)output * o->stride[i] - o->padding[i], step = o->dilation[i];
    int64_t end = start + o->size[i] * step;
    if (o->adaptive) {
        start = (int64_t)floor((double)(output * in) / m->out[axis]);
        end = (int64_t)ceil((double)((output + 1) * in) / m->out[axis]);
        step = 1;
    }
    window w = {0};
    for (int64_t at = start; at < end && at < in + o->padding[i]; at += step) {
        counted += o->count_padding || (at >= 0 && at < in);
        if (at >= 0 && at < in)
            w.at[w.count++] = at;
    }
    for (uint32_t tap = 0; tap < w.count; tap++)
        w.weights[tap] = 1.0 / (!o->divisor ? (int32_t)counted : axis ? o->divisor : 1);
    return w;
}

static double keys_cubic(double x) {
    x = fabs(x);
    return x <= 1 ? 1.25 * x * x * x - 2.25 * x * x + 1 : -0.75 * (x * x * x - 5 * x * x + 8 * x - 4);
}

// Places are in fp32, as PyTorch's are.
static window resize_window(const images *m, const void *options, uint32_t axis, uint32_t output) {
    const pen_resize_options *o = options;
    float in = (float)m->in[axis], out = (float)m->out[axis], centre = ((float)output + 0.5f) * (in / out);
    if (o->mode < PEN_RESIZE_LINEAR || axis + m->axes < 2)
        return (window){1, {(uint32_t)(o->mode == PEN_RESIZE_NEAREST ? (float)output * (in / out) : centre)}, {1}};
    double place = !o->align_corners ? centre - 0.5f : out > 1 ? (float)output * ((in - 1) / (out - 1)) : 0;
    bool is_cubic = o->mode == PEN_RESIZE_CUBIC;
    place = is_cubic ? place : fmax(place, 0);
    window w = {is_cubic ? 4 : in == out ? 1 : 2};
    for (uint32_t tap = 0; tap < w.count; tap++) {
        double at = floor(place) + tap - is_cubic;
        w.at[tap] = (uint32_t)fmin(fmax(at, 0), in - 1);
        w.weights[tap] = is_cubic ? keys_cubic(at - place) : 1 - fabs(at - place);
    }
    return w;
}

typedef window window_at(const images *m, const void *options, uint32_t axis, uint32_t output);

// A weight near zero is good to fp32's rounding of 1, so the errors are judged by the values' sizes.
static void add_weighted(sums to, size_t index, double weight, double value) {
    to.values[index] += weight * value;
    to.sizes[index] += fabs(value);
}

// Ends the graph.
static void check_sums(images m, window_at *find, const void *options, pen_tensor *results[2], const pen_tensor *given,
                       uint64_t seed) {
    graph_run();
    float *gradient = download(given);
    sums out = sums_of(count_values(given)), back = sums_of(count_values(m.tensor));
    for (uint32_t pixel = 0; pixel < m.out[0] * m.out[1]; pixel++) {
        window y = find(&m, options, 0, pixel / m.out[1]), x = find(&m, options, 1, pixel % m.out[1]);
        for (size_t plane = 0; plane < (size_t)m.count * m.channels; plane++)
            for (uint32_t tap = 0; tap < y.count * x.count; tap++) {
                size_t i = index_of(&m, m.in, plane, y.at[tap / x.count], x.at[tap % x.count]);
                size_t j = index_of(&m, m.out, plane, 0, pixel);
                double weight = y.weights[tap / x.count] * x.weights[tap % x.count];
                add_weighted(out, j, weight, m.values[i]);
                add_weighted(back, i, weight, gradient[j]);
            }
    }
    expect_sums("output", seed, results[0], out, 2e-6);
    expect_sums("gradient", seed, results[1], back, 2e-6);
    free(gradient);
    free(m.values);
    graph_end();
}

static void averages_match_the_definition(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= count_seeds(10); seed++) {
        graph_begin(test_device, seed % 2 ? PEN_BF16 : PEN_FP32, seed, true);
        images m = random_images();
        pen_pool_options options = random_pool(&m, true);
        pen_tensor *gradient = gradient_for(&m), *results[2] = {keep(OP(pen_average_pool, m.tensor, &options))};
        results[1] = keep(OP(pen_average_pool_backward, gradient, m.tensor, &options));
        check_sums(m, pool_window, &options, results, gradient, seed);
    }
}

static void resizing_matches_the_definition(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= count_seeds(10); seed++) {
        graph_begin(test_device, seed % 3 ? PEN_FP32 : PEN_BF16, seed, true);
        images m = random_images();
        pen_resize_options options = {.mode = seed % 4};
        options.align_corners = options.mode >= PEN_RESIZE_LINEAR && pick(0, 1);
        for (uint32_t i = 0; i < m.axes; i++)
            options.size[i] = m.out[2 - m.axes + i] = pick(1, 2 * m.in[2 - m.axes + i]);
        // Whether a weight is exactly zero, which would make a NaN of an infinity, depends on its rounding.
        for (size_t i = 0; options.mode >= PEN_RESIZE_LINEAR && i < count_values(m.tensor); i++)
            if (isinf(m.values[i]))
                set_value(m.tensor, i, m.values[i] = 1);
        pen_tensor *gradient = gradient_for(&m), *results[2] = {keep(OP(pen_resize, m.tensor, &options))};
        results[1] = keep(OP(pen_resize_backward, gradient, m.tensor, &options));
        check_sums(m, resize_window, &options, results, gradient, seed);
    }
}

// The first of the largest values, or the last NaN.
static uint32_t find_largest(const images *m, size_t plane, const window *y, const window *x) {
    uint32_t best = y->at[0] * m->in[1] + x->at[0];
    for (uint32_t tap = 0; tap < y->count * x->count; tap++) {
        uint32_t pixel = y->at[tap / x->count] * m->in[1] + x->at[tap % x->count];
        float value = m->values[index_of(m, m->in, plane, 0, pixel)];
        best = isnan(value) || value > m->values[index_of(m, m->in, plane, 0, best)] ? pixel : best;
    }
    return best;
}

static void maxima_match_the_definition(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= count_seeds(10); seed++) {
        graph_begin(test_device, seed % 2 ? PEN_BF16 : PEN_FP32, seed, true);
        images m = random_images();
        pen_pool_options options = random_pool(&m, false);
        pen_tensor *given = gradient_for(&m), *indices = keep(result());
        pen_tensor *alone = keep(OP(pen_max_pool, NULL, m.tensor, &options));
        pen_tensor *indexed = keep(OP(pen_max_pool, indices, m.tensor, &options));
        pen_tensor *in_gradient = keep(OP(pen_max_pool_backward, given, indices, m.tensor, &options));
        pen_tensor *as_floats = keep(OP(pen_scale, indices, 1, 0));
        graph_run();
        float *gradient = download(given);
        size_t count = count_values(given);
        sums maxima[2] = {sums_of(count), sums_of(count)}, places = sums_of(count),
             back = sums_of(count_values(m.tensor));
        for (uint32_t pixel = 0; pixel < m.out[0] * m.out[1]; pixel++) {
            window y = pool_window(&m, &options, 0, pixel / m.out[1]),
                   x = pool_window(&m, &options, 1, pixel % m.out[1]);
            for (size_t plane = 0; plane < (size_t)m.count * m.channels; plane++) {
                uint32_t best = find_largest(&m, plane, &y, &x);
                size_t i = index_of(&m, m.in, plane, 0, best), j = index_of(&m, m.out, plane, 0, pixel);
                maxima[0].values[j] = maxima[1].values[j] = m.values[i];
                places.values[j] = best;
                add_term(back, i, gradient[j]);
            }
        }
        expect_sums("maxima", seed, alone, maxima[0], 0);
        expect_sums("maxima with indices", seed, indexed, maxima[1], 0);
        expect_sums("indices", seed, as_floats, places, 0);
        expect_sums("gradient", seed, in_gradient, back, 1e-6);
        free(gradient);
        free(m.values);
        graph_end();
    }
}

static void bad_arguments_are_refused(void **state) {
    (void)state;
    graph_begin(test_device, PEN_BF16, 1, true);
    pen_program *program = graph.program;
    pen_tensor *in = INPUT(1, 1, 5, 5, 4), *matrix = INPUT(1, 5, 4), *out = result();
    pen_pool_options padded = {{2, 2}, .padding = {2}}, plain = {{2, 2}}, empty = {{2}};
    pen_resize_options nearest = {{9, 9}, .align_corners = true};
    EXPECT_ERROR(pen_max_pool(program, out, NULL, in, &padded, &err), PEN_ERR_ARGUMENT, "more than half");
    EXPECT_ERROR(pen_max_pool(program, out, NULL, matrix, &plain, &err), PEN_ERR_ARGUMENT, "5x4 is neither");
    EXPECT_ERROR(pen_average_pool(program, out, in, &empty, &err), PEN_ERR_ARGUMENT, "no pixels");
    EXPECT_ERROR(pen_average_pool(program, matrix, in, &plain, &err), PEN_ERR_ARGUMENT, "the result is 1x2x2x4");
    EXPECT_ERROR(pen_resize(program, out, in, &nearest, &err), PEN_ERR_ARGUMENT, "align corners");
    assert_int_equal(graph_compile(), 0);
    graph_end();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(averages_match_the_definition),
        cmocka_unit_test(resizing_matches_the_definition),
        cmocka_unit_test(maxima_match_the_definition),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return WITNESS_RUN("tests/graph/digests/pooling.txt", tests);
}
