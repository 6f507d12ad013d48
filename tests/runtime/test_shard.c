#include "base/arith.h"
#include "hw/grid.h"
#include "penrose/shard.h"
#include "tests/support/test.h"

enum { MAX_PIECES = PEN_MAX_BANKS * PEN_MAX_COLUMNS * PEN_MAX_ROWS, MIB = 1 << 20 };

static pen_shard_piece pieces[MAX_PIECES];

// With `seed`, each bank's endpoints go to the NoCs at random. Without, NoC 0's all lie on different rows.
static pen_chip_info chip_with(uint8_t banks, uint64_t *seed) {
    const pen_harvest harvest = {PEN_GRID_ALL_COLUMNS, banks, 0};
    pen_chip_info chip = {.columns = PEN_MAX_COLUMNS,
                          .rows = PEN_MAX_ROWS,
                          .banks = (uint32_t)__builtin_popcount(banks),
                          .bank_bytes = PEN_BANK_USABLE_BYTES,
                          .enabled_columns = harvest.columns,
                          .enabled_banks = banks};
    for (unsigned bank = 0; bank < chip.banks; bank++) {
        unsigned physical = pen_grid_physical_bank(harvest, bank);
        for (unsigned e = 0; e < PEN_BANK_ENDPOINTS; e++) {
            pen_grid_xy at = pen_grid_to_translated(harvest, pen_grid_endpoint_noc0(physical, e));
            chip.bank_endpoints[bank][e] = (pen_xy){at.x, at.y};
        }
        uint8_t *for_noc = chip.bank_endpoint_for_noc[bank];
        for_noc[0] = seed ? test_random(seed) % 3 : physical / PEN_GRID_BANKS_PER_SIDE * 2;
        for_noc[1] = seed ? (for_noc[0] + 1 + test_random(seed) % 2) % 3 : 1;
    }
    return chip;
}

static pen_shard_quality plan(const pen_chip_info *chip, const pen_shard_request *request) {
    pen_shard_quality quality;
    EXPECT_OK(pen_plan_shards(chip, request, pieces, MAX_PIECES, &quality, &err));
    return quality;
}

static void expect_level(const uint32_t *counts, uint32_t banks) {
    for (uint32_t a = 0; a < banks; a++)
        for (uint32_t b = 0; b < banks; b++)
            assert_true(counts[a] <= counts[b] + 1);
}

static void check_banks(const pen_chip_info *chip, const pen_shard_request *r) {
    uint32_t of_core[PEN_MAX_COLUMNS * PEN_MAX_ROWS] = {0}, total[PEN_MAX_BANKS] = {0};
    for (uint32_t operand = 0; operand < r->operand_count; operand++) {
        uint32_t own[PEN_MAX_BANKS] = {0};
        for (uint32_t core = 0; core < r->cores; core++) {
            uint32_t bank = pieces[operand * r->cores + core].bank;
            assert_in_range(bank, 0, chip->banks - 1);
            assert_false(of_core[core] >> bank & 1);
            of_core[core] |= 1u << bank;
            own[bank]++;
            total[bank]++;
        }
        expect_level(own, chip->banks);
    }
    expect_level(total, chip->banks);
}

static void check_addresses(const pen_shard_request *r) {
    for (uint32_t i = 0; i < r->operand_count * r->cores; i++) {
        const pen_shard_operand *operand = &r->operands[i / r->cores];
        const uint64_t address = pieces[i].address, bytes = operand->bytes_per_core;
        assert_int_equal(address % PEN_SHARD_ALIGNMENT, 0);
        assert_in_range(address, r->start, r->end - bytes);
        assert_int_equal(pieces[i].source_offset, operand->partitioned ? i % r->cores * bytes : 0);
        if (operand->has_base && i % r->cores == 0)
            assert_int_equal(address, operand->base);
        for (uint32_t j = 0; j < i; j++)
            if (pieces[j].bank == pieces[i].bank && pieces[j].address < address + bytes &&
                address < pieces[j].address + r->operands[j / r->cores].bytes_per_core)
                fail_msg("pieces %u and %u overlap", j, i);
    }
}

