// Which pairs of accesses to the same bytes are races, and which are how programs synchronise.
#include "emulator/check/checker.h"
#include "emulator/check/probe.h"

// A packet this short may carry a flag. L1 takes 16 bytes at once (ISA: NoC/Ordering), and a read may fetch a flit.
enum { FLAG_BYTES = 16, FETCHED_FLAG_BYTES = PEN_NOC_FLIT_BYTES };

static const pen_shadows *shadows_of(const pen_hazard_checker *checker, const pen_record *access) {
    if (access->memory < PEN_TILES)
        return &checker->l1[access->memory];
    return &checker->segments[access->memory - PEN_TILES][access->address / PEN_SEGMENT_BYTES].shadows;
}

static bool may_be_flag(const pen_record *access) {
    switch (access->use) {
    case PEN_USE_LOAD: return !access->is_data;
    case PEN_USE_STORE:
    case PEN_USE_AMO:
    case PEN_USE_ATOMIC: return true;
    case PEN_USE_DELIVER: return access->bytes <= FLAG_BYTES;
    case PEN_USE_FETCH: return access->bytes <= FETCHED_FLAG_BYTES;
    default: return false;
    }
}

static bool is_ordered(pen_hazard_checker *checker, const pen_record *earlier, const pen_record *later) {
    if (pen_check_is_packet(earlier))
        return pen_check_packet_is_done(checker, earlier, later);
    if (PEN_UNLIKELY(earlier->ends) && pen_check_is_overtaken(checker, earlier, later))
        return false;
    return pen_order_knows(&checker->order, later->actor, earlier->actor, earlier->time);
}

