#include "model/files/hub/environment.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/error.h"

// The value of the first of these variables that is set and not empty.
#define FIRST_SET(...) first_set((const char *[]){__VA_ARGS__, NULL})

static const char *first_set(const char *const *names) {
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value)
            return value;
    }
    return NULL;
}

// Joins `base`, in which a leading ~ is the home folder, and `rest`.
static pen_status expand(char path[PATH_MAX], const char *base, const char *rest, pen_error *err) {
    if (strcmp(base, "~") != 0 && !pen_has_prefix(base, "~/"))
        return pen_path_format(path, err, "%s%s", base, rest);
    const char *home = FIRST_SET("HOME");
    const struct passwd *user = home ? NULL : getpwuid(getuid());
    if (!home && !user)
        return pen_fail(err, PEN_ERR_IO, "there is no home folder for the model cache; set HF_HOME");
    return pen_path_format(path, err, "%s%s%s", home ? home : user->pw_dir, base + 1, rest);
}

// `chosen` if it is set, else `name` in the Hugging Face home.
static pen_status locate(char path[PATH_MAX], const char *chosen, const char *name, pen_error *err) {
    const char *home = FIRST_SET("HF_HOME"), *caches = FIRST_SET("XDG_CACHE_HOME");
    if (chosen)
        return expand(path, chosen, "", err);
    char rest[32];
    snprintf(rest, sizeof rest, "%s/%s", home ? "" : "/huggingface", name);
    return expand(path, home ? home : caches ? caches : "~/.cache", rest, err);
}

static void read_token(pen_hub_environment *environment) {
    char path[PATH_MAX], stored[sizeof environment->token] = "";
    const char *token = FIRST_SET("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    pen_file *file;
    if (!token && locate(path, FIRST_SET("HF_TOKEN_PATH"), "token", NULL) == PEN_OK &&
        pen_file_open(path, &file, NULL) == PEN_OK) {
        pen_file_read(file, 0, stored, PEN_MIN(file->bytes, sizeof stored - 1), NULL);
        pen_file_close(file);
    }
    static const char blank[] = " \t\r\n";
    token = token ? token : stored;
    token += strspn(token, blank);
    snprintf(environment->token, sizeof environment->token, "%.*s", (int)strcspn(token, blank), token);
}

static bool is_true(const char *value) {
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 || strcasecmp(value, "yes") == 0 ||
                     strcasecmp(value, "true") == 0);
}

static double read_seconds(const char *name, double fallback) {
    const double longest = 600;
    const char *value = FIRST_SET(name);
    double seconds = value ? strtod(value, NULL) : 0;
    return seconds > 0 ? PEN_MIN(seconds, longest) : fallback;
}

pen_status pen_hub_environment_read(pen_hub_environment *environment, pen_error *err) {
    PEN_TRY(locate(environment->cache, FIRST_SET("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub", err));
    const char *endpoint = FIRST_SET("HF_ENDPOINT");
    endpoint = endpoint ? endpoint : "https://huggingface.co";
    PEN_TRY(pen_path_format(environment->endpoint, err, "%.*s", (int)strlen(endpoint) - pen_has_suffix(endpoint, "/"),
                            endpoint));
    environment->token_withheld = is_true(FIRST_SET("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
    *environment->token = 0;
    if (!environment->token_withheld)
        read_token(environment);
    environment->offline = is_true(FIRST_SET("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"));
    environment->ca_file = FIRST_SET("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE");
    environment->ca_folder = FIRST_SET("SSL_CERT_DIR");
    environment->lookup_seconds = read_seconds("HF_HUB_ETAG_TIMEOUT", 10);
    environment->download_seconds = read_seconds("HF_HUB_DOWNLOAD_TIMEOUT", 30);
    return PEN_OK;
}
