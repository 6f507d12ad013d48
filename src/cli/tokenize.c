// penrose tokenize
#include <stdlib.h>

#include "cli/files.h"
#include "cli/session.h"

static const struct argp parser = {
    .doc = "Prints the token ids of standard input, one a line, with nothing added.\v" CLI_MODEL_HELP,
    .children = (const struct argp_child[]){{&cli_model_name_argp}, {0}}};

pen_status cli_tokenize(int argc, char **argv, pen_error *err) {
    cli_session session = {0};
    argp_parse(&parser, argc, argv, 0, NULL, &session);
    cli_text text = {0};
    pen_tokens tokens = {0};
    pen_status status = cli_session_find(&session, true, err);
    if (status == PEN_OK)
        status = cli_read_text(NULL, &text, err);
    if (status == PEN_OK)
        status = pen_tokenize(session.tokenizer, text.bytes, text.count, 0, &tokens, err);
    for (size_t i = 0; status == PEN_OK && i < tokens.count; i++)
        printf("%u\n", tokens.ids[i]);
    pen_tokens_free(&tokens);
    free(text.bytes);
    cli_session_close(&session);
    return status;
}
