// The queue between a core and a thread of the coprocessor.
#ifndef PEN_EMULATOR_TIMING_QUEUE_H
#define PEN_EMULATOR_TIMING_QUEUE_H

#include "emulator/timing/model.h"

static inline uint64_t *pen_entry_time(pen_timed_thread *thread, uint32_t entry) {
    return &thread->entries[entry % PEN_PUSH_HISTORY];
}

// The thread whose queue a store goes to, or NULL.
static inline pen_timed_thread *pen_pushed_to(const pen_timed_core *core, uint32_t address) {
    unsigned risc = core->core->risc, stride = (address - PEN_INSTRN_BUF_BASE) / PEN_THREAD_STRIDE;
    if (risc < PEN_TRISC0)
        return stride < PEN_TENSIX_THREADS ? &core->tile->tensix.threads[stride] : NULL;
    bool is_queued = stride == 0 || address - PEN_MOP_CFG_BASE < PEN_MOP_WORDS * sizeof(uint32_t);
    return is_queued ? &core->tile->tensix.threads[risc - PEN_TRISC0] : NULL;
}

// When a core's store to the coprocessor could start, if it is ready at `time`.
// The emulator's queue is the longer. While the entry that must make room has no time yet, the latest that has one
// stands in for it.
static inline uint64_t pen_queue_admit(pen_timed_core *core, uint32_t address, uint64_t time) {
    pen_timed_thread *thread = pen_pushed_to(core, address);
    if (!thread)
        return time;
    uint32_t back = PEN_MAX(thread->pushed - thread->started + 1, PEN_T_QUEUE_ENTRIES);
    pen_delay_until(&time, *pen_entry_time(thread, thread->pushed - back));
    return *pen_entry_time(thread, thread->pushed) = time;
}

#endif
