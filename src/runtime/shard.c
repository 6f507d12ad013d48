// Addresses and banks are planned apart: an operand takes the same range of addresses in every bank, and its pieces are
// dealt round the banks.
#include "penrose/shard.h"

#include <inttypes.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/gcd.h"
#include "hw/grid.h"

enum { NOCS = 2 };

typedef struct {
    uint64_t base, bytes; // no bytes until it has been placed
} range;

typedef struct {
    const pen_chip_info *chip;
    const pen_shard_request *request;
    uint64_t end;
    range ranges[PEN_MAX_BANKS];           // by operand
    pen_grid_xy noc0[PEN_MAX_BANKS][NOCS]; // the endpoint of each bank for each NoC
    uint32_t dealing_order[PEN_MAX_BANKS]; // of the banks
    uint32_t streams[PEN_MAX_BANKS][NOCS];
} planner;

// A bank can hang if one NoC uses several of its endpoints, or both NoCs use one (errata BH-76 and SYS-1419). So all
// plans, the driver and the board's firmware keep to the endpoints that the chip's description names.
static bool find_endpoint(const pen_chip_info *chip, uint32_t bank, uint32_t noc, pen_grid_xy *noc0) {
    const pen_harvest harvest = {(uint16_t)chip->enabled_columns, (uint8_t)chip->enabled_banks, 0};
    const uint8_t endpoint = chip->bank_endpoint_for_noc[bank][noc];
    if (endpoint >= PEN_BANK_ENDPOINTS)
        return false;
    const pen_xy at = chip->bank_endpoints[bank][endpoint];
    return pen_grid_to_noc0(harvest, 0, (pen_grid_xy){at.x, at.y}, noc0) && pen_grid_kind_at(*noc0) == PEN_GRID_DRAM &&
           pen_grid_bank_at(*noc0) == pen_grid_physical_bank(harvest, bank);
}

static pen_status find_endpoints(planner *p, pen_error *err) {
    const pen_chip_info *chip = p->chip;
    if (chip->banks == 0 || chip->banks > PEN_MAX_BANKS || chip->bank_bytes > PEN_BANK_BYTES)
        return pen_fail(err, PEN_ERR_ARGUMENT, "no chip has %u banks of %" PRIu64 " bytes", chip->banks,
                        chip->bank_bytes);
    for (uint32_t bank = 0; bank < chip->banks; bank++)
        for (uint32_t noc = 0; noc < NOCS; noc++)
            if (!find_endpoint(chip, bank, noc, &p->noc0[bank][noc]))
                return pen_fail(err, PEN_ERR_ARGUMENT, "the chip's description gives bank %u no endpoint for NoC %u",
                                bank, noc);
    return PEN_OK;
}

static pen_status check_request(const planner *p, size_t capacity, pen_error *err) {
    const pen_shard_request *r = p->request;
    const uint32_t cores = p->chip->columns * p->chip->rows;
    if (r->cores == 0 || r->cores > cores)
        return pen_fail(err, PEN_ERR_ARGUMENT, "a group has 1 to %u cores on this chip, not %u", cores, r->cores);
    if (r->operand_count == 0 || !r->operands)
        return pen_fail(err, PEN_ERR_ARGUMENT, "there are no operands to plan");
    if (r->operand_count > p->chip->banks)
        return pen_fail(err, PEN_ERR_RANGE, "a core's %u operands cannot lie in different banks: the chip has %u",
                        r->operand_count, p->chip->banks);
    if ((unsigned)r->coords > PEN_COORDS_TRANSLATED)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%d is not a coordinate system", (int)r->coords);
    if (r->start > p->end || p->end > p->chip->bank_bytes)
        return pen_fail(err, PEN_ERR_RANGE,
                        "addresses 0x%" PRIx64 " to 0x%" PRIx64 " are not within a bank of 0x%" PRIx64 " bytes",
                        r->start, p->end, p->chip->bank_bytes);
    if (capacity < (size_t)r->cores * r->operand_count)
        return pen_fail(err, PEN_ERR_RANGE, "%u operands on %u cores need room for more than %zu pieces",
                        r->operand_count, r->cores, capacity);
    return PEN_OK;
}

