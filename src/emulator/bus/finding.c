// Puts faults into words.
#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"
#include "emulator/bus/bus.h"

enum { MAX_TEXT = 256 };

pen_error *pen_finding_begin(pen_emu_bus *bus) {
    pen_shared_store(&bus->signals.stop, true);
    return __atomic_fetch_add(&bus->finding_count, 1, __ATOMIC_RELAXED) == 0 ? &bus->finding : NULL;
}

static void stop_agent(const pen_agent *who, char name[MAX_TEXT]) {
    if (who->core)
        who->bus->tensix.stop_core(who->core, name, MAX_TEXT);
    else
        snprintf(name, MAX_TEXT, "the host");
}

void pen_report(const pen_agent *who, const char *kind, const char *format, ...) {
    char culprit[MAX_TEXT], message[MAX_TEXT];
    stop_agent(who, culprit);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    pen_error_set(pen_finding_begin(who->bus), PEN_ERR_DEVICE, "%s: %s: %s", kind, culprit, message);
}

pen_access pen_fault_no_memory(const pen_agent *who, const char *purpose) {
    char ignored[MAX_TEXT];
    stop_agent(who, ignored);
    pen_error_set(pen_finding_begin(who->bus), PEN_ERR_MEMORY,
                  "the host has no more memory or address space (see ulimit -v) for %s", purpose);
    return PEN_ACCESS_FAULT;
}
