// The checker's view of NoC packets, and of the waits that put them in order.
#ifndef PEN_EMULATOR_CHECK_PACKETS_H
#define PEN_EMULATOR_CHECK_PACKETS_H

#include "emulator/check/record.h"
#include "emulator/noc/niu.h"

enum {
    PEN_FLIGHTS = 512, // an NIU's older packets are taken to have finished
    PEN_ARRIVALS = 32,
};

// A packet in flight. `left` and `landed` hold, for each lane of the sender, when that lane learnt that the data had
// left L1, and that the packet had arrived.
typedef struct {
    pen_time time;
    uint32_t channel;   // packets that share one stay in order
    uint32_t far_end;   // tells destinations apart
    uint32_t responses; // how many it brings
    uint8_t kind, id;
    pen_time left[PEN_ISSUERS], landed[PEN_ISSUERS];
} pen_flight;

typedef struct {
    uint32_t sent;                                       // the number of the latest packet, counting from 1
    uint32_t forgotten;                                  // packets up to this one are taken to have arrived
    bool linked;                                         // the next packet keeps the channel
    uint32_t latest[PEN_NIU_MST_COUNTERS];               // the last packet that moves each counter
    uint32_t awaited[PEN_ISSUERS][PEN_NIU_MST_COUNTERS]; // the last that each lane has waited for, by counter
    pen_time busy[PEN_NOC_INITIATORS];                   // each initiator's request, until software sees it free
    pen_flight flights[PEN_FLIGHTS];
} pen_niu_check;

// At `time`, `witness` saw a packet's data, so the earlier packets of that virtual channel had arrived too.
typedef struct {
    uint32_t channel, flight;
    pen_time time;
    pen_actor witness;
    uint8_t tile, noc;
} pen_arrival;

// The latest arrivals at one memory, as a ring.
typedef struct {
    uint32_t arrival_count;
    pen_arrival arrivals[PEN_ARRIVALS];
} pen_arrivals;

// Keeps another access by the packet that made `access`.
pen_record *pen_check_record_part(pen_hazard_checker *checker, const pen_record *access, pen_use use, unsigned memory,
                                  uint32_t address);

void pen_check_packet(pen_observer *self, const pen_packet *packet);
bool pen_check_packet_is_done(pen_hazard_checker *checker, const pen_record *earlier, const pen_record *later);
bool pen_check_multicast_is_done(pen_hazard_checker *checker, const pen_record *earlier, const pen_record *later);
void pen_check_packet_seen(pen_hazard_checker *checker, const pen_record *write, pen_actor witness);

// A lane's load from an NIU. `core` is NULL for a Tensix thread.
void pen_check_niu_load(pen_hazard_checker *checker, pen_actor actor, const pen_core *core, const pen_rv_op *op,
                        uint32_t address);
void pen_check_niu_store(pen_hazard_checker *checker, const pen_core *core, uint32_t address);

#endif
