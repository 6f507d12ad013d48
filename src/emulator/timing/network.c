// Routers and links. A packet owns each virtual channel from its first piece to its last, and those that want it next
// take turns. Pieces of different channels share a link's cycles, and the buffer at its end: a channel that the others
// leave little of it cannot hide the hop's round trip, and slows down (WormholeB0/DRAMTile/README).
#include "emulator/timing/model.h"

static const uint8_t torus_size[PEN_TORUS_AXES] = {PEN_GRID_WIDTH, PEN_GRID_HEIGHT};

pen_message *pen_message_new(pen_network *network) {
    if (network->messages_used == PEN_MAX_MESSAGES)
        return NULL;
    network->messages_used++;
    pen_alarm *recycled = network->free_messages;
    if (!recycled)
        return &network->messages[network->messages_made++];
    network->free_messages = recycled->next;
    return (pen_message *)recycled;
}

void pen_message_free(pen_network *network, pen_message *message) {
    network->messages_used--;
    message->alarm.next = network->free_messages;
    network->free_messages = &message->alarm;
}

// There are enough to fill every buffer with pieces of one flit.
static pen_piece *new_piece(pen_network *network) {
    pen_piece *piece = network->free_pieces;
    if (!piece)
        return &network->pieces[network->pieces_made++];
    network->free_pieces = piece->next;
    return piece;
}

static inline void poke(pen_timing *timing, pen_lane *lane) {
    if (lane->front)
        pen_calendar_set(&timing->calendar, &lane->alarm, PEN_MAX(lane->front->ready, lane->free_at));
}

void pen_lane_poke(pen_timing *timing, pen_lane *lane) {
    poke(timing, lane);
}

// Has a lane take of the pool what it needs for `flits`.
static inline void claim(pen_lane *lane, uint32_t flits) {
    uint32_t claimed = PEN_MAX(flits, PEN_T_OWN_FLITS) - PEN_T_OWN_FLITS;
    lane->link->pooled += claimed - lane->claim;
    lane->claim = claimed;
}

static inline void push(pen_timing *timing, pen_lane *lane, pen_piece *piece) {
    piece->next = NULL;
    lane->flits += piece->flits;
    bool was_empty = !lane->front;
    *(was_empty ? &lane->front : &lane->back->next) = piece;
    lane->back = piece;
    if (was_empty)
        poke(timing, lane);
}

static inline void pop(pen_timing *timing, pen_lane *lane) {
    lane->flits -= lane->front->flits;
    lane->front = lane->front->next;
    poke(timing, lane);
    if (lane->stalls_owner) {
        lane->stalls_owner = false;
        poke(timing, lane->owner);
    }
}

void pen_network_send(pen_timing *timing, pen_lane *source, pen_message *message, pen_spot to, uint64_t ready) {
    message->unsent = (pen_piece){NULL, message, ready, message->flits, to, message->channel, .is_last = true};
    push(timing, source, &message->unsent);
}

// How much a packet would find in its way.
static inline uint32_t crowding(const pen_lane *lane) {
    enum { PACKET_WEIGHT = 4 * PEN_T_BUFFER_FLITS }; // more than a lane can hold
    return PACKET_WEIGHT * (!!lane->owner + !!lane->first_waiter) + lane->flits;
}

static inline pen_lane *choose(pen_station *station, unsigned port, unsigned channel, bool wrapped) {
    pen_lane *lane = &station->lanes[port][channel][wrapped];
    if (channel != PEN_RESPONSE_CHANNEL || crowding(lane) == 0)
        return lane;
    pen_lane *buddy = &station->lanes[port][PEN_RESPONSE_BUDDY][wrapped];
    return crowding(buddy) < crowding(lane) ? buddy : lane;
}

// NoC 0 goes along X first, and NoC 1 along Y. Passing the edge changes the channel, so that no ring can lock up.
// The NIU tells the two apart as well (WormholeB0/NoC/Ordering).
static inline pen_lane *route(const pen_lane *lane, const pen_piece *piece) {
    pen_station *here = lane->station;
    unsigned axis = here->noc;
    if (here->spot.on[axis] == piece->to.on[axis]) {
        axis ^= 1;
        if (here->spot.on[axis] == piece->to.on[axis])
            return choose(here, PEN_LINK_EJECT, piece->channel, lane->wrapped);
    }
    bool wrapped = (lane->port == axis && lane->wrapped) || here->spot.on[axis] == torus_size[axis] - 1;
    return choose(here->neighbours[axis], axis, piece->channel, wrapped);
}

// The flits that a lane may hold, beside what the others on its link have claimed.
static inline uint32_t room_of(const pen_lane *lane) {
    return PEN_MIN(PEN_T_BUFFER_FLITS, PEN_T_OWN_FLITS + PEN_T_POOL_FLITS - lane->link->pooled + lane->claim);
}

// False if `lane` has to wait. It will be poked.
static inline bool may_enter(pen_lane *lane, pen_lane *next) {
    if (!next->owner)
        next->owner = lane;
    if (next->owner == lane) {
        next->stalls_owner = next->flits >= room_of(next);
        return !next->stalls_owner;
    }
    if (!lane->waits) {
        lane->waits = true;
        lane->next_waiter = NULL;
        *(next->first_waiter ? &next->last_waiter->next_waiter : &next->first_waiter) = lane;
        next->last_waiter = lane;
    }
    return false;
}

static inline void release(pen_timing *timing, pen_lane *lane) {
    pen_lane *heir = lane->owner = lane->first_waiter;
    if (heir) {
        lane->first_waiter = heir->next_waiter;
        heir->waits = false;
        poke(timing, heir);
    }
}

