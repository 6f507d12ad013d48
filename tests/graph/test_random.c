// Seeded random graphs give the same values optimised and not, on any board.
#include <math.h>

#include "tests/graph/builder.h"
#include "tests/support/emulator_only.h"

enum { NODES = 14, MOST_VALUES = 40000 };

static pen_tensor *pool[8 * NODES];
static size_t pool_count;

static size_t draw(size_t count) {
    return test_random(&graph.seed) % count;
}

static size_t draw_extent(void) {
    static const size_t extents[] = {1, 2, 3, 7, 32, 32, 33, 64, 64, 96};
    return extents[draw(sizeof extents / sizeof *extents)];
}

// Mostly the latest, so that chains form.
static pen_tensor *pick(void) {
    return pool[draw(4) ? pool_count - 1 : draw(pool_count)];
}

static size_t last_extent(const pen_tensor *x) {
    const pen_tensor_spec *spec = pen_tensor_describe(x);
    return spec->shape[spec->rank - 1];
}

// One of the same shape if there is one, or else a new input that broadcasts to it.
static pen_tensor *partner(const pen_tensor *x) {
    pen_tensor_spec spec = *pen_tensor_describe(x);
    pen_tensor *other = pool[draw(pool_count)];
    const pen_tensor_spec *others = pen_tensor_describe(other);
    if (others->rank == spec.rank && memcmp(others->shape, spec.shape, spec.rank * sizeof *spec.shape) == 0)
        return other;
    for (uint32_t i = 0; i < spec.rank; i++)
        spec.shape[i] = draw(3) ? spec.shape[i] : 1;
    spec.order = PEN_STORE_AUTO;
    spec.memory = draw(4) || count_values(x) / last_extent(x) > 300 ? PEN_IN_DRAM : PEN_IN_L1;
    return input_of(spec, 1);
}

static pen_tensor *elementwise(pen_tensor *x) {
    static const pen_function functions[] = {PEN_RELU, PEN_SILU, PEN_SIGMOID, PEN_GELU};
    switch (draw(5)) {
    case 0: return OP(pen_apply, x, functions[draw(4)]);
    case 1: return OP(pen_scale, x, 0.75f, draw(2) ? 0.25f : -0.0f);
    case 2: return OP(pen_add, partner(x), x);
    case 3: return OP(pen_subtract, x, partner(x));
    default: return OP(pen_gate, partner(x), x, PEN_SIGMOID);
    }
}

static pen_tensor *in_place(pen_tensor *x) {
    EXPECT_OK(draw(2) ? pen_scale(graph.program, x, x, -0.5f, 0.125f, &err)
                      : pen_copy(graph.program, x, OP(pen_apply, x, PEN_SIGMOID), &err));
    return x;
}

static pen_tensor *reshape(pen_tensor *x) {
    size_t rest = count_values(x);
    int64_t shape[3];
    uint32_t rank = 1 + draw(3);
    for (uint32_t i = rank; --i; rest /= shape[i]) {
        shape[i] = (int64_t)(i == rank - 1 && draw(2) ? last_extent(x) : draw_extent());
        shape[i] = rest % shape[i] ? 1 : shape[i];
    }
    shape[0] = -1;
    return OP(pen_reshape, x, shape, rank);
}

static pen_tensor *permute(pen_tensor *x) {
    int32_t dims[PEN_MAX_RANK] = {0};
    uint32_t rank = pen_tensor_describe(x)->rank;
    for (uint32_t i = 1; i < rank; i++) {
        size_t other = draw(i + 1);
        dims[i] = dims[other];
        dims[other] = (int32_t)i;
    }
    return OP(pen_permute, x, dims, rank);
}

static pen_tensor *slice(pen_tensor *x) {
    const pen_tensor_spec *spec = pen_tensor_describe(x);
    size_t dim = draw(spec->rank), extent = spec->shape[dim], unit = extent > PEN_TILE && draw(4) ? PEN_TILE : 1;
    int64_t start = (int64_t)(draw(extent) / unit * unit), stop = start + (int64_t)((1 + draw(extent / unit)) * unit);
    return OP(pen_slice, x, (int32_t)dim, start, stop, draw(5) ? 1 : 2);
}

static pen_tensor *repeat(pen_tensor *x) {
    const pen_tensor_spec *spec = pen_tensor_describe(x);
    int64_t shape[PEN_MAX_RANK], factor = 3;
    for (uint32_t i = 0; i < spec->rank; i++) {
        shape[i] = spec->shape[i] > 1 ? (int64_t)spec->shape[i] : factor;
        factor = spec->shape[i] > 1 ? factor : 1;
    }
    return OP(pen_broadcast, x, shape, spec->rank);
}

