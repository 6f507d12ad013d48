#include "emulator/check/shadow.h"

#include <wchar.h>

enum { SPLIT = -1 }; // the granule's bytes have their own times

_Static_assert(sizeof(wchar_t) == sizeof(pen_time), "wmemset fills times");

static void fill(pen_time *times, size_t count, pen_time time) {
    if (count == 1)
        *times = time;
    else
        wmemset((wchar_t *)times, time, count);
}

static void fill_within_granule(pen_shadow shadow, uint32_t address, uint32_t bytes, pen_time time) {
    pen_time *granule = &shadow.granules[address / PEN_GRANULE_BYTES];
    if (*granule != SPLIT)
        fill(&shadow.bytes[address - address % PEN_GRANULE_BYTES], PEN_GRANULE_BYTES, *granule);
    *granule = SPLIT;
    fill(&shadow.bytes[address], bytes, time);
}

void pen_shadow_fill(pen_shadow shadow, uint32_t address, uint32_t bytes, pen_time time) {
    uint32_t end = address + bytes;
    if (shadow.bytes) {
        uint32_t head = PEN_MIN(-address % PEN_GRANULE_BYTES, bytes), tail = (bytes - head) % PEN_GRANULE_BYTES;
        if (head)
            fill_within_granule(shadow, address, head, time);
        if (tail)
            fill_within_granule(shadow, end - tail, tail, time);
        address += head;
        end -= tail;
    }
    uint32_t first = address / PEN_GRANULE_BYTES;
    if (address < end)
        fill(&shadow.granules[first], (end - 1) / PEN_GRANULE_BYTES + 1 - first, time);
}

// The first index from `first` to `end` whose time is not that of `first`.
static uint32_t end_of_run(const pen_time *times, uint32_t first, uint32_t end) {
    enum { STRIDE = 8 };
    uint32_t next = first + 1;
    while (end - next >= STRIDE && memcmp(&times[next - 1], &times[next], STRIDE * sizeof *times) == 0)
        next += STRIDE;
    while (next < end && times[next] == times[first])
        next++;
    return next;
}

pen_time pen_shadow_next(pen_shadow shadow, uint32_t *address, uint32_t end) {
    uint32_t at = *address, granule = at / PEN_GRANULE_BYTES;
    if (shadow.granules[granule] == SPLIT) {
        *address = end_of_run(shadow.bytes, at, PEN_MIN(end, (granule + 1) * PEN_GRANULE_BYTES));
        return shadow.bytes[at];
    }
    *address = end_of_run(shadow.granules, granule, (end - 1) / PEN_GRANULE_BYTES + 1) * PEN_GRANULE_BYTES;
    return shadow.granules[granule];
}
