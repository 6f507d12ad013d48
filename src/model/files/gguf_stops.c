// A GGUF file can name one token of each kind, but a model may end its text with several. llama.cpp therefore also
// knows them by their spelling, and files are written to rely on that.
#include "model/files/gguf.h"
#include "model/files/json.h"

static const char *const id_keys[] = {"tokenizer.ggml.eos_token_id",     "tokenizer.ggml.eot_token_id",
                                      "tokenizer.ggml.eom_token_id",     "tokenizer.ggml.fim_pad_token_id",
                                      "tokenizer.ggml.fim_rep_token_id", "tokenizer.ggml.fim_sep_token_id"};

// clang-format off
static const char *const spellings[] = {
    // The end of a text, a turn or a call of a tool.
    "<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<|return|>", "<|call|>",
    "<|calls|>", "<|flush|>", "<end_of_turn>", "<end_of_utterance>", "<turn|>", "<|tool_response>", "</s>", "<eos>",
    "<EOT>", "_<EOT>", "[EOT]", "[EOS]", "[e~[", "<｜end▁of▁sentence｜>",
    // What follows a file in the data of models that fill in code.
    "<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>",
    "<reponame>", "<|file_sep|>"};
// clang-format on

enum { ABSENT = -1 };

// The text's place in `spellings`, or ABSENT.
static int spelling_index(const char *text) {
    for (size_t i = 0; text && i < PEN_COUNT(spellings); i++)
        if (*text == *spellings[i] && strcmp(text, spellings[i]) == 0)
            return (int)i;
    return ABSENT;
}

static void add_once(json_t *stops, json_t *id) {
    for (size_t i = 0; i < json_array_size(stops); i++)
        if (json_equal(json_array_get(stops, i), id))
            return;
    json_array_append(stops, id);
}

json_t *pen_gguf_stop_tokens(const json_t *metadata) {
    const json_t *tokens = pen_json_get(metadata, "tokenizer.ggml.tokens");
    const json_t *types = pen_json_get(metadata, "tokenizer.ggml.token_type");
    json_t *ids[PEN_COUNT(spellings)] = {0};
    for (size_t id = 0; id < json_array_size(tokens); id++) {
        const json_t *token = json_array_get(tokens, id);
        int index = spelling_index(json_string_value(token));
        // In Qwen's vocabulary, </s> is a piece of HTML like any other.
        bool is_text =
            pen_json_is_text(token, "</s>") && json_integer_value(json_array_get(types, id)) == PEN_GGUF_NORMAL;
        if (index != ABSENT && !ids[index] && !is_text)
            ids[index] = json_integer((json_int_t)id);
    }
    // Where other tokens end a reply and a call, <|end|> only ends one of the reply's parts.
    bool ends_part = (ids[spelling_index("<|call|>")] || ids[spelling_index("<|calls|>")]) &&
                     (ids[spelling_index("<|return|>")] || ids[spelling_index("<|flush|>")]);

    json_t *stops = json_array();
    for (size_t i = 0; i < PEN_COUNT(id_keys); i++)
        add_once(stops, pen_json_get(metadata, id_keys[i]));
    for (int i = 0; i < (int)PEN_COUNT(spellings); i++) {
        if (!ends_part || i != spelling_index("<|end|>"))
            add_once(stops, ids[i]);
        json_decref(ids[i]);
    }
    return stops;
}
