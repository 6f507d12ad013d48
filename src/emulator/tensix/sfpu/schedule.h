// The instructions that SFPLOADMACRO schedules, and the cycles in which they run beside issued ones.
#ifndef PEN_EMULATOR_SFPU_SCHEDULE_H
#define PEN_EMULATOR_SFPU_SCHEDULE_H

#include "emulator/tensix/sfpu/issue.h"

// pen_sfpu_decode for an opcode that is not a constant.
pen_sfpu_op pen_sfpu_decode_any(uint32_t instruction);

// The sub-unit that runs an opcode.
pen_sfpu_unit pen_sfpu_unit_of(unsigned opcode);

// Queues the instructions of the macro that `macro` names, given the SFPLOAD that it began with.
pen_tensix_result pen_sfpu_schedule_macro(pen_tensix *tensix, const uint32_t *config, unsigned macro, pen_sfpu_op load);

// One cycle: what is due, and `issued` unless that is NULL. Then the queues move on.
pen_tensix_result pen_sfpu_cycle(pen_tensix *tensix, const pen_sfpu_op *issued);

// Whether anything is left to do, and whether a cycle with no instruction would bring it nearer.
bool pen_sfpu_has_scheduled(const pen_sfpu_schedule *schedule);
bool pen_sfpu_moves_when_idle(const pen_sfpu_schedule *schedule);

#endif
