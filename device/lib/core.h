// One RISC-V core's view of the running step: which core it is, its private state, memory ordering, waiting, failing.
#ifndef PEN_LIB_CORE_H
#define PEN_LIB_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hw/protocol.h"

// PEN_RISC is the pen_risc that this build is for.
#define PEN_IS_WRITER (PEN_RISC == PEN_BRISC)
#define PEN_IS_READER (PEN_RISC == PEN_NCRISC)
#define PEN_IS_UNPACK (PEN_RISC == PEN_TRISC0)
#define PEN_IS_MATH (PEN_RISC == PEN_TRISC1)
#define PEN_IS_PACK (PEN_RISC == PEN_TRISC2)
#define PEN_IS_MOVER (PEN_IS_READER || PEN_IS_WRITER)

// See formats.h.
#ifndef PEN_ALL_FORMATS
#define PEN_ALL_FORMATS 0
#endif

#define PEN_INLINE static inline __attribute__((always_inline, unused))
#define PEN_FUNCTION static __attribute__((unused))
#define PEN_OUTLINE static __attribute__((noinline, unused))

#define PEN_QUOTE(text) PEN_QUOTE_EXPANDED(text)
#define PEN_QUOTE_EXPANDED(text) #text

#define PEN_WORD(address) (*(volatile uint32_t *)(uintptr_t)(address))
#define PEN_ADDRESS(pointer) ((uint32_t)(uintptr_t)(pointer))
#define PEN_CONTROL ((pen_control *)PEN_CONTROL_ADDRESS)
// Reads or writes a member of the control block that another core or the NoC also uses.
#define PEN_SHARED(member) PEN_WORD(&PEN_CONTROL->member)

// One end of a circular buffer.
typedef struct {
    uint32_t address, count; // of the next page, and pages passed so far
    uint32_t start, end, page_bytes, pages;
    pen_layout layout;
} pen_cursor;

// What the checks of PEN_ALL_FORMATS remember of a compute function.
typedef struct {
    uint32_t compute_step, matmul_step; // the `number` at pen_compute_init, and at pen_matmul_init
    uint32_t matmul_rows, matmul_transposed;
    uint32_t integer_faces, float_faces; // masks of where tiles that are known to hold those begin in 32-bit Dest
    uint32_t open_if;                    // the pc of a pen_sfpu_if that has not ended, or 0
} pen_checked_state;

// Each core's own state, at the start of its local RAM. The stack grows down towards it.
typedef struct {
    const pen_step *step;
    uint32_t number; // of the step, since boot
    uint32_t xy;
    uint32_t reads, acks, atomics; // what the NIU's counters will show once all that was sent has finished
    uint32_t banks;
    uint32_t short_reads; // see pen_read_burst
    uint32_t setup[2];    // what each unpacker, or the packer, is configured for; 0 if unknown
    uint32_t dest_half, dest_half_rows, dest_use, dest_is_fp16;
    uint32_t product_cycles; // that the matrix unit spends on a product of two tiles; see throttle.h
    pen_cursor cursors[PEN_BUFFERS];
    uint16_t bank_xy[PEN_MOST_BANKS];
    pen_checked_state checked;
} pen_core_locals;

#define PEN_SELF ((pen_core_locals *)PEN_LOCAL_BASE)

PEN_INLINE uint32_t pen_min(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}
PEN_INLINE uint32_t pen_div_up(uint32_t n, uint32_t d) {
    return (n + d - 1) / d;
}

// The rectangle that runs this step, and this tile's place in it.
PEN_INLINE pen_rect pen_cores(void) {
    return PEN_SELF->step->cores;
}
PEN_INLINE uint32_t pen_core_column(void) {
    return PEN_CONTROL->board.column - pen_cores().column;
}
PEN_INLINE uint32_t pen_core_row(void) {
    return PEN_CONTROL->board.row - pen_cores().row;
}
PEN_INLINE uint32_t pen_core_count(void) {
    return pen_cores().columns * pen_cores().rows;
}
PEN_INLINE uint32_t pen_core_index(void) {
    return pen_core_row() * pen_cores().columns + pen_core_column();
}

// The step's tiles that share this one's row, and its column.
PEN_INLINE pen_rect pen_my_row(void) {
    return (pen_rect){pen_cores().column, PEN_CONTROL->board.row, pen_cores().columns, 1};
}
PEN_INLINE pen_rect pen_my_column(void) {
    return (pen_rect){PEN_CONTROL->board.column, pen_cores().row, 1, pen_cores().rows};
}

