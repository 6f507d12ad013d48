// The front end of a Tensix thread: its instruction queue, MOP expander and replay expander.
#ifndef PEN_EMULATOR_TENSIX_FRONTEND_H
#define PEN_EMULATOR_TENSIX_FRONTEND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hw/tensix_modes.h"

enum {
    PEN_QUEUE_ENTRIES = 128,
    PEN_MOP_BUFFER = 272,
    PEN_RUN_PRODUCTS = 64, // a tile times a tile, in four passes
};

// Writes to the MOP configuration queue up with the instructions, so that each MOP sees those that came before it.
enum { PEN_QUEUED_INSTRUCTION = PEN_MOP_WORDS, PEN_QUEUED_PAST_MOP };
typedef struct {
    uint32_t word;
    uint32_t pc : 28;
    uint32_t kind : 4; // one of the above, or the index of a configuration word
} pen_queued;

// Instructions that an expander has yet to hand on.
typedef struct {
    const uint32_t *next, *end;
} pen_span;

typedef struct {
    uint32_t config[PEN_MOP_WORDS];
    uint32_t mask_hi;
    uint32_t instruction;   // the MOP being expanded
    uint32_t round, rounds; // of its outer loop
    uint32_t inner;         // where the inner loop goes on, if the round is too long for the buffer; else 0
    uint32_t buffered;      // the MOP whose whole expansion is in the buffer, or 0
    pen_span left;
    uint32_t buffer[PEN_MOP_BUFFER];
} pen_mop_expander;

typedef struct {
    uint32_t record_at, to_record;
    bool execute_recorded;
    pen_span left;
    uint32_t slots[3 * PEN_REPLAY_SLOTS]; // three copies, so that no replay wraps
} pen_replay_expander;

// The MVMULs with which the buffered MOP starts, replayed ones included, up to the first that hands back a bank. They
// all see the same operands and configuration, so the matrix unit can take them at once.
typedef struct {
    bool is_known;    // until the MOP's buffer or the replay buffer changes
    bool is_due;      // the thread is stalled at the first of them
    uint8_t count;    // 0 if the MOP starts otherwise
    uint8_t expanded; // how many of the MOP's instructions they make up
    uint32_t words[PEN_RUN_PRODUCTS];
} pen_product_run;

typedef struct {
    bool busy;       // an instruction is stalled, and the rest wait behind it
    bool faulted;    // and will never run
    uint32_t pc;     // of the push that the running instruction came from
    uint32_t single; // the instruction in `replay.left`, when that is no replay
    uint32_t head, tail;
    pen_replay_expander replay;
    pen_mop_expander mop;
    pen_product_run run;
    pen_queued queue[PEN_QUEUE_ENTRIES];
} pen_frontend;

// NULL if no page documents it.
const char *pen_tensix_instruction_name(uint32_t instruction);

// Forgets every instruction that has not run.
void pen_frontend_drop(pen_frontend *frontend);

// What a TRISC's reset does (ISA page SoftReset): the instructions that have passed the MOP expander stay, as do a
// wait and a recording. A thread that has faulted loses them too.
void pen_frontend_reset(pen_frontend *frontend);

// Starts on a MOP instruction. Its first instructions are then in `left`.
void pen_mop_start(pen_mop_expander *mop, uint32_t instruction);

// Puts the next rounds in `left`.
void pen_mop_continue(pen_mop_expander *mop);

#endif
