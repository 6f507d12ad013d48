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

// The steps after ByteLevel see each byte as a character of its alphabet, so pieces are spelt for them and then put
// back.
typedef enum { PEN_ADD_SPACE, PEN_SPELL_BYTES, PEN_RESTORE_BYTES } pen_rewrite;

// A step cuts by its scanner or its pattern. With neither, it rewrites each piece.
typedef struct {
    pen_rewrite rewrite;
    pen_scanner *scanner;
    pcre2_code *pattern;
    pen_behavior behavior;
    bool invert; // what lies between the matches counts as the matches
} pen_split;

typedef struct {
    pen_split steps[PEN_MAX_SPLITS];
    size_t count;
    bool byte_level, spelt; // whether loading has met ByteLevel, and a step after it
} pen_splitter;

// From the "pre_tokenizer" of a tokenizer.json.
pen_status pen_splitter_load(pen_splitter *splitter, const json_t *json, pen_error *err);
void pen_splitter_free(pen_splitter *splitter);

// Hands each word of `text` to `encoder`.
pen_status pen_splitter_run(const pen_splitter *splitter, pen_text text, pen_bpe_encoder *encoder, pen_error *err);

#endif
