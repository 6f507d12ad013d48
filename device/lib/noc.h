// Reads, writes and semaphores over the NoC, for the reader and the writer. Each owns one NoC, so that its counters
// tell of that core's requests alone.
#ifndef PEN_LIB_NOC_H
#define PEN_LIB_NOC_H

#include "device/lib/core.h"
#include "hw/grid.h"

#define PEN_NOC (PEN_IS_READER ? 0u : 1u)

// Each kind of request keeps an initiator, whose constant registers are written once.
enum { PEN_FOR_WRITES, PEN_FOR_READS, PEN_FOR_MULTICASTS, PEN_FOR_ATOMICS };
#define PEN_INITIATOR(initiator, name) PEN_WORD(PEN_NOC_REG(PEN_NOC, initiator, PEN_NOC_##name))
#define PEN_COUNTER(name) PEN_WORD(PEN_NIU_COUNTER(PEN_NOC, PEN_NIU_MST_##name))

#define PEN_NOC_UNICAST (PEN_NOC_CMD_RESP_MARKED | PEN_NOC_CMD_VC_STATIC | PEN_NOC_CMD_STATIC_VC(1))

// The NoC coordinates of the tile at a logical column and row.
PEN_INLINE uint32_t pen_tile_xy(uint32_t column, uint32_t row) {
    if (PEN_ALL_FORMATS && (column >= PEN_CONTROL->board.columns || row >= PEN_CONTROL->board.rows))
        pen_refuse("the grid has no such core");
    return PEN_NOC_XY(PEN_CONTROL->board.column_x[column], PEN_CONTROL->board.row_y[row]);
}

// Also orders a later read of the counters after the request (ISA: NoC/Counters).
PEN_INLINE void pen_await_initiator(uint32_t initiator) {
    if (!PEN_IS_MOVER)
        pen_refuse("only the reader and the writer can use the NoC");
    while (PEN_INITIATOR(initiator, CMD_CTRL)) {
    }
}

// Sends one burst through an initiator that is free. `far` is the register that names the other end.
PEN_INLINE void pen_noc_start(uint32_t initiator, uint32_t far, uint32_t xy, uint32_t from, uint32_t to,
                              uint32_t bytes) {
    PEN_WORD(PEN_NOC_REG(PEN_NOC, initiator, far)) = xy;
    PEN_INITIATOR(initiator, TARG_ADDR_LO) = from;
    PEN_INITIATOR(initiator, RET_ADDR_LO) = to;
    PEN_INITIATOR(initiator, AT_LEN_BE) = bytes;
    PEN_INITIATOR(initiator, CMD_CTRL) = 1;
}

// Sends `bytes` in bursts of at most `burst`, and returns how many there were.
PEN_INLINE uint32_t pen_noc_send_bursts(uint32_t initiator, uint32_t far, uint32_t xy, uint32_t from, uint32_t to,
                                        uint32_t bytes, uint32_t burst) {
    uint32_t bursts = 0;
    for (uint32_t done = 0; done < bytes; done += burst, bursts++) {
        pen_await_initiator(initiator);
        pen_noc_start(initiator, far, xy, from + done, to + done, pen_min(bytes - done, burst));
    }
    return bursts;
}

PEN_INLINE uint32_t pen_noc_send(uint32_t initiator, uint32_t far, uint32_t xy, uint32_t from, uint32_t to,
                                 uint32_t bytes) {
    return pen_noc_send_bursts(initiator, far, xy, from, to, bytes, PEN_NOC_BURST_BYTES);
}

// A long read of DRAM can lose its response, and hang the chip, while any tile writes DRAM over the same NoC (tt-metal
// 52270). Writers do that all the time. Short bursts are slower, so readers keep to them only in kernels whose reader
// writes: the firmware then sets `short_reads`.
PEN_INLINE uint32_t pen_read_burst(uint32_t xy) {
    bool is_dram = PEN_NOC_X(xy) - PEN_TRANSLATED_DRAM_X < 2;
    return (PEN_IS_WRITER || PEN_SELF->short_reads) && is_dram ? PEN_NOC_SAFE_DRAM_READ_BYTES : PEN_NOC_BURST_BYTES;
}