// Checks each piece's endpoint, in NoC 0 coordinates, and counts the quality again from them.
static pen_shard_quality recount(const pen_chip_info *chip, const pen_shard_request *r) {
    const pen_harvest harvest = {PEN_GRID_ALL_COLUMNS, (uint8_t)chip->enabled_banks, 0};
    uint32_t on_bank[PEN_MAX_BANKS] = {0}, on_row[2][PEN_GRID_HEIGHT][2] = {0}; // by NoC, row and side
    for (uint32_t i = 0; i < r->operand_count * r->cores; i++) {
        uint32_t noc = r->operands[i / r->cores].noc, bank = pieces[i].bank;
        pen_grid_xy at =
            pen_grid_endpoint_noc0(pen_grid_physical_bank(harvest, bank), chip->bank_endpoint_for_noc[bank][noc]);
        assert_true(pieces[i].endpoint.x == at.x && pieces[i].endpoint.y == at.y);
        on_row[noc][at.y][at.x == PEN_GRID_EAST_DRAM_X]++;
        on_bank[bank]++;
    }
    pen_shard_quality q = {.fewest_streams_on_a_bank = on_bank[0]};
    for (uint32_t i = 0; i < 2 * PEN_GRID_HEIGHT; i++) {
        uint32_t west = on_row[i % 2][i / 2][0], east = on_row[i % 2][i / 2][1];
        q.endpoints_used += (west > 0) + (east > 0);
        q.endpoints_sharing_a_row += west && east ? 2 : 0;
        q.streams_sharing_a_row += west + east > 1 ? west + east : 0;
    }
    for (uint32_t bank = 0; bank < chip->banks; bank++) {
        q.most_streams_on_a_bank = PEN_MAX(q.most_streams_on_a_bank, on_bank[bank]);
        q.fewest_streams_on_a_bank = PEN_MIN(q.fewest_streams_on_a_bank, on_bank[bank]);
    }
    return q;
}

// Fixed bases lie 256 MiB apart, and an operand takes at most 144 MiB of a bank, so all of these fit.
static void random_operands(pen_shard_operand *operands, uint32_t count, uint64_t *seed) {
    for (uint32_t i = 0; i < count; i++)
        operands[i] = (pen_shard_operand){
            .bytes_per_core = 1 + test_random(seed) % (test_random(seed) % 2 ? 200 : 7 * MIB),
            .partitioned = test_random(seed) % 2,
            .has_base = test_random(seed) % 3 == 0,
            .base = (uint64_t)(count - 1 - i) * 256 * MIB + MIB + test_random(seed) % 1000 * PEN_SHARD_ALIGNMENT,
            .noc = test_random(seed) % 3 == 0,
        };
}

static void plans_are_sound_for_every_group_and_bank_mask(void **state) {
    (void)state;
    static pen_shard_piece first[MAX_PIECES];
    uint64_t seed = 1;
    for (unsigned missing = 0; missing <= PEN_MAX_BANKS; missing++) {
        for (uint32_t cores = 1; cores <= PEN_MAX_COLUMNS * PEN_MAX_ROWS; cores++) {
            const pen_chip_info chip = chip_with((uint8_t) ~(1u << missing), &seed);
            for (uint32_t count = 1; count <= chip.banks; count++) {
                pen_shard_operand operands[PEN_MAX_BANKS];
                random_operands(operands, count, &seed);
                pen_shard_request r = {cores,          operands, count, PEN_COORDS_NOC0, test_random(&seed) % MIB,
                                       chip.bank_bytes};
                EXPECT_OK(pen_plan_shards(&chip, &r, first, (size_t)count * cores, NULL, &err));
                pen_shard_quality quality = plan(&chip, &r), counted = recount(&chip, &r);
                assert_memory_equal(&quality, &counted, sizeof quality);
                check_banks(&chip, &r);
                check_addresses(&r);
                for (uint32_t i = 0; i < count * cores; i++)
                    assert_true(first[i].bank == pieces[i].bank && first[i].address == pieces[i].address);
            }
        }
    }
}

// As many streams as the NoC 0 endpoints have different rows.
static void streams_keep_to_rows_of_their_own_while_there_are_any(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        const pen_chip_info chip = chip_with(PEN_GRID_ALL_BANKS, &seed);
        uint32_t rows = 0;
        for (unsigned bank = 0; bank < chip.banks; bank++)
            rows |= 1u << pen_grid_endpoint_noc0(bank, chip.bank_endpoint_for_noc[bank][0]).y;
        pen_shard_request r = {(uint32_t)__builtin_popcount(rows), &(pen_shard_operand){.bytes_per_core = 1},
                               .operand_count = 1};
        assert_int_equal(plan(&chip, &r).streams_sharing_a_row, 0);
    }
}

static void a_small_plan_in_every_coordinate_system(void **state) {
    (void)state;
    const pen_chip_info chip = chip_with(PEN_GRID_ALL_BANKS, NULL);
    const pen_shard_operand operands[] = {{.bytes_per_core = 544, .partitioned = true},
                                          {.bytes_per_core = 32, .has_base = true, .base = 0x400}};
    const pen_xy endpoints[] = {[PEN_COORDS_LOGICAL] = {3, 0},
                                [PEN_COORDS_NOC0] = {0, 5},
                                [PEN_COORDS_NOC1] = {16, 6},
                                [PEN_COORDS_TRANSLATED] = {17, 21}};
    for (pen_coords coords = 0; coords < PEN_COUNT(endpoints); coords++) {
        pen_shard_quality quality = plan(&chip, &(pen_shard_request){12, operands, 2, .coords = coords});
        assert_memory_equal(&quality, (&(pen_shard_quality){8, 24, 0, 3, 3}), sizeof quality);
        assert_int_equal(pieces[11].bank, 3);
        assert_memory_equal(&pieces[11].endpoint, &endpoints[coords], sizeof(pen_xy));
        assert_int_equal(pieces[11].address, 0x480 + 576); // 1,152 bytes do not fit below the fixed operand
        assert_int_equal(pieces[11].source_offset, 11 * 544);
    }
}

