// Takes each thread's instructions through the expanders to their handlers.
//
// An instruction finishes at once or not at all. One that is pushed to a thread with nothing stalled runs within the
// push; otherwise it queues. A stalled instruction stays at the head of `replay.left`.
#include <stdio.h>

#include "base/arith.h"
#include "emulator/tensix/state.h"

#define RESERVED_ROW(name, opcode, layout) [opcode] = PEN_RESERVED_##name,
static const uint32_t reserved_bits[PEN_OPCODES] = {PEN_INSNS(RESERVED_ROW)};

const char *pen_tensix_instruction_name(uint32_t instruction) {
#define NAME_ROW(name, opcode, layout) [opcode] = #name,
    static const char *const names[PEN_OPCODES] = {PEN_INSNS(NAME_ROW)};
    return names[pen_opcode(instruction)];
}

__attribute__((cold)) static pen_tensix_result report(pen_tensix *tensix, pen_tensix_thread *thread,
                                                      uint32_t instruction) {
    const char *name = pen_tensix_instruction_name(instruction);
    if (!name)
        PEN_FAIL_UNDEFINED(tensix, "no such instruction is documented");
    char message[2 * PEN_FAULT_BYTES];
    snprintf(message, sizeof message, "%s (0x%08x): %s", name ? name : "Tensix instruction", instruction,
             tensix->fault);
    thread->frontend.faulted = true;
    tensix->port.fault(tensix->port.tile, thread->index, thread->frontend.pc, tensix->fault_kind, message);
    return PEN_TENSIX_FAULT;
}

__attribute__((cold)) static pen_tensix_result reject(pen_tensix *tensix, pen_tensix_thread *thread,
                                                      uint32_t instruction) {
    PEN_FAIL_UNDEFINED(tensix, "reserved bits 0x%06x are set", instruction & reserved_bits[pen_opcode(instruction)]);
    return report(tensix, thread, instruction);
}

static inline bool is_malformed(uint32_t instruction) {
    return PEN_UNLIKELY(instruction & reserved_bits[pen_opcode(instruction)]);
}

static inline pen_tensix_result execute(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    if (is_malformed(instruction))
        return reject(tensix, thread, instruction);
    pen_tensix_result result = tensix->handlers[pen_opcode(instruction)](tensix, thread, instruction);
    return PEN_UNLIKELY(result == PEN_TENSIX_FAULT) ? report(tensix, thread, instruction) : result;
}

static inline pen_tensix_result execute_span(pen_tensix *tensix, pen_tensix_thread *thread, pen_span span) {
    for (; span.next != span.end; span.next++) {
        pen_tensix_result result = execute(tensix, thread, *span.next);
        if (result != PEN_TENSIX_DONE) {
            thread->frontend.replay.left = span;
            return result;
        }
    }
    return PEN_TENSIX_DONE;
}

static void record(pen_replay_expander *replay, uint32_t instruction) {
    for (unsigned slot = replay->record_at; slot < PEN_COUNT(replay->slots); slot += PEN_REPLAY_SLOTS)
        replay->slots[slot] = instruction;
    replay->record_at = (replay->record_at + 1) % PEN_REPLAY_SLOTS;
    replay->to_record--;
}

static inline pen_span replayed_span(const pen_replay_expander *replay, pen_REPLAY fields) {
    const uint32_t *first = &replay->slots[fields.index];
    return (pen_span){first, first + (fields.count ? fields.count : 2 * PEN_REPLAY_SLOTS)};
}

static pen_tensix_result start_replay(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    if (is_malformed(instruction))
        return reject(tensix, thread, instruction);
    pen_replay_expander *replay = &thread->frontend.replay;
    pen_REPLAY fields = pen_decode_REPLAY(instruction);
    pen_span span = replayed_span(replay, fields);
    if (!fields.load)
        return execute_span(tensix, thread, span);
    thread->frontend.run.is_known = false;
    replay->record_at = fields.index;
    replay->to_record = span.end - span.next;
    replay->execute_recorded = fields.exec;
    return PEN_TENSIX_DONE;
}

static inline pen_tensix_result enter_replay_expander(pen_tensix *tensix, pen_tensix_thread *thread,
                                                      uint32_t instruction) {
    pen_frontend *frontend = &thread->frontend;
    if (PEN_UNLIKELY(frontend->replay.to_record)) {
        record(&frontend->replay, instruction);
        if (!frontend->replay.execute_recorded)
            return PEN_TENSIX_DONE;
    } else if (pen_opcode(instruction) == PEN_OP_REPLAY) {
        return start_replay(tensix, thread, instruction);
    }
    pen_tensix_result result = execute(tensix, thread, instruction);
    if (result != PEN_TENSIX_DONE) {
        frontend->single = instruction;
        frontend->replay.left = (pen_span){&frontend->single, &frontend->single + 1};
    }
    return result;
}

