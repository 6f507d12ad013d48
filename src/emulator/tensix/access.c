// The coprocessor as the RISC-V cores address it (ISA page BabyRISCV/README, "Memory map").
#include <stdio.h>

#include "emulator/tensix/access.h"
#include "emulator/tensix/sfpu/issue.h"
#include "hw/tile.h"

enum {
    WORD = sizeof(uint32_t),
    DEST_BYTES = PEN_DEST_ROWS * PEN_ROW_DATUMS * sizeof(uint16_t),
    REGFILE_BYTES = 0x1000,
    BUFFERS_BYTES = PEN_TENSIX_THREADS * PEN_THREAD_STRIDE,
    CONFIG_BYTES = 0x10000,
    // Words of the configuration's aperture after the two states.
    CONFIG_BOTH_STATES = PEN_CFG_STATES * PEN_CFG_WORDS,
    CONFIG_OF_THREADS = CONFIG_BOTH_STATES + PEN_CFG_WORDS,
    // Bits of PEN_THD_TRISC_SYNC.
    TRACK_CONFIG = 1 << 0,
    TRACK_GPRS = 1 << 2,
    TRACK_INSTRUCTIONS = 1 << 4,
};

static pen_tensix_result unmapped(pen_tensix *tensix) {
    return PEN_FAIL_BAD_ADDRESS(tensix, "nothing there answers this core");
}

static pen_tensix_result move_word(pen_aperture_access *access, uint32_t *word) {
    if (access->store)
        *word = access->value;
    else
        access->value = *word;
    return PEN_TENSIX_DONE;
}

// Auto TTSync, coarsely: the access waits for every earlier instruction, not only those that use the same resource.
static bool must_follow_instructions(const pen_aperture_access *access, unsigned tracked) {
    const pen_tensix_thread *thread = access->thread;
    unsigned needed = tracked | TRACK_INSTRUCTIONS;
    return thread && thread->frontend.busy && (pen_config_get(thread->settings, PEN_THD_TRISC_SYNC) & needed) == needed;
}

static pen_tensix_result queue(pen_tensix *tensix, pen_tensix_thread *thread, const pen_aperture_access *access,
                               unsigned kind) {
    bool queued = pen_tensix_enqueue(tensix, thread, (pen_queued){access->value, access->pc, kind});
    return queued ? PEN_TENSIX_DONE : PEN_TENSIX_BLOCKED;
}

static pen_tensix_result access_mop_config(pen_tensix *tensix, pen_aperture_access *access) {
    if (!access->thread || !access->store)
        return unmapped(tensix);
    return queue(tensix, access->thread, access, access->offset / WORD);
}

static pen_tensix_result access_instruction_buffer(pen_tensix *tensix, pen_aperture_access *access) {
    unsigned index = access->offset / PEN_THREAD_STRIDE;
    if (!access->store || (access->thread && index))
        return unmapped(tensix);
    if (access->thread)
        return queue(tensix, access->thread, access, PEN_QUEUED_INSTRUCTION);
    return queue(tensix, &tensix->threads[index], access, PEN_QUEUED_PAST_MOP);
}

// BRISC sees the registers of all three threads in a row.
static pen_tensix_result access_gprs(pen_tensix *tensix, pen_aperture_access *access) {
    unsigned index = access->offset / WORD / PEN_TENSIX_GPRS;
    if (index >= (access->thread ? 1 : PEN_TENSIX_THREADS))
        return unmapped(tensix);
    if (must_follow_instructions(access, TRACK_GPRS))
        return PEN_TENSIX_BLOCKED;
    pen_tensix_thread *owner = access->thread ? access->thread : &tensix->threads[index];
    return move_word(access, &owner->gprs[access->offset / WORD % PEN_TENSIX_GPRS]);
}

static pen_tensix_result await_idle(pen_tensix *tensix, const pen_tensix_thread *thread) {
    if (thread->frontend.busy)
        return PEN_TENSIX_BLOCKED;
    return tensix->sfpu.busy ? pen_sfpu_drain(tensix, thread) : PEN_TENSIX_DONE;
}