static void offsets_pass_four_gibibytes(void **state) {
    (void)state;
    const pen_chip_info chip = chip_with(PEN_GRID_ALL_BANKS, NULL);
    const pen_shard_operand half_a_bank = {.bytes_per_core = chip.bank_bytes / 2, .partitioned = true};
    plan(&chip, &(pen_shard_request){16, &half_a_bank, .operand_count = 1});
    assert_int_equal(pieces[15].source_offset, 15 * (chip.bank_bytes / 2));
    assert_int_equal(pieces[15].address, chip.bank_bytes / 2);
}

static void expect_refusal(const pen_chip_info *chip, pen_shard_request request, pen_status status, const char *words) {
    static pen_shard_piece before[MAX_PIECES];
    memset(pieces, 0xa5, sizeof pieces);
    memcpy(before, pieces, sizeof pieces);
    EXPECT_ERROR(pen_plan_shards(chip, &request, pieces, 100, NULL, &err), status, words);
    assert_memory_equal(pieces, before, sizeof pieces);
}

static void bad_operands_are_refused(void **state) {
    (void)state;
    const pen_chip_info chip = chip_with(PEN_GRID_ALL_BANKS, NULL);
    const struct {
        pen_shard_operand operand;
        pen_status status;
        const char *words;
    } cases[] = {
        {{.bytes_per_core = 0}, PEN_ERR_ARGUMENT, "operand 1 is empty"},
        {{.bytes_per_core = UINT64_MAX}, PEN_ERR_RANGE, "but a bank holds"},
        {{.bytes_per_core = (1ull << 32) + 64}, PEN_ERR_RANGE, "but a bank holds"},
        {{.bytes_per_core = PEN_BANK_USABLE_BYTES / 2}, PEN_ERR_MEMORY, "no gap"},
        {{64, .has_base = true, .base = 0x1040}, PEN_ERR_ARGUMENT, "overlaps operand 0 at 0x1000 to 0x1080"},
        {{64, .has_base = true, .base = 0xfc0}, PEN_ERR_ARGUMENT, "overlaps operand 0"},
        {{64, .has_base = true, .base = 0x2010}, PEN_ERR_ARGUMENT, "not a multiple of 64"},
        {{64, .has_base = true, .base = PEN_BANK_USABLE_BYTES - 64}, PEN_ERR_RANGE, "not within"},
        {{64, .has_base = true, .base = UINT64_MAX - 63}, PEN_ERR_RANGE, "not within"},
        {{64, .noc = 2}, PEN_ERR_ARGUMENT, "NoC 2"},
    };
    for (size_t i = 0; i < PEN_COUNT(cases); i++) {
        pen_shard_operand operands[] = {{64, .has_base = true, .base = 0x1000}, cases[i].operand};
        expect_refusal(&chip, (pen_shard_request){12, operands, .operand_count = 2}, cases[i].status, cases[i].words);
    }
}

static void bad_requests_are_refused(void **state) {
    (void)state;
    pen_chip_info chip = chip_with(0x7f, NULL);
    const pen_shard_operand ops[8] = {{.bytes_per_core = 64}};
    expect_refusal(&chip, (pen_shard_request){0, ops, .operand_count = 1}, PEN_ERR_ARGUMENT, "1 to 140 cores");
    expect_refusal(&chip, (pen_shard_request){141, ops, .operand_count = 1}, PEN_ERR_ARGUMENT, "not 141");
    expect_refusal(&chip, (pen_shard_request){101, ops, .operand_count = 1}, PEN_ERR_RANGE, "more than 100 pieces");
    expect_refusal(&chip, (pen_shard_request){1, ops, .operand_count = 0}, PEN_ERR_ARGUMENT, "no operands");
    expect_refusal(&chip, (pen_shard_request){1, ops, .operand_count = 8}, PEN_ERR_RANGE, "the chip has 7");
    expect_refusal(&chip, (pen_shard_request){1, ops, 1, .end = 1ull << 32}, PEN_ERR_RANGE, "not within a bank");
    expect_refusal(&chip, (pen_shard_request){1, ops, 1, .start = 1, .end = 127}, PEN_ERR_MEMORY, "no gap");
    chip.bank_endpoints[2][0] = chip.bank_endpoints[3][0];
    expect_refusal(&chip, (pen_shard_request){1, ops, .operand_count = 1}, PEN_ERR_ARGUMENT, "bank 2 no endpoint");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plans_are_sound_for_every_group_and_bank_mask),
        cmocka_unit_test(streams_keep_to_rows_of_their_own_while_there_are_any),
        cmocka_unit_test(a_small_plan_in_every_coordinate_system),
        cmocka_unit_test(offsets_pass_four_gibibytes),
        cmocka_unit_test(bad_operands_are_refused),
        cmocka_unit_test(bad_requests_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
