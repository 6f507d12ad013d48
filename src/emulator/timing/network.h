// The two NoCs: wormhole routing on a torus, with virtual channels and short buffers (BlackholeA0/NoC/RoutingPaths).
// A packet moves in pieces of a buffer's length. Places are in each NoC's own coordinates, so all traffic flows towards
// higher X and Y.
#ifndef PEN_EMULATOR_TIMING_NETWORK_H
#define PEN_EMULATOR_TIMING_NETWORK_H

#include "emulator/bus/observer.h"
#include "emulator/timing/calendar.h"
#include "emulator/timing/l1.h"

// The links that end at a place: from its two neighbours, from its NIU and to its NIU.
enum { PEN_LINK_X, PEN_LINK_Y, PEN_LINK_INJECT, PEN_LINK_EJECT, PEN_LINKS, PEN_TORUS_AXES = 2 };

// A request keeps the channel that it was sent on. A response may change to the buddy channel at any router.
enum { PEN_REQUEST_CHANNELS = 4, PEN_RESPONSE_CHANNEL = PEN_REQUEST_CHANNELS, PEN_RESPONSE_BUDDY, PEN_CHANNELS };

enum { PEN_HUNDREDTHS = 100 }; // of a cycle, in the times whose names end in _100

typedef struct {
    uint8_t on[PEN_TORUS_AXES];
} pen_spot;

typedef struct pen_message pen_message;
typedef struct pen_station pen_station;
typedef struct pen_lane pen_lane;

typedef struct pen_piece {
    struct pen_piece *next;
    pen_message *message;
    uint64_t ready; // when its first flit is there
    uint32_t flits;
    pen_spot to;
    uint8_t channel;
    bool is_last;
} pen_piece;

// A request on its way, which then turns into its response.
struct pen_message {
    pen_alarm alarm;
    pen_piece unsent;
    uint8_t channel;
    bool has_path; // of a multicast
    uint32_t flits;
    pen_station *origin, *far;
    pen_packet packet;
};

typedef struct {
    uint64_t free_at;
    const pen_lane *user;    // the latest
    uint64_t load;           // cycles for which it has been booked
    uint64_t reserved_until; // by a multicast
    uint32_t pooled;         // flits of the shared buffer at its end that lanes have claimed
} pen_link;

// A queue of pieces: the buffer of one virtual channel at the end of a link, or what an NIU has to send.
struct pen_lane {
    pen_alarm alarm;
    pen_piece *front, *back;
    uint64_t free_at, open_at; // for the next piece to leave, and to enter
    uint32_t flits;
    uint8_t claim; // its part of `link->pooled`
    uint8_t port;  // which of its station's links it ends
    bool wrapped : 1, waits : 1, stalls_owner : 1;
    pen_link *link;
    pen_station *station;
    pen_lane *owner, *onward; // where the packet that is coming in is from, and where the one that is leaving goes
    pen_lane *first_waiter, *last_waiter, *next_waiter;
} __attribute__((aligned(64)));

// A router and its NIU.
struct pen_station {
    pen_spot spot;
    uint8_t noc;
    bool linked;         // the last multicast kept its path
    uint32_t reads_held; // others', whose responses have not left
    uint32_t last_read;  // which of the lanes that end at the NIU brought the latest of them
    uint64_t accepts_at_100;
    uint32_t unaccepted[PEN_NOC_INITIATORS]; // packets
    pen_timed_l1 *l1;                        // NULL unless it is a Tensix tile's
    pen_station *neighbours[PEN_TORUS_AXES];
    pen_link links[PEN_LINKS];
    pen_lane requests, responses;
    pen_lane lanes[PEN_LINKS][PEN_CHANNELS][2]; // before and after the dateline
};

enum {
    PEN_MAX_PIECES =
        PEN_NOC_COUNT * PEN_GRID_WIDTH * PEN_GRID_HEIGHT * PEN_LINKS * PEN_CHANNELS * 2 * PEN_T_BUFFER_FLITS,
    PEN_MAX_MESSAGES = 1 << 20,
};

// A DRAM bank, or the host's memory.
typedef struct {
    uint64_t free_at_100, load_100;
    uint64_t reads_end_100;  // when the latest read will have been served
    uint64_t write_turn_100; // when it takes more of a write, however many reads it has in hand
} pen_timed_memory;

typedef struct {
    pen_station stations[PEN_NOC_COUNT][PEN_GRID_HEIGHT][PEN_GRID_WIDTH];
    pen_timed_memory memories[PEN_GRID_BANKS + 1]; // the last is the host's
    pen_piece *free_pieces;
    pen_alarm *free_messages;
    size_t pieces_made, messages_made, messages_used;
    pen_piece pieces[PEN_MAX_PIECES];
    pen_message messages[PEN_MAX_MESSAGES];
} pen_network;

static inline pen_station *pen_station_at(pen_network *network, unsigned noc, pen_grid_xy noc0) {
    pen_grid_xy at = noc ? pen_grid_mirror(noc0) : noc0;
    return &network->stations[noc][at.y][at.x];
}

static inline pen_grid_xy pen_station_place(const pen_station *station) {
    pen_grid_xy at = {station->spot.on[PEN_LINK_X], station->spot.on[PEN_LINK_Y]};
    return station->noc ? pen_grid_mirror(at) : at;
}

// What an NIU takes to send a packet, beyond a cycle for each flit.
static inline uint32_t pen_bubbles(uint32_t flits) {
    return (uint32_t)pen_ceil_div(flits, PEN_T_FLITS_PER_BUBBLE) - (flits == 1);
}

// network.c

void pen_network_init(pen_network *network);

// NULL if PEN_MAX_MESSAGES are in use.
pen_message *pen_message_new(pen_network *network);
void pen_message_free(pen_network *network, pen_message *message);

// Queues a message at an NIU, to leave no earlier than `ready`.
void pen_network_send(pen_timing *timing, pen_lane *source, pen_message *message, pen_spot to, uint64_t ready);

// Has a lane try to move its first piece.
void pen_lane_poke(pen_timing *timing, pen_lane *lane);

// Notes for a trace that the link from or to a station's NIU is at work.
void pen_niu_works(pen_timing *timing, const pen_station *station, unsigned port, uint64_t start, uint32_t cycles);

// endpoints.c

void pen_endpoint_send(pen_observer *self, const pen_packet *packet);

// A message's first piece has left, or its last will have by `time`.
void pen_endpoint_started(pen_timing *timing, const pen_message *message);
void pen_endpoint_sent(pen_timing *timing, pen_message *message, uint64_t time);

// Offers the first piece of a lane that ends at an NIU. One that is refused is offered again when there may be room.
bool pen_endpoint_take(pen_timing *timing, pen_lane *lane);

// All of a write or an atomic will be at `message->far` by `time`.
void pen_endpoint_deliver(pen_timing *timing, pen_message *message, uint64_t time);

// multicast.c

// Moves the multicast at the front of `source` on. False if it needs another call, at `source->free_at`.
bool pen_multicast_advance(pen_timing *timing, pen_lane *source);

#endif
