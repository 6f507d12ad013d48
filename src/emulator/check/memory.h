// Checks each access to L1 or DRAM against the last ones to the same bytes, which shadows of that memory hold.
#ifndef PEN_EMULATOR_CHECK_MEMORY_H
#define PEN_EMULATOR_CHECK_MEMORY_H

#include "emulator/check/record.h"
#include "emulator/check/shadow.h"
#include "emulator/riscv/core.h"

typedef enum { PEN_READS_BY_CORES, PEN_READS_BY_UNPACKERS, PEN_READS_BY_PACKETS, PEN_READERS } pen_reader;

// DRAM has only the shadow of reads by packets, by whole blocks.
typedef struct {
    pen_shadow writes, reads[PEN_READERS];
} pen_shadows;

// A bank's shadows are made a segment at a time, when a packet first touches the segment.
enum { PEN_SEGMENT_BYTES = 16 << 20, PEN_BANK_SEGMENTS = PEN_BANK_BYTES / PEN_SEGMENT_BYTES };

typedef struct {
    pen_shadows shadows;
    pen_time *times; // the memory of those shadows; NULL until they are made
} pen_bank_segment;

enum { PEN_LOAD_SITES = 1 << 16 };

// What a load instruction was found to be for.
typedef struct {
    uint32_t mark, pc;
    bool is_data;
} pen_load_site;

// Checks an access against the earlier ones, and keeps it.
void pen_check_write(pen_hazard_checker *checker, pen_record *write);
void pen_check_read(pen_hazard_checker *checker, const pen_record *read);

// The same for a core's own accesses, which are the commonest. `op` is the instruction that loads.
void pen_check_amo_reads(pen_hazard_checker *checker, const pen_core *core, const pen_rv_op *op, uint32_t address);
void pen_check_store(pen_hazard_checker *checker, pen_record *store);
void pen_check_load(pen_hazard_checker *checker, const pen_core *core, const pen_rv_op *op, pen_record *load);

#endif
