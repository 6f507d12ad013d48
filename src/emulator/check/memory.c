// Which pairs of accesses to the same bytes are races, and which are how programs synchronise.
#include "emulator/check/checker.h"
#include "emulator/check/probe.h"

// A packet this short may carry a flag. L1 takes 16 bytes at once (ISA: NoC/Ordering), and a read may fetch a flit.
enum { FLAG_BYTES = 16, FETCHED_FLAG_BYTES = PEN_NOC_FLIT_BYTES };

// Marks a record that the sender of its packet has synchronised with, from another tile.
enum { ACQUIRED_BY_SENDER = 1 << 15 };

static bool is_packet(const pen_record *access) {
    return access->use >= PEN_USE_SEND;
}

static bool may_be_flag(const pen_record *access) {
    switch (access->use) {
    case PEN_USE_LOAD:
    case PEN_USE_STORE:
    case PEN_USE_AMO:
    case PEN_USE_ATOMIC: return true;
    case PEN_USE_DELIVER: return access->bytes <= FLAG_BYTES;
    case PEN_USE_FETCH: return access->bytes <= FETCHED_FLAG_BYTES;
    default: return false;
    }
}

static bool is_ordered(pen_checker *checker, const pen_record *earlier, const pen_record *later) {
    if (is_packet(earlier))
        return pen_check_packet_is_done(checker, earlier, later);
    return pen_order_knows(&checker->order, later->actor, earlier->actor, earlier->time);
}

// The access at `time`, unless it has finished or lies beside `later` in the same granule.
static pen_record *find_overlapping(pen_checker *checker, pen_time time, const pen_record *later) {
    pen_record *earlier = pen_check_find(checker, time);
    bool overlaps = earlier && earlier->memory == later->memory && earlier->address < later->address + later->bytes &&
                    later->address < earlier->address + earlier->bytes;
    return overlaps ? earlier : NULL;
}

static bool is_read(const pen_record *access) {
    return access->use == PEN_USE_LOAD || access->use == PEN_USE_UNPACK || access->use == PEN_USE_SEND ||
           access->use == PEN_USE_FETCH;
}

// Once times have started again, an old one in a shadow of writes may be that of a read.
static pen_record *find_write(pen_checker *checker, pen_time time, const pen_record *read) {
    pen_record *write = find_overlapping(checker, time, read);
    return write && !is_read(write) ? write : NULL;
}

// Signals.

void pen_check_acquire(pen_checker *checker, pen_actor actor, pen_time time) {
    bool ticked = false;
    for (pen_record *write; (write = pen_check_find(checker, time)) != NULL; time = write->previous) {
        unsigned mark = write->memory == actor.tile                                          ? 1U << actor.lane
                        : write->actor.tile == actor.tile && write->actor.lane == actor.lane ? ACQUIRED_BY_SENDER
                                                                                             : 0;
        if (write->acquired & mark)
            return;
        write->acquired |= mark;
        if (!is_packet(write)) {
            pen_order_follow(&checker->order, actor, write->actor, write->time);
            continue;
        }
        if (!ticked)
            pen_order_tick(&checker->order);
        ticked = true;
        pen_check_packet_seen(checker, write, actor);
    }
}

void pen_check_release(pen_checker *checker, pen_actor actor, pen_time *signal) {
    pen_order_publish(&checker->order, actor);
    pen_record write = {.previous = *signal, .actor = actor, .use = PEN_USE_AMO, .memory = actor.tile};
    *signal = pen_check_record(checker, write)->time;
}

pen_time *pen_check_signal(pen_checker *checker, unsigned tile, uint32_t address) {
    pen_tile_check *state = &checker->tiles[tile];
    if (pen_is_stream(address))
        return &state->stream_signals[address / PEN_STREAM_STRIDE % PEN_STREAM_COUNT];
    return &state->other_signal;
}

// Writes.

// Whether a program may well leave the two in any order.
static bool is_harmless(const pen_checker *checker, const pen_record *earlier, const pen_record *write) {
    if (earlier->use == PEN_USE_LOAD && earlier->actor.lane < PEN_RISC_COUNT) {
        const pen_core *core = &checker->emu->tiles[earlier->actor.tile].cores[earlier->actor.lane];
        return pen_probe_is_polling(core, earlier->pc, earlier->address);
    }
    // Responses that nobody wants go to one place, and benchmarks repeat a transfer.
    return is_packet(write) && earlier->use == write->use && earlier->actor.tile == write->actor.tile;
}

static void check_against(pen_checker *checker, pen_shadow shadow, const pen_record *write) {
    for (uint32_t at = write->address, end = at + write->bytes; at < end;) {
        const pen_record *earlier = find_overlapping(checker, pen_shadow_next(shadow, &at, end), write);
        if (earlier && !(may_be_flag(earlier) && may_be_flag(write)) && !is_ordered(checker, earlier, write) &&
            !is_harmless(checker, earlier, write))
            pen_report_race(checker, earlier, write);
    }
}

