#include "exercise.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arith.h"
#include "model/files/checkpoint.h"
#include "model/text/unicode.h"
#include "penrose/chat.h"

static const char sample[] =
    "It's 1234 caf\xc3\xa9s, e\xcc\x81\xcc\xa3 \xe4\xb8\x96\r\n\n  <|im_end|> the \xf0\x9f\x99\x82";

const char *fuzz_file(const uint8_t *data, size_t bytes) {
    static char path[PATH_MAX];
    static int descriptor = -1;
    if (descriptor < 0) {
        descriptor = memfd_create("input", 0);
        pen_path_format(path, NULL, "/proc/self/fd/%d", descriptor);
    }
    if (ftruncate(descriptor, (off_t)bytes) != 0 || pwrite(descriptor, data, bytes, 0) != (ssize_t)bytes)
        abort();
    return path;
}

// Reads the last rows, and touches their last byte.
static void exercise_weight(const pen_weight *weight) {
    pen_read_buffer buffer = {0};
    pen_matrix matrix;
    size_t rows = weight ? PEN_MIN(weight->rows, 3) : 0;
    if (rows && pen_weight_read(weight, weight->rows - rows, rows, &buffer, &matrix, NULL) == PEN_OK) {
        size_t value_bytes = matrix.format == PEN_FP32 ? 4 : weight->storage->block_bytes;
        size_t values = (matrix.rows - 1) * matrix.row_stride + (matrix.cols - 1) * matrix.col_stride + 1;
        (void)((volatile uint8_t *)matrix.data)[values * value_bytes - 1];
    }
    pen_read_buffer_free(&buffer);
}

void exercise_weights(const pen_weight_table *table) {
    for (size_t i = 0; i < table->count; i++)
        exercise_weight(&table->weights[i]);
}

void exercise_tokenizer(const pen_tokenizer *tokenizer, const char *text, size_t bytes) {
    pen_tokens tokens = {0};
    pen_tokenize(tokenizer, text, bytes, PEN_TOKENIZE_WRAP, &tokens, NULL);
    pen_tokenize(tokenizer, sample, sizeof sample, PEN_TOKENIZE_PLAIN, &tokens, NULL);
    pen_decoder *decoder;
    if (pen_decoder_open(tokenizer, &decoder, NULL) != PEN_OK)
        abort();
    for (size_t i = 0; i < tokens.count; i++) {
        pen_text piece;
        piece.data = pen_decoder_push(decoder, tokens.ids[i], &piece.bytes);
        if (tokens.ids[i] >= pen_tokenizer_size(tokenizer) || pen_text_check(piece, NULL) != PEN_OK)
            abort();
    }
    pen_decoder_close(decoder);
    pen_tokens_free(&tokens);
}

void exercise_model(const char *path) {
    pen_error err;
    pen_checkpoint *checkpoint = NULL;
    if (pen_checkpoint_open(path, &checkpoint, &err) == PEN_OK) {
        exercise_weight(pen_checkpoint_find(checkpoint, "model.layers.0.self_attn.q_proj.weight"));
        exercise_weight(pen_checkpoint_find(checkpoint, "transformer.h.0.attn.c_attn.weight"));
    }
    pen_checkpoint_close(checkpoint);

    pen_tokenizer *tokenizer;
    if (pen_tokenizer_open(path, &tokenizer, &err) != PEN_OK)
        return;
    exercise_tokenizer(tokenizer, sample, sizeof sample);
    pen_chat *chat = NULL;
    pen_tokens tokens = {0};
    if (pen_chat_open(path, tokenizer, NULL, &chat, &err) == PEN_OK)
        pen_chat_turn(chat, true, sample, sizeof sample, &tokens, &err);
    pen_tokens_free(&tokens);
    pen_chat_close(chat);
    pen_tokenizer_close(tokenizer);
}
