// The DRAM shard planner: where a group of cores should keep the operands that they stream. It is a pure function of
// its arguments, and neither allocates nor touches the chip. docs/shard-planner.md gives its rules.
#ifndef PENROSE_SHARD_H
#define PENROSE_SHARD_H

#include "penrose/chip.h"

enum { PEN_SHARD_ALIGNMENT = 64 }; // of every piece's address, as reads from DRAM need

typedef struct {
    uint64_t bytes_per_core;
    bool partitioned; // core i gets the i-th `bytes_per_core` of the source; otherwise each gets its own copy of it
    bool has_base;    // the caller fixes `base`; otherwise the planner finds room
    uint64_t base;    // the address of the operand's first piece in each bank
    uint32_t noc;     // that the cores use for it: 0 suits reads, 1 suits writes
} pen_shard_operand;

typedef struct {
    uint32_t cores;
    const pen_shard_operand *operands;
    uint32_t operand_count; // at most one for each bank
    pen_coords coords;      // for the endpoints; logical is (bank, endpoint of that bank)
    uint64_t start, end;    // the addresses of each bank that the plan may use; an `end` of 0 is the bank's own
} pen_shard_request;

// One core's part of one operand, and so one stream between that core and a bank.
typedef struct {
    uint32_t bank;
    pen_xy endpoint;
    uint64_t address;
    uint64_t source_offset;
} pen_shard_piece;

typedef struct {
    uint32_t endpoints_used;
    uint32_t streams_sharing_a_row;   // with any other stream on the same NoC, even one of the same endpoint
    uint32_t endpoints_sharing_a_row; // with another endpoint in use on the same NoC
    uint32_t most_streams_on_a_bank, fewest_streams_on_a_bank;
} pen_shard_quality;

// `pieces` has room for `capacity` of them, and is filled as [operand][core]. `quality` may be NULL.
PEN_API pen_status pen_plan_shards(const pen_chip_info *chip, const pen_shard_request *request, pen_shard_piece *pieces,
                                   size_t capacity, pen_shard_quality *quality, pen_error *err);

#endif
