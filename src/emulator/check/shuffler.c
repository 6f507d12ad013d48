// The seeded mode: cores run at uneven speeds, and NoC requests take effect late and out of order, as far as the ISA
// page NoC/Ordering allows. The board throttles at random.
// Everything is drawn from one generator, so a seed gives the same run each time.
#include <errno.h>
#include <stdlib.h>

#include "base/error.h"
#include "emulator/check/check.h"
#include "emulator/chip/chip.h"

enum {
    MAX_HELD = 32,
    PACES = 10, // a core's longest burst is from 2 to 2 << (PACES - 1) accesses
    SHORTEST_PACE = 2,
    BURSTS_PER_PACE = 64,
    BURSTS_PER_SLEEP = 8,
    LATENCIES = 6, // an NIU holds a request for up to 1 << (LATENCIES - 1) turns of its tile
    TURNS_PER_SKIP = 4,
    TURNS_PER_THROTTLE = 512,
    ORDER_BITS = PEN_NOC_CMD_VC_STATIC | PEN_NOC_CMD_STATIC_VC(7),
};

typedef struct {
    uint32_t registers[PEN_REQUEST_WORDS];
    uint32_t pc, turns_left;
    uint8_t risc;
} held_request;

typedef struct {
    unsigned count;
    held_request requests[MAX_HELD]; // oldest first
} held_queue;

typedef struct {
    uint32_t pace, burst_left;
} core_speed;

typedef struct {
    pen_observer observer;
    pen_emu *emu;
    uint64_t random;
    unsigned held; // in all queues
    held_queue queues[PEN_TILES][PEN_NOC_COUNT];
    core_speed speeds[PEN_TILES][PEN_RISC_COUNT];
} pen_shuffler;

// SplitMix64.
static uint32_t draw(pen_shuffler *shuffler, uint32_t limit) {
    uint64_t z = shuffler->random += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return (uint32_t)((z ^ z >> 31) % limit);
}

// Cores.

static void on_retired(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address) {
    (void)op, (void)address;
    pen_shuffler *shuffler = (pen_shuffler *)self;
    core_speed *speed = &shuffler->speeds[core->agent.tile->index][core->risc];
    if (speed->burst_left-- > 0)
        return;
    if (speed->pace == 0 || draw(shuffler, BURSTS_PER_PACE) == 0)
        speed->pace = SHORTEST_PACE << draw(shuffler, PACES);
    speed->burst_left = draw(shuffler, speed->pace);
    // Only a core that runs out of fuel is tried for sleep in a loop of any shape.
    if (draw(shuffler, BURSTS_PER_SLEEP) == 0)
        core->fuel = 0;
    else
        core->gives_way = true;
}

// Requests.

static uint32_t control_of(const held_request *request) {
    return request->registers[PEN_NOC_CTRL / 4];
}

static bool is_read(const held_request *request) {
    return (control_of(request) & PEN_NOC_CMD_TYPE_MASK) == PEN_NOC_CMD_READ;
}

// Requests of one virtual channel stay in order, but the responses to reads do not.
static bool may_overtake(const held_request *later, const held_request *earlier) {
    if (control_of(earlier) & PEN_NOC_CMD_VC_LINKED)
        return false;
    return (is_read(later) && is_read(earlier)) || !(control_of(later) & PEN_NOC_CMD_VC_STATIC) ||
           (control_of(later) ^ control_of(earlier)) & ORDER_BITS;
}

static void count_under_way(pen_niu *niu, const held_request *request, uint32_t change) {
    uint32_t control = control_of(request);
    unsigned id = (request->registers[PEN_NOC_PACKET_TAG / 4] >> PEN_NOC_TAG_ID_SHIFT) % PEN_NOC_TRANSACTION_IDS;
    uint32_t *outstanding = &niu->counters[PEN_NIU_MST_REQS_OUTSTANDING + id];
    if (is_read(request) || control & PEN_NOC_CMD_RESP_MARKED)
        *outstanding = (*outstanding + change) & PEN_NIU_OUTSTANDING_MASK;
    if ((control & (PEN_NOC_CMD_TYPE_MASK | PEN_NOC_CMD_INLINE)) == PEN_NOC_CMD_WRITE)
        niu->counters[PEN_NIU_MST_WRITE_REQS_OUTGOING + id] += change;
}

static held_queue *queue_of(pen_shuffler *shuffler, const pen_tile *tile, unsigned noc) {
    return &shuffler->queues[tile->index][noc];
}

static void signal_tile(pen_tile *tile) {
    pen_signal_tiles(&tile->agent.bus->signals, tile->row, 1U << tile->noc0.x);
}

// The core has moved on, so a stand-in gives a fault the pc that sent the request.
static void deliver(pen_shuffler *shuffler, pen_tile *tile, unsigned noc, unsigned index) {
    held_queue *queue = queue_of(shuffler, tile, noc);
    held_request request = queue->requests[index];
    memmove(&queue->requests[index], &queue->requests[index + 1], (--queue->count - index) * sizeof request);
    shuffler->held--;
    count_under_way(&tile->nius[noc], &request, UINT32_MAX);
    pen_core sender = {.risc = request.risc, .pc = request.pc, .agent = tile->agent};
    sender.agent.core = &sender;
    pen_core *core = &tile->cores[request.risc];
    if (pen_niu_carry_out(&sender.agent, &tile->nius[noc], request.registers) && core->state != PEN_CORE_IN_RESET)
        core->state = PEN_CORE_FAULTED;
}

