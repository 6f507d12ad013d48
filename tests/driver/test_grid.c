// hw/grid.h and hw/pcie.h against values worked out from the ISA pages, and their round trips.
#include "base/arith.h"
#include "hw/grid.h"
#include "hw/pcie.h"
#include "tests/support/test.h"

static const pen_harvest whole = {PEN_GRID_ALL_COLUMNS, PEN_GRID_ALL_BANKS, 0};

static void expect_lands(pen_harvest harvest, unsigned noc, pen_grid_xy translated, pen_grid_xy expected) {
    pen_grid_xy found = {0};
    assert_true(pen_grid_to_noc0(harvest, noc, translated, &found));
    assert_int_equal(found.x, expected.x);
    assert_int_equal(found.y, expected.y);
}

static void the_floor_plan_has_the_documented_tiles(void **state) {
    (void)state;
    unsigned counts[PEN_GRID_SECURITY + 1] = {0};
    for (unsigned i = 0; i < PEN_GRID_WIDTH * PEN_GRID_HEIGHT; i++)
        counts[pen_grid_kind_at((pen_grid_xy){i % PEN_GRID_WIDTH, i / PEN_GRID_WIDTH})]++;
    const unsigned expected[] = {
        [PEN_GRID_ROUTER] = 18, [PEN_GRID_TENSIX] = 140,  [PEN_GRID_DRAM] = 24, [PEN_GRID_PCIE] = 2,
        [PEN_GRID_ARC] = 1,     [PEN_GRID_ETHERNET] = 14, [PEN_GRID_L2CPU] = 4, [PEN_GRID_SECURITY] = 1};
    assert_memory_equal(counts, expected, sizeof counts);
}

static void harvested_columns_go_last(void **state) {
    (void)state;
    // Bits 3 and 4 are the columns at X = 15 and X = 3; the lower bit takes the far end.
    pen_harvest harvest = {PEN_GRID_ALL_COLUMNS & ~0x18, PEN_GRID_ALL_BANKS, 0};
    const uint8_t noc0_x[] = {0, 1, 2, 4, 5, 6, 7, 10, 8, 9, 11, 12, 13, 14, 16, 3, 15};
    for (unsigned x = 0; x < PEN_GRID_WIDTH; x++)
        for (unsigned noc = 0; noc < 2; noc++)
            expect_lands(harvest, noc, (pen_grid_xy){x, 5}, (pen_grid_xy){noc0_x[x], 5});
}

static void a_harvested_bank_goes_last(void **state) {
    (void)state;
    const struct {
        uint8_t banks, order[PEN_GRID_BANKS];
    } cases[] = {{0xff, {0, 1, 2, 3, 4, 5, 6, 7}}, {0xfb, {4, 5, 7, 6, 0, 1, 3, 2}}, {0xef, {1, 2, 3, 0, 5, 6, 7, 4}}};
    for (size_t i = 0; i < PEN_COUNT(cases); i++)
        for (unsigned place = 0; place < PEN_GRID_BANKS * PEN_GRID_ENDPOINTS; place++)
            expect_lands((pen_harvest){PEN_GRID_ALL_COLUMNS, cases[i].banks, 0}, 0,
                         (pen_grid_xy){17 + place / 12, 12 + place % 12},
                         pen_grid_endpoint_noc0(cases[i].order[place / 3], place % 3));
    expect_lands(whole, 0, (pen_grid_xy){17, 14}, (pen_grid_xy){0, 11});
    expect_lands(whole, 1, (pen_grid_xy){18, 18}, (pen_grid_xy){9, 9});
}

static void the_top_rows_keep_each_nocs_own_x(void **state) {
    (void)state;
    expect_lands(whole, 0, (pen_grid_xy){2, 0}, (pen_grid_xy){2, 0});
    expect_lands(whole, 1, (pen_grid_xy){14, 0}, (pen_grid_xy){2, 0});
    expect_lands(whole, 1, (pen_grid_xy){8, 0}, (pen_grid_xy){8, 0});
    expect_lands(whole, 1, (pen_grid_xy){19, 24}, (pen_grid_xy){2, 0});
    expect_lands((pen_harvest){.pcie = 1}, 0, (pen_grid_xy){19, 24}, (pen_grid_xy){11, 0});
    const pen_grid_xy nowhere[] = {{17, 0}, {20, 2}, {1, 25}, {63, 63}};
    for (size_t i = 0; i < 2 * PEN_COUNT(nowhere); i++)
        assert_false(pen_grid_to_noc0(whole, i % 2, nowhere[i / 2], &(pen_grid_xy){0}));
}

static void translation_round_trips_under_any_masks(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (unsigned banks = 0; banks <= PEN_GRID_ALL_BANKS; banks++) {
        pen_harvest harvest = {test_random(&seed) & PEN_GRID_ALL_COLUMNS, banks, banks % 2};
        unsigned columns = __builtin_popcount(harvest.columns);
        for (unsigned i = 0; i < PEN_GRID_WIDTH * PEN_GRID_HEIGHT; i++) {
            pen_grid_xy at = {i % PEN_GRID_WIDTH, i / PEN_GRID_WIDTH}, name = pen_grid_to_translated(harvest, at);
            expect_lands(harvest, 0, name, at);
            if (pen_grid_kind_at(at) == PEN_GRID_TENSIX)
                assert_int_equal(pen_grid_works(harvest, at), pen_grid_x_column(name.x) < columns);
        }
    }
}

static void window_fields_are_at_the_documented_bits(void **state) {
    (void)state;
    const struct {
        pen_window_config config;
        unsigned small_bit, large_bit;
    } cases[] = {
        {{.address = 1ull << 32}, 11, 0},
        {{.address = 1ull << 63}, 42, 31},
        {{.x = 1}, 43, 32},
        {{.y = 1}, 49, 38},
        {{.x_start = 1}, 55, 44},
        {{.y_start = 32}, 66, 55},
        {{.noc = 1}, 67, 56},
        {{.multicast = 1}, 69, 58},
        {{.ordering = 1}, 70, 59},
        {{.linked = 1}, 72, 61},
        {{.static_vc = 1}, 73, 62},
        {{.vc_buddy = 1}, 75, 64},
        {{.vc_class = 2}, 77, 66},
    };
    for (size_t i = 0; i < 2 * PEN_COUNT(cases); i++) {
        unsigned window = i % 2 ? PEN_SMALL_WINDOWS : 0, bit = i % 2 ? cases[i / 2].large_bit : cases[i / 2].small_bit;
        uint32_t expected[PEN_WINDOW_WORDS] = {0}, words[PEN_WINDOW_WORDS];
        expected[bit / 32] = 1u << bit % 32;
        pen_window_encode(window, &cases[i / 2].config, words);
        assert_memory_equal(words, expected, sizeof words);
        pen_window_config decoded = pen_window_decode(window, expected);
        pen_window_encode(window, &decoded, words);
        assert_memory_equal(words, expected, sizeof words);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_floor_plan_has_the_documented_tiles),
        cmocka_unit_test(harvested_columns_go_last),
        cmocka_unit_test(a_harvested_bank_goes_last),
        cmocka_unit_test(the_top_rows_keep_each_nocs_own_x),
        cmocka_unit_test(translation_round_trips_under_any_masks),
        cmocka_unit_test(window_fields_are_at_the_documented_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
