// From what the user typed to the files that the model needs.
#include "penrose/hub.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "model/files/config.h"
#include "model/files/document.h"
#include "model/files/gguf.h"
#include "model/files/hub/repository.h"
#include "model/files/safetensors.h"

typedef struct {
    char repository[PATH_MAX]; // the other two point into it
    const char *revision, *file;
} hub_name;

// The Hub's rule. It keeps "--" free to stand for the slash in the cache.
static bool is_repository_name(const char *name) {
    for (const char *c = name; *c; c++)
        if (!isascii(*c) || (!isalnum(*c) && !strchr("._-/", *c)))
            return false;
    return *name != '.' && !strstr(name, "--") && !pen_has_suffix(name, ".gguf") &&
           !pen_has_suffix(name, ".safetensors");
}

// Ends the text at `separator`, which may be NULL, and gives what followed.
static const char *cut_at(char *separator) {
    if (!separator)
        return NULL;
    *separator = 0;
    return separator + 1;
}

static bool parse_name(const char *model, hub_name *name) {
    if (!pen_is_printable(model) || pen_path_format(name->repository, NULL, "%s", model) != PEN_OK)
        return false;
    const char *revision = cut_at(strchr(name->repository, '@'));
    name->revision = revision ? revision : "main";
    if (!pen_path_stays_inside(name->repository) || !pen_path_stays_inside(name->revision))
        return false;
    char *slash = strchr(name->repository, '/');
    name->file = cut_at(slash ? strchr(slash + 1, '/') : NULL);
    return is_repository_name(name->repository) && (!name->file || pen_has_suffix(name->file, ".gguf"));
}

static pen_status fetch_file(void *repository, const char *file, pen_error *err) {
    return pen_repository_fetch(repository, file, NULL, err);
}

static pen_status fetch_weights(pen_repository *repository, const char *folder, pen_error *err) {
    bool found = false;
    if (!pen_repository_has_cached(repository, PEN_SAFETENSORS_INDEX))
        PEN_TRY(pen_repository_fetch(repository, PEN_SAFETENSORS_SINGLE, &found, err));
    if (!found)
        PEN_TRY(pen_repository_fetch(repository, PEN_SAFETENSORS_INDEX, &found, err));
    if (!found)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "%s has no weights in safetensors form", repository->name);
    return pen_safetensors_each_file(folder, fetch_file, repository, err);
}

static pen_status fetch_optional(pen_repository *repository, const char *folder, pen_error *err) {
    for (pen_document document = 0; document < PEN_DOC_COUNT; document++)
        if (!pen_document_is_required(document))
            PEN_TRY(pen_repository_fetch_optional(repository, pen_document_name(document), err));
    if (pen_repository_has_cached(repository, pen_document_name(PEN_DOC_CHAT_TEMPLATE)))
        PEN_TRY(pen_repository_fetch_optional(repository, PEN_TOOL_TEMPLATE, err));
    json_t *settings = NULL;
    pen_document_read(folder, PEN_DOC_TOKENIZER_CONFIG, &settings, NULL); // its reader reports what is wrong with it
    bool old = pen_document_wants_token_map(settings);
    json_decref(settings);
    return old ? pen_repository_fetch_optional(repository, PEN_TOKEN_MAP, err) : PEN_OK;
}

static pen_status fetch_folder(pen_repository *repository, char folder[PATH_MAX], pen_error *err) {
    bool found, weights = !repository->options->tokenizer_only;
    const char *first = pen_document_name(weights ? PEN_DOC_CONFIG : PEN_DOC_TOKENIZER);
    PEN_TRY(pen_repository_fetch(repository, first, &found, err));
    if (!found)
        return pen_fail(err, PEN_ERR_IO, "the Hub has no %s in %s; a GGUF file there would be named %s/FILE.gguf",
                        first, repository->name, repository->name);
    PEN_TRY(pen_repository_path(repository, NULL, folder, err));
    if (repository->options->settings_only)
        return pen_repository_fetch_optional(repository, pen_document_name(PEN_DOC_GENERATION), err);
    if (weights)
        PEN_TRY(pen_config_check_model(folder, err));
    PEN_TRY(fetch_file(repository, pen_document_name(PEN_DOC_TOKENIZER), err));
    // Before the weights, so that a run which fails leaves no cache that looks complete and lacks them.
    PEN_TRY(fetch_optional(repository, folder, err));
    if (!weights)
        return PEN_OK;
    PEN_TRY(pen_config_read(folder, &(pen_config){0}, err));
    PEN_TRY(fetch_weights(repository, folder, err));
    return repository->unanswered ? fetch_optional(repository, folder, err) : PEN_OK; // the Hub may be back
}

static pen_status fetch_model(const char *model, const pen_hub_options *options, char path[PATH_MAX], pen_error *err) {
    hub_name name;
    if (!parse_name(model, &name))
        return pen_fail(err, PEN_ERR_IO, "\"%s\" is not a file or folder, nor a model name such as OWNER/NAME", model);
    pen_repository repository;
    PEN_TRY(pen_repository_open(&repository, name.repository, name.revision, options, err));
    pen_status status = name.file ? fetch_file(&repository, name.file, err) : fetch_folder(&repository, path, err);
    if (status == PEN_OK && name.file)
        status = pen_gguf_each_later_file(name.file, fetch_file, &repository, err);
    if (status == PEN_OK && name.file)
        status = pen_repository_path(&repository, name.file, path, err);
    pen_repository_close(&repository);
    return status;
}

pen_status pen_hub_resolve(const char *model, const pen_hub_options *options, char **path, pen_error *err) {
    char fetched[PATH_MAX];
    bool local = pen_path_exists(model);
    if (!local)
        PEN_TRY(fetch_model(model, options ? options : &(pen_hub_options){0}, fetched, err));
    char *copy = strdup(local ? model : fetched);
    if (!copy)
        return pen_fail_no_memory(err);
    *path = copy;
    return PEN_OK;
}