// The access at `time`, unless it has finished or lies beside `later` in the same granule.
static pen_record *find_overlapping(pen_hazard_checker *checker, pen_time time, const pen_record *later) {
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
static pen_record *find_write(pen_hazard_checker *checker, pen_time time, const pen_record *read) {
    pen_record *write = find_overlapping(checker, time, read);
    return write && !is_read(write) ? write : NULL;
}

// Writes.

// Whether a correct program may leave the two accesses unordered.
static bool is_harmless(const pen_hazard_checker *checker, const pen_record *earlier, const pen_record *write) {
    if (earlier->use == PEN_USE_LOAD && earlier->actor.lane < PEN_RISC_COUNT) {
        const pen_core *core = &checker->emu->array.tiles[earlier->actor.tile].cores[earlier->actor.lane];
        return pen_probe_is_polling(core, earlier->pc, earlier->address);
    }
    // Responses that nobody wants go to one place, and benchmarks repeat a transfer.
    return pen_check_is_packet(write) && earlier->use == write->use && earlier->actor.tile == write->actor.tile;
}

// True if the shadow has any time there.
static bool check_against(pen_hazard_checker *checker, const pen_shadow *shadow, const pen_record *write) {
    pen_time checked = PEN_NEVER;
    for (uint32_t at = write->address, end = at + write->bytes; at < end;) {
        pen_time time = pen_shadow_next(shadow, &at, end);
        if (time == checked || time == PEN_NEVER)
            continue;
        checked = time;
        const pen_record *earlier = find_overlapping(checker, time, write);
        if (earlier && !(may_be_flag(earlier) && may_be_flag(write)) && !is_ordered(checker, earlier, write) &&
            !is_harmless(checker, earlier, write))
            pen_report_race(checker, earlier, write);
    }
    return checked != PEN_NEVER;
}

// A seeded chip shows a packet before its data has moved.
static inline void note_value(pen_hazard_checker *checker, pen_record *write, pen_time previous) {
    write->previous = previous;
    write->has_value = write->bytes >= sizeof write->value && write->address % sizeof write->value == 0 &&
                       write->memory < PEN_TILES && !(pen_check_is_packet(write) && checker->emu->bus.reorderer);
    if (write->has_value)
        write->value = *(const pen_word *)(checker->emu->array.tiles[write->memory].l1 + write->address);
}

// An access that is ordered after a long write is also ordered after the reads before that write, so those reads are
// forgotten.
void pen_check_write(pen_hazard_checker *checker, pen_record *write) {
    const pen_shadows *memory = shadows_of(checker, write);
    if (checker->guards.count)
        pen_check_bounds(checker, write);
    if (may_be_flag(write))
        note_value(checker, write, pen_shadow_get(&memory->writes, write->address, 1));
    check_against(checker, &memory->writes, write);
    bool is_atomic = write->use == PEN_USE_AMO || write->use == PEN_USE_ATOMIC;
    pen_reader first = write->memory >= PEN_TILES ? PEN_READS_BY_PACKETS
                       : is_atomic                ? PEN_READS_BY_UNPACKERS
                                                  : PEN_READS_BY_CORES;
    for (pen_reader reader = first; reader < PEN_READERS; reader++)
        if (check_against(checker, &memory->reads[reader], write) && write->bytes > FLAG_BYTES)
            pen_shadow_fill(&memory->reads[reader], write->address, write->bytes, PEN_NEVER);
    pen_shadow_fill(&memory->writes, write->address, write->bytes, write->time);
}

void pen_check_store(pen_hazard_checker *checker, pen_record *store) {
    const pen_shadows *memory = &checker->l1[store->memory];
    uint32_t address = store->address, bytes = store->bytes;
    pen_time written = pen_shadow_get(&memory->writes, address, bytes);
    pen_time read = PEN_MAX(pen_shadow_get(&memory->reads[PEN_READS_BY_UNPACKERS], address, 1),
                            pen_shadow_get(&memory->reads[PEN_READS_BY_PACKETS], address, 1));
    const pen_record *earlier = pen_check_find(checker, written);
    const pen_record *load = pen_check_find(checker, pen_shadow_get(&memory->reads[PEN_READS_BY_CORES], address, 1));
    if (written == PEN_SPLIT || (earlier && earlier->use != PEN_USE_STORE) || read > checker->order.settled ||
        (load && load->actor.lane != store->actor.lane && load->is_data)) {
        pen_check_write(checker, store);
    } else {
        if (checker->guards.count)
            pen_check_bounds(checker, store);
        note_value(checker, store, written);
        pen_shadow_set(&memory->writes, address, bytes, store->time);
    }
}

// Reads.

// A packet may carry uninitialised padding, but not only uninitialised bytes.
void pen_check_read(pen_hazard_checker *checker, const pen_record *read) {
    const pen_shadows *memory = shadows_of(checker, read);
    if (checker->guards.count && read->memory >= PEN_TILES)
        pen_check_bounds(checker, read);
    pen_time checked = PEN_NEVER;
    for (uint32_t at = read->address, end = at + read->bytes; at < end;) {
        uint32_t start = at;
        pen_time time = pen_shadow_next(&memory->writes, &at, end);
        if (time == PEN_NEVER && !pen_check_is_packet(read))
            pen_report_uninitialised(checker, read, start);
        if (time == checked || time == PEN_NEVER)
            continue;
        checked = time;
        const pen_record *write = find_write(checker, time, read);
        if (write && may_be_flag(write) && may_be_flag(read))
            pen_check_acquire(checker, read->actor, time);
        else if (write && !is_ordered(checker, write, read))
            pen_report_race(checker, write, read);
    }
    if (checked == PEN_NEVER && read->memory < PEN_TILES && pen_check_is_packet(read))
        pen_report_uninitialised(checker, read, read->address);
    pen_reader reader = pen_check_is_packet(read)     ? PEN_READS_BY_PACKETS
                        : read->use == PEN_USE_UNPACK ? PEN_READS_BY_UNPACKERS
                                                      : PEN_READS_BY_CORES;
    pen_shadow_fill(&memory->reads[reader], read->address, read->bytes, read->time);
}

static bool has_slept_on(const pen_core *core, uint32_t address) {
    for (unsigned i = 0; i < core->watch_count; i++)
        if (core->watches[i].address == address)
            return true;
    return false;
}

// A packet's data arrives in order, so seeing one word does not show that the later flits have come. Those get a new
// record, which the load has not synchronised with.
static void leave_rest_on_its_way(pen_hazard_checker *checker, const pen_record *write, uint32_t seen) {
    const pen_shadow *writes = &checker->l1[write->memory].writes;
    uint32_t at = seen + PEN_NOC_FLIT_BYTES, end = write->address + write->bytes;
    if (write->use != PEN_USE_DELIVER || at >= end)
        return;
    const pen_record *rest = pen_check_record_part(checker, write, write->use, write->memory, write->address);
    for (uint32_t start; (start = at) < end;)
        if (pen_shadow_next(writes, &at, end) == write->time)
            pen_shadow_fill(writes, start, PEN_MIN(at, end) - start, rest->time);
}

// A load that nothing orders after a write is a race, unless it is there to wait for that write.
static void check_unordered_load(pen_hazard_checker *checker, const pen_core *core, const pen_rv_op *op,
                                 const pen_record *write, const pen_record *load) {
    pen_load_purpose purpose = {.polled = has_slept_on(core, load->address)};
    if (!purpose.polled)
        purpose = pen_probe_purpose(core, op, load->address);
    bool is_atomic = write->use == PEN_USE_AMO || write->use == PEN_USE_ATOMIC;
    if (purpose.unfenced && !(core->csrs[0] & PEN_CSR_CFG0_NO_DATA_CACHE))
        pen_report_hazard(checker, load->actor, load->pc, write->actor, write->pc, "wrote it",
                          "a loop polls L1 at 0x%x with no fence, so the data cache can hide the write", load->address);
    else if (purpose.polled || is_atomic || (purpose.tested && may_be_flag(write))) {
        pen_check_acquire_word(checker, core, op, load->address, write->time);
        leave_rest_on_its_way(checker, write, load->address);
    } else if (purpose.used || !may_be_flag(write))
        pen_report_race(checker, write, load);
}

static __attribute__((noinline)) void check_unseen_writes(pen_hazard_checker *checker, const pen_core *core,
                                                          const pen_rv_op *op, const pen_record *load) {
    pen_actor actor = load->actor;
    bool written = false; // a compiler may load padding along with a narrow member
    for (uint32_t at = load->address, end = at + load->bytes; at < end;) {
        pen_time time = pen_shadow_next(&checker->l1[actor.tile].writes, &at, end);
        written |= time != PEN_NEVER;
        pen_record *write = find_write(checker, time, load);
        if (!write || write->acquired >> actor.lane & 1)
            continue;
        if (!is_ordered(checker, write, load))
            check_unordered_load(checker, core, op, write, load);
        else if (write->use != PEN_USE_STORE &&
                 (write->previous || may_be_flag(write))) // perhaps only taken to have arrived
            pen_check_acquire(checker, actor, time);
        else
            write->acquired |= 1U << actor.lane;
    }
    written |= load->address - PEN_ARC_L1_ADDRESS < PEN_ARC_L1_END - PEN_ARC_L1_ADDRESS; // by the board's firmware
    if (!written && pen_probe_purpose(core, op, load->address).used)
        pen_report_uninitialised(checker, load, load->address);
}

static inline bool loads_data(pen_hazard_checker *checker, const pen_core *core, const pen_rv_op *op,
                              uint32_t address) {
    uint32_t mark = pen_shown_mark(op);
    pen_load_site *site = &checker->load_sites[op->pc / 4 % PEN_LOAD_SITES];
    if (PEN_UNLIKELY(site->mark != mark || site->pc != op->pc)) {
        pen_load_purpose purpose = pen_probe_purpose(core, op, address);
        *site = (pen_load_site){mark, op->pc, purpose.used && !purpose.tested && !purpose.returned};
    }
    return site->is_data;
}

void pen_check_load(pen_hazard_checker *checker, const pen_core *core, const pen_rv_op *op, pen_record *load) {
    load->is_data = loads_data(checker, core, op, load->address);
    const pen_shadows *memory = &checker->l1[load->memory];
    pen_time written = pen_shadow_get(&memory->writes, load->address, load->bytes);
    const pen_record *write = pen_check_find(checker, written);
    if (written <= PEN_NEVER || (write && !(write->acquired >> core->risc & 1)))
        check_unseen_writes(checker, core, op, load);
    pen_shadow_set(&memory->reads[PEN_READS_BY_CORES], load->address, load->bytes, load->time);
}

// An atomic that finds data, and not a flag, is left to be checked as a write, unless it polls.
void pen_check_amo_reads(pen_hazard_checker *checker, const pen_core *core, const pen_rv_op *op, uint32_t address) {
    pen_actor actor = pen_check_actor(core);
    const pen_record *write = pen_check_find(checker, pen_shadow_get(&checker->l1[actor.tile].writes, address, 1));
    if (write && (may_be_flag(write) || pen_probe_purpose(core, op, address).tested))
        pen_check_acquire(checker, actor, write->time);
}
