#include "program.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>

#include "assemble.h"
#include "tests/support/test.h"

enum { DATA_BYTES = 0x80000, DATA_ALIGN = 64 };

uint64_t next_random(uint64_t *state) {
    return test_random(state);
}

unsigned pick_bit(program *p, uint64_t bits) {
    for (unsigned skip = below(p, __builtin_popcountll(bits)); skip; skip--)
        bits &= bits - 1;
    return __builtin_ctzll(bits);
}

void begin_program(program *p, uint64_t seed, uint64_t salt, const bool *dropped, FILE *listing) {
    p->seed = seed;
    p->random = seed ^ salt;
    p->random = next_random(&p->random);
    p->style = ~p->random;
    p->dropped = dropped;
    p->listing = listing;
    p->parts = p->depth = p->step_count = p->round = p->core_count = p->pool_used = 0;
    p->muted = false;
    memset(p->claimed, 0, sizeof p->claimed);
    p->next_l1 = FIRST_DATA + DATA_ALIGN * below(p, (PEN_L1_BYTES - FIRST_DATA - DATA_BYTES) / DATA_ALIGN);
}

bool begin_part(program *p) {
    assert(p->parts < MAX_PARTS && p->depth < MAX_PART_DEPTH);
    uint64_t own = next_random(&p->random);
    p->outer[p->depth].random = p->random;
    p->outer[p->depth++].muted = p->muted;
    p->random = own;
    p->style = ~own;
    p->muted |= p->dropped && p->dropped[p->parts];
    p->live[p->parts++] = !p->muted;
    return true;
}

bool end_part(program *p) {
    p->random = p->outer[--p->depth].random;
    p->style = ~p->random;
    p->muted = p->outer[p->depth].muted;
    return false;
}

void note(program *p, const char *format, ...) {
    if (!p->listing || p->muted)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(p->listing, format, arguments);
    va_end(arguments);
    fputc('\n', p->listing);
}

pen_grid_xy tile_at(unsigned index) {
    return (pen_grid_xy){pen_grid_column_x(index % PEN_GRID_COLUMNS), PEN_GRID_FIRST_ROW_Y + index / PEN_GRID_COLUMNS};
}

pen_grid_xy home_tile(const program *p) {
    return tile_at(p->seed % TILES);
}

core *add_core(program *p, pen_grid_xy tile, pen_risc risc) {
    assert(p->core_count < MAX_CORES);
    p->claimed[(tile.y - PEN_GRID_FIRST_ROW_Y) * PEN_GRID_COLUMNS + pen_grid_x_column(tile.x)] = true;
    core *c = &p->cores[p->core_count++];
    c->tile = tile;
    c->risc = risc;
    c->count = 0;
    return c;
}

uint32_t code_address(const core *c, unsigned word) {
    return FIRST_CODE + 4 * (c->risc * CODE_WORDS + word);
}

uint32_t allocate_l1(program *p, uint32_t bytes) {
    uint32_t address = p->next_l1;
    p->next_l1 += pen_round_up(bytes, DATA_ALIGN);
    assert(p->next_l1 <= PEN_L1_BYTES);
    return address;
}

static void add_step(program *p, phase when, step s) {
    assert(p->step_count < MAX_STEPS);
    s.time = p->round * PHASES + when;
    if (!p->muted)
        p->steps[p->step_count++] = s;
}

uint8_t *host_write(program *p, phase when, place at, uint32_t bytes) {
    uint8_t *data = p->pool + p->pool_used;
    p->pool_used += bytes;
    assert(p->pool_used <= POOL_BYTES);
    add_step(p, when, (step){.verb = WRITE, .at = at, .bytes = bytes, .data = data});
    return data;
}

void host_write_word(program *p, phase when, place at, uint32_t value) {
    note(p, "host         (%d,%d) %#" PRIx64 " = %#x", at.tile.x, at.tile.y, at.address, value);
    memcpy(host_write(p, when, at, sizeof value), &value, sizeof value);
}

void host_write_noise(program *p, phase when, place at, uint32_t bytes) {
    uint8_t *data = host_write(p, when, at, bytes);
    uint64_t state = random_word(p);
    for (uint32_t done = 0; done < bytes; done += sizeof state) {
        uint64_t noise = next_random(&state);
        memcpy(data + done, &noise, PEN_MIN(bytes - done, sizeof noise));
    }
}

void host_await(program *p, phase when, place at, uint32_t value) {
    add_step(p, when, (step){.verb = AWAIT, .at = at, .value = value});
}

void observe(program *p, phase when, place at, uint32_t bytes, const char *what) {
    add_step(p, when, (step){.verb = OBSERVE, .at = at, .bytes = bytes, .value = UINT32_MAX, .what = what});
}

void observe_bits(program *p, phase when, place at, uint32_t mask, const char *what) {
    add_step(p, when, (step){.verb = OBSERVE, .at = at, .bytes = 4, .value = mask, .what = what});
}

// A core reaches its code by a jump from its default reset address, or by the override registers.
static void load_core(program *p, core *c, bool override) {
    place flag = {c->tile, FIRST_FLAG + 4 * c->risc};
    fence(p, c);
    store_constant(p, c, flag.address, 1);
    emit(p, c, encode_jal(ZERO, 0));
    uint32_t entry = code_address(c, 0);
    memcpy(host_write(p, BEFORE, (place){c->tile, entry}, 4 * c->count), c->words, 4 * c->count);
    host_write_word(p, BEFORE, flag, 0);
    host_await(p, STOPPING, flag, 1);

    uint32_t reset = PEN_DEFAULT_RESET_PC(c->risc);
    if (!override || c->risc == PEN_BRISC)
        host_write_word(p, BEFORE, (place){c->tile, reset}, encode_jal(ZERO, entry - reset));
    else if (c->risc == PEN_NCRISC)
        host_write_word(p, BEFORE, (place){c->tile, PEN_NCRISC_RESET_PC}, entry);
    else
        host_write_word(p, BEFORE, (place){c->tile, PEN_TRISC_RESET_PC(c->risc - PEN_TRISC0)}, entry);
    host_write_word(p, BEFORE, (place){c->tile, PEN_NCRISC_RESET_PC_OVERRIDE}, override);
    host_write_word(p, BEFORE, (place){c->tile, PEN_TRISC_RESET_PC_OVERRIDE}, override ? 7 : 0);
}

// What soft reset holds once the first `count` cores have been released, one by one.
static uint32_t held_after(const program *p, pen_grid_xy tile, unsigned count) {
    uint32_t held = PEN_SOFT_RESET_ALL_RISCS;
    for (const core *c = p->cores; c < p->cores + count; c++)
        if (c->tile.x == tile.x && c->tile.y == tile.y)
            held &= ~PEN_SOFT_RESET_BIT(c->risc);
    return held;
}

void run_cores(program *p) {
    FILE *listing = p->listing;
    p->listing = NULL;
    bool override = chance(p, 30);
    for (unsigned i = 0; i < p->core_count; i++) {
        core *c = &p->cores[i];
        load_core(p, c, override);
        host_write_word(p, STARTING, (place){c->tile, PEN_SOFT_RESET}, held_after(p, c->tile, i + 1));
    }
    for (unsigned i = 0; i < p->core_count; i++)
        host_write_word(p, STOPPING, (place){p->cores[i].tile, PEN_SOFT_RESET}, PEN_SOFT_RESET_ALL_RISCS);
    p->core_count = 0;
    p->round++;
    p->listing = listing;
}
