// Races with NoC packets. Each scene is run with its mistake and without.
#include "scene.h"

static request read_from_bank(variant v, uint32_t to) {
    return (request){v.noc, READ, BANK, FIRST, 0, to, BUFFER_BYTES};
}

static request write_to_second(variant v, uint32_t control, uint32_t from, uint32_t to, uint32_t bytes) {
    uint32_t both = v.noc ? PEN_NOC_RECTANGLE(SECOND, FIRST) : PEN_NOC_RECTANGLE(FIRST, SECOND);
    return (request){v.noc, control, FIRST, control & PEN_NOC_CMD_MULTICAST ? both : SECOND, from, to, bytes};
}

enum { NO_BARRIER, OTHER_NOC, OTHER_COUNTER, OTHER_ID, TOO_FEW, LOOKS_ONCE, BARRIER_MISTAKES };

static void use_read(pen_emu *emu, variant v) {
    program p = {0};
    emit_send(&p, v.id + 1, read_from_bank(v, OTHER));
    emit_send(&p, v.id, read_from_bank(v, DATA));
    if (v.kind == OTHER_ID) {
        emit_await_counter(&p, v.noc, PEN_NIU_MST_REQS_OUTSTANDING + v.id + v.mistaken, 0);
    } else if (!v.mistaken || v.kind == OTHER_COUNTER) {
        emit_await_counter(&p, v.noc, v.mistaken ? PEN_NIU_MST_RD_REQ_SENT : PEN_NIU_MST_RD_RESP_RECEIVED, 2);
    } else if (v.kind == OTHER_NOC) {
        emit_await_counter(&p, !v.noc, PEN_NIU_MST_RD_RESP_RECEIVED, 0);
    } else if (v.kind == TOO_FEW) {
        emit_constant(&p, A1, 1);
        emit_await_at_least(&p, PEN_NIU_COUNTER(v.noc, PEN_NIU_MST_RD_RESP_RECEIVED), A1);
    } else if (v.kind == LOOKS_ONCE) {
        emit_use(&p, PEN_NIU_COUNTER(v.noc, PEN_NIU_MST_RD_RESP_RECEIVED));
    }
    emit_use(&p, LAST_WORD);
    start(emu, FIRST, v.kind % PEN_RISC_COUNT, &p);
}

static void data_is_used_before_its_read_barrier(void **state) {
    (void)state;
    expect_finding(BARRIER_MISTAKES, use_read, "race: core (1,2) ", "before the barrier");
}

static void hand_over_read(pen_emu *emu, variant v) {
    program reader = {0}, user = {0};
    emit_send(&reader, v.id, read_from_bank(v, DATA));
    if (!v.mistaken)
        emit_await_counter(&reader, v.noc, PEN_NIU_MST_RD_RESP_RECEIVED, 1);
    emit_store_constant(&reader, v.kind ? STREAM : FLAG, 1);
    emit_await_counter(&reader, v.noc, PEN_NIU_MST_RD_RESP_RECEIVED, 1);
    emit_await(&user, v.kind ? STREAM : FLAG, 1);
    emit_send(&user, v.id, (request){!v.noc, WRITE, FIRST, SECOND, DATA, DATA, BUFFER_BYTES});
    start(emu, FIRST, PEN_BRISC, &reader);
    start(emu, FIRST, PEN_NCRISC, &user);
}

static void a_barrier_after_the_signal_is_too_late(void **state) {
    (void)state;
    expect_finding(2, hand_over_read, "race: core (1,2) NCRISC", "the other access: core (1,2) BRISC, pc 0x");
}

enum { NO_WAIT, WAITS_FOR_SENT, WAITS_FOR_OTHER_ID, REFILLS_BY_READ, SOURCE_MISTAKES };

