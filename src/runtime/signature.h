// The struct of arguments that a kernel's functions take, from its debugging information.
#ifndef PEN_RUNTIME_SIGNATURE_H
#define PEN_RUNTIME_SIGNATURE_H

#include "base/array.h"
#include "penrose/kernel.h"
#include "runtime/image.h"

typedef struct {
    bool is_known; // false if no function takes a pointer to a struct
    bool is_open;  // it ends in an array of no length
    uint32_t bytes;
    PEN_ARRAY(pen_argument) members;
} pen_signature;

// The caller frees the members, even after a failure.
pen_status pen_signature_read(const pen_image *image, const pen_kernel_header *header, pen_signature *signature,
                              pen_error *err);

// The same for what the first parameter of the function at `address` points to, which may be of any type.
pen_status pen_signature_of_function(const pen_image *image, uint32_t address, pen_signature *signature,
                                     pen_error *err);

// Fails, naming a member, unless a launch with so many bytes of arguments fills the struct.
pen_status pen_signature_check(const pen_signature *signature, size_t bytes, pen_error *err);

#endif
