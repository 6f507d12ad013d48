// A row kernel's reader and writer. The kernel starts early (hw/protocol.h), so both wait for their turn before their
// first transfer.
#ifndef PEN_KERNELS_ROW_DATA_MOVEMENT_H
#define PEN_KERNELS_ROW_DATA_MOVEMENT_H

#include "device/kernels/rows/parts.h"

PEN_INLINE void start_affine(const pen_row_args *args, uint32_t options, uint32_t col, uint32_t count) {
    FOR_AFFINE (cb, options)
        pen_read_tiles(pen_cb_page(cb), &args->affine[cb - PEN_ROW_WEIGHT], 0, col, count, PEN_ALONG_ROW);
}

// The reader sends the summaries, whenever it has to wait for something else. If the writer sent them, they would queue
// behind the previous strip's results.
typedef struct {
    uint32_t parts, part, sent;        // `parts` is 0 until the team is known, and if a strip is one part
    uint16_t team[PEN_ROW_MOST_PARTS]; // from this core on, so that not all send to the same one at once
} sender;

// Sends an initiator's last request to the rest of the team. `far` is the register that names the other end.
PEN_INLINE void repeat_for_team(const sender *from, uint32_t initiator, uint32_t far) {
    for (const uint16_t *xy = from->team + 1, *end = from->team + from->parts; xy != end; xy++) {
        uint32_t to = *xy;
        pen_await_initiator(initiator);
        PEN_WORD(PEN_NOC_REG(PEN_NOC, initiator, far)) = to;
        PEN_INITIATOR(initiator, CMD_CTRL) = 1;
    }
}

PEN_OUTLINE void send_summary(sender *from) {
    pen_tile page = summaries_page(from->sent);
    uint32_t parts = from->parts, arrived = summaries_semaphore(from->sent++);
    uint32_t bytes = PEN_ROW_SUMMARY_TILES * pen_tile_size(page), own = pen_cb_wait(PEN_ROW_SUMMARY).address;
    choose_write_channel(USUAL_CHANNEL + 1); // not behind the reads that wait for a bank
    pen_noc_write_l1(from->team[0], page.address + from->part * bytes, own, bytes);
    repeat_for_team(from, PEN_FOR_WRITES, PEN_NOC_RET_ADDR_HI);
    PEN_SELF->acks += parts - 1;
    choose_write_channel(USUAL_CHANNEL);
    pen_wait_writes();
    pen_noc_add(from->team[0], arrived, 1);
    repeat_for_team(from, PEN_FOR_ATOMICS, PEN_NOC_TARG_ADDR_HI);
    PEN_SELF->atomics += parts - 1;
    pen_cb_pop(PEN_ROW_SUMMARY);
}

PEN_INLINE void send_if_ready(sender *from) {
    if (from->parts && pen_cb_full_pages(PEN_ROW_SUMMARY))
        send_summary(from);
}

#define SEND_UNTIL(from, condition) PEN_WAIT_UNTIL((condition) || (send_if_ready(from), false))

// `affine` has the options for which the page needs the weight and the bias.
PEN_INLINE void read_page(const pen_row_args *args, sender *from, const strip_part *s, uint32_t col, uint32_t count,
                          uint32_t affine) {
    SEND_UNTIL(from, pen_cb_free_pages(PEN_ROW_IN));
    FOR_AFFINE (cb, affine)
        SEND_UNTIL(from, pen_cb_free_pages(cb));
    pen_read_tiles(pen_cb_page(PEN_ROW_IN), &args->in, s->row, s->head_col + col, count, PEN_ALONG_ROW);
    start_affine(args, affine, col, count);
    if (!from->parts || !SEND_UNTIL(from, PEN_COUNTER(RD_RESP_RECEIVED) == PEN_SELF->reads))
        pen_wait_reads();
    pen_cb_push(PEN_ROW_IN);
    FOR_AFFINE (cb, affine)
        pen_cb_push(cb);
}

