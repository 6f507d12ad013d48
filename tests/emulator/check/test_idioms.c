// The same few races, however a program waits, signals and uses its data.
#include "scene.h"

enum { OTHER_BANK = PEN_NOC_XY(17, 15), SPARE = FLAG + 128 };

enum { BY_WORD, BY_BYTE, BY_AMO, BY_CALL, BY_MASK, TOP_TESTED, UNCACHED, WITH_COUNT, POLLS };

// Waits for a word to leave 0.
static void emit_poll(program *p, unsigned idiom, uint32_t address) {
    emit_constant(p, A1, address);
    if (idiom == UNCACHED) {
        emit_constant(p, A0, PEN_CSR_CFG0_NO_DATA_CACHE);
        emit(p, PEN_RV_CSRRS, ZERO, A0, 0, PEN_CSR_CFG0);
    }
    uint32_t top = p->count;
    if (idiom == BY_CALL) {
        emit(p, PEN_RV_JAL, RA, 0, 0, top + 2);
        emit(p, PEN_RV_JAL, ZERO, 0, 0, top + 4);
    }
    if (idiom != BY_AMO && idiom != UNCACHED)
        emit(p, PEN_RV_FENCE, 0, 0, 0, 0);
    if (idiom == BY_CALL)
        emit(p, PEN_RV_JALR, ZERO, RA, 0, 0);
    if (idiom == WITH_COUNT)
        emit(p, PEN_RV_ADDI, A2, A2, 0, 1);
    emit(p, idiom == BY_AMO ? PEN_RV_AMOOR_W : idiom == BY_BYTE ? PEN_RV_LBU : PEN_RV_LW, A0, A1, ZERO, 0);
    if (idiom == BY_MASK)
        emit(p, PEN_RV_ANDI, A0, A0, 0, 1);
    if (idiom == TOP_TESTED)
        emit(p, PEN_RV_BNE, 0, A0, ZERO, p->count + 2);
    emit(p, idiom == TOP_TESTED ? PEN_RV_JAL : PEN_RV_BEQ, ZERO, A0, ZERO, top);
}

enum { TO_COPY, TO_TEST, TO_ADD, TO_OVERWRITE, TO_FORWARD, USES };

static void emit_use_of(program *p, unsigned use, uint32_t tile) {
    emit_constant(p, A1, LAST_WORD);
    switch (use) {
    case TO_COPY: emit_use(p, LAST_WORD); break;
    case TO_TEST:
        emit(p, PEN_RV_LHU, A0, A1, 0, 2);
        emit(p, PEN_RV_BEQ, 0, A0, ZERO, p->count + 2);
        emit(p, PEN_RV_ADDI, A2, A2, 0, 1);
        break;
    case TO_ADD: emit(p, PEN_RV_AMOADD_W, ZERO, A1, A1, 0); break;
    case TO_OVERWRITE: emit(p, PEN_RV_SB, 0, A1, ZERO, 1); break;
    default: emit_send(p, 0, (request){1, WRITE, tile, BANK, DATA, DATA, BUFFER_BYTES});
    }
}

static request flag_for_second(unsigned noc, uint32_t channel, bool atomic) {
    if (atomic)
        return (request){noc, ATOMIC | channel, SECOND, FIRST, FLAG, SPARE, PEN_NOC_ATOMIC_ADD32, 1};
    return (request){noc, WRITE | channel, FIRST, SECOND, ONE, FLAG, 4};
}

static void await_payload(pen_emu *emu, variant v) {
    program sender = {0}, receiver = {0};
    emit_send(&sender, 0, (request){v.noc, WRITE | VC(1), FIRST, SECOND, DATA, DATA, BUFFER_BYTES});
    emit_send(&sender, 0, flag_for_second(v.noc, VC(1 + v.mistaken), v.kind % 3 == 0));
    emit_poll(&receiver, v.kind % POLLS, FLAG);
    emit_use_of(&receiver, v.kind / POLLS, SECOND);
    start(emu, FIRST, v.kind % 3, &sender);
    start(emu, SECOND, v.kind % PEN_RISC_COUNT, &receiver);
}

