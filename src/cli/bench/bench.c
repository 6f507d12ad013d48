// penrose bench
#include "cli/bench/bench.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/clock.h"

static const double BUDGET_SECONDS = 0.5;

pen_status bench_best_time(bench_action *action, void *context, double *seconds, pen_error *err) {
    double best = INFINITY, now = pen_seconds(), end = now + BUDGET_SECONDS;
    do {
        double start = now;
        PEN_TRY(action(context, err));
        now = pen_seconds();
        best = fmin(best, now - start);
    } while (now < end);
    *seconds = best;
    return PEN_OK;
}

float *bench_values(size_t count) {
    float *values = reallocarray(NULL, count, sizeof *values);
    uint64_t state = count;
    for (size_t i = 0; values && i < count; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u; // Knuth's MMIX
        values[i] = (float)((int16_t)(state >> 48) + (int16_t)(state >> 32) + (int16_t)(state >> 16)) / 32768;
    }
    return values;
}

pen_status cli_bench(int argc, char **argv, pen_error *err) {
    static const cli_entry benchmarks[] = {
        {"emulator", cli_bench_emulator, "Time the ops on a device, beside another such as ttsim"},
        {"matmul", cli_bench_matmul, "Time a matrix product on the chip, which the emulator models"},
        {"formats", cli_bench_formats, "Time the host's tile conversions, beside memcpy"},
    };
    // With no name, or with options alone, it is the first.
    bool unnamed = argc < 2 || (argv[1][0] == '-' && strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0);
    return unnamed ? benchmarks[0].run(argc, argv, err)
                   : cli_dispatch(benchmarks, PEN_COUNT(benchmarks), argc, argv, err);
}
