// libFuzzer's entry for all that reads a kernel's file, and for the formats that kernels print with.
// docs/kernels.md says how to run it.
#include <stdlib.h>
#include <string.h>

#include "penrose/debug.h"
#include "runtime/image.h"
#include "runtime/printf.h"

static pen_text some_string(const void *context, uint32_t address) {
    (void)context, (void)address;
    return (pen_text){"text"};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static FILE *nowhere;
    if (!nowhere && !(nowhere = fopen("/dev/null", "w")))
        abort();
    pen_code code;
    if (pen_image_place(&(pen_image){"fuzz", data, data + bytes}, PEN_CODE_ADDRESS, &code, NULL) == PEN_OK)
        free(code.bytes);
    pen_kernel_disassemble("fuzz", data, bytes, nowhere, NULL);

    struct {
        char format[64];
        uint32_t words[8];
    } print = {0};
    memcpy(&print, data, bytes < sizeof print ? bytes : sizeof print);
    print.format[sizeof print.format - 1] = '\0';
    pen_format_text(print.format, &(pen_arguments){print.words, 8, 0, some_string});
    return 0;
}
