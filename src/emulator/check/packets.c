// When a packet is known to have left and to have arrived (ISA: NoC/Counters and NoC/Ordering): by a wait on a counter
// that it moves, or because a later packet of its virtual channel is.
#include "emulator/check/checker.h"
#include "emulator/check/probe.h"

enum { STATIC_CHANNELS = 8 };

static pen_niu_check *niu_of(pen_hazard_checker *checker, const pen_record *access) {
    return &checker->tiles[access->actor.tile].nius[access->noc];
}

static pen_flight *flight_of(pen_niu_check *niu, uint32_t number) {
    return &niu->flights[number % PEN_FLIGHTS];
}

static bool moves_counter(const pen_flight *flight, unsigned counter) {
    if (counter >= PEN_NIU_MST_WRITE_REQS_OUTGOING)
        return flight->kind == PEN_PACKET_WRITE && flight->id == counter - PEN_NIU_MST_WRITE_REQS_OUTGOING;
    if (!flight->responses)
        return false;
    switch (counter) {
    case PEN_NIU_MST_ATOMIC_RESP_RECEIVED: return flight->kind == PEN_PACKET_ATOMIC;
    case PEN_NIU_MST_WR_ACK_RECEIVED: return flight->kind == PEN_PACKET_WRITE;
    case PEN_NIU_MST_RD_RESP_RECEIVED:
    case PEN_NIU_MST_RD_DATA_WORD_RECEIVED: return flight->kind == PEN_PACKET_READ;
    default: return counter - PEN_NIU_MST_REQS_OUTSTANDING == flight->id;
    }
}

// Sending.

static uint32_t channel_of(pen_niu_check *niu, uint32_t control) {
    if (niu->linked)
        return flight_of(niu, niu->sent)->channel;
    if (control & PEN_NOC_CMD_VC_STATIC)
        return control / PEN_NOC_CMD_STATIC_VC(1) % STATIC_CHANNELS;
    return STATIC_CHANNELS + niu->sent;
}

static void add_flight(pen_niu_check *niu, const pen_packet *packet, pen_time time) {
    bool multicast = packet->control & PEN_NOC_CMD_MULTICAST;
    bool answered = packet->kind == PEN_PACKET_READ || packet->control & PEN_NOC_CMD_RESP_MARKED;
    const pen_receivers *to = &packet->receivers;
    uint32_t channel = channel_of(niu, packet->control);
    pen_flight *flight = flight_of(niu, ++niu->sent);
    *flight = (pen_flight){
        .time = time,
        .channel = channel,
        .far_end =
            multicast ? to->rows << PEN_GRID_WIDTH | to->xs : PEN_NOC_XY(packet->node.noc0.x, packet->node.noc0.y),
        .responses = answered * (multicast ? pen_receivers_count(to) : 1) *
                     (uint32_t)pen_ceil_div(packet->bytes, PEN_NOC_BURST_BYTES),
        .kind = packet->kind,
        .id = (uint8_t)packet->id,
    };
    niu->linked = packet->control & PEN_NOC_CMD_VC_LINKED;
    const unsigned counters[] = {PEN_NIU_MST_ATOMIC_RESP_RECEIVED,
                                 PEN_NIU_MST_WR_ACK_RECEIVED,
                                 PEN_NIU_MST_RD_RESP_RECEIVED,
                                 PEN_NIU_MST_RD_DATA_WORD_RECEIVED,
                                 PEN_NIU_MST_REQS_OUTSTANDING + packet->id,
                                 PEN_NIU_MST_WRITE_REQS_OUTGOING + packet->id};
    for (unsigned i = 0; i < PEN_COUNT(counters); i++)
        if (moves_counter(flight, counters[i]))
            niu->latest[counters[i]] = niu->sent;
}

static bool lies_within(uint64_t address, uint32_t bytes, uint64_t limit) {
    return bytes > 0 && address < limit && bytes <= limit - address;
}

pen_record *pen_check_record_part(pen_hazard_checker *checker, const pen_record *access, pen_use use, unsigned memory,
                                  uint32_t address) {
    return PEN_CHECK_RECORD(checker, .previous = access->previous, .pc = access->pc, .address = address,
                            .bytes = access->bytes, .flight = access->flight, .actor = access->actor, .use = use,
                            .noc = access->noc, .memory = (uint8_t)memory);
}

