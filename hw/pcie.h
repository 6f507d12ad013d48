// The PCIe tile: configuration space, the BARs, the host's windows onto the NoC, and the NoC's window onto the host
// (BlackholeA0/PCIExpressTile/README.md and HostToDeviceTLBs.md).
#ifndef PEN_HW_PCIE_H
#define PEN_HW_PCIE_H

#include <stdbool.h>
#include <stdint.h>

// Configuration space.
enum {
    PEN_PCI_ID = 0x00, // vendor | device << 16
    PEN_PCI_COMMAND = 0x04,
    PEN_PCI_CLASS = 0x08,
    PEN_PCI_HEADER = 0x0c,
    PEN_PCI_BAR0 = 0x10, // each BAR is 64 bits wide
    PEN_PCI_BAR2 = 0x18,
    PEN_PCI_BAR4 = 0x20,
    PEN_PCI_INTERRUPT = 0x3c,
    PEN_PCI_HEADER_BYTES = 0x40,

    PEN_PCI_VENDOR = 0x1e52,
    PEN_PCI_BLACKHOLE = 0xb140,
    PEN_PCI_WORMHOLE = 0x401e,
    PEN_PCI_GRAYSKULL = 0xfaca,
    PEN_PCI_CLASS_ACCELERATOR = 0x12000000,
    PEN_PCI_COMMAND_MEMORY = 1 << 1,
    PEN_PCI_COMMAND_BUS_MASTER = 1 << 2,
    PEN_PCI_BAR_64_BIT = 0x4,
    PEN_PCI_BAR_FLAGS = 0xf,
};

#define PEN_BAR0_BYTES 0x20000000ull  // the small windows, then registers
#define PEN_BAR2_BYTES 0x100000ull    // the controller's registers
#define PEN_BAR4_BYTES 0x800000000ull // the large windows; a host may give it less

// Where a library with the libttsim ABI has its BARs.
#define PEN_SIM_BAR0 0x100000000ull
#define PEN_SIM_BAR2 0x120000000ull
#define PEN_SIM_BAR4 0x800000000ull

// Windows 0 to 201 are small and start BAR 0; 202 to 209 are large and fill BAR 4.
enum {
    PEN_SMALL_WINDOWS = 202,
    PEN_LARGE_WINDOWS = 8,
    PEN_WINDOWS = PEN_SMALL_WINDOWS + PEN_LARGE_WINDOWS,
    PEN_KERNEL_WINDOW = PEN_SMALL_WINDOWS - 1, // the kernel driver's
    PEN_STRIDED_WINDOWS = 32,                  // the first ones have a further word, for patterned multicast
    PEN_SMALL_WINDOW_BITS = 21,
    PEN_LARGE_WINDOW_BITS = 32,
    PEN_WINDOW_WORDS = 3,

    // Offsets in BAR 0.
    PEN_BAR0_WINDOW_CONFIG = 0x1fc00000,
    PEN_BAR0_STRIDED_CONFIG = PEN_BAR0_WINDOW_CONFIG + PEN_WINDOWS * PEN_WINDOW_WORDS * 4,
    PEN_BAR0_NIU0 = 0x1fd04000, // the tile's own NIU registers
    PEN_BAR0_NIU1 = 0x1fd14000,
    PEN_BAR0_NIU_BYTES = 0x2000,
};

typedef enum { PEN_ORDER_DEFAULT, PEN_ORDER_STRICT, PEN_ORDER_POSTED, PEN_ORDER_COUNTED } pen_window_ordering;

// A window's configuration is 96 bits: the high bits of its address, then these (name, low bit, width), counted from
// the end of the address. `x` and `y` are the target, or the end of a multicast rectangle.
#define PEN_WINDOW_FIELDS(F) \
    F(x, 0, 6)               \
    F(y, 6, 6)               \
    F(x_start, 12, 6)        \
    F(y_start, 18, 6)        \
    F(noc, 24, 1)            \
    F(multicast, 26, 1)      \
    F(ordering, 27, 2)       \
    F(linked, 29, 1)         \
    F(static_vc, 30, 1)      \
    F(vc_buddy, 32, 1)       \
    F(vc_class, 33, 2)

