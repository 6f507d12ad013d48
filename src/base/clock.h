// The host's monotonic clock, for deadlines and measurements.
#ifndef PEN_BASE_CLOCK_H
#define PEN_BASE_CLOCK_H

#include <time.h>

static inline double pen_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
