#include "emulator/riscv/translate.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "emulator/bus/observer.h"
#include "emulator/riscv/code.h"
#include "emulator/riscv/integer.h"
#include "emulator/riscv/x86.h"

// Host registers that translated code keeps. GUEST points to the middle of the guest's, for short offsets.
enum { GUEST = X86_BX, LOCAL = X86_BP, SHOWN = X86_R12, L1 = X86_R13, MAP = X86_R14, ARENA = X86_R15 };
enum { MIDDLE_REGISTER = 16 };

// The text has a hot part and a cold one. Most pages take a sixth of the most that one can.
enum { PART_BYTES = 32 << 20, MAX_INSTRUCTION_BYTES = 208 };
enum { MAX_PAGE_BYTES = (PEN_CODE_PAGE_WORDS + 1) * MAX_INSTRUCTION_BYTES };

// One page's translation under way.
typedef struct {
    uint8_t *hot, *cold;
    const uint8_t *exit;
    pen_code_page *page;
    const pen_core_port *port;
    bool observed;
    uint8_t *near_jumps[PEN_CODE_PAGE_WORDS + 1]; // the end of each instruction's jump within the page, or NULL
} job;

static x86_operand guest(unsigned reg) {
    return x86_at(GUEST, 4 * ((int)reg - MIDDLE_REGISTER));
}

#define CORE_FIELD(name) \
    x86_at(GUEST, (int64_t)offsetof(pen_core, name) - (int64_t)offsetof(pen_core, x[MIDDLE_REGISTER]))

_Static_assert(offsetof(pen_core, state) == 0, "its address is the core's");

static void call(uint8_t **at, uintptr_t function) {
    x86_constant(at, X86_AX, function);
    x86_emit(at, X86_INDIRECT, X86_CALL, x86_register(X86_AX));
}

static void emit_stop(const job *j, uint8_t **at, pen_stop reason, uint32_t pc) {
    x86_store_constant(at, CORE_FIELD(pc), pc);
    x86_constant(at, X86_AX, reason);
    x86_jump(at, X86_ALWAYS, j->exit);
}

// Somewhere to jump to in order to stop.
static const uint8_t *cold_stop(job *j, pen_stop reason, uint32_t pc) {
    const uint8_t *start = j->cold;
    emit_stop(j, &j->cold, reason, pc);
    return start;
}

// Calls a handler, with the address in AX, and leaves the flags equal if it says to go on.
static void call_fast(uint8_t **at, pen_fast_handler *function, const pen_rv_op *op) {
    x86_emit(at, X86_LOAD, X86_DX, x86_register(X86_AX));
    x86_emit(at, X86_WIDE | X86_LEA, X86_DI, CORE_FIELD(state));
    x86_constant(at, X86_SI, (uintptr_t)op);
    call(at, (uintptr_t)function);
    x86_emit(at, X86_TEST, X86_AX, x86_register(X86_AX));
}

// Arithmetic.

typedef enum { BY_CALL, AS_ARITHMETIC, AS_COMPARISON, AS_SHIFT, AS_SHIFTED_ADD, AS_PRODUCT, AS_EXTENSION } method;

#define BOTH(name, immediate, ...) [PEN_RV_##name] = {__VA_ARGS__}, [PEN_RV_##immediate] = {__VA_ARGS__}
static const struct {
    method method;
    unsigned detail;
} templates[PEN_RV_OPCODES] = {
    BOTH(ADD, ADDI, AS_ARITHMETIC, X86_ADD),
    BOTH(XOR, XORI, AS_ARITHMETIC, X86_XOR),
    BOTH(OR, ORI, AS_ARITHMETIC, X86_OR),
    BOTH(AND, ANDI, AS_ARITHMETIC, X86_AND),
    BOTH(SLT, SLTI, AS_COMPARISON, X86_LESS),
    BOTH(SLTU, SLTIU, AS_COMPARISON, X86_BELOW),
    BOTH(SLL, SLLI, AS_SHIFT, X86_SHL),
    BOTH(SRL, SRLI, AS_SHIFT, X86_SHR),
    BOTH(SRA, SRAI, AS_SHIFT, X86_SAR),
    BOTH(ROR, RORI, AS_SHIFT, X86_ROR),
    [PEN_RV_ROL] = {AS_SHIFT, X86_ROL},
    [PEN_RV_SUB] = {AS_ARITHMETIC, X86_SUB},
    [PEN_RV_SH1ADD] = {AS_SHIFTED_ADD, 1},
    [PEN_RV_SH2ADD] = {AS_SHIFTED_ADD, 2},
    [PEN_RV_SH3ADD] = {AS_SHIFTED_ADD, 3},
    [PEN_RV_MUL] = {AS_PRODUCT, X86_MULTIPLY},
    [PEN_RV_ZEXT_H] = {AS_EXTENSION, X86_LOAD_U16},
    [PEN_RV_SEXT_H] = {AS_EXTENSION, X86_LOAD_I16},
    [PEN_RV_SEXT_B] = {AS_EXTENSION, X86_LOAD_I8},
};