static void reuse_source(pen_emu *emu, variant v) {
    program p = {0};
    emit_send(&p, v.id, write_to_second(v, PEN_NOC_CMD_WRITE | VC(1), DATA, DATA, BUFFER_BYTES));
    if (!v.mistaken || v.kind == WAITS_FOR_OTHER_ID)
        emit_await_counter(&p, v.noc, PEN_NIU_MST_WRITE_REQS_OUTGOING + v.id + v.mistaken, 0);
    else if (v.kind == WAITS_FOR_SENT)
        emit_await_counter(&p, v.noc, PEN_NIU_MST_POSTED_WR_REQ_SENT, 1);
    if (v.kind == REFILLS_BY_READ)
        emit_send(&p, v.id, read_from_bank(v, DATA));
    else
        emit_store_constant(&p, LAST_WORD, 7);
    start(emu, FIRST, PEN_NCRISC, &p);
}

static void a_source_is_overwritten_before_it_has_left(void **state) {
    (void)state;
    expect_finding(SOURCE_MISTAKES, reuse_source, "race: core (1,2) NCRISC", "may not have left");
}

enum {
    OTHER_CHANNEL,
    NO_CHANNEL,
    NOT_LINKED,
    MULTICAST,
    BY_ATOMIC,
    ONLY_LEFT,
    ACROSS_NOCS,
    TO_REGISTER,
    FLAG_MISTAKES
};

static void emit_payload_and_flag(program *p, variant v) {
    uint32_t payload = WRITE | VC(1), flag = WRITE | VC(1 + v.mistaken);
    if (v.kind == NO_CHANNEL && v.mistaken)
        payload = flag = WRITE;
    if (v.kind == NOT_LINKED)
        payload = (flag = WRITE) | (v.mistaken ? 0 : PEN_NOC_CMD_VC_LINKED);
    if (v.kind == MULTICAST) {
        payload = WRITE | PEN_NOC_CMD_MULTICAST | VC(4);
        flag = WRITE | PEN_NOC_CMD_MULTICAST | VC(4 + v.mistaken);
    }
    emit_send(p, v.id, write_to_second(v, payload, DATA, DATA, BUFFER_BYTES));
    if (v.kind >= ONLY_LEFT)
        emit_await_counter(p, v.noc, v.mistaken ? PEN_NIU_MST_WRITE_REQS_OUTGOING + v.id : PEN_NIU_MST_WR_ACK_RECEIVED,
                           !v.mistaken);
    request signal = write_to_second(v, v.kind == ONLY_LEFT ? WRITE | VC(2) : flag, ONE, FLAG, 4);
    if (v.kind == BY_ATOMIC)
        signal = (request){v.noc, ATOMIC | VC(1 + v.mistaken), SECOND, FIRST, FLAG, RESULT, PEN_NOC_ATOMIC_ADD32, 1};
    if (v.kind == ACROSS_NOCS)
        signal = (request){!v.noc, payload, FIRST, SECOND, ONE, FLAG, 4};
    if (v.kind == TO_REGISTER)
        signal = (request){v.noc, payload | PEN_NOC_CMD_INLINE, SECOND, FIRST, STREAM, .data = 1};
    emit_send(p, v.id, signal);
}

static void signal_payload(pen_emu *emu, variant v) {
    program sender = {0}, receiver = {0};
    emit_payload_and_flag(&sender, v);
    emit_await_counter(&sender, v.noc, PEN_NIU_MST_REQS_OUTSTANDING + v.id, 0);
    emit_await(&receiver, v.kind == TO_REGISTER ? STREAM : FLAG, 1);
    emit_use(&receiver, LAST_WORD);
    start(emu, FIRST, PEN_BRISC, &sender);
    start(emu, SECOND, PEN_TRISC1, &receiver);
}

static void a_flag_can_overtake_its_payload(void **state) {
    (void)state;
    expect_finding(FLAG_MISTAKES, signal_payload, "race: core (2,2) TRISC1", "the other access: core (1,2) BRISC");
}

