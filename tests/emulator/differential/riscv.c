// Random programs for the RISC-V cores of a tile: nested branches, loops and calls, with meetings between the cores.
#include "riscv.h"

#include "data.h"
#include "families.h"
#include "hw/tensix_config.h"

enum { MAX_DEPTH = 2, PATCH_WORDS = 4, SHARED_STREAMS = 48, CHURN_PERIOD = 500 };

static void emit_block(hart *h, unsigned depth);

// Emits a block that the instruction before it jumps over, and returns the bytes from that instruction to its end.
static uint32_t emit_skipped_block(hart *h, unsigned depth, unsigned *jump) {
    *jump = h->c->count;
    emit(h->p, h->c, 0);
    emit_block(h, depth + 1);
    note_core(h->p, h->c, "}");
    return -offset_to(h->c, *jump);
}

static void patch(hart *h, unsigned at, uint32_t word) {
    if (!h->p->muted)
        h->c->words[at] = word;
}

static void emit_branch(hart *h, unsigned depth) {
    uint32_t condition = PICK(h->p, 0, 1, 4, 5, 6, 7);
    unsigned rs1 = pick_register(h), rs2 = pick_register(h), jump;
    note_core(h->p, h->c, "unless condition %u holds of %u and %u {", condition, rs1, rs2);
    uint32_t offset = emit_skipped_block(h, depth, &jump);
    patch(h, jump, encode_b(RV_BEQ | condition << 12, rs1, rs2, offset));
}

// Jumps over the block or into it, by a bit of a register. JALR must ignore the lowest bit of its target.
static void emit_computed_jump(hart *h, unsigned depth) {
    program *p = h->p;
    unsigned reg = pick_register(h), link = pick_register(h), jump;
    note_core(p, h->c, "by jalr, with the link in %u, if bit 2 of %u {", link, reg);
    emit(p, h->c, encode_i(RV_ANDI, VALUE, reg, 4));
    emit(p, h->c, encode_r(RV_AUIPC, ADDRESS, 0, 0));
    emit(p, h->c, encode_r(RV_ADD, ADDRESS, ADDRESS, VALUE));
    emit(p, h->c, encode_i(RV_JALR, link, ADDRESS, 12 + below(p, 2)));
    uint32_t offset = emit_skipped_block(h, depth, &jump);
    patch(h, jump, encode_jal(link, offset));
}

// Now and then a loop is long enough to count as hot.
static void emit_loop(hart *h, unsigned depth) {
    uint32_t rounds = between(h->p, 1, depth == 0 && chance(h->p, 8) ? 150 : 6);
    unsigned start = begin_loop(h->p, h->c, OUTER + depth, rounds);
    emit_block(h, depth + 1);
    end_loop(h->p, h->c, OUTER + depth, start);
}

// Moves VALUE to or from a word of memory or, if `address` is 0, a float register.
static void move_count(hart *h, uint32_t address, bool saves) {
    if (!address)
        emit(h->p, h->c, encode_r(saves ? RV_FMV_W_X : RV_FMV_X_W, VALUE, VALUE, 0));
    else
        (saves ? store_word : load_word)(h->p, h->c, VALUE, address);
}

// Every round starts with the same integer registers, as in a loop that polls; but this one counts, and must not sleep.
static void emit_hidden_count(hart *h, unsigned depth) {
    program *p = h->p;
    uint32_t address = PICK(p, 0, h->local, h->scratch, PEN_STREAM_REG(8 * h->c->risc, PEN_STREAM_BUF_START));
    uint32_t rounds = between(p, 1, depth ? 4 : 100);
    note_core(p, h->c, "count down from %u in [%#x]", rounds, address);
    load_constant(p, h->c, VALUE, rounds);
    move_count(h, address, true);
    unsigned start = h->c->count;
    if (chance(p, 50))
        fence(p, h->c);
    move_count(h, address, false);
    emit(p, h->c, encode_i(RV_ADDI, VALUE, VALUE, -1));
    move_count(h, address, true);
    emit(p, h->c, encode_i(RV_SLTIU, VALUE, VALUE, 1));
    emit(p, h->c, encode_b(RV_BEQ, VALUE, ZERO, offset_to(h->c, start)));
}

static void emit_calls(hart *h, unsigned depth) {
    program *p = h->p;
    unsigned jump = h->c->count, calls = between(p, 1, 3);
    note_core(p, h->c, "call %u times {", calls);
    emit(p, h->c, 0);
    emit(p, h->c, encode_i(RV_ADDI, OUTER + depth, RA, 0));
    emit_block(h, depth + 1);
    emit(p, h->c, encode_i(RV_ADDI, RA, OUTER + depth, 0));
    emit(p, h->c, encode_i(RV_JALR, ZERO, RA, 0));
    note_core(p, h->c, "}");
    patch(h, jump, encode_jal(ZERO, -offset_to(h->c, jump)));
    while (calls--)
        emit(p, h->c, encode_jal(RA, offset_to(h->c, jump + 1)));
}

