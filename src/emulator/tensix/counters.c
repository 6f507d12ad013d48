// The instructions that set the RWCs and ADCs, and the decoding of address modifiers (ISA pages RWCs and ADCs).
#include "emulator/tensix/state.h"

enum { RWC_SRCA, RWC_SRCB, RWC_DEST, RWC_FIDELITY, RWC_BITS = 16 };

typedef enum {
    ADD,         // to the counter
    RETURN,      // both become the carriage return plus the increment
    ADD_AND_SET, // both become the counter plus the increment
    SET,         // both become the increment
} rwc_action;

static inline void add_action(pen_rwc_step *step, unsigned counter, rwc_action action, uint64_t increment) {
    uint64_t mask = (uint64_t)UINT16_MAX << RWC_BITS * counter;
    step->from_now.all |= action == ADD || action == ADD_AND_SET ? mask : 0;
    step->from_cr.all |= action == RETURN ? mask : 0;
    step->sets_cr.all |= action == ADD ? 0 : mask;
    step->increment.all |= increment << RWC_BITS * counter;
}

static inline void add_modifier(pen_rwc_step *step, unsigned counter, bool clear, rwc_action action,
                                unsigned increment) {
    add_action(step, counter, clear ? SET : action, clear ? 0 : increment);
}

void pen_decode_addr_mod(pen_tensix_thread *thread, unsigned index) {
#define GET(name) pen_config_get(thread->settings + index, PEN_THD_##name)
    pen_rwc_step step = {0};
    add_modifier(&step, RWC_SRCA, GET(SRCA_CLEAR), GET(SRCA_CR) ? RETURN : ADD, GET(SRCA_INCR));
    add_modifier(&step, RWC_SRCB, GET(SRCB_CLEAR), GET(SRCB_CR) ? RETURN : ADD, GET(SRCB_INCR));
    rwc_action dest_action = GET(DEST_C_TO_CR) ? ADD_AND_SET : GET(DEST_CR) ? RETURN : ADD;
    add_modifier(&step, RWC_DEST, GET(DEST_CLEAR), dest_action, GET(DEST_INCR));
    thread->addr_mods[index] = thread->sfpu_addr_mods[index] = step;
    add_modifier(&thread->addr_mods[index], RWC_FIDELITY, GET(FIDELITY_CLEAR), ADD, GET(FIDELITY_INCR));
    add_action(&thread->sfpu_addr_mods[index], RWC_FIDELITY, ADD, 0);
}

static pen_tensix_result setrwc(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_SETRWC fields = pen_decode_SETRWC(instruction);
    pen_rwc_state *rwc = &thread->rwc;
    pen_rwcs from = {.src_a = fields.cr & PEN_RWC_SRCA ? rwc->cr.src_a : 0,
                     .src_b = fields.cr & PEN_RWC_SRCB ? rwc->cr.src_b : 0,
                     .dest = fields.cr & PEN_RWC_DEST ? rwc->cr.dest : 0};
    if (fields.cr & PEN_RWC_DEST_C_TO_CR) {
        from.dest = rwc->now.dest;
        fields.mask |= PEN_RWC_DEST;
    }
    const unsigned values[] = {from.src_a + fields.src_a, from.src_b + fields.src_b, from.dest + fields.dst, 0};
    pen_rwc_step step = {0};
#pragma GCC unroll 4
    for (unsigned counter = 0; counter < PEN_COUNT(values); counter++) {
        bool set = fields.mask >> counter & 1;
        add_action(&step, counter, set ? SET : ADD, set ? values[counter] : 0);
    }
    pen_rwc_apply(rwc, &step);
    pen_tensix_flip(tensix, thread, fields.flip);
    return PEN_TENSIX_DONE;
}

static pen_tensix_result incrwc(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    (void)tensix;
    pen_INCRWC fields = pen_decode_INCRWC(instruction);
    pen_rwc_step step = {0};
    add_action(&step, RWC_SRCA, fields.cr & PEN_RWC_SRCA ? RETURN : ADD, fields.src_a);
    add_action(&step, RWC_SRCB, fields.cr & PEN_RWC_SRCB ? RETURN : ADD, fields.src_b);
    add_action(&step, RWC_DEST, fields.cr & PEN_RWC_DEST ? RETURN : ADD, fields.dst);
    add_action(&step, RWC_FIDELITY, ADD, 0);
    pen_rwc_apply(&thread->rwc, &step);
    return PEN_TENSIX_DONE;
}

