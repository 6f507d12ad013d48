// The weights and the bias of a convolution, which the reader of a team's first core multicasts to the others.
#ifndef PEN_KERNELS_CONVOLUTION_WEIGHTS_H
#define PEN_KERNELS_CONVOLUTION_WEIGHTS_H

#include "device/kernels/convolution/walk.h"

enum { READ_TAGS = 8 }; // a page that is being read has one

// A pair of taps takes the upper halves of their tiles. A last tap by itself takes its own lower half, which is zeros.
PEN_INLINE void read_paired_weights(const pen_tiles *weights, const walk *w, uint32_t to) {
    uint32_t half = PEN_LAYOUT_BYTES(weights->layout) / 2;
    for (uint32_t tap = w->tap; tap < w->tap + w->page_taps; tap += 2)
        for (uint32_t i = 0; i < 2 * w->cols; i++, to += half) {
            bool is_past = tap + i % 2 == w->taps;
            pen_place place =
                pen_tiles_locate(weights, PEN_SELF->banks, w->group * w->taps + tap + i % 2 - is_past, w->col + i / 2);
            pen_noc_read(to, PEN_SELF->bank_xy[place.bank], place.address + is_past * half, half);
        }
}

// Finding each row's place anew would take longer than DRAM does to read it.
PEN_OUTLINE void read_rows(const pen_tiles *weights, uint32_t row, uint32_t count, const walk *w, pen_tile to) {
    uint32_t banks = PEN_SELF->banks, size = pen_tile_size(to), bytes = w->cols * size;
    pen_place place = pen_tiles_locate(weights, banks, row, w->col);
    if (weights->l1_tiles || weights->by_column || place.run < w->cols) {
        for (; count; count--, row++, to.address += bytes)
            pen_read_tiles(to, weights, row, w->col, w->cols, PEN_ALONG_ROW);
        return;
    }
    uint32_t page_bytes = weights->page_tiles * size, laps = weights->strip_pages / banks;
    uint32_t bank_step = weights->strip_pages - laps * banks;
    for (; count; count--, to.address += bytes) {
        pen_noc_read(to.address, PEN_SELF->bank_xy[place.bank], place.address, bytes);
        uint32_t wraps = (place.bank += bank_step) >= banks;
        place.bank -= wraps * banks;
        place.address += (laps + wraps) * page_bytes;
    }
}

PEN_INLINE void read_weights(const pen_tiles *weights, const walk *w, pen_tile to) {
    if (w->pairs_taps)
        return read_paired_weights(weights, w, to.address);
    if (w->is_banded || w->page_channels == w->channels) // the page's rows follow one another
        return read_rows(weights, (w->group * w->taps + w->tap) * (w->is_banded ? 1 : w->channels),
                         w->is_banded ? w->page_taps : w->depth, w, to);
    for (uint32_t tap = w->tap; tap < w->tap + w->page_taps; tap++, to = pen_tile_at(to, w->page_channels * w->cols))
        read_rows(weights, (w->group * w->taps + tap) * w->channels + w->channel, w->page_channels, w, to);
}

// Pages that have been asked of DRAM, have landed here, and have been multicast.
typedef struct {
    uint32_t started, landed, sent;
    uint32_t lap; // the pages of the buffer
    uint32_t bias_bytes;
    uint32_t bytes[PEN_MOST_WEIGHT_PAGES];
} progress;

// As pen_group_send, for the pages before `end`, each with its flag. They share one reservation of the path, and arrive
// in order, so only the last flag is acknowledged. The buffers start empty: their first lap waits for no receiver.
PEN_INLINE void send_pages(pen_group *team, progress *p, uint32_t end) {
    pen_route posted = {team->route.target, 0, team->route.command & ~PEN_NOC_CMD_RESP_MARKED};
    const pen_route *route = posted.command & PEN_NOC_CMD_MULTICAST ? &posted : &team->route;
    uint32_t bias = pen_cb_page(PEN_MATMUL_BIAS).address, flag = pen_outgoing_word(0);
    if (end > p->lap)
        pen_wait_at_least(team->semaphore, (end - p->lap) * team->route.receivers);
    if (pen_stop_requested())
        return;
    if (!p->sent && p->bias_bytes)
        pen_route_send(route, bias, bias, p->bias_bytes, true);
    while (p->sent < end) {
        uint32_t page = pen_cb_page(PEN_MATMUL_RIGHT).address;
        pen_wait_sent(); // the flag before
        pen_route_send(route, page, page, p->bytes[p->sent % PEN_MOST_WEIGHT_PAGES], true);
        PEN_WORD(flag) = ++p->sent;
        pen_publish();
        pen_route_send(p->sent < end ? route : &team->route, team->semaphore, flag, sizeof(uint32_t), p->sent < end);
        pen_cb_advance(PEN_MATMUL_RIGHT);
    }
}

