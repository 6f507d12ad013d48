#include "ops/expression/pushes.h"

#include <string.h>

#include "hw/riscv.h"

enum { T0 = 5, T1 = 6, T2 = 7, A0 = 10, T3 = 28, T4 = 29 };

// `last` is the second source register, or an immediate.
static void put(pen_core_words *words, pen_rv_opcode opcode, uint32_t rd, uint32_t rs1, uint32_t last) {
    words->items[words->count++] = pen_rv_row_of(opcode)->bits | rd << 7 | rs1 << 15 | last << 20;
}

// Pushes the SFPLOADI whose immediate is in t0.
static void push_t0(pen_core_words *words, uint32_t reg, uint32_t mode) {
    words->items[words->count++] =
        pen_rv_row_of(PEN_RV_LUI)->bits | T1 << 7 | PEN_INSN(SFPLOADI, .vd = reg, .mod0 = mode);
    put(words, PEN_RV_ADD, T0, T0, T1);
    put(words, PEN_RV_SW, 0, T2, T0);
}

pen_core_words pen_push_number(const pen_sfpu_node *node, uint32_t side, uint32_t reg) {
    pen_core_words words = {0};
    if (node->kind == PEN_SSA_POSITION) {
        put(&words, PEN_RV_ADDI, T0, node->word ? T4 : T3, node->word ? side : 0);
        push_t0(&words, reg, PEN_SFPLOADI_UINT16);
        return words;
    }
    pen_argument_place place;
    memcpy(&place, &node->word, sizeof place);
    pen_rv_opcode load = place.bytes == 4   ? PEN_RV_LW
                         : place.bytes == 2 ? (place.is_signed ? PEN_RV_LH : PEN_RV_LHU)
                                            : (place.is_signed ? PEN_RV_LB : PEN_RV_LBU);
    for (uint32_t is_lower = 0; is_lower < 2; is_lower++) {
        if (place.is_loaded)
            put(&words, load, T0, A0 + place.parameter, place.offset);
        put(&words, is_lower ? PEN_RV_ZEXT_H : PEN_RV_SRLI, T0, place.is_loaded ? T0 : A0 + place.parameter,
            is_lower ? 0 : 16);
        push_t0(&words, reg, is_lower ? PEN_SFPLOADI_LOWER : PEN_SFPLOADI_BF16);
    }
    return words;
}
