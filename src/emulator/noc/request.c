// What each kind of request does, and the counters that it moves (BlackholeA0/NoC/MemoryMap, Counters, Alignment).
#include "emulator/noc/niu.h"

enum { TAG_TO_OVERLAY = 1 << 6, TAG_HEADER_STORE = 1 << 9 };

typedef struct {
    const pen_agent *who;
    pen_niu *niu;
    unsigned noc;
    uint32_t control;
    uint32_t *registers, *counters;
    bool announced; // observers have been told of it already
} request;

// One of the two addresses, as the offset of its first register.
typedef enum { TARG = PEN_NOC_TARG_ADDR_LO, RET = PEN_NOC_RET_ADDR_LO } end;

#define REGISTER(r, offset) ((r)->registers[(offset) / 4])

// The halves have just been stored one by one. A single load of both would stall the host until its stores had drained.
static uint64_t address_of(const request *r, end which) {
    const volatile uint32_t *registers = r->registers;
    return registers[which / 4] | (uint64_t)registers[(which + PEN_NOC_TARG_ADDR_MID) / 4] << 32;
}

static uint32_t xy_of(const request *r, end which) {
    return REGISTER(r, which + PEN_NOC_TARG_ADDR_HI);
}

static unsigned id_of(const request *r) {
    return (REGISTER(r, PEN_NOC_PACKET_TAG) >> PEN_NOC_TAG_ID_SHIFT) % PEN_NOC_TRANSACTION_IDS;
}

static uint64_t enabled_mask(const request *r) {
    return REGISTER(r, PEN_NOC_AT_LEN_BE) | (uint64_t)REGISTER(r, PEN_NOC_AT_LEN_BE_1) << 32;
}

// The bytes up to the last that is enabled.
static uint32_t enabled_span(const request *r) {
    return enabled_mask(r) ? 64 - (uint32_t)__builtin_clzll(enabled_mask(r)) : 0;
}

static bool is_acknowledged(const request *r) {
    return r->control & PEN_NOC_CMD_RESP_MARKED;
}

// The end of a request that is in the sender's own L1.
static inline pen_access find_own_l1(const request *r, end which, uint64_t address, uint32_t bytes) {
    uint32_t xy = xy_of(r, which);
    pen_node node = pen_board_node(&r->who->bus->board, r->noc, xy);
    if (node.kind != PEN_GRID_TENSIX || node.noc0.x != r->niu->noc0.x || node.noc0.y != r->niu->noc0.y)
        return pen_fault(r->who, PEN_UNSUPPORTED, "a request whose response goes to (%u,%u), not to its sender",
                         PEN_NOC_X(xy), PEN_NOC_Y(xy));
    return pen_check_range(r->who, "the sender's L1", address, bytes, PEN_L1_BYTES);
}

static pen_access check_congruent(const request *r, uint32_t modulus) {
    uint32_t from = REGISTER(r, TARG), to = REGISTER(r, RET);
    if ((from ^ to) & (modulus - 1))
        return pen_fault(r->who, PEN_MISALIGNED, "a NoC transfer from 0x%x to 0x%x, which are not congruent modulo %u",
                         from, to, modulus);
    return PEN_ACCESS_DONE;
}

// As on ttsim, the sender's opt-out masks stand for everyone's: software must keep them all alike.
static pen_access find_multicast_receivers(const request *r, end which, pen_receivers *receivers) {
    if (REGISTER(r, PEN_NOC_BRCST_EXCLUDE))
        return pen_fault(r->who, PEN_UNSUPPORTED, "a multicast with NOC_BRCST_EXCLUDE set");
    PEN_ACCESS_TRY(pen_node_find_rectangle(r->who, r->noc, xy_of(r, which), receivers));
    const pen_niu *niu = r->niu;
    receivers->xs &= ~PEN_NIU_CONFIG(niu, PEN_NOC_ROUTER_CFG_1);
    receivers->rows &= ~(PEN_NIU_CONFIG(niu, PEN_NOC_ROUTER_CFG_3) >> PEN_GRID_FIRST_ROW_Y);
    if (!(r->control & PEN_NOC_CMD_MULTICAST_TO_SELF)) {
        receivers->except_xs = 1U << niu->owner.agent->x;
        receivers->except_row = niu->owner.agent->row;
    }
    return PEN_ACCESS_DONE;
}

