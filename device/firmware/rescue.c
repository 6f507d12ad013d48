// Empties the coprocessor of a tile whose cores were reset in mid-step.
//
// Resetting a TRISC does not discard the instructions that have passed its MOP expander, nor the wait that holds them
// up (ISA: SoftReset). So they must be made to run. The three TRISCs take turns to offer all that a thread can be
// waiting for: each value of each semaphore, full and empty banks of SrcA and SrcB, and the mutexes. A thread is free
// once a probe that was queued behind its old instructions has run.
#include "device/firmware/rescue.h"

#include "device/firmware/boot.h"
#include "device/firmware/leftovers.h"

#define STATE(member) PEN_WORD(&((pen_rescue_state *)PEN_RESCUE_STATE_ADDRESS)->member)

enum { GPR_PROBE = PEN_GPR_FIRST_FREE - 1 };
#define PROBE_REGISTER (PEN_REGFILE_BASE + 4 * GPR_PROBE)

// Lets the threads run until each is empty or waits again, so that the next offer does not race them. A stop has been
// requested, so pen_sleep would not wait.
PEN_OUTLINE void settle(void) {
    enum { CYCLES = 2000 };
    for (uint64_t end = pen_clock() + CYCLES; pen_clock() < end;) {
    }
}

// Queues a register write behind the thread's old instructions. It goes as one MOP, so a full queue cannot block the
// core. The replay buffer may be recording: the MOP's stalls use that up, so that the write is run and not recorded.
PEN_INLINE void send_probe(void) {
    PEN_WORD(PROBE_REGISTER) = 0;
    pen_load_now(PROBE_REGISTER);
    uint32_t stall = PEN_INSN(STALLWAIT, .block = PEN_BLOCK_ALL, .conditions = PEN_WAIT_UNPACKER0 | PEN_WAIT_UNPACKER1);
    pen_mop_set_loops((pen_mop_loops){.outer = 1,
                                      .inner = 2 * PEN_REPLAY_SLOTS,
                                      .start = stall,
                                      .body = {stall},
                                      .end = {PEN_INSN(SETDMAREG, .half_reg = 2 * GPR_PROBE, .value = 1)}});
    PEN_WORD(PEN_INSTRN_BUF_BASE) = PEN_INSN(MOP, .type = PEN_MOP_LOOPS); // ttsim could hold back an inline push
}

// Ends a tile that the packer had begun. Otherwise the next tile would be appended to it, and waits for the packer
// would never end (ISA: PACR).
PEN_INLINE void end_packed_tile(void) {
    pen_config_select(0);
    boot_packer();
    boot_word(PEN_CFG_RELU_MODE, 0);
    pen_config_set(PEN_CFG_DEST_FORMAT, PEN_DATA_BF16);
    pen_config_set(PEN_CFG_PACK_IN_FORMAT, PEN_DATA_BF16);
    pen_config_set(PEN_CFG_PACK_OUT_FORMAT, PEN_DATA_BF16);
    pen_config_address(PEN_CFG_PACK_L1_ADDRESS, PEN_BUFFER_ADDRESS);
    PEN_PUSH(PACR, .last = 1);
}

// Each take may let a thread post to any semaphore, so the search starts again after it.
PEN_OUTLINE void zero_semaphores(void) {
    for (uint32_t semaphore = 0; semaphore < PEN_TENSIX_SEMAPHORES;)
        if (pen_tensix_count(semaphore)) {
            pen_tensix_take_now(semaphore);
            settle();
            semaphore = 0;
        } else {
            semaphore++;
        }
}

// One at a time, with the others at zero: ttsim refuses a thread's post to a semaphore that is at its maximum.
PEN_INLINE void offer_semaphores(void) {
    zero_semaphores();
    for (uint32_t semaphore = 0; semaphore < PEN_TENSIX_SEMAPHORES; semaphore++) {
        pen_tensix_post_now(semaphore);
        settle();
        zero_semaphores();
    }
}

PEN_FUNCTION bool comes_to_hold_bank(pen_unpacker unpacker) {
    settle();
    return holds_bank(unpacker);
}

PEN_INLINE void fill_sources(void) {
    for (pen_unpacker unpacker = PEN_UNPACKER_A; unpacker <= PEN_UNPACKER_B; unpacker++)
        if (!comes_to_hold_bank(unpacker))
            pen_unpack_zeros(unpacker, true);
    settle();
}

PEN_INLINE void empty_sources(void) {
    for (pen_unpacker unpacker = PEN_UNPACKER_A; unpacker <= PEN_UNPACKER_B; unpacker++)
        for (uint32_t bank = 0; bank < PEN_SRC_BANKS && comes_to_hold_bank(unpacker); bank++)
            PEN_PUSH(CLEARDVALID, .flip = PEN_SRC_A << unpacker);
}

// Called once for each thread, when its old instructions have run.
PEN_INLINE void let_go(void) {
    if (PEN_IS_PACK)
        end_packed_tile();
    boot_mutexes();
    STATE(free_threads)++;
}

// A core can change the semaphores by itself, but the banks only through a thread that is free. Only one core returns,
// with whether all threads are free.
PEN_INLINE bool take_turns(void) {
    enum { MAX_TURNS = 400 }; // each three turns end a wait, and no queue holds so many waits
    bool is_free = false;
    for (uint32_t turn = PEN_RISC - PEN_TRISC0;; turn += PEN_TENSIX_THREADS) {
        do
            pen_fence();
        while (STATE(turn) != turn);
        settle();
        if (!is_free && (is_free = pen_load_now(PROBE_REGISTER)))
            let_go();
        if (STATE(free_threads) == PEN_TENSIX_THREADS)
            return true;
        if (turn == MAX_TURNS)
            return false;
        if (turn >= PEN_TENSIX_THREADS) {
            if (is_free)
                fill_sources();
            offer_semaphores();
            if (is_free)
                empty_sources();
        }
        pen_word_set(PEN_ADDRESS(&STATE(turn)), turn + 1);
    }
}

static __attribute__((used)) _Noreturn void rescue(void) {
    if (!PEN_IS_MOVER) {
        send_probe();
        bool freed = take_turns();
        if (freed) {
            empty_sources();
            pen_tensix_sync();
        }
        STATE(outcome) = freed ? PEN_RESCUE_FREED : PEN_RESCUE_GAVE_UP;
    }
    for (;;)
        pen_fence();
}

static __attribute__((naked, used, section(".start"), aligned(PEN_RESCUE_ENTRY(1)))) void start(void) {
    __asm__("li sp, %0\n\tj rescue" ::"i"(PEN_LOCAL_BASE + PEN_LOCAL_BYTES(PEN_RISC)));
}