// Starts a read. The addresses must be congruent modulo 16, or modulo 64 for DRAM.
PEN_INLINE void pen_noc_read(uint32_t local, uint32_t xy, uint32_t remote, uint32_t bytes) {
    PEN_SELF->reads +=
        pen_noc_send_bursts(PEN_FOR_READS, PEN_NOC_TARG_ADDR_HI, xy, remote, local, bytes, pen_read_burst(xy));
}

// Starts a write to a tile's L1. The addresses must be congruent modulo 16. Call pen_publish first if this core stored
// the data.
PEN_INLINE void pen_noc_write_l1(uint32_t xy, uint32_t remote, uint32_t local, uint32_t bytes) {
    PEN_SELF->acks += pen_noc_send(PEN_FOR_WRITES, PEN_NOC_RET_ADDR_HI, xy, local, remote, bytes);
}

// The same to anywhere. In a reader, it slows the kernel's reads of DRAM: see pen_read_burst.
PEN_INLINE void pen_noc_write(uint32_t xy, uint32_t remote, uint32_t local, uint32_t bytes) {
    if (PEN_IS_READER)
        PEN_HAS_TRAIT(READER_WRITES);
    pen_noc_write_l1(xy, remote, local, bytes);
}

// Adds to a pen_noc_word of any tile.
PEN_INLINE void pen_noc_add(uint32_t xy, uint32_t remote, uint32_t amount) {
    pen_await_initiator(PEN_FOR_ATOMICS);
    PEN_INITIATOR(PEN_FOR_ATOMICS, TARG_ADDR_HI) = xy;
    PEN_INITIATOR(PEN_FOR_ATOMICS, TARG_ADDR_LO) = remote;
    PEN_INITIATOR(PEN_FOR_ATOMICS, AT_DATA) = amount;
    PEN_INITIATOR(PEN_FOR_ATOMICS, CMD_CTRL) = 1;
    PEN_SELF->atomics++;
}

// The NoC finishes these by itself, so they do not heed a stop request.
PEN_INLINE void pen_wait_reads(void) {
    for (uint32_t expected = PEN_SELF->reads; PEN_COUNTER(RD_RESP_RECEIVED) != expected;) {
    }
    pen_fence();
}

// Reads from now on carry a tag, by which they can be waited for while later ones go on: 1 to 15, each with at most 255
// bursts under way. A kernel ends with the tag at 0, whose count multicasts leave wrong (ISA: NoC/Counters).
PEN_INLINE void pen_tag_reads(uint32_t tag) {
    if (PEN_ALL_FORMATS && tag > 15)
        pen_refuse("a read's tag is at most 15");
    pen_await_initiator(PEN_FOR_READS);
    PEN_INITIATOR(PEN_FOR_READS, PACKET_TAG) = PEN_NOC_TAG_ID(tag);
}

PEN_INLINE void pen_wait_tagged_reads(uint32_t tag) {
    pen_await_initiator(PEN_FOR_READS);
    while (PEN_COUNTER(REQS_OUTSTANDING + tag)) {
    }
    pen_fence();
}

PEN_INLINE void pen_wait_writes(void) {
    for (uint32_t expected = PEN_SELF->acks; PEN_COUNTER(WR_ACK_RECEIVED) != expected;) {
    }
    __asm__ volatile("" ::: "memory");
}

PEN_INLINE void pen_wait_atomics(void) {
    for (uint32_t expected = PEN_SELF->atomics; PEN_COUNTER(ATOMIC_RESP_RECEIVED) != expected;) {
    }
}

// Returns once every write has left L1, so that its source may change. It need not have arrived.
PEN_INLINE void pen_wait_sent(void) {
    pen_fence();
    pen_await_initiator(PEN_FOR_WRITES);
    pen_await_initiator(PEN_FOR_MULTICASTS);
    while (PEN_COUNTER(WRITE_REQS_OUTGOING)) {
    }
    __asm__ volatile("" ::: "memory");
}

#endif
