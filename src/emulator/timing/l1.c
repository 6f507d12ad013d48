#include "emulator/timing/l1.h"

#include "hw/noc.h"

// Notes that a client moves `bytes`, evenly over `cycles`.
static void book(pen_timed_l1 *l1, pen_l1_client client, uint64_t start, uint32_t cycles, uint32_t bytes) {
    uint32_t lines = (uint32_t)pen_ceil_div(bytes, PEN_T_LINE_BYTES);
    while (lines) {
        uint32_t room = PEN_L1_PERIOD - start % PEN_L1_PERIOD;
        uint32_t here = cycles <= room ? lines : (uint32_t)((uint64_t)lines * room / cycles);
        pen_l1_period *period = &l1->periods[start / PEN_L1_PERIOD % PEN_L1_PERIODS];
        if (period->lap != pen_l1_lap(start))
            *period = (pen_l1_period){pen_l1_lap(start)};
        period->lines[client] = PEN_MIN(period->lines[client] + here, PEN_L1_PERIOD_LINES);
        lines -= here;
        start += room;
        cycles -= PEN_MIN(cycles, room);
    }
}

// The cycles that a unit loses to bank conflicts in `cycles` of work.
static uint32_t unit_loses(pen_timed_l1 *l1, pen_l1_client unit, uint64_t now, uint64_t start, uint32_t cycles) {
    pen_l1_client other = unit == PEN_L1_PACKER ? PEN_L1_UNPACKERS : PEN_L1_PACKER;
    uint64_t known = PEN_MIN(start, PEN_MAX(now, PEN_L1_PERIOD) - PEN_L1_PERIOD);
    l1->owed[unit] += cycles * (pen_l1_lines(l1, other, start) + pen_l1_lines(l1, PEN_L1_NOCS, known) / 2);
    uint32_t lost = l1->owed[unit] / PEN_L1_PERIOD_LINES;
    l1->owed[unit] %= PEN_L1_PERIOD_LINES;
    return lost;
}

// The two unpackers share most of their ports, which serve fetches in turn. A fetch that is timed late may still lie
// wholly before the one that was timed last.
static uint32_t fetch_cycles(pen_timed_l1 *l1, uint64_t start, uint32_t bytes) {
    uint32_t alone = (uint32_t)pen_ceil_div(bytes, PEN_T_UNPACK_BYTES);
    if (!bytes || start + alone <= l1->fetched_at)
        return alone;
    l1->fetched_at = start;
    l1->ports_free_at = PEN_MAX(l1->ports_free_at, start * PEN_T_UNPACK_SHARED_BYTES) + bytes;
    return (uint32_t)PEN_MAX(alone, pen_ceil_div(l1->ports_free_at, PEN_T_UNPACK_SHARED_BYTES) - start);
}

uint32_t pen_l1_unpack(pen_timed_l1 *l1, uint64_t now, uint64_t start, uint32_t bytes) {
    uint32_t cycles = fetch_cycles(l1, start, bytes);
    cycles += unit_loses(l1, PEN_L1_UNPACKERS, now, start, cycles);
    book(l1, PEN_L1_UNPACKERS, start, cycles, bytes);
    return cycles;
}

uint32_t pen_l1_pack(pen_timed_l1 *l1, uint64_t now, uint64_t start, uint32_t bytes) {
    uint32_t cycles = (uint32_t)pen_ceil_div(bytes, PEN_T_PACK_BYTES);
    cycles += unit_loses(l1, PEN_L1_PACKER, now, start, cycles);
    book(l1, PEN_L1_PACKER, start, cycles, bytes);
    return cycles;
}

uint32_t pen_l1_transfer(pen_timed_l1 *l1, uint64_t start, uint32_t flits) {
    if (!l1 || flits == 1) // a header alone
        return 0;
    uint64_t middle = start + flits / 2;
    uint32_t busy = pen_l1_lines(l1, PEN_L1_UNPACKERS, middle) + pen_l1_lines(l1, PEN_L1_PACKER, middle);
    uint32_t lost = (flits * busy / 2 + PEN_L1_PERIOD_LINES / 2) / PEN_L1_PERIOD_LINES;
    book(l1, PEN_L1_NOCS, start, flits + lost, flits * PEN_NOC_FLIT_BYTES);
    return lost;
}
