// The NoC requests that the ISA pages define and ttsim refuses, and those that are faults.
#include "rig.h"

enum { ACKED = PEN_NOC_CMD_RESP_MARKED, WRITE = PEN_NOC_CMD_WRITE | ACKED, ATOMIC = PEN_NOC_CMD_ATOMIC | ACKED };

static uint32_t counter(pen_emu *emu, unsigned noc, unsigned index) {
    return peek(emu, FIRST, PEN_NIU_COUNTER(noc, index));
}

static void atomics_follow_the_isa_page(void **state) {
    (void)state;
    const uint32_t before[4] = {5, 0x000001FF, 0xFFFFFFF0, 0x80FF1001};
    const struct {
        uint32_t code, data, after[4];
    } cases[] = {
        {0x1000 | 7 << 2 | 1, 2, {5, 0x101, 0xFFFFFFF0, 0x80FF1001}},                   // an 8-bit increment of word 1
        {0x4000 | 9 << 6 | 5 << 2, 0, {9, 0x1FF, 0xFFFFFFF0, 0x80FF1001}},              // 5 becomes 9
        {0x4000 | 9 << 6 | 4 << 2, 0, {5, 0x1FF, 0xFFFFFFF0, 0x80FF1001}},              // but it is not 4
        {0x3000 | 0x86 << 2, 0xAAAABBBB, {0xAAAA0005, 0xBBBB, 0xFFFFFFF0, 0xAAAA1001}}, // halves 1, 2 and 7
        {0x6004 | 3, 8, {5, 0x1FF, 0xFFFFFFF0, 8}},
        {0x7000 | 2 << 2, 8, {5, 0x1FF, 8, 0x80FF1001}},
        {0xA300 | 1, 8, {5, 8, 0xFFFFFFF0, 0x80FF1001}},
        {0xA900, 6, {3, 0x1FF, 0xFFFFFFF0, 0x80FF1001}},     // amoxor
        {0xAC00 | 2, 6, {5, 0x1FF, 0xFFFFFFF0, 0x80FF1001}}, // amomin
        {0xAE00 | 2, 6, {5, 0x1FF, 6, 0x80FF1001}},          // amominu
        {0x9004, 0x20, {0x25, 0x21F, 0x10, 0x80FF1021}},
        {0x9007, 0x00020020, {0x00020025, 0x000201FF, 0xFFFFFFFF, 0x80FF1021}},
        {0x900F, 0x00020020, {0x00020025, 0x0002011F, 0xFF01FF10, 0x80011021}},
    };
    pen_emu *emu = open_chip("p150", 1);
    for (size_t i = 0; i < PEN_COUNT(cases); i++) {
        EXPECT_OK(try_write(emu, FAR, DATA, before, sizeof before, &err));
        request r = {i % 2, ATOMIC, FAR, FIRST, DATA + 4, RESULT, cases[i].code, cases[i].data};
        EXPECT_OK(try_request(emu, FIRST, r, &err));
        uint32_t after[4];
        EXPECT_OK(try_read(emu, FAR, DATA, after, sizeof after, &err));
        assert_memory_equal(after, cases[i].after, sizeof after);
        assert_int_equal(peek(emu, FIRST, RESULT), before[1]);
    }
    pen_emu_close(emu);
}

static void a_byte_enable_write_changes_only_its_bytes(void **state) {
    (void)state;
    const uint64_t mask = 0x80F0000100FFF70E;
    pen_emu *emu = open_chip("p150", 1);
    uint8_t source[PEN_NOC_FLIT_BYTES], found[PEN_NOC_FLIT_BYTES];
    for (unsigned i = 0; i < sizeof source; i++)
        source[i] = (uint8_t)(i + 1);
    EXPECT_OK(try_write(emu, FIRST, DATA, source, sizeof source, &err));
    EXPECT_OK(try_request(emu, FIRST,
                          (request){0, WRITE | PEN_NOC_CMD_BYTE_ENABLE, FIRST, FAR, DATA + 3, DATA + 16, mask}, &err));
    EXPECT_OK(try_read(emu, FAR, DATA + 16, found, sizeof found, &err));
    for (unsigned i = 0; i < sizeof source; i++)
        assert_int_equal(found[i], mask >> i & 1 ? source[i] : 0);
    assert_int_equal(counter(emu, 0, PEN_NIU_MST_WR_ACK_RECEIVED), 1);
    pen_emu_close(emu);
}

