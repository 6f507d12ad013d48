#include "model/text/splitter.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/array.h"
#include "model/files/patterns.h"

#define PUNCTUATION_PATTERN "[\\p{P}!-/:-@\\[-`{-~]"
#define WHITE_SPACE "\\t-\\r\\x{85}\\p{Z}"

// Loading

// The patterns are written for Oniguruma. Its \s is Unicode's White_Space, while PCRE2's also takes U+180E.
static pen_status translate(const char *pattern, pen_text_builder *translated, pen_error *err) {
    bool in_class = false;
    while (*pattern) {
        pen_text piece = {pattern, pattern[0] == '\\' && pattern[1] ? 2 : 1};
        const char *replacement = NULL;
        if (pen_has_prefix(pattern, "\\s"))
            replacement = in_class ? WHITE_SPACE : "[" WHITE_SPACE "]";
        else if (pen_has_prefix(pattern, "\\S") && !in_class)
            replacement = "[^" WHITE_SPACE "]";
        else if (in_class && (*pattern == '[' || pen_has_prefix(pattern, "&&"))) // PCRE2 would take them literally
            return pen_fail(err, PEN_ERR_UNSUPPORTED, "nested and intersected character classes are not supported");
        in_class = *pattern == '[' || (in_class && *pattern != ']');
        pattern += piece.bytes;
        PEN_TRY(pen_text_append(translated, replacement ? (pen_text){replacement, strlen(replacement)} : piece, err));
    }
    return PEN_OK;
}

static pen_status compile(pen_text pattern, uint32_t options, pcre2_code **code, pen_error *err) {
    int error;
    size_t offset;
    *code = pcre2_compile((PCRE2_SPTR)(pattern.bytes ? pattern.data : ""), pattern.bytes, PCRE2_UTF | options, &error,
                          &offset, NULL);
    if (!*code) {
        PCRE2_UCHAR message[120];
        pcre2_get_error_message(error, message, sizeof message);
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "a pre-tokenizer's pattern is not supported: %s", message);
    }
    uint32_t matches_empty;
    pcre2_pattern_info(*code, PCRE2_INFO_MATCHEMPTY, &matches_empty);
    if (matches_empty)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "a pre-tokenizer's pattern that matches no text is not supported");
    pcre2_jit_compile(*code, PCRE2_JIT_COMPLETE); // where it fails, matching is only slower
    return PEN_OK;
}

static pen_status add_step(pen_splitter *splitter, pen_split step, pen_error *err) {
    if (splitter->count == PEN_MAX_SPLITS)
        return pen_fail(err, PEN_ERR_RANGE, "the pre-tokenizer has more than %d steps", PEN_MAX_SPLITS);
    splitter->steps[splitter->count++] = step;
    return PEN_OK;
}

static pen_status add_regex(pen_splitter *splitter, pen_split step, const char *pattern, pen_error *err) {
    step.scanner = step.behavior == PEN_ISOLATED ? pen_scanner_for(pattern) : NULL;
    PEN_TRY(add_step(splitter, step, err));
    if (step.scanner)
        return PEN_OK;
    pen_text_builder translated = {0};
    pen_status status = translate(pattern, &translated, err);
    if (status == PEN_OK)
        status = compile((pen_text){translated.data, translated.bytes},
                         PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C,
                         &splitter->steps[splitter->count - 1].pattern, err);
    free(translated.data);
    return status;
}

static pen_status read_behavior(const json_t *json, pen_split *step, pen_error *err) {
    static const char *const names[] = {"Isolated", "Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext"};
    const json_t *behavior = pen_json_get(json, "behavior");
    for (size_t i = 0; i < PEN_COUNT(names); i++) {
        if (!behavior || pen_json_is_text(behavior, names[i])) {
            *step = (pen_split){.behavior = (pen_behavior)i, .invert = json_is_true(json_object_get(json, "invert"))};
            return PEN_OK;
        }
    }
    return pen_fail(err, PEN_ERR_FORMAT, "%s is not a way to split", pen_json_quote(behavior).text);
}