#define DEFINITION(name, value) [PEN_RV_##name] = pen_rv_compute_##name,
#define DEFINITIONS(name, immediate, value) DEFINITION(name, value) DEFINITION(immediate, value)
static uint32_t (*const definitions[PEN_RV_OPCODES])(uint32_t, uint32_t) = {
    PEN_RV_ARITHMETIC(DEFINITIONS, DEFINITION, DEFINITION)};

static bool reads_rs2(const pen_rv_op *op) {
    pen_rv_format format = pen_rv_row_of(op->opcode)->format;
    return format == PEN_RV_FORMAT_R || format == PEN_RV_FORMAT_BRANCH;
}

static void load_second_operand(uint8_t **at, unsigned reg, const pen_rv_op *op) {
    if (reads_rs2(op))
        x86_emit(at, X86_LOAD, reg, guest(op->rs2));
    else
        x86_constant(at, reg, op->imm);
}

static void apply_second_operand(uint8_t **at, unsigned operation, const pen_rv_op *op) {
    if (reads_rs2(op))
        x86_arithmetic(at, operation, X86_AX, guest(op->rs2));
    else if (op->imm != 0 || operation != X86_ADD)
        x86_arithmetic_constant(at, operation, x86_register(X86_AX), op->imm);
}

static void translate_arithmetic(uint8_t **at, const pen_rv_op *op) {
    if (op->opcode == PEN_RV_LUI || op->opcode == PEN_RV_AUIPC || (op->rs1 == 0 && !reads_rs2(op))) {
        x86_store_constant(at, guest(op->rd), definitions[op->opcode](0, op->imm));
        return;
    }
    const x86_operand result = x86_register(X86_AX);
    unsigned detail = templates[op->opcode].detail;
    x86_emit(at, X86_LOAD, X86_AX, guest(op->rs1));
    switch (templates[op->opcode].method) {
    case AS_ARITHMETIC: apply_second_operand(at, detail, op); break;
    case AS_COMPARISON:
        apply_second_operand(at, X86_CMP, op);
        x86_emit(at, X86_SET_IF + detail, 0, result);
        x86_emit(at, X86_LOAD_U8, X86_AX, result);
        break;
    case AS_SHIFT:
        if (reads_rs2(op)) {
            load_second_operand(at, X86_CX, op);
            x86_emit(at, X86_SHIFT_BY_CL, detail, result);
        } else {
            x86_shift(at, detail, X86_AX, op->imm);
        }
        break;
    case AS_SHIFTED_ADD:
        x86_shift(at, X86_SHL, X86_AX, detail);
        apply_second_operand(at, X86_ADD, op);
        break;
    case AS_PRODUCT: x86_emit(at, detail, X86_AX, guest(op->rs2)); break;
    case AS_EXTENSION: x86_emit(at, detail, X86_AX, result); break;
    case BY_CALL:
        x86_emit(at, X86_LOAD, X86_DI, result);
        load_second_operand(at, X86_SI, op);
        call(at, (uintptr_t)definitions[op->opcode]);
        break;
    }
    x86_emit(at, X86_STORE, X86_AX, guest(op->rd));
}

