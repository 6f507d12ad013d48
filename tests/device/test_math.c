// The matrix unit and the reductions, on single tiles.
#include "hw/tensix_modes.h"
#include "tests/device/tile_case.h"

enum { EACH_ROW = 1, WHOLE_TILE = 3, ALL_PASSES = 4 };

// A sum's terms are rounded to 11 bits of the larger.
static void tiles_combine_with_every_broadcast(void **state) {
    (void)state;
    for (tiles_op op = OP_ADD; op <= OP_MUL; op++)
        for (uint32_t broadcast = 0; broadcast <= PEN_BROADCAST_SCALAR; broadcast++)
            FOR_EACH (height, uint32_t, 1, 8, 16, 32) {
                tiles_job job = {op, DEST_FP32, broadcast, ALL_PASSES};
                check_tile_case(
                    (tile_case){PEN_BF16, PEN_FP32, job, *height, .tolerance = op == OP_MUL ? 0x1p-18 : 0x1p-9});
                check_tile_case((tile_case){PEN_INT8, PEN_INT32, job, *height == 1 ? 4 : *height});
            }
}

static void tiles_combine_in_other_formats(void **state) {
    (void)state;
    for (tiles_op op = OP_ADD; op <= OP_MATMUL; op++) {
        double terms = op == OP_MATMUL ? 8 : 1;
        FOR_EACH (in, pen_format, PEN_FP32, PEN_FP16, PEN_BFP8, PEN_BFP4, PEN_E4M3, PEN_E5M2)
            check_tile_case((tile_case){*in, PEN_FP32, {op, .passes = ALL_PASSES}, .tolerance = 0x1p-5 * terms});
        check_tile_case(
            (tile_case){PEN_BF16, PEN_FP32, {op, DEST_BF16, .passes = ALL_PASSES}, .tolerance = 0x1p-3 * terms * 2});
        check_tile_case(
            (tile_case){PEN_FP16, PEN_FP32, {op, DEST_FP16, .passes = ALL_PASSES}, .tolerance = 0x1p-5 * terms});
        FOR_EACH (in, pen_format, PEN_INT8, PEN_UINT8)
            check_tile_case((tile_case){*in, PEN_INT32, {op, .passes = ALL_PASSES}});
    }
}

static void each_fidelity_pass_adds_bits(void **state) {
    (void)state;
    static const double product_errors[] = {0x1p-1 * 1.25, 0x1p-4, 0x1p-9, 0x1p-18};
    for (uint32_t passes = 1; passes <= ALL_PASSES; passes++) {
        double error = product_errors[passes - 1];
        check_tile_case((tile_case){PEN_BF16, PEN_FP32, {OP_MUL, .passes = passes}, .tolerance = error});
        FOR_EACH (height, uint32_t, 1, 32)
            check_tile_case((tile_case){
                PEN_BF16, PEN_FP32, {OP_MATMUL, .passes = passes}, *height, .tolerance = 8 * error + 0x1p-5});
    }
}

static void tiles_are_spread_transposed_and_cleared(void **state) {
    (void)state;
    FOR_EACH (format, pen_format, PEN_BF16, PEN_FP16, PEN_E4M3, PEN_INT8) {
        for (uint32_t broadcast = PEN_BROADCAST_COLUMN; broadcast <= PEN_BROADCAST_SCALAR; broadcast++)
            check_tile_case((tile_case){*format, *format, {OP_SPREAD, .along = broadcast}});
        check_tile_case((tile_case){*format, *format, {OP_TRANSPOSE}});
    }
    check_tile_case((tile_case){PEN_BFP8, PEN_BF16, {OP_TRANSPOSE, DEST_BF16}});
    check_tile_case((tile_case){PEN_FP32, PEN_FP32, {OP_TRANSPOSE}, .tolerance = 0x1p-9});
    for (tiles_dest dest = DEST_FP32; dest <= DEST_BF16; dest++)
        check_tile_case((tile_case){PEN_BF16, PEN_BF16, {OP_CLEAR, dest}});
}

static void rows_columns_and_tiles_are_reduced(void **state) {
    (void)state;
    for (uint32_t span = EACH_ROW; span <= WHOLE_TILE; span++) {
        FOR_EACH (height, uint32_t, 1, 4, 16, 32) {
            check_tile_case((tile_case){PEN_FP32, PEN_FP32, {OP_SUM, .along = span}, *height, .tolerance = 0x1p-14});
            check_tile_case((tile_case){PEN_FP32, PEN_FP32, {OP_MAX, .along = span}, *height});
        }
        check_tile_case((tile_case){PEN_BF16, PEN_BF16, {OP_MAX, DEST_BF16, span}});
        check_tile_case((tile_case){PEN_FP16, PEN_FP16, {OP_MAX, DEST_FP16, span}});
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_combine_with_every_broadcast), cmocka_unit_test(tiles_combine_in_other_formats),
        cmocka_unit_test(each_fidelity_pass_adds_bits),       cmocka_unit_test(tiles_are_spread_transposed_and_cleared),
        cmocka_unit_test(rows_columns_and_tiles_are_reduced),
    };
    return WITNESS_RUN("tests/device/digests/math.txt", tests);
}