// Deals `items` pieces of work to the step's tiles in turn; `item` runs over this tile's.
#define PEN_FOR_MY_ITEMS(item, items)                                                                               \
    for (uint32_t item = pen_core_index(), item##_end = (items), item##_step = pen_core_count(); item < item##_end; \
         item += item##_step)

// Drains this core's stores and empties its data cache, which nothing else keeps coherent (ISA: MemoryOrdering).
PEN_INLINE void pen_fence(void) {
    __asm__ volatile("fence" ::: "memory");
}

// Loads a word and holds back later instructions until it has arrived.
PEN_INLINE uint32_t pen_load_now(uint32_t address) {
    uint32_t value;
    __asm__ volatile("lw %0, 0(%1)\n\tmv %0, %0" : "=r"(value) : "r"(address) : "memory");
    return value;
}

// Returns once this core's stores have reached L1, so that a NoC request or a register write cannot overtake them.
// A fence only sends them on their way; a load through the same port comes back after them.
PEN_INLINE void pen_publish(void) {
    pen_fence();
    pen_load_now(PEN_CONTROL_ADDRESS);
}

PEN_INLINE bool pen_stop_requested(void) {
    return PEN_SHARED(stop.value);
}

// Polls until `condition` holds or a stop is requested, and tells which. A kernel may ignore the answer: with all its
// waits giving up, it runs quickly to its end, and that leaves the three Tensix threads in step for the next one.
#define PEN_WAIT_UNTIL(condition)                    \
    ({                                               \
        bool pen_met;                                \
        do {                                         \
            pen_fence();                             \
            pen_met = (condition);                   \
        } while (!pen_met && !pen_stop_requested()); \
        pen_met;                                     \
    })

// The same, but it also gives up after `polls` tries, of which there is at least one.
#define PEN_POLL_UNTIL(condition, polls)                              \
    ({                                                                \
        uint32_t pen_polls = (polls);                                 \
        bool pen_held = false;                                        \
        PEN_WAIT_UNTIL((pen_held = (condition)) || pen_polls-- <= 1); \
        pen_held;                                                     \
    })

// Whether the step before has ended on every tile. It always has, but in the ops' kernels that start early.
PEN_INLINE bool pen_has_turn(void) {
    return PEN_SHARED(go.value) == PEN_SELF->number;
}

PEN_INLINE void pen_await_turn(void) {
    PEN_WAIT_UNTIL(pen_has_turn());
}

// Waits until this tile's last step has left the buffers. That step ends on a stop request, so this need not heed one.
PEN_INLINE void pen_await_buffers(void) {
    do
        pen_fence();
    while (PEN_SHARED(vacated.value) != PEN_SHARED(done[PEN_RISC].value));
}

// The words of L1 that tiles and the host signal with. Each wait tells whether the value came.
PEN_INLINE bool pen_wait_at_least(uint32_t address, uint32_t value) {
    return PEN_WAIT_UNTIL(PEN_WORD(address) >= value);
}

PEN_INLINE bool pen_wait_equal(uint32_t address, uint32_t value) {
    return PEN_WAIT_UNTIL(PEN_WORD(address) == value);
}

PEN_INLINE bool pen_poll_at_least(uint32_t address, uint32_t value, uint32_t polls) {
    return PEN_POLL_UNTIL(PEN_WORD(address) >= value, polls);
}

PEN_INLINE bool pen_poll_equal(uint32_t address, uint32_t value, uint32_t polls) {
    return PEN_POLL_UNTIL(PEN_WORD(address) == value, polls);
}

// Sets such a word of this tile, after this core's earlier stores.
PEN_INLINE void pen_word_set(uint32_t address, uint32_t value) {
    pen_publish();
    PEN_WORD(address) = value;
    pen_publish();
}

// Tells the host, through the kernel's header, that the code around this is part of the kernel. It is no instruction.
#define PEN_HAS_TRAIT(trait) \
    __asm__ volatile(".weak pen_trait_" #trait "\n.set pen_trait_" #trait ", %0" ::"i"(PEN_KERNEL_##trait))

// What follows a stop request may be mere consequence, so only failures before it are kept.
PEN_OUTLINE void pen_post_failure(const char *message, uint32_t value, uint32_t pc, bool halted) {
    pen_fence();
    if (pen_stop_requested())
        return;
    PEN_SHARED(failures[PEN_RISC].value) = value;
    PEN_SHARED(failures[PEN_RISC].pc) = pc;
    PEN_SHARED(failures[PEN_RISC].halted) = halted;
    pen_publish();
    PEN_SHARED(failures[PEN_RISC].message) = PEN_ADDRESS(message);
    PEN_SHARED(stop.value) = 1;
    pen_publish();
}

PEN_OUTLINE _Noreturn void pen_halt(const char *message, uint32_t pc) {
    pen_post_failure(message, 0, pc, true);
    for (;;)
        pen_fence();
}

// `caller` is for the report, in case `pc` lies in a function of the library that was not inlined.
PEN_OUTLINE _Noreturn void pen_halt_below(const char *message, uint32_t pc, const void *caller) {
    pen_post_failure(message, PEN_ADDRESS(caller), pc, true);
    for (;;)
        pen_fence();
}

#define PEN_PC()                                        \
    ({                                                  \
        uint32_t pen_pc;                                \
        __asm__ volatile("auipc %0, 0" : "=r"(pen_pc)); \
        pen_pc;                                         \
    })

// Fails the program. The host reports `message`, a string literal, with `value`. This tile's waits give up from here.
#define pen_kernel_fail(message, value) pen_post_failure(message, value, PEN_PC(), false)

// The same where going on would do harm: the core stops. In a compute function all three threads should get here.
#if PEN_ALL_FORMATS
#define pen_refuse(message) pen_halt_below(message, PEN_PC(), __builtin_return_address(0))
#else
#define pen_refuse(message) pen_halt(message, PEN_PC())
#endif

// A word that the host gives anew each time it runs the program.
PEN_INLINE uint32_t pen_variable(uint32_t index) {
    if (PEN_ALL_FORMATS && index >= PEN_VARIABLES)
        pen_refuse("a run has 8 variables");
    return PEN_CONTROL->variables[index];
}

PEN_INLINE uint32_t pen_evaluate(pen_dynamic number) {
    return number.offset + (number.variable ? pen_variable(number.variable - 1) : 0);
}

// The address of one of the step's semaphores, the same in each of its tiles. All start at zero.
PEN_INLINE uint32_t pen_semaphore(uint32_t index) {
    if (PEN_ALL_FORMATS && index >= PEN_SEMAPHORES)
        pen_refuse("a step has 8 semaphores");
    return PEN_ADDRESS(&PEN_SELF->step->semaphores[index]);
}

#endif
