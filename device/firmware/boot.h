// Puts the NIUs and the coprocessor into the state that the kernel library relies on, whatever ran before.
#ifndef PEN_FIRMWARE_BOOT_H
#define PEN_FIRMWARE_BOOT_H

#include "device/lib/kernel.h"
#include "hw/riscv.h"

// A TRISC fuses neighbouring inline pushes, and fused ones that the replay buffer records upset its count of those in
// flight (ISA: PushTensixInstruction). The branch predictor is off during the change, as in tt-metal's firmware.
PEN_INLINE void boot_fusion_off(void) {
    __asm__ volatile("csrs %0, %1\n\tfence\n\tcsrs %0, %2\n\tcsrc %0, %1\n\tfence" ::"i"(PEN_CSR_CFG0),
                     "r"(PEN_CSR_CFG0_NO_PREDICTION), "r"(PEN_CSR_CFG0_NO_FUSION));
}

PEN_INLINE void boot_noc(void) {
    static const uint32_t commands[PEN_NOC_INITIATORS] = {
        [PEN_FOR_WRITES] = PEN_NOC_CMD_WRITE | PEN_NOC_UNICAST,
        [PEN_FOR_READS] = PEN_NOC_CMD_READ | PEN_NOC_UNICAST,
        [PEN_FOR_ATOMICS] = PEN_NOC_CMD_ATOMIC | PEN_NOC_UNICAST,
    };
    for (uint32_t initiator = 0; initiator < PEN_NOC_INITIATORS; initiator++) {
        pen_await_initiator(initiator);
        PEN_INITIATOR(initiator, CTRL) = commands[initiator];
        PEN_INITIATOR(initiator, TARG_ADDR_HI) = PEN_SELF->xy;
        PEN_INITIATOR(initiator, RET_ADDR_HI) = PEN_SELF->xy;
        PEN_INITIATOR(initiator, TARG_ADDR_MID) = 0;
        PEN_INITIATOR(initiator, RET_ADDR_MID) = 0;
        PEN_INITIATOR(initiator, PACKET_TAG) = 0;
        PEN_INITIATOR(initiator, BRCST_EXCLUDE) = 0;
    }
    PEN_INITIATOR(PEN_FOR_ATOMICS, AT_LEN_BE) = PEN_NOC_ATOMIC_ADD32;
    PEN_INITIATOR(PEN_FOR_ATOMICS, RET_ADDR_LO) = PEN_ADDRESS(&PEN_CONTROL->atomic_reply[PEN_NOC]);
    // An acknowledged multicast leaves its tag's count wrong, and other software may use any tag (ISA: NoC/Counters).
    PEN_INITIATOR(0, CLEAR_OUTSTANDING) = (1u << PEN_NOC_TRANSACTION_IDS) - 1;
    PEN_SELF->reads = PEN_COUNTER(RD_RESP_RECEIVED);
    PEN_SELF->acks = PEN_COUNTER(WR_ACK_RECEIVED);
    PEN_SELF->atomics = PEN_COUNTER(ATOMIC_RESP_RECEIVED);
    PEN_SELF->banks = PEN_CONTROL->board.banks;
    for (uint32_t bank = 0; bank < PEN_SELF->banks; bank++)
        PEN_SELF->bank_xy[bank] = PEN_CONTROL->board.bank_xy[PEN_NOC][bank];
    uint32_t rows = PEN_CONTROL->board.rows, columns = PEN_CONTROL->board.columns;
    for (uint32_t i = 0; i < rows * columns; i++)
        PEN_SELF->bank_xy[PEN_FIRST_L1_BANK + i] =
            pen_tile_xy(pen_pool_column(i, rows, columns), pen_pool_row(i, rows));
}

// Sets a field and zeroes the rest of its word.
PEN_OUTLINE void boot_word(pen_config_field field, uint32_t value) {
    pen_config_write(field, PEN_CFG_PLACE(field, value));
}

