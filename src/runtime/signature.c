#include "runtime/signature.h"

#include <stdio.h>
#include <string.h>

#include "runtime/dwarf.h"

// The standard's DW_TAG_* and DW_ATE_*.
enum {
    TAG_ARRAY = 0x01,
    TAG_ENUMERATION = 0x04,
    TAG_PARAMETER = 0x05,
    TAG_MEMBER = 0x0D,
    TAG_POINTER = 0x0F,
    TAG_STRUCT = 0x13,
    TAG_TYPEDEF = 0x16,
    TAG_SUBRANGE = 0x21,
    TAG_BASE = 0x24,
    TAG_CONST = 0x26,
    TAG_SUBPROGRAM = 0x2E,
    TAG_VOLATILE = 0x35,
    TAG_RESTRICT = 0x37,
};
enum { ENCODING_BOOLEAN = 2, ENCODING_FLOAT = 4, ENCODING_SIGNED = 5, ENCODING_SIGNED_CHAR = 6 };
enum { MOST_NESTED = 16, MOST_VISITS = 1 << 16 }; // a damaged file may have types that hold themselves

typedef struct {
    pen_dwarf dwarf;
    pen_signature *signature;
    uint32_t visits;
    bool out_of_memory;
} reader;

// A type without its typedefs and qualifiers, but for pen_tiles, which stays a typedef.
static pen_dwarf_entry resolve(const pen_dwarf *dwarf, uint32_t offset) {
    pen_dwarf_entry type = pen_dwarf_entry_at(dwarf, offset);
    for (uint32_t i = 0; i < MOST_NESTED; i++) {
        bool is_alias = type.tag == TAG_TYPEDEF && strcmp(type.name, "pen_tiles") != 0;
        if (!is_alias && type.tag != TAG_CONST && type.tag != TAG_VOLATILE && type.tag != TAG_RESTRICT)
            break;
        type = pen_dwarf_entry_at(dwarf, type.type);
    }
    return type;
}

static pen_argument_kind kind_of(pen_dwarf_entry type) {
    if (type.tag == TAG_TYPEDEF)
        return PEN_ARGUMENT_TENSOR;
    if (type.tag != TAG_BASE)
        return type.tag == TAG_ENUMERATION ? PEN_ARGUMENT_SIGNED : PEN_ARGUMENT_RAW;
    switch (type.encoding) {
    case ENCODING_BOOLEAN: return PEN_ARGUMENT_BOOL;
    case ENCODING_FLOAT: return PEN_ARGUMENT_FLOAT;
    case ENCODING_SIGNED:
    case ENCODING_SIGNED_CHAR: return PEN_ARGUMENT_SIGNED;
    default: return PEN_ARGUMENT_UNSIGNED;
    }
}

static bool has_bit_fields(const pen_dwarf *dwarf, pen_dwarf_entry type) {
    for (pen_dwarf_entry member = pen_dwarf_child(dwarf, type); member.tag; member = pen_dwarf_sibling(dwarf, member))
        if (member.bits)
            return true;
    return false;
}

static uint32_t add_members(reader *r, pen_dwarf_entry type, pen_argument place, uint32_t nested);

static pen_argument part_of(pen_argument whole, uint32_t offset, const char *before, const char *name,
                            const char *after) {
    size_t length = strlen(whole.name);
    snprintf(whole.name + length, sizeof whole.name - length, "%s%s%s", before, name, after);
    whole.offset += offset;
    return whole;
}

// From the dimension `range` inwards.
static uint32_t add_elements(reader *r, pen_dwarf_entry element, pen_dwarf_entry range, pen_argument place,
                             uint32_t nested) {
    if (range.tag != TAG_SUBRANGE || nested >= MOST_NESTED)
        return add_members(r, element, place, nested);
    r->signature->is_open |= !range.count;
    uint32_t bytes = 0;
    for (uint32_t i = 0; i < range.count && r->visits++ < MOST_VISITS; i++) {
        char index[16];
        snprintf(index, sizeof index, "%u", i);
        bytes += add_elements(r, element, pen_dwarf_sibling(&r->dwarf, range), part_of(place, bytes, "[", index, "]"),
                              nested + 1);
    }
    return bytes;
}

