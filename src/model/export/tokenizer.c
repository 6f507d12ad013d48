// A tokenizer, its stop tokens and its chat templates, as GGUF's keys.
#include "model/text/tokenizer.h"

#include "model/export/export.h"
#include "model/files/gguf.h"
#include "model/text/chat.h"

enum { UNUSED = 5 }; // a token's type

typedef struct {
    json_t *json, *settings, *templates; // the three documents
    pen_tokenizer *loaded;
    json_t *tokens, *metadata;
} source;

static pen_status refuse(const char *what, pen_error *err) {
    return pen_fail(err, PEN_ERR_UNSUPPORTED, "a GGUF file cannot describe this tokenizer's %s", what);
}

static pen_status set(const source *s, const char *key, json_t *value, pen_error *err) {
    return json_object_set_new(s->metadata, key, value) == 0 ? PEN_OK : pen_fail_no_memory(err);
}

// How text is split

static bool split_alike(const pen_splitter *a, const pen_splitter *b) {
    bool alike = a->count == b->count;
    for (size_t i = 0; alike && i < a->count; i++) {
        const pen_split *x = &a->steps[i], *y = &b->steps[i];
        alike = !x->pattern && !y->pattern && x->scanner == y->scanner && x->rewrite == y->rewrite &&
                x->behavior == y->behavior && x->invert == y->invert;
    }
    return alike;
}

// The file has only a name for it, which stands for one of a few known tokenizers.
static pen_status add_style(const source *s, pen_error *err) {
    pen_normal_form form = s->loaded->normal_form;
    bool ignore_merges = json_is_true(json_object_get(json_object_get(s->json, "model"), "ignore_merges"));
    if (form.enabled && (form.compatibility || !form.compose))
        return refuse("normalizer", err);
    const pen_gguf_style *style;
    for (size_t i = 0; (style = pen_gguf_style_at(i)); i++) {
        pen_splitter known = {0};
        json_t *steps = pen_gguf_pre_tokenizer(style);
        pen_status status = pen_splitter_load(&known, steps, err);
        bool alike = status == PEN_OK && split_alike(&known, &s->loaded->splitter);
        pen_splitter_free(&known);
        json_decref(steps);
        PEN_TRY(status);
        if (alike && style->nfc == form.enabled && style->ignore_merges == ignore_merges)
            return set(s, "tokenizer.ggml.pre", json_string(style->name), err);
    }
    return refuse("way of splitting text", err);
}

// The vocabulary

static pen_status place(json_t *tokens, json_t *types, const json_t *id, json_t *text, int type, pen_error *err) {
    size_t index = (size_t)json_number_value(id);
    if (index >= json_array_size(tokens)) {
        json_decref(text);
        return pen_fail(err, PEN_ERR_FORMAT, "the tokenizer has a token %zu, which the model lacks", index);
    }
    int failed = json_array_set_new(tokens, index, text) | json_array_set_new(types, index, json_integer(type));
    return failed ? pen_fail_no_memory(err) : PEN_OK;
}

static pen_status add_vocabulary(source *s, uint32_t size, pen_error *err) {
    json_t *types = json_array(), *id, *added;
    PEN_TRY(set(s, "tokenizer.ggml.token_type", types, err));
    PEN_TRY(set(s, "tokenizer.ggml.tokens", s->tokens = json_array(), err));
    for (uint32_t i = 0; i < size; i++) // the model's table may have more rows than there are tokens
        if (json_array_append_new(s->tokens, json_sprintf("[PAD%u]", i)) |
            json_array_append_new(types, json_integer(UNUSED)))
            return pen_fail_no_memory(err);
    const char *text;
    size_t bytes, i;
    json_object_keylen_foreach(json_object_get(json_object_get(s->json, "model"), "vocab"), text, bytes, id) {
        PEN_TRY(place(s->tokens, types, id, json_stringn(text, bytes), PEN_GGUF_NORMAL, err));
    }
    json_array_foreach(json_object_get(s->json, "added_tokens"), i, added) {
        if (json_is_true(json_object_get(added, "lstrip")) || json_is_true(json_object_get(added, "rstrip")) ||
            json_is_true(json_object_get(added, "single_word")))
            return refuse("lstrip, rstrip or single_word", err);
        id = json_object_get(added, "id");
        bool special = pen_token_is_special(s->loaded, (uint32_t)json_number_value(id));
        PEN_TRY(place(s->tokens, types, id, json_incref(json_object_get(added, "content")),
                      special ? PEN_GGUF_CONTROL : PEN_GGUF_USER_DEFINED, err));
    }
    return PEN_OK;
}