// Loads and stores. The address is in AX.

typedef struct {
    unsigned bytes, opcode;
    bool is_store, observed;
    const pen_rv_op *op;
    const uint8_t *step; // stops for pen_core_step
    const uint8_t *exit;
} memory_access;

static void compute_address(uint8_t **at, const pen_rv_op *op) {
    x86_emit(at, X86_LOAD, X86_AX, guest(op->rs1));
    apply_second_operand(at, X86_ADD, op);
}

static void check_alignment(uint8_t **at, unsigned bytes, const uint8_t *otherwise) {
    if (bytes == 1)
        return;
    x86_emit(at, X86_TEST_BYTE_CONSTANT, 0, x86_register(X86_AX));
    x86_bytes(at, bytes - 1, 1);
    x86_jump(at, X86_NOT_EQUAL, otherwise);
}

static uint8_t *check_in_l1(uint8_t **at, const uint8_t *otherwise) {
    x86_arithmetic_constant(at, X86_CMP, x86_register(X86_AX), PEN_L1_BYTES);
    return x86_jump(at, X86_NOT_BELOW, otherwise);
}

// Leaves the page's offset in the arena, or 0, in CX and the flags.
static void look_up_page(uint8_t **at) {
    x86_emit(at, X86_LOAD, X86_CX, x86_register(X86_AX));
    x86_shift(at, X86_SHR, X86_CX, (unsigned)__builtin_ctz(PEN_CODE_PAGE_BYTES));
    x86_emit(at, X86_LOAD, X86_CX, x86_indexed(MAP, X86_CX, 2, 0));
    x86_emit(at, X86_TEST, X86_CX, x86_register(X86_CX));
}

// Makes the access if it is to local RAM, or else to L1. Returns the jump that is taken if it is not.
static uint8_t *access_ram(uint8_t **at, const memory_access *access, bool local) {
    uint8_t *elsewhere;
    if (local) {
        x86_emit(at, X86_LEA, X86_CX, x86_at(X86_AX, -PEN_LOCAL_BASE));
        x86_arithmetic(at, X86_CMP, X86_CX, CORE_FIELD(local_bytes));
        elsewhere = x86_jump(at, X86_NOT_BELOW, access->step);
    } else {
        elsewhere = check_in_l1(at, access->step);
    }
    x86_operand memory = local ? x86_indexed(LOCAL, X86_CX, 0, 0) : x86_indexed(L1, X86_AX, 0, 0);
    if (!access->is_store) {
        x86_emit(at, access->opcode, X86_DX, memory);
        x86_emit(at, X86_STORE, X86_DX, guest(access->op->rd));
    } else {
        if (!local) {
            look_up_page(at);
            x86_jump(at, X86_NOT_EQUAL, access->step);
        }
        x86_emit(at, X86_LOAD, X86_DX, guest(access->op->rs2));
        x86_emit(at, access->opcode, X86_DX, memory);
    }
    if (access->observed && !local) {
        call_fast(at, pen_fast_show, access->op);
        x86_jump(at, X86_NOT_EQUAL, access->exit);
    }
    return elsewhere;
}

static void translate_access(job *j, const pen_rv_op *op, unsigned bytes, unsigned opcode) {
    bool is_store = pen_rv_row_of(op->opcode)->format == PEN_RV_FORMAT_STORE, likely_local = op->rs1 == PEN_RV_SP;
    memory_access access = {bytes, opcode, is_store, j->observed, op, cold_stop(j, PEN_STOP_TO_STEP, op->pc), j->exit};
    compute_address(&j->hot, op);
    check_alignment(&j->hot, bytes, access.step);
    x86_aim(access_ram(&j->hot, &access, likely_local), j->cold);
    uint8_t *not_ram = access_ram(&j->cold, &access, !likely_local);
    x86_jump(&j->cold, X86_ALWAYS, j->hot);
    if (bytes == 4) {
        x86_aim(not_ram, j->cold);
        call_fast(&j->cold, j->observed ? pen_fast_observed : is_store ? j->port->fast_store : j->port->fast_load, op);
        x86_jump(&j->cold, X86_EQUAL, j->hot);
        x86_jump(&j->cold, X86_ALWAYS, j->exit);
    }
}

