// Long streams of DRAM requests with only a few under way, as an op's reader and writer make them.
#include "device/lib/kernel.h"
#include "probes.h"

// Waits until at most `left` requests are under way.
PEN_INLINE void drain(bool reads, uint32_t left) {
    uint32_t sent = reads ? PEN_SELF->reads : PEN_SELF->acks;
    while (sent - (reads ? PEN_COUNTER(RD_RESP_RECEIVED) : PEN_COUNTER(WR_ACK_RECEIVED)) > left) {
    }
}

PEN_INLINE void run(const stream_args *args) {
    const pen_board *board = &PEN_CONTROL->board;
    uint32_t index = board->row * board->columns + board->column, choice = args->bank_of[index];
    bool reads = args->action[PEN_NOC] == STREAM_READ;
    if (choice == NO_BANK || args->action[PEN_NOC] == STREAM_NOTHING)
        return;
    uint32_t local = pen_cb_page(0).address + PEN_NOC * PEN_NOC_BURST_BYTES, banks = PEN_SELF->banks;
    uint32_t bank = choice == EACH_BANK ? index % banks : choice, start = PEN_WORD(PEN_WALL_CLOCK_LOW);
    for (uint32_t i = 0, in_block = 0; i < args->count; i++) {
        uint32_t xy = args->bank_xy[PEN_NOC][bank];
        if (reads) // not by pen_noc_read, which may split a request
            PEN_SELF->reads += pen_noc_send(PEN_FOR_READS, PEN_NOC_TARG_ADDR_HI, xy, SPARE_DRAM, local, args->bytes);
        else
            PEN_SELF->acks +=
                pen_noc_send(PEN_FOR_WRITES, PEN_NOC_RET_ADDR_HI, xy, local, 2u * SPARE_DRAM, args->bytes);
        if (choice == EACH_BANK && ++bank == banks)
            bank = 0;
        if (++in_block == args->block) {
            drain(reads, args->block * (args->depth - 1));
            in_block = 0;
        }
    }
    drain(reads, 0);
    uint32_t end = PEN_WORD(PEN_WALL_CLOCK_LOW);
    pen_mark("start", start);
    pen_mark("cycles", end - start);
}

PEN_READER void stream_on_noc0(const stream_args *args) {
    run(args);
}

PEN_WRITER void stream_on_noc1(const stream_args *args) {
    run(args);
}
