// The state of the hazard checker, and what its parts offer each other.
//
// The emulator finishes everything at once, so a program that forgets to wait still gives the right bytes. The checker
// instead asks, of each two accesses to the same bytes, whether the program has put them in order.
#ifndef PEN_EMULATOR_CHECK_CHECKER_H
#define PEN_EMULATOR_CHECK_CHECKER_H

#include "emulator/check/check.h"
#include "emulator/check/shadow.h"
#include "emulator/chip.h"
#include "emulator/tensix/state.h"

enum {
    PEN_RECORDS = PEN_TIME_REMEMBERED,
    PEN_FLIGHTS = 512, // an NIU's older packets are taken to have finished
    PEN_ARRIVALS = 32,
    PEN_MEMORIES = PEN_TILES + PEN_GRID_BANKS, // each tile's L1, and then the banks of DRAM
    PEN_LOAD_SITES = 1 << 16,
    PEN_HOST_PAGE_BYTES = 4096,
};

// In a shadow of writes.
enum { PEN_NEVER, PEN_BY_HOST };

typedef enum {
    PEN_USE_LOAD, // these three are by a core or a Tensix thread
    PEN_USE_STORE,
    PEN_USE_AMO,
    PEN_USE_UNPACK,
    PEN_USE_PACK,
    PEN_USE_SEND,    // the rest are by packets: a write takes its data,
    PEN_USE_DELIVER, // and leaves it at the far end;
    PEN_USE_FETCH,   // a read takes its data,
    PEN_USE_LAND,    // and a response leaves it in the sender's L1
    PEN_USE_ATOMIC,
} pen_use;

// An access. Its time says where it is kept.
typedef struct {
    pen_time time;
    pen_time previous; // the write before it to a word that may be a counter
    uint32_t pc, address, bytes;
    union {
        uint32_t flight; // the packet's number in its NIU
        pen_time ends;   // of a store that a signal can overtake: what the core does from then on cannot
    };
    uint32_t value;    // that it left in a word which may be a counter
    uint16_t acquired; // mask of the lanes that have synchronised with it
    pen_actor actor;
    uint8_t use, noc, memory;
    union {
        bool has_value; // of a write
        bool is_data;   // of a load: its value is used, but not to decide anything
    };
} pen_record;

// A packet, and the time at which each lane of its sender first knew that it had left L1, and that it had arrived.
typedef struct {
    pen_time time;
    uint32_t channel;   // packets that share one stay in order
    uint32_t far_end;   // tells destinations apart
    uint32_t responses; // that it brings
    uint8_t kind, id;
    pen_time left[PEN_ISSUERS], landed[PEN_ISSUERS];
} pen_flight;

typedef struct {
    uint32_t sent;                                       // the number of the latest packet, counting from 1
    uint32_t forgotten;                                  // packets up to this one are taken to have arrived
    bool linked;                                         // the next packet keeps the channel
    uint32_t latest[PEN_NIU_MST_COUNTERS];               // packet that moves each counter
    uint32_t awaited[PEN_ISSUERS][PEN_NIU_MST_COUNTERS]; // and that each lane has waited for there
    pen_time busy[PEN_NOC_INITIATORS];                   // the access that started it, until it is seen to be free
    pen_flight flights[PEN_FLIGHTS];
} pen_niu_check;

// At `time`, `witness` saw a packet's data, so all before it in its channel had arrived too.
typedef struct {
    uint32_t channel, flight;
    pen_time time;
    pen_actor witness;
    uint8_t tile, noc;
} pen_arrival;

typedef enum { PEN_READS_BY_CORES, PEN_READS_BY_UNPACKERS, PEN_READS_BY_PACKETS, PEN_READERS } pen_reader;

// DRAM has only the shadow of reads by packets, by whole blocks.
typedef struct {
    pen_shadow writes, reads[PEN_READERS];
} pen_shadows;

// A bank's shadows are made a segment at a time, when a packet first touches the segment.
enum { PEN_SEGMENT_BYTES = 16 << 20, PEN_BANK_SEGMENTS = PEN_BANK_BYTES / PEN_SEGMENT_BYTES };

