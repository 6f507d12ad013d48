// The cores' debug interface (WormholeB0/TensixTile/BabyRISCV/DebugInterface), as far as the host needs it to load and
// inspect programs: pause, step, resume, and the registers and memory of a paused core.
#include "emulator/tile/registers.h"

enum { STATUS, COMMAND, ARGUMENT, DATA, RESULT };
enum { PAUSE = 1, STEP = 2, RESUME = 4, READ_GPR = 8, WRITE_GPR = 16, READ_MEMORY = 32, WRITE_MEMORY = 64 };
enum { INDEX_MASK = 0x7FF, ECHO_SHIFT = 13, IS_WRITE = 1 << 16, CORE_SHIFT = 17, READ_VALID = 1 << 30 };
#define TRIGGER 0x80000000U
#define SLOW_MODE 0x80000000U

static void act_on_paused(pen_core *core, uint32_t *registers) {
    uint32_t command = registers[COMMAND], argument = registers[ARGUMENT];
    pen_trace ignored;
    pen_trace_start(&ignored);
    if (command & READ_GPR)
        registers[RESULT] = argument < PEN_RV_REGISTERS ? core->x[argument] : core->pc;
    if (command & WRITE_GPR && argument > 0 && argument < PEN_RV_REGISTERS)
        core->x[argument] = registers[DATA];
    if (command & READ_MEMORY)
        pen_core_load_word(core, argument, &registers[RESULT], &ignored);
    if (command & WRITE_MEMORY)
        pen_core_store_word(core, argument, registers[DATA], &ignored);
    if (core->state == PEN_CORE_ASLEEP) // it may have been changed, so it looks again at what it waits for
        core->state = PEN_CORE_RUNNING;
    if (command & STEP && core->state == PEN_CORE_RUNNING)
        pen_core_step(core, &ignored);
}

static pen_access obey(const pen_agent *who, pen_tile *tile, pen_risc risc, uint32_t *registers) {
    uint32_t command = registers[COMMAND], bit = 1U << risc;
    if ((command & ~SLOW_MODE) >= 2 * WRITE_MEMORY)
        return pen_fault(who, PEN_UNSUPPORTED, "debug command 0x%x", command);
    if (command & PAUSE)
        tile->paused |= bit & tile->live;
    if (tile->paused & bit)
        act_on_paused(&tile->cores[risc], registers);
    if (command & RESUME)
        tile->paused &= ~bit;
    return PEN_ACCESS_DONE;
}

pen_access pen_debugger_control(const pen_agent *who, pen_tile *tile, uint32_t control) {
    if (who->tile)
        return pen_fault(who, PEN_UNSUPPORTED, "only the host may use a core's debug interface");
    unsigned index = control & INDEX_MASK, which = control >> CORE_SHIFT & (PEN_DEBUGGERS - 1);
    bool triggered = control & ~PEN_DEBUG_REGISTER(tile, PEN_RISC_DEBUG_CONTROL) & TRIGGER,
         is_write = control & IS_WRITE;
    uint32_t *status = &PEN_DEBUG_REGISTER(tile, PEN_RISC_DEBUG_STATUS);
    uint32_t valid = triggered ? (is_write ? 0 : READ_VALID) : *status & READ_VALID;
    *status = (control & (TRIGGER | INDEX_MASK)) | (uint32_t)is_write << (ECHO_SHIFT + which) | valid;
    PEN_DEBUG_REGISTER(tile, PEN_RISC_DEBUG_CONTROL) = control;
    if (!triggered)
        return PEN_ACCESS_DONE;
    if (index >= PEN_DEBUGGER_WORDS)
        return pen_fault(who, PEN_UNSUPPORTED, "debug register %u: there are no breakpoints or watchpoints", index);

    pen_risc risc = which ? PEN_TRISC0 + which - 1 : PEN_BRISC;
    uint32_t *registers = tile->debuggers[which];
    registers[STATUS] = tile->paused >> risc & 1;
    if (!is_write)
        PEN_DEBUG_REGISTER(tile, PEN_RISC_DEBUG_READ_DATA) = registers[index];
    else if (index != RESULT)
        registers[index] = PEN_DEBUG_REGISTER(tile, PEN_RISC_DEBUG_WRITE_DATA);
    return is_write && index == COMMAND ? obey(who, tile, risc, registers) : PEN_ACCESS_DONE;
}