static pen_status check_operand(const planner *p, uint32_t index, pen_error *err) {
    const pen_shard_operand *operand = &p->request->operands[index];
    if (operand->bytes_per_core == 0)
        return pen_fail(err, PEN_ERR_ARGUMENT, "operand %u is empty", index);
    if (operand->bytes_per_core > p->chip->bank_bytes) // which also keeps later sums far from wrapping
        return pen_fail(err, PEN_ERR_RANGE, "operand %u has %" PRIu64 " bytes a core, but a bank holds %" PRIu64, index,
                        operand->bytes_per_core, p->chip->bank_bytes);
    if (operand->noc >= NOCS)
        return pen_fail(err, PEN_ERR_ARGUMENT, "operand %u names NoC %u; there are NoC 0 and NoC 1", index,
                        operand->noc);
    if (operand->has_base && operand->base % PEN_SHARD_ALIGNMENT)
        return pen_fail(err, PEN_ERR_ARGUMENT, "operand %u has base 0x%" PRIx64 ", which is not a multiple of %d",
                        index, operand->base, PEN_SHARD_ALIGNMENT);
    return PEN_OK;
}

static uint64_t piece_stride(const pen_shard_operand *operand) {
    return pen_round_up(operand->bytes_per_core, PEN_SHARD_ALIGNMENT);
}

static uint64_t bytes_per_bank(const planner *p, uint32_t index) {
    return piece_stride(&p->request->operands[index]) * pen_ceil_div(p->request->cores, p->chip->banks);
}

static bool fits(const planner *p, range r) {
    return r.base >= p->request->start && r.base <= p->end && r.bytes <= p->end - r.base;
}

// A placed operand that `r` overlaps, or NULL.
static const range *obstacle(const planner *p, range r) {
    for (const range *other = p->ranges; other < p->ranges + p->request->operand_count; other++)
        if (r.base < other->base + other->bytes && other->base < r.base + r.bytes)
            return other;
    return NULL;
}

static pen_status place_at_base(planner *p, uint32_t index, pen_error *err) {
    const range r = {p->request->operands[index].base, bytes_per_bank(p, index)};
    if (!fits(p, r))
        return pen_fail(err, PEN_ERR_RANGE,
                        "operand %u takes %" PRIu64 " bytes of each bank from 0x%" PRIx64
                        ", which is not within 0x%" PRIx64 " to 0x%" PRIx64,
                        index, r.bytes, r.base, p->request->start, p->end);
    const range *other = obstacle(p, r);
    if (other)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "operand %u at 0x%" PRIx64 " to 0x%" PRIx64 " overlaps operand %td at 0x%" PRIx64
                        " to 0x%" PRIx64,
                        index, r.base, r.base + r.bytes, other - p->ranges, other->base, other->base + other->bytes);
    p->ranges[index] = r;
    return PEN_OK;
}

static pen_status place_in_first_gap(planner *p, uint32_t index, pen_error *err) {
    range r = {pen_round_up(p->request->start, PEN_SHARD_ALIGNMENT), bytes_per_bank(p, index)};
    for (const range *other = obstacle(p, r); other; other = obstacle(p, r))
        r.base = other->base + other->bytes;
    if (!fits(p, r))
        return pen_fail(err, PEN_ERR_MEMORY,
                        "operand %u takes %" PRIu64 " bytes of each bank, and no gap between 0x%" PRIx64
                        " and 0x%" PRIx64 " is that large",
                        index, r.bytes, p->request->start, p->end);
    p->ranges[index] = r;
    return PEN_OK;
}

static pen_status place_operands(planner *p, pen_error *err) {
    const pen_shard_request *r = p->request;
    for (uint32_t i = 0; i < r->operand_count; i++) {
        PEN_TRY(check_operand(p, i, err));
        if (r->operands[i].has_base)
            PEN_TRY(place_at_base(p, i, err));
    }
    for (uint32_t i = 0; i < r->operand_count; i++)
        if (!r->operands[i].has_base)
            PEN_TRY(place_in_first_gap(p, i, err));
    return PEN_OK;
}

// A piece's place in the dealing order. Each operand starts where the one before it ended, which keeps the banks level.
// Whenever that would repeat an earlier start, and so put two of a core's operands in one bank, it moves on by one.
static uint32_t seat_of(const planner *p, uint32_t operand, uint32_t core) {
    const uint32_t cores = p->request->cores, banks = p->chip->banks;
    const uint32_t period = banks / (uint32_t)pen_gcd(cores, banks);
    return (operand * cores + operand / period + core) % banks;
}

// Data leaves an endpoint along its row on NoC 0, and arrives along it on NoC 1 (BlackholeA0/NoC/RoutingPaths.md).
// This counts the streams that have been given a bank so far.
static uint32_t streams_on_row(const planner *p, uint32_t noc, uint8_t y) {
    uint32_t streams = 0;
    for (uint32_t bank = 0; bank < p->chip->banks; bank++)
        streams += p->noc0[bank][noc].y == y ? p->streams[bank][noc] : 0;
    return streams;
}

