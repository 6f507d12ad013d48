// Drives the fuzz target without libFuzzer: on seeded random inputs, or on files that libFuzzer saved.
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuzz.h"

enum { MAX_INPUT_BYTES = 4096, INPUT_SECONDS = 60, EXIT_USAGE = 2 };

// A hang ends the process by SIGALRM.
static void run(const uint8_t *data, size_t bytes) {
    alarm(INPUT_SECONDS);
    LLVMFuzzerTestOneInput(data, bytes);
}

static void run_seed(uint64_t seed) {
    uint8_t data[MAX_INPUT_BYTES];
    size_t bytes = MAX_INPUT_BYTES >> next_random(&seed) % 7;
    for (size_t i = 0; i < bytes; i++)
        data[i] = next_random(&seed);
    run(data, bytes);
}

static void run_file(const char *path) {
    uint8_t data[MAX_INPUT_BYTES];
    FILE *file = fopen(path, "rb");
    if (!file)
        err(EXIT_FAILURE, "%s", path);
    size_t bytes = fread(data, 1, sizeof data, file);
    fclose(file);
    run(data, bytes);
}

int main(int argc, char **argv) {
    if (argc == 4 && !strcmp(argv[1], "--seeds")) {
        // The last seed printed is the one that failed.
        for (uint64_t seed = strtoull(argv[2], NULL, 0), end = seed + strtoull(argv[3], NULL, 0); seed < end; seed++) {
            fprintf(stderr, "%llu ", (unsigned long long)seed);
            run_seed(seed);
        }
    } else if (argc > 1 && argv[1][0] != '-') {
        for (int i = 1; i < argc; i++)
            run_file(argv[i]);
    } else {
        errx(EXIT_USAGE, "usage: fuzz_emulator --seeds FIRST COUNT | FILE...");
    }
    fputs("survived\n", stderr);
    return EXIT_SUCCESS;
}