static pen_tensix_result finish_mop(pen_tensix *tensix, pen_tensix_thread *thread) {
    pen_mop_expander *mop = &thread->frontend.mop;
    for (;;) {
        while (mop->left.next != mop->left.end)
            PEN_TENSIX_TRY(enter_replay_expander(tensix, thread, *mop->left.next++));
        if (mop->round == mop->rounds)
            return PEN_TENSIX_DONE;
        pen_mop_continue(mop);
    }
}

// Adds what one of a MOP's instructions stands for, unless that is anything but MVMULs of which only the last flips.
static bool extend_run(pen_product_run *run, const pen_replay_expander *replay, const uint32_t *instruction) {
    pen_span span = {instruction, instruction + 1};
    pen_REPLAY fields = pen_decode_REPLAY(*instruction);
    if (pen_opcode(*instruction) == PEN_OP_REPLAY && !is_malformed(*instruction) && !fields.load)
        span = replayed_span(replay, fields);
    unsigned count = run->count;
    for (; span.next != span.end; span.next++) {
        if (pen_opcode(*span.next) != PEN_OP_MVMUL || is_malformed(*span.next) || count == PEN_RUN_PRODUCTS ||
            (count && pen_decode_MVMUL(run->words[count - 1]).flip))
            return false;
        run->words[count++] = *span.next;
    }
    run->count = count;
    return true;
}

static void find_run(pen_frontend *frontend) {
    pen_product_run *run = &frontend->run;
    run->is_known = true;
    run->count = run->expanded = 0;
    for (const uint32_t *at = frontend->mop.buffer; at != frontend->mop.left.end; at++, run->expanded++)
        if (!extend_run(run, &frontend->replay, at))
            return;
}

// If the matrix unit declines, the instructions go one at a time, and so stall, fault or meet an observer as any do.
static bool take_run(pen_tensix *tensix, pen_tensix_thread *thread) {
    pen_frontend *frontend = &thread->frontend;
    if (!pen_matrix_multiply_run(tensix, thread, frontend->run.words, frontend->run.count))
        return false;
    frontend->mop.left.next = frontend->mop.buffer + frontend->run.expanded;
    return true;
}

static void try_run(pen_tensix *tensix, pen_tensix_thread *thread) {
    pen_frontend *frontend = &thread->frontend;
    if (!frontend->run.is_known)
        find_run(frontend);
    if (frontend->run.count && !take_run(tensix, thread))
        frontend->run.is_due = !pen_tensix_has_data(tensix);
}

static void configure_mop(pen_mop_expander *mop, uint32_t *word, uint32_t value) {
    if (*word != value)
        mop->buffered = 0;
    *word = value;
}

static pen_tensix_result enter_mop_expander(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_mop_expander *mop = &thread->frontend.mop;
    if (is_malformed(instruction))
        return reject(tensix, thread, instruction);
    if (pen_opcode(instruction) == PEN_OP_MOP_CFG) {
        configure_mop(mop, &mop->mask_hi, pen_decode_MOP_CFG(instruction).mask_hi);
        return PEN_TENSIX_DONE;
    }
    pen_MOP fields = pen_decode_MOP(instruction);
    if (instruction == mop->buffered) {
        mop->left.next = mop->buffer;
    } else if (fields.type == PEN_MOP_LOOPS && (fields.mask_lo || fields.count1)) {
        PEN_FAIL_UNSUPPORTED(tensix, "loop counts in the instruction, which override the configured ones");
        return report(tensix, thread, instruction);
    } else {
        pen_mop_start(mop, instruction);
        thread->frontend.run.is_known = false;
    }
    if (mop->buffered && !thread->frontend.replay.to_record)
        try_run(tensix, thread);
    return finish_mop(tensix, thread);
}

static inline bool is_mop(pen_queued entry) {
    unsigned opcode = pen_opcode(entry.word);
    return entry.kind == PEN_QUEUED_INSTRUCTION && (opcode == PEN_OP_MOP || opcode == PEN_OP_MOP_CFG);
}

static inline pen_tensix_result enter(pen_tensix *tensix, pen_tensix_thread *thread, pen_queued entry) {
    pen_frontend *frontend = &thread->frontend;
    frontend->pc = entry.pc;
    if (entry.kind < PEN_MOP_WORDS) {
        configure_mop(&frontend->mop, &frontend->mop.config[entry.kind], entry.word);
        return PEN_TENSIX_DONE;
    }
    if (is_mop(entry))
        return enter_mop_expander(tensix, thread, entry.word);
    return enter_replay_expander(tensix, thread, entry.word);
}

