// Hazards within a tile. Each scene is run with its mistake and without.
#include "scene.h"

#include "hw/tensix_config.h"

// BRISC runs first, so the poll succeeds at once if NCRISC makes it.
static void poll_flag(pen_emu *emu, variant v) {
    program poller = {0}, setter = {0};
    if (v.kind == 2 && !v.mistaken) {
        emit_constant(&poller, A0, PEN_CSR_CFG0_NO_DATA_CACHE);
        emit(&poller, PEN_RV_CSRRS, ZERO, A0, 0, PEN_CSR_CFG0);
    }
    uint32_t top = poller.count;
    if (v.kind != 2 && !v.mistaken)
        emit(&poller, PEN_RV_FENCE, 0, 0, 0, 0);
    emit_load(&poller, A0, FLAG);
    emit(&poller, PEN_RV_BEQ, 0, A0, ZERO, top);
    emit_store_constant(&setter, FLAG, 1);
    start(emu, FIRST, v.kind ? PEN_NCRISC : PEN_BRISC, &poller);
    start(emu, FIRST, v.kind ? PEN_BRISC : PEN_NCRISC, &setter);
}

static void a_word_is_polled_with_no_fence(void **state) {
    (void)state;
    expect_finding(3, poll_flag, "race: core (1,2) ", "no fence");
}

static void reload_data(pen_emu *emu, variant v) {
    program p = {0};
    poke(emu, BANK, 0, 9);
    emit_use(&p, DATA);
    emit_request(&p, (request){0, READ, BANK, FIRST, 0, DATA, BUFFER_BYTES});
    uint32_t top = p.count;
    emit_load(&p, A0, PEN_NIU_COUNTER(0, PEN_NIU_MST_RD_RESP_RECEIVED));
    emit(&p, PEN_RV_BEQ, 0, A0, ZERO, top);
    if (!v.mistaken)
        emit(&p, PEN_RV_FENCE, 0, 0, 0, 0);
    emit_use(&p, DATA);
    start(emu, FIRST, PEN_BRISC, &p);
}

static void the_data_cache_holds_what_a_read_replaced(void **state) {
    (void)state;
    expect_finding(1, reload_data, "race: core (1,2) BRISC", "data cache");
}

static void patch_code(pen_emu *emu, variant v) {
    program p = {0}, patch = {0};
    pen_risc risc = v.kind ? PEN_TRISC2 : PEN_BRISC;
    emit(&patch, PEN_RV_ADDI, A1, ZERO, 0, 1);
    emit(&p, PEN_RV_ADDI, A1, ZERO, 0, 0);
    emit_store_constant(&p, PEN_DEFAULT_RESET_PC(risc), patch.words[0]);
    uint32_t own_bit = v.kind ? 1 << 3 : 1;
    emit_store_constant(&p, PEN_TENSIX_CFG_BASE + 4 * PEN_CFG_WORD(PEN_CFG_IC_INVALIDATE),
                        v.mistaken ? PEN_CFG_MASK(PEN_CFG_IC_INVALIDATE) & ~own_bit : own_bit);
    emit(&p, PEN_RV_BEQ, 0, A1, ZERO, 0);
    start(emu, FIRST, risc, &p);
}

static void the_instruction_cache_is_stale(void **state) {
    (void)state;
    expect_finding(2, patch_code, "race: core (1,2) ", "instruction cache");
}

static void read_unwritten(pen_emu *emu, variant v) {
    program p = {0};
    emit_store_constant(&p, UNWRITTEN + (v.mistaken ? PEN_NOC_ALIGN : 0), 1);
    emit_publish(&p);
    if (v.kind)
        emit_send(&p, 0, (request){0, WRITE, FIRST, SECOND, UNWRITTEN, DATA, PEN_NOC_ALIGN});
    else
        emit_use(&p, UNWRITTEN);
    start(emu, FIRST, PEN_BRISC, &p);
}

static void l1_is_read_before_anything_wrote_it(void **state) {
    (void)state;
    expect_finding(2, read_unwritten, "undefined: core (1,2) BRISC", "nothing has written 0x50000");
}

// A buffer of one page, through which two pages go.
static void pass_pages(pen_emu *emu, variant v) {
    enum { POPPED = PEN_STREAM_REG(3, PEN_STREAM_BUF_SIZE) };
    program producer = {0}, consumer = {0};
    for (uint32_t page = 0; page < 2; page++) {
        if (!v.mistaken || v.kind)
            emit_await(&producer, POPPED, page);
        emit_send(&producer, 0, (request){0, READ, BANK, FIRST, 0, DATA, BUFFER_BYTES});
        emit_await_counter(&producer, 0, PEN_NIU_MST_RD_RESP_RECEIVED, page + 1);
        emit_store_constant(&producer, STREAM, page + 1);
        if (!v.mistaken || !v.kind)
            emit_await(&consumer, STREAM, page + 1);
        emit_use(&consumer, LAST_WORD);
        emit_store_constant(&consumer, POPPED, page + 1);
    }
    start(emu, FIRST, PEN_BRISC, &producer);
    start(emu, FIRST, PEN_NCRISC, &consumer);
}

static void a_circular_buffer_overruns(void **state) {
    (void)state;
    expect_finding(2, pass_pages, "race: core (1,2) ", "a load from 4 bytes of L1");
}

enum { TO_PACKET, TO_PACKET_FENCED, TO_STREAM, TO_MAILBOX, STORE_MISTAKES };

static void signal_store(pen_emu *emu, variant v) {
    program writer = {0}, reader = {0};
    emit_store_constant(&writer, DATA, 5);
    if (!v.mistaken)
        emit_publish(&writer);
    if (v.kind == TO_PACKET_FENCED)
        emit(&writer, PEN_RV_FENCE, 0, 0, 0, 0);
    if (v.kind <= TO_PACKET_FENCED) {
        emit_request(&writer, (request){v.noc, WRITE, FIRST, SECOND, DATA, DATA, BUFFER_BYTES});
    } else {
        emit_store_constant(&writer, v.kind == TO_STREAM ? STREAM : PEN_MAILBOX(PEN_TRISC0), 1);
        emit_await(&reader, v.kind == TO_STREAM ? STREAM : PEN_MAILBOX(PEN_BRISC), 1);
        emit_use(&reader, DATA);
    }
    start(emu, FIRST, PEN_BRISC, &writer);
    start(emu, FIRST, PEN_TRISC0, &reader);
}

static void a_register_overtakes_a_store(void **state) {
    (void)state;
    expect_finding(STORE_MISTAKES, signal_store, "race: core (1,2) ", "fence, and use a load from L1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_word_is_polled_with_no_fence), cmocka_unit_test(the_data_cache_holds_what_a_read_replaced),
        cmocka_unit_test(the_instruction_cache_is_stale), cmocka_unit_test(l1_is_read_before_anything_wrote_it),
        cmocka_unit_test(a_circular_buffer_overruns),     cmocka_unit_test(a_register_overtakes_a_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
