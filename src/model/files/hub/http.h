// The two requests that the Hub answers for a file: what it is, and its bytes.
#ifndef PEN_MODEL_FILES_HUB_HTTP_H
#define PEN_MODEL_FILES_HUB_HTTP_H

#include "model/files/hub/environment.h"
#include "penrose/hub.h"

typedef struct pen_http pen_http;

// Makes no connection yet. Both arguments must outlive it.
pen_status pen_http_open(const pen_hub_environment *environment, const pen_hub_options *options, pen_http **http,
                         pen_error *err);
void pen_http_close(pen_http *http);

typedef struct {
    const char *repository, *revision, *file;
} pen_hub_address;

enum { PEN_HEADER_BYTES = 160 };

// The server's word, unchecked.
typedef struct {
    long http_status;
    char error_code[PEN_HEADER_BYTES]; // such as GatedRepo
    char commit[PEN_HEADER_BYTES], etag[PEN_HEADER_BYTES];
    int64_t bytes; // -1 if it did not say
} pen_remote_file;

// Both requests are retried as huggingface_hub retries them: after a network's failure, or a status that may pass.
enum { PEN_HUB_RETRIES = 5 };

// Fails with PEN_ERR_TIMEOUT if the Hub stayed busy, and with PEN_ERR_IO if no answer came. Unless `needed`, it gives
// up at once if no answer comes.
pen_status pen_http_look_up(pen_http *http, const pen_hub_address *address, bool needed, pen_remote_file *remote,
                            pen_error *err);

// Appends to `descriptor`, which is the file at `path` opened for appending, until it has all `bytes`.
pen_status pen_http_download(pen_http *http, const pen_hub_address *address, uint64_t bytes, int descriptor,
                             const char *path, pen_error *err);

enum { PEN_HUB_POLL_MS = 50 }; // how often any wait looks at the cancel flag

pen_status pen_hub_check_cancel(const pen_hub_options *options, pen_error *err);

// Reports a download that is not over yet.
void pen_hub_report(const pen_hub_options *options, const char *file, uint64_t done_bytes, uint64_t total_bytes);

#endif
