// What a kernel's file shows to be wrong with its code: calls of functions that it lacks, and stacks that overflow.
#ifndef PEN_RUNTIME_AUDIT_H
#define PEN_RUNTIME_AUDIT_H

#include "runtime/image.h"

// A failure names the line. It fails with PEN_ERR_UNSUPPORTED if recursion or a call through a pointer leaves a stack
// with no bound, unless each function checks it as it starts.
pen_status pen_audit_kernel(const pen_image *image, const pen_kernel_header *header, pen_error *err);

#endif
