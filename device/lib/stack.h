// A core's stack lies above the library's state, and nothing in the hardware keeps the two apart. `penrose cc` adds up
// the frames of each chain of calls. Where recursion or a pointer to a function leaves that with no bound, it sets
// PEN_CHECKS_STACK, and has every function call the check below as it starts.
#ifndef PEN_LIB_STACK_H
#define PEN_LIB_STACK_H

#include "device/lib/core.h"

enum {
    PEN_FIRMWARE_FRAME_BYTES = 192, // of the calls that lead to a kernel
    PEN_UNCHECKED_BYTES = 128,      // that a function may fill with saved registers before it is checked
};

static __attribute__((used)) void pen_declare_stack(void) {
    __asm__ volatile(".weak pen_reserved_local_bytes\n.set pen_reserved_local_bytes, %0" ::"i"(
        sizeof(pen_core_locals) + PEN_FIRMWARE_FRAME_BYTES));
}

#ifdef PEN_CHECKS_STACK
#define PEN_STACK_HOOK static __attribute__((used, no_instrument_function))

PEN_STACK_HOOK void pen_stack_overflowed(uint32_t call) {
    pen_halt("stack overflow", call);
}

// Its second argument is where the checked function will return to.
PEN_STACK_HOOK __attribute__((naked)) void __cyg_profile_func_enter(void) {
    __asm__("li t0, %0\n\tbltu sp, t0, 1f\n\tret\n"
            "1:\tli sp, %1\n\taddi a0, a1, -4\n\ttail pen_stack_overflowed"
            :
            : "i"(PEN_LOCAL_BASE + sizeof(pen_core_locals) + PEN_UNCHECKED_BYTES),
              "i"(PEN_LOCAL_BASE + PEN_LOCAL_BYTES(PEN_RISC)));
}

PEN_STACK_HOOK void __cyg_profile_func_exit(void) {}
#endif

#endif
