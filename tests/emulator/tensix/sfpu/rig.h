// A Tensix coprocessor by itself, with an L1, for the tests of the SFPU and the packer.
#ifndef PEN_TESTS_SFPU_RIG_H
#define PEN_TESTS_SFPU_RIG_H

#include <stdio.h>
#include <stdlib.h>

#include "emulator/common/fma.h"
#include "emulator/tensix/state.h"
#include "hw/tile.h"
#include "tests/support/test.h"

typedef struct {
    pen_tensix *tensix;
    pen_tensix_thread *thread;
    pen_sfpu *sfpu;
    uint8_t *l1;
    char fault[512]; // "kind: message"
} rig;

#define EACH_LEVEL(level) for (pen_simd_level level = PEN_SIMD_BASE; level <= pen_simd_best(); level++)
#define EACH_LANE(lane) for (unsigned lane = 0; lane < PEN_SFPU_LANES; lane++)

// RUN(r, SFPMAD, .va = 1, ...) must succeed, and REFUSE(r, "undefined", "words", ...) must fault so.
#define RUN(r, ...) rig_run(r, PEN_INSN(__VA_ARGS__))
#define REFUSE(r, kind, words, ...) rig_refuse(r, kind, words, PEN_INSN(__VA_ARGS__))
#define SFPNOP_WORD ((uint32_t)PEN_OP_SFPNOP << PEN_OPCODE_SHIFT)

static inline void rig_written(void *tile, uint32_t address, uint32_t bytes) {
    (void)tile;
    assert_true(address <= PEN_L1_BYTES && bytes <= PEN_L1_BYTES - address);
}

static inline rig *rig_new(pen_simd_level level) {
    rig *r = calloc(1, sizeof *r);
    assert_non_null(r);
    r->l1 = calloc(1, PEN_L1_BYTES);
    r->tensix = pen_tensix_init(memset(aligned_alloc(64, pen_tensix_bytes()), 0, pen_tensix_bytes()),
                                (pen_tensix_port){.tile = r, .l1 = r->l1, .l1_written = rig_written});
    assert_true(r->l1 && r->tensix);
    r->thread = &r->tensix->threads[1];
    r->sfpu = &r->tensix->sfpu;
    pen_sfpu_install(r->tensix, level);
    pen_packer_install(r->tensix, level);
    return r;
}

static inline void rig_free(rig *r) {
    free(r->tensix);
    free(r->l1);
    free(r);
}

// Calls the handler itself, so that a test can go on after a fault.
static inline bool rig_try(rig *r, uint32_t instruction) {
    if (r->tensix->handlers[pen_opcode(instruction)](r->tensix, r->thread, instruction) == PEN_TENSIX_DONE)
        return true;
    snprintf(r->fault, sizeof r->fault, "%s: %s", r->tensix->fault_kind, r->tensix->fault);
    return false;
}

static inline void rig_run(rig *r, uint32_t instruction) {
    if (!rig_try(r, instruction))
        fail_msg("0x%08x: %s", instruction, r->fault);
}

static inline void rig_refuse(rig *r, const char *kind, const char *words, uint32_t instruction) {
    if (rig_try(r, instruction))
        fail_msg("0x%08x ran; expected %s with \"%s\"", instruction, kind, words);
    if (strncmp(r->fault, kind, strlen(kind)) != 0 || !strstr(r->fault, words))
        fail_msg("0x%08x gave \"%s\"; expected %s with \"%s\"", instruction, r->fault, kind, words);
}

static inline void rig_configure(rig *r, pen_config_field field, uint32_t value) {
    uint32_t *word = &r->tensix->config[0][PEN_CFG_WORD(field)];
    *word = (*word & ~PEN_CFG_MASK(field)) | PEN_CFG_PLACE(field, value);
    r->tensix->config_version++;
}

// An fp32 that favours zeros, denormals, Inf, NaN, the ends of fp16's range, ties and mantissas of all ones.
static inline uint32_t awkward_f32(uint64_t *seed) {
    static const uint32_t set[] = {0x7ffff8, 0x7fffff, 0, 0, 0x8000, 0, 0, 0};
    static const uint32_t cleared[] = {0, 0, 0x7ffffc, 0x7fffff, 0x7fff, 0xffff, 0, 0};
    static const uint8_t exponents[] = {0, 252, 124, 128, 62, 110, 141, 25};
    uint64_t random = test_random(seed);
    unsigned shape = random >> 32 & 7, exponent = random >> 40 & UINT8_MAX;
    if (random >> 48 & 7)
        exponent = exponents[random >> 52 & 7] + exponent % 4;
    return (((uint32_t)random | set[shape]) & ~cleared[shape] & ~PEN_F32_EXPONENT) | exponent << PEN_F32_MANTISSA_BITS;
}

#endif
