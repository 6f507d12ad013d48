// The named sections, symbols and relocations of an image that pen_image_place has accepted. What a damaged file lacks
// comes back empty.
#ifndef PEN_RUNTIME_ELF_TABLES_H
#define PEN_RUNTIME_ELF_TABLES_H

#include <stdbool.h>

#include "runtime/image.h"

// Bytes that are read from the front. Reading past the end gives zeros.
typedef struct {
    const uint8_t *at, *end;
} pen_bytes;

static inline size_t pen_bytes_left(pen_bytes bytes) {
    return bytes.end - bytes.at;
}

// What follows the first `count`.
static inline pen_bytes pen_bytes_after(pen_bytes bytes, uint64_t count) {
    return (pen_bytes){count < pen_bytes_left(bytes) ? bytes.at + count : bytes.end, bytes.end};
}

uint32_t pen_take_number(pen_bytes *bytes, uint32_t size); // little-endian, of up to 4 bytes
uint32_t pen_take_leb128(pen_bytes *bytes);
const char *pen_take_string(pen_bytes *bytes); // "" if it has no end

pen_bytes pen_image_section(const pen_image *image, const char *name);

typedef struct {
    const char *name;
    uint32_t address, size;
    bool is_function;
    bool is_missing; // the code needs it, and the linker has not found it
} pen_symbol;

typedef struct {
    pen_bytes entries, names;
    uint32_t count;
} pen_symbols;

pen_symbols pen_image_symbols(const pen_image *image);
pen_symbol pen_symbol_at(const pen_symbols *symbols, uint32_t index);

// False if no symbol has that name.
bool pen_symbol_named(const pen_symbols *symbols, const char *name, pen_symbol *symbol);

// Takes the next entry of ".rela.text": the place in the code, and the index of its symbol. False at the end.
bool pen_take_relocation(pen_bytes *relocations, uint32_t *offset, uint32_t *symbol);

#endif