// An ADC instruction may name another thread's counters by its index plus one.
static pen_tensix_thread *adc_owner(pen_tensix *tensix, pen_tensix_thread *thread, unsigned override) {
    return override ? &tensix->threads[override - 1] : thread;
}

static pen_tensix_result setadc(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_SETADC fields = pen_decode_SETADC(instruction);
    pen_tensix_thread *owner = adc_owner(tensix, thread, fields.value >> 16);
    PEN_FOR_EACH_BIT (unit, fields.units) {
        pen_adc_set(&owner->adc[unit][fields.channel], fields.axis, fields.value);
    }
    return PEN_TENSIX_DONE;
}

static pen_tensix_result setadcxx(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    (void)tensix;
    pen_SETADCXX fields = pen_decode_SETADCXX(instruction);
    PEN_FOR_EACH_BIT (unit, fields.units) {
        pen_adc_set(&thread->adc[unit][0], PEN_AXIS_X, fields.x0);
        pen_adc_set(&thread->adc[unit][1], PEN_AXIS_X, fields.x1);
    }
    return PEN_TENSIX_DONE;
}

// The six instructions that change two axes of both channels have one layout.
static inline __attribute__((always_inline)) void change_axes(pen_tensix *tensix, pen_tensix_thread *thread,
                                                              uint32_t instruction, unsigned first_axis,
                                                              rwc_action action) {
    pen_SETADCXY fields = pen_decode_SETADCXY(instruction);
    pen_tensix_thread *owner = adc_owner(tensix, thread, fields.thread);
    const uint32_t values[] = {fields.x0, fields.y0, fields.x1, fields.y1};
    PEN_FOR_EACH_BIT (unit, fields.units) {
#pragma GCC unroll 4
        for (unsigned i = 0; i < PEN_COUNT(values); i++) {
            pen_adc_channel *channel = &owner->adc[unit][i / 2];
            unsigned axis = first_axis + i % 2;
            if (action == ADD)
                pen_adc_add(channel, axis, values[i]);
            else if (fields.mask >> i & 1)
                pen_adc_set(channel, axis, values[i] + (action == RETURN ? channel->cr[axis] : 0));
        }
    }
}

#define AXIS_INSTRUCTIONS(I)        \
    I(SETADCXY, PEN_AXIS_X, SET)    \
    I(INCADCXY, PEN_AXIS_X, ADD)    \
    I(ADDRCRXY, PEN_AXIS_X, RETURN) \
    I(SETADCZW, PEN_AXIS_Z, SET) I(INCADCZW, PEN_AXIS_Z, ADD) I(ADDRCRZW, PEN_AXIS_Z, RETURN)
#define AXIS_HANDLER(name, first_axis, action)                                                                    \
    static pen_tensix_result handle_##name(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) { \
        change_axes(tensix, thread, instruction, first_axis, action);                                             \
        return PEN_TENSIX_DONE;                                                                                   \
    }
AXIS_INSTRUCTIONS(AXIS_HANDLER)

void pen_counters_install(pen_tensix *tensix) {
    for (unsigned index = 0; index < PEN_TENSIX_THREADS * PEN_ADDR_MODS; index++)
        pen_decode_addr_mod(&tensix->threads[index / PEN_ADDR_MODS], index % PEN_ADDR_MODS);
    pen_tensix_handler *handlers = tensix->handlers;
    handlers[PEN_OP_SETRWC] = setrwc;
    handlers[PEN_OP_INCRWC] = incrwc;
    handlers[PEN_OP_SETADC] = setadc;
    handlers[PEN_OP_SETADCXX] = setadcxx;
#define INSTALL(name, first_axis, action) handlers[PEN_OP_##name] = handle_##name;
    AXIS_INSTRUCTIONS(INSTALL)
}
