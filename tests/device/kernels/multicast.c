// Multicasts from the reader or the writer, which is to say on either NoC.
#include "tests/device/kernels/multicast.h"
#include "device/lib/kernel.h"

PEN_FUNCTION void fill(uint32_t cb, uint32_t value) {
    for (uint32_t at = 0; at < BLOCK_BYTES; at += SAMPLE_BYTES)
        PEN_WORD(pen_cb_page(cb).address + at) = value ? value + at : 0;
    pen_publish();
}

PEN_FUNCTION uint32_t count_samples(uint32_t cb, uint32_t value) {
    uint32_t count = 0;
    for (uint32_t at = 0; at < BLOCK_BYTES; at += SAMPLE_BYTES)
        count += PEN_WORD(pen_cb_page(cb).address + at) == value + at;
    return count;
}

PEN_FUNCTION void send(const multicast_args *args) {
    pen_loopback loopback = args->loopback ? PEN_TO_SELF_TOO : PEN_TO_OTHERS;
    fill(BLOCK_SOURCE, 1);
    pen_wait_writes();
    uint32_t acks = PEN_COUNTER(WR_ACK_RECEIVED), requests = PEN_COUNTER(NONPOSTED_WR_REQ_SENT);
    bool sent = pen_multicast(args->to, pen_cb_page(BLOCK_TARGET).address + args->target_offset,
                              pen_cb_page(BLOCK_SOURCE).address, args->bytes, loopback);
    if (sent)
        pen_multicast_word(args->to, pen_semaphore(0), 1, loopback);
    pen_wait_writes();
    pen_mark("sent", sent);
    pen_mark("requests", PEN_COUNTER(NONPOSTED_WR_REQ_SENT) - requests);
    pen_mark("acks", PEN_COUNTER(WR_ACK_RECEIVED) - acks);
}

PEN_FUNCTION void send_or_receive(const multicast_args *args) {
    if (pen_core_column() == args->sender_column && pen_core_row() == args->sender_row) {
        send(args);
    } else if (pen_rect_holds_self(args->to) && pen_core_count() > 1) {
        pen_wait_equal(pen_semaphore(0), 1);
        PEN_ASSERT(count_samples(BLOCK_TARGET, 1) == args->bytes / SAMPLE_BYTES);
    }
}

PEN_FUNCTION void meet(void) {
    pen_group group = pen_group_join(pen_cores(), 0);
    pen_wait_writes();
    uint32_t samples = 0, requests = PEN_COUNTER(NONPOSTED_WR_REQ_SENT);
    for (uint32_t round = 1; round <= 3; round++) {
        if (pen_group_sends(&group)) {
            fill(BLOCK_SOURCE, round);
            pen_group_send(&group, pen_cb_page(BLOCK_SOURCE).address, BLOCK_BYTES);
        } else {
            pen_group_receive(&group);
        }
        samples += count_samples(BLOCK_SOURCE, round);
    }
    pen_wait_writes();
    pen_mark("samples", samples);
    if (pen_group_sends(&group))
        pen_mark("requests", PEN_COUNTER(NONPOSTED_WR_REQ_SENT) - requests);
}

PEN_FUNCTION void try_waits(void) {
    uint32_t word = pen_semaphore(3);
    pen_word_set(word, 4);
    pen_noc_add(PEN_SELF->xy, word, 1);
    pen_mark("waits", pen_wait_equal(word, 5));
    pen_mark("waits", pen_wait_at_least(word, 4));
    for (uint32_t value = 4; value <= 6; value++) {
        pen_mark("equal", pen_poll_equal(word, value, 100));
        pen_mark("at least", pen_poll_at_least(word, value, 0));
    }
}

PEN_FUNCTION void run(const multicast_args *args) {
    if (args->noc != PEN_NOC)
        return;
    switch (args->phase) {
    case PHASE_CLEAR: fill(BLOCK_TARGET, 0); break;
    case PHASE_SEND: send_or_receive(args); break;
    case PHASE_COUNT: pen_mark("samples", count_samples(BLOCK_TARGET, 1)); break;
    case PHASE_RENDEZVOUS: meet(); break;
    case PHASE_WAITS: try_waits(); break;
    }
}

PEN_READER void multicast_read(const multicast_args *args) {
    run(args);
}

PEN_WRITER void multicast_write(const multicast_args *args) {
    run(args);
}
