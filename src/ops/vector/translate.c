// From a kernel's vector functions to routines, as assembly text (docs/vector-functions.md). device/lib/vector.h is the
// device's side: it says what each function's two symbols are.
#include <string.h>

#include "device/kernels/common/routine_place.h"
#include "hw/tensix_config.h"
#include "ops/expression/assemble.h"
#include "ops/vector/machine.h"
#include "runtime/signature.h"
#include "runtime/source.h"

#define ROUTINE_PREFIX "pen_routine_"
#define AIM PEN_INSN(SETC16, .index = PEN_CFG_WORD(PEN_THD_DEST_OFFSET)) // plus a row of Dest

enum { SP = 2, A0 = 10 };

typedef struct {
    uint32_t tiles; // with those that it spills to; 0 if there is no such variant
    pen_assembly assembly;
} variant;

typedef struct {
    const char *name;
    pen_machine machine;
    pen_lane_state state;
    pen_argument_kind kinds[PEN_VECTOR_TILES]; // of the elements
    value loads[PEN_VECTOR_TILES];
    uint32_t read, written; // masks of tiles
    variant least, roomy;   // with as few tiles as will do; and if more make it faster, with those
} routine;

// The type that the first parameter points to repeats, as in an array.
static pen_status find_kinds(routine *r, pen_symbol function, pen_error *err) {
    pen_signature pointee = {0};
    pen_status status = pen_signature_of_function(r->machine.image, function.address, &pointee, err);
    bool fits = pointee.members.count;
    for (size_t i = 0; i < pointee.members.count; i++)
        fits &= pointee.members.items[i].bytes == 4 && pointee.members.items[i].offset == 4 * i;
    for (uint32_t i = 0; fits && i < PEN_VECTOR_TILES; i++)
        r->kinds[i] = pointee.members.items[i % pointee.members.count].kind;
    free(pointee.members.items);
    if (status != PEN_OK || fits)
        return status;
    return pen_machine_fail(&r->machine, "a vector function's first parameter must point to its elements: float, "
                                         "int32_t or uint32_t, or a struct of those");
}

// Dest holds signed integers as sign and magnitude.
static value swap_form(routine *r, uint32_t tile, value x) {
    pen_sfpu_code *c = &r->machine.terms.code;
    return r->kinds[tile] == PEN_ARGUMENT_SIGNED ? from_vc(c, PEN_INSN(SFPCAST, .mod1 = PEN_SFPCAST_INT_SWAP_FORM), x)
                                                 : x;
}

static pen_SFPLOAD place_of(uint32_t tile) {
    return (pen_SFPLOAD){
        .imm10 = tile * PEN_ROUTINE_TILE_ROWS, .addr_mod = PEN_ROUTINE_ADDR_MOD, .mod0 = PEN_SFPU_FMT_INT32};
}

static pen_status make_code(routine *r, pen_symbol function) {
    pen_terms *t = &r->machine.terms;
    pen_term_ref before[PEN_VECTOR_TILES];
    for (uint32_t i = 0; i < PEN_VECTOR_TILES; i++) {
        r->loads[i] =
            pen_sfpu_node_add(&t->code, (pen_sfpu_node){PEN_SSA_LOAD, .word = pen_encode_SFPLOAD(place_of(i))});
        r->state.tiles[i] = before[i] = pen_term_of(t, swap_form(r, i, r->loads[i]));
    }
    r->state.x[SP] = pen_known(PEN_VECTOR_STACK_END);
    r->state.x[A0] = pen_known(PEN_VECTOR_TILES_ADDRESS);
    for (uint32_t i = 1; i <= PEN_PARAMETERS; i++)
        r->state.x[A0 + i] = (pen_term_ref){i};
    PEN_TRY(pen_machine_call(&r->machine, function, &r->state, 0));
    for (uint32_t i = 0; i < PEN_VECTOR_TILES; i++) {
        if (pen_terms_equal(r->state.tiles[i], before[i]))
            continue;
        r->written |= 1u << i;
        pen_SFPLOAD place = place_of(i);
        uint32_t word = PEN_INSN(SFPSTORE, .imm10 = place.imm10, .addr_mod = place.addr_mod, .mod0 = place.mod0);
        value result = swap_form(r, i, pen_lanes_of(t, r->state.tiles[i]));
        pen_sfpu_node_add(&t->code, (pen_sfpu_node){PEN_SSA_STORE, .word = word, .inputs = {[PEN_IN_VC] = result}});
    }
    return PEN_OK;
}

