// Convolutions and their gradients against their definition in fp64, and what the compiler makes of a network's.
#include "tests/graph/images.h"

typedef struct {
    uint32_t axes, count, size[2], taps[2], from, to; // the last two are a group's channels
    pen_convolution_options options;                  // with both members of each pair, even for one axis
    bool has_bias, has_addend, has_gradients;
    float odd_value; // if not 0, one of the input's
} problem;

static uint32_t output_size(const problem *p, uint32_t i) {
    const pen_convolution_options *o = &p->options;
    uint32_t span = (p->taps[i] - 1) * o->dilation[i] + 1;
    return o->transposed ? (p->size[i] - 1) * o->stride[i] + span + o->output_padding[i] - 2 * o->padding[i]
                         : (p->size[i] + 2 * o->padding[i] - span) / o->stride[i] + 1;
}

typedef struct {
    float *in, *weight, *gradient;
    sums out, in_gradient, weight_gradient;
} definition;

static void define_tap(const problem *p, const definition *d, size_t in_pixel, size_t out_pixel, size_t tap) {
    size_t groups = p->options.groups, taps = (size_t)p->taps[0] * p->taps[1];
    for (size_t g = 0; g < groups; g++)
        for (size_t c = 0; c < p->from; c++)
            for (size_t o = 0; o < p->to; o++) {
                size_t i = (in_pixel * groups + g) * p->from + c, j = (out_pixel * groups + g) * p->to + o;
                size_t w = (p->options.transposed ? (g * p->from + c) * p->to + o : (g * p->to + o) * p->from + c);
                w = w * taps + tap;
                add_term(d->out, j, (double)d->in[i] * d->weight[w]);
                if (d->gradient) {
                    add_term(d->in_gradient, i, (double)d->gradient[j] * d->weight[w]);
                    add_term(d->weight_gradient, w, (double)d->gradient[j] * d->in[i]);
                }
            }
}

// Windows slide over the wide side: the input, or a transposed convolution's output.
static void define(const problem *p, const definition *d) {
    const pen_convolution_options *o = &p->options;
    uint32_t out[2] = {output_size(p, 0), output_size(p, 1)};
    const uint32_t *wide = o->transposed ? out : p->size, *narrow = o->transposed ? p->size : out;
    for (uint32_t pixel = 0; pixel < p->count * narrow[0] * narrow[1]; pixel++)
        for (uint32_t tap = 0; tap < p->taps[0] * p->taps[1]; tap++) {
            uint32_t y =
                pixel / narrow[1] % narrow[0] * o->stride[0] + tap / p->taps[1] * o->dilation[0] - o->padding[0];
            uint32_t x = pixel % narrow[1] * o->stride[1] + tap % p->taps[1] * o->dilation[1] - o->padding[1];
            uint32_t other = (pixel / narrow[1] / narrow[0] * wide[0] + y) * wide[1] + x;
            if (y < wide[0] && x < wide[1])
                define_tap(p, d, o->transposed ? pixel : other, o->transposed ? other : pixel, tap);
        }
}

static void add_tensor(sums to, const pen_tensor *tensor) {
    float *terms = tensor ? download(tensor) : NULL;
    for (size_t i = 0; terms && i < to.count; i++)
        add_term(to, i, terms[i % count_values(tensor)]);
    free(terms);
}

