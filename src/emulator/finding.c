// Puts faults into words.
#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"
#include "emulator/chip.h"

enum { MAX_TEXT = 256 };

pen_error *pen_finding_begin(pen_emu *emu) {
    pen_shared_store(&emu->scheduler.stop, true);
    return __atomic_fetch_add(&emu->finding_count, 1, __ATOMIC_RELAXED) == 0 ? &emu->finding : NULL;
}

static void describe_core(const pen_core *core, char *text, size_t capacity) {
    const pen_tile *tile = core->agent.tile;
    int length = snprintf(text, capacity, "core (%u,%u) %s, pc 0x%x", tile->translated.x, tile->translated.y,
                          pen_risc_name(core->risc), core->pc);
    if (core->pc >= PEN_L1_BYTES || core->pc % 4)
        return;
    uint32_t word = pen_shared_load((const pen_word *)(tile->l1 + core->pc));
    pen_rv_opcode opcode = pen_rv_identify(word);
    const char *name = opcode < PEN_RV_TENSIX ? pen_rv_row_of(opcode)->mnemonic : "instruction";
    snprintf(text + length, capacity - (size_t)length, ", %s 0x%08x", name, word);
}

void pen_report(const pen_agent *who, const char *kind, const char *format, ...) {
    if (who->core)
        who->core->state = PEN_CORE_FAULTED;
    if (!pen_finding_begin(who->emu))
        return;
    char culprit[MAX_TEXT] = "the host", message[MAX_TEXT];
    if (who->core)
        describe_core(who->core, culprit, sizeof culprit);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    pen_error_set(&who->emu->finding, PEN_ERR_DEVICE, "%s: %s: %s", kind, culprit, message);
}

pen_access pen_fault_no_memory(const pen_agent *who, const char *purpose) {
    if (who->core)
        who->core->state = PEN_CORE_FAULTED;
    if (pen_finding_begin(who->emu))
        pen_error_set(&who->emu->finding, PEN_ERR_MEMORY,
                      "the host has no more memory or address space (see ulimit -v) for %s", purpose);
    return PEN_ACCESS_FAULT;
}

void pen_report_tensix(pen_tile *tile, unsigned thread, uint32_t pc, const char *kind, const char *message) {
    pen_emu *emu = tile->agent.emu;
    if (pen_finding_begin(emu))
        pen_error_set(&emu->finding, PEN_ERR_DEVICE, "%s: core (%u,%u) Tensix thread %u, pc 0x%x: %s", kind,
                      tile->translated.x, tile->translated.y, thread, pc, message);
}
