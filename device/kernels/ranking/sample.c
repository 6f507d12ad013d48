// Draws an index from each row of logits. All cores are one team, and each keeps its part of the row in L1.
//
// Top-k is the least key of the team's heap. Top-p needs no sorting: a draw stands if the weight that ranks before it
// is less than p of the whole. If not, the next draw is among the values that rank before it, which halves them.
// Min-p comes last, as in transformers: what it drops is never drawn, but still counts towards top-p's whole.
#include "device/kernels/ranking/penalty.h"

#define ONE 0x3F800000u

// A value that may still be drawn.
typedef struct {
    uint32_t at, weight; // `at` counts from the start of the member's part
} entry;

typedef struct {
    team team;
    pen_group group;
    uint32_t entries; // in PEN_RANK_WEIGHTS
    uint64_t random;
} sampler;

// All but `top_k` are the bits of an fp32.
typedef struct {
    uint32_t temperature, top_k, top_p, min_p, penalty;
} settings;

// SplitMix64.
PEN_INLINE uint64_t next_random(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

// `fraction` counts in 2^-32.
PEN_INLINE uint64_t share_of(uint64_t whole, uint32_t fraction) {
    return (whole >> 32) * fraction + high_product(whole, fraction);
}

// Gives every member the reports of all. The leader sends a copy, since the next round may overwrite what it received.
PEN_FUNCTION const pen_report *exchange(sampler *s, uint64_t first, uint64_t second) {
    pen_report *received = MEMORY(PEN_RANK_TABLES), *table = received + s->team.size;
    received[s->team.member] = (pen_report){first, second};
    send_to_leader(&s->team, REPORTS, &received[s->team.member], sizeof *received);
    if (s->team.member) {
        pen_group_receive(&s->group);
        return table;
    }
    for (uint32_t member = 0; member < s->team.size; member++)
        table[member] = received[member];
    pen_publish();
    pen_group_send(&s->group, PEN_ADDRESS(table), s->team.size * sizeof *table);
    return table;
}

PEN_INLINE uint64_t total_weight(const sampler *s, const pen_report *weights) {
    uint64_t total = 0;
    for (uint32_t member = 0; member < s->team.size; member++)
        total += weights[member].first;
    return total;
}

// Lists the values from the key `least` up that weigh `lightest` or more. Returns each member's listed weight, and
// second, the weight that it left out as too light.
PEN_FUNCTION const pen_report *weigh(sampler *s, scales scale, key least, uint32_t lightest) {
    const uint32_t *values = MEMORY(PEN_RANK_VALUES);
    entry *entries = MEMORY(PEN_RANK_WEIGHTS), *next = entries;
    key floor = make_key(floor_bits(scale), UINT32_MAX);
    // Two ranks down, since the sieve tells the two zeros apart.
    sieve sifting = sieve_above((least > floor ? least : floor) - ((key)2 << 32));
    uint64_t total = 0, dropped = 0;
    for (uint32_t i = 0, count = s->team.count; i < count; i++) {
        if (!passes(sifting, values[i]) && (i = next_passing(values, i, count, sifting)) == count)
            break;
        if (least && make_key(values[i], s->team.first + i) < least)
            continue;
        uint32_t weight = weight_of(scale, values[i]);
        if (weight >= lightest) {
            *next++ = (entry){i, weight};
            total += weight;
        } else {
            dropped += weight;
        }
    }
    s->entries = next - entries;
    return exchange(s, total, dropped);
}

PEN_INLINE key key_of(const sampler *s, entry e) {
    return make_key(((const uint32_t *)MEMORY(PEN_RANK_VALUES))[e.at], s->team.first + e.at);
}

// Keeps only the values that rank before `bound`, and returns each member's weight.
PEN_FUNCTION const pen_report *keep_before(sampler *s, key bound) {
    entry *entries = MEMORY(PEN_RANK_WEIGHTS), *next = entries;
    uint64_t total = 0;
    for (const entry *e = entries, *end = e + s->entries; e < end; e++)
        if (key_of(s, *e) > bound) {
            total += e->weight;
            *next++ = *e;
        }
    s->entries = next - entries;
    return exchange(s, total, 0);
}

PEN_FUNCTION key draw(sampler *s, const pen_report *weights) {
    uint64_t point = share_of(total_weight(s, weights), next_random(&s->random) >> 32);
    uint32_t owner = 0;
    while (owner + 1 < s->team.size && point >= weights[owner].first)
        point -= weights[owner++].first;
    key drawn = 0;
    if (owner == s->team.member && s->entries) {
        const entry *e = MEMORY(PEN_RANK_WEIGHTS), *last = e + s->entries - 1;
        for (; e < last && point >= e->weight; e++)
            point -= e->weight;
        drawn = key_of(s, *e);
    }
    return exchange(s, drawn, 0)[owner].first;
}

// The row's best key, and its k-th best; 0 for a k of 0.
PEN_INLINE pen_report find_range(const pen_ranking *args, sampler *s, uint32_t k) {
    uint32_t size = k ? k : 1;
    key *heap = start_heap(args, &s->team, size);
    scan_values(s->team.first, s->team.count, heap, size);
    merge_heaps(args, &s->team, heap, size);
    key best = heap[0];
    for (uint32_t i = 1; i < k && !s->team.member; i++)
        best = heap[i] > best ? heap[i] : best;
    return *exchange(s, best, k ? heap[0] : 0);
}

// The least weight that min-p keeps; never 0.
PEN_INLINE uint32_t lightest_weight(uint32_t min_p) {
    uint32_t shift = pen_min(exponent_of(ONE) - exponent_of(min_p), WEIGHT_BITS);
    return significand_of(min_p) << (WEIGHT_BITS - MANTISSA_BITS) >> shift;
}

PEN_INLINE key sample_row(const pen_ranking *args, sampler *s, const settings *asked) {
    uint32_t p = asked->top_p;
    pen_report range = find_range(args, s, asked->top_k);
    uint32_t best = key_bits(range.first);
    if (exponent_of(asked->temperature) && best > INFINITE && exponent_of(best) == UINT8_MAX)
        pen_kernel_fail("the logits hold NaN or are all -inf, as at index", key_index(range.first));
    if (asked->top_k == 1 || exponent_of(best) == UINT8_MAX)
        return range.first;
    const pen_report *weights =
        weigh(s, make_scales(best, asked->temperature), range.second, lightest_weight(asked->min_p));
    if (!p || p == ONE)
        return draw(s, weights);
    uint64_t whole = total_weight(s, weights);
    for (uint32_t member = 0; member < s->team.size; member++)
        whole += weights[member].second;
    uint32_t fraction = significand_of(p) << (31 - MANTISSA_BITS) >> pen_min(exponent_of(ONE) - 1 - exponent_of(p), 31);
    uint64_t limit = share_of(whole, fraction);
    for (;;) {
        key drawn = draw(s, weights);
        weights = keep_before(s, drawn);
        uint64_t before = total_weight(s, weights);
        if (before < limit || !before || pen_stop_requested())
            return drawn;
    }
}

PEN_INLINE bool check_settings(const pen_sample_args *args, const settings *asked) {
    if (asked->temperature >= INFINITE)
        pen_kernel_fail("the temperature must be finite and not negative; its bits are", asked->temperature);
    else if (asked->top_p > ONE)
        pen_kernel_fail("top_p must be from 0 to 1; its bits are", asked->top_p);
    else if (asked->min_p > ONE)
        pen_kernel_fail("min_p must be from 0 to 1; its bits are", asked->min_p);
    else if (asked->top_k > args->ranking.list_keys)
        pen_kernel_fail("top_k is past its limit:", asked->top_k);
    else if (asked->penalty >= INFINITE || !exponent_of(asked->penalty))
        pen_kernel_fail("repetition_penalty must be finite and positive; its bits are", asked->penalty);
    else if (asked->penalty != ONE && !args->seen.layout)
        pen_kernel_fail("repetition_penalty needs the tensor `seen`; its bits are", asked->penalty);
    else
        return true;
    return false;
}

PEN_READER void sample_read(const pen_sample_args *args) {
    const pen_ranking *ranking = &args->ranking;
    uint32_t temperature = pen_evaluate(args->temperature), penalty = pen_evaluate(args->repetition_penalty);
    uint32_t k = exponent_of(temperature) ? pen_evaluate(args->top_k) : 1;
    settings asked = {temperature, k < ranking->in.cols ? k : 0, pen_evaluate(args->top_p), pen_evaluate(args->min_p),
                      penalty ? penalty : ONE};
    if (!check_settings(args, &asked))
        return;
    sampler s = {.team = join_team(ranking), .group = pen_group_join(pen_cores(), BROADCASTS)};
    uint64_t seeds = (uint64_t)pen_evaluate(args->seed) << 32 | pen_evaluate(args->draw);
    seeds = next_random(&seeds);
    for (uint32_t row = 0; row < pen_tiles_down_all(&ranking->in); row++) {
        s.random = next_random(&seeds);
        if (s.team.count)
            read_values(ranking, row, s.team.first, s.team.count);
        if (s.team.count && asked.penalty != ONE)
            penalize_seen(&args->seen, &s.team, row, asked.penalty);
        key drawn = sample_row(ranking, &s, &asked);
        if (!s.team.member)
            write_keys(&ranking->indices, row, &drawn, true);
    }
}
