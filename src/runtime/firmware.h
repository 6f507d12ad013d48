// The host's side of hw/protocol.h: booting the firmware, and submitting steps to it.
#ifndef PEN_RUNTIME_FIRMWARE_H
#define PEN_RUNTIME_FIRMWARE_H

#include "runtime/device.h"

// Resets every core, loads the firmware and waits until every core has reported. No kernel is in L1 afterwards.
pen_status pen_firmware_boot(pen_device *device, pen_error *err);

// Holds every core in reset.
pen_status pen_firmware_halt(pen_device *device, pen_error *err);

pen_status pen_firmware_submit(pen_device *device, const pen_submission *submission, pen_error *err);

// Waits as pen_chip_wait does for the submission to end. `*finished` tells whether all its steps ran and succeeded.
pen_status pen_firmware_wait(pen_device *device, uint32_t timeout_ms, const volatile int *cancel, bool *finished,
                             pen_error *err);

// Both, for a submission that runs no kernel. If it fails, the firmware must be booted again.
pen_status pen_firmware_run(pen_device *device, const pen_submission *submission, pen_error *err);

// The index within the submission of the step that runs, or ran last.
pen_status pen_firmware_step(pen_device *device, uint32_t *index, pen_error *err);

typedef enum { PEN_KERNELS_UNFINISHED, PEN_RUN_CANCELLED, PEN_CORE_HALTED, PEN_CHIP_FAULTED } pen_trouble;

// Brings the firmware back to waiting for a submission: by asking the kernels to stop, if that may do, or else by a
// reset. Should both fail, it must be booted again.
void pen_firmware_recover(pen_device *device, pen_trouble trouble);

#endif
