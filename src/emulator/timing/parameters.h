// Every number of the cycle model, in cycles unless its name says otherwise. Each is marked:
//   ISA      stated by the ISA page that is named (BlackholeA0, or WormholeB0 where Blackhole has no page)
//   fitted   to the published measurement that is named; docs/timing.md lists the sources
//   GDDR6    the memory's own timing, from Ramulator 2's table for a Samsung part; the card's settings are not
//   published assumed  nothing is published, and this is a slow guess
#ifndef PEN_EMULATOR_TIMING_PARAMETERS_H
#define PEN_EMULATOR_TIMING_PARAMETERS_H

enum {
    // RISC-V cores.
    PEN_T_MULTIPLY = 2,           // ISA BabyRISCV: the latency, also of floating point
    PEN_T_DIVIDE_TRIVIAL = 2,     // ISA BabyRISCV: by 0 or 1
    PEN_T_DIVIDE_LEAST = 6,       // ISA BabyRISCV; in between, a cycle for each bit of the dividend is assumed
    PEN_T_MISPREDICT = 4,         // ISA BabyRISCV
    PEN_T_PREDICTOR_ENTRIES = 64, // assumed, as is that a jump is predicted to go where it last went
    PEN_T_SERIALIZE = 4,          // fitted: loops of fences and of CSR reads
    PEN_T_LOAD_LOCAL = 2,         // ISA BabyRISCV, as are the next five: local RAM, or a hit in the data cache
    PEN_T_LOAD_SYNC = 3,          // mailboxes, PC buffers and semaphores
    PEN_T_LOAD_CONFIG = 4,        // the coprocessor's registers
    PEN_T_LOAD_REGISTER = 7,      // NIUs, streams and the wall clock
    PEN_T_LOAD_L1 = 8,            // a miss, of either cache
    PEN_T_ATOMIC = 12,            //
    PEN_T_LINE_BYTES = 16,        // ISA BabyRISCV
    PEN_T_DATA_LINES = 4,         // ISA BabyRISCV
    PEN_T_CODE_LINES = 128,       // assumed, from Wormhole; so is that straight-line code is always prefetched
    PEN_T_CODE_LINES_SMALL = 32,  // the same, of NCRISC and TRISC1
    PEN_T_STORE_L1 = 5,           // ISA BabyRISCV: for each line that is not written whole
    PEN_T_STORE_QUEUE_LINES = 4,  // assumed

    // The coprocessor. An instruction that is not named here takes one cycle of its thread.
    PEN_T_PUSH = 3,           // assumed: from a core's store to the thread
    PEN_T_QUEUE_ENTRIES = 28, // ISA PushTensixInstruction
    PEN_T_WAIT = 2,           // assumed: from a condition being met to the next instruction
    PEN_T_MATRIX_LATENCY = 5, // ISA MatrixUnit; also before the same rows of Dest can be added to again
    PEN_T_SFPU_SLOW = 2,      // ISA VectorUnit: the latency of a multiply-add, and what a swap takes
    PEN_T_SFPU_DRAIN = 4,     // assumed
    PEN_T_THCON = 3,          // ISA ScalarUnit: arithmetic, and a store to a register
    PEN_T_THCON_MEMORY = 15,  // ISA ScalarUnit for atomics; assumed for other loads and stores
    PEN_T_CONFIG_LATENCY = 2, // ISA ConfigurationUnit
    PEN_T_UNPACK_ISSUE = 2,   // ISA UNPACR_Regular
    PEN_T_UNPACK_FETCH = 10,  // assumed: until the first datums come from L1
    PEN_T_UNPACK_BYTES = 80,  // fitted, in a cycle: 25 cycles to tilize a tile, taken to be bf16
    PEN_T_UNPACK_DATUMS = 64, // fitted, in a cycle: LoFi matmuls of bfp8 and bfp4 take 18 cycles a product
    PEN_T_UNPACK_GAP = 1,     // fitted: the same
    PEN_T_BANK_HANDOVER = 1,  // fitted: the same; either way between an unpacker and the matrix unit
    PEN_T_PACK_BYTES = 64,    // fitted, in a cycle: a tile takes 32 cycles at best; halved to accumulate, assumed
    PEN_T_PACK_LEAST = 2,     // assumed: narrow formats are no faster than bf16
    PEN_T_PACK_CLOSE = 7,     // fitted: 39 cycles a tile when tilizing
    PEN_T_PACK_LATENCY = 16,  // assumed

