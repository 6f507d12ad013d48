#include "model/files/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

pen_status pen_text_read(const pen_file *file, uint64_t offset, uint64_t bytes, char **text, pen_error *err) {
    PEN_TRY(pen_file_check_range(file, offset, bytes, err));
    if (bytes > PEN_MAX_JSON_BYTES)
        return pen_fail(err, PEN_ERR_RANGE, "%s has more than %d MiB of text", file->path, PEN_MAX_JSON_BYTES >> 20);
    char *contents = calloc(bytes + 1, 1);
    if (!contents)
        return pen_fail_no_memory(err);
    pen_status status = pen_file_read(file, offset, contents, bytes, err);
    if (status == PEN_OK)
        *text = contents;
    else
        free(contents);
    return status;
}

// The length of the word for a number that is not finite, if one starts here.
static size_t non_finite_length(const char *text) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < PEN_COUNT(words); i++)
        if (*text == *words[i] && pen_has_prefix(text, words[i]))
            return strlen(words[i]);
    return 0;
}

// Copies `text`, which has a NUL after its `bytes`, with quotes around those words. `to` has room for twice as much.
static size_t quote_non_finite(const char *text, size_t bytes, char *to) {
    const char *start = to;
    bool in_string = false;
    for (const char *end = text + bytes; text < end;) {
        size_t word = in_string ? 0 : non_finite_length(text);
        size_t length = word ? word : *text == '\\' && text + 1 < end ? 2 : 1;
        in_string ^= *text == '"';
        if (word)
            *to++ = '"';
        to = mempcpy(to, text, length);
        if (word)
            *to++ = '"';
        text += length;
    }
    return (size_t)(to - start);
}

// Python also writes numbers that Jansson refuses: those that are not finite, and integers past 64 bits.
static json_t *parse_as_python(const char *text, size_t bytes, size_t flags, json_error_t *error) {
    char *quoted = malloc(2 * bytes + 1);
    if (!quoted)
        return NULL;
    bytes = quote_non_finite(text, bytes, quoted);
    json_t *parsed = json_loadb(quoted, bytes, flags, error);
    if (!parsed && json_error_code(error) == json_error_numeric_overflow)
        parsed = json_loadb(quoted, bytes, flags | JSON_DECODE_INT_AS_REAL, error);
    free(quoted);
    return parsed;
}

pen_status pen_json_read(const pen_file *file, uint64_t offset, uint64_t bytes, size_t flags, json_t **json,
                         pen_error *err) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *text;
    PEN_TRY(pen_text_read(file, offset, bytes, &text, err));
    size_t start = pen_has_prefix(text, byte_order_mark) ? strlen(byte_order_mark) : 0;
    json_error_t error;
    json_t *parsed = json_loadb(text + start, bytes - start, flags, &error);
    if (!parsed)
        parsed = parse_as_python(text + start, bytes - start, flags, &error);
    free(text);
    if (!parsed) {
        char *context = strstr(error.text, " near "); // raw bytes of the file follow
        return pen_fail(err, PEN_ERR_FORMAT, "%s has cut-off or damaged JSON at line %d, column %d: %.*s", file->path,
                        error.line, error.column, context ? (int)(context - error.text) : INT_MAX, error.text);
    }
    *json = parsed;
    return PEN_OK;
}

pen_status pen_json_read_file(const char *path, size_t flags, json_t **json, pen_error *err) {
    pen_file *file;
    PEN_TRY(pen_file_open(path, &file, err));
    pen_status status = pen_json_read(file, 0, file->bytes, flags, json, err);
    pen_file_close(file);
    return status;
}

pen_quote pen_json_quote(const json_t *value) {
    pen_quote quote = {"null"};
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    if (text && snprintf(quote.text, sizeof quote.text, "%s", text) >= (int)sizeof quote.text)
        memcpy(quote.text + sizeof quote.text - sizeof "...", "...", sizeof "...");
    free(text);
    return quote;
}

bool pen_json_is_count(const json_t *value, uint64_t max) {
    double number = json_number_value(value);
    return json_is_number(value) && number >= 0 && number <= (double)max && number == floor(number);
}

bool pen_json_is_text(const json_t *value, const char *text) {
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

json_t *pen_json_get(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

bool pen_json_bool(pen_checker *checker, const json_t *object, const char *key, bool fallback) {
    const json_t *value = pen_json_get(object, key);
    if (json_is_boolean(value))
        return json_is_true(value);
    if (value)
        pen_complain(checker, PEN_ERR_FORMAT, "%s is %s, not true or false", key, pen_json_quote(value).text);
    return fallback;
}

const char *pen_json_string(pen_checker *checker, const json_t *object, const char *key, const char *fallback) {
    const json_t *value = pen_json_get(object, key);
    if (json_is_string(value))
        return json_string_value(value);
    if (value)
        pen_complain(checker, PEN_ERR_FORMAT, "%s is %s, not a string", key, pen_json_quote(value).text);
    return fallback;
}

double pen_json_number(pen_checker *checker, const json_t *object, const char *key, double fallback, double min,
                       double max) {
    const json_t *value = pen_json_get(object, key);
    if (!value && fallback >= min)
        return fallback;
    double number = json_number_value(value);
    if (json_is_number(value) && number >= min && number <= max)
        return number;
    if (value)
        pen_complain(checker, PEN_ERR_FORMAT, "%s is %s, not a number from %.10g to %.10g", key,
                     pen_json_quote(value).text, min, max);
    else
        pen_complain(checker, PEN_ERR_FORMAT, "%s is missing", key);
    return min;
}

uint32_t pen_json_count(pen_checker *checker, const json_t *object, const char *key, uint32_t fallback, uint32_t min,
                        uint32_t max) {
    double number = pen_json_number(checker, object, key, fallback, min, max);
    if (number != floor(number))
        pen_complain(checker, PEN_ERR_FORMAT, "%s is %g, not a whole number", key, number);
    return (uint32_t)number;
}

void pen_json_refuse(pen_checker *checker, const json_t *object, const char *key) {
    pen_complain(checker, PEN_ERR_UNSUPPORTED, "%s = %s is not supported", key,
                 pen_json_quote(json_object_get(object, key)).text);
}

const char *pen_json_first_in_use(const json_t *object, const pen_unsupported_key *keys, size_t count) {
    for (const pen_unsupported_key *setting = keys; setting < keys + count; setting++) {
        const json_t *value = pen_json_get(object, setting->key);
        double number = json_number_value(value);
        bool off = !value || json_is_false(value) || (json_is_array(value) && !json_array_size(value)) ||
                   (json_is_number(value) && number >= setting->least && number <= setting->most);
        if (!off)
            return setting->key;
    }
    return NULL;
}

void pen_json_refuse_any(pen_checker *checker, const json_t *object, const pen_unsupported_key *keys, size_t count) {
    const char *key = pen_json_first_in_use(object, keys, count);
    if (key)
        pen_json_refuse(checker, object, key);
}
