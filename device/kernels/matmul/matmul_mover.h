// What the matmul's reader and writer do. Each feeds one operand: cores that need the same pages form a group, in which
// one reads them and multicasts them to the others. In between, the reader fetches the addend and the writer stores
// the output. Reads run as far ahead as L1 allows.
#ifndef PEN_KERNELS_MATMUL_MOVER_H
#define PEN_KERNELS_MATMUL_MOVER_H

#include "device/kernels/matmul/matmul_errand.h"
#include "device/kernels/matmul/matmul_feed.h"

// A sender has two pages under way, so that DRAM works on one while the other is passed on. Tag 0 is the writes'.
enum { PAGES_UNDER_WAY = 2, FIRST_TAG = ADDEND_TAG + 1 };

PEN_INLINE pen_group join_group(const pen_matmul_args *args, bool is_left) {
    bool flat = args->plan.split.flat;
    pen_rect cores = PEN_IS_READER ? pen_my_column() : flat ? pen_cores() : pen_my_row();
    if ((PEN_IS_READER && flat) || (!is_left && args->right.batches > 1))
        cores = (pen_rect){PEN_CONTROL->board.column, PEN_CONTROL->board.row, 1, 1};
    return pen_group_join(cores, PEN_NOC);
}

// Hands on the oldest page that has been started.
PEN_INLINE void end_page(pen_group *group, uint32_t cb, uint32_t number, uint32_t bytes) {
    bool sends = pen_group_sends(group);
    if (number == 0 && (!sends || group->route.receivers))
        pen_await_turn();
    if (sends) {
        pen_wait_tagged_reads(FIRST_TAG + number % PAGES_UNDER_WAY);
        pen_group_send(group, pen_cb_page(cb).address, bytes);
    } else {
        pen_group_receive(group);
    }
    pen_cb_push(cb);
}

PEN_INLINE void move_operand(const pen_matmul_args *args, bool is_left) {
    uint32_t cb = is_left ? PEN_MATMUL_LEFT : PEN_MATMUL_RIGHT, end = args->plan.rounds;
    share mine = find_share(&args->plan);
    pen_group group = join_group(args, is_left);
    bool sends = pen_group_sends(&group);
    feed f;
    open_feed(&f, args, &mine, is_left, sends);
    errand e;
    open_errand(&e, args, &mine);
    if (sends && f.round < end && f.by_strips)
        know_strips(&f, pen_min(f.part, f.count));
    if (PEN_IS_READER)
        pen_await_buffers();
    bool needs_turn = sends && (is_left || !args->right_is_settled);

    uint32_t started = 0, ended = 0, bytes[PAGES_UNDER_WAY] = {0}, most = sends ? PAGES_UNDER_WAY : 1;
    for (;;) {
        for (; f.round < end && started - ended < pen_min(most, pen_cb_free_pages(cb)); started++) {
            if (sends)
                pen_tag_reads(FIRST_TAG + started % PAGES_UNDER_WAY);
            if (needs_turn && !started) // only now, with the least left to do
                pen_await_turn();
            bytes[started % PAGES_UNDER_WAY] = start_page(&f, pen_cb_page_ahead(cb, started - ended).address);
        }
        // A write that the banks are slow to take would hold back the whole group, so pages go first.
        bool may_run = PEN_IS_READER || started == ended;
        if (!e.count && e.round < end && (started == ended || (may_run && errand_can_run())))
            plan_errand(&e);
        if (e.count && may_run && errand_can_run())
            run_errand(&e);
        if (started > ended) {
            end_page(&group, cb, ended, bytes[ended % PAGES_UNDER_WAY]);
            ended++;
        } else if (e.count || e.round == end) {
            bool has_pages = f.round < end, has_errand = e.count;
            if (!has_pages && !has_errand)
                break;
            if (!PEN_WAIT_UNTIL((has_pages && pen_cb_free_pages(cb)) || (has_errand && errand_can_run())))
                break;
        }
    }
    pen_tag_reads(0);
}

// A copy for each operand is much quicker to its first read than one that serves both.
PEN_INLINE void move(const pen_matmul_args *args) {
    if (PEN_IS_READER == args->plan.split.swapped)
        move_operand(args, true);
    else
        move_operand(args, false);
}

#endif
