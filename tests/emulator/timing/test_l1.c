// The cycle model's conflicts in L1.
#include "emulator/timing/l1.h"
#include "tests/support/test.h"

enum { START = 1 << 20, TILE_BYTES = 2048, FLITS = 64, REPEATS = 100 };
enum {
    UNPACK_ALONE = (TILE_BYTES + PEN_T_UNPACK_BYTES - 1) / PEN_T_UNPACK_BYTES,
    PACK_ALONE = TILE_BYTES / PEN_T_PACK_BYTES
};

// Each returns the cycles for REPEATS tiles, back to back from START, on a chip whose clock keeps up.
static uint64_t unpack_tiles(pen_timed_l1 *l1, unsigned unpackers) {
    uint64_t time[2] = {START, START};
    for (unsigned i = 0; i < unpackers * REPEATS; i++)
        time[i % unpackers] += pen_l1_unpack(l1, time[0], time[i % unpackers], TILE_BYTES);
    return PEN_MAX(time[0], time[1]) - START;
}

static uint64_t pack_tiles(pen_timed_l1 *l1) {
    uint64_t time = START;
    for (unsigned i = 0; i < REPEATS; i++)
        time += pen_l1_pack(l1, time, time, TILE_BYTES);
    return time - START;
}

static void a_client_alone_loses_nothing(void **state) {
    (void)state;
    assert_int_equal(unpack_tiles(&(pen_timed_l1){0}, 1), REPEATS * UNPACK_ALONE);
    assert_int_equal(pack_tiles(&(pen_timed_l1){0}), REPEATS * PACK_ALONE);
    assert_int_equal(pen_l1_transfer(&(pen_timed_l1){0}, START, FLITS), 0);
}

static void the_unpackers_share_their_ports(void **state) {
    (void)state;
    uint64_t at_the_shared_rate = 2 * REPEATS * TILE_BYTES / PEN_T_UNPACK_SHARED_BYTES;
    assert_in_range(unpack_tiles(&(pen_timed_l1){0}, 2), at_the_shared_rate * 95 / 100, at_the_shared_rate * 105 / 100);
}

// The packer keeps an eighth of the banks busy, and so does a NoC.
static void clients_meet_as_often_as_banks_are_busy(void **state) {
    (void)state;
    pen_timed_l1 packing = {0}, receiving = {0};
    pack_tiles(&packing);
    assert_int_equal(pen_l1_core_wait(&packing, START), PEN_T_L1_PORT_WAIT);
    assert_int_equal(pen_l1_transfer(&packing, START, FLITS), FLITS / 16);
    assert_int_equal(pen_l1_transfer(&packing, START + PEN_L1_PERIOD * PEN_L1_PERIODS, FLITS), 0);
    assert_in_range(unpack_tiles(&packing, 1), REPEATS * UNPACK_ALONE * 110 / 100, REPEATS * UNPACK_ALONE * 114 / 100);

    for (unsigned i = 0; i < REPEATS; i++)
        assert_int_equal(pen_l1_transfer(&receiving, START + i * FLITS, FLITS), 0);
    assert_in_range(pack_tiles(&receiving), REPEATS * PACK_ALONE * 105 / 100, REPEATS * PACK_ALONE * 107 / 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_client_alone_loses_nothing),
                                       cmocka_unit_test(the_unpackers_share_their_ports),
                                       cmocka_unit_test(clients_meet_as_often_as_banks_are_busy)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
