#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *pen_version(void) {
    return PEN_VERSION;
}

void pen_error_set(pen_error *err, pen_status status, const char *format, ...) {
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
}

void pen_error_prefix(pen_error *err, const char *format, ...) {
    if (!err)
        return;
    pen_error context, cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(context.message, sizeof context.message, format, args);
    va_end(args);
    pen_error_set(err, cause.status, "%s: %s", context.message, cause.message);
}
