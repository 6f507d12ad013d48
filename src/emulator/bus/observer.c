#include "emulator/bus/observer.h"

#include <stdlib.h>

#include "base/error.h"

pen_status pen_read_switch(const char *variable, bool *on, pen_error *err) {
    const char *setting = getenv(variable);
    if (!setting || !*setting || strcmp(setting, "0") == 0)
        return PEN_OK;
    if (strcmp(setting, "1") != 0)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s is \"%s\", not 0 or 1", variable, setting);
    *on = true;
    return PEN_OK;
}

void pen_bus_add_observer(pen_emu_bus *bus, pen_observer *observer) {
    if (observer->send)
        bus->reorderer = observer;
    if (observer->run)
        bus->timer = observer;
    observer->next = bus->observers;
    bus->observers = observer;
}

void pen_observe_host(pen_emu_bus *bus, const pen_node *node, const pen_receivers *receivers, uint64_t address,
                      const pen_transfer *transfer) {
    pen_packet packet = {.who = &bus->host,
                         .kind = transfer->from ? PEN_PACKET_WRITE : PEN_PACKET_READ,
                         .control = node ? 0 : PEN_NOC_CMD_MULTICAST,
                         .bytes = (uint32_t)transfer->bytes,
                         .address = address};
    if (node)
        packet.node = *node;
    if (!node || node->kind == PEN_GRID_TENSIX)
        packet.receivers = node ? pen_receivers_of(*node) : *receivers;
    PEN_OBSERVE(bus, packet, &packet);
}
