// From tokenizer.json to a tokenizer.
#include <malloc.h>
#include <stdlib.h>

#include "base/arith.h"
#include "model/files/document.h"
#include "model/text/tokenizer.h"

// Applying one normal form after another gives the last, with the compatibility mappings of any.
static pen_status load_normalizer(pen_normal_form *form, const json_t *json, pen_error *err) {
    static const char *const forms[] = {"NFC", "NFD", "NFKC", "NFKD"};
    const json_t *type = json_object_get(json, "type"), *sequence = json_object_get(json, "normalizers");
    for (size_t i = 0; i < PEN_COUNT(forms); i++) {
        if (pen_json_is_text(type, forms[i])) {
            *form = (pen_normal_form){.enabled = true,
                                      .compatibility = form->compatibility || strchr(forms[i], 'K'),
                                      .compose = strchr(forms[i], 'C')};
            return PEN_OK;
        }
    }
    if (json && !pen_json_is_text(type, "Sequence"))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "the normalizer %s is not supported" PEN_OTHER_TOKENIZERS,
                        pen_json_quote(type).text);
    for (size_t i = 0; i < json_array_size(sequence); i++)
        PEN_TRY(load_normalizer(form, json_array_get(sequence, i), err));
    return PEN_OK;
}

static pen_status append_id(const pen_tokenizer *tokenizer, pen_tokens *tokens, const json_t *id, pen_error *err) {
    enum { MAX_ADDITIONS = 256 };
    if (!pen_json_is_count(id, tokenizer->vocabulary.size - 1))
        return pen_fail(err, PEN_ERR_FORMAT, "the post-processor adds %s, which is not a token's id",
                        pen_json_quote(id).text);
    if (tokens->count == MAX_ADDITIONS)
        return pen_fail(err, PEN_ERR_RANGE, "the post-processor adds more than %d tokens", MAX_ADDITIONS);
    return pen_tokens_append(tokens, (uint32_t)json_number_value(id), err);
}

static pen_status load_template(pen_tokenizer *tokenizer, const json_t *json, pen_error *err) {
    const json_t *parts = json_object_get(json, "single"), *specials = json_object_get(json, "special_tokens");
    size_t sequences = 0;
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        sequences += json_object_get(part, "Sequence") != NULL;
        const char *name = json_string_value(json_object_get(json_object_get(part, "SpecialToken"), "id"));
        const json_t *ids = json_object_get(json_object_get(specials, name), "ids");
        for (size_t j = 0; j < json_array_size(ids); j++)
            PEN_TRY(
                append_id(tokenizer, sequences ? &tokenizer->after : &tokenizer->before, json_array_get(ids, j), err));
    }
    if (sequences != 1)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "a post-processor that has the text %zu times is not supported",
                        sequences);
    return PEN_OK;
}

static pen_status load_post_processor(pen_tokenizer *tokenizer, const json_t *json, pen_error *err) {
    const json_t *type = json_object_get(json, "type"), *sequence = json_object_get(json, "processors");
    if (!json || pen_json_is_text(type, "ByteLevel")) // it only moves offsets
        return PEN_OK;
    if (pen_json_is_text(type, "Sequence")) {
        for (size_t i = 0; i < json_array_size(sequence); i++)
            PEN_TRY(load_post_processor(tokenizer, json_array_get(sequence, i), err));
        return PEN_OK;
    }
    if (tokenizer->before.count || tokenizer->after.count)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "two post-processors that add tokens are not supported");
    if (pen_json_is_text(type, "TemplateProcessing"))
        return load_template(tokenizer, json, err);
    if (!pen_json_is_text(type, "RobertaProcessing"))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "the post-processor %s is not supported", pen_json_quote(type).text);
    PEN_TRY(append_id(tokenizer, &tokenizer->before, json_array_get(json_object_get(json, "cls"), 1), err));
    return append_id(tokenizer, &tokenizer->after, json_array_get(json_object_get(json, "sep"), 1), err);
}

