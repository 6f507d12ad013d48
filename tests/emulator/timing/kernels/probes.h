// Arguments of the kernels that repeat published measurements. Each core that takes part marks "cycles".
#ifndef PEN_TESTS_PROBES_H
#define PEN_TESTS_PROBES_H

#include "hw/protocol.h"

enum { SPARE_DRAM = 1 << 30 }; // an address in each bank; nothing else is on the device

typedef enum { TO_TILES, TO_RECTANGLE, TO_ONE_BANK, TO_OWN_BANK, TO_EACH_BANK } traffic_pattern;

enum { TRAFFIC_MAX_BYTES = 1 << 16, TRAFFIC_MAX_VISITS = 256, TRAFFIC_LEAST_LOOP = 17, TRAFFIC_MOST_LOOP = 64 };

typedef struct {
    pen_rect targets;
    uint32_t pattern, noc, reads, linked, loopback;
    uint32_t bytes, count;
    uint32_t loop_cycles; // that the software takes for each request
    uint16_t bank_xy[8];
} traffic_args;

typedef enum { STREAM_NOTHING, STREAM_READ, STREAM_WRITE } stream_action;

enum { STREAM_TILES = 140, EACH_BANK = 254, NO_BANK = 255 };

// A core makes `count` requests on each NoC that has an action, in blocks of `block`, with `depth` blocks under way.
typedef struct {
    uint32_t action[2], bytes, count, block, depth;
    uint16_t bank_xy[2][8];
    uint8_t bank_of[STREAM_TILES]; // for each tile, row by row
} stream_args;

// Name, and the body of a counted loop. %1 to %4 are registers that start at 3, %5 points at a word of L1 that holds
// its own address, and %6 and %7 hold 1 and 2^32 - 1.
#define FOUR(text) text text text text
#define CORE_LOOPS(X)                                                                 \
    X(empty, "")                                                                      \
    X(add_dep, FOUR("add %1, %1, %2\n add %1, %1, %2\n"))                             \
    X(sh1add_dep, FOUR("sh1add %1, %1, %2\n sh1add %1, %1, %2\n"))                    \
    X(mul_dep, FOUR("mul %1, %1, %2\n"))                                              \
    X(mul_ind, "mul %1, %6, %6\n mul %2, %6, %6\n mul %3, %6, %6\n mul %4, %6, %6\n") \
    X(divu_dep, "divu %1, %1, %2\n")                                                  \
    X(branch_taken, "beq %1, %2, 3f\n nop\n 3:\n")                                    \
    X(jal, "j 3f\n nop\n 3:\n")                                                       \
    X(fence, "fence\n")                                                               \
    X(load_l1_dep, "lw %5, 0(%5)\n")                                                  \
    X(store_l1, FOUR("sw %5, 0(%5)\n"))                                               \
    X(divu_by_one, "divu %1, %7, %6\n")                                               \
    X(divu_largest, "divu %1, %7, %2\n")                                              \
    X(csr_read, "csrr %1, cycle\n")

#define TENSIX_LOOPS(X) \
    X(matmul)           \
    X(mad_dep)          \
    X(mad_ind) X(swap) X(push_nop) X(pack) X(tile_identity) X(tile_lookup) X(tile_rotated) X(tile_macro) X(macro_drain)

#define LOOP_NAME(name, ...) LOOP_##name,
typedef enum { CORE_LOOPS(LOOP_NAME) TENSIX_LOOPS(LOOP_NAME) LOOP_COUNT } loop_name;

enum { CB_OPERANDS, OPERAND_TILES = 128 };

typedef struct {
    uint32_t loop, turns, passes;
} loop_args;

// The pages of CB_FINISHED hold nothing: they count the strips of the output that can be written.
enum { CB_LEFT, CB_RIGHT, CB_SUMS, CB_FINISHED, PRODUCT_ROWS = 10, PRODUCT_BANKS = 8 };

// In tiles. Each core has `rows` by `columns` of the output, and computes a `strip` of a row at a time. The depth comes
// in two `blocks` or more, of `depth` each. Unless `all_in_dram`, the left operand and the output are in L1.
typedef struct {
    uint32_t rows, columns, strip, depth, blocks, all_in_dram, passes;
} product_args;

#endif
