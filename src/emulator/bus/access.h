// Who makes an access, how it can end, and how a fault is reported.
#ifndef PEN_EMULATOR_ACCESS_H
#define PEN_EMULATOR_ACCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct pen_emu_bus pen_emu_bus;

// The bus never looks inside these.
typedef struct pen_tile pen_tile;
typedef struct pen_core pen_core;

// Whoever makes an access: a core, a tile's coprocessor (which has no core), or the host (which has no tile either).
typedef struct {
    pen_emu_bus *bus;
    pen_tile *tile;
    pen_core *core;
    uint8_t row, x; // of the tile, as pen_signals numbers them
} pen_agent;

typedef enum {
    PEN_ACCESS_DONE,
    PEN_ACCESS_BLOCKED, // nothing happened; the core will execute the instruction again
    PEN_ACCESS_FAULT,   // already reported
} pen_access;

// Returns from the calling function unless `call` is done.
#define PEN_ACCESS_TRY(call)                   \
    do {                                       \
        pen_access pen_access_result = (call); \
        if (pen_access_result)                 \
            return pen_access_result;          \
    } while (0)

// The kinds of finding.
#define PEN_BAD_ADDRESS "bad_address"
#define PEN_MISALIGNED "misaligned"
#define PEN_UNDEFINED "undefined"
#define PEN_UNSUPPORTED "unsupported"

// Records "KIND: WHO: message" unless the chip holds an earlier finding, and stops the agent's core.
void pen_report(const pen_agent *who, const char *kind, const char *format, ...)
    __attribute__((cold, format(printf, 3, 4)));

#define pen_fault(who, kind, ...) (pen_report(who, kind, __VA_ARGS__), PEN_ACCESS_FAULT)

// Likewise stops the agent's core, with PEN_ERR_MEMORY: the host has refused the emulator memory for `purpose`.
pen_access pen_fault_no_memory(const pen_agent *who, const char *purpose) __attribute__((cold));

// Words that several host threads may touch at once. On x86 these are plain moves.
typedef uint32_t __attribute__((may_alias)) pen_word;

#define pen_shared_load(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define pen_shared_store(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELEASE)

// Stores `next` if the word still holds `*seen`; otherwise updates `*seen`.
static inline bool pen_shared_replace(pen_word *word, uint32_t *seen, uint32_t next) {
    return __atomic_compare_exchange_n(word, seen, next, true, __ATOMIC_SEQ_CST, __ATOMIC_ACQUIRE);
}

// Copies upwards, storing each byte once and each aligned word whole. memcpy promises none of that to a poller.
static inline void pen_store_in_order(uint8_t *to, const uint8_t *from, size_t bytes) {
    for (size_t i = 0; i < bytes;) {
        if ((uintptr_t)(to + i) % 4 == 0 && bytes - i >= 4) {
            uint32_t word;
            memcpy(&word, from + i, 4);
            pen_shared_store((pen_word *)(to + i), word);
            i += 4;
        } else {
            pen_shared_store(to + i, from[i]);
            i++;
        }
    }
}

// Orders this thread's stores before its later loads.
static inline void pen_shared_fence(void) {
#ifdef __SANITIZE_THREAD__ // which has no fences
    static int anchor;
    __atomic_fetch_add(&anchor, 0, __ATOMIC_SEQ_CST);
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

#endif