// Ends the graph.
static void check(problem p, uint64_t seed) {
    pen_convolution_options *o = &p.options;
    o->groups += !o->groups;
    for (uint32_t i = 0; i < 2; i++) {
        o->stride[i] += !o->stride[i];
        o->dilation[i] += !o->dilation[i];
    }
    size_t channels = (size_t)o->groups * p.to, height = output_size(&p, 0), width = output_size(&p, 1);
    size_t first = (size_t)o->groups * (o->transposed ? p.from : p.to), second = o->transposed ? p.to : p.from;
    pen_tensor *in = images_of(p.axes, p.count, p.size[0], p.size[1], (size_t)o->groups * p.from);
    pen_tensor *flat = INPUT(1, first, second * p.taps[0] * p.taps[1]);
    pen_tensor *weight =
        p.axes == 2 ? RESHAPE(flat, first, second, p.taps[0], p.taps[1]) : RESHAPE(flat, first, second, -1);
    pen_tensor *gradient = p.has_gradients ? images_of(p.axes, p.count, height, width, channels) : NULL;
    if (p.odd_value != 0)
        set_value(in, count_values(in) / 2, p.odd_value);
    pen_convolution_options given = *o;
    given.activation = PEN_IDENTITY;
    if (p.axes == 1)
        given = (pen_convolution_options){{o->stride[1]}, {o->dilation[1]}, {o->padding[1]},
                                          o->groups,      o->transposed,    {o->output_padding[1]}};
    pen_tensor *in_gradient = keep(result()), *weight_gradient = result();
    if (gradient) {
        EXPECT_OK(
            pen_convolution_backward(graph.program, in_gradient, weight_gradient, gradient, in, weight, &given, &err));
        weight_gradient = keep(RESHAPE(weight_gradient, first, -1));
    }
    given.bias = p.has_bias ? INPUT(1, channels) : NULL;
    given.addend = p.has_addend ? images_of(p.axes, p.count, height, width, channels) : NULL;
    given.activation = o->activation;
    pen_tensor *out = keep(OP(pen_convolution, in, weight, &given));
    graph_run();

    definition d = {download(in), download(flat), gradient ? download(gradient) : NULL,
                    sums_of(p.count * height * width * channels)};
    if (gradient) {
        d.in_gradient = sums_of(count_values(in));
        d.weight_gradient = sums_of(count_values(flat));
    }
    define(&p, &d);
    add_tensor(d.out, given.bias);
    add_tensor(d.out, given.addend);
    for (size_t i = 0; o->activation && i < d.out.count; i++)
        d.out.values[i] = o->activation == PEN_RELU ? fmax(d.out.values[i], 0) : fabs(d.out.values[i]);
    double tolerance = graph.format == PEN_FP32 ? 1e-6 : o->weight_format ? 1e-2 : 1e-3;
    expect_sums("output", seed, out, d.out, tolerance);
    if (gradient) {
        expect_sums("input's gradient", seed, in_gradient, d.in_gradient, tolerance);
        expect_sums("weight's gradient", seed, weight_gradient, d.weight_gradient, tolerance);
    }
    free(d.in);
    free(d.weight);
    free(d.gradient);
    graph_end();
}

static problem random_problem(void) {
    problem p = {.axes = pick(0, 3) ? 2 : 1, .size = {1, 1}, .taps = {1, 1}};
    pen_convolution_options *o = &p.options;
    uint32_t kind = pick(0, graph.format == PEN_FP32 ? 5 : 6), most = graph.format == PEN_FP32 ? 40 : 70;
    p.count = pick(1, 3);
    o->groups = kind == 0 ? pick(2, 70) : kind == 1 ? pick(2, 3) : kind == 6 ? pick(2, 9) : 1;
    p.from = kind == 0 ? 1 : pick(1, kind == 2 ? 8 : most);
    p.to = pick(1, kind == 0 ? 2 : most);
    if (kind == 6) // a band
        p.from = p.to = 1 << pick(1, 5);
    o->transposed = !pick(0, 3);
    for (uint32_t i = 2 - p.axes; i < 2; i++) {
        p.taps[i] = pick(1, 4);
        o->stride[i] = pick(0, 1) ? 1 : pick(2, 3);
        o->dilation[i] = pick(0, 2) ? 1 : 2;
        o->padding[i] = pick(0, p.taps[i] - 1);
        o->output_padding[i] = o->transposed ? pick(0, o->stride[i] - 1) : 0;
        p.size[i] = (p.taps[i] - 1) * o->dilation[i] + pick(1, p.axes == 1 ? 60 : o->transposed ? 2 : 7);
    }
    p.has_bias = pick(0, 1);
    p.has_addend = pick(0, 1);
    p.has_gradients = !pick(0, 2);
    o->activation = (pen_function[]){PEN_IDENTITY, PEN_RELU, PEN_ABS}[pick(0, 2)];
    return p;
}

static void check_random(pen_format format, uint64_t count) {
    for (uint64_t seed = 1; seed <= count_seeds(count); seed++) {
        graph_begin(test_device, format, seed + 1000 * format, seed % 8);
        check(random_problem(), seed);
    }
}

static void bf16_matches_the_definition(void **state) {
    (void)state;
    check_random(PEN_BF16, 24);
}

