// A Tensix thread's address counters: the RWCs of the matrix unit and SFPU, and the ADCs of the unpackers and packer.
#ifndef PEN_EMULATOR_TENSIX_COUNTERS_H
#define PEN_EMULATOR_TENSIX_COUNTERS_H

#include <stdint.h>

#include "hw/tensix_modes.h"

// The four RWCs share one word, so that an address modifier moves them all with a few operations.
typedef union {
    struct {
        uint16_t src_a, src_b, dest, fidelity;
    };
    uint64_t all;
} pen_rwcs;

typedef struct {
    pen_rwcs now, cr; // `cr` is where a carriage return goes back to
} pen_rwc_state;

// A change to the RWCs. Each starts from its value, its carriage return or zero, and gains an increment.
typedef struct {
    pen_rwcs from_now, from_cr, sets_cr; // masks
    pen_rwcs increment;
} pen_rwc_step;

static inline void pen_rwc_apply(pen_rwc_state *rwc, const pen_rwc_step *step) {
    const pen_rwcs limits = {{PEN_SRC_ROWS - 1, PEN_SRC_ROWS - 1, PEN_DEST_ROWS - 1, 3}};
    uint64_t start = (rwc->now.all & step->from_now.all) | (rwc->cr.all & step->from_cr.all);
    rwc->now.all = (start + step->increment.all) & limits.all;
    rwc->cr.all ^= (rwc->cr.all ^ rwc->now.all) & step->sets_cr.all;
}

// Indexed by PEN_AXIS_*.
typedef struct {
    uint32_t now[PEN_AXES], cr[PEN_AXES];
} pen_adc_channel;

enum { PEN_ADC_OF_PACKER = 2, PEN_ADC_UNITS, PEN_ADC_CHANNELS = 2 };

static inline uint32_t pen_adc_wrap(unsigned axis, uint32_t value) {
    return value & (axis == PEN_AXIS_X ? 0x3FFFF : axis == PEN_AXIS_Y ? 0x1FFF : 0xFF);
}

static inline void pen_adc_add(pen_adc_channel *channel, unsigned axis, uint32_t increment) {
    channel->now[axis] = pen_adc_wrap(axis, channel->now[axis] + increment);
}

// Sets a counter and its carriage return.
static inline void pen_adc_set(pen_adc_channel *channel, unsigned axis, uint32_t value) {
    channel->now[axis] = channel->cr[axis] = pen_adc_wrap(axis, value);
}

#endif