// Jumps. One that may close a loop burns fuel before it is known to be taken.

static void burn_fuel(job *j, const pen_rv_op *op) {
    x86_arithmetic_constant(&j->hot, X86_SUB, CORE_FIELD(fuel), 1);
    x86_jump(&j->hot, X86_NOT_GREATER, cold_stop(j, PEN_STOP_TO_SLEEP, op->pc));
}

static void jump_through_map(uint8_t **at, uint32_t target, const uint8_t *unmapped) {
    x86_emit(at, X86_LOAD, X86_CX, x86_at(MAP, 4 * (int64_t)(target / PEN_CODE_PAGE_BYTES)));
    x86_emit(at, X86_TEST, X86_CX, x86_register(X86_CX));
    x86_jump(at, X86_EQUAL, unmapped);
    size_t entry = offsetof(pen_code_page, entries) + sizeof(uint8_t *) * (target % PEN_CODE_PAGE_BYTES / 4);
    x86_emit(at, X86_INDIRECT, X86_JUMP, x86_indexed(ARENA, X86_CX, 0, (int64_t)entry));
}

static bool is_valid_target(uint32_t target) {
    return target % 4 == 0 && target < PEN_L1_BYTES;
}

static void jump_if(job *j, const pen_rv_op *op, x86_condition condition) {
    uint32_t target = op->imm;
    if (!is_valid_target(target)) {
        x86_jump(&j->hot, condition, cold_stop(j, PEN_STOP_TO_STEP, op->pc));
    } else if (op->fuel == PEN_RV_POLL_FUEL) {
        x86_jump(&j->hot, condition, cold_stop(j, PEN_STOP_TO_SLEEP, target));
    } else if (target / PEN_CODE_PAGE_BYTES == op->pc / PEN_CODE_PAGE_BYTES) {
        j->near_jumps[op - j->page->ops] = x86_jump(&j->hot, condition, j->hot);
    } else {
        const uint8_t *unmapped = cold_stop(j, PEN_STOP_TO_FETCH, target);
        if (condition != X86_ALWAYS)
            x86_jump(&j->hot, condition, j->cold);
        jump_through_map(condition == X86_ALWAYS ? &j->hot : &j->cold, target, unmapped);
    }
}

static void translate_branch(job *j, const pen_rv_op *op, x86_condition condition) {
    if (op->imm <= op->pc)
        burn_fuel(j, op);
    x86_emit(&j->hot, X86_LOAD, X86_AX, guest(op->rs1));
    apply_second_operand(&j->hot, X86_CMP, op);
    jump_if(j, op, condition);
}

static void save_return_address(job *j, const pen_rv_op *op) {
    if (op->rd != PEN_RV_SINK)
        x86_store_constant(&j->hot, guest(op->rd), op->pc + 4);
}

static void translate_jal(job *j, const pen_rv_op *op) {
    burn_fuel(j, op);
    if (is_valid_target(op->imm))
        save_return_address(j, op);
    jump_if(j, op, X86_ALWAYS);
}

static void translate_jalr(job *j, const pen_rv_op *op) {
    burn_fuel(j, op);
    const uint8_t *step = cold_stop(j, PEN_STOP_TO_STEP, op->pc);
    compute_address(&j->hot, op);
    check_alignment(&j->hot, 4, step);
    check_in_l1(&j->hot, step);
    look_up_page(&j->hot);
    x86_jump(&j->hot, X86_EQUAL, step);
    save_return_address(j, op);
    _Static_assert(PEN_CODE_PAGE_BYTES == UINT8_MAX + 1, "an address's low byte is its offset in its page");
    x86_emit(&j->hot, X86_LOAD_U8, X86_AX, x86_register(X86_AX));
    x86_emit(&j->hot, X86_LEA, X86_CX, x86_indexed(X86_CX, X86_AX, 1, 0));
    x86_emit(&j->hot, X86_INDIRECT, X86_JUMP, x86_indexed(ARENA, X86_CX, 0, offsetof(pen_code_page, entries)));
}

