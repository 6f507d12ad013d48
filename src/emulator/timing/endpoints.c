// The two ends of a request: the sender's counters, and the L1, DRAM bank or host that serves it.
//
// The emulator moves a packet's bytes and counters when it is sent. The model takes the counters back and moves them
// again when that is due, and keeps the receiver's cores from reading the bytes until then.
#include "emulator/timing/model.h"

enum { CHANNEL_SHIFT = 13 };

typedef struct {
    uint32_t bytes_100, request_100, interval_100, latency;
} memory_rates;

static bool is_read(const pen_packet *packet) {
    return packet->kind == PEN_PACKET_READ;
}

static bool has_response(const pen_packet *packet) {
    return is_read(packet) || packet->control & PEN_NOC_CMD_RESP_MARKED;
}

static uint32_t flits_with_data(const pen_packet *packet) {
    bool fits_header = packet->kind == PEN_PACKET_ATOMIC || packet->control & PEN_NOC_CMD_INLINE;
    return 1 + (fits_header ? 0 : (uint32_t)pen_ceil_div(packet->bytes, PEN_NOC_FLIT_BYTES));
}

// Counters.

static uint32_t *counters_of(const pen_packet *packet) {
    return packet->tile->nius[packet->noc].counters;
}

static void count_up_to_256(uint32_t *counter, uint32_t change) {
    *counter = (*counter + change) & PEN_NIU_OUTSTANDING_MASK;
}

// Each takes a negative count to undo it.
static void count_responses(pen_timing *timing, const pen_packet *packet, int32_t count) {
    static const uint8_t received[] = {[PEN_PACKET_READ] = PEN_NIU_MST_RD_RESP_RECEIVED,
                                       [PEN_PACKET_WRITE] = PEN_NIU_MST_WR_ACK_RECEIVED,
                                       [PEN_PACKET_ATOMIC] = PEN_NIU_MST_ATOMIC_RESP_RECEIVED};
    counters_of(packet)[received[packet->kind]] += count;
    count_up_to_256(&counters_of(packet)[PEN_NIU_MST_REQS_OUTSTANDING + packet->id], -count);
    pen_timed_tile_of(timing, packet->tile)->unfinished -= count;
}

static void count_sent(pen_timing *timing, const pen_packet *packet, int32_t count) {
    counters_of(packet)[PEN_NIU_MST_NONPOSTED_WR_REQ_SENT + !has_response(packet)] += count;
    count_up_to_256(&counters_of(packet)[PEN_NIU_MST_WRITE_REQS_OUTGOING + packet->id], -count);
    pen_timed_tile_of(timing, packet->tile)->unfinished -= count;
}

// Bytes that are there too early. Those of more than PEN_MAX_EARLY places at once can be read before their time.

static pen_early_bytes *find_early(pen_timed_tile *tile, const pen_packet *packet) {
    pen_early_bytes wanted = {(uint32_t)packet->address, packet->bytes};
    if (pen_is_stream(wanted.address)) // one register is written, and another read
        wanted = (pen_early_bytes){wanted.address & -PEN_STREAM_STRIDE, PEN_STREAM_STRIDE};
    for (pen_early_bytes *early = tile->early; early < tile->early + tile->early_count; early++)
        if (early->address == wanted.address && early->bytes == wanted.bytes)
            return early;
    if (tile->early_count == PEN_MAX_EARLY)
        return NULL;
    tile->early[tile->early_count] = wanted;
    return &tile->early[tile->early_count++];
}

static void note_early(pen_timing *timing, const pen_packet *packet) {
    PEN_FOR_EACH_BIT (row, packet->receivers.rows) {
        PEN_FOR_EACH_BIT (x, pen_receivers_in_row(&packet->receivers, row)) {
            pen_early_bytes *early = find_early(&timing->tiles[pen_tile_index(x, row)], packet);
            if (early)
                early->packets++;
        }
    }
}