static void a_flag_overtakes_with_any_wait_and_use(void **state) {
    (void)state;
    expect_finding(POLLS * USES, await_payload, "race: core (2,2) ", "still on its way");
}

// One core reads from another tile, and a second uses the data.
static void await_read(pen_emu *emu, variant v) {
    program reader = {0}, user = {0};
    emit_send(&reader, v.kind, (request){v.noc, READ, SECOND, FIRST, DATA, DATA, BUFFER_BYTES});
    if (!v.mistaken)
        emit_await_counter(&reader, v.noc, PEN_NIU_MST_REQS_OUTSTANDING + v.kind, 0);
    emit_constant(&reader, A1, FLAG);
    emit_constant(&reader, A2, 1);
    emit(&reader, v.noc ? PEN_RV_AMOADD_W : PEN_RV_SW, ZERO, A1, A2, 0);
    emit_poll(&user, v.kind, FLAG);
    emit_use_of(&user, v.kind % USES, FIRST);
    start(emu, FIRST, PEN_NCRISC, &reader);
    start(emu, FIRST, v.noc ? PEN_BRISC : PEN_TRISC2, &user);
}

static void a_barrier_is_missed_with_any_wait_and_use(void **state) {
    (void)state;
    expect_finding(POLLS, await_read, "race: core (1,2) ", "before the barrier");
}

enum { ONE_OF_TWO_BANKS, COUNTER_AT_ONCE, COUNTER_AFTER_A_LOAD, ATOMIC_RESULT, COUNT_MISTAKES };

static void count_responses(pen_emu *emu, variant v) {
    program p = {0};
    if (v.kind == ATOMIC_RESULT) {
        emit_send(&p, 0, (request){v.noc, ATOMIC, SECOND, FIRST, FLAG, DATA, PEN_NOC_ATOMIC_ADD32, 1});
        emit_await_counter(&p, v.noc, v.mistaken ? PEN_NIU_MST_NONPOSTED_ATOMIC_SENT : PEN_NIU_MST_ATOMIC_RESP_RECEIVED,
                           1);
    } else {
        emit_send(&p, 0, (request){v.noc, READ, BANK, FIRST, 0, DATA, BUFFER_BYTES});
    }
    if (v.kind == ONE_OF_TWO_BANKS) {
        emit_send(&p, 0, (request){v.noc, READ, OTHER_BANK, FIRST, 0, OTHER, BUFFER_BYTES});
        emit_constant(&p, A1, 2 - v.mistaken);
        emit_await_at_least(&p, PEN_NIU_COUNTER(v.noc, PEN_NIU_MST_RD_RESP_RECEIVED), A1);
    } else if (v.kind != ATOMIC_RESULT) {
        if (v.kind == COUNTER_AFTER_A_LOAD)
            emit_load(&p, A0, FLAG);
        if (!v.mistaken)
            emit_load(&p, A0, PEN_NOC_REG(v.noc, 0, PEN_NOC_CMD_CTRL));
        uint32_t top = p.count;
        emit_load(&p, A0, PEN_NIU_COUNTER(v.noc, PEN_NIU_MST_REQS_OUTSTANDING));
        emit(&p, PEN_RV_BNE, 0, A0, ZERO, top);
    }
    emit_use(&p, DATA);
    start(emu, FIRST, PEN_BRISC, &p);
}

static void a_counter_shows_less_than_it_seems_to(void **state) {
    (void)state;
    expect_finding(COUNT_MISTAKES, count_responses, "race: core (1,2) BRISC", "before the barrier");
}

static void poll_payload(pen_emu *emu, variant v) {
    program sender = {0}, receiver = {0};
    poke(emu, FIRST, DATA, 1);
    poke(emu, FIRST, LAST_WORD, 1);
    emit_send(&sender, 0, (request){v.noc, WRITE, FIRST, SECOND, DATA, DATA, BUFFER_BYTES});
    emit_poll(&receiver, BY_WORD, DATA);
    if (!v.mistaken)
        emit_poll(&receiver, BY_WORD, LAST_WORD);
    emit_use(&receiver, DATA + BUFFER_BYTES / 2);
    start(emu, FIRST, PEN_BRISC, &sender);
    start(emu, SECOND, PEN_BRISC, &receiver);
}