// Adds the scalars and tensors of a value at `place`, and returns its size.
static uint32_t add_members(reader *r, pen_dwarf_entry type, pen_argument place, uint32_t nested) {
    const pen_dwarf *dwarf = &r->dwarf;
    if (nested >= MOST_NESTED || r->visits++ >= MOST_VISITS)
        return 0;
    if (type.tag == TAG_ARRAY)
        return add_elements(r, resolve(dwarf, type.type), pen_dwarf_child(dwarf, type), place, nested + 1);
    if (type.tag == TAG_STRUCT && !has_bit_fields(dwarf, type)) {
        for (pen_dwarf_entry m = pen_dwarf_child(dwarf, type); m.tag; m = pen_dwarf_sibling(dwarf, m))
            if (m.tag == TAG_MEMBER)
                add_members(r, resolve(dwarf, m.type),
                            part_of(place, m.member_offset, *place.name && *m.name ? "." : "", m.name, ""), nested + 1);
        return type.bytes;
    }
    place.kind = kind_of(type);
    place.bytes = type.tag == TAG_TYPEDEF ? sizeof(pen_tiles) : type.tag == TAG_POINTER ? sizeof(uint32_t) : type.bytes;
    r->out_of_memory |= !PEN_ARRAY_GROW(&r->signature->members);
    if (!r->out_of_memory)
        r->signature->members.items[r->signature->members.count++] = place;
    return place.bytes;
}

// What a function's first parameter points to.
static pen_dwarf_entry pointee_of(const pen_dwarf *dwarf, pen_dwarf_entry function) {
    pen_dwarf_entry parameter = pen_dwarf_child(dwarf, function);
    while (parameter.tag && parameter.tag != TAG_PARAMETER)
        parameter = pen_dwarf_sibling(dwarf, parameter);
    if (parameter.origin)
        parameter = pen_dwarf_entry_at(dwarf, parameter.origin);
    pen_dwarf_entry pointer = resolve(dwarf, parameter.tag == TAG_PARAMETER ? parameter.type : 0);
    return resolve(dwarf, pointer.tag == TAG_POINTER ? pointer.type : 0);
}

// The same for the function at an address. It leaves `dwarf` at that function's unit.
static pen_dwarf_entry find_pointee(const pen_image *image, uint32_t address, pen_dwarf *dwarf) {
    *dwarf = (pen_dwarf){0};
    while (address && pen_dwarf_next_unit(image, dwarf))
        for (pen_dwarf_entry entry = pen_dwarf_child(dwarf, pen_dwarf_entry_at(dwarf, PEN_DWARF_FIRST_ENTRY));
             entry.tag; entry = pen_dwarf_sibling(dwarf, entry))
            if (entry.tag == TAG_SUBPROGRAM && entry.address == address)
                return pointee_of(dwarf, entry);
    return pen_dwarf_entry_at(dwarf, 0);
}

static pen_status describe(reader *r, pen_dwarf_entry type, pen_error *err) {
    r->signature->members.count = r->signature->is_open = 0;
    r->signature->is_known = true;
    r->signature->bytes = add_members(r, type, (pen_argument){0}, 0);
    return r->out_of_memory ? pen_fail_no_memory(err) : PEN_OK;
}

// If the functions take different structs, the largest counts. The three TRISCs share one.
pen_status pen_signature_read(const pen_image *image, const pen_kernel_header *header, pen_signature *signature,
                              pen_error *err) {
    reader r = {.signature = signature};
    for (pen_risc risc = 0; risc <= PEN_TRISC0; risc++) {
        pen_dwarf_entry type = find_pointee(image, header->entries[risc], &r.dwarf);
        if (type.tag != TAG_STRUCT || type.bytes <= signature->bytes)
            continue;
        if (type.bytes > PEN_ARGUMENT_BYTES)
            return pen_fail(err, PEN_ERR_RANGE, "%s: its arguments take %u bytes, and the limit is %d", image->name,
                            type.bytes, PEN_ARGUMENT_BYTES);
        PEN_TRY(describe(&r, type, err));
    }
    return PEN_OK;
}

pen_status pen_signature_of_function(const pen_image *image, uint32_t address, pen_signature *signature,
                                     pen_error *err) {
    reader r = {.signature = signature};
    pen_dwarf_entry type = find_pointee(image, address, &r.dwarf);
    return type.tag ? describe(&r, type, err) : PEN_OK;
}

pen_status pen_signature_check(const pen_signature *signature, size_t bytes, pen_error *err) {
    const char *last = "";
    for (size_t i = 0; i < signature->members.count; i++) {
        const pen_argument *member = &signature->members.items[i];
        if (member->offset + member->bytes > bytes)
            return pen_fail(err, PEN_ERR_ARGUMENT, "its arguments take %u bytes, and the launch's %zu leave out `%s`",
                            signature->bytes, bytes, member->name);
        last = member->name;
    }
    if (signature->is_known && !signature->is_open && bytes > signature->bytes)
        return pen_fail(err, PEN_ERR_ARGUMENT, "its arguments take %u bytes and end with `%s`, but the launch has %zu",
                        signature->bytes, last, bytes);
    return PEN_OK;
}
