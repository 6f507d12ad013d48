// Stands in for the library's matmul kernel with the file that PENROSE_MATMUL_ELF names.
#include <stdio.h>
#include <stdlib.h>

#include "runtime/image.h"

static _Alignas(8) uint8_t bytes[4 << 20];

pen_image pen_image_matmul = {"matmul", bytes, bytes};

__attribute__((constructor)) static void load(void) {
    const char *path = getenv("PENROSE_MATMUL_ELF");
    FILE *file = path ? fopen(path, "rb") : NULL;
    if (!file) {
        fputs("PENROSE_MATMUL_ELF must name a kernel\n", stderr);
        exit(EXIT_FAILURE);
    }
    pen_image_matmul.end += fread(bytes, 1, sizeof bytes, file);
    fclose(file);
}
