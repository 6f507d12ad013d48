// Just enough of DWARF 4 to read the types that clang describes. It needs no library, unlike source.h, so that a launch
// is checked on every host.
#ifndef PEN_RUNTIME_DWARF_H
#define PEN_RUNTIME_DWARF_H

#include "runtime/elf_tables.h"

// One unit of .debug_info.
typedef struct {
    pen_bytes unit; // with its header: entries are named by their offsets in it
    pen_bytes abbreviations, strings;
    pen_bytes rest;      // the units after it
    uint32_t index[256]; // of the abbreviations with small codes: 1 more than the offset of each one's tag
} pen_dwarf;

enum { PEN_DWARF_FIRST_ENTRY = 11 };

// A debugging information entry, with 0 or "" for the attributes that it lacks.
typedef struct {
    uint32_t tag;  // 0 at the end of a list of siblings, and for what cannot be read
    uint32_t next; // the entry that follows, which is its first child if it has any
    bool has_children;
    const char *name;
    uint32_t type, origin, address, bytes, encoding, member_offset, count, bits;
} pen_dwarf_entry;

// `dwarf` starts zeroed. False when there is no further unit.
bool pen_dwarf_next_unit(const pen_image *image, pen_dwarf *dwarf);

pen_dwarf_entry pen_dwarf_entry_at(const pen_dwarf *dwarf, uint32_t offset);

// Both give an entry with the tag 0 if there is none.
pen_dwarf_entry pen_dwarf_child(const pen_dwarf *dwarf, pen_dwarf_entry parent);
pen_dwarf_entry pen_dwarf_sibling(const pen_dwarf *dwarf, pen_dwarf_entry entry);

#endif