static void fp32_matches_the_definition(void **state) {
    (void)state;
    check_random(PEN_FP32, 10);
}

static void special_shapes_match_the_definition(void **state) {
    (void)state;
    static const problem problems[] = {
        {2, 1, {12, 12}, {7, 7}, 3, 20, {.stride = {2, 2}, .padding = {3, 3}}, true},    // a stem
        {2, 3, {38, 40}, {7, 7}, 3, 20, {.stride = {2, 2}, .padding = {3, 3}}, true},    // wider
        {2, 2, {9, 13}, {4, 4}, 3, 40, {.stride = {4, 4}}, true, .has_gradients = true}, // patches
        {2, 2, {7, 7}, {3, 3}, 170, 300, {.padding = {1, 1}}, true, true},               // chunks and panels
        {2, 1, {7, 7}, {3, 3}, 64, 64, {.padding = {1, 1}, .weight_format = PEN_BFP8}, true},
        {2, 1, {100, 150}, {3, 3}, 2, 2, {.padding = {1, 1}}},                       // many rounds
        {2, 1, {5, 1500}, {3, 2}, 17, 2, {.stride = {2, 90}, .dilation = {1, 700}}}, // past the ring
        {2, 1, {3, 3}, {3, 3}, 5, 5, .has_gradients = true},                         // one pixel
        {1, 1, {1, 90}, {1, 45}, 130, 33},                                           // weights past L1
    };
    for (size_t i = 0; i < sizeof problems / sizeof *problems; i++) {
        graph_begin(test_device, PEN_BF16, i + 1, true);
        check(problems[i], i);
    }
}

static void nan_and_infinity_stay_where_they_belong(void **state) {
    (void)state;
    for (uint32_t i = 0; i < 6; i++) {
        graph_begin(test_device, i == 5 ? PEN_BF16 : PEN_FP32, i + 1, true);
        check(
            (problem){
                2,
                1,
                {6, 6},
                {3, 3},
                i < 4 ? 3 : 1,
                2,
                {.stride = {2, 2}, .padding = {1, 1}, .groups = 1 + i / 2, .fidelity = i == 5 ? PEN_FIDELITY_IEEE : 0},
                .odd_value = i % 2 ? NAN : INFINITY},
            i);
    }
    // The matrix unit fails the run: from patches, and from gathered taps, whether it checks one of those or all.
    for (uint32_t i = 0; i < 6; i++) {
        uint32_t padding = i % 2, width = i / 2 ? 3 : 6, groups = i / 4 ? 70 : 1;
        graph_begin(test_device, PEN_BF16, 1, true);
        pen_tensor *in = INPUT(1, 1, 30, width, 70), *weight = INPUT(1, 280, 70 / groups * 9);
        set_value(in, count_values(in) - 1, NAN);
        weight = RESHAPE(weight, 280, -1, 3, 3);
        keep(OP(pen_convolution, in, weight, &(pen_convolution_options){.padding = {padding, padding}, groups}));
        graph_compile();
        assert_int_not_equal(pen_program_run(graph.program, NULL, 0, &graph.err), PEN_OK);
        assert_non_null(strstr(graph.err.message, "NaN"));
        graph_end();
    }
}