static pen_status load_split(pen_splitter *splitter, const json_t *pattern, pen_split step, pen_error *err) {
    const char *regex = json_string_value(json_object_get(pattern, "Regex"));
    if (regex)
        return add_regex(splitter, step, regex, err);
    PEN_TRY(add_step(splitter, step, err));
    return compile(pen_json_text(json_object_get(pattern, "String")), PCRE2_LITERAL,
                   &splitter->steps[splitter->count - 1].pattern, err);
}

static pen_status load_byte_level(pen_splitter *splitter, const json_t *json, pen_error *err) {
    if (splitter->byte_level)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "a second ByteLevel pre-tokenizer is not supported");
    splitter->byte_level = true;
    if (json_is_true(json_object_get(json, "add_prefix_space")))
        PEN_TRY(add_step(splitter, (pen_split){PEN_ADD_SPACE}, err));
    if (json_is_false(json_object_get(json, "use_regex")))
        return PEN_OK;
    return add_regex(splitter, (pen_split){0}, PEN_GPT2_PATTERN, err);
}

static pen_status load_step(pen_splitter *splitter, const json_t *json, pen_error *err) {
    const json_t *type = json_object_get(json, "type"), *sequence = json_object_get(json, "pretokenizers");
    if (pen_json_is_text(type, "Sequence")) {
        for (size_t i = 0; i < json_array_size(sequence); i++)
            PEN_TRY(load_step(splitter, json_array_get(sequence, i), err));
        return PEN_OK;
    }
    if (pen_json_is_text(type, "ByteLevel"))
        return load_byte_level(splitter, json, err);
    if (splitter->byte_level && !splitter->spelt)
        PEN_TRY(add_step(splitter, (pen_split){PEN_SPELL_BYTES}, err));
    splitter->spelt = splitter->byte_level;
    pen_split step;
    PEN_TRY(read_behavior(json, &step, err));
    if (pen_json_is_text(type, "Split"))
        return load_split(splitter, json_object_get(json, "pattern"), step, err);
    if (pen_json_is_text(type, "Punctuation"))
        return add_regex(splitter, step, PUNCTUATION_PATTERN, err);
    if (pen_json_is_text(type, "Digits"))
        return add_regex(splitter, step,
                         json_is_true(json_object_get(json, "individual_digits")) ? PEN_DIGIT_PATTERN : "\\p{N}+", err);
    return pen_fail(err, PEN_ERR_UNSUPPORTED, "the pre-tokenizer %s is not supported" PEN_OTHER_TOKENIZERS,
                    pen_json_quote(type).text);
}

pen_status pen_splitter_load(pen_splitter *splitter, const json_t *json, pen_error *err) {
    if (json)
        PEN_TRY(load_step(splitter, json, err));
    if (!splitter->byte_level)
        return pen_fail(err, PEN_ERR_UNSUPPORTED,
                        "BPE with no ByteLevel pre-tokenizer is not supported" PEN_OTHER_TOKENIZERS);
    return splitter->spelt ? add_step(splitter, (pen_split){PEN_RESTORE_BYTES}, err) : PEN_OK;
}

void pen_splitter_free(pen_splitter *splitter) {
    for (size_t i = 0; i < splitter->count; i++)
        pcre2_code_free(splitter->steps[i].pattern);
}

// Running

typedef struct {
    const pen_split *end;
    pen_bpe_encoder *encoder;
    pcre2_match_data *match;
    pen_text_builder padded, prefixed, translated, spelt, restored;
    pen_error *err;
} split_run;

// The piece that one step is putting together.
typedef struct {
    const pen_split *step;
    pen_text text;
    bool ends_in_match;
} piece;

static pen_status apply(split_run *run, const pen_split *step, pen_text text);

static bool joins(pen_behavior behavior, bool previous_matched, bool matched) {
    switch (behavior) {
    case PEN_CONTIGUOUS: return matched == previous_matched;
    case PEN_MERGED_WITH_PREVIOUS: return matched && !previous_matched;
    case PEN_MERGED_WITH_NEXT: return !matched && previous_matched;
    default: return false;
    }
}

static pen_status pass_on(split_run *run, const piece *pending) {
    if (!pending->text.bytes || (pending->step->behavior == PEN_REMOVED && pending->ends_in_match))
        return PEN_OK;
    return apply(run, pending->step + 1, pending->text);
}