static pen_time check_access(pen_hazard_checker *checker, pen_record *record) {
    if (record->use == PEN_USE_SEND || record->use == PEN_USE_FETCH)
        pen_check_read(checker, record);
    else
        pen_check_write(checker, record);
    return record->time;
}

// These two return the time of the last access.
static pen_time access_l1(pen_hazard_checker *checker, const pen_record *access, pen_use use, unsigned tile,
                          uint64_t address) {
    if (!lies_within(address, access->bytes, PEN_L1_BYTES))
        return PEN_NEVER;
    return check_access(checker, pen_check_record_part(checker, access, use, tile, (uint32_t)address));
}

static pen_time access_dram(pen_hazard_checker *checker, const pen_packet *packet, const pen_record *access) {
    pen_time time = PEN_NEVER;
    if (!lies_within(packet->address, access->bytes, PEN_BANK_USABLE_BYTES))
        return time;
    for (uint32_t at = (uint32_t)packet->address, end = at + access->bytes; at < end;) {
        if (!pen_check_need_segment(checker, packet->node.index, at)) {
            pen_fault_no_memory(packet->who, "the checker");
            break;
        }
        pen_record *part = pen_check_record_part(checker, access, access->use, PEN_TILES + packet->node.index, at);
        part->bytes = PEN_MIN(end - at, PEN_SEGMENT_BYTES - at % PEN_SEGMENT_BYTES);
        at += part->bytes;
        time = check_access(checker, part);
    }
    return time;
}

static pen_time access_tile(pen_hazard_checker *checker, const pen_packet *packet, const pen_record *access,
                            unsigned tile) {
    if (packet->address < PEN_LOCAL_BASE) {
        // A multicast that loops back onto its source changes nothing there.
        if (access->use == PEN_USE_DELIVER && tile == access->actor.tile && packet->address == packet->own_address)
            return PEN_NEVER;
        return access_l1(checker, access, access->use, tile, packet->address);
    }
    pen_time *signal = pen_check_signal(checker, tile, (uint32_t)packet->address);
    if (packet->kind == PEN_PACKET_READ) {
        pen_check_acquire(checker, access->actor, *signal);
    } else {
        pen_record *write = pen_check_record_part(checker, access, access->use, tile, (uint32_t)packet->address);
        write->previous = *signal;
        *signal = write->time;
    }
    return PEN_NEVER;
}

// Returns the time of the last access.
static pen_time access_far_end(pen_hazard_checker *checker, const pen_packet *packet, const pen_record *access) {
    pen_time time = PEN_NEVER;
    PEN_FOR_EACH_BIT (row, packet->receivers.rows)
        PEN_FOR_EACH_BIT (x, pen_receivers_in_row(&packet->receivers, row)) {
            time = access_tile(checker, packet, access, pen_tile_index(x, row));
            if (time && checker->guards.count && packet->control & PEN_NOC_CMD_MULTICAST)
                pen_check_multicast(checker, pen_check_find(checker, time));
        }
    if (packet->control & PEN_NOC_CMD_MULTICAST || packet->node.kind == PEN_GRID_TENSIX)
        return time;
    if (packet->node.kind == PEN_GRID_DRAM)
        return access_dram(checker, packet, access);
    // The host may have signalled through its own memory since the last clock call.
    if (packet->kind == PEN_PACKET_READ && checker->host_memory_call != checker->emu->array.clock_calls) {
        checker->host_memory_call = checker->emu->array.clock_calls;
        checker->order.settled = flight_of(niu_of(checker, access), access->flight)->time - 1;
    }
    return PEN_NEVER;
}

// The host is slow, and may have timed its write by anything, so all that came before is taken to have finished.
static void check_host(pen_hazard_checker *checker, const pen_packet *packet) {
    if (packet->kind == PEN_PACKET_READ) {
        checker->host_polled = true;
        return;
    }
    pen_check_settle(checker);
    checker->stuck_seconds = 0;
    if (!lies_within(packet->address, packet->bytes, PEN_L1_BYTES))
        return;
    PEN_FOR_EACH_BIT (row, packet->receivers.rows)
        PEN_FOR_EACH_BIT (x, pen_receivers_in_row(&packet->receivers, row))
            pen_shadow_fill(&checker->l1[pen_tile_index(x, row)].writes, (uint32_t)packet->address, packet->bytes,
                            PEN_BY_HOST);
}

