// A coprocessor on its own, with an L1 and a record of its faults.
#ifndef PEN_TESTS_TENSIX_RIG_H
#define PEN_TESTS_TENSIX_RIG_H

#include "emulator/tensix/state.h"
#include "hw/tile.h"
#include "tests/support/test.h"

typedef struct {
    pen_tensix *tensix;
    uint8_t *l1;
    uint32_t next_pc;
    uint32_t stream_register; // the only register there is, at PEN_STREAM_BASE
    unsigned faults;
    uint32_t fault_pc;
    char fault[3 * PEN_FAULT_BYTES]; // the last one: "kind: message"
} rig;

// cmocka's set-up and tear-down.
int rig_open(void **state);
int rig_close(void **state);
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_open, rig_close)

void rig_push(rig *on, unsigned thread, uint32_t instruction);
#define PUSH(on, thread, ...) rig_push(on, thread, PEN_INSN(__VA_ARGS__))

// Accesses that must succeed.
uint32_t rig_load(rig *on, pen_risc core, uint32_t address);
void rig_store(rig *on, pen_risc core, uint32_t address, uint32_t value);
void rig_configure(rig *on, pen_config_field field, uint32_t value);

// Empties the threads, which a reset alone does not.
void rig_drop_instructions(rig *on);

// Also gets the threads going again.
void rig_expect_fault(rig *on, const char *words);

#endif
