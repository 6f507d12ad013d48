#include "model/text/unicode.h"

#include <utf8proc.h>

#include "base/arith.h"
#include "base/array.h"

pen_status pen_text_append(pen_text_builder *builder, pen_text text, pen_error *err) {
    PEN_TRY(pen_grow(builder->data, builder->capacity, builder->bytes + text.bytes + 1, err));
    memcpy(builder->data + builder->bytes, text.data, text.bytes);
    builder->bytes += text.bytes;
    return PEN_OK;
}

// The position of the first byte from `at` on that is ASCII, or that is not.
static size_t find_ascii(pen_text text, size_t at, bool ascii) {
    for (uint64_t eight; !ascii && at + sizeof eight <= text.bytes; at += sizeof eight) {
        memcpy(&eight, text.data + at, sizeof eight);
        if (eight & 0x8080808080808080u)
            break;
    }
    while (at < text.bytes && ((uint8_t)text.data[at] < 0x80) != ascii)
        at++;
    return at;
}

// Gives the character's length, or a negative number if there is none at `at`.
static ptrdiff_t decode(pen_text text, size_t at, int32_t *code) {
    return utf8proc_iterate((const uint8_t *)text.data + at, (ptrdiff_t)(text.bytes - at), code);
}

// Gives where the last character of a text that is not empty starts.
static size_t decode_last(pen_text text, int32_t *code) {
    size_t at = text.bytes - 1;
    while (at && decode(text, at, code) < 0)
        at--;
    decode(text, at, code);
    return at;
}

pen_status pen_text_check(pen_text text, pen_error *err) {
    for (size_t at = 0; (at = find_ascii(text, at, false)) < text.bytes;) {
        int32_t code;
        ptrdiff_t length = decode(text, at, &code);
        if (length < 0)
            return pen_fail(err, PEN_ERR_FORMAT, "the text is not UTF-8: it has the byte 0x%02x at offset %zu",
                            (uint8_t)text.data[at], at);
        at += (size_t)length;
    }
    return PEN_OK;
}

bool pen_is_space(int32_t code) {
    enum { NEXT_LINE = 0x85 };
    utf8proc_category_t category = utf8proc_category(code);
    return (code >= '\t' && code <= '\r') || code == NEXT_LINE ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

// Letters, marks, digits, connectors and joiners.
static bool is_word(int32_t code) {
    enum { NON_JOINER = 0x200c, JOINER = 0x200d };
    utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC ||
           code == NON_JOINER || code == JOINER;
}

pen_text pen_text_trim_start(pen_text text) {
    int32_t code;
    for (ptrdiff_t length; (length = decode(text, 0, &code)) > 0 && pen_is_space(code);)
        text = pen_text_slice(text, (size_t)length, text.bytes);
    return text;
}

pen_text pen_text_trim_end(pen_text text) {
    while (text.bytes) {
        int32_t code;
        size_t last = decode_last(text, &code);
        if (!pen_is_space(code))
            break;
        text.bytes = last;
    }
    return text;
}

bool pen_text_starts_with_word(pen_text text) {
    int32_t code;
    return decode(text, 0, &code) > 0 && is_word(code);
}

bool pen_text_ends_with_word(pen_text text) {
    int32_t code = 0;
    if (text.bytes)
        decode_last(text, &code);
    return is_word(code);
}

// Normalization. utf8proc_map would do it in one call, but it orders a run of combining marks in quadratic time.

typedef struct {
    int32_t *codes;
    size_t count, capacity;
} code_list;

static pen_status decompose(pen_text text, utf8proc_option_t options, code_list *list, pen_error *err) {
    enum { LONGEST = 18 }; // U+FDFA
    list->count = 0;
    for (size_t at = 0; at < text.bytes;) {
        int32_t code;
        at += (size_t)decode(text, at, &code);
        PEN_TRY(pen_grow(list->codes, list->capacity, list->count + LONGEST + 1, err));
        list->count += (size_t)utf8proc_decompose_char(code, list->codes + list->count, LONGEST, options, NULL);
    }
    return PEN_OK;
}

static uint8_t combining_class(int32_t code) {
    return (uint8_t)utf8proc_get_property(code)->combining_class;
}

// A counting sort, which keeps marks of one class in their order. `spare` has room for `count`.
static void sort_marks(int32_t *marks, size_t count, int32_t *spare) {
    size_t starts[UINT8_MAX + 2] = {0};
    for (size_t i = 0; i < count; i++)
        starts[combining_class(marks[i]) + 1]++;
    for (size_t i = 1; i < PEN_COUNT(starts); i++)
        starts[i] += starts[i - 1];
    for (size_t i = 0; i < count; i++)
        spare[starts[combining_class(marks[i])]++] = marks[i];
    memcpy(marks, spare, count * sizeof *marks);
}

static pen_status order_marks(code_list *list, pen_error *err) {
    for (size_t start = 0, end; start < list->count; start = end + 1) {
        bool ordered = true;
        uint8_t previous = 0, class;
        for (end = start; end < list->count && (class = combining_class(list->codes[end])); end++, previous = class)
            ordered &= previous <= class;
        if (ordered)
            continue;
        PEN_TRY(pen_grow(list->codes, list->capacity, list->count + end - start, err));
        sort_marks(list->codes + start, end - start, list->codes + list->count);
    }
    return PEN_OK;
}

static pen_status normalize_run(pen_text run, pen_normal_form form, code_list *list, pen_text_builder *output,
                                pen_error *err) {
    utf8proc_option_t options = UTF8PROC_STABLE | (form.compose ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                                (form.compatibility ? UTF8PROC_COMPAT : 0);
    PEN_TRY(decompose(run, options, list, err));
    PEN_TRY(order_marks(list, err));
    ptrdiff_t bytes = utf8proc_reencode(list->codes, (ptrdiff_t)list->count, options); // composes too, all in place
    return pen_text_append(output, (pen_text){(const char *)list->codes, (size_t)bytes}, err);
}

// ASCII is normal in every form, except that its last character before a mark may join with that mark.
static pen_status normalize_runs(pen_text text, pen_normal_form form, code_list *list, pen_text_builder *output,
                                 pen_error *err) {
    size_t done = 0;
    for (size_t start; (start = find_ascii(text, done, false)) < text.bytes;) {
        size_t end = find_ascii(text, start, true);
        start -= start > 0;
        PEN_TRY(pen_text_append(output, pen_text_slice(text, done, start), err));
        PEN_TRY(normalize_run(pen_text_slice(text, start, end), form, list, output, err));
        done = end;
    }
    return pen_text_append(output, pen_text_slice(text, done, text.bytes), err);
}

pen_status pen_text_normalize(pen_text text, pen_normal_form form, pen_text_builder *scratch, pen_text *normal,
                              pen_error *err) {
    *normal = text;
    if (!form.enabled || find_ascii(text, 0, false) == text.bytes)
        return PEN_OK;
    code_list list = {0};
    scratch->bytes = 0;
    pen_status status = normalize_runs(text, form, &list, scratch, err);
    free(list.codes);
    *normal = (pen_text){scratch->data, scratch->bytes};
    return status;
}