void pen_niu_works(pen_timing *timing, const pen_station *station, unsigned port, uint64_t start, uint32_t cycles) {
    if (PEN_UNLIKELY(timing->span_watcher))
        pen_spans_add(timing, pen_station_place(station), PEN_LOAD_NOC0 + station->noc * PEN_LINKS + port, start,
                      cycles);
}

// Books the link into `next`, and returns when the piece will be at its far end.
static inline uint64_t cross(pen_timing *timing, pen_lane *lane, pen_lane *next, uint32_t cycles) {
    pen_link *link = next->link;
    uint64_t start = PEN_MAX(timing->calendar.now, link->free_at);
    bool joins_routers = next->port < PEN_TORUS_AXES;
    if (joins_routers && (next->first_waiter || (start > timing->calendar.now && link->user != lane)))
        cycles += (cycles * PEN_T_CONTENTION_16 + 8) / 16;
    link->user = lane;
    lane->free_at = link->free_at = start + cycles;
    link->load += cycles;
    if (!joins_routers)
        pen_niu_works(timing, next->station, next->port, start, cycles);
    return start + (joins_routers ? PEN_T_HOP : PEN_T_NIU_HOP);
}

// With less than a full buffer, only so many flits cross in each round trip.
static inline void take_room(pen_timing *timing, pen_lane *next, uint32_t flits) {
    uint32_t room = room_of(next);
    claim(next, PEN_MIN(next->flits + flits, room));
    if (room < PEN_T_BUFFER_FLITS)
        next->open_at = timing->calendar.now + (flits * PEN_T_BUFFER_FLITS + room / 2) / room;
}

static void forward(pen_timing *timing, pen_alarm *alarm) {
    pen_lane *lane = (pen_lane *)alarm;
    pen_piece *piece = lane->front;
    pen_lane *next = lane->onward = lane->onward ? lane->onward : route(lane, piece);
    if (!may_enter(lane, next))
        return;
    if (next->open_at > timing->calendar.now) {
        pen_calendar_set(&timing->calendar, alarm, next->open_at);
        return;
    }
    if (next->port < PEN_TORUS_AXES)
        take_room(timing, next, piece->flits);
    piece->ready = cross(timing, lane, next, piece->flits);
    if (piece->is_last) {
        lane->onward = NULL;
        release(timing, next);
    }
    pop(timing, lane);
    claim(lane, PEN_MIN(lane->flits, lane->claim + (uint32_t)PEN_T_OWN_FLITS));
    push(timing, next, piece);
}

static void inject(pen_timing *timing, pen_alarm *alarm) {
    pen_lane *source = (pen_lane *)alarm;
    pen_piece *unsent = source->front;
    pen_message *message = unsent->message;
    if (source == &source->station->requests && message->packet.control & PEN_NOC_CMD_MULTICAST) {
        if (pen_multicast_advance(timing, source))
            pop(timing, source);
        else
            poke(timing, source);
        return;
    }
    pen_lane *next = &source->station->lanes[PEN_LINK_INJECT][message->channel][0];
    if (!may_enter(source, next))
        return;
    if (unsent->flits == message->flits)
        pen_endpoint_started(timing, message);
    pen_piece *piece = new_piece(&timing->network);
    *piece = *unsent;
    piece->flits = PEN_MIN(unsent->flits, PEN_T_BUFFER_FLITS);
    unsent->flits -= piece->flits;
    piece->is_last = unsent->flits == 0;
    uint32_t cycles = piece->flits + pen_l1_transfer(source->station->l1, timing->calendar.now, piece->flits);
    piece->ready = cross(timing, source, next, cycles + (piece->is_last ? pen_bubbles(message->flits) : 0));
    push(timing, next, piece);
    if (!piece->is_last) {
        poke(timing, source);
        return;
    }
    release(timing, next);
    pop(timing, source);
    pen_endpoint_sent(timing, message, source->free_at);
}

static void eject(pen_timing *timing, pen_alarm *alarm) {
    pen_lane *lane = (pen_lane *)alarm;
    pen_piece *piece = lane->front;
    if (!pen_endpoint_take(timing, lane))
        return;
    pop(timing, lane);
    piece->next = timing->network.free_pieces;
    timing->network.free_pieces = piece;
}

static void init_station(pen_network *network, unsigned noc, unsigned x, unsigned y) {
    pen_station *station = &network->stations[noc][y][x];
    station->spot = (pen_spot){{x, y}};
    station->noc = noc;
    station->neighbours[PEN_LINK_X] = &network->stations[noc][y][(x + 1) % PEN_GRID_WIDTH];
    station->neighbours[PEN_LINK_Y] = &network->stations[noc][(y + 1) % PEN_GRID_HEIGHT][x];
    station->requests = station->responses = (pen_lane){.alarm.ring = inject, .station = station};
    for (unsigned port = 0; port < PEN_LINKS; port++)
        for (unsigned i = 0; i < 2 * PEN_CHANNELS; i++)
            station->lanes[port][i / 2][i % 2] = (pen_lane){
                .alarm.ring = port == PEN_LINK_EJECT ? eject : forward,
                .station = station,
                .link = &station->links[port],
                .port = port,
                .wrapped = i % 2,
            };
}

void pen_network_init(pen_network *network) {
    for (unsigned noc = 0; noc < PEN_NOC_COUNT; noc++)
        for (unsigned y = 0; y < PEN_GRID_HEIGHT; y++)
            for (unsigned x = 0; x < PEN_GRID_WIDTH; x++)
                init_station(network, noc, x, y);
}