static pen_tensix_result feed_pc_buf(pen_tensix *tensix, pen_tensix_thread *thread, const pen_aperture_access *access) {
    pen_pc_buf *buf = &thread->pc_buf;
    if (!access->store)
        return buf->reader_waits ? await_idle(tensix, thread) : PEN_TENSIX_BLOCKED;
    if (buf->tail - buf->head == PEN_PC_BUF_ENTRIES)
        return PEN_TENSIX_BLOCKED;
    buf->words[buf->tail++ % PEN_PC_BUF_ENTRIES] = access->value;
    buf->reader_waits = false;
    return PEN_TENSIX_DONE;
}

static pen_tensix_result pop_pc_buf(pen_tensix *tensix, pen_pc_buf *buf, pen_aperture_access *access) {
    tensix->progressed |= !buf->reader_waits; // BRISC may be waiting for room, or for this very wait
    buf->reader_waits = buf->head == buf->tail;
    if (buf->reader_waits)
        return PEN_TENSIX_BLOCKED;
    return move_word(access, &buf->words[buf->head++ % PEN_PC_BUF_ENTRIES]);
}

static pen_tensix_result access_semaphore(pen_tensix *tensix, unsigned index, pen_aperture_access *access) {
    if (!access->store) {
        access->value = tensix->sync.value[index];
        return PEN_TENSIX_DONE;
    }
    if (access->value & 1)
        pen_semaphore_get(tensix, index);
    else
        pen_semaphore_post(tensix, index);
    return PEN_TENSIX_DONE;
}

static pen_tensix_result access_pc_buf(pen_tensix *tensix, pen_aperture_access *access) {
    pen_tensix_thread *thread = access->thread;
    if (!thread)
        return feed_pc_buf(tensix, &tensix->threads[access->offset / PEN_THREAD_STRIDE], access);
    unsigned semaphore = (access->offset - PEN_PC_BUF_SEMAPHORES) / WORD;
    if (semaphore < PEN_TENSIX_SEMAPHORES)
        return access_semaphore(tensix, semaphore, access);
    if (access->offset > PEN_PC_BUF_MOP_SYNC)
        return unmapped(tensix);
    // A later write to the MOP configuration queues up behind the MOP, so there is never an expansion to wait for.
    if (access->store || access->offset == PEN_PC_BUF_MOP_SYNC)
        return PEN_TENSIX_DONE;
    if (access->offset == PEN_PC_BUF_TENSIX_SYNC)
        return await_idle(tensix, thread);
    return pop_pc_buf(tensix, &thread->pc_buf, access);
}

static bool read_config(const pen_tensix *tensix, uint32_t word, uint32_t *value) {
    uint32_t setting = word - CONFIG_OF_THREADS;
    if (word < CONFIG_OF_THREADS)
        *value = tensix->config[word / PEN_CFG_WORDS % PEN_CFG_STATES][word % PEN_CFG_WORDS];
    else if (setting < PEN_TENSIX_THREADS * PEN_THD_WORDS)
        *value = tensix->threads[setting / PEN_THD_WORDS].settings[setting % PEN_THD_WORDS];
    else
        return false;
    return true;
}

bool pen_tensix_debug_config(pen_tensix *tensix, uint32_t index, uint32_t *value) {
    pen_tensix_settle(tensix);
    return read_config(tensix, index, value);
}

static pen_tensix_result access_config(pen_tensix *tensix, pen_aperture_access *access) {
    unsigned word = access->offset / WORD;
    if (must_follow_instructions(access, TRACK_CONFIG))
        return PEN_TENSIX_BLOCKED;
    if (!access->store) {
        if (!read_config(tensix, word, &access->value))
            return unmapped(tensix);
        access->value = access->value >> 8 * (access->offset % WORD) & UINT32_MAX >> 8 * (WORD - access->bytes);
        return PEN_TENSIX_DONE;
    }
    if (word < CONFIG_BOTH_STATES)
        return pen_config_write(tensix, word / PEN_CFG_WORDS, word % PEN_CFG_WORDS, access->value);
    if (word >= CONFIG_OF_THREADS)
        return unmapped(tensix);
    PEN_TENSIX_TRY(pen_config_write(tensix, 0, word % PEN_CFG_WORDS, access->value));
    return pen_config_write(tensix, 1, word % PEN_CFG_WORDS, access->value);
}

