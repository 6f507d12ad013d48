#include "emulator/check/order.h"

// True if `into` has changed.
static inline bool join(pen_time *restrict into, const pen_time *restrict from, unsigned count) {
    int changed = 0;
    for (unsigned i = 0; i < count; i++) {
        changed |= from[i] > into[i];
        into[i] = PEN_MAX(into[i], from[i]);
    }
    return changed;
}

// The slot of a history that held at `time`, or else its oldest.
static inline unsigned slot_at(const pen_time *times, uint32_t last, unsigned depth, pen_time time) {
    for (unsigned older = 0; older < depth - 1 && times[last % depth] > time; older++)
        last--;
    return last % depth;
}

static const pen_view *view_at(const pen_view_history *history, pen_time time) {
    return &history->views[slot_at(history->times, history->last, PEN_VIEW_HISTORY, time)];
}

static const pen_vector_clock *clock_at(const pen_clock_history *history, pen_time time) {
    return &history->clocks[slot_at(history->times, history->last, PEN_CLOCK_HISTORY, time)];
}

static pen_view *add_view(pen_view_history *history, const pen_view *view, pen_time time) {
    unsigned slot = ++history->last % PEN_VIEW_HISTORY;
    history->times[slot] = time;
    history->views[slot] = *view;
    return &history->views[slot];
}

void pen_order_store_view(pen_order *order, pen_actor actor) {
    pen_tile_order *tile = &order->tiles[actor.tile];
    add_view(&tile->published[actor.lane], &tile->views[actor.lane], pen_order_tick(order));
    tile->changed &= ~(1U << actor.lane);
}

static void learn(pen_order *order, pen_actor actor, const pen_view *view, unsigned lane, pen_time time) {
    pen_tile_order *tile = &order->tiles[actor.tile];
    tile->changed |= (uint32_t)join(tile->views[actor.lane].lanes, view->lanes, PEN_LANES) << actor.lane;
    pen_order_advance(order, actor, lane, time);
}

void pen_order_catch_up(pen_order *order, pen_actor actor, unsigned lane) {
    if (lane != actor.lane)
        learn(order, actor, &order->tiles[actor.tile].views[lane], lane, pen_order_tick(order));
}

static void send_view(pen_order *order, pen_actor sender, unsigned noc, const pen_view *view, pen_time time) {
    pen_view_history *sent = &order->tiles[sender.tile].sent[noc];
    pen_view *merged = add_view(sent, &sent->views[sent->last % PEN_VIEW_HISTORY], order->now);
    join(merged->lanes, view->lanes, PEN_LANES);
    merged->lanes[sender.lane] = PEN_MAX(merged->lanes[sender.lane], time);
}

void pen_order_send(pen_order *order, pen_actor sender, unsigned noc) {
    send_view(order, sender, noc, &order->tiles[sender.tile].views[sender.lane], order->now);
}

// Packets that are received at one time share an entry.
static pen_vector_clock *open_clock(pen_clock_history *received, pen_time now) {
    received->last += received->times[received->last % PEN_CLOCK_HISTORY] != now;
    received->times[received->last % PEN_CLOCK_HISTORY] = now;
    return &received->clocks[received->last % PEN_CLOCK_HISTORY];
}

void pen_order_receive(pen_order *order, pen_actor actor, unsigned tile, unsigned noc, pen_time time) {
    pen_clock_history *received = &order->tiles[actor.tile].received[noc];
    const pen_tile_order *sender = &order->tiles[tile];
    const pen_vector_clock *own = &received->clocks[received->last % PEN_CLOCK_HISTORY], *senders[PEN_NOC_COUNT];
    unsigned niu = tile * PEN_NOC_COUNT + noc;
    if (own->nius[niu] < time) {
        const pen_time *when = &view_at(&sender->sent[noc], time)->lanes[PEN_LANE_RECEIVED];
        for (unsigned by = 0; by < PEN_NOC_COUNT; by++)
            senders[by] = when[by] > order->settled ? clock_at(&sender->received[by], when[by]) : own;
        pen_vector_clock *clock = open_clock(received, order->now);
        order->routines->merge(clock, own, senders);
        clock->nius[niu] = PEN_MAX(clock->nius[niu], time);
    }
    pen_order_advance(order, actor, PEN_LANE_RECEIVED + noc, received->times[received->last % PEN_CLOCK_HISTORY]);
}

void pen_order_follow(pen_order *order, pen_actor actor, pen_actor source, pen_time time) {
    const pen_tile_order *tile = &order->tiles[source.tile];
    if (actor.tile != source.tile) { // as if the source had sent a packet then
        pen_order_tick(order);
        send_view(order, source, 0, view_at(&tile->published[source.lane], time), time);
        pen_order_receive(order, actor, source.tile, 0, order->now);
    } else if (actor.lane != source.lane && tile->views[actor.lane].lanes[source.lane] < time) {
        learn(order, actor, view_at(&tile->published[source.lane], time), source.lane, time);
    }
}

bool pen_order_knows_by_noc(const pen_order *order, pen_actor actor, pen_actor source, pen_time time) {
    const pen_tile_order *own = &order->tiles[actor.tile];
    for (unsigned by = 0; by < PEN_NOC_COUNT; by++) {
        pen_time when = own->views[actor.lane].lanes[PEN_LANE_RECEIVED + by];
        if (when < time)
            continue;
        const pen_time *latest = &clock_at(&own->received[by], when)->nius[source.tile * PEN_NOC_COUNT];
        for (unsigned noc = 0; noc < PEN_NOC_COUNT; noc++)
            if (latest[noc] >= time &&
                view_at(&order->tiles[source.tile].sent[noc], latest[noc])->lanes[source.lane] >= time)
                return true;
    }
    return false;
}