// Completion. Each packet adds 1 to its id's outstanding count, and each response takes 1.

static void complete(const request *r, unsigned response_counter, uint32_t responses, uint32_t bytes_moved) {
    r->counters[PEN_NIU_MST_CMD_ACCEPTED]++;
    if (r->who->core)
        r->who->core->fuel -= (int32_t)(bytes_moved / PEN_BYTES_PER_FUEL);
    if (response_counter != PEN_NIU_MST_RD_RESP_RECEIVED && !is_acknowledged(r))
        return;
    r->counters[response_counter] += responses;
    if (responses != 1) {
        uint32_t *outstanding = &r->counters[PEN_NIU_MST_REQS_OUTSTANDING + id_of(r)];
        *outstanding = (*outstanding + 1 - responses) & PEN_NIU_OUTSTANDING_MASK;
    }
}

static uint32_t flits_of(uint32_t bytes) {
    return (uint32_t)pen_ceil_div(bytes, PEN_NOC_FLIT_BYTES);
}

static void complete_write(const request *r, uint32_t receivers, uint32_t bytes) {
    unsigned posted = !is_acknowledged(r); // each posted counter follows its non-posted one
    r->counters[PEN_NIU_MST_NONPOSTED_WR_REQ_STARTED + posted]++;
    r->counters[PEN_NIU_MST_NONPOSTED_WR_REQ_SENT + posted]++;
    r->counters[PEN_NIU_MST_NONPOSTED_WR_DATA_WORD_SENT + posted] += flits_of(bytes);
    complete(r, PEN_NIU_MST_WR_ACK_RECEIVED, receivers, receivers * bytes);
}

// Packets.

// `far` is the end that is not the sender's.
__attribute__((noinline, cold)) static void tell_observers(const request *r, pen_packet packet, end far) {
    packet.who = r->who;
    packet.tile = r->niu->owner.agent->tile;
    packet.noc = r->noc;
    packet.initiator = (unsigned)(r->registers - r->niu->requests[0]) / PEN_REQUEST_WORDS;
    packet.id = id_of(r);
    packet.control = r->control;
    packet.own_address = REGISTER(r, far == TARG ? RET : TARG);
    packet.address = address_of(r, far);
    if (packet.kind == PEN_PACKET_WRITE && r->control & PEN_NOC_CMD_BYTE_ENABLE && packet.address < PEN_LOCAL_BASE) {
        uint32_t skipped = packet.bytes ? (uint32_t)__builtin_ctzll(enabled_mask(r)) : 0;
        packet.own_address += skipped - packet.own_address % PEN_NOC_ALIGN;
        packet.address += skipped - packet.address % PEN_NOC_ALIGN;
        packet.bytes -= skipped;
    }
    if (r->control & PEN_NOC_CMD_MULTICAST)
        find_multicast_receivers(r, far, &packet.receivers);
    else if ((packet.node = pen_board_node(&r->who->bus->board, r->noc, xy_of(r, far))).kind == PEN_GRID_TENSIX)
        packet.receivers = pen_receivers_of(packet.node);
    PEN_OBSERVE(r->who->bus, packet, &packet);
}

static inline void observe(const request *r, pen_packet_kind kind, end far, uint32_t bytes) {
    if (PEN_UNLIKELY(r->who->bus->observers) && !r->announced)
        tell_observers(r, (pen_packet){.kind = kind, .bytes = bytes}, far);
}