// The library relies on these words being zero, and other software or a kernel may have set them. ttsim lacks them.
// They go after a boot_word of 0, which leaves that value in the general register.
#define BOOT_ZERO_WORDS(...)                                                                \
    do {                                                                                    \
        const pen_config_field fields[] = {__VA_ARGS__};                                    \
        if (PEN_CONTROL->board.takes_all_settings) {                                        \
            _Pragma("unroll") for (uint32_t i = 0; i < sizeof fields / sizeof *fields; i++) \
                PEN_PUSH(WRCFG, .index = PEN_CFG_WORD(fields[i]), .reg = PEN_GPR_CONFIG);   \
        }                                                                                   \
    } while (0)

PEN_INLINE void boot_counters(uint32_t units) {
    PEN_PUSH(SETADCXY, .units = units, .mask = PEN_ADC_ALL);
    PEN_PUSH(SETADCZW, .units = units, .mask = PEN_ADC_ALL);
}

// The first UNPACR after the chip's boot is corrupt (erratum SYS-3628), so firmware from 19.8 issues a dummy one.
// Like that firmware, this unpacks to SrcB, which every compute function clears. Any bytes will do.
PEN_INLINE void boot_first_unpack(void) {
    pen_unpack_configure(PEN_UNPACKER_B, PEN_LAYOUT(PEN_DATA_BF16, 1, 0), PEN_TO_SOURCE);
    pen_unpack_point(PEN_UNPACKER_B, (pen_tile){.address = PEN_FIRMWARE_ENTRY(0)});
    PEN_PUSH(UNPACR, .unpacker = PEN_UNPACKER_B, .multi_context = 1, .last = 1);
}

PEN_INLINE void boot_unpackers(void) {
    pen_thread_write(PEN_THD_UNPACK0_CONTEXT, 0);
    pen_unpack_address_dest(false);
    boot_counters(PEN_ADC_UNPACKER0 | PEN_ADC_UNPACKER1);
    for (pen_unpacker unpacker = PEN_UNPACKER_A; unpacker <= PEN_UNPACKER_B; unpacker++) {
        pen_config_write(PEN_UNPACK_FIELD(unpacker, Y_DIM),
                         PEN_CFG_PLACE(PEN_CFG_UNPACK_Y_DIM, 1) | PEN_CFG_PLACE(PEN_CFG_UNPACK_Z_DIM, 4));
        boot_word(PEN_UNPACK_FIELD(unpacker, OUT_FORMAT), 0);
        boot_word(PEN_UNPACK_FIELD(unpacker, CONTEXT_UNCOMPRESSED), 1);
        boot_word(PEN_UNPACK_FIELD(unpacker, Z_STRIDE), 0);
        boot_word(PEN_UNPACK_FIELD(unpacker, L1_ADDRESS), 0);
        boot_word(PEN_UNPACK_FIELD(unpacker, FP8_E4M3), 0);
    }
    boot_word(PEN_CFG_UNPACK_ADD_DEST_COUNTER, 1);
    boot_word(PEN_CFG_UNPACK_L1_OFFSET, 0);
#define OF_BOTH(name) PEN_UNPACK_FIELD(PEN_UNPACKER_A, name), PEN_UNPACK_FIELD(PEN_UNPACKER_B, name)
    BOOT_ZERO_WORDS(OF_BOTH(OUT_BASE), OF_BOTH(X_STRIDE), OF_BOTH(W_DIM), OF_BOTH(DIGEST_SIZE), OF_BOTH(LIMIT_ADDRESS),
                    OF_BOTH(FIFO_SIZE), PEN_UNPACK_FIELD(PEN_UNPACKER_B, SHARED_EXP),
                    PEN_UNPACK_FIELD(PEN_UNPACKER_B, L1_OFFSET));
#undef OF_BOTH
}

PEN_INLINE void boot_sfpu_constant(pen_vreg constant, float value) {
    pen_sfpu_set(PEN_V0, value);
    PEN_PUSH(SFPCONFIG, .vd = constant);
}

