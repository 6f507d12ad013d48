// The loops of Tenstorrent's NoC estimator tests: so many requests, and then a barrier. The loop is in assembly and
// padded, so that it costs what the vendor's software does, whatever the compiler.
#include "device/lib/kernel.h"
#include "linked.h"
#include "probes.h"

PEN_INLINE uint32_t list_visits(const traffic_args *args, uint16_t visits[TRAFFIC_MAX_VISITS]) {
    const pen_board *board = &PEN_CONTROL->board;
    pen_rect to = args->targets;
    uint32_t count = 0, index = board->row * PEN_SELF->step->cores.columns + board->column;
    if (args->pattern == TO_TILES) {
        for (uint32_t column = to.column; column < to.column + to.columns; column++)
            for (uint32_t row = to.row; row < to.row + to.rows; row++)
                visits[count++] = pen_tile_xy(column, row);
        return count;
    }
    for (uint32_t first = args->pattern == TO_ONE_BANK ? 0 : index; count < args->count; count++)
        visits[count] = args->bank_xy[(first + count) % PEN_SELF->banks];
    return args->pattern == TO_EACH_BANK ? count : 1;
}

typedef struct {
    uint32_t initiator, far, from, to, bytes, control, padding;
} request;

// Sends `repeats` requests to `xy`, which takes TRAFFIC_LEAST_LOOP cycles each, and the padding.
PEN_INLINE void issue(const request *r, uint32_t xy, uint32_t repeats, uint32_t control) {
    uint32_t busy, sled;
    __asm__ volatile("lla %[sled], 2f\n sub %[sled], %[sled], %[skip]\n"
                     "1: lw %[busy], %[cmd](%[base])\n bnez %[busy], 1b\n"
                     "jr %[sled]\n .rept %[most]\n nop\n .endr\n"
                     "2: sw %[xy], 0(%[far])\n sw %[from], %[targ](%[base])\n sw %[to], %[ret](%[base])\n"
                     "sw %[bytes], %[length](%[base])\n sw %[control], %[ctrl](%[base])\n sw %[one], %[cmd](%[base])\n"
                     "addi %[left], %[left], -1\n bnez %[left], 1b"
                     : [busy] "=&r"(busy), [sled] "=&r"(sled), [left] "+&r"(repeats)
                     : [base] "r"(r->initiator), [far] "r"(r->far), [xy] "r"(xy), [from] "r"(r->from), [to] "r"(r->to),
                       [bytes] "r"(r->bytes), [control] "r"(control), [one] "r"(1), [skip] "r"(r->padding),
                       [cmd] "i"(PEN_NOC_CMD_CTRL), [targ] "i"(PEN_NOC_TARG_ADDR_LO), [ret] "i"(PEN_NOC_RET_ADDR_LO),
                       [length] "i"(PEN_NOC_AT_LEN_BE), [ctrl] "i"(PEN_NOC_CTRL),
                       [most] "i"(TRAFFIC_MOST_LOOP - TRAFFIC_LEAST_LOOP));
}

PEN_INLINE request describe(const traffic_args *args, uint32_t initiator, uint32_t loop_cycles) {
    uint32_t local = pen_cb_page(0).address, base = PEN_NOC_REG(PEN_NOC, initiator, 0);
    uint32_t remote = args->pattern >= TO_ONE_BANK ? SPARE_DRAM : local + TRAFFIC_MAX_BYTES;
    return (request){
        .initiator = base,
        .far = base + (args->reads ? PEN_NOC_TARG_ADDR_HI : PEN_NOC_RET_ADDR_HI),
        .from = args->reads ? remote : local,
        .to = args->reads ? local : remote,
        .bytes = pen_min(args->bytes, PEN_NOC_BURST_BYTES),
        .control = PEN_NOC_UNICAST | (args->reads ? PEN_NOC_CMD_READ : PEN_NOC_CMD_WRITE),
        .padding = 4 * (loop_cycles - TRAFFIC_LEAST_LOOP),
    };
}

