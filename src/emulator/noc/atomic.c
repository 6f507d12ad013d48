#include "emulator/noc/atomic.h"

#include "emulator/riscv/integer.h"
#include "hw/noc.h"

enum { WORDS = PEN_ATOMIC_BYTES / 4, ALL_WORDS = (1 << WORDS) - 1 };
enum { AMO_SWAP = 3, AMO_ARITHMETIC = 8 };
enum { ADD_U32 = 1 << 4 | 1 << 12 | 1 << 13, ADD_U8_SATURATING = 7, ADD_U8_WRAPPING = 15 };

static uint32_t field(uint32_t code, unsigned low, unsigned width) {
    return code >> low & ((1U << width) - 1);
}

static uint32_t operation(uint32_t code) {
    return field(code, PEN_NOC_ATOMIC_SHIFT, 4);
}

// The mask of the words that an operation may change; 0 if it is not one that is emulated. The page does not say how
// floating-point additions round, so they are not.
static unsigned words_of(uint32_t code) {
    unsigned chosen = 1U << field(code, 0, 2);
    switch (operation(code)) {
    case PEN_NOC_ATOMIC_INCREMENT:
    case PEN_NOC_ATOMIC_COMPARE_SWAP: return chosen;
    case PEN_NOC_ATOMIC_SWAP_MASKED: return ALL_WORDS;
    case PEN_NOC_ATOMIC_SWAP_6: return field(code, 2, 1) ? chosen : 0;
    case PEN_NOC_ATOMIC_SWAP_7: return 1U << field(code, 2, 2);
    case PEN_NOC_ATOMIC_AMO: return field(code, 8, 4) == AMO_SWAP || field(code, 8, 4) >= AMO_ARITHMETIC ? chosen : 0;
    case PEN_NOC_ATOMIC_PARALLEL_ADD:
        return (ADD_U32 | 1 << ADD_U8_SATURATING | 1 << ADD_U8_WRAPPING) >> field(code, 0, 4) & 1 ? ALL_WORDS : 0;
    default: return 0;
    }
}

static uint32_t merge(uint32_t old, uint32_t next, uint32_t mask) {
    return (next & mask) | (old & ~mask);
}

static uint32_t add_in_parallel(uint32_t format, uint32_t old, uint32_t data) {
    if (ADD_U32 >> format & 1)
        return old + data;
    uint32_t sums = 0;
    for (unsigned low = 0; low < 32; low += 8) {
        uint32_t sum = field(old, low, 8) + field(data, low, 8);
        sums |= (format == ADD_U8_SATURATING ? PEN_MIN(sum, UINT8_MAX) : (uint8_t)sum) << low;
    }
    return sums;
}

static uint32_t next_word(uint32_t code, unsigned word, uint32_t old, uint32_t data) {
    switch (operation(code)) {
    case PEN_NOC_ATOMIC_INCREMENT: return merge(old, old + data, (2U << field(code, 2, 5)) - 1);
    case PEN_NOC_ATOMIC_COMPARE_SWAP: return old == field(code, 2, 4) ? field(code, 6, 4) : old;
    case PEN_NOC_ATOMIC_SWAP_MASKED:
        return merge(old, data, field(code, 2 + 2 * word, 1) * 0xFFFFU | field(code, 3 + 2 * word, 1) * 0xFFFF0000U);
    case PEN_NOC_ATOMIC_PARALLEL_ADD: return add_in_parallel(field(code, 0, 4), old, data);
    case PEN_NOC_ATOMIC_AMO:
        // hw/riscv.h lists the AMOs in this order.
        return field(code, 8, 4) == AMO_SWAP ? data : pen_rv_amo(PEN_RV_AMOADD_W + field(code, 8, 3), old, data);
    default: return data;
    }
}

pen_access pen_noc_atomic(const pen_agent *who, uint8_t *l1, uint32_t address, uint32_t code, uint32_t data,
                          uint32_t *old) {
    unsigned words = words_of(code), addressed = address / 4 % WORDS;
    if (!words)
        return pen_fault(who, PEN_UNSUPPORTED, "NoC atomic operation 0x%x", code);
    pen_word *unit = (pen_word *)(l1 + address - address % PEN_ATOMIC_BYTES);
    *old = pen_shared_load(&unit[addressed]);
    for (; words; words &= words - 1) {
        unsigned word = (unsigned)__builtin_ctz(words);
        uint32_t seen = pen_shared_load(&unit[word]);
        while (!pen_shared_replace(&unit[word], &seen, next_word(code, word, seen, data)))
            ;
        if (word == addressed)
            *old = seen;
    }
    return PEN_ACCESS_DONE;
}
