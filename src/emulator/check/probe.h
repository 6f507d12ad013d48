// Looks ahead of a core, on a copy of its registers, to learn what a load is for. Binaries do not say which of their
// words are flags, and a wait that succeeds at once never goes round its loop.
#ifndef PEN_EMULATOR_CHECK_PROBE_H
#define PEN_EMULATOR_CHECK_PROBE_H

#include "emulator/riscv/core.h"

typedef struct {
    bool used;     // the value is stored, or computed with; otherwise the load only keeps accesses in order
    bool tested;   // a branch depends on the value
    bool polled;   // and one way leads back to the load, with no effect on the way
    bool unfenced; // and with nothing that would empty the data cache
    bool returned; // it may be what a function returns, so another caller may do something else with it
} pen_load_purpose;

// `load` is the instruction that `core` has just executed.
pen_load_purpose pen_probe_purpose(const pen_core *core, const pen_rv_op *load, uint32_t address);

// Whether the core would have gone another way had `load` given `value`.
bool pen_probe_diverges(const pen_core *core, const pen_rv_op *load, uint32_t value);

// Whether it would surely have done just the same, and soon forgotten the difference.
bool pen_probe_is_indifferent(const pen_core *core, const pen_rv_op *load, uint32_t value);

// Whether the core is in a loop that polls `address` from `pc`.
bool pen_probe_is_polling(const pen_core *core, uint32_t pc, uint32_t address);

#endif
