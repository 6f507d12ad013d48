// What the tests of the core primitives tell their kernel: one of these, and a value.
#ifndef PEN_TESTS_PRIMITIVES_H
#define PEN_TESTS_PRIMITIVES_H

#include <stdint.h>

typedef enum {
    USE_CONFIG,
    USE_EXPANDERS,
    USE_SEMAPHORES,
    USE_MUTEX,
    USE_MAILBOXES,
    USE_LEFTOVERS,
    USE_MAILBOX_QUERY,
    USE_HOST_MAILBOX,
    USE_CLOCK,
    USE_RANDOM,
} primitive;

typedef struct {
    primitive use;
    uint32_t value;
} primitives_args;

#endif
