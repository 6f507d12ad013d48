// What the checker remembers of each access.
#ifndef PEN_EMULATOR_CHECK_RECORD_H
#define PEN_EMULATOR_CHECK_RECORD_H

#include "emulator/check/order.h"

typedef struct pen_hazard_checker pen_hazard_checker;

enum { PEN_RECORDS = PEN_TIME_REMEMBERED };
enum { PEN_MEMORIES = PEN_TILES + PEN_GRID_BANKS }; // each tile's L1, and then the banks of DRAM

// The two times that name no record: nothing has written these bytes, or the host has.
enum { PEN_NEVER, PEN_BY_HOST };

typedef enum {
    PEN_USE_LOAD, // by a core or a Tensix thread, as are stores and atomics
    PEN_USE_STORE,
    PEN_USE_AMO,
    PEN_USE_UNPACK,
    PEN_USE_PACK,
    PEN_USE_SEND,    // a NoC write reads its source
    PEN_USE_DELIVER, // a NoC write writes its destination
    PEN_USE_FETCH,   // a NoC read reads its source
    PEN_USE_LAND,    // a response writes the requester's L1
    PEN_USE_ATOMIC,
} pen_use;

// An access. The checker keeps it at the index `time % PEN_RECORDS`.
typedef struct {
    pen_time time;
    pen_time previous; // the previous write to this word, if the word may be a flag or a counter
    uint32_t pc, address, bytes;
    union {
        uint32_t flight; // the packet's number in its NIU
        pen_time ends;   // of a store that a signal can overtake: when the core's later accesses no longer can
    };
    uint32_t value;    // what it wrote, if `has_value`
    uint16_t acquired; // mask of the lanes that have synchronised with it
    pen_actor actor;
    uint8_t use, noc, memory;
    union {
        bool has_value; // of a write
        bool is_data;   // of a load: its value is used, but not to decide anything
    };
} pen_record;

static inline bool pen_check_is_packet(const pen_record *access) {
    return access->use >= PEN_USE_SEND;
}

#endif
