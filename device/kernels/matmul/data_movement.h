// The matmul's reader and writer. Each brings the pages of one operand: cores that need the same pages form a group, in
// which one core reads them and multicasts them to the others. Between pages, the reader fetches the addend and the
// bias, and the writer stores the output. Reads run as far ahead as L1 allows.
#ifndef PEN_KERNELS_MATMUL_DATA_MOVEMENT_H
#define PEN_KERNELS_MATMUL_DATA_MOVEMENT_H

#include "device/kernels/matmul/background_reads.h"
#include "device/kernels/matmul/operand_pages.h"
#include "device/kernels/matmul/subblock_transfers.h"

// A sender has two pages under way, so that DRAM works on one while the other is multicast.
enum { PAGES_UNDER_WAY = 2 };

PEN_INLINE pen_group join_group(const pen_matmul_args *args, bool is_left) {
    bool flat = args->plan.split.flat;
    pen_rect cores = PEN_IS_READER ? pen_my_column() : flat ? pen_cores() : pen_my_row();
    if ((PEN_IS_READER && flat) || (!is_left && args->product.right.batches > 1))
        cores = (pen_rect){PEN_CONTROL->board.column, PEN_CONTROL->board.row, 1, 1};
    return pen_group_join(cores, PEN_NOC);
}

PEN_INLINE bool is_alone(const pen_group *group) {
    return pen_group_sends(group) && !group->route.receivers;
}

// Completes the oldest page that has been started, and hands it to the compute threads.
PEN_INLINE void end_page(pen_group *group, uint32_t cb, uint32_t number, uint32_t bytes) {
    bool sends = pen_group_sends(group);
    if (number == 0 && !is_alone(group))
        pen_await_turn();
    if (sends) {
        pen_wait_tagged_reads(FIRST_PAGE_TAG + number % PAGES_UNDER_WAY);
        pen_group_send(group, pen_cb_page(cb).address, bytes);
    } else {
        pen_group_receive(group);
    }
    pen_cb_push(cb);
}

// The page has been handed on, but only this core could overwrite it.
PEN_OUTLINE void check_left_rows(pen_tile page, uint32_t bytes, const range *cols) {
    slice mine = slice_of(bytes / pen_tile_size(page), (checkers){cols->group, cols->groups});
    check_row_tiles(pen_tile_at(page, mine.first), mine.count * pen_tile_size(page), OPERAND_LIMIT);
}

PEN_INLINE void move_operand(const pen_matmul_args *args, bool is_left) {
    uint32_t cb = is_left ? PEN_MATMUL_LEFT : PEN_MATMUL_RIGHT, end = args->plan.rounds;
    share mine = find_share(&args->plan);
    pen_group group = join_group(args, is_left);
    bool sends = pen_group_sends(&group);
    operand_pages pages;
    open_pages(&pages, args, &mine, is_left, sends);
    subblock_transfers subblock;
    open_transfers(&subblock, args, &mine);
    background_reads background = open_background(args);
    if (sends && pages.round < end && pages.by_strips)
        look_up_strips(&pages, pen_min(pages.subblock, pages.count));
    if (PEN_IS_READER)
        pen_await_buffers();
    bool needs_turn = sends && (is_left || !args->right_is_settled);
    bool checks = is_left && args->checks & PEN_MATMUL_CHECK_LEFT && PEN_LAYOUT_HEIGHT(pages.tensor.layout) == 1;

    uint32_t started = 0, ended = 0, bytes[PAGES_UNDER_WAY] = {0}, most = sends ? PAGES_UNDER_WAY : 1;
    for (;;) {
        for (; pages.round < end && started - ended < pen_min(most, pen_cb_free_pages(cb)); started++) {
            if (sends)
                pen_tag_reads(FIRST_PAGE_TAG + started % PAGES_UNDER_WAY);
            if (needs_turn && !started) // only now, with the least left to do
                pen_await_turn();
            bytes[started % PAGES_UNDER_WAY] = start_page(&pages, pen_cb_page_ahead(cb, started - ended).address);
        }
        if (can_advance(args, &background))
            advance(args, &mine, &background);
        // A write that the banks are slow to take would hold back the whole group, so pages go first.
        bool may_transfer = PEN_IS_READER || started == ended;
        if (!subblock.count && subblock.round < end && may_transfer)
            list_next_subblock(&subblock);
        // The first addend is needed with the first page, which is about to wait for the turn in any case.
        if (PEN_IS_READER && subblock.count && !ended && !is_alone(&group))
            pen_await_turn();
        if (subblock.count && may_transfer && can_transfer())
            transfer_subblock(&subblock);
        if (started > ended) {
            pen_tile page = pen_cb_page(cb);
            end_page(&group, cb, ended, bytes[ended % PAGES_UNDER_WAY]);
            if (checks)
                check_left_rows(page, bytes[ended % PAGES_UNDER_WAY], &mine.cols);
            ended++;
        } else if (subblock.count || subblock.round == end) {
            bool has_pages = pages.round < end, has_transfers = subblock.count;
            if (!has_pages && !has_transfers && !is_unfinished(args, &background))
                break;
            if (!PEN_WAIT_UNTIL((has_pages && pen_cb_free_pages(cb)) || (has_transfers && can_transfer()) ||
                                can_advance(args, &background)))
                break;
        }
    }
    close_background(args, &mine, &background);
    pen_tag_reads(0);
}

// A copy of the code for each operand is much quicker to its first read than one that serves both.
PEN_INLINE void move_data(const pen_matmul_args *args) {
    if (PEN_IS_READER == args->plan.split.swapped)
        move_operand(args, true);
    else
        move_operand(args, false);
}

#endif
