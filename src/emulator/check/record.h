// What the checker remembers of each access.
#ifndef PEN_EMULATOR_CHECK_RECORD_H
#define PEN_EMULATOR_CHECK_RECORD_H

#include "emulator/check/order.h"

typedef struct pen_hazard_checker pen_hazard_checker;

enum { PEN_RECORDS = PEN_TIME_REMEMBERED };
enum { PEN_MEMORIES = PEN_TILES + PEN_GRID_BANKS }; // each tile's L1, and then the banks of DRAM

// In a shadow of writes.
enum { PEN_NEVER, PEN_BY_HOST };

typedef enum {
    PEN_USE_LOAD, // these three are by a core or a Tensix thread
    PEN_USE_STORE,
    PEN_USE_AMO,
    PEN_USE_UNPACK,
    PEN_USE_PACK,
    PEN_USE_SEND,    // the rest are by packets: a write takes its data,
    PEN_USE_DELIVER, // and leaves it at the far end;
    PEN_USE_FETCH,   // a read takes its data,
    PEN_USE_LAND,    // and a response leaves it in the sender's L1
    PEN_USE_ATOMIC,
} pen_use;

// An access. Its time says where it is kept.
typedef struct {
    pen_time time;
    pen_time previous; // the write before it to a word that may be a counter
    uint32_t pc, address, bytes;
    union {
        uint32_t flight; // the packet's number in its NIU
        pen_time ends;   // of a store that a signal can overtake: what the core does from then on cannot
    };
    uint32_t value;    // that it left in a word which may be a counter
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
