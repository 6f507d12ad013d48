// What kernel.h adds for the kernels that `penrose cc` builds.
#ifndef PEN_LIB_USER_H
#define PEN_LIB_USER_H

#include "device/lib/cooperate.h"
#include "device/lib/map.h"
#include "device/lib/shift.h"
#include "device/lib/stack.h"

// A build in which only one thread works is not for the checker.
#ifdef PEN_ONLY
static __attribute__((used)) void pen_declare_stand_ins(void) {
    __asm__ volatile(".weak pen_has_stand_ins\n.set pen_has_stand_ins, 1");
}
#endif

// Last, since it wraps functions that the others call.
#include "device/lib/sfpu_operands.h"

#endif