typedef struct {
    pen_shadows shadows;
    pen_time *times; // that they lie in; NULL until then
} pen_bank_segment;

typedef struct {
    uint32_t arrival_count;
    pen_arrival arrivals[PEN_ARRIVALS];
} pen_memory_check;

enum { PEN_DATA_LINES = 4, PEN_DATA_LINE_BYTES = 16 };

// What a core's caches and its queue of stores may hold.
typedef struct {
    uint32_t tags[PEN_DATA_LINES]; // the last address of each line, or 0
    uint32_t lines_filled;
    pen_time store;    // the latest to L1, until it is known to have arrived
    bool fenced;       // since then
    bool has_sent;     // its latest access started a packet,
    bool loaded_since; // or else the one before a load from L1 did
    uint8_t lines[PEN_DATA_LINES][PEN_DATA_LINE_BYTES];
    struct {
        uint32_t next_pc, word;
    } instructions[PEN_RECENT_INSTRUCTIONS];
} pen_caches;

// A Tensix instruction that a unit may still be running.
typedef struct {
    pen_time time;
    uint32_t pc, instruction;
    uint8_t thread, lane;
} pen_unit_work;

typedef struct {
    pen_time inits, posts, gets;
} pen_semaphore_check;

enum { PEN_PUSHES = 256 };

typedef struct {
    uint32_t pushed, followed; // counts of pushes
    struct {
        pen_time time;
        uint32_t lane;
    } pushes[PEN_PUSHES];
    uint32_t working;                 // mask of the lanes that have instructions of this thread
    uint32_t stall_block, stall_wait; // of a STALLWAIT that has not yet held anything back
    uint32_t executed;                // count of instructions
    pen_time banks_seen;
    pen_unit_work previous; // instruction
    uint64_t loading;       // mask of the general registers that wait for a value,
    pen_unit_work load;     // and the latest instruction that loads one
    uint32_t load_at;
    struct {
        uint32_t pc, push;       // `push` counts from 1; it is 0 once the MOP is known to have been expanded
        pen_time pushed, passed; // by the next instruction
    } mop;                       // the latest
    uint32_t mop_words[PEN_MOP_WORDS];
} pen_thread_check;

// What reads the configuration: each context of each unpacker, and the packer.
enum { PEN_PACK_CLIENT = PEN_SRCS * PEN_UNPACK_CONTEXTS, PEN_CONFIG_CLIENTS };
enum { PEN_WIDE_CONFIG_WORDS = 4 };

typedef struct {
    pen_unit_work use;
    uint8_t changers;  // mask of the lanes that have changed something since
    uint8_t under_way; // and of the cores among them whose next instructions can overtake that
    struct {
        pen_time time;
        uint32_t pc, word;
    } changes[PEN_ISSUERS];
} pen_config_client;

typedef struct {
    pen_thread_check threads[PEN_TENSIX_THREADS];
    pen_unit_work running;
    pen_time banks_filled, banks_freed;
    pen_time mutexes;
    pen_semaphore_check semaphores[PEN_TENSIX_SEMAPHORES];

    // From before the running instruction.
    uint32_t dest_row, config_words[PEN_WIDE_CONFIG_WORDS];
    pen_adc_channel pack_counters;

    pen_config_client clients[PEN_CFG_STATES][PEN_CONFIG_CLIENTS];
    pen_unit_work dest_writes[PEN_DEST_BLOCKS], dest_packs[PEN_DEST_BLOCKS];
    uint32_t matrix_at, matrix_block;       // where the latest write by the matrix unit came in its thread, and went
    pen_unit_work block_float_clear;        // the latest of a half of 16-bit Dest that was packed to a block float
    pen_unit_work dest_unpack, sfpu_access; // the latest of each
} pen_tensix_check;

// A signal is the time of the latest write to a register by which lanes synchronise.
typedef struct {
    pen_caches caches[PEN_RISC_COUNT];
    pen_niu_check nius[PEN_NOC_COUNT];
    pen_tensix_check tensix;
    uint32_t started; // mask of the cores that have not run since their reset
    pen_time stream_signals[PEN_STREAM_COUNT][sizeof(pen_stream) / sizeof(uint32_t)], other_signal;
} pen_tile_check;

