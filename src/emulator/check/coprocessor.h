// The checker's view of the Tensix coprocessor: its threads, units and configuration.
#ifndef PEN_EMULATOR_CHECK_COPROCESSOR_H
#define PEN_EMULATOR_CHECK_COPROCESSOR_H

#include "emulator/bus/observer.h"
#include "emulator/check/record.h"
#include "emulator/tensix/state.h"

// A Tensix instruction that a unit may still be running.
typedef struct {
    pen_time time;
    uint32_t pc, instruction;
    uint8_t thread, lane;
} pen_unit_work;

typedef struct {
    pen_time inits, posts, gets;
} pen_semaphore_check;

enum { PEN_PUSHES = 256 };

typedef struct {
    uint32_t pushed, followed; // counts of pushes
    struct {
        pen_time time;
        uint32_t lane;
    } pushes[PEN_PUSHES];
    uint32_t working;                 // mask of the lanes that have instructions of this thread
    uint32_t stall_block, stall_wait; // of a STALLWAIT that has not yet held anything back
    uint32_t executed;                // count of instructions
    pen_time banks_seen;
    pen_unit_work previous; // the instruction before the running one
    uint64_t loading;       // mask of the general registers that wait for a value
    pen_unit_work load;     // the latest instruction that loads such a register
    uint32_t load_at;
    struct {
        uint32_t pc, push;       // `push` counts from 1; it is 0 once the MOP is known to have been expanded
        pen_time pushed, passed; // by the next instruction
    } mop;                       // the latest
    uint32_t mop_words[PEN_MOP_WORDS];
} pen_thread_check;

// What reads the configuration: each context of each unpacker, and the packer.
enum { PEN_PACK_CLIENT = PEN_SRCS * PEN_UNPACK_CONTEXTS, PEN_CONFIG_CLIENTS };
enum { PEN_WIDE_CONFIG_WORDS = 4 };

typedef struct {
    pen_unit_work use;
    uint8_t changers;  // mask of the lanes that have changed its configuration since `use`
    uint8_t under_way; // mask of the cores among them whose next instructions can overtake the change
    struct {
        pen_time time;
        uint32_t pc, word;
    } changes[PEN_ISSUERS];
} pen_config_client;

typedef struct {
    pen_thread_check threads[PEN_TENSIX_THREADS];
    pen_unit_work running;
    pen_time banks_filled, banks_freed;
    pen_time mutexes;
    pen_semaphore_check semaphores[PEN_TENSIX_SEMAPHORES];

    // As these were before the running instruction changed them.
    uint32_t dest_row, config_words[PEN_WIDE_CONFIG_WORDS];
    pen_adc_channel pack_counters;

    pen_config_client clients[PEN_CFG_STATES][PEN_CONFIG_CLIENTS];
    pen_unit_work dest_writes[PEN_DEST_BLOCKS], dest_packs[PEN_DEST_BLOCKS];
    uint32_t matrix_at, matrix_block; // of the matrix unit's latest write: its number in its thread, and its block
    pen_unit_work block_float_clear;  // the latest ZEROACC of a 16-bit half that was packed to a block float
    pen_unit_work dest_unpack, sfpu_access; // the latest of each
} pen_tensix_check;

// threads.c

void pen_check_executing(pen_observer *self, pen_tile *tile, unsigned thread, uint32_t instruction);
void pen_check_executed(pen_observer *self, pen_tile *tile, unsigned thread, uint32_t instruction);
void pen_check_unit_accessed(pen_observer *self, pen_tile *tile, uint32_t address, uint32_t bytes, bool writes);

// Before a core's store to one of the coprocessor's addresses, and after any access there.
void pen_check_tensix_storing(pen_hazard_checker *checker, const pen_core *core, uint32_t address, uint32_t value);
void pen_check_tensix_accessed(pen_hazard_checker *checker, pen_actor core, uint32_t address, bool stored);

// units.c: before and after the instruction that is `running`.

void pen_check_unit_starts(const pen_tile *tile, pen_tensix_check *tensix);
void pen_check_unit_ends(pen_hazard_checker *checker, const pen_tile *tile, pen_tensix_check *tensix);

// config.c: the same, and around a core's own accesses to the configuration.

void pen_check_config_starts(const pen_tile *tile, pen_tensix_check *tensix);
void pen_check_config_ends(pen_hazard_checker *checker, const pen_tile *tile, pen_tensix_check *tensix);
void pen_check_config_storing(pen_hazard_checker *checker, const pen_core *core, uint32_t address, uint32_t value);
void pen_check_config_arrived(pen_tensix_check *tensix, unsigned risc);

// spacing.c: after the instruction that is `running`.

void pen_check_spacing(pen_hazard_checker *checker, uint8_t tile, pen_tensix_check *tensix);

#endif
