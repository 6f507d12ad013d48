// Reading JSON that may hold anything. The getters keep the first complaint in a pen_checker and give a harmless value,
// so a run of them needs one test at its end. To all of them, null is the same as absent.
#ifndef PEN_MODEL_FILES_JSON_H
#define PEN_MODEL_FILES_JSON_H

#include <jansson.h>

#include "base/arith.h"
#include "base/error.h"
#include "model/files/file.h"

enum { PEN_MAX_JSON_BYTES = 128 << 20 };

// Gives `bytes` of a file in memory for the caller to free(), with a NUL after them.
pen_status pen_text_read(const pen_file *file, uint64_t offset, uint64_t bytes, char **text, pen_error *err);

// Parses part of a file. `flags` are Jansson's. Python's NaN, Infinity and -Infinity come as strings, which no getter
// takes for a number.
pen_status pen_json_read(const pen_file *file, uint64_t offset, uint64_t bytes, size_t flags, json_t **json,
                         pen_error *err);
pen_status pen_json_read_file(const char *path, size_t flags, json_t **json, pen_error *err);

typedef struct {
    pen_status status;
    pen_error *err;
} pen_checker;

#define pen_complain(checker, failure, ...) \
    ((checker)->status == PEN_OK ? (void)((checker)->status = pen_fail((checker)->err, failure, __VA_ARGS__)) : (void)0)

// A value as JSON on one line, shortened to suit a message.
typedef struct {
    char text[120];
} pen_quote;
pen_quote pen_json_quote(const json_t *value);

// Whether `value` is a whole number from 0 to `max`.
bool pen_json_is_count(const json_t *value, uint64_t max);
bool pen_json_is_text(const json_t *value, const char *text);

json_t *pen_json_get(const json_t *object, const char *key);
bool pen_json_bool(pen_checker *checker, const json_t *object, const char *key, bool fallback);
const char *pen_json_string(pen_checker *checker, const json_t *object, const char *key, const char *fallback);

// A `fallback` below `min` makes the key required.
double pen_json_number(pen_checker *checker, const json_t *object, const char *key, double fallback, double min,
                       double max);
uint32_t pen_json_count(pen_checker *checker, const json_t *object, const char *key, uint32_t fallback, uint32_t min,
                        uint32_t max);

// Complains that the value under `key` is not supported.
void pen_json_refuse(pen_checker *checker, const json_t *object, const char *key);

// A setting that Penrose lacks. It is off if it is absent, false, an empty list, or a number from `least` to `most`.
typedef struct {
    const char *key;
    double least, most;
} pen_unsupported_key;
#define PEN_NO_NUMBER 1, 0

// The first of `keys` that is not off in `object`, or NULL.
const char *pen_json_first_in_use(const json_t *object, const pen_unsupported_key *keys, size_t count);

// Complains of that key, if there is one.
void pen_json_refuse_any(pen_checker *checker, const json_t *object, const pen_unsupported_key *keys, size_t count);
#define PEN_JSON_REFUSE_ANY(checker, object, keys) pen_json_refuse_any(checker, object, keys, PEN_COUNT(keys))

#endif
