// Random NoC programs. A few cores, each alone on its NIU, make transfers between buffers that no other transfer uses.
#include "hw/noc.h"

#include <inttypes.h>

#include "assemble.h"
#include "data.h"
#include "families.h"
#include "hw/arc.h"
#include "hw/pcie.h"

enum {
    FEW_SENDERS = 4,
    FEW_TRANSFERS = 12,
    MAX_TRANSFERS = 60,
    GUARD_BYTES = 64,
    REQUEST_WORDS = PEN_NOC_AT_DATA / 4 + 1,
    BANK_SLOT_BYTES = 1 << 26
};

typedef struct {
    core *c;
    unsigned noc;
    uint32_t counters[PEN_NIU_MST_COUNTERS];             // as they will be once all that was sent is done
    uint32_t written[PEN_NOC_INITIATORS][REQUEST_WORDS]; // registers keep their values from request to request
} sender;

typedef struct {
    program *p;
    sender senders[MAX_CORES];
    unsigned count;
    unsigned transfers; // so far; each has a stream and two pages of DRAM to itself
    unsigned signals;   // so far, by stream registers
    uint32_t next_host;
} network;

typedef struct {
    place target, back;
    uint32_t rectangle_start; // PEN_NOC_XY, for a multicast
    uint32_t command, length, data, id;
} request;

static bool same_tile(pen_grid_xy a, pen_grid_xy b) {
    return a.x == b.x && a.y == b.y;
}

static bool is_dram(pen_grid_xy tile) {
    return tile.y >= PEN_TRANSLATED_DRAM_Y && tile.y < PEN_TRANSLATED_PCIE_Y;
}

static void expect_count(program *p, sender *s, unsigned counter, uint32_t amount) {
    s->counters[counter] += p->muted ? 0 : amount;
}

static void send(program *p, sender *s, request r) {
    unsigned initiator = below(p, PEN_NOC_INITIATORS);
    uint32_t words[REQUEST_WORDS] = {r.target.address,
                                     r.target.address >> 32,
                                     PEN_NOC_XY(r.target.tile.x, r.target.tile.y),
                                     r.back.address,
                                     r.back.address >> 32,
                                     PEN_NOC_RECTANGLE(r.rectangle_start, PEN_NOC_XY(r.back.tile.x, r.back.tile.y)),
                                     PEN_NOC_TAG_ID(r.id),
                                     r.command,
                                     r.length,
                                     0,
                                     r.data};
    note_core(p, s->c,
              "NoC %u initiator %u: command %#x, TARG (%d,%d) %#" PRIx64 ", RET %#x %#" PRIx64 ", length %#x, data %#x",
              s->noc, initiator, r.command, r.target.tile.x, r.target.tile.y, r.target.address,
              words[PEN_NOC_RET_ADDR_HI / 4], r.back.address, r.length, r.data);
    poll_until(p, s->c, PEN_NOC_REG(s->noc, initiator, PEN_NOC_CMD_CTRL), 0);
    for (unsigned i = 0; i < REQUEST_WORDS && !p->muted; i++) {
        if (words[i] != s->written[initiator][i])
            store_constant(p, s->c, PEN_NOC_REG(s->noc, initiator, 4 * i), words[i]);
        s->written[initiator][i] = words[i];
    }
    store_constant(p, s->c, PEN_NOC_REG(s->noc, initiator, PEN_NOC_CMD_CTRL), 1);
}

static void await_all(program *p, sender *s) {
    for (unsigned counter = 0; counter <= PEN_NIU_MST_RD_RESP_RECEIVED; counter++)
        if (s->counters[counter])
            poll_until(p, s->c, PEN_NIU_COUNTER(s->noc, counter), s->counters[counter]);
}

static uint32_t pick_channel(program *p) {
    return PEN_NOC_CMD_VC_STATIC | PEN_NOC_CMD_STATIC_VC(below(p, 4));
}

static uint32_t pick_length(program *p) {
    if (chance(p, 4))
        return PEN_NOC_BURST_BYTES - below(p, 2);
    return chance(p, 50) ? 16u << below(p, 8) : between(p, 1, PICK(p, 20, 200, 3000));
}

static pen_grid_xy pick_tile(network *n) {
    return chance(n->p, 30) ? n->senders[below(n->p, n->count)].c->tile : tile_at(below(n->p, TILES));
}

static place local_buffer(network *n, pen_grid_xy tile, uint32_t bytes, uint32_t skew) {
    return (place){tile, allocate_l1(n->p, bytes + 3 * GUARD_BYTES) + GUARD_BYTES + skew};
}

