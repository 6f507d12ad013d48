// Ways to see the coprocessor's registers from outside: a TRISC's window on Dest, and the debug bus.
#include "emulator/tensix/access.h"
#include "hw/tile.h"

// The bits of a thread's PEN_CFG_RISC_DEST_ACCESS, and the types that its upper ones select (ISA page Dst).
enum { NO_SWIZZLE = 1, UNSIGNED = 2, TYPE_SHIFT = 2 };
enum { AS_FP32, AS_INT32, AS_FP16, AS_BF16, AS_INT16, AS_INT8, TYPES };

// Between two's complement and sign-magnitude. The two numbers that have no counterpart go to the nearest.
static uint32_t swap_sign_form(uint32_t value, uint32_t sign, bool store) {
    if (!(value & sign))
        return value;
    if (value == sign)
        return store ? sign | (sign - 1) : 0;
    return sign | (-value & (sign - 1));
}

// Dest holds an 8-bit integer as an fp16 with a fixed exponent.
static uint32_t convert_int8(bool is_signed, uint32_t value, bool store) {
    enum { BYTE_SIGN = 0x80, SIGN = 0x8000, MAGNITUDE_SHIFT = 5, EXPONENT = 16 };
    if (!store) {
        uint32_t raw = PEN_DEST_TO_RAW(value), magnitude = raw >> MAGNITUDE_SHIFT & (is_signed ? INT8_MAX : UINT8_MAX);
        return is_signed && raw & SIGN ? (uint8_t)-magnitude : magnitude;
    }
    uint32_t raw = value << MAGNITUDE_SHIFT | (value ? EXPONENT : 0);
    if (is_signed && value & BYTE_SIGN) // the hardware leaves the top bit of the magnitude set
        raw = SIGN | (swap_sign_form(value, BYTE_SIGN, true) << MAGNITUDE_SHIFT) | EXPONENT;
    return PEN_DEST_FROM_RAW(raw);
}

// Between what a TRISC sees and what is stored, in either direction.
static uint32_t convert(unsigned mode, uint32_t value, bool store) {
#define RAW(x) (store ? PEN_DEST_FROM_RAW(x) : PEN_DEST_TO_RAW(x))
    unsigned type = mode >> TYPE_SHIFT;
    if (type == AS_INT8)
        return convert_int8(!(mode & (NO_SWIZZLE | UNSIGNED)), value, store);
    if (mode & NO_SWIZZLE)
        return type <= AS_INT32 ? RAW(value >> 16) << 16 | (value & UINT16_MAX) : RAW(value);
    switch (type) {
    case AS_INT32: return swap_sign_form(value, PEN_SIGN_BIT, store);
    case AS_FP16: return store ? PEN_DEST_FROM_FP16(value) : PEN_DEST_TO_FP16(value);
    case AS_INT16:
        if (mode & UNSIGNED)
            return RAW(value);
        value = store ? swap_sign_form(value, PEN_SIGN_BIT >> 16, true) : value;
        return store ? RAW(value) : swap_sign_form(RAW(value), PEN_SIGN_BIT >> 16, false);
    default: return value;
    }
}

pen_tensix_result pen_aperture_access_dest(pen_tensix *tensix, pen_aperture_access *access) {
    const pen_tensix_thread *thread = access->thread;
    if (!thread)
        return PEN_FAIL_BAD_ADDRESS(tensix, "only the TRISCs can reach Dest");
    unsigned mode = pen_config_get(thread->config, PEN_CFG_NEIGHBOUR(PEN_CFG_RISC_DEST_ACCESS, thread->index));
    unsigned type = mode >> TYPE_SHIFT;
    if (type >= TYPES)
        return PEN_FAIL_UNDEFINED(tensix, "RISC_DEST_ACCESS_CTRL selects format %u, which is reserved", type);
    bool wide = type <= AS_INT32;
    if (access->bytes != (wide ? sizeof(uint32_t) : type == AS_INT8 ? sizeof(uint8_t) : sizeof(uint16_t)))
        return PEN_FAIL_UNSUPPORTED(tensix, "Dest can be accessed only one whole datum at a time");
    unsigned index = access->offset / access->bytes, row = index / PEN_ROW_DATUMS, column = index % PEN_ROW_DATUMS;
    unsigned shift = wide ? 0 : 16;
    if (access->store) {
        uint32_t value = convert(mode, access->value & UINT32_MAX >> (32 - 8 * access->bytes), true);
        pen_dest_write_datum(&tensix->dest, row, wide, column, value << shift);
    } else {
        uint32_t datums[PEN_ROW_DATUMS];
        pen_dest_read(&tensix->dest, row, wide, datums);
        access->value = convert(mode, datums[column] >> shift, false);
    }
    return PEN_TENSIX_DONE;
}

