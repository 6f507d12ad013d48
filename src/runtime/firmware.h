// The host's side of hw/protocol.h: booting the firmware, and submitting steps to it.
#ifndef PEN_RUNTIME_FIRMWARE_H
#define PEN_RUNTIME_FIRMWARE_H

#include "runtime/device.h"

// Resets every core, loads the firmware and waits until every core has reported. L1's code area is left as it is.
pen_status pen_firmware_boot(pen_device *device, pen_error *err);

// Holds every core in reset.
pen_status pen_firmware_halt(pen_device *device, pen_error *err);

// Runs a submission to its end. On failure `*failed_step` is the index of the step that was running, and the kernels
// have been asked to stop; if they did not, the next submission boots the firmware again.
pen_status pen_firmware_run(pen_device *device, const pen_submission *submission, uint32_t *failed_step,
                            pen_error *err);

#endif
