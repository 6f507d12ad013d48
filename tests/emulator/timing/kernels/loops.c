// Counted loops on one RISC-V core, and runs of instructions for one unit of the coprocessor.
#include "device/lib/kernel.h"
#include "hw/riscv.h"
#include "probes.h"

#define CORE_LOOP(name, body)                                                                   \
    case LOOP_##name:                                                                           \
        __asm__ volatile("1: beqz %0, 2f\n" body "addi %0, %0, -1\n j 1b\n 2:"                  \
                         : "+&r"(turns), "+&r"(a), "+&r"(b), "+&r"(c), "+&r"(d), "+&r"(pointer) \
                         : "r"(1), "r"(UINT32_MAX)                                              \
                         : "memory");                                                           \
        break;

// The data cache is off, as it was for the published chain of loads.
PEN_WRITER void loops_on_brisc(const loop_args *args) {
    uint32_t turns = args->turns, a = 3, b = 3, c = 3, d = 3, pointer = pen_cb_page(CB_OPERANDS).address, before;
    if (args->loop >= LOOP_matmul)
        return;
    PEN_WORD(pointer) = pointer;
    __asm__ volatile("csrrs %0, %1, %2" : "=r"(before) : "i"(PEN_CSR_CFG0), "r"(PEN_CSR_CFG0_NO_DATA_CACHE));
    uint32_t start = PEN_WORD(PEN_WALL_CLOCK_LOW);
    switch (args->loop) { CORE_LOOPS(CORE_LOOP) }
    pen_mark("cycles", PEN_WORD(PEN_WALL_CLOCK_LOW) - start);
    __asm__ volatile("csrw %0, %1" ::"i"(PEN_CSR_CFG0), "r"(before));
}

enum { UNROLL = 16 };

#define UNROLLED(...)                                                        \
    _Pragma("nounroll") for (; turns; turns--) {                             \
        _Pragma("unroll") for (uint32_t i = 0; i < UNROLL; i++) __VA_ARGS__; \
    }

PEN_INLINE void run_on_math(uint32_t loop, uint32_t turns) {
    if (loop == LOOP_mad_dep)
        UNROLLED(PEN_PUSH(SFPMAD, .va = 0, .vb = 5, .vc = 6, .vd = 0))
    else if (loop == LOOP_mad_ind)
        UNROLLED(PEN_PUSH(SFPMAD, .va = 4, .vb = 5, .vc = 6, .vd = i % 4))
    else if (loop == LOOP_swap)
        UNROLLED(PEN_PUSH(SFPSWAP, .vc = 1, .vd = 0))
    else
        UNROLLED(PEN_WORD(PEN_INSTRN_BUF_BASE) = PEN_INSN(NOP))
}

enum { TILE_VECTORS = 32, BODY_SLOT = PEN_REPLAY_SLOTS - 4 };

#define LOAD_VECTOR(to, row) PEN_PUSH(SFPLOAD, .vd = (to), .imm10 = (row), .addr_mod = PEN_ADDR_MOD_NONE)
#define STORE_VECTOR(from, row) PEN_PUSH(SFPSTORE, .vd = (from), .imm10 = (row), .addr_mod = PEN_ADDR_MOD_NONE)

// The vendor's compiler puts a loop's body in the replay buffer. A lookup takes its input from register 3.
PEN_INLINE void replay_vectors(bool looks_up) {
    pen_replay_record(BODY_SLOT, 3 + looks_up);
    LOAD_VECTOR(3, 0);
    if (looks_up)
        PEN_PUSH(SFPLUT, .vd = 3);
    STORE_VECTOR(3, 0);
    PEN_PUSH(INCRWC, .dst = 2);
#pragma unroll
    for (uint32_t i = 0; i < TILE_VECTORS; i++)
        pen_replay(BODY_SLOT, 3 + looks_up);
}

// The next load comes between a lookup and the store of its result.
PEN_INLINE void rotate_vectors(void) {
#pragma unroll
    for (uint32_t i = 0; i < TILE_VECTORS; i++) {
        PEN_PUSH(SFPLUTFP32, .vd = 7);
        LOAD_VECTOR(3, (i + 1) % TILE_VECTORS * 2);
        STORE_VECTOR(7, 2 * i);
    }
}