// Whether the DRAM that an access touches may hold a write that has not finished.
static bool visit_zones(pen_checker *checker, const pen_record *access, bool writes) {
    pen_time *zones = checker->memories[access->memory].zones;
    bool recent = false;
    for (uint32_t zone = access->address / PEN_BANK_ZONE_BYTES;
         zone <= (access->address + access->bytes - 1) / PEN_BANK_ZONE_BYTES; zone++) {
        recent |= zones[zone] > checker->order.settled;
        zones[zone] = writes ? access->time : zones[zone];
    }
    return recent;
}

void pen_check_write(pen_checker *checker, pen_record *write) {
    const pen_memory_check *memory = &checker->memories[write->memory];
    if (write->use == PEN_USE_AMO || write->use == PEN_USE_ATOMIC)
        write->previous = pen_shadow_next(memory->writes, &(uint32_t){write->address}, write->address + 1);
    if (!memory->zones || visit_zones(checker, write, true))
        check_against(checker, memory->writes, write);
    pen_reader first = may_be_flag(write) ? PEN_READS_BY_UNPACKERS : PEN_READS_BY_CORES;
    for (pen_reader reader = first; reader < PEN_READERS && !memory->zones; reader++)
        check_against(checker, memory->reads[reader], write);
    pen_shadow_fill(memory->writes, write->address, write->bytes, write->time);
}

// Reads.

static void keep_read(pen_checker *checker, const pen_record *read) {
    const pen_memory_check *memory = &checker->memories[read->memory];
    pen_reader reader = is_packet(read)               ? PEN_READS_BY_PACKETS
                        : read->use == PEN_USE_UNPACK ? PEN_READS_BY_UNPACKERS
                                                      : PEN_READS_BY_CORES;
    if (!memory->zones)
        pen_shadow_fill(memory->reads[reader], read->address, read->bytes, read->time);
}

// A packet may carry padding that nothing has written, but not that alone.
void pen_check_read(pen_checker *checker, const pen_record *read) {
    const pen_memory_check *memory = &checker->memories[read->memory];
    if (memory->zones && !visit_zones(checker, read, false))
        return;
    for (uint32_t at = read->address, end = at + read->bytes; at < end;) {
        uint32_t start = at;
        pen_time time = pen_shadow_next(memory->writes, &at, end);
        const pen_record *write = find_write(checker, time, read);
        if (time == PEN_NEVER && !memory->zones && (!is_packet(read) || (start == read->address && at >= end)))
            pen_report_uninitialised(checker, read, start);
        else if (write && may_be_flag(write) && may_be_flag(read))
            pen_check_acquire(checker, read->actor, time);
        else if (write && !is_ordered(checker, write, read))
            pen_report_race(checker, write, read);
    }
    keep_read(checker, read);
}

static bool has_slept_on(const pen_core *core, uint32_t address) {
    for (unsigned i = 0; i < core->watch_count; i++)
        if (core->watches[i].address == address)
            return true;
    return false;
}

// A load that nothing orders after a write is a race, unless it is there to wait for that write.
static void check_unordered_load(pen_checker *checker, const pen_core *core, const pen_rv_op *op,
                                 const pen_record *write, const pen_record *load) {
    pen_load_purpose purpose = {.polled = has_slept_on(core, load->address)};
    if (!purpose.polled)
        purpose = pen_probe_purpose(core, op, load->address);
    bool is_atomic = write->use == PEN_USE_AMO || write->use == PEN_USE_ATOMIC;
    if (purpose.unfenced && !(core->csrs[0] & PEN_CSR_CFG0_NO_DATA_CACHE))
        pen_report_hazard(checker, load->actor, load->pc, write->actor, write->pc, "wrote it",
                          "a loop polls L1 at 0x%x with no fence, so the data cache can hide the write", load->address);
    else if (purpose.polled || is_atomic || (purpose.tested && may_be_flag(write)))
        pen_check_acquire(checker, load->actor, write->time);
    else if (purpose.used || !may_be_flag(write))
        pen_report_race(checker, write, load);
}

void pen_check_load(pen_checker *checker, const pen_core *core, const pen_rv_op *op, uint32_t address, uint32_t bytes) {
    pen_actor actor = pen_check_actor(core);
    pen_record load = {
        .pc = op->pc, .address = address, .bytes = bytes, .actor = actor, .use = PEN_USE_LOAD, .memory = actor.tile};
    bool written = false; // a compiler may load padding along with a narrow member
    for (uint32_t at = address; at < address + bytes;) {
        pen_time time = pen_shadow_next(checker->memories[actor.tile].writes, &at, address + bytes);
        written |= time != PEN_NEVER;
        pen_record *write = find_write(checker, time, &load);
        if (!write || write->acquired >> actor.lane & 1)
            continue;
        if (!is_ordered(checker, write, &load))
            check_unordered_load(checker, core, op, write, &load);
        else if (write->previous || (is_packet(write) && may_be_flag(write))) // it may be merely taken to have arrived
            pen_check_acquire(checker, actor, time);
        else
            write->acquired |= 1U << actor.lane;
    }
    if (!written && pen_probe_purpose(core, op, address).used)
        pen_report_uninitialised(checker, &load, address);
    keep_read(checker, pen_check_record(checker, load));
}