static void note_arrival(pen_timing *timing, const pen_packet *packet) {
    pen_timed_tile *tile = &timing->tiles[packet->node.index];
    pen_early_bytes *early = find_early(tile, packet);
    if (early && early->packets-- <= 1)
        *early = tile->early[--tile->early_count];
    pen_timing_wake(timing, tile);
}

// The sender.

void pen_endpoint_send(pen_observer *self, const pen_packet *packet) {
    pen_timing *timing = (pen_timing *)self;
    pen_network *network = &timing->network;
    // Half of the messages are kept for what those under way will need.
    if (!packet->tile || network->messages_used >= PEN_MAX_MESSAGES / 2)
        return;
    bool is_multicast = packet->control & PEN_NOC_CMD_MULTICAST;
    int32_t receivers = is_multicast ? (int32_t)pen_receivers_count(&packet->receivers) : 1;
    if (receivers == 0)
        return;
    pen_message *message = pen_message_new(network);
    *message = (pen_message){
        .channel = (packet->control >> CHANNEL_SHIFT) % PEN_REQUEST_CHANNELS,
        .flits = is_read(packet) ? 1 : flits_with_data(packet),
        .origin = pen_station_at(network, packet->noc, packet->tile->noc0),
        .far = pen_station_at(network, packet->noc, packet->node.noc0),
        .packet = *packet,
    };
    if (has_response(packet))
        count_responses(timing, packet, -receivers);
    if (packet->kind == PEN_PACKET_WRITE)
        count_sent(timing, packet, -1);
    if (!is_read(packet))
        note_early(timing, packet);
    message->origin->unaccepted[packet->initiator]++;
    pen_network_send(timing, &message->origin->requests, message, message->far->spot, timing->calendar.now + 1);
}

void pen_endpoint_started(pen_timing *timing, const pen_message *message) {
    if (message->channel == PEN_RESPONSE_CHANNEL)
        return;
    if (--message->origin->unaccepted[message->packet.initiator] == 0)
        pen_timing_wake(timing, pen_timed_tile_of(timing, message->packet.tile));
}

static void finish(pen_timing *timing, pen_message *message) {
    pen_timing_wake(timing, pen_timed_tile_of(timing, message->packet.tile));
    pen_message_free(&timing->network, message);
}

static void on_sent(pen_timing *timing, pen_alarm *alarm) {
    count_sent(timing, &((pen_message *)alarm)->packet, 1);
    finish(timing, (pen_message *)alarm);
}

static void on_response(pen_timing *timing, pen_alarm *alarm) {
    pen_message *message = (pen_message *)alarm;
    count_responses(timing, &message->packet, 1);
    finish(timing, message);
}

static void ring_at(pen_timing *timing, pen_message *message, void (*ring)(pen_timing *, pen_alarm *), uint64_t time) {
    message->alarm = (pen_alarm){.ring = ring};
    pen_calendar_set(&timing->calendar, &message->alarm, time);
}

// The lanes take turns.
static void admit_a_read(pen_timing *timing, pen_station *station) {
    station->reads_held--;
    for (unsigned turn = 1; turn <= 2 * PEN_REQUEST_CHANNELS; turn++) {
        unsigned lane = (station->last_read + turn) % (2 * PEN_REQUEST_CHANNELS);
        pen_lane_poke(timing, &station->lanes[PEN_LINK_EJECT][lane / 2][lane % 2]);
    }
}

void pen_endpoint_sent(pen_timing *timing, pen_message *message, uint64_t time) {
    const pen_packet *packet = &message->packet;
    if (message->channel == PEN_RESPONSE_CHANNEL && is_read(packet)) {
        admit_a_read(timing, message->far);
    } else if (message->channel != PEN_RESPONSE_CHANNEL && packet->kind == PEN_PACKET_WRITE) {
        pen_message *note = pen_message_new(&timing->network);
        if (!note) {
            count_sent(timing, packet, 1);
            return;
        }
        note->packet = *packet;
        ring_at(timing, note, on_sent, time);
    }
}

