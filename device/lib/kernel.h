// The kernel library. A kernel is one C file with up to three functions, each taking the arguments that the host gave:
//
//     PEN_READER void add_read(const add_args *args) { ... }     NCRISC, on NoC 0
//     PEN_COMPUTE void add_compute(const add_args *args) { ... } the three TRISCs: unpack, math and pack
//     PEN_WRITER void add_write(const add_args *args) { ... }    BRISC, on NoC 1
//
// The file is compiled once for each of the five cores. All three TRISCs run the compute function, and each library
// call does that thread's share of the job. Kernels have no mutable globals.
#ifndef PEN_LIB_KERNEL_H
#define PEN_LIB_KERNEL_H

#include "device/lib/buffer.h"
#include "device/lib/clock.h"
#include "device/lib/core.h"
#include "device/lib/debug.h"
#include "device/lib/dest.h"
#include "device/lib/elementwise.h"
#include "device/lib/load.h"
#include "device/lib/matmul.h"
#include "device/lib/mop.h"
#include "device/lib/multicast.h"
#include "device/lib/noc.h"
#include "device/lib/pack.h"
#include "device/lib/pack_settings.h"
#include "device/lib/reduce.h"
#include "device/lib/registers.h"
#include "device/lib/sfpu.h"
#include "device/lib/sfpu_math.h"
#include "device/lib/sfpu_tile.h"
#include "device/lib/signal.h"
#include "device/lib/tensor.h"

// The ops' kernels do without the rest.
#if PEN_ALL_FORMATS
#include "device/lib/user.h"
#endif

static __attribute__((used)) void pen_declare_protocol(void) {
    __asm__ volatile(".weak pen_protocol\n.set pen_protocol, %0" ::"i"(PEN_PROTOCOL));
}

// Such a kernel sets up the unpackers and the packer in ways that others do not undo.
#if PEN_ALL_FORMATS
static __attribute__((used)) void pen_declare_formats(void) {
    PEN_HAS_TRAIT(ALL_FORMATS);
    PEN_HAS_TRAIT(UNSETTLES);
}
#endif

// The constant makes a second function for the same core a compile error.
#define PEN_ENTRY_OF(risc)                   \
    enum { PEN_ONE_FUNCTION_FOR_EACH_ROLE }; \
    static __attribute__((used, section(".entry." PEN_QUOTE(risc))))
#define PEN_NOT_HERE static __attribute__((unused))

#if PEN_RISC == 0
#define PEN_WRITER PEN_ENTRY_OF(PEN_RISC)
#else
#define PEN_WRITER PEN_NOT_HERE
#endif

#if PEN_RISC == 1
#define PEN_READER PEN_ENTRY_OF(PEN_RISC)
#else
#define PEN_READER PEN_NOT_HERE
#endif

#if PEN_RISC >= 2 && !defined(PEN_VECTOR_BUILD)
#define PEN_COMPUTE PEN_ENTRY_OF(PEN_RISC)
#else
#define PEN_COMPUTE PEN_NOT_HERE
#endif

#endif
