#include "model/files/document.h"

#include <libgen.h>
#include <stdlib.h>

#include "model/files/converted.h"
#include "model/files/gguf.h"
#include "model/files/json.h"
#include "model/files/safetensors.h"

const char *pen_document_name(pen_document document) {
    static const char *const names[PEN_DOC_COUNT] = {
        [PEN_DOC_CONFIG] = "config.json",
        [PEN_DOC_GENERATION] = "generation_config.json",
        [PEN_DOC_TOKENIZER] = "tokenizer.json",
        [PEN_DOC_TOKENIZER_CONFIG] = "tokenizer_config.json",
        [PEN_DOC_CHAT_TEMPLATE] = "chat_template.jinja",
    };
    return names[document];
}

bool pen_document_is_required(pen_document document) {
    return document == PEN_DOC_CONFIG || document == PEN_DOC_TOKENIZER;
}

static size_t json_flags(pen_document document) {
    switch (document) {
    case PEN_DOC_TOKENIZER_CONFIG:
        return JSON_DECODE_INT_AS_REAL; // transformers writes "no limit" as a 31-digit integer
    case PEN_DOC_CHAT_TEMPLATE: return JSON_DECODE_ANY;
    default: return 0;
    }
}

static pen_status read_plain_text(const char *path, json_t **json, pen_error *err) {
    pen_file *file;
    char *text;
    PEN_TRY(pen_file_open(path, &file, err));
    uint64_t bytes = file->bytes;
    pen_status status = pen_text_read(file, 0, bytes, &text, err);
    pen_file_close(file);
    PEN_TRY(status);
    *json = strlen(text) == bytes ? json_string(text) : NULL;
    free(text);
    return *json ? PEN_OK : pen_fail(err, PEN_ERR_FORMAT, "%s is not UTF-8 text, or holds a NUL", path);
}

static pen_status read_one_file(const char *folder, pen_document document, json_t **json, pen_error *err) {
    char path[PATH_MAX];
    PEN_TRY(pen_path_format(path, err, "%s/%s", folder, pen_document_name(document)));
    if (!pen_path_exists(path))
        return PEN_OK;
    if (document == PEN_DOC_CHAT_TEMPLATE)
        return read_plain_text(path, json, err);
    return pen_json_read_file(path, json_flags(document), json, err);
}

bool pen_document_wants_token_map(const json_t *tokenizer_config) {
    return !json_object_get(tokenizer_config, "added_tokens_decoder");
}

static pen_status merge_token_map(const char *folder, json_t **tokenizer_config, pen_error *err) {
    char path[PATH_MAX];
    PEN_TRY(pen_path_format(path, err, "%s/" PEN_TOKEN_MAP, folder));
    if (!pen_document_wants_token_map(*tokenizer_config) || !pen_path_exists(path))
        return PEN_OK;
    json_t *map;
    PEN_TRY(pen_json_read_file(path, 0, &map, err));
    json_object_update_missing(map, *tokenizer_config);
    json_decref(*tokenizer_config);
    *tokenizer_config = map;
    return PEN_OK;
}

// A fine-tuned model may list its new tokens in tokenizer_config.json alone.
static pen_status add_listed_tokens(json_t *tokenizer, json_t *listed, pen_error *err) {
    json_t *known = json_object(), *added = json_array(), *token;
    int failed = json_is_array(json_object_get(tokenizer, "added_tokens")) &&
                 json_array_extend(added, json_object_get(tokenizer, "added_tokens"));
    for (size_t i = 0; i < json_array_size(added); i++)
        json_object_set_new(known, json_string_value(json_object_get(json_array_get(added, i), "content")),
                            json_true());
    const char *id;
    json_object_foreach(listed, id, token) {
        const char *content = json_string_value(json_object_get(token, "content"));
        if (!content || json_object_get(known, content))
            continue;
        failed |= json_object_set_new(token, "id", json_loads(id, JSON_DECODE_ANY, NULL));
        failed |= json_array_append(added, token);
    }
    json_decref(known);
    failed |= json_object_set_new(tokenizer, "added_tokens", added);
    return failed ? pen_fail(err, PEN_ERR_FORMAT, "added_tokens_decoder does not give tokens by their ids") : PEN_OK;
}