static void the_first_word_of_a_payload_is_no_flag(void **state) {
    (void)state;
    expect_finding(1, poll_payload, "race: core (2,2) BRISC", "still on its way");
}

enum { BY_OTHER_CORE, BY_OTHER_TILE, IN_DRAM, OVERWRITERS };

static void overwrite_source(pen_emu *emu, variant v) {
    program owner = {0}, other = {0};
    bool is_read = v.kind == IN_DRAM, is_near = v.kind == BY_OTHER_CORE;
    emit_send(&owner, 0,
              (request){v.noc, is_read ? READ : WRITE, is_read ? BANK : FIRST, is_read ? FIRST : BANK, DATA, DATA,
                        BUFFER_BYTES});
    if (!v.mistaken)
        emit_await_counter(&owner, v.noc, PEN_NIU_MST_REQS_OUTSTANDING, 0);
    emit_poll(&other, BY_WORD, FLAG);
    if (is_near) {
        emit_store_constant(&owner, FLAG, 1);
        emit_use_of(&other, TO_ADD, FIRST);
    } else {
        emit_send(&owner, 0, flag_for_second(!v.noc, 0, false));
        emit_send(&other, 0, (request){0, WRITE, SECOND, is_read ? BANK : FIRST, DATA, DATA, BUFFER_BYTES});
    }
    start(emu, FIRST, PEN_BRISC, &owner);
    start(emu, is_near ? FIRST : SECOND, PEN_NCRISC, &other);
}

static void anyone_may_overwrite_a_source(void **state) {
    (void)state;
    expect_finding(OVERWRITERS, overwrite_source, "race: core (", "overwrites ");
}

enum { COUNTED_IN_L1, COUNTED_IN_STREAMS, COUNTED_ACROSS_TILES, BUFFER_KINDS };

// The producer runs first, and has filled a buffer of two pages three times over before the consumer looks.
static void run_ahead(pen_emu *emu, variant v) {
    enum { PAGES = 2, PAGE_BYTES = 64, PASSED = 6 };
    bool across = v.kind == COUNTED_ACROSS_TILES;
    uint32_t pushed = v.kind == COUNTED_IN_STREAMS ? STREAM : FLAG, popped = SPARE + PEN_NOC_ALIGN;
    program producer = {0}, consumer = {0};
    for (uint32_t page = 0; page < PASSED; page++) {
        uint32_t place = DATA + page % PAGES * PAGE_BYTES;
        emit_constant(&producer, A1, page + 1 - PAGES);
        if (page >= PAGES && !v.mistaken)
            emit_await_at_least(&producer, popped, A1);
        if (across) {
            emit_send(&producer, 0, (request){0, WRITE | VC(1), FIRST, SECOND, DATA, place, PAGE_BYTES});
            emit_send(&producer, 0, flag_for_second(0, VC(1), true));
        } else {
            emit_store_constant(&producer, place, page);
            emit_publish(&producer);
            emit_store_constant(&producer, pushed, page + 1);
        }
        emit_constant(&consumer, A1, page + 1);
        emit_await_at_least(&consumer, pushed, A1);
        emit_use(&consumer, place);
        if (across)
            emit_send(&consumer, 0,
                      (request){0, PEN_NOC_CMD_ATOMIC, FIRST, SECOND, popped, 0, PEN_NOC_ATOMIC_ADD32, 1});
        else
            emit_store_constant(&consumer, popped, page + 1);
    }
    start(emu, FIRST, PEN_BRISC, &producer);
    start(emu, across ? SECOND : FIRST, PEN_NCRISC, &consumer);
}

static void a_producer_laps_its_consumer(void **state) {
    (void)state;
    expect_finding(BUFFER_KINDS, run_ahead, "race: core (", "a load from 4 bytes of L1 at 0x30000");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flag_overtakes_with_any_wait_and_use),
        cmocka_unit_test(a_barrier_is_missed_with_any_wait_and_use),
        cmocka_unit_test(a_counter_shows_less_than_it_seems_to),
        cmocka_unit_test(the_first_word_of_a_payload_is_no_flag),
        cmocka_unit_test(anyone_may_overwrite_a_source),
        cmocka_unit_test(a_producer_laps_its_consumer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