// What a load instruction was found to be for.
typedef struct {
    uint32_t mark, pc;
    bool is_data;
} pen_load_site;

struct pen_checker {
    pen_observer observer;
    pen_emu *emu;
    size_t mapped_bytes;
    uint32_t host_memory_call;           // the clock call in which the chip last read the host's memory
    bool host_polled;                    // since the last clock call
    pen_time dram_mix[PEN_NOC_COUNT][2]; // the latest write to DRAM, and the latest long read
    double stuck_seconds, stuck_at;
    pen_shadows l1[PEN_TILES];
    pen_bank_segment segments[PEN_GRID_BANKS][PEN_BANK_SEGMENTS];
    pen_memory_check memories[PEN_MEMORIES];
    pen_load_site load_sites[PEN_LOAD_SITES];
    pen_order order;
    pen_tile_check tiles[PEN_TILES];
    _Alignas(PEN_HOST_PAGE_BYTES) pen_record records[PEN_RECORDS];
};

static inline uint8_t pen_check_index(const pen_tile *tile) {
    return (uint8_t)(tile - tile->agent.emu->tiles);
}

static inline pen_actor pen_check_actor(const pen_core *core) {
    return (pen_actor){pen_check_index(core->agent.tile), core->risc};
}

static inline pen_actor pen_check_thread(unsigned tile, unsigned thread) {
    return (pen_actor){(uint8_t)tile, (uint8_t)(PEN_LANE_THREAD + thread)};
}

// The access at `time`, or NULL if it is taken to have finished.
static inline pen_record *pen_check_find(pen_checker *checker, pen_time time) {
    if (pen_order_is_settled(&checker->order, time))
        return NULL;
    pen_record *record = &checker->records[(uint32_t)time % PEN_RECORDS];
    return record->time == time ? record : NULL;
}

// Keeps an access with the given members, and gives it its time. It is built in place, since a copy of members that
// have just been stored stalls the host.
#define PEN_CHECK_RECORD(checker, ...)                                               \
    ({                                                                               \
        pen_time pen_now = pen_order_tick(&(checker)->order);                        \
        pen_record *pen_kept = &(checker)->records[(uint32_t)pen_now % PEN_RECORDS]; \
        *pen_kept = (pen_record){.time = pen_now, __VA_ARGS__};                      \
        pen_kept;                                                                    \
    })

// Takes everything so far to have finished.
static inline void pen_check_settle(pen_checker *checker) {
    checker->order.settled = pen_order_tick(&checker->order);
}

static inline bool pen_check_is_packet(const pen_record *access) {
    return access->use >= PEN_USE_SEND;
}

// Makes the shadows of the segment of DRAM around `address`, if it has none yet. False if the host has no room.
bool pen_check_need_segment(pen_checker *checker, unsigned bank, uint32_t address);

// memory.c

// Checks an access against the earlier ones, and keeps it.
void pen_check_write(pen_checker *checker, pen_record *write);
void pen_check_read(pen_checker *checker, const pen_record *read);

// The same for a core's own, which are many. A load comes with its instruction.
void pen_check_amo_reads(pen_checker *checker, const pen_core *core, const pen_rv_op *op, uint32_t address);
void pen_check_store(pen_checker *checker, pen_record *store);
void pen_check_load(pen_checker *checker, const pen_core *core, const pen_rv_op *op, pen_record *load);

// signals.c

// `actor` has seen the write at `time`, and so learns what its writer knew.
void pen_check_acquire(pen_checker *checker, pen_actor actor, pen_time time);
void pen_check_release(pen_checker *checker, pen_actor actor, pen_time *signal);

// The same where `load` has just read the word at `address`, which `time` wrote last.
void pen_check_acquire_word(pen_checker *checker, const pen_core *core, const pen_rv_op *load, uint32_t address,
                            pen_time time);