// In another tile's L1, in DRAM (often across a page), in the host's memory or in ARC's.
static place remote_buffer(network *n, uint32_t bytes, uint32_t skew) {
    program *p = n->p;
    uint32_t kind = below(p, 20), span = pen_round_up(bytes + 3 * GUARD_BYTES, GUARD_BYTES);
    if (kind < 7) {
        pen_grid_xy tile = {PEN_TRANSLATED_DRAM_X + below(p, 2), PEN_TRANSLATED_DRAM_Y + below(p, 12)};
        uint64_t page = (uint64_t)n->transfers * BANK_SLOT_BYTES + (1 << PEN_SMALL_WINDOW_BITS);
        return (place){tile, page - GUARD_BYTES * below(p, 64) + skew};
    }
    if (kind < 10 && n->next_host + span <= HOST_MEMORY_BYTES) {
        uint32_t offset = n->next_host + GUARD_BYTES + skew;
        n->next_host += span;
        if (kind == 7)
            return (place){{PEN_GRID_ARC_X, 0}, PEN_ARC_MEMORY + PEN_ARC_MEMORY_BYTES / 2 + offset};
        return (place){{PEN_TRANSLATED_PCIE_X, PEN_TRANSLATED_PCIE_Y},
                       (uint64_t)below(p, PEN_HOST_ROUTES) << PEN_HOST_ROUTE_SHIFT | offset};
    }
    return local_buffer(n, pick_tile(n), bytes, skew);
}

// How the host gets at the same bytes: through any endpoint of a DRAM bank, and directly in its own memory.
static place host_view(program *p, place at) {
    if (is_dram(at.tile))
        at.tile.y += below(p, PEN_GRID_ENDPOINTS) - (at.tile.y - PEN_TRANSLATED_DRAM_Y) % PEN_GRID_ENDPOINTS;
    if (at.tile.y == PEN_TRANSLATED_PCIE_Y)
        return (place){{IN_HOST_MEMORY, 0}, at.address % HOST_MEMORY_BYTES};
    return at;
}

static void fill_source(program *p, place at, uint32_t bytes) {
    host_write_noise(p, BEFORE, host_view(p, at), bytes);
}

static void watch(program *p, place at, uint32_t bytes) {
    at = host_view(p, at);
    at.address -= GUARD_BYTES;
    host_write_noise(p, BEFORE, at, bytes + 2 * GUARD_BYTES);
    observe(p, AFTER, at, bytes + 2 * GUARD_BYTES, "a destination, with 64 bytes on either side");
}

// Sends a write. Nothing tells when a posted one has landed, so its first byte is sent again on the same channel.
static void send_write(program *p, sender *s, request r, unsigned receivers) {
    r.id = below(p, PEN_NOC_TRANSACTION_IDS);
    if (chance(p, 30)) {
        send(p, s, r);
        expect_count(p, s, PEN_NIU_MST_POSTED_WR_REQ_SENT, 1);
        r.length = r.back.address >= PEN_LOCAL_BASE && r.length == 4 ? 4 : 1;
    }
    r.command |= PEN_NOC_CMD_RESP_MARKED;
    send(p, s, r);
    expect_count(p, s, PEN_NIU_MST_WR_ACK_RECEIVED, receivers);
}

static void read_into_l1(network *n, sender *s, place from, uint32_t bytes) {
    program *p = n->p;
    uint32_t skew = is_dram(from.tile) ? from.address % PEN_NOC_DRAM_READ_ALIGN
                                       : from.address % PEN_NOC_ALIGN + PEN_NOC_ALIGN * below(p, 4);
    if (from.tile.y == PEN_TRANSLATED_PCIE_Y)
        skew = from.address % PEN_NOC_DRAM_READ_ALIGN;
    place to = local_buffer(n, s->c->tile, bytes, skew);
    watch(p, to, bytes);
    uint32_t command = PEN_NOC_CMD_READ | PEN_NOC_CMD_RESP_MARKED | (chance(p, 50) ? pick_channel(p) : 0);
    send(p, s,
         (request){
             .target = from, .back = to, .command = command, .length = bytes, .id = below(p, PEN_NOC_TRANSACTION_IDS)});
    expect_count(p, s, PEN_NIU_MST_RD_RESP_RECEIVED, 1);
}

static uint32_t pick_skew(program *p) {
    return chance(p, 50) ? 0 : below(p, GUARD_BYTES);
}

