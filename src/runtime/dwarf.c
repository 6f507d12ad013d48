#include "runtime/dwarf.h"

#include <string.h>

#include "base/arith.h"

// The standard's DW_FORM_* and DW_AT_*.
enum {
    FORM_ADDR = 0x01,
    FORM_DATA2 = 0x05,
    FORM_DATA4 = 0x06,
    FORM_DATA8 = 0x07,
    FORM_STRING = 0x08,
    FORM_BLOCK1 = 0x0A,
    FORM_DATA1 = 0x0B,
    FORM_FLAG = 0x0C,
    FORM_SDATA = 0x0D,
    FORM_STRP = 0x0E,
    FORM_UDATA = 0x0F,
    FORM_REF4 = 0x13,
    FORM_SEC_OFFSET = 0x17,
    FORM_EXPRLOC = 0x18,
    FORM_FLAG_PRESENT = 0x19,
};
enum {
    AT_NAME = 0x03,
    AT_BYTE_SIZE = 0x0B,
    AT_BIT_SIZE = 0x0D,
    AT_LOW_PC = 0x11,
    AT_ABSTRACT_ORIGIN = 0x31,
    AT_COUNT = 0x37,
    AT_DATA_MEMBER_LOCATION = 0x38,
    AT_ENCODING = 0x3E,
    AT_TYPE = 0x49,
};

static void index_abbreviations(pen_dwarf *dwarf) {
    memset(dwarf->index, 0, sizeof dwarf->index);
    pen_bytes bytes = dwarf->abbreviations;
    for (uint32_t code; (code = pen_take_leb128(&bytes));) {
        if (code < PEN_COUNT(dwarf->index))
            dwarf->index[code] = 1 + (bytes.at - dwarf->abbreviations.at);
        pen_take_leb128(&bytes);
        pen_take_number(&bytes, 1);
        for (uint32_t name = 1; name; pen_take_leb128(&bytes))
            name = pen_take_leb128(&bytes);
    }
}

bool pen_dwarf_next_unit(const pen_image *image, pen_dwarf *dwarf) {
    pen_bytes unit = dwarf->unit.at ? dwarf->rest : pen_image_section(image, ".debug_info"), header = unit;
    uint32_t length = pen_take_number(&header, 4);
    dwarf->rest = pen_bytes_after(header, length);
    dwarf->unit = (pen_bytes){unit.at, dwarf->rest.at};
    if (!length || pen_take_number(&header, 2) != 4)
        return false;
    dwarf->abbreviations = pen_bytes_after(pen_image_section(image, ".debug_abbrev"), pen_take_number(&header, 4));
    dwarf->strings = pen_image_section(image, ".debug_str");
    index_abbreviations(dwarf);
    return true;
}

// False for a form that clang does not write.
static bool take_value(const pen_dwarf *dwarf, pen_bytes *bytes, uint32_t form, uint32_t *number, const char **text) {
    uint32_t skipped = 0;
    switch (form) {
    case FORM_FLAG_PRESENT: break;
    case FORM_FLAG:
    case FORM_DATA1: *number = pen_take_number(bytes, 1); break;
    case FORM_DATA2: *number = pen_take_number(bytes, 2); break;
    case FORM_ADDR:
    case FORM_DATA4:
    case FORM_REF4:
    case FORM_SEC_OFFSET: *number = pen_take_number(bytes, 4); break;
    case FORM_SDATA:
    case FORM_UDATA: *number = pen_take_leb128(bytes); break;
    case FORM_DATA8: skipped = 8; break;
    case FORM_BLOCK1: skipped = pen_take_number(bytes, 1); break;
    case FORM_EXPRLOC: skipped = pen_take_leb128(bytes); break;
    case FORM_STRING: *text = pen_take_string(bytes); break;
    case FORM_STRP: {
        pen_bytes string = pen_bytes_after(dwarf->strings, pen_take_number(bytes, 4));
        *text = pen_take_string(&string);
        break;
    }
    default: return false;
    }
    *bytes = pen_bytes_after(*bytes, skipped);
    return true;
}

pen_dwarf_entry pen_dwarf_entry_at(const pen_dwarf *dwarf, uint32_t offset) {
    const pen_dwarf_entry none = {.name = "", .next = UINT32_MAX};
    pen_bytes bytes = pen_bytes_after(dwarf->unit, offset);
    if (offset < PEN_DWARF_FIRST_ENTRY || !pen_bytes_left(bytes))
        return none;
    pen_dwarf_entry entry = none;
    uint32_t code = pen_take_leb128(&bytes);
    if (code && (code >= PEN_COUNT(dwarf->index) || !dwarf->index[code]))
        return none;
    pen_bytes layout = pen_bytes_after(dwarf->abbreviations, code ? dwarf->index[code] - 1 : UINT32_MAX);
    entry.tag = pen_take_leb128(&layout);
    entry.has_children = pen_take_number(&layout, 1);
    for (uint32_t name; (name = pen_take_leb128(&layout));) {
        uint32_t number = 0;
        const char *text = "";
        if (!take_value(dwarf, &bytes, pen_take_leb128(&layout), &number, &text))
            return none;
        switch (name) {
        case AT_NAME: entry.name = text; break;
        case AT_BYTE_SIZE: entry.bytes = number; break;
        case AT_BIT_SIZE: entry.bits = number; break;
        case AT_LOW_PC: entry.address = number; break;
        case AT_ABSTRACT_ORIGIN: entry.origin = number; break;
        case AT_COUNT: entry.count = number; break;
        case AT_DATA_MEMBER_LOCATION: entry.member_offset = number; break;
        case AT_ENCODING: entry.encoding = number; break;
        case AT_TYPE: entry.type = number; break;
        default: break;
        }
    }
    entry.next = bytes.at - dwarf->unit.at;
    return entry;
}

pen_dwarf_entry pen_dwarf_child(const pen_dwarf *dwarf, pen_dwarf_entry parent) {
    return pen_dwarf_entry_at(dwarf, parent.has_children ? parent.next : UINT32_MAX);
}

pen_dwarf_entry pen_dwarf_sibling(const pen_dwarf *dwarf, pen_dwarf_entry entry) {
    for (uint32_t depth = entry.has_children; depth && entry.next != UINT32_MAX;) {
        entry = pen_dwarf_entry_at(dwarf, entry.next);
        depth += entry.tag ? entry.has_children : -1;
    }
    return pen_dwarf_entry_at(dwarf, entry.next);
}