static void a_long_transfer_counts_as_several_packets(void **state) {
    (void)state;
    enum { BYTES = 2 * PEN_NOC_BURST_BYTES + 100 };
    static uint8_t source[BYTES], found[BYTES];
    uint64_t seed = 1;
    for (size_t i = 0; i < BYTES; i++)
        source[i] = (uint8_t)test_random(&seed);
    pen_emu *emu = open_chip("p100", 1);
    EXPECT_OK(try_write(emu, BANK, 0x40, source, BYTES, &err));
    EXPECT_OK(try_request(emu, FIRST, (request){1, PEN_NOC_CMD_READ, BANK, FIRST, 0x40, DATA, BYTES}, &err));
    EXPECT_OK(try_read(emu, FIRST, DATA, found, BYTES, &err));
    assert_memory_equal(found, source, BYTES);
    assert_int_equal(counter(emu, 1, PEN_NIU_MST_RD_RESP_RECEIVED), 3);
    assert_int_equal(counter(emu, 1, PEN_NIU_MST_RD_DATA_WORD_RECEIVED), pen_ceil_div(BYTES, PEN_NOC_FLIT_BYTES));
    pen_emu_close(emu);
}

// From (14,11) to (1,2) the short way is round both edges, past two harvested columns and two rows of other tiles.
static void multicasts_wrap_round_and_pass_over_other_tiles(void **state) {
    (void)state;
    for (unsigned noc = 0; noc < PEN_NOC_COUNT; noc++) {
        pen_emu *emu = open_chip("columns=0x3ff5", 1);
        uint32_t corners = noc ? PEN_NOC_RECTANGLE(FIRST, FAR) : PEN_NOC_RECTANGLE(FAR, FIRST);
        request r = {noc, ATOMIC | PEN_NOC_CMD_MULTICAST, corners, FIRST, DATA, RESULT, PEN_NOC_ATOMIC_ADD32, 3};
        EXPECT_OK(try_request(emu, FIRST, r, &err));
        for (unsigned i = 0; i < TILES; i++) {
            uint32_t tile = nth_tile(i);
            bool reached = tile == FAR || tile == PEN_NOC_XY(1, 11) || tile == PEN_NOC_XY(14, 2);
            if (PEN_NOC_X(tile) <= 14)
                assert_int_equal(peek(emu, tile, DATA), reached ? 3 : 0);
        }
        assert_int_equal(counter(emu, noc, PEN_NIU_MST_ATOMIC_RESP_RECEIVED), 3);
        assert_int_equal(counter(emu, noc, PEN_NIU_MST_REQS_OUTSTANDING), (uint8_t)(1 - 3));
        pen_emu_close(emu);
    }
}

static void wrong_requests_are_findings(void **state) {
    (void)state;
    const struct {
        request r;
        const char *kind, *words;
    } cases[] = {
        {{0, WRITE, FIRST, PEN_NOC_XY(15, 2), DATA, DATA, 16}, "bad_address", "a harvested tile is at (15,2)"},
        {{0, 0, PEN_NOC_XY(18, 21), FIRST, 0, DATA, 16}, "bad_address", "a harvested tile is at (18,21)"},
        {{1, WRITE, FIRST, PEN_NOC_XY(40, 3), DATA, DATA, 16}, "bad_address", "no tile at (40,3)"},
        {{0, WRITE, FIRST, FAR, DATA, PEN_L1_BYTES - 16, 32}, "bad_address", "overrun L1"},
        {{0, 0, BANK, FIRST, PEN_BANK_USABLE_BYTES, DATA, 16}, "bad_address", "DRAM"},
        {{0, 0, PCIE, FIRST, 0x1000, DATA, 16}, "bad_address", "the host has not shared"},
        {{0, 0, BANK, FIRST, 16, DATA, 16}, "misaligned", "modulo 64"},
        {{0, WRITE, FIRST, BANK, DATA, 4, 16}, "misaligned", "modulo 16"},
        {{0, WRITE, FIRST, FAR, DATA, DATA, 0}, "undefined", "bytes"},
        {{0, WRITE | PEN_NOC_CMD_INLINE, FAR, FIRST, DATA}, "undefined", "inline"},
        {{0, ATOMIC, BANK, FIRST, 0, RESULT, PEN_NOC_ATOMIC_ADD32}, "undefined", "not Tensix"},
        {{0, ATOMIC, FAR, FIRST, DATA, RESULT, 0x9000}, "unsupported", "atomic operation 0x9000"},
        {{0, 0, FAR, SECOND, DATA, DATA, 16}, "unsupported", "not to its sender"},
    };
    pen_emu *emu = open_chip("p100", 1);
    for (size_t i = 0; i < PEN_COUNT(cases); i++) {
        pen_error err;
        assert_int_equal(try_request(emu, FIRST, cases[i].r, &err), PEN_ERR_DEVICE);
        if (strncmp(err.message, cases[i].kind, strlen(cases[i].kind)) != 0 || !strstr(err.message, cases[i].words))
            fail_msg("case %zu: %s", i, err.message);
    }
    pen_emu_close(emu);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(atomics_follow_the_isa_page),
        cmocka_unit_test(a_byte_enable_write_changes_only_its_bytes),
        cmocka_unit_test(a_long_transfer_counts_as_several_packets),
        cmocka_unit_test(multicasts_wrap_round_and_pass_over_other_tiles),
        cmocka_unit_test(wrong_requests_are_findings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