// The core gives way here if it is out of fuel, so that code with no jumps cannot run on and on.
static void translate_page_end(job *j, const pen_rv_op *op) {
    const uint8_t *fetch = cold_stop(j, PEN_STOP_TO_FETCH, op->imm);
    x86_arithmetic_constant(&j->hot, X86_SUB, CORE_FIELD(fuel), 1);
    x86_jump(&j->hot, is_valid_target(op->imm) ? X86_NOT_GREATER : X86_ALWAYS, fetch);
    jump_through_map(&j->hot, op->imm, fetch);
}

static void translate_fence(job *j, const pen_rv_op *op) {
    x86_arithmetic_constant(&j->hot, X86_SUB, CORE_FIELD(fuel), PEN_FUEL_POLL);
    if (j->observed) {
        x86_constant(&j->hot, X86_AX, PEN_NO_ADDRESS);
        call_fast(&j->hot, pen_fast_show, op);
        x86_jump(&j->hot, X86_NOT_EQUAL, j->exit);
    }
}

// One call makes a row of pushes. The later ones' own translations are cold, as only jumps and restarts enter there.
static void translate_push(job *j, const pen_rv_op *op) {
    if (j->observed) {
        x86_constant(&j->hot, X86_AX, PEN_INSTRN_BUF_BASE);
        call_fast(&j->hot, pen_fast_observed, op);
        x86_jump(&j->hot, X86_NOT_EQUAL, j->exit);
        return;
    }
    unsigned count = 1;
    while (op[count].opcode == PEN_RV_TENSIX)
        count++;
    bool is_later = op != j->page->ops && op[-1].opcode == PEN_RV_TENSIX;
    uint8_t **at = is_later ? &j->cold : &j->hot;
    j->page->entries[op - j->page->ops] = *at;
    if (count > 1)
        x86_constant(at, X86_AX, count);
    call_fast(at, count > 1 ? j->port->fast_pushes : j->port->fast_push, op);
    x86_jump(at, X86_NOT_EQUAL, j->exit);
    if (is_later)
        x86_jump(at, X86_ALWAYS, j->hot);
}

static void step_unless_shown(job *j, const pen_rv_op *op) {
    x86_operand shown = x86_at(SHOWN, (int64_t)sizeof(uint32_t) * pen_shown_index(op->pc));
    x86_arithmetic_constant(&j->hot, X86_CMP, shown, pen_shown_mark(op));
    x86_jump(&j->hot, X86_NOT_EQUAL, cold_stop(j, PEN_STOP_TO_STEP, op->pc));
}

static void translate_op(job *j, const pen_rv_op *op) {
    if (j->observed && op->opcode != PEN_RV_PAGE_END)
        step_unless_shown(j, op);
    switch (op->opcode) {
    case PEN_RV_LW: translate_access(j, op, 4, X86_LOAD); break;
    case PEN_RV_LH: translate_access(j, op, 2, X86_LOAD_I16); break;
    case PEN_RV_LHU: translate_access(j, op, 2, X86_LOAD_U16); break;
    case PEN_RV_LB: translate_access(j, op, 1, X86_LOAD_I8); break;
    case PEN_RV_LBU: translate_access(j, op, 1, X86_LOAD_U8); break;
    case PEN_RV_SW: translate_access(j, op, 4, X86_STORE); break;
    case PEN_RV_SH: translate_access(j, op, 2, X86_STORE_16); break;
    case PEN_RV_SB: translate_access(j, op, 1, X86_STORE_8); break;
    case PEN_RV_BEQ: translate_branch(j, op, X86_EQUAL); break;
    case PEN_RV_BNE: translate_branch(j, op, X86_NOT_EQUAL); break;
    case PEN_RV_BLT: translate_branch(j, op, X86_LESS); break;
    case PEN_RV_BGE: translate_branch(j, op, X86_NOT_LESS); break;
    case PEN_RV_BLTU: translate_branch(j, op, X86_BELOW); break;
    case PEN_RV_BGEU: translate_branch(j, op, X86_NOT_BELOW); break;
    case PEN_RV_JAL: translate_jal(j, op); break;
    case PEN_RV_JALR: translate_jalr(j, op); break;
    case PEN_RV_PAGE_END: translate_page_end(j, op); break;
    case PEN_RV_FENCE: translate_fence(j, op); break;
    case PEN_RV_TENSIX: translate_push(j, op); break;
    default:
        if (definitions[op->opcode])
            translate_arithmetic(&j->hot, op);
        else
            emit_stop(j, &j->hot, PEN_STOP_TO_STEP, op->pc);
    }
}

