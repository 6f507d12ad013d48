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

static const pen_news *news_at(const pen_news_history *history, pen_time time) {
    return &history->news[slot_at(history->times, history->last, PEN_NEWS_HISTORY, time)];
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
    pen_view *pooled = add_view(sent, &sent->views[sent->last % PEN_VIEW_HISTORY], order->now);
    join(pooled->lanes, view->lanes, PEN_LANES);
    pooled->lanes[sender.lane] = PEN_MAX(pooled->lanes[sender.lane], time);
}

void pen_order_send(pen_order *order, pen_actor sender, unsigned noc) {
    send_view(order, sender, noc, &order->tiles[sender.tile].views[sender.lane], order->now);
}

// Packets that are received at one time share an entry.
static pen_news *open_news(pen_news_history *heard, pen_time now) {
    heard->last += heard->times[heard->last % PEN_NEWS_HISTORY] != now;
    heard->times[heard->last % PEN_NEWS_HISTORY] = now;
    return &heard->news[heard->last % PEN_NEWS_HISTORY];
}

void pen_order_receive(pen_order *order, pen_actor actor, unsigned tile, unsigned noc, pen_time time) {
    pen_news_history *heard = &order->tiles[actor.tile].heard[noc];
    const pen_tile_order *sender = &order->tiles[tile];
    const pen_news *own = &heard->news[heard->last % PEN_NEWS_HISTORY], *told[PEN_NOC_COUNT];
    unsigned niu = tile * PEN_NOC_COUNT + noc;
    if (own->nius[niu] < time) {
        const pen_time *when = &view_at(&sender->sent[noc], time)->lanes[PEN_LANE_HEARD];
        for (unsigned by = 0; by < PEN_NOC_COUNT; by++)
            told[by] = when[by] > order->settled ? news_at(&sender->heard[by], when[by]) : own;
        pen_news *news = open_news(heard, order->now);
        order->news->pool(news, own, told);
        news->nius[niu] = PEN_MAX(news->nius[niu], time);
    }
    pen_order_advance(order, actor, PEN_LANE_HEARD + noc, heard->times[heard->last % PEN_NEWS_HISTORY]);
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

bool pen_order_has_heard(const pen_order *order, pen_actor actor, pen_actor source, pen_time time) {
    const pen_tile_order *own = &order->tiles[actor.tile];
    for (unsigned by = 0; by < PEN_NOC_COUNT; by++) {
        pen_time when = own->views[actor.lane].lanes[PEN_LANE_HEARD + by];
        if (when < time)
            continue;
        const pen_time *latest = &news_at(&own->heard[by], when)->nius[source.tile * PEN_NOC_COUNT];
        for (unsigned noc = 0; noc < PEN_NOC_COUNT; noc++)
            if (latest[noc] >= time &&
                view_at(&order->tiles[source.tile].sent[noc], latest[noc])->lanes[source.lane] >= time)
                return true;
    }
    return false;
}
