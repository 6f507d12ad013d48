// An input is a chat template, which gets a fixed conversation.
#include <stdlib.h>
#include <string.h>

#include "model/jinja/jinja.h"

static const char conversation[] =
    "{\"messages\": [{\"role\": \"system\", \"content\": \" Be brief.\\n\"}, {\"role\": \"user\", \"content\": \"Hé "
    "§\"},"
    " {\"role\": \"assistant\", \"content\": \"<think>a</think>b\", \"tool_calls\": [{\"function\": {\"name\": \"f\","
    " \"arguments\": {\"x\": 1.5, \"y\": [null, true, -7]}}}]}, {\"role\": \"user\", \"content\": \"ΟΔΟΣ ß\"}],"
    " \"tools\": null, \"add_generation_prompt\": true, \"bos_token\": \"<s>\", \"eos_token\": \"</s>\"}";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static json_t *variables;
    if (!variables)
        variables = json_loads(conversation, 0, NULL);
    pen_jinja_limits small = {.steps = 100000, .bytes = 8 << 20, .characters = 1 << 16};
    pen_jinja_output output;
    pen_error err;
    if (pen_jinja_render((pen_text){(const char *)data, bytes}, variables, small, &output, &err) != PEN_OK)
        return 0;
    if (pen_text_check((pen_text){output.text, output.bytes}, &err) != PEN_OK)
        abort();
    // Only a message has this character, unless the template spells it or has an escape that could.
    const char *section = memmem(output.text, output.bytes, "§", strlen("§"));
    if (section && !output.is_data[section - output.text] && !memmem(data, bytes, "§", strlen("§")) &&
        !memchr(data, '\\', bytes))
        abort();
    pen_jinja_output_free(&output);
    return 0;
}