typedef struct {
    uint64_t address; // in the target tile; a multiple of the window's size
#define PEN_WINDOW_MEMBER(name, low, width) uint8_t name;
    PEN_WINDOW_FIELDS(PEN_WINDOW_MEMBER)
#undef PEN_WINDOW_MEMBER
} pen_window_config;

static inline unsigned pen_window_bits(unsigned window) {
    return window < PEN_SMALL_WINDOWS ? PEN_SMALL_WINDOW_BITS : PEN_LARGE_WINDOW_BITS;
}

// Where a window starts in its BAR.
static inline uint64_t pen_window_offset(unsigned window) {
    return (uint64_t)(window < PEN_SMALL_WINDOWS ? window : window - PEN_SMALL_WINDOWS) << pen_window_bits(window);
}

// Where its configuration words are in BAR 0.
static inline uint32_t pen_window_config_offset(unsigned window) {
    return PEN_BAR0_WINDOW_CONFIG + window * PEN_WINDOW_WORDS * 4;
}

static inline void pen_window_encode(unsigned window, const pen_window_config *config,
                                     uint32_t words[PEN_WINDOW_WORDS]) {
    unsigned bits = pen_window_bits(window);
    uint64_t fields = 0;
#define PEN_WINDOW_PACK(name, low, width) fields |= (uint64_t)(config->name & ((1u << (width)) - 1)) << (low);
    PEN_WINDOW_FIELDS(PEN_WINDOW_PACK)
#undef PEN_WINDOW_PACK
    uint64_t first = config->address >> bits | fields << (64 - bits);
    words[0] = (uint32_t)first;
    words[1] = (uint32_t)(first >> 32);
    words[2] = (uint32_t)(fields >> bits);
}

static inline pen_window_config pen_window_decode(unsigned window, const uint32_t words[PEN_WINDOW_WORDS]) {
    unsigned bits = pen_window_bits(window);
    uint64_t first = words[0] | (uint64_t)words[1] << 32;
    uint64_t fields = first >> (64 - bits) | (uint64_t)words[2] << bits;
    pen_window_config config = {.address = first << bits};
#define PEN_WINDOW_UNPACK(name, low, width) config.name = (uint8_t)(fields >> (low) & ((1u << (width)) - 1));
    PEN_WINDOW_FIELDS(PEN_WINDOW_UNPACK)
#undef PEN_WINDOW_UNPACK
    return config;
}

// From the NoC, the top 6 bits of an address in the PCIe tile choose a route. Routes 0 to 3 go straight to the host's
// bus addresses; 4 to 7 go through the outbound iATU first. Within each four, only PCIe attributes differ.
enum { PEN_HOST_ROUTE_SHIFT = 58, PEN_HOST_ROUTE_IATU = 4, PEN_HOST_ROUTES = 8, PEN_HOST_ROUTE_DBI = 62 };

// The outbound iATU, in BAR 2. An address in no enabled region passes unchanged.
enum {
    PEN_BAR2_IATU = 0x1000,
    PEN_IATU_REGIONS = 16,
    PEN_IATU_STRIDE = 0x200, // an inbound region's registers follow each outbound one's
    PEN_IATU_CONTROL_1 = 0x00,
    PEN_IATU_CONTROL_2 = 0x04,
    PEN_IATU_BASE_LOW = 0x08,
    PEN_IATU_BASE_HIGH = 0x0c,
    PEN_IATU_LIMIT_LOW = 0x10, // the last address in the region
    PEN_IATU_TARGET_LOW = 0x14,
    PEN_IATU_TARGET_HIGH = 0x18,
    PEN_IATU_CONTROL_3 = 0x1c,
    PEN_IATU_LIMIT_HIGH = 0x20,
    PEN_IATU_CONTROL_1_WIDE = 1 << 13, // LIMIT_HIGH counts
};
#define PEN_IATU_CONTROL_2_ENABLE 0x80000000u

#endif