static void pass_through_dram(pen_emu *emu, variant v) {
    program writer = {0}, reader = {0};
    emit_send(&writer, 0, (request){0, WRITE | VC(1), FIRST, BANK, DATA, 0, BUFFER_BYTES});
    if (!v.mistaken)
        emit_await_counter(&writer, 0, PEN_NIU_MST_WR_ACK_RECEIVED, 1);
    emit_send(&writer, 0, (request){0, WRITE | VC(1), FIRST, SECOND, ONE, FLAG, 4});
    emit_await(&reader, FLAG, 1);
    emit_send(&reader, 0, (request){0, READ, BANK, SECOND, 0, DATA, BUFFER_BYTES});
    start(emu, FIRST, PEN_BRISC, &writer);
    start(emu, SECOND, PEN_BRISC, &reader);
}

static void a_channel_orders_nothing_between_destinations(void **state) {
    (void)state;
    expect_finding(1, pass_through_dram, "race: core (2,2) BRISC", "DRAM bank");
}

// The receiver polls the payload's last word, and its answer shows that the source has left.
static void answer_payload(pen_emu *emu, variant v) {
    program sender = {0}, receiver = {0};
    emit_store_constant(&sender, LAST_WORD, 5);
    emit_publish(&sender);
    emit_send(&sender, 0, (request){0, PEN_NOC_CMD_WRITE, FIRST, SECOND, DATA, DATA, BUFFER_BYTES});
    if (!v.mistaken)
        emit_await(&sender, FLAG, 1);
    emit_store_constant(&sender, DATA, 6);
    emit_await(&receiver, LAST_WORD, 5);
    emit_use(&receiver, DATA);
    emit_send(&receiver, 0, (request){1, PEN_NOC_CMD_WRITE, SECOND, FIRST, ONE, FLAG, 4});
    start(emu, FIRST, PEN_BRISC, &sender);
    start(emu, SECOND, PEN_BRISC, &receiver);
}

static void an_answer_does_for_a_barrier(void **state) {
    (void)state;
    expect_finding(1, answer_payload, "race: core (1,2) BRISC", "may not have left");
}

static void reuse_initiator(pen_emu *emu, variant v) {
    program p = {0};
    emit_send(&p, 0, read_from_bank(v, DATA));
    if (v.mistaken)
        emit_request(&p, read_from_bank(v, OTHER));
    else
        emit_send(&p, 0, read_from_bank(v, OTHER));
    start(emu, FIRST, PEN_BRISC, &p);
}

static void an_initiator_is_changed_while_busy(void **state) {
    (void)state;
    expect_finding(1, reuse_initiator, "race: core (1,2) BRISC", "NOC_CMD_CTRL");
}

static void leave_link(pen_emu *emu, variant v) {
    program p = {0};
    emit_send(&p, 0, write_to_second(v, WRITE | (v.mistaken ? PEN_NOC_CMD_VC_LINKED : 0), DATA, DATA, BUFFER_BYTES));
    emit_send(&p, 0, read_from_bank(v, OTHER));
    start(emu, FIRST, PEN_BRISC, &p);
}

static void a_linked_transaction_changes_its_destination(void **state) {
    (void)state;
    expect_finding(1, leave_link, "race: core (1,2) BRISC", "follows a linked one");
}

static void write_inline(pen_emu *emu, variant v) {
    program p = {0};
    emit_send(&p, 0, (request){0, WRITE | PEN_NOC_CMD_INLINE, SECOND, FIRST, v.mistaken ? FLAG : STREAM, .data = 1});
    start(emu, FIRST, PEN_BRISC, &p);
}

static void an_inline_write_goes_to_l1(void **state) {
    (void)state;
    expect_finding(1, write_inline, "undefined: core (1,2) BRISC", "an inline NoC write");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(data_is_used_before_its_read_barrier),
        cmocka_unit_test(a_barrier_after_the_signal_is_too_late),
        cmocka_unit_test(a_source_is_overwritten_before_it_has_left),
        cmocka_unit_test(a_flag_can_overtake_its_payload),
        cmocka_unit_test(a_channel_orders_nothing_between_destinations),
        cmocka_unit_test(an_answer_does_for_a_barrier),
        cmocka_unit_test(an_initiator_is_changed_while_busy),
        cmocka_unit_test(a_linked_transaction_changes_its_destination),
        cmocka_unit_test(an_inline_write_goes_to_l1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
