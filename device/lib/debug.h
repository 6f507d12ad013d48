// Telling the host what a kernel does: assertions, printing, marks, memory dumps and timed zones. All five cores may.
// Names and formats are string literals, or other strings in L1 that last until the program ends.
#ifndef PEN_LIB_DEBUG_H
#define PEN_LIB_DEBUG_H

#include <stdarg.h>

#include "device/lib/clock.h"

// Fails the program with the file, the line and the condition. The core goes no further.
#define PEN_ASSERT(condition) \
    ((condition) ? (void)0 : pen_halt(__FILE__ ":" PEN_QUOTE(__LINE__) ": assertion failed: " #condition, 0))

PEN_INLINE uint32_t pen_log_append(uint32_t at, uint32_t word) {
    PEN_WORD(PEN_LOG_ADDRESS(PEN_RISC) + at % PEN_LOG_BYTES) = word;
    return at + sizeof word;
}

// Adds a pen_log_record whose words are `first` and the rest from `address`. Only a stop request can lose it.
PEN_OUTLINE void pen_log(pen_log_kind kind, const char *text, uint32_t words, uint32_t first, uint32_t address) {
    PEN_HAS_TRAIT(LOGS);
    uint64_t clock = pen_clock();
    uint32_t at = PEN_SHARED(logs.written[PEN_RISC]), end = at + sizeof(pen_log_record) + 4 * words;
    if (!PEN_WAIT_UNTIL(end - PEN_SHARED(logs.taken[PEN_RISC]) <= PEN_LOG_BYTES))
        return;
    at = pen_log_append(at, kind | words << 16);
    at = pen_log_append(at, PEN_SELF->step->index);
    at = pen_log_append(at, PEN_ADDRESS(text));
    at = pen_log_append(at, clock);
    at = pen_log_append(at, clock >> 32);
    if (words)
        at = pen_log_append(at, first);
    for (; at != end; address += 4)
        at = pen_log_append(at, PEN_WORD(address));
    pen_publish();
    PEN_SHARED(logs.written[PEN_RISC]) = end;
}

// The host does the formatting. Nothing here tells how many arguments there are, so it gets the stack from the first.
PEN_OUTLINE __attribute__((format(printf, 1, 2))) void pen_printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    uint32_t first = PEN_ADDRESS(arguments), stack_words = (PEN_LOCAL_BASE + PEN_LOCAL_BYTES(PEN_RISC) - first) / 4;
    pen_log(PEN_LOG_PRINT, format, pen_min(stack_words, PEN_LOG_PRINT_WORDS), PEN_WORD(first), first + 4);
    va_end(arguments);
}

// A named moment, with a value.
PEN_INLINE void pen_mark(const char *name, uint32_t value) {
    pen_log(PEN_LOG_MARK, name, 1, value, 0);
}

// A copy of L1 or of this core's local RAM, widened to whole words.
PEN_FUNCTION void pen_dump(const char *name, uint32_t address, uint32_t bytes) {
    enum { PIECE_BYTES = 4 * (PEN_LOG_MAX_WORDS - 1) };
    for (uint32_t at = address & ~3u, end = address + bytes; bytes && at < end; at += PIECE_BYTES)
        pen_log(PEN_LOG_DUMP, name, 1 + pen_div_up(pen_min(end - at, PIECE_BYTES), 4), at, at);
}

// A named stretch of this core's time. Zones may nest. A TRISC runs ahead of its thread: to time the coprocessor's
// work, call pen_tensix_sync before each end.
PEN_INLINE void pen_zone_begin(const char *name) {
    pen_log(PEN_LOG_BEGIN, name, 0, 0, 0);
}

PEN_INLINE void pen_zone_end(const char *name) {
    pen_log(PEN_LOG_END, name, 0, 0, 0);
}

#endif