    // L1.
    PEN_T_L1_BANKS = 32,             // tt-metal issue 52527; each serves a line in a cycle, by the ISA page L1
    PEN_T_UNPACK_SHARED_BYTES = 100, // assumed, in a cycle: both unpackers get 5/4 of what one does, as on Wormhole
    PEN_T_L1_PORT_WAIT = 1,          // ISA L1: a core's turn at the port that it shares with the packer

    // The NoCs.
    PEN_T_HOP = 9,               // ISA NoC; a link carries one flit in a cycle
    PEN_T_NIU_HOP = 5,           // ISA NoC
    PEN_T_OWN_FLITS = 1,         // ISA DRAMTile: of the buffer at a link's end, what each channel is sure of
    PEN_T_POOL_FLITS = 44,       // fitted to all-to-all reads: what the channels share; 48 on Wormhole
    PEN_T_BUFFER_FLITS = 17,     // assumed: the most that one holds, and just enough for a round trip; 16 on Wormhole
    PEN_T_FLITS_PER_BUBBLE = 40, // fitted: long runs of writes between two tiles
    PEN_T_L1_WRITE = 16,         // fitted, as are the next two: single requests between two tiles
    PEN_T_L1_READ = 22,          //
    PEN_T_RESPONSE = 10,         // until a counter shows it
    PEN_T_CONTENTION_16 = 4, // fitted, in sixteenths: what a link loses while others want it; DRAM from the whole grid
    PEN_T_L1_READS_HELD = 8, // fitted: all-to-all reads; the responses that an NIU holds before it takes no more reads
    PEN_T_DRAM_READS_HELD = 10, // fitted: DRAM reads by the whole grid
    PEN_T_RESERVE_HOP = 15,     // fitted: unlinked multicasts; for each hop to the furthest receiver
    PEN_T_RELEASE = 35,         // fitted: the same; before the path can be reserved again

    // DRAM and PCIe. Rates are in hundredths.
    PEN_T_DRAM_BYTES_100 = 4741,      // the data sheet's 64 GB/s for a bank, at 1350 MHz
    PEN_T_DRAM_REQUEST_100 = 400,     // fitted: runs of reads and writes of one bank
    PEN_T_DRAM_INTERVAL_100 = 1640,   // fitted: between the reads that an endpoint takes from one NoC
    PEN_T_DRAM_READ = 140,            // fitted: single reads
    PEN_T_DRAM_WRITE = 36,            // fitted: single writes
    PEN_T_DRAM_WRITE_BACKLOG = 80,    // fitted: the same; the work that a bank may have in hand when it takes more
    PEN_T_DRAM_WRITE_TURNS = 2,       // assumed: against a stream of reads, writes get one part in this many
    PEN_T_DRAM_REFRESH_EVERY = 2565,  // GDDR6: tREFI, 1.9 us
    PEN_T_DRAM_REFRESH = 40,          // GDDR6: tRP + tRCD to reopen a row; the refresh itself hides behind other rows
    PEN_T_DRAM_TURNAROUND = 30,       // GDDR6: the idle bus from reads to writes and back, mostly tWTR + CL
    PEN_T_DRAM_BATCH_BYTES = 4096,    // fitted, rounded down: what is written for each turnaround; tt-metal issue 55898
    PEN_T_PCIE_READ_BYTES_100 = 1831, // fitted, as are the next three: one core reading and writing host memory
    PEN_T_PCIE_WRITE_BYTES_100 = 1235,    //
    PEN_T_PCIE_READ_INTERVAL_100 = 14300, //
    PEN_T_PCIE_WRITE_INTERVAL_100 = 23500,
    PEN_T_PCIE_LATENCY = 1000, // assumed
};

#endif
