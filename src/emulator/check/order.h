// What has happened before what, whatever the speeds of the cores and the NoC.
//
// This is happens-before by vector clocks, in two levels. Events are numbered in the order that the emulator ran them.
// A lane is a part of a tile whose events are in order: a core, a Tensix thread or a unit. A lane's view is its vector
// clock over the lanes of its own tile. What a tile has learnt from other tiles is merged into one pen_vector_clock for
// each NoC, which counts as a lane too, so that views stay small.
//
// Only the last few views of each lane are kept. For an older time a later view is used, which can hide a race but not
// invent one.
#ifndef PEN_EMULATOR_CHECK_ORDER_H
#define PEN_EMULATOR_CHECK_ORDER_H

#include <stdbool.h>

#include "base/arith.h"
#include "base/simd.h"
#include "emulator/bus/board.h"
#include "hw/tensix_modes.h"
#include "hw/tile.h"

typedef int32_t pen_time; // signed, for which every vector instruction set has a comparison

enum { PEN_TIME_REMEMBERED = 1 << 20 };

// The first lanes are the cores, by pen_risc.
enum {
    PEN_LANE_THREAD = PEN_RISC_COUNT,
    PEN_LANE_UNPACKER = PEN_LANE_THREAD + PEN_TENSIX_THREADS,
    PEN_LANE_PACKER = PEN_LANE_UNPACKER + 2,
    PEN_LANE_MATRIX,
    PEN_LANE_SFPU,
    PEN_LANE_RECEIVED, // over NoC 0, and then NoC 1
    PEN_LANES = 16,

    PEN_ISSUERS = PEN_LANE_UNPACKER, // the lanes that run instructions
    PEN_ACTORS = PEN_LANE_MATRIX,    // those that have a view
};

enum { PEN_VIEW_HISTORY = 64, PEN_CLOCK_HISTORY = 16, PEN_NIUS = PEN_TILES * PEN_NOC_COUNT };

typedef struct {
    _Alignas(64) pen_time lanes[PEN_LANES];
} pen_view;

typedef struct {
    uint32_t last;
    pen_time times[PEN_VIEW_HISTORY];
    pen_view views[PEN_VIEW_HISTORY];
} pen_view_history;

// For each NIU, the time of its latest packet that a tile knows of, directly or through other tiles.
typedef struct {
    _Alignas(64) pen_time nius[PEN_NIUS];
} pen_vector_clock;

typedef struct {
    // Takes the latest of three times for each NIU. `into` may be any of them.
    void (*merge)(pen_vector_clock *into, const pen_vector_clock *own,
                  const pen_vector_clock *const senders[PEN_NOC_COUNT]);
} pen_vector_clock_routines;
PEN_SIMD_DECLARE(pen_vector_clock_routines, pen_vector_clock);

typedef struct {
    uint32_t last;
    pen_time times[PEN_CLOCK_HISTORY];
    pen_vector_clock clocks[PEN_CLOCK_HISTORY];
} pen_clock_history;

typedef struct {
    pen_view views[PEN_ACTORS];
    uint32_t changed; // mask of the views that their history lacks
    pen_view_history published[PEN_ACTORS];
    pen_view_history sent[PEN_NOC_COUNT]; // the merged views of this tile's senders, at each packet
    pen_clock_history received[PEN_NOC_COUNT];
} pen_tile_order;

typedef struct {
    pen_time now;
    pen_time settled; // everything up to here is taken to have finished
    const pen_vector_clock_routines *routines;
    pen_tile_order tiles[PEN_TILES];
} pen_order;

typedef struct {
    uint8_t tile, lane;
} pen_actor;

static inline pen_time pen_order_tick(pen_order *order) {
    return ++order->now;
}

static inline bool pen_order_is_settled(const pen_order *order, pen_time time) {
    return time <= order->settled || order->now - time >= PEN_TIME_REMEMBERED;
}

void pen_order_store_view(pen_order *order, pen_actor actor);

// To precede any event of `actor` that another may synchronise with.
static inline void pen_order_publish(pen_order *order, pen_actor actor) {
    if (order->tiles[actor.tile].changed >> actor.lane & 1)
        pen_order_store_view(order, actor);
}

// `actor` learns that another lane of its tile has reached `time`, and nothing more.
static inline void pen_order_advance(pen_order *order, pen_actor actor, unsigned lane, pen_time time) {
    pen_tile_order *tile = &order->tiles[actor.tile];
    if (tile->views[actor.lane].lanes[lane] < time) {
        tile->views[actor.lane].lanes[lane] = time;
        tile->changed |= 1U << actor.lane;
    }
}

// It learns all that another lane of its tile has done and knows.
void pen_order_catch_up(pen_order *order, pen_actor actor, unsigned lane);

// It learns all that `source`, of any tile, had done and published by `time`.
void pen_order_follow(pen_order *order, pen_actor actor, pen_actor source, pen_time time);

// `sender` has just sent a packet, and `actor` learns all that the sender of a packet knew.
void pen_order_send(pen_order *order, pen_actor sender, unsigned noc);
void pen_order_receive(pen_order *order, pen_actor actor, unsigned tile, unsigned noc, pen_time time);

bool pen_order_knows_by_noc(const pen_order *order, pen_actor actor, pen_actor source, pen_time time);

// Whether `actor` knows that `source` has reached `time`.
static inline bool pen_order_knows(const pen_order *order, pen_actor actor, pen_actor source, pen_time time) {
    if (pen_order_is_settled(order, time))
        return true;
    if (actor.tile == source.tile &&
        (actor.lane == source.lane || order->tiles[actor.tile].views[actor.lane].lanes[source.lane] >= time))
        return true;
    return pen_order_knows_by_noc(order, actor, source, time);
}

#endif