// A node's inputs come before it.
static pen_status find_loads(routine *r, pen_error *err) {
    const pen_sfpu_code *c = &r->machine.terms.code;
    bool *is_needed = c->out_of_memory ? NULL : calloc(c->nodes.count, sizeof *is_needed);
    if (!is_needed)
        return pen_fail_no_memory(err);
    for (value x = c->nodes.count; x--;)
        for (uint32_t i = 0; i < PEN_SSA_INPUTS && (is_needed[x] || node_of(c, x)->kind == PEN_SSA_STORE); i++)
            is_needed[node_of(c, x)->inputs[i]] = true;
    for (uint32_t i = 0; i < PEN_VECTOR_TILES; i++)
        r->read |= is_needed[r->loads[i]] << i;
    free(is_needed);
    return PEN_OK;
}

// If the last tile is only written, the rows of it that are still to come can take spills too.
static pen_status assemble_for(routine *r, uint32_t tiles, variant *made, pen_error *err) {
    uint32_t used = PEN_MAX(r->machine.tiles_used, 1);
    pen_spill_rows rows = pen_spare_rows(used, tiles);
    if (rows.count && (r->written & ~r->read) >> (used - 1))
        rows = (pen_spill_rows){rows.first - PEN_ROUTINE_TILE_ROWS + PEN_SFPU_ROWS,
                                (tiles - used) * PEN_ROUTINE_TILE_ROWS};
    pen_status status = pen_assemble(&r->machine.terms.code, 0, rows, &made->assembly, err);
    made->tiles = status == PEN_OK ? tiles : 0;
    return status == PEN_ERR_UNSUPPORTED ? PEN_OK : status;
}

static pen_status assemble(routine *r, pen_symbol function, pen_error *err) {
    enum { HALF_TILES = PEN_VECTOR_TILES / 2 };
    PEN_TRY(find_loads(r, err));
    for (uint32_t tiles = PEN_MAX(r->machine.tiles_used, 1); tiles <= PEN_VECTOR_TILES && !r->least.tiles; tiles++)
        PEN_TRY(assemble_for(r, tiles, &r->least, err));
    r->machine.pc = function.address;
    if (!r->least.tiles)
        return pen_machine_fail(&r->machine,
                                "the function has more values alive at once than the SFPU's 8 registers and "
                                "the tiles of Dest that it leaves free can hold: split it in two");
    uint32_t roomy = r->least.tiles <= HALF_TILES ? HALF_TILES : PEN_VECTOR_TILES;
    if (roomy > r->least.tiles)
        PEN_TRY(assemble_for(r, roomy, &r->roomy, err));
    if (r->roomy.assembly.cycles >= r->least.assembly.cycles)
        r->roomy.tiles = 0;
    return PEN_OK;
}

// Text.

static void print_words(const uint32_t *words, const uint32_t *end, FILE *to) {
    for (; words < end; words++)
        fprintf(to, ".word 0x%08x\n", *words);
}

static void print_line(const routine *r, pen_symbol function, uint32_t number, FILE *to) {
    pen_source *source = pen_source_open(r->machine.image);
    pen_trace trace = pen_source_trace(source, function.address);
    fprintf(to, ".file %u \"", number);
    for (const char *at = trace.count ? trace.frames[0].file : r->name; *at; at++)
        fprintf(to, "\\%03o", (uint8_t)*at);
    fprintf(to, "\"\n.loc %u %u\n", number, trace.count ? trace.frames[0].line : 0);
    pen_source_close(source);
}

// A pen_vector_facts.
static void print_facts(const routine *r, FILE *to) {
    uint32_t floats = 0, integers = 0;
    for (uint32_t i = 0; i < r->machine.tiles_used; i++) {
        floats |= (r->kinds[i] == PEN_ARGUMENT_FLOAT) << i;
        integers |= (r->kinds[i] == PEN_ARGUMENT_SIGNED) << i;
    }
    fprintf(to, ".globl pen_facts_%s\n.pushsection .rodata\npen_facts_%s:\n.byte %u, %u, %u, %u, %u, %u\n.popsection\n",
            r->name, r->name, r->least.tiles, r->machine.tiles_used, r->read, r->written, floats, integers);
}

// t5 counts the tile's rows of Dest up to t6. assemble.h says what the words expect in t2, t3 and t4.
static void print_loop(const routine *r, const pen_assembly *assembly, FILE *to) {
    const uint32_t *words = assembly->words.items;
    if (assembly->body)
        print_words(words, words + assembly->body - 1, to);
    fputs("1:\nadd t0, a0, t5\nsw t0, 0(t2)\n", to);
    if (r->machine.uses_position)
        fputs("andi t4, t5, 16\nandi t3, t5, 12\nandi t0, t5, 32\nsrli t0, t0, 1\nadd t3, t3, t0\n", to);
    print_words(words + assembly->body, words + assembly->words.count - 1, to);
    bool is_near = assembly->words.count < 1000; // enough for a branch
    fprintf(to, "addi t5, t5, %d\n%s\n", PEN_SFPU_ROWS, is_near ? "bltu t5, t6, 1b" : "bgeu t5, t6, 2f\nj 1b\n2:");
    fprintf(to, ".word 0x%08x\nret\n", pen_routine_word(AIM));
}

