// penrose serve: becomes llama.cpp's server, with the plug-in and the settings that suit it.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "cli/files.h"
#include "cli/serve_cache.h"

#define SERVER "llama-server"

enum { OPTION_PORT = CLI_LONG_OPTION };

typedef struct {
    cli_session session;
    char *port;
    char **given; // for the server, ending with NULL
    int given_count;
} service;

static error_t parse_option(int key, char *arg, struct argp_state *state) {
    service *job = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &job->session;
        state->child_inputs[1] = &job->session.device_name;
        return 0;
    case OPTION_PORT: cli_parse_count(state, "--port", job->port = arg, 1, UINT16_MAX); return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {{"port", OPTION_PORT, "PORT", 0, "To listen on (default: 8080)"}, {0}};

static const struct argp parser = {options, parse_option, NULL,
                                   "Serves a model through OpenAI's API, by running llama.cpp's " SERVER
                                   " on the chip. Options after -- go to "
                                   "that server.\v" CLI_MODEL_HELP,
                                   (const struct argp_child[]){{&cli_model_name_argp}, {&cli_device_argp}, {0}}};

static bool is_on_path(const char *program) {
    const char *folders = getenv("PATH");
    for (size_t length; folders && *folders; folders += length + (folders[length] == ':')) {
        char path[PATH_MAX];
        length = strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s%s%s", (int)length, folders, length ? "/" : "", program);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

static pen_status find_parts(char plugin[PATH_MAX], pen_error *err) {
    if (!is_on_path(SERVER))
        return pen_fail(err, PEN_ERR_IO,
                        SERVER " is not on PATH. In Penrose's source tree, scripts/serve installs conda-forge's "
                               "llama.cpp and then serves; docs/llama-cpp.md tells how to use your own");
    if (cli_find_installed(PEN_PLUGIN_DIR "/libggml-penrose.so", plugin, NULL) != PEN_OK &&
        cli_find_installed("lib/libggml-penrose.so", plugin, NULL) != PEN_OK)
        return pen_fail(err, PEN_ERR_IO,
                        "this Penrose was built without its llama.cpp plug-in. Use scripts/serve, or build with "
                        "-DPENROSE_GGML set to your llama.cpp, as docs/llama-cpp.md tells");
    return PEN_OK;
}

// One of the server's options, by each of its names. The command line's value wins over llama.cpp's own variables, so
// none of those can move the model to the CPU or open the port to other machines.
typedef struct {
    const char *names[3], *value;
} setting;

static bool is_given(const service *job, const setting *option) {
    for (int i = 0; i < job->given_count; i++)
        for (size_t name = 0; name < PEN_COUNT(option->names) && option->names[name]; name++)
            if (strcmp(job->given[i], option->names[name]) == 0)
                return true;
    return false;
}

static pen_status become_server(const service *job, const char *model, pen_error *err) {
    const setting settings[] = {
        {{"--model"}, model},
        {{"--alias", "-a"}, strchr(job->session.name, ',') ? NULL : job->session.name}, // a comma would make it two
        {{"--device", "-dev"}, "Penrose0"},                                             // fails without the plug-in
        {{"--gpu-layers", "--n-gpu-layers", "-ngl"}, "999"},                            // so fitting moves no layer
        {{"--host"}, "127.0.0.1"},
        {{"--port"}, job->port},
    };
    const char **words = calloc(2 * PEN_COUNT(settings) + (size_t)job->given_count + 2, sizeof *words), **next = words;
    if (!words)
        return pen_fail_no_memory(err);
    *next++ = SERVER;
    for (const setting *option = settings; option != settings + PEN_COUNT(settings); option++) {
        if (option->value && !is_given(job, option)) {
            *next++ = option->names[0];
            *next++ = option->value;
        }
    }
    for (int i = 0; i < job->given_count; i++)
        *next++ = job->given[i];
    execvp(SERVER, (char **)words);
    pen_status status = pen_fail(err, PEN_ERR_IO, "cannot run " SERVER ": %s", strerror(errno));
    free(words);
    return status;
}

static pen_status serve(service *job, pen_error *err) {
    char plugin[PATH_MAX], model[PATH_MAX];
    if (is_given(job, &(setting){{"--model", "-m"}}) || is_given(job, &(setting){{"--hf-repo", "-hf", "-hfr"}}))
        return pen_fail(err, PEN_ERR_ARGUMENT, "name the model before the --, as in `penrose serve model.gguf`");
    PEN_TRY(find_parts(plugin, err));
    PEN_TRY(cli_session_resolve(&job->session, false, err));
    PEN_TRY(cli_find_gguf(&job->session, model, err));
    const char *device = job->session.device_name;
    if (setenv("GGML_BACKEND_PATH", plugin, true) != 0 || (device && setenv("PENROSE_DEVICE", device, true) != 0))
        return pen_fail_no_memory(err);
    return become_server(job, model, err);
}

pen_status cli_serve(int argc, char **argv, pen_error *err) {
    int own = 1;
    while (own < argc && strcmp(argv[own], "--") != 0)
        own++;
    service job = {.given = argv + own + 1, .given_count = PEN_MAX(argc - own - 1, 0)};
    argp_parse(&parser, own, argv, 0, NULL, &job);
    pen_status status = serve(&job, err);
    cli_session_close(&job.session);
    return status;
}
