// The pre-tokenizer: a chain of patterns, each of which cuts the pieces of the one before, down to words.
#ifndef PEN_MODEL_TEXT_SPLITTER_H
#define PEN_MODEL_TEXT_SPLITTER_H

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "model/text/bpe.h"
#include "model/text/scanner.h"

#define PEN_OTHER_TOKENIZERS ": Penrose reads byte-level BPE; use llama.cpp for other tokenizers"

enum { PEN_MAX_SPLITS = 16 };

// What becomes of a match, as `tokenizers` names it.
typedef enum { PEN_ISOLATED, PEN_REMOVED, PEN_CONTIGUOUS, PEN_MERGED_WITH_PREVIOUS, PEN_MERGED_WITH_NEXT } pen_behavior;

// With neither a scanner nor a pattern, it puts a space before each piece that has none.
typedef struct {
    pen_scanner *scanner;
    pcre2_code *pattern;
    pen_behavior behavior;
    bool invert; // what lies between the matches counts as the matches
} pen_split;

typedef struct {
    pen_split steps[PEN_MAX_SPLITS];
    size_t count;
    bool byte_level; // the last step has been seen
} pen_splitter;

// From the "pre_tokenizer" of a tokenizer.json.
pen_status pen_splitter_load(pen_splitter *splitter, const json_t *json, pen_error *err);
void pen_splitter_free(pen_splitter *splitter);

// Hands each word of `text` to `encoder`.
pen_status pen_splitter_run(const pen_splitter *splitter, pen_text text, pen_bpe_encoder *encoder, pen_error *err);

#endif
