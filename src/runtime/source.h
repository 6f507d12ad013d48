// From an address in an image to its source lines, through elfutils' libdw if the host has it.
#ifndef PEN_RUNTIME_SOURCE_H
#define PEN_RUNTIME_SOURCE_H

#include <stdbool.h>
#include <stdio.h>

#include "runtime/image.h"

typedef struct pen_source pen_source;

typedef struct {
    const char *function, *file;
    uint32_t line; // 0 where the compiler merged several
} pen_frame;

enum { PEN_MAX_FRAMES = 32 };

// The function that holds an address, and then each that was inlined into the one before. It lasts as the source does.
typedef struct {
    pen_frame frames[PEN_MAX_FRAMES];
    size_t count; // 0 if nothing is known
    size_t own;   // how many lie outside the kernel library; or 1 if none does
} pen_trace;

// NULL if the image has no debug information or the host no libdw. The other calls take that too.
pen_source *pen_source_open(const pen_image *image);
void pen_source_close(pen_source *source);

pen_trace pen_source_trace(pen_source *source, uint32_t offset);

// "add.c:12", or "add.c:12 from add.c:30" for the kernel's own inlined function. Nothing for an empty trace.
void pen_trace_print(const pen_trace *trace, FILE *to);

// Whether no frame is the kernel's own, though some are known.
bool pen_trace_is_library(const pen_trace *trace);

// The function of the library that the kernel called, or NULL.
const char *pen_trace_call(const pen_trace *trace);

// An address's line for a message, or the image's name if that is not known.
typedef struct {
    char text[256];
    bool is_known;
} pen_line;

pen_line pen_image_line(const pen_image *image, uint32_t offset);

#endif
