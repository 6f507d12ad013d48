// The GGUF files that `penrose serve` writes for checkpoints, each once.
#ifndef PEN_CLI_SERVE_CACHE_H
#define PEN_CLI_SERVE_CACHE_H

#include <limits.h>

#include "cli/session.h"

// The resolved model if it is a GGUF file. Otherwise its copy in the cache, which is written if it is missing or stale.
pen_status cli_find_gguf(const cli_session *session, char gguf[PATH_MAX], pen_error *err);

#endif
