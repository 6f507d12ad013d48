// No sequence of public calls lets the padding of a tile reach a real value.
#include "penrose/debug.h"
#include "runtime/kernel.h"
#include "tests/graph/builder.h"

extern const pen_image pen_image_smear;

static pen_tensor *empty(pen_tensor_spec spec) {
    pen_tensor *tensor;
    EXPECT_OK(pen_tensor_create(test_device, &spec, &tensor, &err));
    return keep(own(tensor));
}

static void expect_all(const pen_tensor *tensor, float value) {
    float *found = download(tensor);
    witness_bytes(found, count_values(tensor) * sizeof *found);
    for (size_t i = 0; i < count_values(tensor); i++)
        if (found[i] != value)
            fail_msg("value %zu is %g, not %g", i, found[i], value);
    free(found);
}

static pen_tensor *gram(const pen_tensor *x) {
    return keep(OP(pen_matmul, OP(pen_transpose, x), x, NULL));
}

// Leaves fives in the memory that the next tensor will get.
static void soil_memory(void) {
    values fives = values_all((pen_tensor_spec){PEN_SHAPE(32, 32), PEN_BF16}, 5);
    values_free(&fives);
}

static void rows_put_into_a_new_tensor(void **state) {
    (void)state;
    values ones = values_all((pen_tensor_spec){PEN_SHAPE(3, 5), PEN_BF16}, 1);
    values indices = values_of(PEN_UINT32, (float[]){0, 1, 2}, 3);
    graph_begin(test_device, PEN_BF16, 0, true);
    soil_memory();
    pen_tensor *table = empty((pen_tensor_spec){PEN_SHAPE(3, 5), PEN_BF16});
    EXPECT_OK(pen_put_rows(graph.program, table, ones.tensor, indices.tensor, &err));
    pen_tensor *product = gram(table);
    graph_run();
    expect_all(product, 3);
    graph_end();
    VALUES_FREE(&ones, &indices);
}

static void record_smear(pen_program *program, const pen_tensor *out, uint32_t word) {
    struct {
        pen_tiles out;
        uint32_t word;
    } args = {.word = word};
    pen_launch launch = {.cores = {0, 0, 1, 1}, .arguments = &args, .argument_bytes = sizeof args};
    const pen_image *image = &pen_image_smear;
    EXPECT_OK(pen_kernel_load(test_device, "smear", image->start, image->end - image->start, &launch.kernel, &err));
    EXPECT_OK(pen_program_bind(program, out, &args.out, &err));
    launch.buffers[0] = (pen_buffer){args.out.layout, 1, 1};
    EXPECT_OK(pen_program_add(program, &launch, &err));
    pen_kernel_free(launch.kernel);
}

// In a block float, the word is both the exponents and the codes.
static const struct {
    pen_format format;
    pen_storage_order order;
    uint32_t word;
    float value;
} smears[] = {
    {PEN_BF16, PEN_STORE_TILE_ROWS, 0x3f803f80, 1},
    {PEN_FP32, PEN_STORE_TILE_COLUMNS, 0x40000000, 2},
    {PEN_BF16, PEN_STORE_ROWS, 0x3f803f80, 1},
    {PEN_BFP8, PEN_STORE_TILE_ROWS, 0x78787878, 0x1.ep-7f},
    {PEN_BFP4, PEN_STORE_TILE_ROWS, 0x77777777, 0x1.cp-8f},
};

static void check_after_smear(bool in_one_program) {
    for (size_t i = 0; i < sizeof smears / sizeof *smears; i++) {
        graph_begin(test_device, PEN_BF16, 0, true);
        pen_tensor *x = empty((pen_tensor_spec){PEN_SHAPE(2, 40, 40), smears[i].format, smears[i].order});
        pen_tensor *square = empty((pen_tensor_spec){PEN_SHAPE(2, 40, 40), PEN_FP32});
        pen_program *first = graph.program;
        if (!in_one_program)
            EXPECT_OK(pen_program_create(test_device, &first, &err));
        record_smear(first, x, smears[i].word);
        EXPECT_OK(pen_matmul(graph.program, square, x, x, NULL, &err));
        for (int run = 0; run < 2; run++) {
            if (!in_one_program)
                EXPECT_OK(pen_program_run(first, NULL, 0, &err));
            graph_run();
            expect_all(square, 40 * smears[i].value * smears[i].value);
        }
        if (!in_one_program)
            pen_program_free(first);
        graph_end();
    }
}

static void a_kernel_dirties_it_within_a_program(void **state) {
    (void)state;
    check_after_smear(true);
}

static void a_kernel_dirties_it_for_the_next_program(void **state) {
    (void)state;
    check_after_smear(false);
}

static void clearing_it_is_not_counted_as_a_step(void **state) {
    (void)state;
    graph_begin(test_device, PEN_BF16, 0, true);
    pen_tensor *x = empty((pen_tensor_spec){PEN_SHAPE(3, 5), PEN_BF16});
    record_smear(graph.program, x, 0);
    record_smear(graph.program, x, 0x3f803f80);
    assert_int_equal(graph_compile(), 2);
    assert_string_equal(pen_program_step_name(graph.program, 1), "smear");
    uint64_t cycles[3] = {0, 0, 7};
    EXPECT_OK(pen_program_time(graph.program, NULL, 0, cycles, &err));
    assert_int_equal(cycles[2], 7);
    expect_all(x, 1);
    graph_end();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_put_into_a_new_tensor),
        cmocka_unit_test(a_kernel_dirties_it_within_a_program),
        cmocka_unit_test(a_kernel_dirties_it_for_the_next_program),
        cmocka_unit_test(clearing_it_is_not_counted_as_a_step),
    };
    return WITNESS_RUN("tests/graph/digests/padding.txt", tests);
}
