#include "driver/transport/transport.h"

#include "base/error.h"

pen_status pen_require_blackhole(uint32_t id, const char *subject, pen_error *err) {
    unsigned vendor = id & UINT16_MAX, device = id >> 16;
    if (vendor == PEN_PCI_VENDOR && device == PEN_PCI_BLACKHOLE)
        return PEN_OK;
    const char *chip = "another kind of device";
    if (vendor == PEN_PCI_VENDOR && device == PEN_PCI_WORMHOLE)
        chip = "a Wormhole";
    if (vendor == PEN_PCI_VENDOR && device == PEN_PCI_GRAYSKULL)
        chip = "a Grayskull";
    return pen_fail(err, PEN_ERR_UNSUPPORTED,
                    "%s is %s (PCI ID %04x:%04x), and Penrose drives only Blackhole; choose another device, or emu",
                    subject, chip, vendor, device);
}