// The far end.

static void respond(pen_timing *timing, pen_message *message, uint32_t flits, uint64_t ready) {
    message->channel = PEN_RESPONSE_CHANNEL;
    message->flits = flits;
    pen_network_send(timing, &message->far->responses, message, message->origin->spot, ready);
}

static void on_written(pen_timing *timing, pen_alarm *alarm) {
    pen_message *message = (pen_message *)alarm;
    if (message->packet.node.kind == PEN_GRID_TENSIX)
        note_arrival(timing, &message->packet);
    if (has_response(&message->packet))
        respond(timing, message, 1, 0);
    else
        pen_message_free(&timing->network, message);
}

void pen_endpoint_deliver(pen_timing *timing, pen_message *message, uint64_t time) {
    ring_at(timing, message, on_written, time + PEN_T_L1_WRITE);
}

static memory_rates rates_of(const pen_packet *packet) {
    if (packet->node.kind == PEN_GRID_DRAM && is_read(packet))
        return (memory_rates){PEN_T_DRAM_BYTES_100, PEN_T_DRAM_REQUEST_100, PEN_T_DRAM_INTERVAL_100, PEN_T_DRAM_READ};
    if (packet->node.kind == PEN_GRID_DRAM)
        return (memory_rates){PEN_T_DRAM_BYTES_100, PEN_T_DRAM_REQUEST_100, 0, PEN_T_DRAM_WRITE};
    if (is_read(packet))
        return (memory_rates){PEN_T_PCIE_READ_BYTES_100, 0, PEN_T_PCIE_READ_INTERVAL_100, PEN_T_PCIE_LATENCY};
    return (memory_rates){PEN_T_PCIE_WRITE_BYTES_100, 0, PEN_T_PCIE_WRITE_INTERVAL_100, PEN_T_PCIE_LATENCY};
}

static uint64_t next_write_at(const pen_timed_memory *memory) {
    uint64_t backlog_short_at =
        PEN_MAX(memory->free_at_100 / PEN_HUNDREDTHS, PEN_T_DRAM_WRITE_BACKLOG) - PEN_T_DRAM_WRITE_BACKLOG;
    return PEN_MIN(backlog_short_at, memory->write_turn_100 / PEN_HUNDREDTHS);
}

// What a bank loses beside `work_100` of moving `bytes`. Both losses come in lumps on a card, and are spread evenly
// here. The controller gathers writes into batches, and turns the bus round for each one that falls among reads.
static uint64_t dram_loses_100(const pen_timed_memory *bank, bool writes, uint64_t bytes, uint64_t work_100,
                               uint64_t now_100) {
    const uint64_t batch_100 =
        (uint64_t)PEN_T_DRAM_BATCH_BYTES * PEN_HUNDREDTHS * PEN_HUNDREDTHS / PEN_T_DRAM_BYTES_100;
    bool among_reads = writes && bank->reads_end_100 && now_100 < bank->reads_end_100 + batch_100;
    uint64_t turns_100 = among_reads ? bytes * PEN_T_DRAM_TURNAROUND * PEN_HUNDREDTHS / PEN_T_DRAM_BATCH_BYTES : 0;
    return turns_100 + work_100 * PEN_T_DRAM_REFRESH / (PEN_T_DRAM_REFRESH_EVERY - PEN_T_DRAM_REFRESH);
}