static void transfer_read(network *n, sender *s) {
    uint32_t bytes = pick_length(n->p);
    place from = remote_buffer(n, bytes, pick_skew(n->p));
    fill_source(n->p, from, bytes);
    read_into_l1(n, s, from, bytes);
}

static void add_atomically(network *n, sender *s, place word, uint32_t amount, bool observed) {
    program *p = n->p;
    bool posted = !observed && chance(p, 40);
    place old = local_buffer(n, s->c->tile, 4, 4 * below(p, 4));
    if (observed)
        watch(p, old, 4);
    uint32_t command = PEN_NOC_CMD_ATOMIC | pick_channel(p);
    request r = {.target = word,
                 .back = old,
                 .command = command,
                 .length = PEN_NOC_ATOMIC_ADD32,
                 .data = amount,
                 .id = below(p, PEN_NOC_TRANSACTION_IDS)};
    if (posted) {
        send(p, s, r);
        r.data = 0;
    }
    r.command |= PEN_NOC_CMD_RESP_MARKED;
    send(p, s, r);
    expect_count(p, s, PEN_NIU_MST_ATOMIC_RESP_RECEIVED, 1);
}

static uint32_t pick_multicast_command(program *p) {
    return PEN_NOC_CMD_WRITE | PEN_NOC_CMD_MULTICAST | PEN_NOC_CMD_PATH_RESERVE | PEN_NOC_CMD_VC_STATIC |
           PEN_NOC_CMD_STATIC_VC(between(p, 4, 5));
}

// Wakes a core that polls, by each kind of request that can.
static void signal_core(network *n, sender *from, sender *to) {
    program *p = n->p;
    unsigned way = below(p, 4), value = between(p, 1, 255);
    place source = local_buffer(n, from->c->tile, 4, 0), flag = local_buffer(n, to->c->tile, 4, 0);
    request r = {.target = source, .back = flag, .command = PEN_NOC_CMD_WRITE | pick_channel(p), .length = 4};
    if (way == 0 && n->signals < PEN_STREAM_COUNT) {
        flag.address = PEN_STREAM_REG(n->signals++, PEN_STREAM_BUF_START);
        r = (request){
            .target = flag, .back = source, .command = r.command | PEN_NOC_CMD_INLINE, .length = 0xf, .data = value};
    } else if (way == 1) {
        r.rectangle_start = PEN_NOC_XY(flag.tile.x, flag.tile.y);
        r.command = pick_multicast_command(p) | PEN_NOC_CMD_MULTICAST_TO_SELF;
    }
    host_write_word(p, BEFORE, source, value);
    host_write_word(p, BEFORE, flag, 0);
    if (way == 2)
        add_atomically(n, from, flag, value, false);
    else
        send_write(p, from, r, 1);
    poll_until(p, to->c, flag.address, value);
}

static void transfer_token(network *n, sender *s) {
    for (unsigned hops = between(n->p, 2, 12); hops; hops--) {
        sender *next = &n->senders[below(n->p, n->count)];
        signal_core(n, s, next);
        s = next;
    }
}

// Once the write is acknowledged, another core may be told, and read the bytes back.
static void transfer_write(network *n, sender *s) {
    program *p = n->p;
    uint32_t bytes = pick_length(p), skew = pick_skew(p);
    place from = local_buffer(n, s->c->tile, bytes, skew);
    place to = remote_buffer(n, bytes, skew % PEN_NOC_ALIGN + PEN_NOC_ALIGN * below(p, 4));
    fill_source(p, from, bytes);
    watch(p, to, bytes);
    send_write(p, s,
               (request){.target = from, .back = to, .command = PEN_NOC_CMD_WRITE | pick_channel(p), .length = bytes},
               1);
    if (chance(p, 50))
        return;
    await_all(p, s);
    sender *reader = &n->senders[below(p, n->count)];
    signal_core(n, s, reader);
    read_into_l1(n, reader, to, bytes);
}

// The old value is certain only if one core adds.
static void transfer_atomics(network *n, sender *s) {
    program *p = n->p;
    pen_grid_xy tile = pick_tile(n);
    place word = local_buffer(n, tile, 4, PEN_NOC_ALIGN * below(p, 4));
    watch(p, word, 4);
    unsigned count = between(p, 1, 4);
    for (unsigned i = 0; i < count; i++) {
        add_atomically(n, s, word, awkward_integer(p), count == 1);
        s = &n->senders[below(p, n->count)];
    }
}

