// The sync unit: semaphores, mutexes and waits (ISA page SyncUnit).
//
// A wait holds back the whole thread, whatever its block mask lets through. The hardware is free to be that slow.
#include "emulator/tensix/state.h"

enum { SEMAPHORE_LIMIT = 15, MISSING_MUTEX = 1 };

void pen_semaphore_post(pen_tensix *tensix, unsigned index) {
    tensix->sync.value[index] += tensix->sync.value[index] < SEMAPHORE_LIMIT;
    pen_tensix_signal(tensix, PEN_SYNC_CHANGED);
}

void pen_semaphore_get(pen_tensix *tensix, unsigned index) {
    tensix->sync.value[index] -= tensix->sync.value[index] > 0;
    pen_tensix_signal(tensix, PEN_SYNC_CHANGED);
}

static pen_tensix_result seminit(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    (void)thread;
    pen_SEMINIT fields = pen_decode_SEMINIT(instruction);
    PEN_FOR_EACH_BIT (index, fields.sems) {
        tensix->sync.value[index] = fields.value;
        tensix->sync.max[index] = fields.max;
    }
    pen_tensix_signal(tensix, PEN_SYNC_CHANGED);
    return PEN_TENSIX_DONE;
}

static pen_tensix_result sempost(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    (void)thread;
    PEN_FOR_EACH_BIT (index, pen_decode_SEMPOST(instruction).sems) {
        pen_semaphore_post(tensix, index);
    }
    return PEN_TENSIX_DONE;
}

static pen_tensix_result semget(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    (void)thread;
    PEN_FOR_EACH_BIT (index, pen_decode_SEMGET(instruction).sems) {
        pen_semaphore_get(tensix, index);
    }
    return PEN_TENSIX_DONE;
}

static pen_tensix_result semwait(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
#define PHRASES(words)                                                                                                \
    {                                                                                                                 \
        "semaphore 0 " words, "semaphore 1 " words, "semaphore 2 " words, "semaphore 3 " words, "semaphore 4 " words, \
            "semaphore 5 " words, "semaphore 6 " words, "semaphore 7 " words                                          \
    }
    static const char *const to_rise[] = PHRASES("to rise above zero");
    static const char *const to_fall[] = PHRASES("to fall below its maximum");
    pen_SEMWAIT fields = pen_decode_SEMWAIT(instruction);
    const pen_sync_unit *sync = &tensix->sync;
    PEN_FOR_EACH_BIT (index, fields.sems) {
        if (fields.conditions & PEN_WHILE_ZERO && sync->value[index] == 0)
            return pen_tensix_stall(tensix, thread, PEN_SYNC_CHANGED, to_rise[index]);
        if (fields.conditions & PEN_WHILE_MAX && sync->value[index] >= sync->max[index])
            return pen_tensix_stall(tensix, thread, PEN_SYNC_CHANGED, to_fall[index]);
    }
    return PEN_TENSIX_DONE;
}

// The units are never busy between instructions, so only the conditions on SrcA and SrcB can fail.
static pen_tensix_result stallwait(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    unsigned conditions = pen_decode_STALLWAIT(instruction).conditions;
    for (unsigned which = 0; which < PEN_SRCS; which++) {
        if (conditions & PEN_WAIT_SRCA_FREE << which)
            PEN_TENSIX_TRY(pen_tensix_await_room(tensix, thread, which, tensix->src[which].of_unpacker));
    }
    return pen_tensix_await_data(tensix, thread, conditions / PEN_WAIT_SRCA_VALID % (PEN_SRC_BOTH + 1));
}

static pen_tensix_result use_mutex(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    unsigned index = pen_decode_ATGETM(instruction).index;
    if (index >= PEN_MUTEXES || index == MISSING_MUTEX)
        return PEN_FAIL_UNDEFINED(tensix, "there is no mutex %u, so the thread would hang", index);
    uint8_t *holder = &tensix->sync.mutex_holder[index];
    bool held_by_another = *holder && *holder != thread->index + 1;
    bool acquire = pen_opcode(instruction) == PEN_OP_ATGETM;
    if (held_by_another)
        return acquire ? pen_tensix_stall(tensix, thread, PEN_SYNC_CHANGED, "another thread to release the mutex")
                       : PEN_TENSIX_DONE;
    *holder = acquire ? thread->index + 1 : 0;
    pen_tensix_signal(tensix, PEN_SYNC_CHANGED);
    return PEN_TENSIX_DONE;
}

void pen_sync_install(pen_tensix *tensix) {
    pen_tensix_handler *handlers = tensix->handlers;
    handlers[PEN_OP_SEMINIT] = seminit;
    handlers[PEN_OP_SEMPOST] = sempost;
    handlers[PEN_OP_SEMGET] = semget;
    handlers[PEN_OP_SEMWAIT] = semwait;
    handlers[PEN_OP_STALLWAIT] = stallwait;
    handlers[PEN_OP_ATGETM] = handlers[PEN_OP_ATRELM] = use_mutex;
}