// Reads run as far ahead as L1 allows, and start while the step before still runs.
PEN_INLINE void send_weights(const pen_convolution_args *args, walk *w, pen_group *team) {
    enum { LEAST_UNDER_WAY = 3, MOST_TOGETHER = 4 };
    const pen_tiles *bias = &args->product.bias;
    pen_tiles weights = args->product.right;
    progress p;
    p.started = p.landed = p.sent = 0;
    p.lap = PEN_SELF->cursors[PEN_MATMUL_RIGHT].pages;
    p.bias_bytes = bias->layout ? PEN_SELF->cursors[PEN_MATMUL_BIAS].page_bytes : 0;
    if (!args->right_is_settled)
        pen_await_turn();
    pen_tag_reads(1);
    if (p.bias_bytes)
        pen_read_tiles(pen_cb_page(PEN_MATMUL_BIAS), bias, 0, 0, pen_tiles_across(bias), PEN_ALONG_ROW);
    for (bool has_more = next_block(w) && next_page(w); has_more || p.sent < p.started;) {
        bool can_start = has_more && p.started - p.sent < p.lap && p.started - p.landed < READ_TAGS;
        bool is_behind = can_start && p.sent && p.started - p.landed < LEAST_UNDER_WAY;
        pen_await_initiator(PEN_FOR_READS);
        while (p.landed < p.started && !PEN_COUNTER(REQS_OUTSTANDING + 1 + p.landed % READ_TAGS))
            p.landed++;
        pen_fence();
        if (pen_stop_requested())
            break;
        if (p.sent < p.landed && !is_behind && pen_has_turn()) {
            send_pages(team, &p,
                       p.sent < p.lap ? pen_min(pen_min(p.landed, p.lap), p.sent + MOST_TOGETHER) : p.sent + 1);
        } else if (can_start) {
            if (p.started >= p.lap)
                pen_wait_sent();
            pen_tag_reads(1 + p.started % READ_TAGS);
            read_weights(&weights, w, pen_cb_page_ahead(PEN_MATMUL_RIGHT, p.started - p.sent));
            p.bytes[p.started++ % PEN_MOST_WEIGHT_PAGES] = weights_bytes(w, weights.layout);
            has_more = next_page(w) || (next_block(w) && next_page(w));
        } else if (p.landed < p.started) {
            pen_wait_tagged_reads(1 + p.landed % READ_TAGS);
        } else {
            pen_await_turn();
        }
    }
    pen_tag_reads(0);
}

// For a receiver's reader, once for each page. The sender sums the answers, so none may be a page ahead of the others.
PEN_INLINE void ask_for_weights(pen_group *team) {
    if (team->rounds >= PEN_SELF->cursors[PEN_MATMUL_RIGHT].pages) {
        pen_wait_at_least(team->semaphore, team->rounds);
        pen_cb_reserve(PEN_MATMUL_RIGHT);
        pen_noc_add(team->sender_xy, team->semaphore, 1);
    }
    team->rounds++;
    pen_cb_advance(PEN_MATMUL_RIGHT);
}

// As pen_cb_peek. The unpack thread watches the sender's flag itself, so that the reader is free to run ahead.
PEN_INLINE void await_weights(uint32_t ahead) {
    if (PEN_IS_UNPACK)
        pen_wait_at_least(pen_semaphore(WEIGHTS_SEMAPHORE), PEN_SELF->cursors[PEN_MATMUL_RIGHT].count + ahead + 1);
}

#endif
