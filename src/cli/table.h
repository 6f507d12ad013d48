// Results as a table. Rows are JSON objects with the same keys, so that --json prints the very same data.
#ifndef PEN_CLI_TABLE_H
#define PEN_CLI_TABLE_H

#include "cli/command.h"

// Takes over `row`, which is NULL if building it failed.
pen_status cli_table_add(json_t *rows, json_t *row, pen_error *err);

// Prints the rows if `status` is PEN_OK, frees them, and returns the first failure.
pen_status cli_table_finish(json_t *rows, bool json, pen_status status, pen_error *err);

#endif
