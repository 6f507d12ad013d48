#include "base/simd.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static pen_simd_level best;

const char *pen_simd_level_name(pen_simd_level level) {
    static const char *const names[] = {"base", "avx2", "avx512"};
    return names[level];
}

static pen_simd_level host_level(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
        return PEN_SIMD_BASE;
#ifndef PEN_AVX512_ON_AVX2
    if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512vl"))
        return PEN_SIMD_AVX2;
#endif
    return PEN_SIMD_AVX512;
#else
    return PEN_SIMD_BASE;
#endif
}

static void find_best(void) {
    const char *limit = getenv("PENROSE_SIMD");
    pen_simd_level host = host_level();
    while (best < host && !(limit && strcmp(limit, pen_simd_level_name(best)) == 0))
        best++;
}

pen_simd_level pen_simd_best(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_best);
    return best;
}
