// Random programs for the Tensix coprocessor.
//
// A program is a sequence of episodes. Each sets all the configuration that it depends on, draws instructions from a
// set that ttsim accepts in any order under that configuration, and leaves no bank of SrcA or SrcB valid. The three
// threads take turns by semaphore, except in a pipeline. At the end the packer copies out all of Dest.
#ifndef DIFFERENTIAL_TENSIX_H
#define DIFFERENTIAL_TENSIX_H

#include "assemble.h"
#include "data.h"
#include "hw/tensix_config.h"
#include "hw/tensix_isa.h"

enum { UNPACK_THREAD, MATH_THREAD, PACK_THREAD };
enum { UNIT_A, UNIT_B, UNIT_PACKER };                         // the bit numbers of PEN_ADC_*
enum { DEST_SEMAPHORE, FREE_SEMAPHORES, TURN_SEMAPHORE = 5 }; // each thread has one for its turn
enum { FREE_GPRS = 8 };                                       // configuration passes through those below
enum { FOCUS_ROWS = 64 };                                     // of Dest, on which most work is done
enum { MAX_EXPANSION = 400 };                                 // ttsim's queue overflows not far above

#define TENSIX_SYNC (PEN_PC_BUF_BASE + 4)
#define MOP_SYNC (PEN_PC_BUF_BASE + 8)
#define SEMAPHORE_ADDRESS(index) (PEN_PC_BUF_BASE + 0x20 + 4 * (index))

// What the address modifiers let a row counter of the matrix unit be: a multiple of `grain`, at most `reach`.
typedef struct {
    unsigned grain, step, reach;
} counter_range;

typedef struct {
    program *p;
    core *cores[PEN_TENSIX_THREADS], *brisc;

    // Fixed for the program.
    bool tame;         // ordinary data only
    bool dest32;       // Dest holds 32-bit datums
    bool mixed_widths; // but some instructions take it for the other width
    unsigned base_row; // where the FOCUS_ROWS start

    // Configuration is set here, and written out before the next instruction.
    uint32_t config[PEN_CFG_WORDS], thread_config[PEN_THD_WORDS];
    uint32_t written[PEN_CFG_STATES][PEN_CFG_WORDS], thread_written[PEN_TENSIX_THREADS][PEN_THD_WORDS];
    bool changed;

    unsigned thread, turn;               // which issues next, and which issued last
    bool concurrent;                     // threads do not take turns
    unsigned queued[PEN_TENSIX_THREADS]; // at most so many instructions are waiting
    counter_range src_a, src_b, dest;
    bool wide_exponents;  // SrcA or SrcB may hold exponents of more than 5 bits
    uint32_t last_output; // of the packer
    unsigned register_dumps;
} tensix;

static inline uint32_t with_opcode(uint32_t instruction, uint32_t opcode) {
    return opcode << PEN_OPCODE_SHIFT | (instruction & PEN_OPERAND_BITS);
}

// As it stands among RISC-V instructions.
static inline uint32_t inline_word(uint32_t instruction) {
    return instruction << 2 | instruction >> 30;
}

// tensix_issue.c

void begin_threads(tensix *t);
void use_thread(tensix *t, unsigned thread);
// Between these the threads run freely. The first is called on the pack thread, and the second returns to it.
void fork_threads(tensix *t);
void join_threads(tensix *t);
void issue(tensix *t, uint32_t instruction);
#define ISSUE(t, name, ...) issue(t, PEN_INSN(name, __VA_ARGS__))
// For a MOP or REPLAY, which expands to at most `count` instructions.
void issue_expanding(tensix *t, uint32_t instruction, unsigned count);
// Takes the thread's turn and writes out the configuration, as `issue` would.
core *prepare(tensix *t);
// Also has the core wait until the thread has finished, so that it can touch the coprocessor's registers.
core *drain(tensix *t);
void note_instruction(tensix *t, const core *c, const char *prefix, uint32_t instruction);
void await_units(tensix *t);

// tensix_config.c

void set_config(tensix *t, pen_config_field field, uint32_t value);
void set_thread_config(tensix *t, pen_config_field field, uint32_t value);
#define SET(t, name, section, value) set_config(t, PEN_CFG_SECTION(PEN_CFG_##name, section), value)
#define SET_THREAD(t, name, section, value) set_thread_config(t, PEN_CFG_SECTION(PEN_THD_##name, section), value)
void write_changed_config(tensix *t);
void set_gpr(tensix *t, unsigned reg, uint32_t value);
bool is_readable_config(unsigned word);
// Sets both channels of the unit's address counters, by X, Y, Z and W.
void set_address_counters(tensix *t, unsigned unit, const uint32_t in[PEN_AXES], const uint32_t out[PEN_AXES]);

// tensix_expand.c

typedef uint32_t (*instruction_source)(tensix *t, const void *context);
// Runs at most `budget` instructions from `draw`, which is 20 or more: plainly, or by REPLAY, MOP or a RISC-V loop.
void issue_mixture(tensix *t, instruction_source draw, const void *context, unsigned budget);
// Runs `count` instructions, of which the last is `last` and the others `body`.
void issue_repeated(tensix *t, uint32_t body, uint32_t last, unsigned count, unsigned expansion);

// tensix_unpack.c

typedef struct {
    pen_data_format in, out;
    bool variant; // e4m3 for fp8, unsigned for int8
} source_format;

typedef enum { ANY_SHAPE, WHOLE_TILE, TILE_OF_ONES } unpack_shape;

bool has_narrow_exponents(source_format format);
source_format pick_source_format(program *p);
// Two that the matrix unit can multiply.
void pick_operand_formats(program *p, source_format formats[2]);
// ttsim refuses 5-bit formats while SrcA or SrcB holds anything wider.
void clear_wide_exponents(tensix *t);
void configure_unpack_format(tensix *t, unsigned unit, source_format format);
// Leaves a bank valid.
void unpack_to_src(tensix *t, unsigned unit, source_format format, unpack_shape shape);
void unpack_to_dest(tensix *t, unpack_shape shape);

// tensix_matrix.c

// `dest_grain` is the least that the instructions need of the Dest counter; `budget` is how many will run.
void pick_row_counters(tensix *t, unsigned dest_grain, unsigned budget);
// Counters at zero, address modifiers that leave them there, and this Dest offset.
void reset_row_counters(tensix *t, unsigned dest_row);
void configure_matrix(tensix *t, const source_format formats[2]);
void fill_dest(tensix *t);
void unpack_episode(tensix *t);
void matrix_episode(tensix *t);

// tensix_sfpu.c

uint32_t draw_sfpu_access(tensix *t, uint32_t opcode);
void run_sfpu_on_tile(tensix *t);
void sfpu_episode(tensix *t);

// tensix_pack.c

// Returns the format in L1.
pen_data_format configure_packer(tensix *t);
void pack_tile(tensix *t, pen_data_format format, unsigned dest_row);
void pack_episode(tensix *t);
void observe_dest(tensix *t, bool dest32);

// tensix_pipeline.c

void pipeline_episode(tensix *t);
void waiting_episode(tensix *t);

// tensix_control.c

void scalar_episode(tensix *t);
void config_episode(tensix *t);
void sync_episode(tensix *t);
void debug_episode(tensix *t);

#endif