PEN_INLINE void boot_sfpu(void) {
    PEN_PUSH(SFPENCC, .mod1 = PEN_SFPENCC_ENABLE_FROM_IMM | PEN_SFPENCC_FLAGS_FROM_IMM,
             .imm2 = PEN_SFPENCC_IMM_ENABLE | PEN_SFPENCC_IMM_FLAGS);
    PEN_PUSH(SFPCONFIG, .vd = PEN_SFPU_CONFIG_LANE, .mod1 = PEN_SFPCONFIG_IMM_IS_VALUE);
    PEN_PUSH(SFPNOP);
    boot_sfpu_constant(PEN_MINUS_ONE, -1);
    boot_sfpu_constant(PEN_LOG2_E, 1.44269504f);
    boot_sfpu_constant(PEN_ROUNDER, PEN_ROUNDER_VALUE);
    boot_sfpu_constant(PEN_LN_2, 0.69314718f);
}

PEN_INLINE void boot_address_modes(void) {
    for (uint32_t addr_mod = 0; addr_mod < PEN_ADDR_MODS; addr_mod++) {
        pen_matmul_move(addr_mod, 0, 0);
        pen_thread_write(PEN_CFG_SECTION(PEN_THD_DEST_INCR, addr_mod), 0);
        pen_thread_write(PEN_CFG_SECTION(PEN_THD_BIAS_INCR, addr_mod), 0);
    }
    pen_matmul_move(PEN_NEXT_ROWS, pen_matmul_row_of(1) - pen_matmul_row_of(0), 0);
    pen_matmul_move(PEN_NEXT_FACE_ROWS, pen_matmul_row_of(2) - pen_matmul_row_of(1), 0);
    pen_thread_write(PEN_CFG_SECTION(PEN_THD_FIDELITY_INCR, PEN_NEXT_PASS), PEN_CFG_PLACE(PEN_THD_FIDELITY_INCR, 1));
    pen_thread_write(PEN_CFG_SECTION(PEN_THD_FIDELITY_CLEAR, PEN_NEXT_TILE), PEN_CFG_MASK(PEN_THD_FIDELITY_CLEAR));
    pen_thread_write(PEN_CFG_SECTION(PEN_THD_SRCA_CLEAR, PEN_NEXT_TILE),
                     PEN_CFG_MASK(PEN_THD_SRCA_CLEAR) | PEN_CFG_MASK(PEN_THD_SRCB_CLEAR));
}

PEN_INLINE void boot_math(void) {
    PEN_WORD(PEN_DEST_CG_CTRL) = 0;          // the vendor's software never runs with Dest's clock gated
    PEN_WORD(PEN_DEBUG_FEATURE_DISABLE) = 0; // it may leave bit 11 set, which changes the 16-bit view (ISA: Dst)
    PEN_WORD(PEN_TDMA_CLK_GATE_EN) = 0x3F;   // as tt-metal's firmware sets it
    boot_word(PEN_CFG_SRCA_FORMAT_OVERRIDE, 0);
    boot_word(PEN_CFG_SRCB_FORMAT, PEN_DATA_BF16); // tells the SFPU what 16-bit Dest holds
    boot_word(PEN_CFG_RELU_MODE, 0);
    boot_word(PEN_CFG_DEST_REMAP_ADDRS, 0);
    BOOT_ZERO_WORDS(PEN_CFG_DEST_OFFSET_ENABLE, PEN_CFG_DEST_REGW_BASE, PEN_CFG_DEST_SP_BASE,
                    PEN_CFG_INT_DESCALE_ENABLE);
    pen_thread_write(PEN_THD_DISABLE_IMPLIED_SRCA_FORMAT, 1);
    pen_thread_write(PEN_THD_DISABLE_IMPLIED_SRCB_FORMAT, 0);
    pen_thread_write(PEN_THD_KEEP_SRCA_VALID, 0);
    boot_address_modes();
    PEN_PUSH(SETRWC, .mask = PEN_RWC_ALL);
    pen_tensix_reset(PEN_SEM_HALVES, 0, 2);
    pen_tensix_reset(PEN_SEM_ONE_HALF, 0, 1);
    pen_tensix_reset(PEN_SEM_DEST_FREE, 0, 1);
    pen_tensix_reset(PEN_SEM_DEST_LOADED, 0, 1);
    for (uint32_t semaphore = PEN_SEM_FIRST_FREE; semaphore < PEN_TENSIX_SEMAPHORES; semaphore++)
        pen_tensix_reset(semaphore, 0, PEN_SEMAPHORE_LIMIT);
    boot_sfpu();
}

