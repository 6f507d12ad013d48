// The settings that Hugging Face's tools take from the environment.
#ifndef PEN_MODEL_FILES_HUB_ENVIRONMENT_H
#define PEN_MODEL_FILES_HUB_ENVIRONMENT_H

#include "model/files/file.h"

typedef struct {
    char cache[PATH_MAX], endpoint[PATH_MAX];
    char token[4096]; // may be empty
    bool token_withheld, offline;
    const char *ca_file, *ca_folder;         // NULL for the system's
    double lookup_seconds, download_seconds; // how long a server may stay silent
} pen_hub_environment;

pen_status pen_hub_environment_read(pen_hub_environment *environment, pen_error *err);

#endif