typedef struct {
    uint32_t base, bytes;
    pen_tensix_result (*access)(pen_tensix *tensix, pen_aperture_access *access);
    bool narrow_loads, narrow_stores;
} aperture;

// The busiest come first.
static const aperture apertures[] = {
    {.base = PEN_PC_BUF_BASE, .bytes = BUFFERS_BYTES, .access = access_pc_buf},
    {.base = PEN_TENSIX_CFG_BASE, .bytes = CONFIG_BYTES, .access = access_config, .narrow_loads = true},
    {.base = PEN_INSTRN_BUF_BASE, .bytes = BUFFERS_BYTES, .access = access_instruction_buffer},
    {.base = PEN_REGFILE_BASE, .bytes = REGFILE_BYTES, .access = access_gprs},
    {.base = PEN_MOP_CFG_BASE, .bytes = PEN_MOP_WORDS * WORD, .access = access_mop_config},
    {.base = PEN_DEST_BASE,
     .bytes = DEST_BYTES,
     .access = pen_aperture_access_dest,
     .narrow_loads = true,
     .narrow_stores = true},
};

static inline const aperture *find_aperture(uint32_t address) {
#pragma GCC unroll 6
    for (size_t i = 0; i < PEN_COUNT(apertures); i++) {
        if (address - apertures[i].base < apertures[i].bytes)
            return &apertures[i];
    }
    return NULL;
}

bool pen_tensix_owns(uint32_t address) {
    return find_aperture(address);
}

static inline pen_tensix_result route(pen_tensix *tensix, unsigned core, uint32_t address,
                                      pen_aperture_access *access) {
    const aperture *found = find_aperture(address);
    if (!found || core == PEN_NCRISC)
        return unmapped(tensix);
    if (address & (access->bytes - 1))
        return pen_tensix_fail(tensix, "misaligned", "the address is not a multiple of the size");
    if (access->bytes != WORD && !(access->store ? found->narrow_stores : found->narrow_loads))
        return PEN_FAIL_UNDEFINED(tensix, "only whole words can be accessed there");
    access->offset = address - found->base;
    access->thread = core == PEN_BRISC ? NULL : &tensix->threads[core - PEN_TRISC0];
    if (tensix->woken)
        pen_tensix_settle(tensix);
    return found->access(tensix, access);
}

__attribute__((cold)) static void report(pen_tensix *tensix, unsigned core, uint32_t address,
                                         const pen_aperture_access *access) {
    char message[2 * PEN_FAULT_BYTES];
    snprintf(message, sizeof message, "%s's %u-byte %s 0x%08x: %s", pen_risc_name(core), access->bytes,
             access->store ? "store to" : "load from", address, tensix->fault);
    unsigned thread = core < PEN_TRISC0 ? 0 : core - PEN_TRISC0;
    tensix->port.fault(tensix->port.tile, thread, access->pc, tensix->fault_kind, message);
}

static pen_tensix_result perform(pen_tensix *tensix, unsigned core, uint32_t address, pen_aperture_access *access) {
    pen_tensix_result result = route(tensix, core, address, access);
    if (result == PEN_TENSIX_FAULT)
        report(tensix, core, address, access);
    return result;
}

pen_tensix_result pen_tensix_load(pen_tensix *tensix, unsigned core, uint32_t pc, uint32_t address, unsigned bytes,
                                  uint32_t *value) {
    pen_aperture_access access = {.pc = pc, .bytes = bytes};
    PEN_TENSIX_TRY(perform(tensix, core, address, &access));
    *value = access.value;
    return PEN_TENSIX_DONE;
}

pen_tensix_result pen_tensix_store(pen_tensix *tensix, unsigned core, uint32_t pc, uint32_t address, unsigned bytes,
                                   uint32_t value) {
    return perform(tensix, core, address,
                   &(pen_aperture_access){.pc = pc, .bytes = bytes, .store = true, .value = value});
}
