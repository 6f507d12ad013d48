#include "tests/emulator/tensix/rig.h"

#include <stdio.h>
#include <stdlib.h>

static void l1_written(void *tile, uint32_t address, uint32_t bytes) {
    (void)tile;
    assert_true((uint64_t)address + bytes <= PEN_L1_BYTES);
}

static bool store_register(void *tile, uint32_t address, uint32_t value) {
    ((rig *)tile)->stream_register = value;
    return address == PEN_STREAM_BASE;
}

static bool load_register(void *tile, uint32_t address, uint32_t *value) {
    *value = ((rig *)tile)->stream_register;
    return address == PEN_STREAM_BASE;
}

static void invalidate_icache(void *tile, uint32_t core_mask) {
    (void)tile, (void)core_mask;
}

static void fault(void *tile, unsigned thread, uint32_t pc, const char *kind, const char *message) {
    rig *on = tile;
    assert_true(thread < PEN_TENSIX_THREADS);
    on->faults++;
    on->fault_pc = pc;
    snprintf(on->fault, sizeof on->fault, "%s: %s", kind, message);
}

int rig_open(void **state) {
    rig *on = *state = calloc(1, sizeof *on);
    on->l1 = calloc(1, PEN_L1_BYTES);
    on->tensix = pen_tensix_init(memset(aligned_alloc(64, pen_tensix_bytes()), 0, pen_tensix_bytes()),
                                 (pen_tensix_port){.tile = on,
                                                   .l1 = on->l1,
                                                   .l1_written = l1_written,
                                                   .store_register = store_register,
                                                   .load_register = load_register,
                                                   .invalidate_icache = invalidate_icache,
                                                   .fault = fault});
    return on->l1 && on->tensix ? 0 : -1;
}

int rig_close(void **state) {
    rig *on = *state;
    unsigned unexpected = on->faults;
    if (unexpected)
        print_error("%s\n", on->fault);
    free(on->tensix);
    free(on->l1);
    free(on);
    return unexpected ? -1 : 0;
}

void rig_push(rig *on, unsigned thread, uint32_t instruction) {
    on->next_pc += sizeof instruction;
    assert_true(pen_tensix_push(on->tensix, thread, instruction, on->next_pc));
    pen_tensix_run(on->tensix);
}

uint32_t rig_load(rig *on, pen_risc core, uint32_t address) {
    uint32_t value = 0;
    assert_int_equal(pen_tensix_load(on->tensix, core, 0, address, sizeof value, &value), PEN_TENSIX_DONE);
    return value;
}

void rig_store(rig *on, pen_risc core, uint32_t address, uint32_t value) {
    assert_int_equal(pen_tensix_store(on->tensix, core, 0, address, sizeof value, value), PEN_TENSIX_DONE);
    pen_tensix_run(on->tensix);
}

void rig_configure(rig *on, pen_config_field field, uint32_t value) {
    uint32_t address = PEN_TENSIX_CFG_BASE + sizeof value * PEN_CFG_WORD(field);
    uint32_t others = rig_load(on, PEN_BRISC, address) & ~PEN_CFG_MASK(field);
    rig_store(on, PEN_BRISC, address, others | PEN_CFG_PLACE(field, value));
}

void rig_drop_instructions(rig *on) {
    pen_tensix_soft_reset(on->tensix, PEN_SOFT_RESET_ALL_RISCS);
    for (unsigned thread = 0; thread < PEN_TENSIX_THREADS; thread++)
        pen_frontend_drop(&on->tensix->threads[thread].frontend);
}

void rig_expect_fault(rig *on, const char *words) {
    if (on->faults != 1 || !strstr(on->fault, words))
        fail_msg("%u faults, the last \"%s\"; expected one with \"%s\"", on->faults, on->fault, words);
    on->faults = 0;
    rig_drop_instructions(on);
}
