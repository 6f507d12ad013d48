#include "cli/table.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

typedef struct {
    char text[128];
} cell;

pen_status cli_table_add(json_t *rows, json_t *row, pen_error *err) {
    return json_array_append_new(rows, row) == 0 ? PEN_OK : pen_fail_no_memory(err);
}

static cell format_cell(const json_t *value) {
    cell out = {"-"};
    double number = json_number_value(value);
    if (json_is_string(value))
        snprintf(out.text, sizeof out.text, "%s", json_string_value(value));
    else if (json_is_boolean(value))
        strcpy(out.text, json_is_true(value) ? "yes" : "no");
    else if (json_is_number(value))
        snprintf(out.text, sizeof out.text, json_is_integer(value) || number >= 100 ? "%.0f" : "%.3g", number);
    return out;
}

static int column_width(const json_t *rows, const char *key) {
    size_t width = strlen(key);
    for (size_t i = 0; i < json_array_size(rows); i++)
        width = PEN_MAX(width, strlen(format_cell(json_object_get(json_array_get(rows, i), key)).text));
    return (int)width;
}

// The heading if `row` is NULL. Text goes to the left of its column, and numbers to the right.
static void print_row(const json_t *rows, const int *widths, const json_t *row) {
    const char *key, *gap = "";
    json_t *first;
    json_object_foreach(json_array_get(rows, 0), key, first) {
        cell value = format_cell(json_object_get(row, key));
        printf(json_is_string(first) ? "%s%-*s" : "%s%*s", gap, *widths++, row ? value.text : key);
        gap = "  ";
    }
    putchar('\n');
}

static pen_status print_table(const json_t *rows, pen_error *err) {
    json_t *first = json_array_get(rows, 0), *value;
    int *widths = calloc(json_object_size(first) + 1, sizeof *widths), *width = widths;
    if (!widths)
        return pen_fail_no_memory(err);
    const char *key;
    json_object_foreach(first, key, value) {
        *width++ = column_width(rows, key);
    }
    for (size_t i = 0; i <= json_array_size(rows); i++)
        print_row(rows, widths, i ? json_array_get(rows, i - 1) : NULL);
    free(widths);
    return PEN_OK;
}

pen_status cli_table_finish(json_t *rows, bool json, pen_status status, pen_error *err) {
    if (status == PEN_OK && json)
        return cli_print_json(rows, err);
    if (status == PEN_OK)
        status = print_table(rows, err);
    json_decref(rows);
    return status;
}