static void bad_arguments_are_refused(void **state) {
    (void)state;
    graph_begin(test_device, PEN_BF16, 1, true);
    pen_tensor *in = INPUT(1, 1, 5, 5, 4), *weight = INPUT(1, 2, 4, 3, 3), *out = result();
    const struct {
        pen_convolution_options options;
        const char *cause;
    } cases[] = {
        {{.groups = 2}, "2 groups"},
        {{.dilation = {3, 1}}, "spans 7 pixels"},
        {{.output_padding = {1}}, "only a transposed"},
        {{.padding = {UINT32_MAX}}, "2^30"},
        {{.bias = in}, "not a vector of 2"},
        {{.addend = in}, "must be 1x3x3x2"},
        {{.activation = PEN_ADD}, "add"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_not_equal(pen_convolution(graph.program, out, in, weight, &cases[i].options, &graph.err), PEN_OK);
        if (!strstr(graph.err.message, cases[i].cause))
            fail_msg("%s", graph.err.message);
    }
    assert_int_equal(graph_compile(), 0);
    graph_end();
}

// A network as PyTorch has it: channels first, and batch norm from its parts.

static pen_tensor *constant(pen_tensor *tensor) {
    pen_tensor_freeze(tensor);
    return tensor;
}

static pen_tensor *per_channel(int64_t channels) {
    return RESHAPE(constant(INPUT(0.5f, channels)), channels, 1, 1);
}

static pen_tensor *normed_convolution(pen_tensor *x, int64_t channels, int64_t taps, uint32_t groups, uint32_t stride) {
    int64_t from = (int64_t)pen_tensor_describe(x)->shape[1] / groups;
    pen_tensor *weight = RESHAPE(constant(INPUT(0.1f, channels, from * taps * taps)), channels, from, taps, taps);
    pen_convolution_options options = {{stride, stride}, .padding = {taps / 2, taps / 2}, groups};
    x = PERMUTE(OP(pen_convolution, PERMUTE(x, 0, 2, 3, 1), weight, &options), 0, 3, 1, 2);
    x = OP(pen_subtract, x, per_channel(channels));
    x = OP(pen_multiply, x, OP(pen_apply, OP(pen_scale, per_channel(channels), 1, 2), PEN_RSQRT));
    x = OP(pen_multiply, per_channel(channels), x);
    return OP(pen_add, x, per_channel(channels));
}

static void residual_block(void) {
    pen_tensor *x = OP(pen_apply, normed_convolution(INPUT(1, 2, 20, 7, 7), 40, 3, 1, 1), PEN_RELU), *y;
    y = OP(pen_apply, normed_convolution(x, 24, 1, 1, 1), PEN_RELU);
    y = OP(pen_apply, normed_convolution(y, 24, 3, 24, 1), PEN_SILU);
    y = OP(pen_apply, OP(pen_add, normed_convolution(y, 40, 3, 1, 1), x), PEN_RELU);
    keep(y);
}

static void a_block_is_a_step_for_each_convolution(void **state) {
    (void)state;
    enum { CONVOLUTIONS = 4, PERMUTATIONS = 2 };
    assert_int_equal(expect_same_optimized(residual_block, PEN_FP32, 1, 1e-5), CONVOLUTIONS + PERMUTATIONS);
    assert_int_equal(expect_same_optimized(residual_block, PEN_BF16, 2, 2e-2), CONVOLUTIONS + PERMUTATIONS);
}

// Tall enough to lie in shards, on either board, and with rows of tiles that straddle the images.
static pen_tensor *tall_network(void) {
    pen_tensor *x = OP(pen_apply, normed_convolution(INPUT(1, 2, 3, 90, 88), 40, 3, 1, 2), PEN_RELU), *y;
    y = OP(pen_apply, normed_convolution(x, 130, 1, 1, 1), PEN_RELU);
    x = OP(pen_apply, OP(pen_add, normed_convolution(y, 40, 1, 1, 1), x), PEN_RELU);
    x = OP(pen_max_pool, NULL, PERMUTE(x, 0, 2, 3, 1), &(pen_pool_options){.size = {3, 3}, .stride = {2, 1}});
    x = PERMUTE(x, 0, 3, 1, 2);
    y = OP(pen_apply, normed_convolution(x, 33, 3, 1, 2), PEN_SILU);
    y = normed_convolution(y, 33, 3, 33, 1);
    return keep(OP(pen_add, normed_convolution(x, 33, 1, 1, 2), y));
}

static float *run_tall_network(pen_device *device, bool optimized, size_t *count) {
    graph_begin(device, PEN_BF16, 1, optimized);
    const pen_tensor *out = tall_network();
    graph_run();
    float *found = download(out);
    *count = count_values(out);
    graph_end();
    return found;
}

// Without the passes nothing lies in shards. On a board of three columns, some values find no room for theirs.
static void shards_change_no_bit(void **state) {
    (void)state;
    size_t count;
    float *witnessed = run_tall_network(test_device, true, &count);
    witness_bytes(witnessed, count * sizeof *witnessed);
    static const char *const boards[] = {"emu:p150", "emu:p150-140", "emu:columns=0x7"};
    for (size_t i = 0; i < sizeof boards / sizeof *boards; i++) {
        pen_device *device;
        EXPECT_OK(pen_device_open(boards[i], &device, &err));
        float *found = run_tall_network(device, i, &count);
        if (i)
            assert_memory_equal(found, witnessed, count * sizeof *found);
        else
            expect_close(witnessed, found, count, 2e-2, 1);
        free(found);
        pen_device_close(device);
    }
    free(witnessed);
}

static void mean_of_pixels(void) {
    pen_tensor *x = normed_convolution(INPUT(1, 3, 20, 7, 9), 70, 1, 1, 1);
    keep(OP(pen_reduce_over, x, PEN_MEAN, (int32_t[]){2, 3}, 2, false));
}

static void a_mean_of_pixels_needs_no_permutation(void **state) {
    (void)state;
    enum { PERMUTATION = 1, PRODUCT = 1, MEANS = 1 };
    assert_int_equal(expect_same_optimized(mean_of_pixels, PEN_FP32, 1, 1e-5), PERMUTATION + PRODUCT + MEANS);
    assert_int_equal(expect_same_optimized(mean_of_pixels, PEN_BF16, 2, 2e-2), PERMUTATION + PRODUCT + MEANS);
}

// The first layer of a network, whose blocks of pixels have a kernel of their own.
static void blocks_of_pixels_keep_every_bit(void **state) {
    (void)state;
    static const size_t shapes[][5] = {{3, 3, 38, 40, 2}, {2, 3, 68, 48, 4}, {1, 1, 7, 9, 2}, {2, 9, 34, 24, 2}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        size_t n = shapes[i][0], c = shapes[i][1], h = shapes[i][2], w = shapes[i][3], side = shapes[i][4];
        pen_strided view = {PEN_SHAPE(n, h / side, w / side, c, side, side), {c * h * w, side * w, side, h * w, w, 1}};
        graph_begin(test_device, PEN_BF16, i + 1, true);
        pen_tensor *in = INPUT(1, n, c, h, w), *out = INPUT(1, n * (h / side) * (w / side), c * side * side);
        EXPECT_OK(pen_copy_strided(graph.program, out, in, &view, &err));
        graph_run();
        assert_string_equal(pen_program_step_name(graph.program, 0), "pixel_blocks");
        float *from = download(in), *found = download(out);
        witness_bytes(found, count_values(out) * sizeof *found);
        for (size_t at = 0; at < count_values(out); at++) {
            size_t source = 0, rest = at;
            for (uint32_t dim = view.rank; dim--; rest /= view.shape[dim])
                source += rest % view.shape[dim] * view.strides[dim];
            assert_true(found[at] == from[source]);
        }
        free(from);
        free(found);
        graph_end();
    }
}

// ReLU6 is left to the packer, in both kernels.
static void a_clamp_gives_the_clamped_sums(void **state) {
    (void)state;
    for (int64_t taps = 1; taps <= 3; taps += 2) {
        graph_begin(test_device, PEN_BF16, 1, true);
        pen_tensor *in = INPUT(1, 1, 5, 7, 20), *weight = RESHAPE(INPUT(2, 40, 20 * taps * taps), 40, 20, taps, taps);
        pen_tensor *unclamped = keep(OP(pen_convolution, in, weight, NULL)), *x = OP(pen_convolution, in, weight, NULL);
        x = OP(pen_elementwise, PEN_MAXIMUM_OF, (pen_operand[]){{x}, {.scalar = 0}}, 2);
        x = keep(OP(pen_elementwise, PEN_MINIMUM_OF, (pen_operand[]){{x}, {.scalar = 6}}, 2));
        graph_run();
        float *plain = download(unclamped), *found = download(x);
        witness_bytes(found, count_values(x) * sizeof *found);
        for (size_t i = 0; i < count_values(x); i++)
            assert_true(found[i] == fminf(fmaxf(plain[i], 0), 6));
        free(plain);
        free(found);
        graph_end();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bf16_matches_the_definition),
        cmocka_unit_test(fp32_matches_the_definition),
        cmocka_unit_test(special_shapes_match_the_definition),
        cmocka_unit_test(nan_and_infinity_stay_where_they_belong),
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(a_block_is_a_step_for_each_convolution),
        cmocka_unit_test(shards_change_no_bit),
        cmocka_unit_test(a_mean_of_pixels_needs_no_permutation),
        cmocka_unit_test(blocks_of_pixels_keep_every_bit),
        cmocka_unit_test(a_clamp_gives_the_clamped_sums),
    };
    return WITNESS_RUN("tests/graph/digests/convolution.txt", tests);
}