// A merge is two tokens with a space between. No token of a byte-level vocabulary has a space in it.
static pen_status add_merges(const source *s, pen_error *err) {
    json_t *merges = json_array(), *merge;
    PEN_TRY(set(s, "tokenizer.ggml.merges", merges, err));
    size_t i;
    json_array_foreach(json_object_get(json_object_get(s->json, "model"), "merges"), i, merge) {
        json_t *text = json_is_string(merge) ? json_incref(merge)
                                             : json_sprintf("%s %s", json_string_value(json_array_get(merge, 0)),
                                                            json_string_value(json_array_get(merge, 1)));
        if (json_array_append_new(merges, text) != 0)
            return pen_fail_no_memory(err);
    }
    return PEN_OK;
}

// Tokens with a part to play

// PEN_NO_TOKEN if tokenizer_config.json names none.
static uint32_t named_token(const source *s, const char *key) {
    json_t *token = json_object_get(s->settings, key);
    token = json_is_object(token) ? json_object_get(token, "content") : token;
    for (uint32_t id = 0; token && id < json_array_size(s->tokens); id++)
        if (json_equal(json_array_get(s->tokens, id), token))
            return id;
    return PEN_NO_TOKEN;
}

// GGUF has one first or last token, which the template names and which may be put round every text.
static pen_status add_end(const source *s, const char *end, const pen_tokens *added, uint32_t fallback,
                          pen_error *err) {
    char key[64];
    snprintf(key, sizeof key, "%s_token", end);
    uint32_t id = named_token(s, key);
    if (added->count > 1 || (added->count && id != PEN_NO_TOKEN && id != added->ids[0]))
        return refuse("post-processor", err);
    id = added->count ? added->ids[0] : id != PEN_NO_TOKEN ? id : fallback;
    snprintf(key, sizeof key, "tokenizer.ggml.add_%s_token", end);
    PEN_TRY(set(s, key, json_boolean(added->count), err));
    snprintf(key, sizeof key, "tokenizer.ggml.%s_token_id", end);
    return id == PEN_NO_TOKEN ? PEN_OK : set(s, key, json_integer(id), err);
}

static bool is_stop(const source *s, uint32_t id) {
    json_t *stops = pen_gguf_stop_tokens(s->metadata);
    bool found = false;
    for (size_t i = 0; i < json_array_size(stops); i++)
        found |= json_integer_value(json_array_get(stops, i)) == id;
    json_decref(stops);
    return found;
}

// Those that llama.cpp does not know by their spelling take its two spare keys.
static pen_status add_stops(const source *s, const pen_config *config, pen_error *err) {
    static const char *const keys[] = {"tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"};
    for (size_t i = 0, used = 0; i < config->stop_token_count; i++) {
        if (is_stop(s, config->stop_tokens[i]))
            continue;
        if (used == PEN_COUNT(keys))
            return refuse("many stop tokens", err);
        PEN_TRY(set(s, keys[used++], json_integer(config->stop_tokens[i]), err));
    }
    return PEN_OK;
}

static pen_status add_templates(const source *s, pen_error *err) {
    json_t *templates = s->templates ? s->templates : pen_json_get(s->settings, "chat_template");
    json_t *usual = pen_chat_named_template(templates, "default");
    PEN_TRY(usual ? set(s, "tokenizer.chat_template", usual, err) : PEN_OK);
    json_t *for_tools = pen_chat_named_template(templates, "tool_use");
    return for_tools ? set(s, "tokenizer.chat_template.tool_use", for_tools, err) : PEN_OK;
}

static pen_status export(source *s, const char *path, const pen_config *config, pen_error *err) {
    PEN_TRY(pen_tokenizer_open(path, &s->loaded, err));
    PEN_TRY(pen_document_read(path, PEN_DOC_TOKENIZER, &s->json, err));
    PEN_TRY(pen_document_read(path, PEN_DOC_TOKENIZER_CONFIG, &s->settings, err));
    PEN_TRY(pen_document_read(path, PEN_DOC_CHAT_TEMPLATE, &s->templates, err));
    PEN_TRY(set(s, "tokenizer.ggml.model", json_string("gpt2"), err));
    PEN_TRY(add_style(s, err));
    PEN_TRY(add_vocabulary(s, config->vocabulary, err));
    PEN_TRY(add_merges(s, err));
    uint32_t first_stop = config->stop_token_count ? config->stop_tokens[0] : PEN_NO_TOKEN;
    PEN_TRY(add_end(s, "bos", &s->loaded->before, first_stop, err));
    PEN_TRY(add_end(s, "eos", &s->loaded->after, first_stop, err));
    PEN_TRY(add_stops(s, config, err));
    return add_templates(s, err);
}

pen_status pen_export_tokenizer(const char *path, const pen_config *config, json_t *metadata, pen_error *err) {
    source s = {.metadata = metadata};
    pen_status status = export(&s, path, config, err);
    pen_tokenizer_close(s.loaded);
    json_decref(s.json);
    json_decref(s.settings);
    json_decref(s.templates);
    return status;
}