// The keys of tokenizer_config.json by which transformers changes the tokenizer that it has read.
static pen_status apply_tokenizer_config(const char *folder, json_t *tokenizer, pen_error *err) {
    json_t *settings = NULL;
    if (json_is_object(tokenizer))
        PEN_TRY(read_one_file(folder, PEN_DOC_TOKENIZER_CONFIG, &settings, err));
    const char *class = json_string_value(json_object_get(settings, "tokenizer_class"));
    json_t *prefix_space = json_object_get(settings, "add_prefix_space");
    json_t *step = json_object_get(tokenizer, "pre_tokenizer");
    if (json_is_boolean(prefix_space) && class && pen_has_prefix(class, "GPT2Tokenizer") &&
        pen_json_is_text(json_object_get(step, "type"), "ByteLevel"))
        json_object_set(step, "add_prefix_space", prefix_space);
    json_t *listed = pen_json_get(settings, "added_tokens_decoder");
    pen_status status = listed ? add_listed_tokens(tokenizer, listed, err) : PEN_OK;
    if (status != PEN_OK)
        pen_document_blame(folder, PEN_DOC_TOKENIZER_CONFIG, err);
    json_decref(settings);
    return status;
}

json_t *pen_document_list_templates(json_t *usual, json_t *for_tools) {
    return json_pack("[{ss so} {ss so}]", "name", "default", "template", usual, "name", "tool_use", "template",
                     for_tools);
}

static pen_status add_tool_template(const char *folder, json_t **templates, pen_error *err) {
    char path[PATH_MAX];
    PEN_TRY(pen_path_format(path, err, "%s/" PEN_TOOL_TEMPLATE, folder));
    if (!*templates || !pen_path_exists(path))
        return PEN_OK;
    json_t *for_tools;
    PEN_TRY(read_plain_text(path, &for_tools, err));
    *templates = pen_document_list_templates(*templates, for_tools);
    return *templates ? PEN_OK : pen_fail_no_memory(err);
}

// Adds what other files of the folder say on the document's subject.
static pen_status complete(const char *folder, pen_document document, json_t **json, pen_error *err) {
    switch (document) {
    case PEN_DOC_TOKENIZER: return apply_tokenizer_config(folder, *json, err);
    case PEN_DOC_TOKENIZER_CONFIG: return merge_token_map(folder, json, err);
    case PEN_DOC_CHAT_TEMPLATE: return add_tool_template(folder, json, err);
    default: return PEN_OK;
    }
}

static pen_status read_from_folder(const char *folder, pen_document document, json_t **json, pen_error *err) {
    PEN_TRY(read_one_file(folder, document, json, err));
    pen_status status = complete(folder, document, json, err);
    if (status != PEN_OK)
        json_decref(*json);
    return status;
}

static pen_status read_from_safetensors(pen_weight_table *table, const char *path, pen_document document, json_t **json,
                                        pen_error *err) {
    PEN_TRY(pen_safetensors_add(table, path, err));
    PEN_TRY(pen_weight_table_sort(table, err));
    const pen_weight *text = pen_weight_table_find(table, pen_document_name(document));
    if (text && table->converted && pen_weight_bytes(text) <= PEN_MAX_JSON_BYTES) // a larger one is refused next
        PEN_TRY(pen_converted_read(text, NULL, NULL, err));
    if (text)
        return pen_json_read(text->file, text->offset, pen_weight_bytes(text), json_flags(document), json, err);
    if (pen_weight_table_find(table, pen_document_name(PEN_DOC_CONFIG)))
        return PEN_OK; // it stands alone, and whatever lies beside it belongs to another model
    char folder[PATH_MAX];
    PEN_TRY(pen_path_format(folder, err, "%s", path));
    return read_from_folder(dirname(folder), document, json, err);
}

static pen_status read_from_anywhere(const char *path, pen_document document, json_t **json, pen_error *err) {
    if (pen_path_is_folder(path))
        return read_from_folder(path, document, json, err);
    if (pen_is_gguf(path))
        return pen_gguf_document(path, document, json, err);
    pen_weight_table table = {0};
    pen_status status = read_from_safetensors(&table, path, document, json, err);
    pen_weight_table_free(&table);
    return status;
}

pen_status pen_document_read(const char *path, pen_document document, json_t **json, pen_error *err) {
    json_t *found = NULL;
    PEN_TRY(read_from_anywhere(path, document, &found, err));
    if (!found && pen_document_is_required(document))
        return pen_fail(err, PEN_ERR_IO, "%s has no %s", path, pen_document_name(document));
    *json = found;
    return PEN_OK;
}

void pen_document_blame(const char *path, pen_document document, pen_error *err) {
    if (pen_path_is_folder(path))
        pen_error_prefix(err, "%s/%s", path, pen_document_name(document));
    else
        pen_error_prefix(err, "%s", path);
}
