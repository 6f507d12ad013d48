// Kernels' names, zones and prints are the user's bytes, in whatever encoding. JSON and SVG need UTF-8.
#include <string.h>

#include "cli/profile/profile.h"

static bool is_utf8(const char *text) {
    json_t *string = json_string(text);
    json_decref(string);
    return string != NULL;
}

// The length of a character that terminals obey or XML forbids, or else 0.
static size_t control_bytes(const unsigned char *at) {
    if (at[0] == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0)
        return 2;
    if (at[0] == 0xEF && at[1] == 0xBF && at[2] >= 0xBE)
        return 3;
    return (at[0] < ' ' && at[0] != '\n' && at[0] != '\t') || at[0] == 0x7F;
}

profile_text profile_text_of(const char *bytes) {
    profile_text out = {0};
    char *to = out.text;
    bool is_text = is_utf8(bytes);
    size_t to_escape = 0;
    for (size_t i = 0; i < PEN_PROFILE_NAME_BYTES - 1 && bytes[i]; i++) {
        const unsigned char *at = (const unsigned char *)bytes + i;
        if (!to_escape)
            to_escape = !is_text && *at >= 0x80 ? 1 : control_bytes(at);
        to += sprintf(to, to_escape ? "\\x%02x" : "%c", *at);
        to_escape -= to_escape > 0;
    }
    return out;
}
