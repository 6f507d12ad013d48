#include "emulator/riscv/decode.h"

#include <string.h>

#include "emulator/bus/access.h"
#include "hw/tile.h"

enum { MAX_LOOP_SEARCH = 48 }; // instructions, over all paths

static const char *operands_of(pen_rv_opcode opcode) {
    return pen_rv_layout_of(pen_rv_row_of(opcode)->format)->operands;
}

pen_rv_op pen_rv_decode(uint32_t word, uint32_t pc) {
    pen_rv_opcode opcode = pen_rv_identify(word);
    pen_rv_op op = {.opcode = opcode, .pc = pc, .fuel = 1};
    if (opcode >= PEN_RV_TENSIX) {
        op.imm = opcode == PEN_RV_TENSIX ? pen_rv_tensix_instruction(word) : word;
        return op;
    }
    pen_rv_format format = pen_rv_row_of(opcode)->format;
    op.rd = PEN_RV_RD(word) == 0 && operands_of(opcode)[0] == 'd' ? PEN_RV_SINK : PEN_RV_RD(word);
    op.rs1 = PEN_RV_RS1(word);
    op.rs2 = PEN_RV_RS2(word);
    op.imm = pen_rv_immediate(format, word);
    if (opcode == PEN_RV_AUIPC || format == PEN_RV_FORMAT_JUMP || format == PEN_RV_FORMAT_BRANCH)
        op.imm += pc;
    return op;
}

typedef struct {
    const uint8_t *l1;
    uint32_t closing_pc;
    unsigned steps_left;
} loop_search;

// Masks of registers.
typedef struct {
    uint64_t read_first, written;
} register_use;

static bool is_branch(const pen_rv_op *op) {
    return op->opcode < PEN_RV_TENSIX && pen_rv_row_of(op->opcode)->format == PEN_RV_FORMAT_BRANCH;
}

static bool is_plain_jump(const pen_rv_op *op) {
    return op->opcode == PEN_RV_JAL && op->rd == PEN_RV_SINK;
}

// A spin lock's amoswap is let through: it stores what is there already.
static bool may_be_in_polling_loop(const pen_rv_op *op) {
    if (op->opcode >= PEN_RV_CSRRW || op->opcode == PEN_RV_JALR)
        return false;
    if (op->opcode == PEN_RV_JAL)
        return is_plain_jump(op);
    return pen_rv_row_of(op->opcode)->format != PEN_RV_FORMAT_STORE;
}

static register_use add_use(register_use use, const pen_rv_op *op) {
    const char *operands = operands_of(op->opcode);
    uint64_t read = (strchr(operands, 's') ? 1ULL << op->rs1 : 0) | (strchr(operands, 't') ? 1ULL << op->rs2 : 0);
    use.read_first |= read & ~use.written;
    use.written |= operands[0] == 'd' ? 1ULL << op->rd : 0;
    return use;
}

static bool leads_back(loop_search *search, uint32_t pc, register_use use) {
    while (search->steps_left > 0 && pc < PEN_L1_BYTES && pc % 4 == 0) {
        search->steps_left--;
        pen_rv_op op = pen_rv_decode(pen_shared_load((const pen_word *)(search->l1 + pc)), pc);
        if (!may_be_in_polling_loop(&op))
            return false;
        use = add_use(use, &op);
        if (use.read_first & use.written)
            return false;
        if (pc == search->closing_pc)
            return true;
        if (is_branch(&op) && leads_back(search, pc + 4, use))
            return true;
        pc = is_branch(&op) || is_plain_jump(&op) ? op.imm : pc + 4;
    }
    return false;
}

bool pen_rv_closes_polling_loop(const pen_rv_op *op, const uint8_t *l1) {
    if (!(is_branch(op) || is_plain_jump(op)) || op->imm > op->pc)
        return false;
    loop_search search = {.l1 = l1, .closing_pc = op->pc, .steps_left = MAX_LOOP_SEARCH};
    return leads_back(&search, op->imm, (register_use){0});
}