// ISA: NoC/MemoryMap, NOC_CMD_VC_LINKED.
static void check_link(pen_hazard_checker *checker, pen_niu_check *niu, const pen_record *request) {
    const pen_flight *before = flight_of(niu, request->flight - 1);
    const pen_record *linked = pen_check_find(checker, before->time);
    if (linked && before->far_end != flight_of(niu, request->flight)->far_end)
        pen_report_hazard(checker, request->actor, request->pc, linked->actor, linked->pc, "sent the linked request",
                          "a request on NoC %u follows a linked one to another place, which stops the whole NoC",
                          request->noc);
}

// tt-metal 52270. The vendor's kernels have long done this, so it is a finding only on a board that is given the fault.
static void check_dram_mix(pen_hazard_checker *checker, const pen_packet *packet, pen_time time) {
    bool reads = packet->kind == PEN_PACKET_READ;
    const pen_record *access = pen_check_find(checker, time);
    if (!access || (reads && packet->bytes <= PEN_NOC_SAFE_DRAM_READ_BYTES))
        return;
    const pen_record *other = pen_check_find(checker, checker->dram_mix[packet->noc][!reads]);
    checker->dram_mix[packet->noc][reads] = time;
    if (other && !pen_check_packet_is_done(checker, other, access))
        pen_report_hazard(
            checker, access->actor, access->pc, other->actor, other->pc, reads ? "sent the write" : "sent the read",
            "a long read of DRAM and a write to DRAM may overlap on NoC %u, which is reported to hang", packet->noc);
}

void pen_check_packet(pen_observer *self, const pen_packet *packet) {
    static const pen_use far_uses[] = {
        [PEN_PACKET_READ] = PEN_USE_FETCH, [PEN_PACKET_WRITE] = PEN_USE_DELIVER, [PEN_PACKET_ATOMIC] = PEN_USE_ATOMIC};
    pen_hazard_checker *checker = (pen_hazard_checker *)self;
    if (!packet->tile) {
        check_host(checker, packet);
        return;
    }
    pen_core *core = packet->who->tile == packet->tile ? packet->who->core : NULL;
    if (!core) // the NIU was started from outside its tile
        pen_check_settle(checker);
    pen_actor sender = {packet->tile->index, core ? core->risc : PEN_BRISC};
    pen_niu_check *niu = &checker->tiles[sender.tile].nius[packet->noc];
    pen_record *access =
        PEN_CHECK_RECORD(checker, .pc = core ? core->pc : 0, .bytes = packet->bytes, .flight = niu->sent + 1,
                         .actor = sender, .use = far_uses[packet->kind], .noc = (uint8_t)packet->noc);
    niu->busy[packet->initiator] = access->time;
    bool is_linked = niu->linked;
    add_flight(niu, packet, checker->order.now);
    if (is_linked)
        check_link(checker, niu, access);
    if (packet->kind != PEN_PACKET_READ)
        pen_order_send(&checker->order, sender, packet->noc);
    if (packet->kind == PEN_PACKET_WRITE && !(packet->control & PEN_NOC_CMD_INLINE))
        access_l1(checker, access, PEN_USE_SEND, sender.tile, packet->own_address);
    pen_time far = access_far_end(checker, packet, access);
    if (checker->emu->bus.board.fault == PEN_BOARD_REPORTED_HANGS && !(packet->control & PEN_NOC_CMD_MULTICAST) &&
        packet->node.kind == PEN_GRID_DRAM)
        check_dram_mix(checker, packet, far);
    access->previous = packet->kind == PEN_PACKET_ATOMIC ? far : PEN_NEVER;
    if (packet->kind != PEN_PACKET_WRITE && flight_of(niu, niu->sent)->responses)
        access_l1(checker, access, PEN_USE_LAND, sender.tile, packet->own_address);
    if (!core)
        pen_check_settle(checker);
}

// Knowing.

// A write to a register can overtake one to L1, even in the same channel.
void pen_check_packet_seen(pen_hazard_checker *checker, const pen_record *write, pen_actor witness) {
    pen_niu_check *niu = niu_of(checker, write);
    bool is_kept = niu->sent - write->flight < PEN_FLIGHTS;
    pen_flight *flight = flight_of(niu, write->flight);
    if (write->use == PEN_USE_LAND) {
        if (is_kept && witness.tile == write->actor.tile && !flight->landed[witness.lane])
            flight->landed[witness.lane] = checker->order.now;
        return;
    }
    pen_order_receive(&checker->order, witness, write->actor.tile, write->noc, is_kept ? flight->time : write->time);
    if (!is_kept || (write->memory < PEN_TILES && write->address >= PEN_L1_BYTES))
        return;
    pen_arrivals *memory = &checker->arrived[write->memory];
    pen_arrival *arrival = &memory->arrivals[memory->arrival_count++ % PEN_ARRIVALS];
    uint32_t *forgotten = &checker->tiles[arrival->tile].nius[arrival->noc].forgotten;
    if (arrival->time > checker->order.settled)
        *forgotten = PEN_MAX(*forgotten, arrival->flight);
    *arrival =
        (pen_arrival){flight->channel, write->flight, checker->order.now, witness, write->actor.tile, write->noc};
}

