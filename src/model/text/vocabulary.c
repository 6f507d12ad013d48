#include "model/text/vocabulary.h"

#include <xxhash.h>

#include "base/arith.h"
#include "base/array.h"
#include "model/text/table.h"

enum { SOFT_HYPHEN = 173, LOW = 0x100, MIDDLE = LOW + 33, LAST = MIDDLE + 34 };

// In GPT-2's alphabet, a printable Latin-1 character stands for its own byte. The other bytes, which are 0 to 32, 127
// to 160 and 173, take the characters from U+0100 on. Gives -1 for any other two-byte character.
static int byte_of(int code) {
    if (code < LOW)
        return code > 160 && code != SOFT_HYPHEN ? code : -1;
    return code < MIDDLE ? code - LOW : code < LAST ? code - MIDDLE + 127 : code == LAST ? SOFT_HYPHEN : -1;
}

pen_status pen_spelling_to_bytes(pen_text spelling, pen_text_builder *bytes, pen_error *err) {
    PEN_TRY(pen_grow(bytes->data, bytes->capacity, bytes->bytes + spelling.bytes + 1, err));
    const uint8_t *from = (const uint8_t *)spelling.data, *end = from + spelling.bytes;
    char *to = bytes->data + bytes->bytes;
    while (from < end) {
        int byte = *from >> 5 == 6 && end - from > 1 ? byte_of((from[0] & 31) << 6 | (from[1] & 63)) : -1;
        *to++ = (char)(byte < 0 ? *from : byte);
        from += byte < 0 ? 1 : 2;
    }
    bytes->bytes = (size_t)(to - bytes->data);
    return PEN_OK;
}

pen_status pen_bytes_to_spelling(pen_text bytes, pen_text_builder *spelling, pen_error *err) {
    for (size_t i = 0; i < bytes.bytes; i++) {
        int byte = (uint8_t)bytes.data[i];
        int code = byte <= ' '                  ? LOW + byte
                   : byte >= 127 && byte <= 160 ? MIDDLE + byte - 127
                   : byte == SOFT_HYPHEN        ? LAST
                                                : byte;
        char pair[] = {(char)(0xc0 | code >> 6), (char)(0x80 | (code & 63))};
        PEN_TRY(pen_text_append(spelling, code < 127 ? pen_text_slice(bytes, i, i + 1) : (pen_text){pair, 2}, err));
    }
    return PEN_OK;
}

// The slot that holds `bytes`, or the empty one where they belong.
static uint32_t *find_slot(const pen_vocabulary *vocabulary, pen_text bytes) {
    for (size_t i = XXH3_64bits(bytes.data, bytes.bytes);; i++) {
        uint32_t *slot = &vocabulary->slots[i & vocabulary->slot_mask];
        if (*slot == PEN_NO_TOKEN)
            return slot;
        pen_text token = pen_vocabulary_bytes(vocabulary, *slot);
        if (token.bytes == bytes.bytes && memcmp(token.data, bytes.data, bytes.bytes) == 0)
            return slot;
    }
}

uint32_t pen_vocabulary_find(const pen_vocabulary *vocabulary, pen_text bytes) {
    return *find_slot(vocabulary, bytes);
}

// Gives the id that `value` holds to the bytes from `offset` to the end of the pool.
static pen_status define(pen_vocabulary *vocabulary, const json_t *value, size_t offset, uint32_t *id, pen_error *err) {
    if (!pen_json_is_count(value, PEN_MAX_VOCABULARY - 1))
        return pen_fail(err, PEN_ERR_FORMAT, "a token has the id %s, not a whole number below %d",
                        pen_json_quote(value).text, PEN_MAX_VOCABULARY);
    *id = (uint32_t)json_number_value(value);
    PEN_TRY(pen_grow(vocabulary->tokens, vocabulary->capacity, (size_t)*id + 1, err));
    while (vocabulary->size <= *id)
        vocabulary->tokens[vocabulary->size++] = (pen_token){0};
    size_t bytes = vocabulary->pool.bytes - offset;
    vocabulary->tokens[*id] = (pen_token){.offset = (uint32_t)offset, .bytes = (uint32_t)bytes};
    vocabulary->longest_bytes = PEN_MAX(vocabulary->longest_bytes, bytes);
    return PEN_OK;
}

static pen_status load_spellings(pen_vocabulary *vocabulary, json_t *spellings, pen_error *err) {
    const char *spelling;
    json_t *value;
    json_object_foreach(spellings, spelling, value) {
        uint32_t id;
        size_t offset = vocabulary->pool.bytes;
        PEN_TRY(pen_spelling_to_bytes((pen_text){spelling, strlen(spelling)}, &vocabulary->pool, err));
        PEN_TRY(define(vocabulary, value, offset, &id, err));
        // A key outside the alphabet, such as an added token with a space, must not hide the token with those bytes.
        uint32_t *slot = find_slot(vocabulary, pen_vocabulary_bytes(vocabulary, id));
        if (*slot == PEN_NO_TOKEN || vocabulary->pool.bytes - offset < strlen(spelling))
            *slot = id;
    }
    return PEN_OK;
}

// Fine-tuned models often add their chat markers without the "special" flag, so the shape <|...|> counts too.
static pen_status load_added(pen_vocabulary *vocabulary, const json_t *token, pen_error *err) {
    pen_text content = pen_json_text(json_object_get(token, "content"));
    if (!content.data)
        return pen_fail(err, PEN_ERR_FORMAT, "the added token %s has no content", pen_json_quote(token).text);
    uint32_t id;
    size_t offset = vocabulary->pool.bytes;
    PEN_TRY(pen_text_append(&vocabulary->pool, content, err));
    PEN_TRY(define(vocabulary, json_object_get(token, "id"), offset, &id, err));
    vocabulary->tokens[id].special = json_is_true(json_object_get(token, "special")) ||
                                     (pen_has_prefix(content.data, "<|") && pen_has_suffix(content.data, "|>"));
    return PEN_OK;
}

pen_status pen_vocabulary_load(pen_vocabulary *vocabulary, json_t *spellings, const json_t *added, pen_error *err) {
    if (!json_object_size(spellings))
        return pen_fail(err, PEN_ERR_FORMAT, "the vocabulary is missing");
    vocabulary->slots = pen_table_create(json_object_size(spellings), sizeof(uint32_t), &vocabulary->slot_mask);
    if (!vocabulary->slots)
        return pen_fail_no_memory(err);
    PEN_TRY(load_spellings(vocabulary, spellings, err));
    for (size_t i = 0; i < json_array_size(added); i++)
        PEN_TRY(load_added(vocabulary, json_array_get(added, i), err));
    return PEN_OK;
}

void pen_vocabulary_free(pen_vocabulary *vocabulary) {
    free(vocabulary->tokens);
    free(vocabulary->pool.data);
    free(vocabulary->slots);
}