static place watch_stream(network *n, pen_grid_xy tile) {
    place size = {tile, PEN_STREAM_REG(n->transfers, PEN_STREAM_BUF_SIZE)};
    host_write_word(n->p, BEFORE, size, below(n->p, PEN_STREAM_COUNTER_MASK));
    observe(n->p, AFTER, size, 4, "a stream's size");
    observe(n->p, AFTER, (place){tile, PEN_STREAM_REG(n->transfers, PEN_STREAM_SPACE_AVAILABLE)}, 4,
            "a stream's space");
    return size;
}

// Writes a register, inline or from L1, and may read it back.
static void transfer_register(network *n, sender *s) {
    program *p = n->p;
    place reg = watch_stream(n, pick_tile(n));
    uint32_t value = awkward_integer(p), command = PEN_NOC_CMD_WRITE | pick_channel(p);
    if (chance(p, 60)) {
        place written = reg;
        if (chance(p, 50)) {
            written.address += PEN_STREAM_SPACE_UPDATE - PEN_STREAM_BUF_SIZE;
            value <<= PEN_STREAM_UPDATE_SHIFT;
        }
        send_write(p, s,
                   (request){.target = written,
                             .back = {s->c->tile, 0},
                             .command = command | PEN_NOC_CMD_INLINE,
                             .length = 0xf,
                             .data = value},
                   1);
    } else {
        place from = local_buffer(n, s->c->tile, 4, reg.address % PEN_NOC_ALIGN);
        host_write_word(p, BEFORE, from, value);
        send_write(p, s, (request){.target = from, .back = reg, .command = command, .length = 4}, 1);
    }
    await_all(p, s);
    if (chance(p, 30))
        reg.address = PEN_NIU_BASE(s->noc) + PICK(p, PEN_NOC_NODE_ID, PEN_NOC_ID_LOGICAL);
    read_into_l1(n, s, reg, 4);
}

typedef struct {
    unsigned first, last;
} span;

static span pick_span(program *p, unsigned size, unsigned own) {
    unsigned length = chance(p, 5) ? size : between(p, 1, 3);
    unsigned first = chance(p, 50) ? own - PEN_MIN(own, length / 2) : below(p, size);
    first = PEN_MIN(first, size - length);
    return (span){first, first + length - 1};
}

static void transfer_multicast(network *n, sender *s) {
    program *p = n->p;
    span columns = pick_span(p, PEN_GRID_COLUMNS, pen_grid_x_column(s->c->tile.x));
    span rows = pick_span(p, PEN_GRID_ROWS, s->c->tile.y - PEN_GRID_FIRST_ROW_Y);
    bool to_self = chance(p, 50), to_register = chance(p, 15);
    uint32_t bytes = to_register ? 4 : between(p, 1, 300), skew = to_register ? PEN_STREAM_BUF_SIZE : pick_skew(p);
    place from = local_buffer(n, s->c->tile, bytes, skew), to = local_buffer(n, s->c->tile, bytes, skew);
    fill_source(p, from, bytes);

    // The tiles around the rectangle are watched too.
    unsigned receivers = 0;
    for (unsigned i = 0; i < TILES; i++) {
        unsigned column = i % PEN_GRID_COLUMNS, row = i / PEN_GRID_COLUMNS;
        if (column + 1 < columns.first || column > columns.last + 1 || row + 1 < rows.first || row > rows.last + 1)
            continue;
        to.tile = tile_at(i);
        if (to_register)
            to = watch_stream(n, to.tile);
        else
            watch(p, to, bytes);
        bool inside = column >= columns.first && column <= columns.last && row >= rows.first && row <= rows.last;
        receivers += inside && (to_self || !same_tile(to.tile, s->c->tile));
    }
    pen_grid_xy corners[] = {tile_at(rows.first * PEN_GRID_COLUMNS + columns.first),
                             tile_at(rows.last * PEN_GRID_COLUMNS + columns.last)};
    to.tile = corners[!s->noc];
    uint32_t command = pick_multicast_command(p) | (to_self ? PEN_NOC_CMD_MULTICAST_TO_SELF : 0);
    if (receivers)
        send_write(p, s, (request){from, to, PEN_NOC_XY(corners[s->noc].x, corners[s->noc].y), command, bytes, 0, 0},
                   receivers);
}

