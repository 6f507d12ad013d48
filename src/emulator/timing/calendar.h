// Events in order of time, and those of one cycle in the order in which they were added.
#ifndef PEN_EMULATOR_TIMING_CALENDAR_H
#define PEN_EMULATOR_TIMING_CALENDAR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arith.h"

typedef struct pen_timing pen_timing;

// The first member of whatever it happens to.
typedef struct pen_alarm pen_alarm;
struct pen_alarm {
    pen_alarm *next;
    void (*ring)(pen_timing *timing, pen_alarm *alarm);
    uint64_t time; // 0 unless it is set
};

enum { PEN_CALENDAR_CYCLES = 2048 };

// A wheel. An alarm that is more than a turn away is passed over until its turn comes.
typedef struct {
    uint64_t now; // never 0
    size_t count;
    struct {
        pen_alarm *first, *last;
    } slots[PEN_CALENDAR_CYCLES];
} pen_calendar;

static inline void pen_calendar_append(pen_calendar *calendar, unsigned slot, pen_alarm *alarm) {
    alarm->next = NULL;
    *(calendar->slots[slot].first ? &calendar->slots[slot].last->next : &calendar->slots[slot].first) = alarm;
    calendar->slots[slot].last = alarm;
}

// Does nothing to an alarm that is set already. A time that has passed means now.
static inline void pen_calendar_set(pen_calendar *calendar, pen_alarm *alarm, uint64_t time) {
    if (alarm->time)
        return;
    alarm->time = PEN_MAX(time, calendar->now);
    calendar->count++;
    pen_calendar_append(calendar, PEN_MIN(alarm->time, calendar->now + PEN_CALENDAR_CYCLES - 1) % PEN_CALENDAR_CYCLES,
                        alarm);
}

// Moves `now` to the earliest alarm and takes that off. NULL if none is set.
static inline pen_alarm *pen_calendar_take(pen_calendar *calendar) {
    while (calendar->count) {
        pen_alarm **first = &calendar->slots[calendar->now % PEN_CALENDAR_CYCLES].first, *alarm = *first;
        if (!alarm) {
            calendar->now++;
            continue;
        }
        *first = alarm->next;
        calendar->count--;
        uint64_t time = alarm->time;
        alarm->time = 0;
        if (time == calendar->now)
            return alarm;
        pen_calendar_set(calendar, alarm, time);
    }
    return NULL;
}

#endif
