// A multicast first reserves its whole tree against other multicasts, and then takes its cycles of every link in it at
// once. The tree goes along the major axis to the rectangle, along the minor axis through it, and branches along the
// major axis again (BlackholeA0/NoC/RoutingPaths).
#include "emulator/timing/model.h"

enum { MAX_TREE_LINKS = PEN_GRID_WIDTH * PEN_GRID_HEIGHT * PEN_LINKS, RETRY_CYCLES = 64 };

typedef struct {
    pen_station *station;
    pen_node node;
    uint32_t hops;
} receiver;

typedef struct {
    uint32_t link_count, receiver_count, depth;
    pen_link *links[MAX_TREE_LINKS];
    receiver receivers[PEN_TILES];
} tree;

static pen_station *extend(tree *t, const pen_station *from, unsigned axis) {
    t->links[t->link_count++] = &from->neighbours[axis]->links[axis];
    return from->neighbours[axis];
}

static void visit(tree *t, const pen_receivers *receivers, pen_station *station, uint32_t hops) {
    pen_grid_xy at = pen_station_place(station);
    unsigned row = at.y - PEN_GRID_FIRST_ROW_Y;
    if (!(receivers->rows >> row & 1 && pen_receivers_in_row(receivers, row) >> at.x & 1))
        return;
    t->links[t->link_count++] = &station->links[PEN_LINK_EJECT];
    t->receivers[t->receiver_count++] = (receiver){station, {PEN_GRID_TENSIX, pen_tile_index(at.x, row), at}, hops};
    t->depth = PEN_MAX(t->depth, hops);
}

// A rectangle that wraps round the torus is taken as the one that bounds it.
static void grow(tree *t, pen_network *network, const pen_message *message) {
    const pen_receivers *receivers = &message->packet.receivers;
    pen_grid_xy low = {__builtin_ctz(receivers->xs), PEN_GRID_FIRST_ROW_Y + __builtin_ctz(receivers->rows)};
    pen_grid_xy high = {31 - __builtin_clz(receivers->xs), PEN_GRID_FIRST_ROW_Y + 31 - __builtin_clz(receivers->rows)};
    unsigned noc = message->packet.noc, major = !!(message->packet.control & PEN_NOC_CMD_MULTICAST_Y_MAJOR);
    pen_spot first = pen_station_at(network, noc, noc ? high : low)->spot;
    pen_spot last = pen_station_at(network, noc, noc ? low : high)->spot;

    pen_station *trunk = message->origin;
    t->link_count = t->receiver_count = t->depth = 0;
    t->links[t->link_count++] = &trunk->links[PEN_LINK_INJECT];
    uint32_t hops = 0;
    for (unsigned turn = 0; turn < PEN_TORUS_AXES; turn++)
        for (unsigned axis = major ^ turn; trunk->spot.on[axis] != first.on[axis]; hops++)
            trunk = extend(t, trunk, axis);
    for (;; trunk = extend(t, trunk, !major), hops++) {
        pen_station *branch = trunk;
        for (uint32_t depth = hops;; branch = extend(t, branch, major), depth++) {
            visit(t, receivers, branch, depth);
            if (branch->spot.on[major] == last.on[major])
                break;
        }
        if (trunk->spot.on[!major] == last.on[!major])
            return;
    }
}

static void hold_path(const tree *t, uint64_t until) {
    for (uint32_t i = 0; i < t->link_count; i++)
        pen_delay_until(&t->links[i]->reserved_until, until + PEN_T_RELEASE);
}

// Returns when to go on.
static uint64_t reserve(const tree *t, pen_message *message, uint64_t now) {
    uint64_t free_at = now;
    for (uint32_t i = 0; i < t->link_count; i++)
        pen_delay_until(&free_at, t->links[i]->reserved_until);
    if (free_at > now)
        return free_at;
    message->has_path = true;
    uint64_t reserved_at = now + (uint64_t)t->depth * PEN_T_RESERVE_HOP;
    hold_path(t, reserved_at + message->flits);
    return reserved_at;
}

// The whole tree moves at the pace of the L1 that is busiest.
static uint32_t lost_in_l1(const tree *t, const pen_message *message, uint64_t now) {
    uint32_t lost = pen_l1_transfer(message->origin->l1, now, message->flits);
    for (uint32_t i = 0; i < t->receiver_count && message->flits > 1; i++) {
        uint32_t here = pen_l1_transfer(t->receivers[i].station->l1, now, message->flits);
        lost = PEN_MAX(lost, here);
    }
    return lost;
}

// Returns when the last flit has left.
static uint64_t transmit(const tree *t, uint32_t flits, uint64_t now) {
    uint64_t end = now + flits + pen_bubbles(flits);
    for (uint32_t i = 0; i < t->link_count; i++) {
        pen_link *link = t->links[i];
        link->free_at = PEN_MAX(link->free_at, now) + flits;
        link->load += flits;
        pen_delay_until(&end, link->free_at);
    }
    hold_path(t, end);
    return end;
}

bool pen_multicast_advance(pen_timing *timing, pen_lane *source) {
    pen_network *network = &timing->network;
    pen_message *message = source->front->message;
    uint64_t now = timing->calendar.now;
    tree t;
    grow(&t, network, message);
    if (!message->has_path && !source->station->linked) {
        source->free_at = reserve(&t, message, now);
        return false;
    }
    if (network->messages_used + t.receiver_count > PEN_MAX_MESSAGES) {
        source->free_at = now + RETRY_CYCLES;
        return false;
    }
    source->station->linked = message->packet.control & PEN_NOC_CMD_VC_LINKED;
    source->free_at = transmit(&t, message->flits + lost_in_l1(&t, message, now), now);
    pen_niu_works(timing, source->station, PEN_LINK_INJECT, source->free_at - message->flits, message->flits);
    // The last receiver gets the message itself.
    pen_message sent = *message;
    for (uint32_t i = 0; i < t.receiver_count; i++) {
        pen_message *copy = i + 1 < t.receiver_count ? pen_message_new(network) : message;
        *copy = sent;
        copy->far = t.receivers[i].station;
        copy->packet.node = t.receivers[i].node;
        uint64_t arrival = source->free_at + 2 * PEN_T_NIU_HOP + t.receivers[i].hops * PEN_T_HOP;
        pen_niu_works(timing, copy->far, PEN_LINK_EJECT, arrival - sent.flits, sent.flits);
        pen_endpoint_deliver(timing, copy, arrival);
    }
    pen_endpoint_started(timing, &sent);
    pen_endpoint_sent(timing, &sent, source->free_at);
    return true;
}