static pen_access read_packet(const request *r, uint32_t bytes) {
    uint64_t from = address_of(r, TARG), to = address_of(r, RET);
    pen_node node;
    PEN_ACCESS_TRY(pen_node_find(r->who, r->noc, xy_of(r, TARG), &node));
    PEN_ACCESS_TRY(find_own_l1(r, RET, to, bytes));
    if (node.kind == PEN_GRID_DRAM)
        PEN_ACCESS_TRY(check_congruent(r, PEN_NOC_DRAM_READ_ALIGN));
    else if (node.kind != PEN_GRID_PCIE) // ttsim takes any alignment from the host
        PEN_ACCESS_TRY(check_congruent(r, from >= PEN_LOCAL_BASE ? 4 : PEN_NOC_ALIGN));
    PEN_ACCESS_TRY(pen_node_access(r->who, node, &(pen_transfer){from, bytes, .into = r->niu->owner.l1 + to}));
    pen_code_written(r->niu->owner.code, (uint32_t)to, bytes);
    observe(r, PEN_PACKET_READ, TARG, bytes);

    r->counters[PEN_NIU_MST_RD_REQ_STARTED]++;
    r->counters[PEN_NIU_MST_RD_REQ_SENT]++;
    r->counters[PEN_NIU_MST_RD_DATA_WORD_RECEIVED] += flits_of(bytes);
    complete(r, PEN_NIU_MST_RD_RESP_RECEIVED, 1, bytes);
    return PEN_ACCESS_DONE;
}

// Writes to the tile or rectangle at one end, and counts the receivers.
static pen_access deliver(const request *r, end which, uint64_t address, const void *data, uint32_t bytes,
                          uint32_t *count) {
    if (r->control & PEN_NOC_CMD_MULTICAST) {
        pen_receivers receivers;
        PEN_ACCESS_TRY(find_multicast_receivers(r, which, &receivers));
        *count = pen_receivers_count(&receivers);
        return pen_receivers_write(r->who, &receivers, address, data, bytes);
    }
    pen_node node;
    PEN_ACCESS_TRY(pen_node_find(r->who, r->noc, xy_of(r, which), &node));
    *count = 1;
    return pen_node_access(r->who, node, &(pen_transfer){address, bytes, .from = data});
}

static pen_access write_packet(const request *r, uint32_t bytes) {
    uint64_t from = address_of(r, TARG);
    PEN_ACCESS_TRY(find_own_l1(r, TARG, from, bytes));
    PEN_ACCESS_TRY(check_congruent(r, PEN_NOC_ALIGN));
    uint32_t receivers;
    PEN_ACCESS_TRY(deliver(r, RET, address_of(r, RET), r->niu->owner.l1 + from, bytes, &receivers));
    observe(r, PEN_PACKET_WRITE, RET, bytes);
    complete_write(r, receivers, bytes);
    return PEN_ACCESS_DONE;
}

static void advance(const request *r, end which) {
    uint64_t next = address_of(r, which) + PEN_NOC_BURST_BYTES;
    REGISTER(r, which) = (uint32_t)next;
    REGISTER(r, which + PEN_NOC_TARG_ADDR_MID) = (uint32_t)(next >> 32);
}

// The NIU splits a long transfer into packets, and leaves its registers describing the last.
static inline pen_access transfer(const request *r, pen_access (*send_packet)(const request *, uint32_t)) {
    uint32_t *bytes = &REGISTER(r, PEN_NOC_AT_LEN_BE);
    if (*bytes == 0 || REGISTER(r, PEN_NOC_AT_LEN_BE_1) != 0)
        return pen_fault(r->who, PEN_UNDEFINED, "a NoC transfer of 0x%x%08x bytes", REGISTER(r, PEN_NOC_AT_LEN_BE_1),
                         *bytes);
    for (; *bytes > PEN_NOC_BURST_BYTES; *bytes -= PEN_NOC_BURST_BYTES) {
        if ((REGISTER(r, TARG) | REGISTER(r, RET)) % PEN_NOC_FLIT_BYTES)
            return pen_fault(r->who, PEN_MISALIGNED,
                             "a NoC transfer of over 16 KiB needs addresses aligned to 64 bytes");
        PEN_ACCESS_TRY(send_packet(r, PEN_NOC_BURST_BYTES));
        advance(r, TARG);
        advance(r, RET);
    }
    return send_packet(r, *bytes);
}

