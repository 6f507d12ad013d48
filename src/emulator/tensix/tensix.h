// The Tensix coprocessor of one tile, as the rest of the tile sees it. Only the host thread that runs the tile calls
// it.
#ifndef PEN_EMULATOR_TENSIX_H
#define PEN_EMULATOR_TENSIX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct pen_tensix pen_tensix;

// What the coprocessor needs from its tile.
typedef struct pen_tensix_port {
    void *tile;
    uint8_t *l1;
    void (*l1_written)(void *tile, uint32_t address, uint32_t bytes);     // after the packer or ThCon has stored
    bool (*store_register)(void *tile, uint32_t address, uint32_t value); // STOREREG; false if there is none there
    bool (*load_register)(void *tile, uint32_t address, uint32_t *value); // LOADREG
    void (*invalidate_icache)(void *tile, uint32_t core_mask);            // RISCV_IC_INVALIDATE was written
    // `kind` is "undefined", "unsupported", "bad_address" or "misaligned". The Tensix thread then stops.
    void (*fault)(void *tile, unsigned thread, uint32_t pc, const char *kind, const char *message);
    bool spoils_first_unpack; // it then writes zeros
    // NULL unless the chip is observed.
    void (*executing)(void *tile, unsigned thread, uint32_t instruction);
    void (*executed)(void *tile, unsigned thread, uint32_t instruction);
    void (*l1_read)(void *tile, uint32_t address, uint32_t bytes);
} pen_tensix_port;

typedef enum {
    PEN_TENSIX_DONE,
    PEN_TENSIX_BLOCKED, // nothing happened; try again after pen_tensix_run has made progress
    PEN_TENSIX_FAULT,   // reported through the port
} pen_tensix_result;

// Makes a coprocessor in that many zeroed bytes, aligned to 64. It holds nothing else, and so needs no freeing.
size_t pen_tensix_bytes(void);
pen_tensix *pen_tensix_init(void *zeros, pen_tensix_port port);

// Changes the port, for observers that come or go.
void pen_tensix_reconnect(pen_tensix *tensix, pen_tensix_port port);

// Runs an instruction on `thread` (0 to 2), pushed from `pc`, or queues it behind a stalled one. False if the queue is
// full.
bool pen_tensix_push(pen_tensix *tensix, unsigned thread, uint32_t instruction, uint32_t pc);

// Starts to bring the state that most instructions use into the host's caches.
void pen_tensix_prefetch(const pen_tensix *tensix);

// Executes queued instructions until every thread is empty or stalled. True if any was executed since the last call.
bool pen_tensix_run(pen_tensix *tensix);

// Whether `address` is the coprocessor's: MOP configuration, Dest, general registers, instruction and PC buffers,
// semaphores, backend configuration.
bool pen_tensix_owns(uint32_t address);

// An access by RISC-V `core` (a pen_risc) at `pc` to such an address.
pen_tensix_result pen_tensix_load(pen_tensix *tensix, unsigned core, uint32_t pc, uint32_t address, unsigned bytes,
                                  uint32_t *value);
pen_tensix_result pen_tensix_store(pen_tensix *tensix, unsigned core, uint32_t pc, uint32_t address, unsigned bytes,
                                   uint32_t value);

// Words for what `thread` is stalled on, and the pc that pushed that instruction. False if it has nothing queued.
bool pen_tensix_describe_stall(const pen_tensix *tensix, unsigned thread, uint32_t *pc, char *text, size_t capacity);

// The debug registers' views: the debug bus for a DBG_BUS_CTRL, Dest for a DBG_ARRAY_RD_CMD, and a word of the
// configuration. False for what is not emulated.
bool pen_tensix_debug_bus(pen_tensix *tensix, uint32_t control, uint32_t *value);
bool pen_tensix_debug_array(pen_tensix *tensix, uint32_t command, uint32_t *value);
bool pen_tensix_debug_config(pen_tensix *tensix, uint32_t index, uint32_t *value);

// The bits of PEN_SOFT_RESET that have just been set. A TRISC's bit drops what has not passed its MOP expander.
void pen_tensix_soft_reset(pen_tensix *tensix, uint32_t entered);

#endif
