// An input is a safetensors file, which may hold its own documents.
#include "exercise.h"
#include "model/files/safetensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    const char *path = fuzz_file(data, bytes);
    pen_weight_table table = {0};
    pen_error err;
    if (pen_safetensors_add(&table, path, &err) == PEN_OK) {
        exercise_weights(&table);
        exercise_model(path);
    }
    pen_weight_table_free(&table);
    return 0;
}
