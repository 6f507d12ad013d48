// What a lane learns from seeing a flag, a counter or a register that another has written.
#include "emulator/check/checker.h"
#include "emulator/check/probe.h"

// Marks a record that the sender of its packet has synchronised with, from another tile.
enum { ACQUIRED_BY_SENDER = 1 << 15 };

enum { MAX_SPARE_WRITES = 64 };

// Whether seeing this write implies seeing the previous one: an atomic adds to the previous value, and one signal may
// stand for several registers.
static bool builds_on_previous(const pen_record *write) {
    return write->use != PEN_USE_STORE && (write->use != PEN_USE_DELIVER || write->address >= PEN_L1_BYTES);
}

void pen_check_acquire(pen_hazard_checker *checker, pen_actor actor, pen_time time) {
    bool ticked = false;
    for (pen_record *write; (write = pen_check_find(checker, time)) != NULL;) {
        unsigned mark = write->memory == actor.tile                                          ? 1U << actor.lane
                        : write->actor.tile == actor.tile && write->actor.lane == actor.lane ? ACQUIRED_BY_SENDER
                                                                                             : 0;
        if (write->acquired & mark)
            return;
        write->acquired |= mark;
        time = builds_on_previous(write) ? write->previous : PEN_NEVER;
        if (!pen_check_is_packet(write)) {
            pen_order_follow(&checker->order, actor, write->actor, write->time);
            continue;
        }
        if (!ticked)
            pen_order_tick(&checker->order);
        ticked = true;
        pen_check_packet_seen(checker, write, actor);
    }
}

// If a producer has run far ahead, acquiring its latest write would hide races. So the core acquires the earliest write
// whose value would have made it do the same, since on a card it might have seen that value.
void pen_check_acquire_word(pen_hazard_checker *checker, const pen_core *core, const pen_rv_op *load, uint32_t address,
                            pen_time time) {
    const pen_record *write = load->opcode == PEN_RV_LW ? pen_check_find(checker, time) : NULL;
    for (unsigned spare = 0; write && !(write->acquired >> core->risc & 1) && spare < MAX_SPARE_WRITES; spare++) {
        write = pen_check_find(checker, write->previous);
        if (!write || !write->has_value || write->address != address ||
            !pen_probe_is_indifferent(core, load, write->value))
            break;
        time = write->time;
    }
    pen_check_acquire(checker, pen_check_actor(core), time);
}

void pen_check_release(pen_hazard_checker *checker, pen_actor actor, pen_time *signal) {
    pen_order_publish(&checker->order, actor);
    *signal =
        PEN_CHECK_RECORD(checker, .previous = *signal, .actor = actor, .use = PEN_USE_AMO, .memory = actor.tile)->time;
}

// Registers.

static uint32_t changed_by_write(uint32_t address) {
    bool is_update = pen_is_stream(address) && address % PEN_STREAM_STRIDE == PEN_STREAM_SPACE_UPDATE;
    return is_update ? address - PEN_STREAM_SPACE_UPDATE + PEN_STREAM_SPACE_AVAILABLE : address;
}

static const pen_word *stream_word(const pen_hazard_checker *checker, unsigned tile, uint32_t address) {
    return pen_is_stream(address) ? pen_registers_counter(&checker->emu->array.tiles[tile], changed_by_write(address))
                                  : NULL;
}

pen_time *pen_check_signal(pen_hazard_checker *checker, unsigned tile, uint32_t address) {
    const pen_word *word = stream_word(checker, tile, address);
    if (!word)
        return &checker->tiles[tile].other_signal;
    const pen_stream *streams = checker->emu->array.tiles[tile].streams,
                     *stream = pen_stream_at(&checker->emu->array.tiles[tile], address);
    return &checker->tiles[tile].stream_signals[stream - streams][word - (const pen_word *)stream];
}

void pen_check_register_writing(pen_hazard_checker *checker, pen_actor actor, uint32_t address) {
    pen_time *signal = pen_check_signal(checker, actor.tile, address);
    const pen_word *word = stream_word(checker, actor.tile, address);
    pen_record *before = word ? pen_check_find(checker, *signal) : NULL;
    if (before && !pen_check_is_packet(before)) {
        before->address = changed_by_write(address);
        before->value = *word;
        before->has_value = true;
    }
    pen_check_release(checker, actor, signal);
}

// A write to a stream's size sets its space too.
void pen_check_register_read(pen_hazard_checker *checker, pen_actor actor, const pen_core *core, const pen_rv_op *load,
                             uint32_t address) {
    if (pen_is_stream(address) && address % PEN_STREAM_STRIDE == PEN_STREAM_SPACE_AVAILABLE) {
        uint32_t size = address - PEN_STREAM_SPACE_AVAILABLE + PEN_STREAM_BUF_SIZE;
        pen_check_acquire(checker, actor, *pen_check_signal(checker, actor.tile, size));
    }
    pen_time time = *pen_check_signal(checker, actor.tile, address);
    if (core)
        pen_check_acquire_word(checker, core, load, address, time);
    else
        pen_check_acquire(checker, actor, time);
}