static bool knows_of_wait(const pen_hazard_checker *checker, pen_actor actor, unsigned tile, const pen_time *times) {
    for (unsigned lane = 0; lane < PEN_ISSUERS; lane++)
        if (times[lane] && pen_order_knows(&checker->order, actor, (pen_actor){tile, lane}, times[lane]))
            return true;
    return false;
}

static bool knows_of_arrival(const pen_hazard_checker *checker, pen_actor actor, const pen_record *packet,
                             uint32_t channel, const pen_arrivals *memory) {
    for (unsigned age = 1; age <= PEN_MIN(memory->arrival_count, PEN_ARRIVALS); age++) {
        const pen_arrival *arrival = &memory->arrivals[(memory->arrival_count - age) % PEN_ARRIVALS];
        if (arrival->time < packet->time)
            break;
        if (arrival->tile == packet->actor.tile && arrival->noc == packet->noc && arrival->channel == channel &&
            arrival->flight >= packet->flight &&
            pen_order_knows(&checker->order, actor, arrival->witness, arrival->time))
            return true;
    }
    return false;
}

bool pen_check_packet_is_done(pen_hazard_checker *checker, const pen_record *earlier, const pen_record *later) {
    pen_niu_check *niu = niu_of(checker, earlier);
    const pen_flight *flight = flight_of(niu, earlier->flight);
    if (niu->sent - earlier->flight >= PEN_FLIGHTS ||
        knows_of_wait(checker, later->actor, earlier->actor.tile, flight->landed))
        return true;
    if (earlier->use == PEN_USE_LAND)
        return false;
    bool follows = later->use > PEN_USE_SEND && niu_of(checker, later) == niu &&
                   flight_of(niu, later->flight)->channel == flight->channel;
    if (follows || earlier->flight <= niu->forgotten)
        return true;
    if (earlier->use != PEN_USE_SEND)
        return knows_of_arrival(checker, later->actor, earlier, flight->channel, &checker->arrived[earlier->memory]);
    bool left = knows_of_wait(checker, later->actor, earlier->actor.tile, flight->left);
    for (unsigned memory = 0; !left && memory < PEN_MEMORIES; memory++)
        left = knows_of_arrival(checker, later->actor, earlier, flight->channel, &checker->arrived[memory]);
    return left;
}

// Once any of its tiles has seen it, a multicast holds its whole path.
bool pen_check_multicast_is_done(pen_hazard_checker *checker, const pen_record *earlier, const pen_record *later) {
    uint32_t channel = flight_of(niu_of(checker, earlier), earlier->flight)->channel;
    bool done = channel != flight_of(niu_of(checker, later), later->flight)->channel ||
                pen_check_packet_is_done(checker, earlier, later);
    for (unsigned tile = 0; !done && tile < PEN_TILES; tile++)
        done = knows_of_arrival(checker, later->actor, earlier, channel, &checker->arrived[tile]);
    return done;
}

// Waiting.

static uint32_t steps_of(const pen_flight *flight, unsigned counter) {
    if (!moves_counter(flight, counter))
        return 0;
    return counter >= PEN_NIU_MST_WRITE_REQS_OUTGOING ? 1 : flight->responses;
}

// How many of the counter's last `steps` the core does not wait for. The emulator has made them all already, so it is
// asked how far behind the counter would have to be for the core to do something else.
static uint32_t steps_ignored(const pen_core *core, const pen_rv_op *op, unsigned counter, uint32_t steps) {
    uint32_t value = core->x[op->rd], backwards = counter >= PEN_NIU_MST_REQS_OUTSTANDING ? 1 : UINT32_MAX;
    uint32_t ignored = 0, noticed = steps + 1;
    for (uint32_t behind = 1; ignored + 1 < noticed; behind = noticed > steps ? steps : (ignored + noticed) / 2)
        *(pen_probe_diverges(core, op, value + behind * backwards) ? &noticed : &ignored) = behind;
    return ignored;
}