static pen_tensor *columns(pen_tensor *x) {
    pen_tensor *view;
    if (last_extent(x) <= PEN_TILE)
        return x;
    EXPECT_OK(pen_tensor_columns(x, PEN_TILE, last_extent(x) - PEN_TILE, &view, &err));
    return own(view);
}

static pen_tensor *linear(pen_tensor *x) {
    size_t depth = last_extent(x), width = draw_extent();
    if (count_values(x) / depth * width > MOST_VALUES || depth > 1000)
        return x;
    float deviation = 1 / sqrtf((float)depth);
    pen_tensor *weight = draw(2) ? INPUT(deviation, depth, width) : NULL;
    if (!weight) {
        pen_tensor *stored = INPUT(deviation, width, depth);
        if (draw(2))
            pen_tensor_freeze(stored);
        weight = PERMUTE(stored, 1, 0);
    }
    pen_tensor *product = OP(pen_matmul, x, weight, NULL);
    return draw(2) ? OP(pen_add, product, INPUT(1, width)) : product;
}

// The large epsilon keeps a short row from magnifying its rounding errors.
static pen_tensor *row_op(pen_tensor *x) {
    switch (draw(5)) {
    case 0: return OP(pen_softmax, x);
    case 1: return OP(pen_rms_norm, x, NULL, 0.5f);
    case 2: return OP(pen_layer_norm, x, NULL, NULL, 0.5f);
    case 3: return OP(pen_subtract, x, OP(pen_scale, OP(pen_reduce, x, PEN_MEAN), 0.5f, 1));
    default: break;
    }
    pen_tensor *mean = OP(pen_reduce, OP(pen_multiply, x, x), PEN_MEAN);
    return OP(pen_multiply, x, OP(pen_apply, OP(pen_scale, mean, 1, 0.5f), PEN_RSQRT));
}

static void record(void) {
    static pen_tensor *(*const makers[])(pen_tensor *) = {elementwise, elementwise, elementwise, in_place, reshape,
                                                          reshape,     permute,     slice,       repeat,   columns,
                                                          linear,      linear,      row_op};
    size_t batches = 1 + draw(3), rows = draw_extent(), cols = draw_extent();
    pool_count = 0;
    graph.least_scale = 1;
    pool[pool_count++] = INPUT(1, batches, rows, cols);
    for (size_t i = 0; i < NODES; i++) {
        pen_tensor *x = pick(), *made = makers[draw(sizeof makers / sizeof *makers)](x);
        if (count_values(made) <= MOST_VALUES)
            pool[pool_count++] = draw(8) ? made : keep(made);
    }
    keep(pool[pool_count - 1]);
}

static void check_seeds(uint64_t first, uint64_t end) {
    for (uint64_t seed = first; seed < end; seed++)
        expect_same_optimized(record, seed % 2 ? PEN_BF16 : PEN_FP32, seed, seed % 2 ? 0.04 : 2e-5);
}

static void some_graphs(void **state) {
    (void)state;
    check_seeds(0, 6);
}

// PENROSE_GRAPHS asks for a longer trial.
static void many_graphs(void **state) {
    (void)state;
    const char *count = getenv("PENROSE_GRAPHS");
    check_seeds(6, count ? strtoul(count, NULL, 10) : 150);
}

static void boards_agree(void **state) {
    (void)state;
    pen_device *devices[2] = {test_device};
    EXPECT_OK(pen_device_open("emu:columns=0x1a5b,banks=0x6d", &devices[1], &err));
    for (uint64_t seed = 0; seed < 30; seed++) {
        float *found[2];
        size_t count = 0;
        for (size_t i = 0; i < 2; i++) {
            graph_begin(devices[i], seed % 2 ? PEN_BF16 : PEN_FP32, seed, true);
            record();
            graph_run();
            found[i] = download(pool[pool_count - 1]);
            count = count_values(pool[pool_count - 1]);
            graph_end();
        }
        assert_memory_equal(found[0], found[1], count * sizeof(float));
        free(found[0]);
        free(found[1]);
    }
    pen_device_close(devices[1]);
}

int main(void) {
    const struct CMUnitTest witnessed[] = {cmocka_unit_test(some_graphs)};
    const struct CMUnitTest others[] = {cmocka_unit_test(many_graphs), cmocka_unit_test(boards_agree)};
    return WITNESS_RUN("tests/graph/digests/random.txt", witnessed) | EMULATOR_RUN(others);
}
