#include "penrose/model.h"
#include "tests/support/test.h"

static const char config[] = "{\"model_type\": \"llama\", \"num_hidden_layers\": 2, \"hidden_size\": 64,"
                             " \"intermediate_size\": 96, \"num_attention_heads\": 2, \"num_key_value_heads\": 1,"
                             " \"vocab_size\": 128, \"max_position_embeddings\": 64}";

static void a_blank_model_takes_one_token_and_counts_its_weights(void **state) {
    (void)state;
    enum { ATTENTION_TILES = 2 * (4 + 2), GATE_AND_UP_TILES = 2 * 6, DOWN_TILES = 6, HEAD_TILES = 2 * 4 };
    pen_format_rule rules[] = {{"*.gate_proj.weight", PEN_BFP4}, {"*.up_proj.weight", PEN_BFP4}};
    pen_device *device;
    pen_model *model;
    uint32_t token = 0;
    EXPECT_OK(pen_device_open("emu", &device, &err));
    EXPECT_ERROR(pen_model_open_blank(device, "{", NULL, 0, &model, &err), PEN_ERR_FORMAT, "not JSON");
    EXPECT_ERROR(pen_model_open_blank(device, config, NULL, 64, &model, &err), PEN_ERR_RANGE, "the model's 64");
    EXPECT_OK(pen_model_open_blank(device, config, &(pen_precision){PEN_BFP8, rules, 2}, 40, &model, &err));
    assert_int_equal(pen_model_describe(model)->matrix_bytes,
                     (2 * (ATTENTION_TILES + DOWN_TILES) + HEAD_TILES) * pen_tile_bytes(PEN_BFP8) +
                         2 * pen_tile_bytes(PEN_BFP4) * GATE_AND_UP_TILES);
    EXPECT_OK(pen_model_feed(model, &token, 1, NULL, &token, &err));
    assert_int_equal(pen_model_describe(model)->position, 41);
    EXPECT_ERROR(pen_model_feed(model, &token, 1, NULL, &token, &err), PEN_ERR_RANGE, "context of 41");
    pen_model_close(model);
    pen_device_close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_blank_model_takes_one_token_and_counts_its_weights)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
