// Shows what chat templates give, for the Python tests to compare with Jinja. It reads a JSON list of cases on standard
// input, and prints a list with the result of each, or {"error": MESSAGE, "status": NUMBER}.
//
//     chat_probe render                    [template, variables] -> {"text": ..., "data": the text's part that is data}
//     chat_probe messages PATH [SYSTEM]    [messages, variables], each as JSON text -> ids
//     chat_probe turns PATH [SYSTEM]       a turn of the user's -> the ids that pen_chat_turn appends
//     chat_probe end PATH                  anything -> the token that ends a reply
#include <stdlib.h>
#include <string.h>

#include "model/files/json.h"
#include "model/jinja/jinja.h"
#include "penrose/chat.h"

static pen_error err;

static json_t *failure(void) {
    return json_pack("{ss si}", "error", err.message, "status", err.status);
}

static json_t *render(json_t *input) {
    const json_t *source = json_array_get(input, 0);
    pen_jinja_output output;
    if (pen_jinja_render((pen_text){json_string_value(source), json_string_length(source)}, json_array_get(input, 1),
                         PEN_JINJA_LIMITS, &output, &err) != PEN_OK)
        return failure();
    json_t *text = json_stringn(output.text, output.bytes);
    size_t kept = 0;
    for (size_t i = 0; i < output.bytes; i++)
        if (output.is_data[i])
            output.text[kept++] = output.text[i];
    json_t *result = json_pack("{so ss%}", "text", text, "data", output.text, kept);
    pen_jinja_output_free(&output);
    return result;
}

static json_t *encode(const pen_chat *chat, json_t *input, bool first) {
    pen_tokens tokens = {0};
    pen_status status =
        json_is_string(input)
            ? pen_chat_turn(chat, first, json_string_value(input), json_string_length(input), &tokens, &err)
            : pen_chat_encode(chat, json_string_value(json_array_get(input, 0)),
                              json_string_value(json_array_get(input, 1)), &tokens, &err);
    json_t *result = status == PEN_OK ? json_array() : failure();
    for (size_t i = 0; i < tokens.count; i++)
        json_array_append_new(result, json_integer(tokens.ids[i]));
    pen_tokens_free(&tokens);
    return result;
}

int main(int argc, char **argv) {
    pen_tokenizer *tokenizer = NULL;
    pen_chat *chat = NULL;
    bool opened = argc < 3 || (pen_tokenizer_open(argv[2], &tokenizer, &err) == PEN_OK &&
                               pen_chat_open(argv[2], tokenizer, argv[3], &chat, &err) == PEN_OK);
    json_t *inputs = json_loadf(stdin, JSON_ALLOW_NUL, NULL), *results = json_array();
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        json_t *input = json_array_get(inputs, i);
        json_array_append_new(results, !opened                       ? failure()
                                       : !chat                       ? render(input)
                                       : strcmp(argv[1], "end") == 0 ? json_integer(pen_chat_end_token(chat))
                                                                     : encode(chat, input, i == 0));
    }
    json_dumpf(results, stdout, JSON_COMPACT);
    json_decref(results);
    json_decref(inputs);
    pen_chat_close(chat);
    pen_tokenizer_close(tokenizer);
    return 0;
}
