// Multicasts, the rendezvous, and waits on semaphores.
#include "tests/device/kernels/multicast.h"
#include "tests/support/marks.h"

extern const pen_image pen_image_multicast;

enum { SAMPLES = BLOCK_BYTES / SAMPLE_BYTES, REQUESTS = 4 }; // three bursts and the flag

static const pen_rect GRID = {0, 0, 12, 10};

static void run_phase(multicast_args args, multicast_phase phase, pen_rect cores) {
    args.phase = phase;
    pen_buffer block = {pen_layout_of(PEN_FP32, PEN_TILE), BLOCK_BYTES / pen_tile_bytes(PEN_FP32), 1};
    pen_launch launch = {NULL, cores, {block, block}, &args, sizeof args};
    EXPECT_OK(run_listening(program_of(&pen_image_multicast, launch), &err));
}

static void expect_receivers(multicast_args args, bool any) {
    run_phase(args, PHASE_COUNT, GRID);
    const marks *samples = heard_marks("samples");
    assert_int_equal(samples->count, GRID.columns * GRID.rows);
    for (uint32_t i = 0; i < samples->count; i++) {
        uint32_t column = i % GRID.columns, row = i / GRID.columns;
        bool inside = column - args.to.column < args.to.columns && row - args.to.row < args.to.rows;
        bool left_out = column == args.sender_column && row == args.sender_row && !args.loopback;
        assert_int_equal(samples->values[i], any && inside && !left_out ? SAMPLES : 0);
    }
}

static void check(uint8_t column, uint8_t row, pen_rect to, bool loopback, uint32_t receivers) {
    for (uint32_t noc = 0; noc < PEN_NOC_COUNT; noc++) {
        multicast_args args = {0, noc, column, row, to, BLOCK_BYTES, 0, loopback};
        run_phase(args, PHASE_CLEAR, GRID);
        run_phase(args, PHASE_SEND, GRID);
        EXPECT_MARKS("sent", true);
        EXPECT_MARKS("requests", receivers ? REQUESTS : 0);
        EXPECT_MARKS("acks", REQUESTS * receivers);
        expect_receivers(args, true);
    }
}

static void a_sender_inside_its_rectangle_counts_itself_only_with_loopback(void **state) {
    (void)state;
    check(3, 4, (pen_rect){1, 1, 8, 8}, false, 63);
    check(3, 4, (pen_rect){1, 1, 8, 8}, true, 64);
}

// The seventh and eighth columns of Tensix tiles have the NoC's columns 8 and 9 between them.
static void only_tensix_tiles_receive_across_the_gap(void **state) {
    (void)state;
    check(11, 9, (pen_rect){6, 2, 2, 3}, true, 6);
}

static void one_tile_needs_no_multicast(void **state) {
    (void)state;
    check(5, 5, (pen_rect){5, 5, 1, 1}, false, 0);
    check(5, 5, (pen_rect){2, 7, 1, 1}, false, 1);
}

static void bad_multicasts_send_nothing(void **state) {
    (void)state;
    const multicast_args refused[] = {
        {.to = {1, 1, 2, 2}, .bytes = 0},
        {.to = {1, 1, 2, 2}, .bytes = 64, .target_offset = 4},
        {.to = {1, 1, 2, 2}, .bytes = PEN_L1_BYTES},
        {.to = {1, 1, 2, 2}, .bytes = 64, .target_offset = PEN_L1_BYTES},
        {.to = {1, 1, 0, 2}, .bytes = 64},
        {.to = {1, 9, 2, 2}, .bytes = 64},
        {.to = {250, 0, 10, 1}, .bytes = 64},
    };
    run_phase(refused[0], PHASE_CLEAR, GRID);
    for (size_t i = 0; i < PEN_NOC_COUNT * sizeof refused / sizeof *refused; i++) {
        multicast_args args = refused[i / PEN_NOC_COUNT];
        args.noc = i % PEN_NOC_COUNT;
        run_phase(args, PHASE_SEND, (pen_rect){4, 4, 1, 1});
        EXPECT_MARKS("sent", false);
        EXPECT_MARKS("requests", 0);
        EXPECT_MARKS("acks", 0);
    }
    expect_receivers(refused[0], false);
}

static void a_group_meets_for_each_block(void **state) {
    (void)state;
    for (uint32_t noc = 0; noc < PEN_NOC_COUNT; noc++) {
        run_phase((multicast_args){.noc = noc}, PHASE_RENDEZVOUS, (pen_rect){6, 1, 2, 2});
        EXPECT_MARKS("samples", 3 * SAMPLES, 3 * SAMPLES, 3 * SAMPLES, 3 * SAMPLES);
        EXPECT_MARKS("requests", 3 * REQUESTS);
        run_phase((multicast_args){.noc = noc}, PHASE_RENDEZVOUS, (pen_rect){6, 1, 1, 1});
        EXPECT_MARKS("samples", 3 * SAMPLES);
        EXPECT_MARKS("requests", 0);
    }
}

static void waits_end_or_give_up(void **state) {
    (void)state;
    run_phase((multicast_args){0}, PHASE_WAITS, (pen_rect){1, 1, 1, 1});
    EXPECT_MARKS("waits", true, true);
    EXPECT_MARKS("equal", false, true, false);
    EXPECT_MARKS("at least", true, true, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sender_inside_its_rectangle_counts_itself_only_with_loopback),
        cmocka_unit_test(only_tensix_tiles_receive_across_the_gap),
        cmocka_unit_test(one_tile_needs_no_multicast),
        cmocka_unit_test(bad_multicasts_send_nothing),
        cmocka_unit_test(a_group_meets_for_each_block),
        cmocka_unit_test(waits_end_or_give_up),
    };
    return WITNESS_RUN("tests/device/digests/multicast.txt", tests);
}
