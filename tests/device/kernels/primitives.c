// Each use marks what it saw.
#include "tests/device/kernels/primitives.h"
#include "device/lib/kernel.h"

enum { TOTAL = PEN_GPR_FIRST_FREE, STEP, SEMAPHORE = PEN_SEM_FIRST_FREE };

// It leaves bank 1 selected, and a threshold in bank 0.
PEN_FUNCTION void use_config(void) {
    pen_mark("at first", pen_config_read(PEN_CFG_RELU_THRESHOLD));
    for (uint32_t bank = 0; bank < PEN_CFG_STATES; bank++) {
        pen_config_select(bank);
        pen_config_write(PEN_CFG_RELU_MODE, PEN_CFG_PLACE(PEN_CFG_RELU_MODE, 2 + bank));
        pen_config_set(PEN_CFG_RELU_THRESHOLD, 0x1234 + bank);
    }
    for (uint32_t bank = 0; bank < PEN_CFG_STATES; bank++) {
        pen_config_select(bank);
        pen_mark("banks", pen_config_read(PEN_CFG_RELU_MODE));
        pen_mark("banks", pen_config_read(PEN_CFG_RELU_THRESHOLD));
    }
}

// Adds 16 to the power of `digit`, so that each digit of the total counts one instruction's runs.
PEN_INLINE uint32_t count_in(uint32_t digit) {
    return PEN_INSN(ADDDMAREG, .result = TOTAL, .left = TOTAL, .right = STEP + digit);
}

PEN_FUNCTION void mark_total(const char *name) {
    pen_mark(name, pen_gpr_read(TOTAL));
    pen_gpr_write(TOTAL, 0);
}

PEN_FUNCTION void use_expanders(void) {
    pen_gpr_write(TOTAL, 0);
    for (uint32_t digit = 0; digit < 7; digit++)
        pen_gpr_write(STEP + digit, 1u << 4 * digit);
    pen_replay_record(30, 2);
    pen_push(count_in(0));
    pen_push(count_in(1));
    pen_replay(30, 2);
    pen_replay(31, 1);
    mark_total("replay");
    pen_mop_set_loops((pen_mop_loops){.outer = 2, .inner = 3, .body = {count_in(0)}});
    pen_mop_run_loops();
    pen_mop_set_loops((pen_mop_loops){
        3, 2, count_in(0), {count_in(1), count_in(2)}, {count_in(3), count_in(4)}, count_in(5), count_in(6)});
    mark_total("loops");
    pen_mop_run_loops();
    mark_total("loops");
    pen_mop_set_choice((pen_mop_choice){{count_in(0), 0, 0, count_in(1), count_in(2)}, {count_in(3), count_in(4)}});
    pen_mop_run_choice(0x2FF02, 19);
    mark_total("choice");
}

// Round the three threads: by instruction, from the core, and by instruction again. One count is left over.
PEN_FUNCTION void use_semaphores(void) {
    if (PEN_IS_UNPACK) {
        pen_mark("at first", pen_tensix_count(SEMAPHORE + 2));
        pen_tensix_post(SEMAPHORE, PEN_WAIT_UNPACKER0);
    } else if (PEN_IS_MATH) {
        PEN_WAIT_UNTIL(pen_tensix_count(SEMAPHORE));
        pen_tensix_take_now(SEMAPHORE);
        pen_tensix_post_now(SEMAPHORE + 1);
    } else {
        pen_tensix_wait(SEMAPHORE + 1, PEN_WHILE_ZERO);
        pen_tensix_take(SEMAPHORE + 1, PEN_WAIT_PACKER);
        pen_tensix_reset(SEMAPHORE + 2, 2, 3);
        pen_tensix_take(SEMAPHORE + 2, 0);
        pen_tensix_sync();
        for (uint32_t i = 0; i < 3; i++)
            pen_mark("counts", pen_tensix_count(SEMAPHORE + i));
    }
}

