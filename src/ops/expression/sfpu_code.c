#include "ops/expression/sfpu_code.h"

enum { USUAL_NODES = 128, USUAL_CONSTANTS = 32 };

bool pen_sfpu_code_init(pen_sfpu_code *c) {
    *c = (pen_sfpu_code){0};
    if (!pen_array_reserve(&c->nodes.items, &c->nodes.capacity, USUAL_NODES, sizeof *c->nodes.items) ||
        !pen_array_reserve(&c->constants.items, &c->constants.capacity, USUAL_CONSTANTS, sizeof *c->constants.items))
        return false;
    c->nodes.items[c->nodes.count++] = (pen_sfpu_node){0};
    return true;
}

void pen_sfpu_code_destroy(pen_sfpu_code *c) {
    free(c->nodes.items);
    free(c->constants.items);
}

value pen_sfpu_node_add(pen_sfpu_code *c, pen_sfpu_node node) {
    c->out_of_memory |= !PEN_ARRAY_GROW(&c->nodes);
    if (c->out_of_memory)
        return 0;
    for (uint32_t i = 0; i < PEN_SSA_INPUTS; i++)
        if (node.inputs[i])
            node.height = PEN_MAX(node.height, node_of(c, node.inputs[i])->height + 1);
    c->nodes.items[c->nodes.count] = node;
    return c->nodes.count++;
}

value pen_sfpu_constant(pen_sfpu_code *c, uint32_t pattern) {
    for (size_t i = 0; i < c->constants.count; i++)
        if (bits_of(c, c->constants.items[i]) == pattern)
            return c->constants.items[i];
    c->out_of_memory |= !PEN_ARRAY_GROW(&c->constants);
    if (c->out_of_memory)
        return 0;
    uint32_t size = pattern & ~SIGN_BIT;
    bool is_settled = !size || pattern == QUIET_NAN || (size >> MANTISSA_WIDTH && size <= EXPONENT_BITS);
    uint8_t facts = (is_settled ? PEN_IS_SETTLED : 0) | ((uint16_t)pattern ? 0 : PEN_IS_BF16);
    return c->constants.items[c->constants.count++] =
               pen_sfpu_node_add(c, (pen_sfpu_node){PEN_SSA_CONSTANT, facts, pattern});
}

value pen_sfpu_argument(pen_sfpu_code *c, pen_argument_place place) {
    pen_sfpu_node node = {PEN_SSA_ARGUMENT};
    memcpy(&node.word, &place, sizeof node.word);
    for (value x = 1; x < c->nodes.count; x++)
        if (node_of(c, x)->kind == node.kind && node_of(c, x)->word == node.word)
            return x;
    return pen_sfpu_node_add(c, node);
}

// Replaces a negation by what it negates, and tells whether it did.
static bool strip_negation(const pen_sfpu_code *c, value *x) {
    const pen_sfpu_node *node = node_of(c, *x);
    if (node->kind != PEN_SSA_PLAIN || node->word != PEN_INSN(SFPMOV, .mod1 = PEN_SFPMOV_NEGATE))
        return false;
    *x = node->inputs[PEN_IN_VC];
    return true;
}

// The same for the constants whose negatives are in registers.
static bool strip_sign(pen_sfpu_code *c, value *x) {
    if (!is_constant(c, *x))
        return strip_negation(c, x);
    float positive = -pen_f32_from_bits(bits_of(c, *x));
    if (bits_of(c, *x) != SIGN_BIT && positive != LOG2_E && positive != LN_2 && positive != ROUNDER)
        return false;
    *x = number(c, positive);
    return true;
}

value pen_sfpu_multiply_add(pen_sfpu_code *c, value a, value b, value addend) {
    uint32_t signs = strip_sign(c, &a) ? PEN_SFPMAD_NEGATE_VB : 0;
    signs ^= strip_sign(c, &b) ? PEN_SFPMAD_NEGATE_VB : 0;
    signs |= strip_sign(c, &addend) ? PEN_SFPMAD_NEGATE_VC : 0;
    return pen_sfpu_node_add(
        c, (pen_sfpu_node){PEN_SSA_PLAIN, PEN_IS_SETTLED, PEN_INSN(SFPMAD, .mod1 = signs), {a, b, addend}});
}

static uint8_t common_facts(const pen_sfpu_code *c, value a, value b) {
    return node_of(c, a)->facts & node_of(c, b)->facts;
}

value pen_sfpu_select(pen_sfpu_code *c, uint32_t test, value va, value vc, value if_true, value if_false) {
    if (if_true == if_false)
        return if_true;
    uint8_t facts = common_facts(c, if_true, if_false);
    return pen_sfpu_node_add(c, (pen_sfpu_node){PEN_SSA_SELECT, facts, test, {va, if_true, vc, if_false}});
}

value pen_sfpu_extreme(pen_sfpu_code *c, pen_ssa_kind kind, value a, value b) {
    if (a == b)
        return a;
    return pen_sfpu_node_add(
        c,
        (pen_sfpu_node){kind, common_facts(c, a, b), PEN_INSN(SFPSWAP, .mod1 = PEN_SFPSWAP_MIN_TO_VD), {0, 0, b, a}});
}

value pen_sfpu_polynomial(pen_sfpu_code *c, value x, const float *coefficients, size_t count) {
    value sum = number(c, coefficients[0]);
    for (size_t i = 1; i < count; i++)
        sum = mad(c, sum, x, number(c, coefficients[i]));
    return sum;
}