// The oldest files, GPT-2's among them, give their model no type.
static pen_status check_kind(const json_t *model, pen_error *err) {
    const json_t *type = pen_json_get(model, "type");
    if (!json_is_object(model))
        return pen_fail(err, PEN_ERR_FORMAT, "the model is missing");
    if (type ? !pen_json_is_text(type, "BPE") : !pen_json_get(model, "merges"))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "a %s tokenizer is not supported" PEN_OTHER_TOKENIZERS,
                        type                                             ? pen_json_quote(type).text
                        : json_is_array(json_object_get(model, "vocab")) ? "Unigram"
                                                                         : "WordPiece");
    if (json_is_true(json_object_get(model, "byte_fallback")))
        return pen_fail(err, PEN_ERR_UNSUPPORTED,
                        "a SentencePiece tokenizer (byte_fallback) is not supported" PEN_OTHER_TOKENIZERS);
    return PEN_OK;
}

// Ids always become the bytes that they spell, which is what ByteLevel does. Fuse only joins them.
static pen_status check_decoder(const json_t *json, pen_error *err) {
    const json_t *type = json_object_get(json, "type"), *sequence = json_object_get(json, "decoders");
    if (json && !pen_json_is_text(type, "ByteLevel") && !pen_json_is_text(type, "Fuse") &&
        !pen_json_is_text(type, "Sequence"))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "the decoder %s is not supported" PEN_OTHER_TOKENIZERS,
                        pen_json_quote(type).text);
    for (size_t i = 0; i < json_array_size(sequence); i++)
        PEN_TRY(check_decoder(json_array_get(sequence, i), err));
    return PEN_OK;
}

static pen_status load(pen_tokenizer *tokenizer, const json_t *json, pen_error *err) {
    const json_t *model = json_object_get(json, "model"), *added = json_object_get(json, "added_tokens");
    pen_vocabulary *vocabulary = &tokenizer->vocabulary;
    PEN_TRY(check_kind(model, err));
    PEN_TRY(load_normalizer(&tokenizer->normal_form, pen_json_get(json, "normalizer"), err));
    PEN_TRY(pen_splitter_load(&tokenizer->splitter, pen_json_get(json, "pre_tokenizer"), err));
    PEN_TRY(check_decoder(pen_json_get(json, "decoder"), err));
    PEN_TRY(pen_vocabulary_load(vocabulary, json_object_get(model, "vocab"), added, err));
    PEN_TRY(pen_merges_load(&tokenizer->merges, vocabulary, model, err));
    PEN_TRY(pen_added_load(&tokenizer->added_raw, added, false, tokenizer->normal_form, vocabulary, err));
    PEN_TRY(pen_added_load(&tokenizer->added_normalized, added, true, tokenizer->normal_form, vocabulary, err));
    return load_post_processor(tokenizer, pen_json_get(json, "post_processor"), err);
}

pen_status pen_tokenizer_from_json(const json_t *json, pen_tokenizer **tokenizer, pen_error *err) {
    pen_tokenizer *loaded = calloc(1, sizeof *loaded);
    pen_status status = loaded ? load(loaded, json, err) : pen_fail_no_memory(err);
    if (status == PEN_OK)
        *tokenizer = loaded;
    else
        pen_tokenizer_close(loaded);
    return status;
}

pen_status pen_tokenizer_open(const char *path, pen_tokenizer **tokenizer, pen_error *err) {
    json_t *json;
    PEN_TRY(pen_document_read(path, PEN_DOC_TOKENIZER, &json, err));
    pen_status status = pen_tokenizer_from_json(json, tokenizer, err);
    json_decref(json);
#ifdef __GLIBC__
    malloc_trim(0); // the document was up to a million small blocks, which would otherwise stay resident
#endif
    if (status != PEN_OK)
        pen_document_blame(path, PEN_DOC_TOKENIZER, err);
    return status;
}

void pen_tokenizer_close(pen_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    pen_added_free(&tokenizer->added_raw);
    pen_added_free(&tokenizer->added_normalized);
    pen_splitter_free(&tokenizer->splitter);
    pen_merges_free(&tokenizer->merges);
    pen_tokens_free(&tokenizer->before);
    pen_tokens_free(&tokenizer->after);
    pen_vocabulary_free(&tokenizer->vocabulary);
    free(tokenizer);
}
