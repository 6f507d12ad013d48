#include "fuzz.h"
#include "tests/emulator/differential/families.h"

enum { MAX_CHANGES = 6, MAX_REGISTER_BYTES = 4 };

// Code, and single words, which go to registers. Other bytes are data, where any value is ordinary.
static bool is_worth_damaging(const step *s) {
    return s->verb == WRITE && (s->bytes == MAX_REGISTER_BYTES || s->at.address < FIRST_DATA);
}

// The n-th such word, counting round and round.
static uint8_t *find_word(program *p, uint32_t n) {
    uint32_t total = 0;
    for (const step *s = p->steps; s < p->steps + p->step_count; s++)
        total += is_worth_damaging(s) ? s->bytes / 4 : 0;
    n %= PEN_MAX(total, 1);
    for (const step *s = p->steps; s < p->steps + p->step_count; s++) {
        if (!is_worth_damaging(s))
            continue;
        if (n < s->bytes / 4)
            return p->pool + (s->data - p->pool) + 4 * n;
        n -= s->bytes / 4;
    }
    return p->pool;
}

// The upper bits hold the operands of most instructions, so changing them leaves one that still decodes.
static uint32_t take_damage(input *in) {
    uint32_t kind = take(in, 1), bits = take(in, 4);
    switch (kind % 4) {
    case 0: return bits;
    case 1: return bits & 0x03fffc00;
    default: return 1u << bits % 32;
    }
}

void play_damaged_program(player *chip, input *in) {
    const family *kind = &families[take(in, 1) % family_count];
    program *p = generate(kind, (uint64_t)take(in, 2) * TILES, NULL, NULL); // on the tile that actions use most
    for (unsigned changes = take(in, 1) % (MAX_CHANGES + 1); changes; changes--) {
        uint8_t *bytes = find_word(p, take(in, 2));
        uint32_t word;
        memcpy(&word, bytes, sizeof word);
        word ^= take_damage(in);
        memcpy(bytes, &word, sizeof word);
    }
    play(chip, p);
}