// Invalidates the instruction cache, which NCRISC cannot, and calls the code that the core has written.
static void call_patch(hart *h, unsigned link) {
    program *p = h->p;
    fence(p, h->c);
    uint32_t caches = chance(p, 50) ? 1u << PEN_MAILBOX_INDEX(h->c->risc) : (1u << PEN_RISC_COUNT) - 1;
    store_constant(p, h->c, PEN_TENSIX_CFG_BASE + 4 * PEN_CFG_WORD(PEN_CFG_IC_INVALIDATE), caches);
    load_constant(p, h->c, ADDRESS, h->patch);
    emit(p, h->c, encode_i(RV_JALR, link, ADDRESS, 0));
}

// Writes a function over the last one, and calls it.
static void emit_new_code(hart *h, unsigned depth) {
    program *p = h->p;
    if (h->c->risc == PEN_NCRISC)
        return;
    note_core(p, h->c, "write at %#x and call {", h->patch);
    for (unsigned i = 0; i < PATCH_WORDS; i++)
        store_constant(p, h->c, h->patch + 4 * i,
                       i + 1 < PATCH_WORDS ? draw_arithmetic(h) : encode_i(RV_JALR, ZERO, OUTER + depth, 0));
    note_core(p, h->c, "}");
    call_patch(h, OUTER + depth);
}

// More versions of one function than an emulator would keep translations of.
static void emit_churn(hart *h) {
    enum { VERSIONS = 20000, UPPER_SHIFT = 12 };
    program *p = h->p;
    store_constant(p, h->c, h->patch + 4, encode_i(RV_JALR, ZERO, INNER, 0));
    unsigned start = begin_loop(p, h->c, OUTER, VERSIONS);
    note_core(p, h->c, "write a lui of the count at %#x, and call it", h->patch);
    emit(p, h->c, encode_i(RV_SLLI, VALUE, OUTER, UPPER_SHIFT));
    emit(p, h->c, encode_i(RV_ADDI, VALUE, VALUE, encode_r(RV_LUI, RA, 0, 0)));
    store_word(p, h->c, VALUE, h->patch);
    call_patch(h, INNER);
    add_to_checksum(h, RA);
    end_loop(p, h->c, OUTER, start);
}

static void emit_block(hart *h, unsigned depth) {
    static void (*const structures[])(hart *, unsigned) = {
        emit_branch, emit_branch, emit_branch,        emit_loop,     emit_loop,
        emit_loop,   emit_calls,  emit_computed_jump, emit_new_code, emit_hidden_count};
    for (unsigned i = between(h->p, 1, depth ? 6 : 14); i; i--)
        PART(h->p) {
            if (depth < MAX_DEPTH && chance(h->p, 18))
                ONE_OF(h->p, structures)(h, depth);
            else
                emit_instruction(h);
        }
}

static void begin_hart(hart *h, program *p, pen_risc risc, uint32_t patch_address) {
    *h = (hart){.p = p,
                .c = add_core(p, home_tile(p), risc),
                .registers = PICK(p, 4, 8, FREE_REGISTERS),
                .patch = patch_address};
    pick_instruction_groups(h);
    h->scratch = allocate_l1(p, SCRATCH_BYTES);
    uint32_t last = PEN_LOCAL_BYTES(risc) - SCRATCH_BYTES;
    h->local = PEN_LOCAL_BASE + (chance(p, 50) ? PICK(p, 0, last) : 4 * below(p, last / 4));
    host_write_noise(p, BEFORE, (place){h->c->tile, h->scratch}, SCRATCH_BYTES);

    // Reset clears registers and local RAM on silicon but not on ttsim, so all that is read is first set.
    uint32_t values[2 * FREE_REGISTERS], table = allocate_l1(p, sizeof values);
    load_constant(p, h->c, SCRATCH, table);
    for (unsigned reg = 0; reg < h->registers; reg++) {
        values[2 * reg] = awkward_integer(p);
        values[2 * reg + 1] = awkward_float(p, PEN_DATA_FP32);
        note_core(p, h->c, "x%u = %#x, f%u = %#x", reg, reg ? values[2 * reg] : 0, reg, values[2 * reg + 1]);
        emit(p, h->c, encode_i(RV_LW, reg, SCRATCH, 8 * reg));
        emit(p, h->c, encode_i(RV_FLW, reg, SCRATCH, 8 * reg + 4));
    }
    memcpy(host_write(p, BEFORE, (place){h->c->tile, table}, 8 * h->registers), values, 8 * h->registers);
    for (unsigned offset = 0; offset < SCRATCH_BYTES; offset += 4)
        store_word(p, h->c, offset / 4 % h->registers, h->local + offset);
    load_constant(p, h->c, SCRATCH, h->scratch);
    load_constant(p, h->c, CHECKSUM, 0);
    if (p->round)
        emit(p, h->c, encode_i(RV_CSRRW, ZERO, ZERO, CSR_CFG0));
}

