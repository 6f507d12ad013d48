// Prints, fails or hangs. The tests find the lines that reports must name by the comments at their ends.
#include "tests/runtime/kernels/trouble.h"
#include "device/lib/kernel.h"

enum { IN, OUT };

PEN_FUNCTION void print(float number) {
    pen_printf("%d %u %#x %5s|%-4c|%hhd %%\n", -7, 4000000000u, 255, "ab", 'z', (signed char)-3);
    pen_printf("%lld %d %llx %.2f %g %*d", -5000000000LL, 1, 0x123456789ABULL, number, 1e100, 4, 2);
    pen_printf("two\nlines %p", (void *)0x1234);
    pen_printf("%s", (const char *)PEN_LOCAL_BASE);
    pen_tile tile = pen_cb_page(IN);
    for (uint32_t i = 0; i < 66; i++)
        PEN_WORD(tile.address + 4 * i) = i;
    pen_dump("page", tile.address + 1, 260);
}

enum { TAG = 1 };

PEN_FUNCTION void spoil_tag(void) {
    PEN_INITIATOR(PEN_FOR_MULTICASTS, PACKET_TAG) = PEN_NOC_TAG_ID(TAG);
    pen_multicast_word(pen_cores(), pen_semaphore(0), 1, PEN_TO_OTHERS);
    pen_wait_writes();
    pen_refuse("spoilt");
}

PEN_READER void trouble_read(const trouble_args *args) {
    pen_wait_tagged_reads(TAG);
    if (args->kind == TROUBLE_TAG_SPOILT && pen_core_index() == 0)
        spoil_tag();
    if (args->kind == TROUBLE_PRINT)
        print(args->number);
    for (uint32_t i = 0; args->kind == TROUBLE_FLOOD && i < FLOOD_MARKS; i++)
        pen_mark("flood", i);
    if (args->kind == TROUBLE_FAIL_ALONE && pen_core_index() == 1)
        pen_kernel_fail("told to fail with", 12); // failure
    if (args->kind == TROUBLE_FAULT)
        PEN_WORD(PEN_L1_BYTES + 64) = 1; // fault
    if (args->kind == TROUBLE_SEMAPHORE || args->kind == TROUBLE_FAIL_ALONE)
        pen_wait_at_least(pen_semaphore(5), 1); // semaphore
    while (args->kind == TROUBLE_BUSY && !pen_stop_requested())
        pen_poll_equal(pen_semaphore(0), 1, UINT32_MAX);
    if (args->kind == TROUBLE_NO_PAGE)
        return;
    do {
        pen_tile tile = pen_cb_reserve(IN); // room
        pen_zero_tiles(tile, 1);
        PEN_WORD(tile.address) = TROUBLE_WORD;
        pen_cb_push(IN);
    } while (args->kind == TROUBLE_NO_ROOM && !pen_stop_requested());
}

PEN_COMPUTE void trouble_compute(const trouble_args *args) {
    pen_compute_init((pen_compute_options){0});
    if (args->kind == TROUBLE_MUTEX && PEN_IS_PACK)
        pen_tensix_wait(PEN_SEM_FIRST_FREE, PEN_WHILE_ZERO); // Tensix semaphore
    if (args->kind == TROUBLE_MUTEX && PEN_IS_MATH) // the unpack thread gets the mutex, whichever core is faster
        pen_tensix_wait(PEN_SEM_FIRST_FREE + 1, PEN_WHILE_ZERO);
    pen_mutex_lock(0);
    if (args->kind == TROUBLE_MUTEX && PEN_IS_UNPACK)
        pen_tensix_post(PEN_SEM_FIRST_FREE + 1, PEN_WAIT_THCON);
    if (args->kind != TROUBLE_MUTEX)
        pen_mutex_unlock(0);
    pen_tile tile = pen_cb_wait(IN); // page
    if (args->kind == TROUBLE_ASSERT)
        PEN_ASSERT(pen_core_index() < 3); // assertion
    for (uint32_t i = 0; args->kind == TROUBLE_DEST_KEPT && i < 4; i++) {
        pen_dst_acquire(); // Dest
        pen_dst_commit();
    }
    for (uint32_t i = 0; args->kind == TROUBLE_SOURCE_KEPT && PEN_IS_UNPACK && i < 4; i++)
        pen_unpack_zeros(PEN_UNPACKER_B, true); // full
    pen_dst dst = pen_dst_acquire();
    pen_add_tiles(dst, tile, tile, 0);
    pen_cb_pop(IN);
    pen_pack_page(OUT, dst, 1);
    if (args->kind == TROUBLE_SOURCE_EMPTY && PEN_IS_MATH)
        PEN_PUSH(MVMUL); // empty
}

PEN_WRITER void trouble_write(const trouble_args *args) {
    if (args->kind == TROUBLE_MAILBOX)
        pen_mailbox_receive(PEN_TRISC1); // mailbox
    pen_tile tile = pen_cb_wait(OUT);
    if (args->kind != TROUBLE_PRINT) // the host could hear it among the reader's lines
        pen_mark("doubled", PEN_WORD(tile.address));
    pen_cb_pop(OUT);
}
