// Synchronisation through flags, counters and registers.
#ifndef PEN_EMULATOR_CHECK_SIGNALS_H
#define PEN_EMULATOR_CHECK_SIGNALS_H

#include "emulator/check/record.h"
#include "emulator/riscv/core.h"

// `actor` has seen the write at `time`, and so learns what its writer knew.
void pen_check_acquire(pen_hazard_checker *checker, pen_actor actor, pen_time time);
void pen_check_release(pen_hazard_checker *checker, pen_actor actor, pen_time *signal);

// The same where `load` has just read the word at `address`, which `time` wrote last.
void pen_check_acquire_word(pen_hazard_checker *checker, const pen_core *core, const pen_rv_op *load, uint32_t address,
                            pen_time time);

// Before a write to a register that is not the coprocessor's semaphore, and after a read. `core` and `load` may be
// NULL.
void pen_check_register_writing(pen_hazard_checker *checker, pen_actor actor, uint32_t address);
void pen_check_register_read(pen_hazard_checker *checker, pen_actor actor, const pen_core *core, const pen_rv_op *load,
                             uint32_t address);

// The signal of a register that is not the coprocessor's semaphore.
pen_time *pen_check_signal(pen_hazard_checker *checker, unsigned tile, uint32_t address);

#endif
