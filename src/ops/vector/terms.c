#include "ops/vector/terms.h"

#include <string.h>

#include "ops/expression/functions.h"

enum { MOST_LEAVES = 32, MOST_CALLS_RECALLED = 256 };

static const pen_condition always = {0, false}, never = {0, true};

static pen_term_ref add_node(pen_terms *t, pen_term_node node) {
    t->code.out_of_memory |= !PEN_ARRAY_GROW(&t->nodes);
    if (t->code.out_of_memory)
        return pen_known(0);
    t->nodes.items[t->nodes.count] = node;
    return (pen_term_ref){t->nodes.count++};
}

bool pen_terms_init(pen_terms *t) {
    *t = (pen_terms){0};
    if (!pen_sfpu_code_init(&t->code))
        return false;
    for (uint32_t i = 0; i <= PEN_PARAMETERS; i++)
        add_node(t, (pen_term_node){.lanes = i ? pen_sfpu_argument(&t->code, (pen_argument_place){i}) : 0});
    return !t->code.out_of_memory;
}

void pen_terms_destroy(pen_terms *t) {
    pen_sfpu_code_destroy(&t->code);
    free(t->nodes.items);
    free(t->calls.items);
}

const pen_term_node *pen_choice_of(const pen_terms *t, pen_term_ref x) {
    return t->nodes.items[x.node].mask ? &t->nodes.items[x.node] : NULL;
}

pen_term_ref pen_term_of(pen_terms *t, value lanes) {
    for (size_t age = 1; age <= PEN_MIN(t->nodes.count - PEN_PARAMETERS - 1, MOST_CALLS_RECALLED); age++)
        if (lanes && t->nodes.items[t->nodes.count - age].lanes == lanes)
            return (pen_term_ref){t->nodes.count - age};
    return is_constant(&t->code, lanes) ? pen_known(bits_of(&t->code, lanes)) : add_node(t, (pen_term_node){lanes});
}

static uint32_t leaves_of(const pen_terms *t, pen_term_ref x) {
    return x.node <= PEN_PARAMETERS ? 1 : t->nodes.items[x.node].leaves;
}

pen_term_ref pen_choose(pen_terms *t, pen_condition condition, pen_term_ref then, pen_term_ref otherwise) {
    if (condition.is_negated)
        return pen_choose(t, pen_negated(condition), otherwise, then);
    const pen_term_node *inner;
    if ((inner = pen_choice_of(t, then)) && inner->mask == condition.mask)
        then = inner->then;
    if ((inner = pen_choice_of(t, otherwise)) && inner->mask == condition.mask)
        otherwise = inner->otherwise;
    if (!condition.mask || pen_terms_equal(then, otherwise))
        return then;
    uint32_t left = leaves_of(t, then), right = leaves_of(t, otherwise);
    uint32_t leaves = left && right && left + right <= MOST_LEAVES ? left + right : 0;
    return add_node(t, (pen_term_node){0, condition.mask, then, otherwise, leaves});
}

// Conditions.

pen_condition pen_both(pen_terms *t, pen_condition a, pen_condition b) {
    pen_sfpu_code *c = &t->code;
    if (!a.mask || !b.mask)
        return a.mask ? (b.is_negated ? never : a) : a.is_negated ? never : b;
    if (a.mask == b.mask)
        return a.is_negated == b.is_negated ? a : never;
    if (a.is_negated && b.is_negated)
        return (pen_condition){bit_or(c, a.mask, b.mask), true};
    return (pen_condition){
        bit_and(c, a.is_negated ? bit_not(c, a.mask) : a.mask, b.is_negated ? bit_not(c, b.mask) : b.mask)};
}

pen_condition pen_either(pen_terms *t, pen_condition a, pen_condition b) {
    return pen_negated(pen_both(t, pen_negated(a), pen_negated(b)));
}

pen_condition pen_is_nonzero(pen_terms *t, pen_term_ref x) {
    if (!x.node)
        return x.bits ? always : never;
    pen_term_node node = t->nodes.items[x.node];
    if (!node.mask || (!node.leaves && node.then.node && node.otherwise.node))
        return (pen_condition){has_bits(&t->code, pen_lanes_of(t, x))};
    pen_condition mask = {node.mask}, then = pen_is_nonzero(t, node.then),
                  otherwise = pen_is_nonzero(t, node.otherwise);
    if (!then.mask && !then.is_negated)
        return pen_either(t, mask, otherwise);
    if (!otherwise.mask && !otherwise.is_negated)
        return pen_either(t, pen_negated(mask), then);
    return pen_either(t, pen_both(t, mask, then), pen_both(t, pen_negated(mask), otherwise));
}

// Lanes.

static value lanes_of_choice(pen_terms *t, pen_term_node choice) {
    pen_sfpu_code *c = &t->code;
    value then = pen_lanes_of(t, choice.then), otherwise = pen_lanes_of(t, choice.otherwise);
    if (pen_terms_equal(choice.otherwise, pen_known(0)))
        return bit_and(c, choice.mask, then);
    return if_any_bit(c, choice.mask, then, otherwise);
}

value pen_lanes_of(pen_terms *t, pen_term_ref x) {
    pen_sfpu_code *c = &t->code;
    if (!x.node)
        return bits(c, x.bits);
    if (!t->nodes.items[x.node].lanes) {
        value lanes = lanes_of_choice(t, t->nodes.items[x.node]);
        t->nodes.items[x.node].lanes = lanes;
    }
    value lanes = t->nodes.items[x.node].lanes;
    return x.bits ? int_add(c, lanes, bits(c, x.bits)) : lanes;
}

// A compiler may copy the same call into several branches, all of which the SFPU runs. So recent calls are recalled.
pen_term_ref pen_term_call(pen_terms *t, pen_function function, pen_format type, const pen_term_ref *operands) {
    pen_built_call call = {function, type};
    for (uint32_t i = 0; i < pen_function_arity(function); i++)
        call.operands[i] = pen_lanes_of(t, operands[i]);
    for (size_t age = 1; !call.result && age <= PEN_MIN(t->calls.count, MOST_CALLS_RECALLED); age++) {
        const pen_built_call *earlier = &t->calls.items[t->calls.count - age];
        if (memcmp(earlier, &call, offsetof(pen_built_call, result)) == 0)
            call.result = earlier->result;
    }
    if (!call.result)
        call.result = pen_routines[function].build(&t->code, type, call.operands);
    if (PEN_ARRAY_GROW(&t->calls))
        t->calls.items[t->calls.count++] = call;
    if (pen_routines[function].types != PEN_COMPARES)
        return pen_term_of(t, call.result);
    if (is_constant(&t->code, call.result))
        return pen_known(!!bits_of(&t->code, call.result));
    return pen_choose(t, (pen_condition){call.result}, pen_known(1), pen_known(0));
}