static void touch_niu(network *n, sender *s) {
    program *p = n->p;
    uint32_t base = PEN_NIU_BASE(s->noc), address;
    await_all(p, s);
    switch (below(p, 5)) {
    case 0: store_constant(p, s->c, base + PEN_NOC_CLEAR_OUTSTANDING, (1u << PEN_NOC_TRANSACTION_IDS) - 1); return;
    case 1:
        store_constant(p, s->c, PEN_NOC_REG(s->noc, below(p, PEN_NOC_INITIATORS), PEN_NOC_BRCST_EXCLUDE), 0);
        return;
    case 2:
        address = base + PICK(p, PEN_NOC_ROUTER_CFG_0, PEN_NOC_ROUTER_CFG_2);
        store_constant(p, s->c, address, random_word(p));
        break;
    case 3:
        address = base + PICK(p, PEN_NOC_NODE_ID, PEN_NOC_ID_LOGICAL, PEN_NIU_CFG_0, PEN_NOC_ROUTER_CFG_1,
                              PEN_NOC_ROUTER_CFG_3);
        break;
    default:
        address = PEN_NOC_REG(s->noc, below(p, PEN_NOC_INITIATORS), 0);
        address += chance(p, 90) ? 4 * below(p, PEN_NOC_AT_LEN_BE_1 / 4) : PEN_NOC_AT_DATA;
        break;
    }
    record_word(p, s->c, address, "an NIU register");
}

// ttsim's counters of requests in flight have 32 bits, and silicon's 8.
static void observe_counters(program *p, const sender *s) {
    static const uint8_t totals[] = {PEN_NIU_MST_ATOMIC_RESP_RECEIVED,  PEN_NIU_MST_WR_ACK_RECEIVED,
                                     PEN_NIU_MST_RD_RESP_RECEIVED,      PEN_NIU_MST_POSTED_ATOMIC_SENT,
                                     PEN_NIU_MST_NONPOSTED_WR_REQ_SENT, PEN_NIU_MST_POSTED_WR_REQ_SENT};
    for (unsigned i = 0; i < sizeof totals; i++)
        observe(p, AFTER, (place){s->c->tile, PEN_NIU_COUNTER(s->noc, totals[i])}, 4, "an NIU counter");
    for (unsigned i = PEN_NIU_MST_REQS_OUTSTANDING; i < PEN_NIU_MST_COUNTERS; i++)
        observe_bits(p, AFTER, (place){s->c->tile, PEN_NIU_COUNTER(s->noc, i)}, 0xff, "a count of requests in flight");
}

// A tile has one sender, or one on each NoC. Consecutive seeds use different tiles for as long as they can.
static void add_senders(network *n, unsigned count) {
    program *p = n->p;
    n->count = count;
    for (unsigned i = 0; i < n->count; i++) {
        sender *s = &n->senders[i];
        if (i % 2 && chance(p, 40)) {
            const core *other = s[-1].c;
            s->c = add_core(p, other->tile, (other->risc + between(p, 1, PEN_RISC_COUNT - 1)) % PEN_RISC_COUNT);
            s->noc = !s[-1].noc;
        } else {
            unsigned offset = i % FEW_SENDERS * TILES / FEW_SENDERS + i / FEW_SENDERS * TILES / MAX_CORES;
            s->c = add_core(p, tile_at((p->seed + offset) % TILES), below(p, PEN_RISC_COUNT));
            s->noc = below(p, PEN_NOC_COUNT);
        }
    }
}

// An emulator gives tiles to other threads only once they have had enough work to be worth it.
static void keep_busy(program *p, core *c) {
    end_loop(p, c, OUTER, begin_loop(p, c, OUTER, between(p, 5000, 20000)));
}

void generate_noc(program *p) {
    static void (*const transfers[])(network *, sender *) = {
        transfer_read,    transfer_read,     transfer_write,     transfer_write, transfer_write,
        transfer_atomics, transfer_register, transfer_multicast, transfer_token, touch_niu};
    network n = {.p = p};
    bool crowded = chance(p, 10);
    add_senders(&n, crowded ? MAX_CORES : between(p, 1, FEW_SENDERS));
    for (unsigned i = 0; crowded && i < n.count; i++)
        PART(p) {
            keep_busy(p, n.senders[i].c);
        }
    for (unsigned count = crowded ? MAX_TRANSFERS : between(p, 1, FEW_TRANSFERS); n.transfers < count; n.transfers++)
        PART(p) {
            sender *s = &n.senders[below(p, n.count)];
            ONE_OF(p, transfers)(&n, s);
        }
    for (unsigned i = 0; i < n.count; i++) {
        await_all(p, &n.senders[i]);
        observe_counters(p, &n.senders[i]);
    }
    run_cores(p);
}