PEN_INLINE void find_team(sender *from, uint32_t parts, uint32_t part) {
    uint32_t first = stream_core() - part;
    for (uint32_t i = 0; i < parts; i++)
        from->team[i] = stream_core_xy(first + (part + i) % parts);
    from->parts = parts;
    from->part = part;
}

PEN_READER void row_read(const pen_row_args *args) {
    uint32_t options = row_options(args), rounds = 0;
    bool resident = options & PEN_ROW_RESIDENT;
    sender from;
    from.parts = from.sent = 0;
    pen_await_buffers();
    FOR_MY_PARTS(s, args) {
        if (!rounds && !pen_has_turn()) { // there is time to spare
            if (args->parts > 1)
                find_team(&from, args->parts, s.part);
            pen_await_turn();
        }
        for (uint32_t passes = resident ? 1 : 1 + !!(options & PEN_ROW_CENTRES) + !(options & PEN_ROW_REDUCES); passes;
             passes--)
            FOR_PAGES (col, count, s.first, s.end, args->page_tiles) {
                read_page(args, &from, &s, col, count, passes == 1 && !resident ? options : 0);
                if (!from.parts && args->parts > 1) // after the first page, which must not wait for this
                    find_team(&from, args->parts, s.part);
            }
        rounds++;
    }
    while (from.parts && from.sent < rounds)
        send_summary(&from);
}

// A core has the same part of every strip, so if parts are resident it needs its weights and biases only once. Those
// usually lie in one bank, which would fall behind if every core read it. So one team in eight reads them, and passes
// them on. A folded row is too quick to wait for that, and each team reads its own.
PEN_INLINE void fetch_affine(const pen_row_args *args, uint32_t options, const strip_part *s) {
    enum { SHARING_TEAMS = 8 };
    uint32_t core = stream_core(), parts = args->parts, tiles = s->end - s->first;
    uint32_t sharing = options & PEN_ROW_FOLDED ? 1 : SHARING_TEAMS;
    uint32_t end = pen_min(core + sharing * parts, args->teams * parts);
    if (core / parts % sharing) {
        pen_wait_at_least(pen_semaphore(AFFINE_SEMAPHORE), 1);
    } else {
        // A short row in DRAM may share a bank with the weights. The row is needed first, so it is read first.
        if (options & PEN_ROW_FOLDED && !args->in.l1_tiles && parts > 1)
            PEN_WAIT_UNTIL(pen_cb_full_pages(PEN_ROW_IN));
        start_affine(args, options, s->first, tiles);
        pen_wait_reads();
        for (uint32_t other = core + parts; other < end; other += parts)
            FOR_AFFINE (cb, options) {
                pen_tile page = pen_cb_page(cb);
                pen_noc_write_l1(stream_core_xy(other), page.address, page.address, tiles * pen_tile_size(page));
            }
        pen_wait_writes();
        for (uint32_t other = core + parts; other < end; other += parts)
            pen_noc_add(stream_core_xy(other), pen_semaphore(AFFINE_SEMAPHORE), 1);
    }
    FOR_AFFINE (cb, options)
        pen_cb_push(cb);
}

PEN_WRITER void row_write(const pen_row_args *args) {
    uint32_t options = row_options(args);
    FOR_MY_PARTS(s, args) {
        if (s.round == 0)
            pen_await_turn();
        if (s.round == 0 && options & PEN_ROW_RESIDENT && options & (PEN_ROW_WEIGHTED | PEN_ROW_BIASED))
            fetch_affine(args, options, &s);
        if (!(options & PEN_ROW_REDUCES))
            FOR_PAGES (col, count, s.first, s.end, args->page_tiles)
                stream_out(PEN_ROW_OUT, &args->out, s.row, s.head_col + col, count);
        else if (s.part == 0)
            stream_out(PEN_ROW_OUT, &args->out, s.row, 0, 1);
    }
}

#endif
