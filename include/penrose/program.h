// A graph of recorded ops and kernels. Its first run compiles it to steps, which are kept in the device's memory, and
// each run is one submission. docs/graph.md tells what the compiler does.
//
// A tensor that the caller has freed by then, and that no other program uses, may be fused away or share its memory.
#ifndef PENROSE_PROGRAM_H
#define PENROSE_PROGRAM_H

#include <stdbool.h>
#include <stdio.h>

#include "penrose/device.h"

typedef struct pen_program pen_program;

enum { PEN_MAX_VARIABLES = 8, PEN_MAX_STEPS = 1 << 20 };

// A number that is recorded once but may differ from run to run: {7} is 7, and {7, PEN_VARIABLE(2)} is 7 plus the
// run's variable 2.
typedef struct {
    uint32_t offset, variable;
} pen_number;
#define PEN_VARIABLE(index) ((index) + 1)

// It starts empty. Ops and pen_program_add add nodes to it.
PEN_API pen_status pen_program_create(pen_device *device, pen_program **program, pen_error *err);
PEN_API void pen_program_free(pen_program *program);

// Forgets what was recorded, and lets go of its tensors.
PEN_API void pen_program_clear(pen_program *program);

// By default a program is optimised. If not, each op keeps its own steps, and each tensor its own memory.
PEN_API void pen_program_set_optimized(pen_program *program, bool optimized);

// Compiles it now, unless that has been done, and not at its next run.
PEN_API pen_status pen_program_compile(pen_program *program, pen_error *err);

// Compiles it, and prints each node with its steps, the layout and memory of its tensors, and an estimate of its time.
// With PENROSE_PRINT_GRAPHS=1, every program does so on standard error.
PEN_API pen_status pen_program_print(pen_program *program, FILE *to, pen_error *err);

// How many steps it compiles to, or 0 if that fails; and the name of one's kernel, or NULL past the last.
PEN_API size_t pen_program_steps(const pen_program *program);
PEN_API const char *pen_program_step_name(const pen_program *program, size_t step);

// Runs the steps in order and returns when the last has finished. Variables that are not given are 0. After a failure,
// what the program writes is undefined and the device can be used again.
PEN_API pen_status pen_program_run(pen_program *program, const uint32_t *variables, size_t variable_count,
                                   pen_error *err);

// For ops that are to run at once: runs the program and clears it, even if it fails. If it only reshapes, slices,
// permutes or broadcasts into new tensors, it copies nothing until something needs the copy, which the next op that is
// flushed often does not.
PEN_API pen_status pen_program_flush(pen_program *program, pen_error *err);

// The two halves of pen_program_run. Between them the host may record other programs, write tensors that this one does
// not use, or drive another device. Any call that needs the run to have ended waits for it first.
PEN_API pen_status pen_program_submit(pen_program *program, const uint32_t *variables, size_t variable_count,
                                      pen_error *err);
PEN_API pen_status pen_program_wait(pen_program *program, pen_error *err);

#endif
