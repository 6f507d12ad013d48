// The host's half of a kernel's pen_printf.
#ifndef PEN_RUNTIME_PRINTF_H
#define PEN_RUNTIME_PRINTF_H

#include <stdint.h>
#include <stdio.h>

enum { PEN_TEXT_BYTES = 1024 };

typedef struct {
    char text[PEN_TEXT_BYTES];
} pen_text;

// The variable arguments of an RV32 call with one named argument, and how to fetch a string that one points to.
typedef struct {
    const uint32_t *words;
    size_t count, next;
    pen_text (*string_at)(const void *context, uint32_t address);
    const void *context;
} pen_arguments;

// The format comes from the device, so none of it reaches the host's printf unchecked. A conversion that is not
// understood, or has no argument, is copied as it stands, with all that follows.
pen_text pen_format_text(const char *format, pen_arguments *arguments);

#endif
