// The parts of `penrose selftest`.
#ifndef PEN_CLI_SELFTEST_H
#define PEN_CLI_SELFTEST_H

#include "penrose/ops.h"

// cases.c: the tables.

enum { SELFTEST_TENSORS = 4, SELFTEST_INDEX_LIMIT = 200 };

// An op and its tensors, of which the first is the result. All start with random values; those of a uint32 tensor are
// below SELFTEST_INDEX_LIMIT.
typedef struct selftest_case {
    const char *name;
    pen_status (*record)(pen_program *program, pen_tensor **t, const struct selftest_case *self, pen_error *err);
    pen_tensor_spec specs[SELFTEST_TENSORS];
    pen_matmul_options options;
} selftest_case;

// Each ends with a case that has no name. The second has one for each way of using the chip that no card has been seen
// to take, as docs/devices.md lists them; the third is timed.
extern const selftest_case selftest_ops[], selftest_untried[], selftest_probes[];

// trial.c: running a case.

// Fails unless the device gives the emulator's bytes.
pen_status selftest_compare(pen_device *device, pen_device *emulator, const selftest_case *test, pen_error *err);

// The cycles that one more repeat of the op adds to a program, which leaves out the host's time. It compares `repeats`
// more with one, and takes the best of `runs` runs of each.
pen_status selftest_time(pen_device *device, const selftest_case *test, uint32_t repeats, uint32_t runs, double *cycles,
                         pen_error *err);

// chip.c: checks under the ops. The device must hold no tensors.

pen_status selftest_l1(pen_device *device, pen_error *err);
pen_status selftest_dram(pen_device *device, pen_error *err);

// Resets every tile's coprocessor, and runs the rescue program. The device can then only be closed.
pen_status selftest_rescue(pen_device *device, pen_error *err);

#endif
