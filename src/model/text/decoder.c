// From ids to text. A token may end inside a character, so bytes wait here until their character is whole.
#include <stdlib.h>
#include <string.h>

#include "model/text/tokenizer.h"

#define REPLACEMENT "\xef\xbf\xbd"

struct pen_decoder {
    const pen_vocabulary *vocabulary;
    uint8_t pending[4];
    size_t pending_bytes;
    char text[];
};

pen_status pen_decoder_open(const pen_tokenizer *tokenizer, pen_decoder **decoder, pen_error *err) {
    // At worst, what is pending and then each byte of a token is replaced.
    pen_decoder *opened = calloc(1, sizeof *opened + (tokenizer->vocabulary.longest_bytes + 1) * sizeof REPLACEMENT);
    if (!opened)
        return pen_fail_no_memory(err);
    opened->vocabulary = &tokenizer->vocabulary;
    *decoder = opened;
    return PEN_OK;
}

void pen_decoder_close(pen_decoder *decoder) {
    free(decoder);
}

// The next two follow table 3-7 of the Unicode Standard. A byte that cannot start a character has the length 0.
static size_t character_bytes(uint8_t first) {
    return first < 0x80 ? 1 : first < 0xc2 ? 0 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : first < 0xf5 ? 4 : 0;
}

static bool continues(const pen_decoder *decoder, uint8_t byte) {
    uint8_t previous = decoder->pending[decoder->pending_bytes - 1];
    return byte >= (previous == 0xe0   ? 0xa0
                    : previous == 0xf0 ? 0x90
                                       : 0x80) &&
           byte <= (previous == 0xed   ? 0x9f
                    : previous == 0xf4 ? 0x8f
                                       : 0xbf);
}

static char *push_byte(pen_decoder *decoder, uint8_t byte, char *end) {
    if (decoder->pending_bytes && !continues(decoder, byte))
        end = stpcpy(end, pen_decoder_finish(decoder));
    decoder->pending[decoder->pending_bytes++] = byte;
    size_t bytes = character_bytes(decoder->pending[0]);
    if (decoder->pending_bytes < bytes)
        return end;
    decoder->pending_bytes = 0;
    return bytes ? mempcpy(end, decoder->pending, bytes) : stpcpy(end, REPLACEMENT);
}

const char *pen_decoder_push(pen_decoder *decoder, uint32_t id, size_t *bytes) {
    pen_text token = id < decoder->vocabulary->size ? pen_vocabulary_bytes(decoder->vocabulary, id) : (pen_text){0};
    char *end = decoder->text;
    for (size_t i = 0; i < token.bytes; i++)
        end = push_byte(decoder, (uint8_t)token.data[i], end);
    *end = 0;
    if (bytes)
        *bytes = (size_t)(end - decoder->text);
    return decoder->text;
}

const char *pen_decoder_finish(pen_decoder *decoder) {
    const char *text = decoder->pending_bytes ? REPLACEMENT : "";
    decoder->pending_bytes = 0;
    return text;
}
