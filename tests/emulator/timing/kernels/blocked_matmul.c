// A product blocked as in the vendor's GEMM benchmark, for its time alone: the values are whatever L1 and DRAM hold.
// Each core has a rectangle of the output. The top row reads the right operand from DRAM, a tile from each bank in
// turn, and multicasts it down. The left one goes along the rows: from the first column, which reads it from DRAM, or
// from each core in turn, which has its share in L1. The packer adds up the blocks in L1, and the last block starts
// from those sums.
#include "device/lib/kernel.h"
#include "linked.h"
#include "probes.h"

// Of each direction: how many receivers have had room, and how many blocks have come.
enum { ROW_SEMAPHORES = 0, COLUMN_SEMAPHORES = 2, READY = 0, ARRIVED = 1 };

typedef struct {
    pen_rect cores;
    uint32_t semaphores, cb, tiles, sent;
    bool to_self;
} channel;

// The flag follows the block on one reserved path.
PEN_INLINE void send(channel *c, uint32_t block, uint32_t address, uint32_t bytes) {
    uint32_t others = c->cores.columns * c->cores.rows - 1, flag = PEN_ADDRESS(&PEN_CONTROL->outgoing[PEN_NOC]);
    uint32_t control = MULTICAST | (c->to_self ? PEN_NOC_CMD_MULTICAST_TO_SELF : 0), corners = corners_of(c->cores);
    pen_wait_at_least(pen_semaphore(c->semaphores + READY), ++c->sent * others);
    PEN_WORD(flag) = block + 1;
    pen_publish();
    PEN_INITIATOR(PEN_FOR_MULTICASTS, CTRL) = control | PEN_NOC_CMD_VC_LINKED;
    uint32_t packets = pen_noc_send(PEN_FOR_MULTICASTS, PEN_NOC_RET_ADDR_HI, corners, address, address, bytes);
    pen_wait_sent();
    PEN_INITIATOR(PEN_FOR_MULTICASTS, CTRL) = control;
    packets += pen_noc_send(PEN_FOR_MULTICASTS, PEN_NOC_RET_ADDR_HI, corners, flag,
                            pen_semaphore(c->semaphores + ARRIVED), sizeof(uint32_t));
    PEN_SELF->acks += packets * (others + c->to_self);
}

PEN_INLINE void share(channel *c, uint32_t block, uint32_t sender, pen_tile page) {
    bool sends = sender == PEN_SELF->xy;
    if (sends)
        send(c, block, page.address, c->tiles * pen_tile_size(page));
    else
        pen_noc_add(sender, pen_semaphore(c->semaphores + READY), 1);
    if (!sends || c->to_self)
        pen_wait_at_least(pen_semaphore(c->semaphores + ARRIVED), block + 1);
    pen_cb_push(c->cb);
}

// The bank of the tile with this number.
PEN_INLINE uint32_t bank_of(uint32_t number) {
    return PEN_SELF->bank_xy[number % PRODUCT_BANKS];
}

// A place in a bank that can be copied to and from this one in L1.
PEN_INLINE uint32_t spare_for(uint32_t address) {
    return SPARE_DRAM + address % PEN_NOC_DRAM_READ_ALIGN;
}

// `rows` runs of `run` tiles, from the one numbered `first` on, in a matrix that is `width` tiles wide.
PEN_INLINE void read_block(pen_tile to, uint32_t first, uint32_t rows, uint32_t run, uint32_t width) {
    for (; rows; rows--, first += width)
        for (uint32_t i = 0; i < run; i++, to = pen_tile_at(to, 1))
            pen_noc_read(to.address, bank_of(first + i), spare_for(to.address), pen_tile_size(to));
    pen_wait_reads();
}

PEN_INLINE uint32_t output_width(const product_args *args) {
    return PEN_SELF->step->cores.columns * args->columns;
}

// The vendor's cores write on NoC 1 in the right half of the grid, but for the top row, and the rest on NoC 0.
PEN_INLINE void write_output(const product_args *args) {
    bool on_noc1 = pen_core_row() > 0 && pen_core_column() > PEN_SELF->step->cores.columns / 2U;
    if (!args->all_in_dram || on_noc1 != PEN_NOC)
        return;
    pen_tile from = {pen_cb_page(CB_SUMS).address, pen_cb_page(CB_LEFT).layout};
    uint32_t first = pen_core_row() * args->rows * output_width(args) + pen_core_column() * args->columns;
    for (uint32_t row = 0; row < args->rows; row++, first += output_width(args)) {
        for (uint32_t column = 0; column < args->columns; column += args->strip) {
            pen_cb_wait(CB_FINISHED);
            for (uint32_t i = column; i < column + args->strip; i++, from = pen_tile_at(from, 1))
                pen_noc_write(bank_of(first + i), spare_for(from.address), from.address, pen_tile_size(from));
            pen_wait_writes();
            pen_cb_pop(CB_FINISHED);
        }
    }
}