bool pen_tensix_debug_array(pen_tensix *tensix, uint32_t command, uint32_t *value) {
    enum { ARRAY_DEST = 2 };
    unsigned row = command & 0xFFF, pair = command >> 12 & 0xF, array = command >> 16;
    if (array != ARRAY_DEST || row >= PEN_DEST_ROWS || pair >= PEN_ROW_DATUMS / 2)
        return false;
    pen_tensix_settle(tensix);
    const uint16_t *datums = pen_dest_row16(&tensix->dest, row) + 2 * pair;
    *value = PEN_DEST_TO_RAW(datums[0]) | (uint32_t)PEN_DEST_TO_RAW(datums[1]) << 16;
    return true;
}

// A group of signals has 128 bits, and the RWCs fill two groups. The bit positions are those that ttsim gives.
enum { GROUP_WORDS = 4 };
typedef struct {
    uint32_t words[2 * GROUP_WORDS];
} signals;

static void put(signals *bus, unsigned bit, uint64_t value) {
    value <<= bit % 32;
    bus->words[bit / 32] |= (uint32_t)value;
    bus->words[bit / 32 + 1] |= value >> 32;
}

static void put_adc(signals *bus, const pen_adc_channel *channel) {
    static const uint8_t now_bits[PEN_AXES] = {0, 64, 96, 112}, cr_bits[PEN_AXES] = {18, 80, 104, 120};
    for (unsigned axis = 0; axis < PEN_AXES; axis++) {
        put(bus, now_bits[axis], channel->now[axis]);
        put(bus, cr_bits[axis], channel->cr[axis]);
    }
}

static void put_bits(signals *bus, unsigned first, const bool *bits, unsigned count) {
    for (unsigned i = 0; i < count; i++)
        put(bus, first + i, bits[i]);
}

static void put_banks(signals *bus, const pen_src *a, const pen_src *b) {
    enum { FIRST_OF_A = 84, FIRST_OF_B = 100 };
    bool matrix_a = a->of_matrix != a->banks, matrix_b = b->of_matrix != b->banks;
    const bool of_a[] = {
        !a->of_unpacker->valid,    a->of_matrix->valid, [6] = a->banks[1].valid, a->banks[0].valid, matrix_a, matrix_a,
        a->of_unpacker != a->banks};
    const bool of_b[] = {matrix_b, matrix_b, b->of_unpacker != b->banks, [5] = b->banks[0].valid, b->banks[1].valid};
    put_bits(bus, FIRST_OF_A, of_a, PEN_COUNT(of_a));
    put_bits(bus, FIRST_OF_B, of_b, PEN_COUNT(of_b));
}

static void put_rwcs(signals *bus, unsigned thread, const pen_rwc_state *rwc) {
    enum { SRCB_BIT = 60, DEST_BIT = 120 };
    put(bus, 16 * thread, rwc->now.src_a | rwc->cr.src_a << 8);
    put(bus, SRCB_BIT + 16 * thread, rwc->now.src_b | rwc->cr.src_b << 8);
    put(bus, DEST_BIT + 20 * thread, rwc->now.dest | rwc->cr.dest << 10);
}

bool pen_tensix_debug_bus(pen_tensix *tensix, uint32_t control, uint32_t *value) {
    enum { GROUP = 0xFFFFFF, FIDELITY_BIT = 60 };
    enum { RWCS = 0x30002, MORE_RWCS, FIDELITY, ADCS = 0x60000 };
    unsigned group = control & GROUP, word = (control >> PEN_DEBUG_BUS_WORD_SHIFT) % GROUP_WORDS, adc = group - ADCS;
    signals bus = {0};
    pen_tensix_settle(tensix);
    if (adc < PEN_ADC_UNITS * PEN_ADC_CHANNELS) {
        unsigned unit = adc / PEN_ADC_CHANNELS, usual_thread = unit == PEN_ADC_OF_PACKER ? 2 : 0;
        put_adc(&bus, &tensix->threads[usual_thread].adc[unit][adc % PEN_ADC_CHANNELS]);
    } else if (group == PEN_DEBUG_BUS_BANKS) {
        put_banks(&bus, &tensix->src[PEN_SRCA], &tensix->src[PEN_SRCB]);
    } else if (group == FIDELITY) {
        for (unsigned thread = 0; thread < PEN_TENSIX_THREADS; thread++)
            put(&bus, FIDELITY_BIT + 2 * thread, tensix->threads[thread].rwc.now.fidelity);
    } else if (group == RWCS || group == MORE_RWCS) {
        for (unsigned thread = 0; thread < PEN_TENSIX_THREADS; thread++)
            put_rwcs(&bus, thread, &tensix->threads[thread].rwc);
        word += (group - RWCS) * GROUP_WORDS;
    } else {
        return false;
    }
    *value = bus.words[word];
    return control & PEN_DEBUG_BUS_ENABLE;
}