static inline pen_status add_part(split_run *run, piece *pending, pen_text part, bool matched) {
    if (!part.bytes)
        return PEN_OK;
    matched ^= pending->step->invert;
    if (joins(pending->step->behavior, pending->ends_in_match, matched)) {
        pending->text.bytes += part.bytes;
    } else {
        PEN_TRY(pass_on(run, pending));
        pending->text = part;
    }
    pending->ends_in_match = matched;
    return PEN_OK;
}

static pen_status split(split_run *run, const pen_split *step, pen_text text) {
    piece pending = {.step = step, .text = {text.data, 0}};
    const size_t *bounds = pcre2_get_ovector_pointer(run->match);
    size_t done = 0;
    while (done < text.bytes) {
        int result =
            pcre2_match(step->pattern, (PCRE2_SPTR)text.data, text.bytes, done, PCRE2_NO_UTF_CHECK, run->match, NULL);
        if (result == PCRE2_ERROR_NOMATCH)
            break;
        size_t start = bounds[0], end = bounds[1];
        if (result < 0 || start < done || end <= start)
            return pen_fail(run->err, PEN_ERR_RANGE, "the tokenizer's pattern is too complex for this text");
        PEN_TRY(add_part(run, &pending, pen_text_slice(text, done, start), false));
        PEN_TRY(add_part(run, &pending, pen_text_slice(text, start, end), true));
        done = end;
    }
    PEN_TRY(add_part(run, &pending, pen_text_slice(text, done, text.bytes), false));
    return pass_on(run, &pending);
}

static pen_status scan(split_run *run, const pen_split *step, pen_text text) {
    for (const char *start = text.data, *end = start + text.bytes, *stop; start < end; start = stop) {
        stop = step->scanner(start, end);
        pen_text word = {start, (size_t)(stop - start)};
        PEN_TRY(step + 1 == run->end ? pen_bpe_encode(run->encoder, word, run->err) : apply(run, step + 1, word));
    }
    return PEN_OK;
}

// Applies the steps from `step` on to a copy of `text`, made in `copy`, with the slack that the encoder needs.
static pen_status apply_to_copy(split_run *run, const pen_split *step, pen_text_builder *copy, bool add_space,
                                pen_text text) {
    PEN_TRY(pen_grow(copy->data, copy->capacity, 1 + text.bytes + PEN_WORD_SLACK, run->err));
    copy->data[0] = ' ';
    memset(mempcpy(copy->data + add_space, text.data, text.bytes), 0, PEN_WORD_SLACK);
    PEN_TRY(apply(run, step, (pen_text){copy->data, add_space + text.bytes}));
    return pen_bpe_flush(run->encoder, run->err);
}

static pen_status rewrite(split_run *run, const pen_split *step, pen_text text) {
    if (step->rewrite == PEN_ADD_SPACE)
        return apply_to_copy(run, step + 1, &run->prefixed, text.data[0] != ' ', text);
    bool spell = step->rewrite == PEN_SPELL_BYTES;
    run->translated.bytes = 0;
    PEN_TRY((spell ? pen_bytes_to_spelling : pen_spelling_to_bytes)(text, &run->translated, run->err));
    return apply_to_copy(run, step + 1, spell ? &run->spelt : &run->restored, false,
                         (pen_text){run->translated.data, run->translated.bytes});
}

static pen_status apply(split_run *run, const pen_split *step, pen_text text) {
    if (step == run->end)
        return pen_bpe_encode(run->encoder, text, run->err);
    if (step->scanner)
        return scan(run, step, text);
    if (step->pattern)
        return split(run, step, text);
    return rewrite(run, step, text);
}

pen_status pen_splitter_run(const pen_splitter *splitter, pen_text text, pen_bpe_encoder *encoder, pen_error *err) {
    if (!text.bytes)
        return PEN_OK;
    split_run run = {.end = splitter->steps + splitter->count,
                     .encoder = encoder,
                     .match = pcre2_match_data_create(1, NULL),
                     .err = err};
    pen_status status =
        run.match ? apply_to_copy(&run, splitter->steps, &run.padded, false, text) : pen_fail_no_memory(err);
    pcre2_match_data_free(run.match);
    free(run.padded.data);
    free(run.prefixed.data);
    free(run.translated.data);
    free(run.spelt.data);
    free(run.restored.data);
    return status;
}