PEN_INLINE void boot_packer(void) {
    boot_counters(PEN_ADC_PACKER);
    PEN_PUSH(SETADCXX, .units = PEN_ADC_PACKER, .x1 = PEN_ROW_DATUMS - 1);
    pen_thread_write(PEN_THD_PACK_Y_SRC_INCR, PEN_CFG_PLACE(PEN_THD_PACK_Y_SRC_INCR, PEN_PACK_ROWS));
    for (uint32_t channel = 0; channel < 2; channel++) {
        boot_word(PEN_CFG_SECTION(PEN_CFG_PACK_X_STRIDE, channel), 0);
        boot_word(PEN_CFG_SECTION(PEN_CFG_PACK_Z_STRIDE, channel), 0);
    }
    boot_word(PEN_CFG_SECTION(PEN_CFG_PACK_BASE, 1), 0);
    boot_word(PEN_CFG_PACK_READ_32B, 0);
    boot_word(PEN_CFG_PACK_ROW_SET_MAPPING, 0);
    boot_word(PEN_CFG_PACK_EDGE_MASK, 0xFFFF);
    boot_word(PEN_CFG_PACK_READS_PER_XY_PLANE, PEN_FACE_ROWS);
    boot_word(PEN_CFG_PACK_EXP_SECTION_SIZE, 4 * PEN_FACE_ROWS / PEN_L1_UNIT);
    boot_word(PEN_CFG_PACK_L1_ADDRESS, 0);
    boot_word(PEN_CFG_PACK_UNCOMPRESSED, 1);
    boot_word(PEN_CFG_PACK_L1_ACC, 0);
    boot_word(PEN_CFG_PACK_DEST_OFFSET, 0);
    BOOT_ZERO_WORDS(PEN_CFG_PACK_BASE, PEN_CFG_PACK_FACE_SET_ENABLE, PEN_CFG_PACK_LIMIT_ADDRESS,
                    PEN_CFG_PACK_FIFO_SIZE);
}

// Silicon powers up with anything in the registers, but ignores the release of a mutex that the thread does not hold.
PEN_INLINE void boot_mutexes(void) {
    static const uint8_t mutexes[] = {0, 2, 3, 4};
#pragma nounroll
    for (uint32_t i = 0; i < sizeof mutexes; i++)
        if ((uint16_t)pen_gpr_read(PEN_GPR_MUTEXES + mutexes[i]))
            pen_mutex_unlock(mutexes[i]);
}

// Linked last, so that a change here does not move the code for each step, whose speed depends on its addresses.
PEN_OUTLINE __attribute__((section(".boot." PEN_QUOTE(PEN_RISC)))) void boot(void) {
    PEN_SELF->xy = pen_tile_xy(PEN_CONTROL->board.column, PEN_CONTROL->board.row);
    if (PEN_IS_MOVER) {
        boot_noc();
        return;
    }
    boot_fusion_off();
    boot_mutexes();
    pen_config_select(0);
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
    if (PEN_CONTROL->board.takes_all_settings) {
        pen_thread_write(PEN_THD_SFPU_DEST_FORMAT_ENABLE, 0);
        pen_thread_write(PEN_THD_SRCB_SET_BASE, 0);
        pen_thread_write(PEN_THD_FIDELITY_BASE, 0);
        pen_thread_write(PEN_THD_FP16A_FORCE, 0);
    }
    PEN_PUSH(SETDMAREG, .half_reg = 2 * PEN_GPR_COUNT + 1);
    if (PEN_IS_UNPACK)
        boot_unpackers();
    else if (PEN_IS_MATH)
        boot_math();
    else
        boot_packer();
}

#endif