static void end_hart(hart *h) {
    program *p = h->p;
    place results = {h->c->tile, allocate_l1(p, 8 * FREE_REGISTERS + 4 + SCRATCH_BYTES)};
    load_constant(p, h->c, SCRATCH, results.address);
    uint32_t used = 0;
    for (unsigned reg = 0; reg < h->registers; reg++, used += 8) {
        emit(p, h->c, encode_s(RV_SW, reg, SCRATCH, used));
        emit(p, h->c, encode_s(RV_FSW, reg, SCRATCH, used + 4));
    }
    observe(p, AFTER, results, used, "x and f registers in turn");
    for (unsigned offset = 0; offset < SCRATCH_BYTES; offset += 4) {
        load_word(p, h->c, VALUE, h->local + offset);
        emit(p, h->c, encode_s(RV_SW, VALUE, SCRATCH, used + offset));
    }
    emit(p, h->c, encode_s(RV_SW, CHECKSUM, SCRATCH, used + SCRATCH_BYTES));
    results.address += used;
    observe(p, AFTER, results, SCRATCH_BYTES + 4, "local RAM, then the checksum of results");
    observe(p, AFTER, (place){h->c->tile, h->scratch}, SCRATCH_BYTES, "a core's bytes of L1");
}

// Meetings are made in one order for all cores, so none can wait in a circle.

static void meet_by_mailbox(hart *from, hart *to) {
    if (from->c->risc == PEN_NCRISC || to->c->risc == PEN_NCRISC)
        return;
    note_core(from->p, from->c, "send the checksum to %s's mailbox", pen_risc_name(to->c->risc));
    store_word(from->p, from->c, CHECKSUM, PEN_MAILBOX(to->c->risc));
    load_word(to->p, to->c, VALUE, PEN_MAILBOX(from->c->risc));
    add_to_checksum(to, VALUE);
}

static void meet_by_flag(hart *from, hart *to) {
    program *p = from->p;
    uint32_t payload = allocate_l1(p, 8), flag = payload + 4, value = p->round + 1;
    if (chance(p, 40))
        flag = PEN_STREAM_REG(SHARED_STREAMS + from->meeting, PEN_STREAM_BUF_SIZE);
    note_core(p, from->c, "store the checksum at %#x, then %#x at %#x", payload, value, flag);
    store_word(p, from->c, CHECKSUM, payload);
    fence(p, from->c);
    store_constant(p, from->c, flag, value);
    poll_until(p, to->c, flag, value);
    fence(p, to->c);
    load_word(p, to->c, VALUE, payload);
    add_to_checksum(to, VALUE);
}

static void meet_host(hart *from, hart *to) {
    program *p = from->p;
    place request = {from->c->tile, allocate_l1(p, 8)}, reply = {request.tile, request.address + 4};
    note_core(p, from->c, "ask the host at %#x", (uint32_t)request.address);
    store_constant(p, from->c, request.address, 1);
    host_await(p, RUNNING, request, 1);
    host_write_word(p, RUNNING, reply, 1);
    poll_until(p, to->c, reply.address, 1);
}

static void add_to_shared_word(hart *first, hart *second) {
    program *p = first->p;
    place sum = {first->c->tile, allocate_l1(p, 4)};
    for (hart *h = first; h; h = h == second ? NULL : second) {
        note_core(p, h->c, "amoadd the checksum to %#x", (uint32_t)sum.address);
        load_constant(p, h->c, ADDRESS, sum.address);
        emit(p, h->c, encode_r(RV_AMOADD, ZERO, ADDRESS, CHECKSUM));
    }
    observe(p, AFTER, sum, 4, "a sum by AMOs");
}

static void generate_round(program *p, uint32_t patches) {
    static void (*const meetings[])(hart *, hart *) = {meet_by_mailbox, meet_by_mailbox, meet_by_flag,
                                                       meet_by_flag,    meet_host,       add_to_shared_word};
    hart harts[PEN_RISC_COUNT];
    unsigned count = 0, riscs = between(p, 1, (1 << PEN_RISC_COUNT) - 1);
    for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++)
        if (riscs >> risc & 1)
            begin_hart(&harts[count++], p, risc, patches + 4 * PATCH_WORDS * risc);
    for (unsigned blocks = between(p, 2, 10); blocks; blocks--) {
        hart *first = &harts[below(p, count)], *second = &harts[below(p, count)];
        first->meeting = blocks;
        PART(p) {
            emit_block(first, 0);
        }
        PART(p) {
            if (chance(p, 50))
                ONE_OF(p, meetings)(first, second);
        }
    }
    PART(p) {
        if (p->seed % CHURN_PERIOD == 0 && harts[0].c->risc != PEN_NCRISC)
            emit_churn(&harts[0]);
    }
    for (unsigned i = 0; i < count; i++)
        end_hart(&harts[i]);
    run_cores(p);
}

// A second round loads other code at the same addresses.
void generate_riscv(program *p) {
    uint32_t patches = allocate_l1(p, 4 * PATCH_WORDS * PEN_RISC_COUNT);
    for (unsigned rounds = PICK(p, 1, 1, 1, 2); rounds; rounds--) {
        note(p, "round %u", p->round);
        generate_round(p, patches);
    }
}
