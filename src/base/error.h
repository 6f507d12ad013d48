// Raising and passing on errors.
#ifndef PEN_BASE_ERROR_H
#define PEN_BASE_ERROR_H

#include "penrose/status.h"

// Fills `err`, which may be NULL. A message too long for it is cut.
void pen_error_set(pen_error *err, pen_status status, const char *format, ...) __attribute__((format(printf, 3, 4)));

// Puts "CONTEXT: " before the message that `err` holds.
void pen_error_prefix(pen_error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Fills `err` and has the value `status`. A macro, so that the compiler sees which paths fail.
#define pen_fail(err, status, ...) (pen_error_set(err, status, __VA_ARGS__), (pen_status)(status))

#define pen_fail_no_memory(err) pen_fail(err, PEN_ERR_MEMORY, "the host is out of memory")

// Returns from the calling function if `call` fails.
#define PEN_TRY(call)                       \
    do {                                    \
        pen_status pen_try_status = (call); \
        if (pen_try_status != PEN_OK)       \
            return pen_try_status;          \
    } while (0)

#endif
