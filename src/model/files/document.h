// The JSON documents that describe a model, whatever holds them:
//
// - a folder has them as files;
// - a safetensors file may have them as U8 tensors of JSON text, under the same names; else they lie beside it;
// - a GGUF file's metadata is translated into them.
//
// So settings and tokenizers are each validated in one place, and any model can be rewritten as one file.
#ifndef PEN_MODEL_FILES_DOCUMENT_H
#define PEN_MODEL_FILES_DOCUMENT_H

#include <jansson.h>
#include <stdbool.h>

#include "penrose/status.h"

typedef enum {
    PEN_DOC_CONFIG,
    PEN_DOC_GENERATION,
    PEN_DOC_TOKENIZER,
    PEN_DOC_TOKENIZER_CONFIG,
    PEN_DOC_CHAT_TEMPLATE, // a JSON string, or a list of named ones; in a folder, plain text
    PEN_DOC_COUNT,
} pen_document;

// "config.json" and so on.
const char *pen_document_name(pen_document document);

// A model must have its config and its tokenizer.
bool pen_document_is_required(pen_document document);

// Old checkpoints name their special tokens in this file. As in transformers, its keys then override those of
// tokenizer_config.json, which may be NULL here.
#define PEN_TOKEN_MAP "special_tokens_map.json"
bool pen_document_wants_token_map(const json_t *tokenizer_config);

// A model may have a second chat template, for conversations with tools.
#define PEN_TOOL_TEMPLATE "additional_chat_templates/tool_use.jinja"

// The two as a list, in the form that tokenizer_config.json has for it. Takes both references.
json_t *pen_document_list_templates(json_t *usual, json_t *for_tools);

// Gives a new reference, or NULL for a document that is neither there nor required.
pen_status pen_document_read(const char *path, pen_document document, json_t **json, pen_error *err);

// Puts the file that `document` came from before the message in `err`.
void pen_document_blame(const char *path, pen_document document, pen_error *err);

#endif