static void deliver_all(pen_shuffler *shuffler, pen_tile *tile, unsigned noc) {
    while (queue_of(shuffler, tile, noc)->count > 0)
        deliver(shuffler, tile, noc, 0);
}

static bool is_due(const held_queue *queue, unsigned index) {
    bool due = queue->requests[index].turns_left == 0;
    for (unsigned earlier = 0; due && earlier < index; earlier++)
        due = may_overtake(&queue->requests[index], &queue->requests[earlier]);
    return due;
}

static bool on_turn(pen_observer *self, pen_tile *tile) {
    pen_shuffler *shuffler = (pen_shuffler *)self;
    if (draw(shuffler, TURNS_PER_THROTTLE) == 0)
        pen_arc_toggle_throttle(&shuffler->emu->arc);
    if (draw(shuffler, TURNS_PER_SKIP) == 0)
        return false;
    for (unsigned noc = 0; noc < PEN_NOC_COUNT; noc++) {
        held_queue *queue = queue_of(shuffler, tile, noc);
        for (unsigned index = 0; index < queue->count;) {
            if (is_due(queue, index))
                deliver(shuffler, tile, noc, index);
            else if (queue->requests[index++].turns_left > 0)
                queue->requests[index - 1].turns_left--;
        }
        if (queue->count > 0)
            signal_tile(tile);
    }
    return true;
}

// An access over PCIe takes longer than any request is under way.
static void on_packet(pen_observer *self, const pen_packet *packet) {
    pen_shuffler *shuffler = (pen_shuffler *)self;
    for (unsigned index = 0; !packet->tile && shuffler->held > 0 && index < PEN_TILES; index++)
        for (unsigned noc = 0; noc < PEN_NOC_COUNT; noc++)
            deliver_all(shuffler, &shuffler->emu->array.tiles[index], noc);
}

// A transfer that the NIU splits changes the initiator's registers as it goes.
static bool can_be_held(const pen_agent *who, const pen_tile *tile, const uint32_t *registers) {
    uint32_t control = registers[PEN_NOC_CTRL / 4];
    bool has_length = !(control & (PEN_NOC_CMD_ATOMIC | PEN_NOC_CMD_INLINE | PEN_NOC_CMD_BYTE_ENABLE));
    return who->core && who->tile == tile && !tile->array->serves_niu_write &&
           !(has_length && registers[PEN_NOC_AT_LEN_BE / 4] > PEN_NOC_BURST_BYTES);
}

static pen_access on_send(pen_observer *self, const pen_agent *who, pen_niu *niu, unsigned initiator) {
    pen_shuffler *shuffler = (pen_shuffler *)self;
    pen_tile *tile = niu->owner.agent->tile;
    unsigned noc = niu->noc;
    held_queue *queue = queue_of(shuffler, tile, noc);
    uint32_t *registers = tile->nius[noc].requests[initiator];
    pen_niu_announce(who, niu, initiator);
    if (!can_be_held(who, tile, registers)) {
        deliver_all(shuffler, tile, noc);
        return pen_niu_carry_out(who, niu, registers);
    }
    if (queue->count == MAX_HELD)
        deliver(shuffler, tile, noc, 0);
    held_request *request = &queue->requests[queue->count++];
    *request = (held_request){
        .pc = who->core->pc, .risc = who->core->risc, .turns_left = draw(shuffler, 1U << draw(shuffler, LATENCIES))};
    memcpy(request->registers, registers, sizeof request->registers);
    count_under_way(&tile->nius[noc], request, 1);
    shuffler->held++;
    signal_tile(tile);
    return PEN_ACCESS_DONE;
}

static void on_close(pen_observer *self) {
    free(self);
}

pen_status pen_shuffler_open(pen_emu *emu, pen_error *err) {
    const char *setting = getenv("PENROSE_SEED");
    if (!setting || !*setting)
        return PEN_OK;
    errno = 0;
    uint64_t seed = strtoull(setting, NULL, 10);
    if (errno || setting[strspn(setting, "0123456789")])
        return pen_fail(err, PEN_ERR_ARGUMENT, "PENROSE_SEED is \"%s\", not a whole number of up to 64 bits", setting);
    pen_shuffler *shuffler = calloc(1, sizeof *shuffler);
    if (!shuffler)
        return pen_fail_no_memory(err);
    shuffler->observer = (pen_observer){.close = on_close,
                                        .skips_repeats = true,
                                        .turn = on_turn,
                                        .retired = on_retired,
                                        .packet = on_packet,
                                        .send = on_send};
    shuffler->emu = emu;
    shuffler->random = seed;
    pen_emu_add_observer(emu, &shuffler->observer);
    return PEN_OK;
}