// A bank or the host takes a read whole and a write piece by piece, and works through them in order.
static bool take_into_memory(pen_timing *timing, pen_lane *lane) {
    const pen_piece *piece = lane->front;
    pen_message *message = piece->message;
    const pen_packet *packet = &message->packet;
    memory_rates rates = rates_of(packet);
    bool is_dram = packet->node.kind == PEN_GRID_DRAM;
    pen_timed_memory *memory = &timing->network.memories[is_dram ? packet->node.index : PEN_GRID_BANKS];
    uint64_t now = timing->calendar.now, *accepts_at_100 = &lane->station->accepts_at_100;
    uint64_t due = piece->is_last ? *accepts_at_100 / PEN_HUNDREDTHS : 0;
    if (!is_read(packet))
        pen_delay_until(&due, next_write_at(memory));
    if (due > now) {
        pen_calendar_set(&timing->calendar, &lane->alarm, due);
        return false;
    }
    uint64_t flits = is_read(packet) ? flits_with_data(packet) - 1 : piece->flits - piece->is_last;
    uint64_t work_100 = flits * PEN_NOC_FLIT_BYTES * PEN_HUNDREDTHS * PEN_HUNDREDTHS / rates.bytes_100;
    work_100 += piece->is_last ? rates.request_100 : 0;
    if (!is_read(packet))
        memory->write_turn_100 = now * PEN_HUNDREDTHS + PEN_T_DRAM_WRITE_TURNS * work_100;
    if (is_dram)
        work_100 +=
            dram_loses_100(memory, !is_read(packet), flits * PEN_NOC_FLIT_BYTES, work_100, now * PEN_HUNDREDTHS);
    memory->free_at_100 = PEN_MAX(memory->free_at_100, now * PEN_HUNDREDTHS) + work_100;
    memory->load_100 += work_100;
    if (PEN_UNLIKELY(timing->span_watcher) && is_dram)
        pen_spans_add(timing, packet->node.noc0, PEN_LOAD_BANK, (memory->free_at_100 - work_100) / PEN_HUNDREDTHS,
                      work_100 / PEN_HUNDREDTHS);
    if (is_read(packet))
        memory->reads_end_100 = memory->free_at_100;
    if (!piece->is_last)
        return true;
    timing->load.dram_bytes += is_dram ? packet->bytes : 0;
    *accepts_at_100 = PEN_MAX(*accepts_at_100, now * PEN_HUNDREDTHS) + rates.interval_100;
    if (is_read(packet)) // timed so that its last flit leaves when that has been read
        respond(timing, message, flits + 1, memory->free_at_100 / PEN_HUNDREDTHS + rates.latency - flits);
    else
        ring_at(timing, message, on_written, now + piece->flits + rates.latency);
    return true;
}

bool pen_endpoint_take(pen_timing *timing, pen_lane *lane) {
    const pen_piece *piece = lane->front;
    pen_message *message = piece->message;
    const pen_packet *packet = &message->packet;
    uint64_t end = timing->calendar.now + piece->flits;
    uint32_t lost = pen_l1_transfer(lane->station->l1, timing->calendar.now, piece->flits);
    if (lost) { // which holds up the pieces behind it. A read request, which may be offered twice, loses nothing
        end += lost;
        lane->link->free_at = PEN_MAX(lane->link->free_at + lost, end);
    }
    if (message->channel == PEN_RESPONSE_CHANNEL) {
        if (piece->is_last)
            ring_at(timing, message, on_response, end + PEN_T_RESPONSE);
        return true;
    }
    bool is_memory = packet->node.kind == PEN_GRID_DRAM || packet->node.kind == PEN_GRID_PCIE;
    if (is_read(packet) && lane->station->reads_held >= (is_memory ? PEN_T_DRAM_READS_HELD : PEN_T_L1_READS_HELD))
        return false;
    if (is_memory && !take_into_memory(timing, lane))
        return false;
    if (is_read(packet)) {
        lane->station->reads_held++;
        lane->station->last_read = 2 * piece->channel + lane->wrapped;
    }
    if (!is_memory && is_read(packet))
        respond(timing, message, flits_with_data(packet), end + PEN_T_L1_READ);
    else if (!is_memory && piece->is_last)
        pen_endpoint_deliver(timing, message, end);
    return true;
}
