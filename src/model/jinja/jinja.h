// Jinja, as transformers sets it up for chat templates: a sandbox with trim_blocks, lstrip_blocks and loop controls.
// Values behave as Python's do, and whatever is not implemented is refused by name. docs/chat-templates.md lists what
// is.
//
// Each character remembers whether it is *data*, which came from a variable, or is the template's own text.
#ifndef PEN_MODEL_JINJA_JINJA_H
#define PEN_MODEL_JINJA_JINJA_H

#include <jansson.h>

#include "model/text/unicode.h"

// In a variable's string, text between two of these bytes counts as the template's own. UTF-8 never has the byte.
#define PEN_JINJA_TRUST "\xff"

typedef struct {
    uint64_t steps;    // a step is about the work of one node of the syntax tree
    size_t bytes;      // of memory
    size_t characters; // in the output, or in any other string
} pen_jinja_limits;

#define PEN_JINJA_LIMITS ((pen_jinja_limits){.steps = 100000000, .bytes = 1 << 30, .characters = 1 << 24})

typedef struct {
    char *text; // UTF-8, and a NUL
    size_t bytes;
    bool *is_data; // for each byte
} pen_jinja_output;

// `variables` is a JSON object. A template that is wrong or raises an exception gives PEN_ERR_FORMAT, one that uses
// what is not implemented PEN_ERR_UNSUPPORTED, and one that passes a limit PEN_ERR_RANGE.
pen_status pen_jinja_render(pen_text source, json_t *variables, pen_jinja_limits limits, pen_jinja_output *output,
                            pen_error *err);
void pen_jinja_output_free(pen_jinja_output *output);

// Only parses.
pen_status pen_jinja_check(pen_text source, pen_error *err);

#endif
