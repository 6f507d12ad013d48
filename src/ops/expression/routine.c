#include "ops/expression/routine.h"

#include <stdatomic.h>

#include "ops/expression/assemble.h"
#include "ops/expression/lower.h"
#include "ops/op.h"

// An eager caller records the same few expressions again and again, so the words of the short ones are kept. A thread
// that finds the cache in use does without it, and so none ever waits.
enum { CACHE_ENTRIES = 32, CACHED_TERMS = 12, CACHED_WORDS = 192 };

typedef struct {
    uint16_t format, is_rough;
    uint32_t dest_tiles, term_count, operand_count;
    pen_term terms[CACHED_TERMS];
} cache_key;

typedef struct {
    cache_key key;
    pen_assembly assembly; // its words are these
    uint32_t words[CACHED_WORDS];
} cache_entry;

static cache_entry cache[CACHE_ENTRIES];
static atomic_flag cache_in_use = ATOMIC_FLAG_INIT;

// NULL if the expression is too long.
static cache_entry *find_entry(const pen_expression *expression, pen_routine_site site, cache_key *key) {
    if (expression->term_count > CACHED_TERMS)
        return NULL;
    *key = (cache_key){site.format, site.is_rough, site.dest_tiles, expression->term_count, expression->operand_count};
    memcpy(key->terms, expression->terms, expression->term_count * sizeof *key->terms);
    uint64_t hash = 0;
    for (size_t at = 0; at < offsetof(cache_key, terms) + key->term_count * sizeof *key->terms; at += sizeof hash) {
        uint64_t piece;
        memcpy(&piece, (const char *)key + at, sizeof piece);
        hash = (hash ^ hash >> 32 ^ piece) * 0x9E3779B97F4A7C15;
    }
    return &cache[(hash >> 32) % CACHE_ENTRIES];
}

static pen_status compile(const pen_expression *expression, pen_routine_site site, pen_assembly *assembly,
                          pen_error *err) {
    pen_sfpu_code code;
    bool has_memory = pen_sfpu_code_init(&code);
    code.is_rough = site.is_rough;
    pen_status status =
        has_memory ? pen_assemble(&code, pen_lower_terms(&code, expression, site.format),
                                  pen_spare_rows(PEN_MAX(expression->operand_count, 1), site.dest_tiles), assembly, err)
                   : pen_fail_no_memory(err);
    pen_sfpu_code_destroy(&code);
    return status;
}

static pen_status place(pen_steps *steps, const pen_assembly *assembly, pen_routine_site site, pen_routine *routine,
                        pen_error *err) {
    size_t bytes = assembly->words.count * sizeof(uint32_t);
    pen_routine placed = {.words = assembly->words.count, .body = assembly->body};
    for (uint32_t side = 0; side < 2; side++)
        placed.stores[side] =
            PEN_INSN(SFPSTORE, .vd = assembly->results[side], .mod0 = pen_dest_mode(site.format)) >> 16;
    if (site.spare_words && placed.words <= site.spare_count) {
        memcpy(site.spare_words, assembly->words.items, bytes);
        placed.is_inline = true;
        placed.address = (char *)site.spare_words - (char *)routine;
    } else {
        PEN_TRY(pen_steps_constant(steps, assembly->words.items, bytes, &placed.address, err));
    }
    *routine = placed;
    return PEN_OK;
}

// As compile. `words` has room for CACHED_WORDS, and is where those of a cached routine are put.
static pen_status recall_or_compile(const pen_expression *expression, pen_routine_site site, uint32_t *words,
                                    pen_assembly *assembly, pen_error *err) {
    cache_key key;
    cache_entry *entry = find_entry(expression, site, &key);
    if (!entry || atomic_flag_test_and_set(&cache_in_use))
        return compile(expression, site, assembly, err);
    pen_status status = PEN_OK;
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): constants are told apart by their bits
    if (memcmp(&entry->key, &key, sizeof key) == 0) {
        *assembly = entry->assembly;
        assembly->words.items = memcpy(words, entry->words, assembly->words.count * sizeof *words);
    } else if ((status = compile(expression, site, assembly, err)) == PEN_OK && assembly->words.count <= CACHED_WORDS) {
        entry->key = key;
        entry->assembly = *assembly;
        memcpy(entry->words, assembly->words.items, assembly->words.count * sizeof *words);
    }
    atomic_flag_clear(&cache_in_use);
    return status;
}

pen_status pen_routine_at(pen_steps *steps, const pen_expression *expression, pen_routine_site site,
                          pen_routine *routine, pen_buffer *buffer, pen_routine_cost *cost, pen_error *err) {
    uint32_t words[CACHED_WORDS];
    pen_assembly assembly;
    PEN_TRY(recall_or_compile(expression, site, words, &assembly, err));
    pen_status status = place(steps, &assembly, site, routine, err);
    *buffer = pen_op_scratch(assembly.words.count * sizeof *words);
    if (cost)
        *cost = (pen_routine_cost){assembly.cycles, assembly.spills};
    if (assembly.words.items != words)
        free(assembly.words.items);
    return status;
}

pen_status pen_routine_of(pen_steps *steps, const pen_expression *expression, pen_format format, pen_routine *routine,
                          pen_buffer *buffer, pen_error *err) {
    pen_expression of_sums = *expression; // Dest holds more bits than a tensor in the operand's place would have
    for (pen_term *term = of_sums.terms; term < of_sums.terms + of_sums.term_count; term++)
        if (term->kind == PEN_TERM_OPERAND)
            term->format = pen_value_type(term->format);
    return pen_routine_at(steps, &of_sums, (pen_routine_site){format, 1}, routine, buffer, NULL, err);
}

pen_status pen_activation_expression(const char *op, pen_function function, pen_expression *expression,
                                     pen_error *err) {
    if (!pen_function_name(function))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: there is no function %u", op, function);
    if (pen_function_arity(function) != 1)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: %s is not a function of one operand", op,
                        pen_function_name(function));
    *expression = (pen_expression){0};
    uint8_t operand = pen_expression_operand(expression, 0, PEN_FP32), result;
    pen_status status =
        pen_expression_apply(expression, function == PEN_CAST ? PEN_IDENTITY : function, &operand, &result, err);
    if (status != PEN_OK)
        pen_error_prefix(err, "%s", op);
    return status;
}
