// Finds where in L1 an ELF file's code has been put, by its first bytes, so that GDB can treat it as a shared library.
#ifndef PEN_EMULATOR_GDB_IMAGES_H
#define PEN_EMULATOR_GDB_IMAGES_H

#include <limits.h>
#include <stdio.h>

#include "emulator/gdb/link.h"

enum { PEN_GDB_IMAGES = 8, PEN_GDB_SIGNATURE_BYTES = 24 };

typedef struct {
    char path[PATH_MAX];
    uint8_t signature[PEN_GDB_SIGNATURE_BYTES];
    uint32_t address;
    bool found;
} pen_gdb_image;

typedef struct {
    unsigned count;
    pen_gdb_image all[PEN_GDB_IMAGES];
} pen_gdb_images;

pen_status pen_gdb_images_add(pen_gdb_images *images, const char *path, pen_error *err);

// Searches a part of L1. True if an image has come, gone or moved.
bool pen_gdb_images_locate(pen_gdb_images *images, const uint8_t *l1, uint32_t start, uint32_t end);

// Writes GDB's list of libraries.
void pen_gdb_images_describe(const pen_gdb_images *images, FILE *to);

#endif
