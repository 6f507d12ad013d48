// An input is a tokenizer.json, and then a text for it.
#include "exercise.h"
#include "model/text/tokenizer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    json_error_t parsed;
    json_t *json = json_loadb((const char *)data, bytes, JSON_DISABLE_EOF_CHECK, &parsed);
    pen_tokenizer *tokenizer;
    pen_error err;
    if (json && pen_tokenizer_from_json(json, &tokenizer, &err) == PEN_OK) {
        exercise_tokenizer(tokenizer, (const char *)data + parsed.position, bytes - (size_t)parsed.position);
        pen_tokenizer_close(tokenizer);
    }
    json_decref(json);
    return 0;
}
