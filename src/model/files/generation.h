// The settings that steer decoding: stop tokens, sampling and length.
#ifndef PEN_MODEL_FILES_GENERATION_H
#define PEN_MODEL_FILES_GENERATION_H

#include "model/files/config.h"
#include "model/files/json.h"

// Not a key of transformers: it is how a GGUF file's penalty_last_n gets here.
#define PEN_PENALTY_WINDOW_KEY "gguf_penalty_window"

// Both need the config's vocabulary. The stop tokens stay as they are if `json`, which may be NULL, names none.
void pen_stop_tokens_read(pen_checker *checker, const json_t *json, pen_config *config);
void pen_generation_read(pen_checker *checker, const json_t *json, pen_config *config);

#endif
