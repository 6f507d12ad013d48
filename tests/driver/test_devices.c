// Runs the common suite on the devices named as arguments, or else on every simulated one.
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "tests/driver/suite.h"

static int run_on_simulated(void) {
    static const char *const boards[] = {"emu", "emu:p100", "emu:p150-140", "emu:columns=0x1a5b,banks=0x6d"};
    int failed = 0;
    for (size_t i = 0; i < PEN_COUNT(boards); i++)
        failed += run_suite(boards[i]) != 0;
    const char *library = getenv("TTSIM_LIB");
    if (!library) {
        puts("ttsim is skipped: TTSIM_LIB is not set");
        return failed;
    }
    char name[256];
    snprintf(name, sizeof name, "ttsim:%s", library);
    return failed + (run_suite(name) != 0);
}

int main(int count, char **arguments) {
    int failed = count > 1 ? 0 : run_on_simulated();
    for (int i = 1; i < count; i++)
        failed += run_suite(arguments[i]) != 0;
    return failed != 0;
}