static void note_once(pen_time *known, pen_time time) {
    *known = *known ? *known : time;
}

// Packets from `first` to `last` that move the counter have done so, and are behind the others of their channel.
static void complete(pen_hazard_checker *checker, pen_niu_check *niu, unsigned lane, unsigned counter, uint32_t first,
                     uint32_t last) {
    pen_time now = pen_order_tick(&checker->order);
    bool arrived = counter < PEN_NIU_MST_WRITE_REQS_OUTGOING;
    const pen_flight *followers[STATIC_CHANNELS + 1] = {0}; // the last is for a linked transaction
    for (uint32_t number = last; number >= first; number--) {
        pen_flight *flight = flight_of(niu, number);
        const pen_flight **follower = &followers[PEN_MIN(flight->channel, STATIC_CHANNELS)];
        if (moves_counter(flight, counter))
            *follower = flight;
        if (!*follower || (*follower)->channel != flight->channel)
            continue;
        note_once(&flight->left[lane], now);
        bool swept = flight->kind == PEN_PACKET_WRITE && (*follower)->far_end == flight->far_end;
        if (arrived && (*follower == flight || swept))
            note_once(&flight->landed[lane], now);
    }
}

// Responses from different places come in any order, so a count that leaves out a later one need not include this.
static bool can_be_passed(pen_niu_check *niu, unsigned counter, uint32_t number) {
    for (uint32_t later = number + 1; later <= niu->sent && counter < PEN_NIU_MST_REQS_OUTSTANDING; later++)
        if (moves_counter(flight_of(niu, later), counter) &&
            flight_of(niu, later)->far_end != flight_of(niu, number)->far_end)
            return true;
    return false;
}

void pen_check_niu_load(pen_hazard_checker *checker, pen_actor actor, const pen_core *core, const pen_rv_op *op,
                        uint32_t address) {
    pen_niu_check *niu = &checker->tiles[actor.tile].nius[pen_niu_noc(address)];
    unsigned counter = (address % PEN_NIU_STRIDE - PEN_NIU_COUNTERS) / 4;
    if (pen_niu_request_offset(address) == PEN_NOC_CMD_CTRL)
        niu->busy[pen_niu_initiator(address)] = PEN_NEVER;
    if (counter >= PEN_NIU_MST_COUNTERS)
        return;
    memset(niu->busy, 0, sizeof niu->busy);
    uint32_t *awaited = &niu->awaited[actor.lane][counter], last = niu->latest[counter];
    // A load can overtake the store before it, and then finds nothing outstanding.
    if (core && counter >= PEN_NIU_MST_REQS_OUTSTANDING && checker->tiles[actor.tile].caches[actor.lane].has_sent)
        last -= last == niu->sent && last > 0;
    uint32_t first = PEN_MAX(*awaited + 1, niu->sent < PEN_FLIGHTS ? 0 : niu->sent - PEN_FLIGHTS + 1), steps = 0;
    for (uint32_t number = first; number <= last; number++)
        steps += steps_of(flight_of(niu, number), counter);
    if (steps == 0)
        return;
    for (uint32_t ignored = core ? steps_ignored(core, op, counter, steps) : 0; ignored > 0; last--)
        ignored -= PEN_MIN(ignored, steps_of(flight_of(niu, last), counter));
    while (last >= first && !moves_counter(flight_of(niu, last), counter))
        last--;
    if (last >= first && can_be_passed(niu, counter, last))
        return;
    complete(checker, niu, actor.lane, counter, first, last);
    *awaited = last;
}

// ISA: NoC/MemoryMap, NOC_CMD_CTRL.
void pen_check_niu_store(pen_hazard_checker *checker, const pen_core *core, uint32_t address) {
    pen_actor actor = pen_check_actor(core);
    unsigned noc = pen_niu_noc(address), initiator = pen_niu_initiator(address);
    const pen_record *request = pen_check_find(checker, checker->tiles[actor.tile].nius[noc].busy[initiator]);
    if (request && pen_niu_request_offset(address) <= PEN_NOC_CMD_CTRL)
        pen_report_hazard(checker, actor, core->pc, request->actor, request->pc, "sent its last request",
                          "a store to initiator %u of NoC %u, with no wait for its NOC_CMD_CTRL to read 0", initiator,
                          noc);
}