bool pen_translator_is_full(const pen_translator *translator) {
    const uint8_t *text = translator->text;
    return text && PEN_MAX(translator->hot - text, translator->cold - text - PART_BYTES) > PART_BYTES - MAX_PAGE_BYTES;
}

void pen_translate(pen_translator *translator, pen_code_page *page) {
    job j = {.hot = translator->hot,
             .cold = translator->cold,
             .exit = translator->exit,
             .page = page,
             .port = translator->port,
             .observed = translator->observed};
    for (unsigned i = 0; i < PEN_COUNT(page->ops); i++) {
        page->entries[i] = j.hot;
        translate_op(&j, &page->ops[i]);
    }
    for (unsigned i = 0; i < PEN_COUNT(page->ops); i++)
        if (j.near_jumps[i])
            x86_aim(j.near_jumps[i], page->entries[page->ops[i].imm % PEN_CODE_PAGE_BYTES / 4]);
    translator->hot = j.hot;
    translator->cold = j.cold;
}

// The way in and out.

static void load_pointer(uint8_t **at, unsigned reg, unsigned base, size_t offset) {
    x86_emit(at, X86_WIDE | X86_LOAD, reg, x86_at(base, (int64_t)offset));
}

void pen_translator_clear(pen_translator *translator) {
    static const unsigned saved[] = {GUEST, LOCAL, SHOWN, L1, MAP, ARENA, X86_CX}; // the last aligns the stack
    uint8_t *at = translator->text;
    translator->enter = (pen_stop(*)(pen_core *, const uint8_t *))at;
    for (size_t i = 0; i < PEN_COUNT(saved); i++)
        x86_emit_short(&at, X86_PUSH, saved[i]);
    x86_emit(&at, X86_WIDE | X86_LEA, GUEST, x86_at(X86_DI, offsetof(pen_core, x[MIDDLE_REGISTER])));
    load_pointer(&at, LOCAL, X86_DI, offsetof(pen_core, local));
    load_pointer(&at, SHOWN, X86_DI, offsetof(pen_core, shown));
    load_pointer(&at, L1, X86_DI, offsetof(pen_core, l1));
    load_pointer(&at, MAP, X86_DI, offsetof(pen_core, code));
    x86_emit(&at, X86_WIDE | X86_LEA, MAP, x86_at(MAP, offsetof(pen_code_map, ops)));
    load_pointer(&at, ARENA, X86_DI, offsetof(pen_core, code_cache));
    load_pointer(&at, ARENA, ARENA, offsetof(pen_code_cache, arena));
    x86_emit(&at, X86_INDIRECT, X86_JUMP, x86_register(X86_SI));

    translator->exit = at;
    for (size_t i = PEN_COUNT(saved); i-- > 0;)
        x86_emit_short(&at, X86_POP, saved[i]);
    x86_bytes(&at, X86_RETURN, 1);
    translator->hot = at;
    translator->cold = translator->text + PART_BYTES;
}

void pen_translator_open(pen_translator *translator, const pen_core_port *port) {
    *translator = (pen_translator){.port = port};
// The thread sanitizer cannot see the loads of translated code, by which a tile acquires what another has sent it.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
    const char *setting = getenv("PENROSE_TRANSLATE");
    if (setting && strcmp(setting, "0") == 0)
        return;
    void *text = mmap(NULL, (size_t)2 * PART_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (text == MAP_FAILED)
        return;
    translator->text = text;
    pen_translator_clear(translator);
#endif
}

void pen_translator_close(pen_translator *translator) {
    if (translator->text)
        munmap(translator->text, (size_t)2 * PART_BYTES);
}
