#include "emulator/check/shadow.h"

#include <wchar.h>

_Static_assert(sizeof(wchar_t) == sizeof(pen_time), "wmemset fills times");

static void fill_level(const pen_shadow *shadow, pen_shadow_level level, uint32_t start, uint32_t end, pen_time time) {
    uint32_t unit = 1U << PEN_SHADOW_SHIFT(level);
    if (level > PEN_BY_BYTE && shadow->levels[level - 1]) {
        uint32_t head = PEN_MIN(-start & (unit - 1), end - start), tail = (end - start - head) & (unit - 1);
        if (head) {
            pen_shadow_split(shadow, level, start);
            fill_level(shadow, level - 1, start, start + head, time);
        }
        if (tail) {
            pen_shadow_split(shadow, level, end - tail);
            fill_level(shadow, level - 1, end - tail, end, time);
        }
        start += head;
        end -= tail;
    }
    if (start < end) {
        pen_time *first = pen_shadow_slot(shadow, level, start);
        wmemset((wchar_t *)first, time, (size_t)(pen_shadow_slot(shadow, level, end - 1) - first) + 1);
    }
}

void pen_shadow_fill(const pen_shadow *shadow, uint32_t address, uint32_t bytes, pen_time time) {
    if (bytes == sizeof(uint32_t) && address % bytes == 0 && shadow->levels[PEN_BY_GRANULE])
        pen_shadow_set(shadow, address, bytes, time);
    else
        fill_level(shadow, PEN_BY_BLOCK, address, address + bytes, time);
}

// The first index from `first` to `end` whose time is not that of `first`.
static uint32_t end_of_run(const pen_time *times, uint32_t first, uint32_t end) {
    enum { STRIDE = 4 };
    uint32_t next = first + 1;
    while (end - next >= STRIDE && memcmp(&times[next - 1], &times[next], STRIDE * sizeof *times) == 0)
        next += STRIDE;
    while (next < end && times[next] == times[first])
        next++;
    return next;
}

pen_time pen_shadow_next(const pen_shadow *shadow, uint32_t *address, uint32_t end) {
    uint32_t at = *address, last = end - 1;
    pen_shadow_level level = PEN_BY_BLOCK;
    for (; *pen_shadow_slot(shadow, level, at) == PEN_SPLIT; level--)
        last = PEN_MIN(last, at | ((1U << PEN_SHADOW_SHIFT(level)) - 1));
    unsigned shift = PEN_SHADOW_SHIFT(level);
    *address = end_of_run(shadow->levels[level], at >> shift, (last >> shift) + 1) << shift;
    return *pen_shadow_slot(shadow, level, at);
}
