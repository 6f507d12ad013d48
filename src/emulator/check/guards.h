// The checks that hold only for code which the host has put under guard.
#ifndef PEN_EMULATOR_CHECK_GUARDS_H
#define PEN_EMULATOR_CHECK_GUARDS_H

#include "base/array.h"
#include "emulator/bus/observer.h"
#include "emulator/check/record.h"
#include "penrose/guard.h"

typedef PEN_ARRAY(pen_guard) pen_guards;

// Replaces the checker's guards. False if the host has no memory.
bool pen_check_set_guards(pen_hazard_checker *checker, const pen_guard *guards, size_t count);

bool pen_check_is_guarded(const pen_hazard_checker *checker, uint32_t pc);

// For a write to L1, or any access to DRAM, while there are guards.
void pen_check_bounds(pen_hazard_checker *checker, const pen_record *access);

// For a multicast's write to one of its tiles.
void pen_check_multicast(pen_hazard_checker *checker, const pen_record *write);

#endif
