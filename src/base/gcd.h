#ifndef PEN_BASE_GCD_H
#define PEN_BASE_GCD_H

#include <stdint.h>

// The greatest common divisor.
static inline uint64_t pen_gcd(uint64_t a, uint64_t b) {
    return b ? pen_gcd(b, a % b) : a;
}

#endif