PEN_READER void share_right(const product_args *args) {
    channel down = {pen_my_column(), COLUMN_SEMAPHORES, CB_RIGHT, .tiles = args->depth * args->columns};
    uint32_t sender = pen_tile_xy(down.cores.column, down.cores.row), width = output_width(args);
    for (uint32_t block = 0; block < args->blocks; block++) {
        pen_tile page = pen_cb_reserve(CB_RIGHT);
        if (sender == PEN_SELF->xy)
            read_block(page, block * args->depth * width + pen_core_column() * args->columns, args->depth,
                       args->columns, width);
        share(&down, block, sender, page);
    }
    write_output(args);
}

PEN_WRITER void share_left(const product_args *args) {
    channel across = {pen_my_row(), ROW_SEMAPHORES, CB_LEFT, args->rows * args->depth, .to_self = !args->all_in_dram};
    uint32_t width = args->blocks * args->depth;
    for (uint32_t block = 0; block < args->blocks; block++) {
        uint32_t column = args->all_in_dram ? 0 : block * across.cores.columns / args->blocks;
        uint32_t sender = pen_tile_xy(across.cores.column + column, across.cores.row);
        pen_tile page = pen_cb_reserve(CB_LEFT);
        if (sender == PEN_SELF->xy && args->all_in_dram)
            read_block(page, pen_core_row() * args->rows * width + block * args->depth, args->rows, args->depth, width);
        share(&across, block, sender, page);
    }
    write_output(args);
}

// One block's part of a strip of the output, which is packed to `to`.
PEN_INLINE void multiply_strip(const product_args *args, uint32_t block, pen_tile left, pen_tile right, pen_tile to) {
    uint32_t blocks_left = args->blocks - 1 - block;
    pen_dst dst = pen_dst_acquire();
    if (blocks_left == 0) {
        pen_load_tiles(dst, pen_cb_wait(CB_SUMS), args->strip);
        pen_cb_pop(CB_SUMS);
        pen_matmul_init(PEN_TILE_WIDTH, args->passes, false);
    }
    pen_matmul(dst, left, &(pen_block){right, args->depth, args->strip, .step_down = args->columns, .step_across = 1});
    pen_dst_commit();
    for (uint32_t i = 0; i < args->strip; i++)
        pen_pack_tile(pen_tile_at(to, i), pen_dst_at(dst, PEN_TILE_WIDTH, i));
    pen_dst_release();
    if (blocks_left <= 1)
        pen_cb_push(blocks_left ? CB_SUMS : CB_FINISHED);
}

// The output takes the place of the sums, in the operands' format.
PEN_COMPUTE void multiply(const product_args *args) {
    uint32_t start = PEN_WORD(PEN_WALL_CLOCK_LOW);
    pen_compute_init((pen_compute_options){.dest16 = true});
    pen_matmul_init(PEN_TILE_WIDTH, args->passes, false);
    pen_tile sums = pen_cb_page(CB_SUMS);
    for (uint32_t block = 0; block < args->blocks; block++) {
        bool is_last = block == args->blocks - 1;
        pen_tile left = pen_cb_wait(CB_LEFT), right = pen_cb_wait(CB_RIGHT);
        pen_tile to = {sums.address, is_last ? left.layout : sums.layout};
        pen_pack_accumulate(sums, block > 0 && !is_last);
        for (uint32_t row = 0; row < args->rows; row++)
            for (uint32_t column = 0; column < args->columns; column += args->strip, to = pen_tile_at(to, args->strip))
                multiply_strip(args, block, pen_tile_at(left, row * args->depth), pen_tile_at(right, column), to);
        pen_cb_pop(CB_LEFT);
        pen_cb_pop(CB_RIGHT);
    }
    pen_tensix_sync();
    if (PEN_IS_MATH)
        pen_mark("cycles", PEN_WORD(PEN_WALL_CLOCK_LOW) - start);
}
