// Small programs with a mistake that can be switched on, and what the checker must make of them.
#ifndef PEN_TESTS_CHECK_SCENE_H
#define PEN_TESTS_CHECK_SCENE_H

#include "tests/emulator/rig.h"

// The host has written the flags and both buffers, in FIRST and SECOND.
enum { BUFFER_BYTES = 2048, OTHER = DATA + BUFFER_BYTES, LAST_WORD = DATA + BUFFER_BYTES - 4, ONE = FLAG + 64 };
enum { UNWRITTEN = 0x50000, STREAM = PEN_STREAM_REG(3, PEN_STREAM_BUF_START) };

enum {
    ACKED = PEN_NOC_CMD_RESP_MARKED,
    READ = PEN_NOC_CMD_READ | ACKED,
    WRITE = PEN_NOC_CMD_WRITE | ACKED,
    ATOMIC = PEN_NOC_CMD_ATOMIC | ACKED,
};
#define VC(number) (PEN_NOC_CMD_VC_STATIC | PEN_NOC_CMD_STATIC_VC(number))

// `seed` may be NULL.
pen_emu *open_scene(const char *check, const char *seed);

// Waits for the initiator, and then makes the request with a transaction id.
void emit_send(program *p, unsigned id, request r);
void emit_await(program *p, uint32_t address, uint32_t value);
void emit_await_counter(program *p, unsigned noc, unsigned counter, uint32_t value);

// Waits for the stores so far to reach L1.
void emit_publish(program *p);
void emit_push(program *p, uint32_t instruction);

// Copies a word to RESULT.
void emit_use(program *p, uint32_t address);

typedef struct {
    bool mistaken;
    unsigned kind;    // of mistake, where a scene has several
    unsigned noc, id; // for it to use; they vary with the kind
} variant;

// Starts the cores.
typedef void scene(pen_emu *emu, variant v);

// For each kind: without the mistake there is no finding, under several seeds too. With it there is one that starts
// with `start` and also holds `detail`.
void expect_finding(unsigned kinds, scene *play, const char *start, const char *detail);

#endif