// a0 is from pen_vector_rows.
static void print_routine(const routine *r, FILE *to) {
    fprintf(to, ".globl " ROUTINE_PREFIX "%1$s\n.type " ROUTINE_PREFIX "%1$s, @function\n" ROUTINE_PREFIX "%1$s:\n",
            r->name);
    fputs("srli t6, a0, 24\nsrli t5, a0, 16\nandi t5, t5, 0xff\nsrli t1, a0, 10\nandi t1, t1, 63\nandi a0, a0, 1023\n",
          to);
    fprintf(to, "li t2, 0x%x\nli t0, 0x%x\nadd a0, a0, t0\n", PEN_INSTRN_BUF_BASE, AIM);
    if (r->roomy.tiles)
        fprintf(to, "li t0, %u\nbltu t1, t0, 3f\nj 4f\n3:\n", r->roomy.tiles);
    print_loop(r, &r->least.assembly, to);
    if (r->roomy.tiles) {
        fputs("4:\n", to);
        print_loop(r, &r->roomy.assembly, to);
    }
    fprintf(to, ".size " ROUTINE_PREFIX "%1$s, . - " ROUTINE_PREFIX "%1$s\n", r->name);
}

static pen_status translate(routine *r, uint32_t number, FILE *to, pen_error *err) {
    pen_symbol function;
    if (!pen_symbol_named(&r->machine.symbols, r->name, &function) || !function.is_function)
        return pen_fail(err, PEN_ERR_FORMAT,
                        "%s: pen_apply takes a function that is declared with PEN_VECTOR, and %s is not",
                        r->machine.image->name, r->name);
    r->machine.pc = function.address;
    PEN_TRY(find_kinds(r, function, err));
    PEN_TRY(make_code(r, function));
    PEN_TRY(assemble(r, function, err));
    print_facts(r, to);
    print_line(r, function, number, to);
    print_routine(r, to);
    return PEN_OK;
}

static pen_status translate_named(const pen_image *image, const char *name, uint32_t number, FILE *to, pen_error *err) {
    routine *r = calloc(1, sizeof *r);
    if (!r)
        return pen_fail_no_memory(err);
    r->name = name;
    r->machine = (pen_machine){image, pen_image_section(image, ".text"), pen_image_symbols(image), .err = err};
    pen_status status = pen_terms_init(&r->machine.terms) ? translate(r, number, to, err) : pen_fail_no_memory(err);
    pen_terms_destroy(&r->machine.terms);
    free(r->least.assembly.words.items);
    free(r->roomy.assembly.words.items);
    free(r);
    return status;
}

// A unit of DWARF 4 that only points to the lines, so that reports and profiles can name each routine's function.
static const char debugging_unit[] = ".Lend:\n"
                                     ".section .debug_abbrev\n.Labbreviations:\n"
                                     ".byte 1, 0x11, 0, 0x10, 0x17, 0x11, 0x01, 0x12, 0x06, 0, 0, 0\n"
                                     ".section .debug_info\n"
                                     ".word 20\n.half 4\n.word .Labbreviations\n.byte 4, 1\n"
                                     ".word .Llines, .Lstart, .Lend - .Lstart\n"
                                     ".section .debug_line\n.Llines:\n";

pen_status pen_vector_translate(const char *name, const void *object, size_t object_bytes, const void *functions,
                                size_t function_bytes, FILE *to, pen_error *err) {
    const pen_image image = {name, functions, (const uint8_t *)functions + function_bytes};
    pen_symbols wanted = pen_image_symbols(&(pen_image){name, object, (const uint8_t *)object + object_bytes});
    fputs(".section .text.routines, \"ax\"\n.balign 4\n.Lstart:\n", to);
    for (uint32_t i = 1, count = 0; i < wanted.count; i++) {
        pen_symbol symbol = pen_symbol_at(&wanted, i);
        if (symbol.is_missing && strncmp(symbol.name, ROUTINE_PREFIX, strlen(ROUTINE_PREFIX)) == 0)
            PEN_TRY(translate_named(&image, symbol.name + strlen(ROUTINE_PREFIX), ++count, to, err));
    }
    fputs(debugging_unit, to);
    return PEN_OK;
}
