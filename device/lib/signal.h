// Signals within a tile: the coprocessor's semaphores and mutexes, the cores' mailboxes, and the host's.
// tensix.h has the semaphore calls that go through a thread's instructions.
#ifndef PEN_LIB_SIGNAL_H
#define PEN_LIB_SIGNAL_H

#include "device/lib/registers.h"

// Semaphores from PEN_SEM_FIRST_FREE to 7 are the kernel's. Each step finds them at 0, with the greatest maximum.
enum { PEN_SEMAPHORE_LIMIT = 15 };

PEN_INLINE void pen_tensix_reset(uint32_t semaphore, uint32_t value, uint32_t max) {
    PEN_HAS_TRAIT(UNSETTLES);
    PEN_PUSH(SEMINIT, .sems = 1u << semaphore, .value = value, .max = max);
}

// A TRISC's own access to a semaphore, which does not wait for its thread. Taking does not wait for a count either.
#define PEN_TENSIX_SEMAPHORE(semaphore) (PEN_PC_BUF_BASE + PEN_PC_BUF_SEMAPHORES + 4 * (semaphore))

PEN_INLINE uint32_t pen_tensix_count(uint32_t semaphore) {
    return pen_load_now(PEN_TENSIX_SEMAPHORE(semaphore));
}

PEN_INLINE void pen_tensix_post_now(uint32_t semaphore) {
    pen_publish();
    PEN_WORD(PEN_TENSIX_SEMAPHORE(semaphore)) = 0;
}

PEN_INLINE void pen_tensix_take_now(uint32_t semaphore) {
    PEN_WORD(PEN_TENSIX_SEMAPHORE(semaphore)) = 1;
}

// Mutexes 0, 2, 3 and 4 order the threads' instructions. A general register notes each that a thread may hold, since it
// outlasts a reset as the mutex does; the firmware releases what it finds there.
PEN_INLINE void pen_mutex_lock(uint32_t mutex) {
    PEN_HAS_TRAIT(UNSETTLES);
    PEN_PUSH(SETDMAREG, .half_reg = 2 * (PEN_GPR_MUTEXES + mutex), .value = 1);
    PEN_PUSH(ATGETM, .index = mutex);
}

PEN_INLINE void pen_mutex_unlock(uint32_t mutex) {
    PEN_PUSH(ATRELM, .index = mutex);
    PEN_PUSH(SETDMAREG, .half_reg = 2 * (PEN_GPR_MUTEXES + mutex), .value = 0);
}

#define PEN_MAIL(risc) (*(volatile pen_mail_counts *)&PEN_CONTROL->mail[risc])

// Words between any two cores but the reader. The receiver sees all that the sender stored in L1 before. A core can
// have 4 words under way, and both calls block in hardware, where only a reset ends them.
// Words that are not received by the end of the step are dropped.
PEN_INLINE void pen_mailbox_send(pen_risc to, uint32_t word) {
    PEN_HAS_TRAIT(UNSETTLES);
    PEN_MAIL(PEN_RISC).sent[to]++;
    pen_publish();
    PEN_WORD(PEN_MAILBOX(to)) = word;
}

PEN_INLINE uint32_t pen_mailbox_receive(pen_risc from) {
    uint32_t word = pen_load_now(PEN_MAILBOX(from));
    PEN_MAIL(PEN_RISC).received[from]++;
    pen_fence();
    return word;
}

// False, at once, if nothing is there.
PEN_INLINE bool pen_mailbox_try_receive(pen_risc from, uint32_t *word) {
    if (!pen_load_now(PEN_MAILBOX(from) + PEN_MAILBOX_QUERY))
        return false;
    *word = pen_mailbox_receive(from);
    return true;
}

// The address of the word that the host reaches with pen_device_mailbox_read and _write, for pen_word_set and the
// waits.
PEN_INLINE uint32_t pen_host_mailbox(void) {
    return PEN_ADDRESS(&PEN_CONTROL->host_mailbox);
}

#endif