// Of the banks not in the mask `taken`, the one where `load` meets the fewest streams; the lowest if several do.
static uint32_t quietest_bank(const planner *p, uint32_t taken, const uint32_t load[NOCS]) {
    uint32_t best = 0, fewest = UINT32_MAX;
    for (uint32_t bank = 0; bank < p->chip->banks; bank++) {
        uint32_t met = 0;
        for (uint32_t noc = 0; noc < NOCS; noc++)
            met += load[noc] * streams_on_row(p, noc, p->noc0[bank][noc].y);
        if (!(taken >> bank & 1) && met < fewest) {
            best = bank;
            fewest = met;
        }
    }
    return best;
}

static void choose_banks(planner *p) {
    const pen_shard_request *r = p->request;
    uint32_t loads[PEN_MAX_BANKS][NOCS] = {0}, taken = 0;
    for (uint32_t operand = 0; operand < r->operand_count; operand++)
        for (uint32_t core = 0; core < r->cores; core++)
            loads[seat_of(p, operand, core)][r->operands[operand].noc]++;
    for (uint32_t seat = 0; seat < p->chip->banks; seat++) {
        uint32_t bank = quietest_bank(p, taken, loads[seat]);
        p->dealing_order[seat] = bank;
        memcpy(p->streams[bank], loads[seat], sizeof loads[seat]);
        taken |= 1u << bank;
    }
}

static pen_xy name_endpoint(const planner *p, uint32_t bank, uint32_t noc) {
    const uint8_t endpoint = p->chip->bank_endpoint_for_noc[bank][noc];
    pen_grid_xy at = p->noc0[bank][noc];
    switch (p->request->coords) {
    case PEN_COORDS_LOGICAL: return (pen_xy){(uint8_t)bank, endpoint};
    case PEN_COORDS_TRANSLATED: return p->chip->bank_endpoints[bank][endpoint];
    case PEN_COORDS_NOC1: at = pen_grid_mirror(at); break;
    case PEN_COORDS_NOC0: break;
    }
    return (pen_xy){at.x, at.y};
}

static pen_shard_piece piece_of(const planner *p, uint32_t index, uint32_t core) {
    const pen_shard_operand *operand = &p->request->operands[index];
    const uint32_t bank = p->dealing_order[seat_of(p, index, core)];
    return (pen_shard_piece){
        .bank = bank,
        .endpoint = name_endpoint(p, bank, operand->noc),
        .address = p->ranges[index].base + core / p->chip->banks * piece_stride(operand),
        .source_offset = operand->partitioned ? core * operand->bytes_per_core : 0,
    };
}

static pen_shard_quality judge(const planner *p) {
    pen_shard_quality q = {.fewest_streams_on_a_bank = UINT32_MAX};
    for (uint32_t bank = 0; bank < p->chip->banks; bank++) {
        uint32_t on_bank = 0;
        for (uint32_t noc = 0; noc < NOCS; noc++) {
            uint32_t own = p->streams[bank][noc], on_row = streams_on_row(p, noc, p->noc0[bank][noc].y);
            q.endpoints_used += own > 0;
            q.endpoints_sharing_a_row += own > 0 && on_row > own;
            q.streams_sharing_a_row += on_row > 1 ? own : 0;
            on_bank += own;
        }
        q.most_streams_on_a_bank = PEN_MAX(q.most_streams_on_a_bank, on_bank);
        q.fewest_streams_on_a_bank = PEN_MIN(q.fewest_streams_on_a_bank, on_bank);
    }
    return q;
}

pen_status pen_plan_shards(const pen_chip_info *chip, const pen_shard_request *request, pen_shard_piece *pieces,
                           size_t capacity, pen_shard_quality *quality, pen_error *err) {
    planner p = {chip, request, .end = request->end ? request->end : chip->bank_bytes};
    PEN_TRY(find_endpoints(&p, err));
    PEN_TRY(check_request(&p, pieces ? capacity : 0, err));
    PEN_TRY(place_operands(&p, err));
    choose_banks(&p);
    for (uint32_t operand = 0; operand < request->operand_count; operand++)
        for (uint32_t core = 0; core < request->cores; core++)
            *pieces++ = piece_of(&p, operand, core);
    if (quality)
        *quality = judge(&p);
    return PEN_OK;
}