// Each thread adds 1 to a configuration word 20 times, in three instructions. The pack thread then keeps the mutex.
PEN_FUNCTION void use_mutex(void) {
    enum { WORD = PEN_CFG_WORD(PEN_CFG_PACK_L1_ADDRESS) };
    pen_gpr_write(STEP, 1);
    for (uint32_t i = 0; i < 20; i++) {
        pen_mutex_lock(0);
        PEN_PUSH(RDCFG, .index = WORD, .reg = TOTAL);
        pen_tensix_sync();
        pen_push(count_in(0));
        pen_stall(PEN_BLOCK_CONFIG, PEN_WAIT_THCON);
        PEN_PUSH(WRCFG, .index = WORD, .reg = TOTAL);
        pen_tensix_sync();
        pen_mutex_unlock(0);
    }
    pen_tensix_post(SEMAPHORE, PEN_WAIT_THCON);
    if (PEN_IS_PACK && PEN_WAIT_UNTIL(pen_tensix_count(SEMAPHORE) == PEN_TENSIX_THREADS)) {
        pen_mutex_lock(0);
        pen_mark("total", pen_config_read(PEN_CFG_PACK_L1_ADDRESS));
    }
}

// Packs four rows of random bits.
PEN_FUNCTION void use_random(uint32_t seed) {
    pen_compute_init((pen_compute_options){0});
    pen_dst dst = pen_dst_acquire();
    if (PEN_IS_MATH) {
        pen_sfpu_seed(seed);
        pen_sfpu_begin();
        PEN_FOR_VECTORS (at, PEN_SFPU_ROWS) {
            pen_sfpu_random_bits(PEN_V0);
            pen_sfpu_store(dst + at, PEN_V0);
        }
    }
    pen_pack_page(0, dst, 1);
}

// If banks stayed with the matrix unit, the unpackers of the next run would wait for ever.
PEN_FUNCTION void leave_things_behind(void) {
    for (uint32_t bank = 0; PEN_IS_UNPACK && bank < PEN_SRC_BANKS; bank++) {
        pen_unpack_zeros(PEN_UNPACKER_A, true);
        pen_unpack_zeros(PEN_UNPACKER_B, true);
    }
    pen_mailbox_send(PEN_IS_PACK ? PEN_BRISC : PEN_RISC + 1, 0);
}

PEN_COMPUTE void primitives_compute(const primitives_args *args) {
    if (args->use == USE_LEFTOVERS)
        leave_things_behind();
    if (args->use == USE_CONFIG && PEN_IS_PACK)
        use_config();
    if (args->use == USE_EXPANDERS && PEN_IS_UNPACK)
        use_expanders();
    if (args->use == USE_SEMAPHORES)
        use_semaphores();
    if (args->use == USE_MUTEX)
        use_mutex();
    if (args->use == USE_RANDOM)
        use_random(args->value);
    if (args->use == USE_MAILBOXES || args->use == USE_MAILBOX_QUERY) {
        uint32_t word = pen_mailbox_receive(PEN_IS_UNPACK ? PEN_BRISC : PEN_RISC - 1);
        pen_mailbox_send(PEN_IS_PACK ? PEN_BRISC : PEN_RISC + 1, 10 * word + PEN_RISC);
    }
}

PEN_WRITER void primitives_write(const primitives_args *args) {
    uint32_t word = 0;
    if (args->use == USE_MAILBOXES) {
        pen_mailbox_send(PEN_TRISC0, args->value);
        pen_mark("word", pen_mailbox_receive(PEN_TRISC2));
    } else if (args->use == USE_LEFTOVERS) {
        pen_mailbox_send(PEN_TRISC0, 0);
    } else if (args->use == USE_MAILBOX_QUERY) {
        pen_mark("word", pen_mailbox_try_receive(PEN_TRISC2, &word));
        pen_mailbox_send(PEN_TRISC0, args->value);
        PEN_WAIT_UNTIL(pen_mailbox_try_receive(PEN_TRISC2, &word));
        pen_mark("word", word);
    } else if (args->use == USE_RANDOM) {
        uint32_t address = pen_cb_wait(0).address;
        for (uint32_t i = 0; i < 4; i++)
            pen_mark("bits", PEN_WORD(address + 4 * i));
        pen_cb_pop(0);
    }
}

PEN_READER void primitives_read(const primitives_args *args) {
    if (args->use == USE_HOST_MAILBOX) {
        pen_wait_at_least(pen_host_mailbox(), 1);
        uint32_t first = PEN_WORD(pen_host_mailbox());
        pen_mark("question", first);
        pen_wait_equal(pen_host_mailbox(), first + 1);
        pen_word_set(pen_host_mailbox(), first + 2);
    } else if (args->use == USE_CLOCK) {
        uint64_t before = pen_clock();
        pen_zone_begin("sleep");
        pen_sleep(args->value);
        pen_zone_end("sleep");
        pen_mark("slept", pen_clock() - before >= args->value);
    }
}