static inline bool enqueue(pen_tensix *tensix, pen_tensix_thread *thread, pen_queued entry) {
    pen_frontend *frontend = &thread->frontend;
    if (!frontend->busy) {
        frontend->busy = enter(tensix, thread, entry) != PEN_TENSIX_DONE;
        tensix->progressed = true;
        return true;
    }
    if (frontend->tail - frontend->head == PEN_QUEUE_ENTRIES)
        return false;
    frontend->queue[frontend->tail++ % PEN_QUEUE_ENTRIES] = entry;
    return true;
}

bool pen_tensix_enqueue(pen_tensix *tensix, pen_tensix_thread *thread, pen_queued entry) {
    return enqueue(tensix, thread, entry);
}

bool pen_tensix_push(pen_tensix *tensix, unsigned thread, uint32_t instruction, uint32_t pc) {
    return enqueue(tensix, &tensix->threads[thread], (pen_queued){instruction, pc, PEN_QUEUED_INSTRUCTION});
}

// What waited behind the stalled instruction.
static pen_tensix_result run_backlog(pen_tensix *tensix, pen_tensix_thread *thread) {
    pen_frontend *frontend = &thread->frontend;
    PEN_TENSIX_TRY(execute_span(tensix, thread, frontend->replay.left));
    PEN_TENSIX_TRY(finish_mop(tensix, thread));
    while (frontend->head != frontend->tail)
        PEN_TENSIX_TRY(enter(tensix, thread, frontend->queue[frontend->head++ % PEN_QUEUE_ENTRIES]));
    frontend->head = frontend->tail = 0; // the start of the queue is the likeliest to be in the host's cache
    return PEN_TENSIX_DONE;
}

static bool resume(pen_tensix *tensix, pen_tensix_thread *thread) {
    pen_frontend *frontend = &thread->frontend;
    if (!frontend->busy || frontend->faulted)
        return false;
    if (frontend->run.is_due && take_run(tensix, thread))
        frontend->replay.left.next = frontend->replay.left.end;
    else if (execute(tensix, thread, *frontend->replay.left.next) == PEN_TENSIX_DONE)
        frontend->replay.left.next++;
    else
        return false;
    frontend->run.is_due = false;
    frontend->busy = run_backlog(tensix, thread) != PEN_TENSIX_DONE;
    return true;
}

void pen_tensix_settle(pen_tensix *tensix) {
    while (tensix->woken) {
        unsigned index = __builtin_ctz(tensix->woken);
        tensix->woken &= tensix->woken - 1;
        if (resume(tensix, &tensix->threads[index]))
            tensix->progressed = true;
    }
}

bool pen_tensix_run(pen_tensix *tensix) {
    if (tensix->woken)
        pen_tensix_settle(tensix);
    bool progressed = tensix->progressed;
    tensix->progressed = false;
    return progressed;
}

// Of what waits behind a stalled instruction, keeps the first `count` at most, and none that a MOP has yet to give.
static void keep_backlog(pen_frontend *frontend, uint32_t count) {
    pen_span *expanded = &frontend->mop.left;
    frontend->run.is_due = false;
    uint32_t from_mop = PEN_MIN(count, (uint32_t)(expanded->end - expanded->next));
    count = frontend->mop.round == frontend->mop.rounds ? count - from_mop : 0;
    if (expanded->next + from_mop != expanded->end) {
        expanded->end = expanded->next + from_mop;
        frontend->mop.buffered = 0;
    }
    frontend->mop.round = frontend->mop.rounds;
    uint32_t end = frontend->head;
    while (end != frontend->tail && end - frontend->head < count && !is_mop(frontend->queue[end % PEN_QUEUE_ENTRIES]))
        end++;
    frontend->tail = end;
}

void pen_frontend_drop(pen_frontend *frontend) {
    frontend->busy = frontend->faulted = false;
    frontend->replay.to_record = 0;
    keep_backlog(frontend, 0);
}

void pen_frontend_reset(pen_frontend *frontend) {
    enum { QUEUED_PAST_MOP = 10 }; // the two FIFOs around the replay expander
    if (frontend->faulted)
        pen_frontend_drop(frontend);
    else
        keep_backlog(frontend, QUEUED_PAST_MOP);
}

bool pen_tensix_describe_stall(const pen_tensix *tensix, unsigned thread, uint32_t *pc, char *text, size_t capacity) {
    const pen_tensix_thread *stalled = &tensix->threads[thread];
    const pen_frontend *frontend = &stalled->frontend;
    if (!frontend->busy || frontend->faulted)
        return false;
    *pc = frontend->pc;
    snprintf(text, capacity, "%s waits for %s", pen_tensix_instruction_name(*frontend->replay.left.next),
             stalled->awaited);
    return true;
}