// Macro 0 stores the vector that it loads, `delay` cycles later.
PEN_INLINE void define_macro(uint32_t delay) {
    enum { STORE = 3, DELAY_SHIFT = 3, STORES_AS_LOADED = 1 << 4 };
    PEN_PUSH(SFPLOADI, .mod0 = PEN_SFPLOADI_LOWER, .imm16 = 0);
    PEN_PUSH(SFPLOADI, .mod0 = PEN_SFPLOADI_UPPER, .imm16 = (STORE | delay << DELAY_SHIFT) << 8);
    PEN_PUSH(SFPCONFIG, .vd = PEN_SFPU_CONFIG_SEQUENCE0);
    PEN_PUSH(SFPCONFIG, .mod1 = PEN_SFPCONFIG_IMM_IS_VALUE, .vd = PEN_SFPU_CONFIG_MACRO_MISC,
             .imm16 = STORES_AS_LOADED);
}

PEN_INLINE void copy_by_macros(void) {
#pragma unroll
    for (uint32_t i = 0; i < TILE_VECTORS; i++)
        PEN_PUSH(SFPLOADMACRO, .vd_lo = i % 4, .imm9 = i, .addr_mod = PEN_ADDR_MOD_NONE);
}

PEN_INLINE void drain_macros(uint32_t turns){UNROLLED({
    PEN_PUSH(SFPLOADMACRO, .addr_mod = PEN_ADDR_MOD_NONE);
    PEN_PUSH(STALLWAIT, .block = PEN_BLOCK_SFPU, .conditions = PEN_WAIT_SFPU);
})}

// The vendor's harness for SFPU kernels copies each tile to Dest first.
PEN_INLINE void run_on_tiles(uint32_t loop, pen_tile tile, uint32_t turns) {
    for (; turns; turns--) {
        pen_load_tile(0, tile);
        if (!PEN_IS_MATH)
            continue;
        pen_sfpu_begin();
        if (loop == LOOP_tile_rotated)
            rotate_vectors();
        else if (loop == LOOP_tile_macro)
            copy_by_macros();
        else if (loop == LOOP_tile_lookup)
            replay_vectors(true);
        else
            replay_vectors(false);
        PEN_PUSH(SETRWC, .mask = PEN_RWC_DEST);
    }
}

// The first tile sets the packer up, and the rest follow with nothing in between.
PEN_INLINE void pack(pen_tile to, uint32_t tiles) {
    pen_pack_tile(to, 0);
    while (PEN_IS_PACK && --tiles) {
#pragma unroll
        for (uint32_t row = 0; row < 4 * PEN_FACE_ROWS; row += PEN_PACK_ROWS)
            PEN_PUSH(PACR, .last = row + PEN_PACK_ROWS == 4 * PEN_FACE_ROWS);
    }
}

// A turn is UNROLL instructions, tile products or packed tiles, or one tile of an SFPU kernel. For a macro, `passes`
// is the cycles from its load to its store.
PEN_COMPUTE void loops_on_tensix(const loop_args *args) {
    enum { WIDTH = 4 };
    if (args->loop < LOOP_matmul)
        return;
    pen_tile tiles = pen_cb_page(CB_OPERANDS);
    pen_compute_init((pen_compute_options){.dest16 = true});
    pen_matmul_init(PEN_TILE_WIDTH, args->passes, false);
    if (PEN_IS_MATH && args->loop >= LOOP_tile_macro)
        define_macro(args->passes - 1);
    pen_tensix_sync();
    uint32_t start = PEN_WORD(PEN_WALL_CLOCK_LOW);
    if (args->loop == LOOP_matmul)
        pen_matmul(0, tiles, &(pen_block){tiles, .depth = args->turns * UNROLL / WIDTH, .width = WIDTH});
    else if (args->loop == LOOP_pack)
        pack(tiles, args->turns * UNROLL);
    else if (args->loop == LOOP_macro_drain)
        drain_macros(PEN_IS_MATH ? args->turns : 0);
    else if (args->loop >= LOOP_tile_identity)
        run_on_tiles(args->loop, tiles, args->turns);
    else if (PEN_IS_MATH)
        run_on_math(args->loop, args->turns);
    pen_tensix_sync();
    if (args->loop == LOOP_pack ? PEN_IS_PACK : PEN_IS_MATH)
        pen_mark("cycles", PEN_WORD(PEN_WALL_CLOCK_LOW) - start);
}
