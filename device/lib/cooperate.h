// For readers and writers that work with other cores: scratch memory, neighbours, barriers and reductions.
#ifndef PEN_LIB_COOPERATE_H
#define PEN_LIB_COOPERATE_H

#include "device/lib/buffer.h"
#include "device/lib/multicast.h"

// A buffer as `bytes` of plain memory, which is at the same address in each core. It starts with no values.
PEN_INLINE void *pen_cb_scratch(uint32_t cb, uint32_t bytes) {
    pen_cb_check(cb);
    if (bytes > PEN_SELF->cursors[cb].end - PEN_SELF->cursors[cb].start)
        pen_refuse("the host has declared the buffer with fewer bytes");
    return (void *)(uintptr_t)PEN_SELF->cursors[cb].start;
}

// The NoC coordinates of the core that is so many columns to the right and rows down. 0 if the step has no such core.
PEN_INLINE uint32_t pen_neighbour(int32_t right, int32_t down) {
    pen_rect cores = pen_cores();
    uint32_t column = pen_core_column() + right, row = pen_core_row() + down;
    return column < cores.columns && row < cores.rows ? pen_tile_xy(cores.column + column, cores.row + row) : 0;
}

// The same on a torus, where the step's last column is next to its first, and likewise its rows.
PEN_INLINE uint32_t pen_neighbour_around(int32_t right, int32_t down) {
    pen_rect cores = pen_cores();
    int32_t column = (int32_t)pen_core_column() + right, row = (int32_t)pen_core_row() + down;
    if ((uint32_t)column >= cores.columns)
        column = (column % cores.columns + cores.columns) % cores.columns;
    if ((uint32_t)row >= cores.rows)
        row = (row % cores.rows + cores.rows) % cores.rows;
    return pen_tile_xy(cores.column + column, cores.row + row);
}

// Every core calls this with the same direction, and with rounds that count from 0. It returns that neighbour on the
// torus, once the neighbour has called it too.
PEN_INLINE uint32_t pen_await_neighbour(int32_t right, int32_t down, uint32_t semaphore, uint32_t round) {
    pen_noc_add(pen_neighbour_around(-right, -down), pen_semaphore(semaphore), 1);
    uint32_t neighbour = pen_neighbour_around(right, down);
    pen_wait_at_least(pen_semaphore(semaphore), round + 1);
    return neighbour;
}

// Starts `count` reads of `bytes` each from a core's L1, such as a column of an array. Both sides move on by `stride`.
PEN_INLINE void pen_noc_read_strided(uint32_t local, uint32_t xy, uint32_t remote, uint32_t bytes, uint32_t stride,
                                     uint32_t count) {
    if (!bytes || bytes > PEN_NOC_SAFE_DRAM_READ_BYTES)
        pen_refuse("each piece of a strided read has 1 to 2,048 bytes");
    if (count)
        pen_noc_read(local, xy, remote, bytes);
    for (uint32_t i = 1; i < count; i++) {
        pen_await_initiator(PEN_FOR_READS);
        PEN_INITIATOR(PEN_FOR_READS, TARG_ADDR_LO) = remote += stride;
        PEN_INITIATOR(PEN_FOR_READS, RET_ADDR_LO) = local += stride;
        PEN_INITIATOR(PEN_FOR_READS, CMD_CTRL) = 1;
    }
    PEN_SELF->reads += count - !!count;
}

// Starts copying `count` tiles to another core, where they go to the address that `to` has here.
PEN_INLINE void pen_send_tiles(uint32_t xy, pen_tile to, pen_tile from, uint32_t count) {
    if (!xy)
        pen_refuse("there is no such neighbour");
    if (to.layout != from.layout)
        pen_refuse("the two buffers differ in format or tile height");
    pen_check_page(to, count);
    pen_check_page(from, count);
    pen_noc_write_l1(xy, to.address, from.address, count * pen_tile_size(from));
}

// Returns once every core of the group has called it, and all that each wrote or sent before has arrived.
PEN_INLINE void pen_group_barrier(pen_group *group) {
    pen_publish();
    pen_wait_writes();
    if (pen_group_sends(group))
        pen_group_send(group, 0, 0);
    else
        pen_group_receive(group);
}

// Copies each core's block to the group's sender, where that of the core which gives `index` lies at `to` + `index` *
// `bytes`. `bytes` is a multiple of 16. The sender has all of them on return, and has finished with the last ones on
// entry.
PEN_INLINE void pen_group_gather(pen_group *group, uint32_t to, uint32_t index, uint32_t from, uint32_t bytes) {
    if ((to | from | bytes) % PEN_NOC_ALIGN)
        pen_refuse("the addresses and the size of a gathered block must be multiples of 16");
    pen_group_barrier(group);
    pen_noc_write_l1(group->sender_xy, to + index * bytes, from, bytes);
    pen_group_barrier(group);
}

typedef enum { PEN_WORD_SUM, PEN_WORD_MIN, PEN_WORD_MAX } pen_word_reduction;

// Gives every core of the group the sum, or the least or the greatest, of their signed integers. The scratch buffer
// `cb` needs 16 bytes for each core, and 32 more. `cores` is what the group was joined with.
PEN_FUNCTION int32_t pen_group_reduce(pen_group *group, pen_rect cores, uint32_t cb, pen_word_reduction reduction,
                                      int32_t value) {
    uint32_t count = cores.columns * cores.rows;
    uint32_t index = (PEN_CONTROL->board.row - cores.row) * cores.columns + PEN_CONTROL->board.column - cores.column;
    pen_noc_word *own = pen_cb_scratch(cb, (count + 2) * sizeof *own), *result = own + 1, *all = own + 2;
    own->value = value;
    pen_group_gather(group, PEN_ADDRESS(all), index, PEN_ADDRESS(own), sizeof *own);
    if (!pen_group_sends(group)) {
        pen_group_receive(group);
        return (int32_t)PEN_WORD(result);
    }
    int32_t total = (int32_t)PEN_WORD(all);
    for (uint32_t i = 1; i < count; i++) {
        int32_t other = (int32_t)PEN_WORD(all + i);
        if (reduction == PEN_WORD_SUM)
            total = (int32_t)((uint32_t)total + other);
        else if ((reduction == PEN_WORD_MAX) == (other > total))
            total = other;
    }
    PEN_WORD(result) = total;
    pen_group_send(group, PEN_ADDRESS(result), sizeof total);
    return total;
}

#endif