// Before a write to a register that is not the coprocessor's semaphore, and after a read. `core` and `load` may be
// NULL.
void pen_check_register_writing(pen_checker *checker, pen_actor actor, uint32_t address);
void pen_check_register_read(pen_checker *checker, pen_actor actor, const pen_core *core, const pen_rv_op *load,
                             uint32_t address);

// The signal of a register that is not the coprocessor's semaphore.
pen_time *pen_check_signal(pen_checker *checker, unsigned tile, uint32_t address);

// packets.c

// Keeps another access by the packet that made `access`.
pen_record *pen_check_record_part(pen_checker *checker, const pen_record *access, pen_use use, unsigned memory,
                                  uint32_t address);

void pen_check_packet(pen_observer *self, const pen_packet *packet);
bool pen_check_packet_is_done(pen_checker *checker, const pen_record *earlier, const pen_record *later);
void pen_check_packet_seen(pen_checker *checker, const pen_record *write, pen_actor witness);

// A lane's load from an NIU. `core` is NULL for a Tensix thread.
void pen_check_niu_load(pen_checker *checker, pen_actor actor, const pen_core *core, const pen_rv_op *op,
                        uint32_t address);
void pen_check_niu_store(pen_checker *checker, const pen_core *core, uint32_t address);

// cores.c

// Whether all that puts a store before a later access is a signal that can overtake it.
bool pen_check_is_overtaken(const pen_checker *checker, const pen_record *store, const pen_record *later);

void pen_check_fetched(pen_observer *self, pen_core *core);
void pen_check_starting(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address);
void pen_check_retired(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address);
void pen_check_reset(pen_observer *self, pen_tile *tile, uint32_t entered, uint32_t left);
void pen_check_icache_invalidated(pen_observer *self, pen_tile *tile, uint32_t core_mask);

// threads.c

void pen_check_executing(pen_observer *self, pen_tile *tile, unsigned thread, uint32_t instruction);
void pen_check_executed(pen_observer *self, pen_tile *tile, unsigned thread, uint32_t instruction);
void pen_check_unit_accessed(pen_observer *self, pen_tile *tile, uint32_t address, uint32_t bytes, bool writes);

// Before a core's store to one of the coprocessor's addresses, and after any access there.
void pen_check_tensix_storing(pen_checker *checker, const pen_core *core, uint32_t address, uint32_t value);
void pen_check_tensix_accessed(pen_checker *checker, pen_actor core, uint32_t address, bool stored);

// units.c: before and after the instruction that is `running`.

void pen_check_unit_starts(const pen_tile *tile, pen_tensix_check *tensix);
void pen_check_unit_ends(pen_checker *checker, const pen_tile *tile, pen_tensix_check *tensix);

// config.c: the same, and around a core's own accesses to the configuration.

void pen_check_config_starts(const pen_tile *tile, pen_tensix_check *tensix);
void pen_check_config_ends(pen_checker *checker, const pen_tile *tile, pen_tensix_check *tensix);
void pen_check_config_storing(pen_checker *checker, const pen_core *core, uint32_t address, uint32_t value);
void pen_check_config_arrived(pen_tensix_check *tensix, unsigned risc);

// spacing.c: after the instruction that is `running`.

void pen_check_spacing(pen_checker *checker, uint8_t tile, pen_tensix_check *tensix);

// report.c: each records a finding, and then takes everything to have finished.

void pen_report_race(pen_checker *checker, const pen_record *earlier, const pen_record *later);
void pen_report_uninitialised(pen_checker *checker, const pen_record *read, uint32_t address);

// The running instruction `problem` `number`, which `earlier` `reason`.
void pen_report_instruction(pen_checker *checker, uint8_t tile, const pen_unit_work *earlier, const char *problem,
                            unsigned number, const char *reason) __attribute__((cold));

// A race between what `actor` does at `pc` and what `other` did at `other_pc`. The format is for the first line.
void pen_report_hazard(pen_checker *checker, pen_actor actor, uint32_t pc, pen_actor other, uint32_t other_pc,
                       const char *other_did, const char *format, ...) __attribute__((cold, format(printf, 7, 8)));

#endif