static pen_access write_inline(const request *r) {
    uint64_t address = address_of(r, TARG);
    if (address < PEN_LOCAL_BASE)
        return pen_fault(r->who, PEN_UNDEFINED, "an inline NoC write to memory, at 0x%x, which can hang the chip",
                         (uint32_t)address);
    uint32_t data = REGISTER(r, PEN_NOC_AT_DATA), receivers;
    PEN_ACCESS_TRY(deliver(r, TARG, address, &data, sizeof data, &receivers));
    observe(r, PEN_PACKET_WRITE, TARG, sizeof data);
    complete_write(r, receivers, 0);
    return PEN_ACCESS_DONE;
}

static pen_access write_enabled_bytes(const request *r) {
    uint64_t from = address_of(r, TARG), to = address_of(r, RET);
    if (to >= PEN_LOCAL_BASE && pen_board_node(&r->who->bus->board, r->noc, xy_of(r, RET)).kind == PEN_GRID_TENSIX)
        return write_packet(r, 4); // registers ignore the mask
    from -= from % PEN_NOC_ALIGN;
    to -= to % PEN_NOC_ALIGN;
    uint64_t mask = enabled_mask(r);
    uint32_t bytes = enabled_span(r), receivers;
    PEN_ACCESS_TRY(find_own_l1(r, TARG, from, bytes));
    uint8_t data[PEN_NOC_FLIT_BYTES];
    memcpy(data, r->niu->owner.l1 + from, bytes);
    do { // a run of enabled bytes at a time, so that whole words arrive whole
        uint32_t first = mask ? (uint32_t)__builtin_ctzll(mask) : 0, last = first;
        for (; last < bytes && mask >> last & 1; last++)
            mask ^= 1ULL << last;
        PEN_ACCESS_TRY(deliver(r, RET, to + first, data + first, last - first, &receivers));
    } while (mask);
    observe(r, PEN_PACKET_WRITE, RET, bytes);
    complete_write(r, receivers, PEN_NOC_FLIT_BYTES);
    return PEN_ACCESS_DONE;
}

// These two count the tiles that the operation reaches.
static pen_access multicast_atomic(const request *r, pen_atomic *operation, uint32_t *count) {
    pen_receivers receivers;
    PEN_ACCESS_TRY(find_multicast_receivers(r, TARG, &receivers));
    PEN_FOR_EACH_BIT (row, receivers.rows) {
        PEN_FOR_EACH_BIT (x, pen_receivers_in_row(&receivers, row)) {
            pen_grid_xy noc0 = {(uint8_t)x, (uint8_t)(row + PEN_GRID_FIRST_ROW_Y)};
            pen_node node = {PEN_GRID_TENSIX, (uint8_t)pen_tile_index(x, row), noc0};
            PEN_ACCESS_TRY(pen_node_atomic(r->who, node, operation));
            ++*count;
        }
    }
    return PEN_ACCESS_DONE;
}

static pen_access unicast_atomic(const request *r, pen_atomic *operation, uint32_t *count) {
    pen_node node;
    PEN_ACCESS_TRY(pen_node_find(r->who, r->noc, xy_of(r, TARG), &node));
    if (node.kind != PEN_GRID_TENSIX)
        return pen_fault(r->who, node.kind == PEN_GRID_ETHERNET ? PEN_UNSUPPORTED : PEN_UNDEFINED,
                         "a NoC atomic on a tile that is not Tensix");
    *count = 1;
    return pen_node_atomic(r->who, node, operation);
}

