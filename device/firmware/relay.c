// Pulls pieces of a host buffer into DRAM, or pushes them the other way. Each tile takes its turn of the pieces.
#include "device/firmware/relay.h"
#include "device/lib/kernel.h"

// The library's requests have 32-bit addresses, and rely on the upper word being 0 between calls.
PEN_FUNCTION void reach_host(const pen_relay_args *args, bool write, uint32_t local, uint32_t offset, uint32_t bytes) {
    uint32_t initiator = write ? PEN_FOR_WRITES : PEN_FOR_READS;
    uint32_t upper_word = PEN_NOC_REG(PEN_NOC, initiator, write ? PEN_NOC_RET_ADDR_MID : PEN_NOC_TARG_ADDR_MID);
    for (uint32_t done = 0; done < bytes; done += PEN_NOC_BURST_BYTES) {
        uint32_t low = args->host_low + offset + done, burst = pen_min(bytes - done, PEN_NOC_BURST_BYTES);
        pen_await_initiator(initiator);
        PEN_WORD(upper_word) = args->host_high + (low < args->host_low);
        if (write)
            pen_noc_write(args->host_xy, low, local + done, burst);
        else
            pen_noc_read(local + done, args->host_xy, low, burst);
    }
    pen_await_initiator(initiator);
    PEN_WORD(upper_word) = 0;
}

PEN_READER void relay(const pen_relay_args *args) {
    uint32_t table = pen_cb_page(PEN_RELAY_TABLE).address, data = pen_cb_page(PEN_RELAY_DATA).address;
    reach_host(args, false, table, 0, args->pieces * sizeof(pen_relay_piece));
    pen_wait_reads();
    PEN_FOR_MY_ITEMS (item, args->pieces) {
        pen_relay_piece piece = ((const pen_relay_piece *)(uintptr_t)table)[item];
        // Once the host has died, its buffer reads as all ones.
        if (pen_stop_requested() || piece.bank >= PEN_MOST_BANKS)
            return;
        uint32_t bank_xy = PEN_SELF->bank_xy[piece.bank];
        if (args->to_device)
            reach_host(args, false, data, piece.offset, piece.bytes);
        else
            pen_noc_read(data, bank_xy, piece.address, piece.bytes);
        pen_wait_reads();
        if (args->to_device)
            pen_noc_write(bank_xy, piece.address, data, piece.bytes);
        else
            reach_host(args, true, data, piece.offset, piece.bytes);
        pen_wait_writes();
    }
}