PEN_INLINE uint32_t packets_of(const traffic_args *args) {
    return args->count * pen_div_up(args->bytes, PEN_NOC_BURST_BYTES);
}

PEN_INLINE void finish(uint32_t start, uint32_t counter, uint32_t expected) {
    while (PEN_WORD(counter) != expected) {
    }
    uint32_t end = PEN_WORD(PEN_WALL_CLOCK_LOW);
    pen_mark("start", start);
    pen_mark("cycles", end - start);
}

// The vendor's DRAM tests start with this barrier: each core counts itself in at the first, and reads the count until
// it is full. The cores leave it at different times, which shows in short runs.
PEN_INLINE void meet(void) {
    pen_rect cores = PEN_SELF->step->cores;
    uint32_t first = pen_tile_xy(cores.column, cores.row), copy = pen_cb_page(0).address;
    pen_noc_add(first, pen_semaphore(0), 1);
    pen_wait_atomics();
    do {
        pen_noc_read(copy, first, pen_semaphore(0), sizeof(uint32_t));
        pen_wait_reads();
    } while (PEN_WORD(copy) < cores.columns * cores.rows);
}

PEN_FUNCTION void unicast(const traffic_args *args) {
    enum { VISIT_CYCLES = 7 }; // of the outer loop, which is part of each request when the banks take turns
    uint16_t visits[TRAFFIC_MAX_VISITS];
    bool rotates = args->pattern == TO_EACH_BANK;
    uint32_t count = list_visits(args, visits), repeats = rotates ? 1 : packets_of(args);
    request r =
        describe(args, args->reads ? PEN_FOR_READS : PEN_FOR_WRITES, args->loop_cycles - rotates * VISIT_CYCLES);
    uint32_t counter =
        PEN_NIU_COUNTER(PEN_NOC, args->reads ? PEN_NIU_MST_RD_RESP_RECEIVED : PEN_NIU_MST_WR_ACK_RECEIVED);
    if (args->pattern >= TO_ONE_BANK)
        meet();
    uint32_t expected = *(args->reads ? &PEN_SELF->reads : &PEN_SELF->acks) += count * repeats;
    uint32_t start = PEN_WORD(PEN_WALL_CLOCK_LOW);
#pragma nounroll
    for (const uint16_t *visit = visits; visit != visits + count; visit++)
        issue(&r, *visit, repeats, r.control);
    finish(start, counter, expected);
}

// All but the last write of a linked run keep the path. That one reserves it for each of its packets.
PEN_FUNCTION void multicast(const traffic_args *args) {
    pen_rect to = args->targets;
    uint32_t corners = corners_of(to), control = MULTICAST | (args->loopback ? PEN_NOC_CMD_MULTICAST_TO_SELF : 0);
    uint32_t packets = packets_of(args), linked = args->linked ? PEN_NOC_CMD_VC_LINKED : 0;
    uint32_t of_last = packets / args->count;
    uint32_t receivers = to.columns * to.rows - (pen_rect_holds_self(to) && !args->loopback);
    uint32_t expected = PEN_SELF->acks += packets * receivers;
    request r = describe(args, PEN_FOR_MULTICASTS, args->loop_cycles);
    uint32_t start = PEN_WORD(PEN_WALL_CLOCK_LOW);
    if (packets > of_last)
        issue(&r, corners, packets - of_last, control | linked);
    issue(&r, corners, of_last, control);
    finish(start, PEN_NIU_COUNTER(PEN_NOC, PEN_NIU_MST_WR_ACK_RECEIVED), expected);
}

PEN_INLINE void run(const traffic_args *args) {
    if (args->noc == PEN_NOC)
        (args->pattern == TO_RECTANGLE ? multicast : unicast)(args);
}

PEN_READER void traffic_on_noc0(const traffic_args *args) {
    run(args);
}

PEN_WRITER void traffic_on_noc1(const traffic_args *args) {
    run(args);
}
