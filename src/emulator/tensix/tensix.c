// Creating a coprocessor, and its soft reset.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "emulator/common/prefetch.h"
#include "emulator/tensix/state.h"
#include "hw/tile.h"

pen_tensix_result pen_tensix_fail(pen_tensix *tensix, const char *kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(tensix->fault, sizeof tensix->fault, format, arguments);
    va_end(arguments);
    tensix->fault_kind = kind;
    return PEN_TENSIX_FAULT;
}

pen_tensix_result pen_tensix_do_nothing(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    (void)tensix, (void)thread, (void)instruction;
    return PEN_TENSIX_DONE;
}

static pen_tensix_result not_emulated(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    (void)thread, (void)instruction;
    return PEN_FAIL_UNSUPPORTED(tensix, "this instruction is not emulated");
}

static pen_tensix_result past_its_expander(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    (void)thread, (void)instruction;
    return PEN_FAIL_UNDEFINED(tensix, "it has entered the thread after the expander that should consume it");
}

static pen_tensix_result observe(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    tensix->port.executing(tensix->port.tile, thread->index, instruction);
    PEN_TENSIX_TRY(tensix->observed[pen_opcode(instruction)](tensix, thread, instruction));
    tensix->port.executed(tensix->port.tile, thread->index, instruction);
    return PEN_TENSIX_DONE;
}

static void install_units(pen_tensix *tensix, pen_simd_level level) {
    for (unsigned opcode = 0; opcode < PEN_OPCODES; opcode++)
        tensix->handlers[opcode] = not_emulated;
    tensix->handlers[PEN_OP_MOP] = tensix->handlers[PEN_OP_MOP_CFG] = past_its_expander;
    tensix->handlers[PEN_OP_REPLAY] = past_its_expander;
    tensix->handlers[PEN_OP_NOP] = tensix->handlers[PEN_OP_RESOURCEDECL] = pen_tensix_do_nothing;
    pen_sync_install(tensix);
    pen_config_install(tensix);
    pen_thcon_install(tensix);
    pen_counters_install(tensix);
    pen_unpackers_install(tensix, level);
    pen_matrix_install(tensix, level);
    pen_moves_install(tensix);
    pen_packer_install(tensix, level);
    pen_sfpu_install(tensix, level);
}

void pen_tensix_reconnect(pen_tensix *tensix, pen_tensix_port port) {
    for (unsigned opcode = 0; tensix->port.executed && opcode < PEN_OPCODES; opcode++)
        tensix->handlers[opcode] = tensix->observed[opcode];
    tensix->port = port;
    for (unsigned opcode = 0; port.executed && opcode < PEN_OPCODES; opcode++) {
        tensix->observed[opcode] = tensix->handlers[opcode];
        tensix->handlers[opcode] = observe;
    }
}

static void validate_dest(pen_dest *dest) {
    for (unsigned group = 0; group < PEN_DEST_GROUPS; group++)
        dest->flags[group].valid = PEN_DEST_WHOLE_GROUP;
}

size_t pen_tensix_bytes(void) {
    return sizeof(pen_tensix);
}

pen_tensix *pen_tensix_init(void *zeros, pen_tensix_port port) {
    pen_tensix *tensix = zeros;
    for (unsigned index = 0; index < PEN_TENSIX_THREADS; index++)
        tensix->threads[index].index = index;
    for (unsigned which = 0; which < PEN_SRCS; which++)
        pen_src_reset(&tensix->src[which]);
    validate_dest(&tensix->dest);
    install_units(tensix, pen_simd_best());
    pen_tensix_reconnect(tensix, port);
    return tensix;
}

// The bits of PEN_SOFT_RESET for the registers (ISA page SoftReset). Holding one has no further effect here.
enum { RESET_MATH = 1 << 10, RESET_SRCA_CLIENT = 1 << 15, RESET_SRCB = 1 << 16, RESET_ZEROACC = 1 << 17 };

static void clear_banks(pen_src *src) {
    for (unsigned bank = 0; bank < PEN_SRC_BANKS; bank++)
        pen_src_fill(&src->banks[bank], 0);
}

void pen_tensix_soft_reset(pen_tensix *tensix, uint32_t entered) {
    pen_tensix_settle(tensix);
    for (unsigned index = 0; index < PEN_TENSIX_THREADS; index++) {
        if (entered & PEN_SOFT_RESET_BIT(PEN_TRISC0 + index)) {
            pen_frontend_reset(&tensix->threads[index].frontend);
            tensix->threads[index].pc_buf = (pen_pc_buf){0};
        }
    }
    if (entered & RESET_MATH) {
        clear_banks(&tensix->src[PEN_SRCA]);
        install_units(tensix, pen_simd_best()); // resets the SFPU, and the handlers that it may have swapped
    }
    if (entered & RESET_SRCA_CLIENT)
        pen_src_reset(&tensix->src[PEN_SRCA]);
    if (entered & RESET_SRCB) {
        clear_banks(&tensix->src[PEN_SRCB]);
        pen_src_reset(&tensix->src[PEN_SRCB]);
    }
    if (entered & RESET_ZEROACC)
        validate_dest(&tensix->dest);
    pen_tensix_signal(tensix, PEN_BANKS_CHANGED);
}

void pen_tensix_prefetch(const pen_tensix *tensix) {
    pen_prefetch(tensix, offsetof(pen_tensix, threads));
    for (const pen_tensix_thread *thread = tensix->threads; thread != tensix->threads + PEN_TENSIX_THREADS; thread++) {
        pen_prefetch(thread, offsetof(pen_tensix_thread, frontend.mop.buffer[1]));
        pen_prefetch(thread->frontend.queue, 2 * sizeof thread->frontend.queue[0]);
    }
    pen_prefetch(tensix->config[0], sizeof tensix->config[0]);
    pen_prefetch(tensix->config_masks, offsetof(pen_tensix, src) - offsetof(pen_tensix, config_masks));
    pen_prefetch(&tensix->packer, sizeof tensix->packer);
    pen_prefetch(tensix->dest.flags, sizeof tensix->dest.flags);
}
