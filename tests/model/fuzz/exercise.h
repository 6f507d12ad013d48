// What the fuzz targets do with an input: all that a run of the model would do on the host.
#ifndef PEN_TESTS_MODEL_FUZZ_EXERCISE_H
#define PEN_TESTS_MODEL_FUZZ_EXERCISE_H

#include "model/files/weight.h"
#include "penrose/tokenizer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

// The path of a file in memory that holds `data` until the next call.
const char *fuzz_file(const uint8_t *data, size_t bytes);

void exercise_weights(const pen_weight_table *table);
void exercise_tokenizer(const pen_tokenizer *tokenizer, const char *text, size_t bytes);

// Its settings, checkpoint, tokenizer and chat format.
void exercise_model(const char *path);

#endif