static pen_access atomic(const request *r) {
    uint64_t target = address_of(r, TARG), result = is_acknowledged(r) ? address_of(r, RET) : 0;
    PEN_ACCESS_TRY(pen_check_range(r->who, "L1", target, 4, PEN_L1_BYTES));
    if (is_acknowledged(r))
        PEN_ACCESS_TRY(find_own_l1(r, RET, result, 4));
    PEN_ACCESS_TRY(pen_check_register(r->who, target % 4 ? target : result, 4));

    pen_atomic operation = {(uint32_t)target, REGISTER(r, PEN_NOC_AT_LEN_BE), REGISTER(r, PEN_NOC_AT_DATA), 0};
    uint32_t count = 0;
    PEN_ACCESS_TRY(r->control & PEN_NOC_CMD_MULTICAST ? multicast_atomic(r, &operation, &count)
                                                      : unicast_atomic(r, &operation, &count));
    if (is_acknowledged(r) && count > 0) {
        pen_shared_store((pen_word *)(r->niu->owner.l1 + result), operation.old);
        pen_code_written(r->niu->owner.code, (uint32_t)result, 4);
    }
    observe(r, PEN_PACKET_ATOMIC, TARG, 4);
    r->counters[PEN_NIU_MST_NONPOSTED_ATOMIC_STARTED] += is_acknowledged(r);
    r->counters[PEN_NIU_MST_NONPOSTED_ATOMIC_SENT + !is_acknowledged(r)]++;
    complete(r, PEN_NIU_MST_ATOMIC_RESP_RECEIVED, count, 0);
    return PEN_ACCESS_DONE;
}

static request request_in(const pen_agent *who, pen_niu *niu, uint32_t *registers) {
    return (request){who, niu, niu->noc, registers[PEN_NOC_CTRL / 4], registers, niu->counters, who->bus->reorderer};
}

void pen_niu_announce(const pen_agent *who, pen_niu *niu, unsigned initiator) {
    const request r = request_in(who, niu, niu->requests[initiator]);
    pen_packet packet = {.kind = PEN_PACKET_WRITE, .bytes = REGISTER(&r, PEN_NOC_AT_LEN_BE)};
    if (!(r.control & PEN_NOC_CMD_WRITE))
        packet.kind = r.control & PEN_NOC_CMD_ATOMIC ? PEN_PACKET_ATOMIC : PEN_PACKET_READ;
    if (r.control & (PEN_NOC_CMD_ATOMIC | PEN_NOC_CMD_INLINE))
        packet.bytes = sizeof(uint32_t);
    else if (r.control & PEN_NOC_CMD_BYTE_ENABLE)
        packet.bytes = enabled_span(&r);
    tell_observers(&r, packet, packet.kind == PEN_PACKET_WRITE && !(r.control & PEN_NOC_CMD_INLINE) ? RET : TARG);
}

pen_access pen_niu_carry_out(const pen_agent *who, pen_niu *niu, uint32_t *registers) {
    const request r = request_in(who, niu, registers);
    uint32_t control = r.control;
    if (REGISTER(&r, PEN_NOC_PACKET_TAG) & (TAG_TO_OVERLAY | TAG_HEADER_STORE))
        return pen_fault(who, PEN_UNSUPPORTED, "NOC_PACKET_TAG 0x%x", REGISTER(&r, PEN_NOC_PACKET_TAG));
    if (!(control & (PEN_NOC_CMD_RESERVED | PEN_NOC_CMD_L1_ACCUMULATE))) {
        switch (control & PEN_NOC_CMD_TYPE_MASK) {
        case PEN_NOC_CMD_READ:
            if (control & PEN_NOC_CMD_MULTICAST)
                break;
            return transfer(&r, read_packet);
        case PEN_NOC_CMD_ATOMIC: return atomic(&r);
        case PEN_NOC_CMD_WRITE:
            if (control & PEN_NOC_CMD_INLINE)
                return write_inline(&r);
            return control & PEN_NOC_CMD_BYTE_ENABLE ? write_enabled_bytes(&r) : transfer(&r, write_packet);
        default: break;
        }
    }
    return pen_fault(who, PEN_UNDEFINED, "NOC_CTRL 0x%x is no request that the NIU can make", control);
}
