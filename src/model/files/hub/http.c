#include "model/files/hub/http.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/clock.h"
#include "base/error.h"

enum { MAX_REDIRECTS = 10, RECEIVE_BUFFER_BYTES = 1 << 19 };
enum { LONGEST_BACKOFF_SECONDS = 8, LONGEST_PAUSE_SECONDS = 600 };

struct pen_http {
    const pen_hub_environment *environment;
    const pen_hub_options *options;
    CURLM *multi; // unlike curl_easy_perform, it hands control back often enough to cancel
    CURL *easy;
    char detail[CURL_ERROR_SIZE];
    double last_heard;
    long status;        // of the last response, or 0
    long asked_seconds; // how long it asked to be left alone, or -1
};

pen_status pen_hub_check_cancel(const pen_hub_options *options, pen_error *err) {
    return options->cancel && *options->cancel ? pen_fail(err, PEN_ERR_CANCELLED, "the download was cancelled")
                                               : PEN_OK;
}

void pen_hub_report(const pen_hub_options *options, const char *file, uint64_t done_bytes, uint64_t total_bytes) {
    if (options->progress && done_bytes < total_bytes)
        options->progress(options->context, file, done_bytes, total_bytes);
}

pen_status pen_http_open(const pen_hub_environment *environment, const pen_hub_options *options, pen_http **http,
                         pen_error *err) {
    pen_http *opened = malloc(sizeof *opened);
    if (!opened)
        return pen_fail_no_memory(err);
    *opened = (pen_http){.environment = environment, .options = options, .easy = curl_easy_init()};
    opened->multi = curl_multi_init();
    if (!opened->easy || !opened->multi) {
        pen_http_close(opened);
        return pen_fail(err, PEN_ERR_IO, "libcurl could not start");
    }
    *http = opened;
    return PEN_OK;
}

void pen_http_close(pen_http *http) {
    if (!http)
        return;
    curl_easy_cleanup(http->easy);
    curl_multi_cleanup(http->multi);
    free(http);
}

// The slashes of a revision are escaped, and those of a file are not.
static pen_status set_url(pen_http *http, const pen_hub_address *address, pen_error *err) {
    char url[PATH_MAX];
    char *revision = curl_easy_escape(http->easy, address->revision, 0);
    char *file = curl_easy_escape(http->easy, address->file, 0);
    for (char *slash = file; slash && (slash = strstr(slash, "%2F"));) {
        *slash = '/';
        memmove(slash + 1, slash + 3, strlen(slash + 3) + 1);
    }
    pen_status status = revision && file ? pen_path_format(url, err, "%s/%s/resolve/%s/%s", http->environment->endpoint,
                                                           address->repository, revision, file)
                                         : pen_fail_no_memory(err);
    curl_free(revision);
    curl_free(file);
    if (status == PEN_OK)
        curl_easy_setopt(http->easy, CURLOPT_URL, url);
    return status;
}

static pen_status prepare(pen_http *http, const pen_hub_address *address, pen_error *err) {
    const pen_hub_environment *environment = http->environment;
    CURL *easy = http->easy;
    curl_easy_reset(easy);
    http->detail[0] = 0;
    http->asked_seconds = -1;
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, http->detail);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "penrose/" PEN_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(easy, CURLOPT_REDIR_PROTOCOLS_STR,
                     pen_has_prefix(environment->endpoint, "https:") ? "https" : "http,https");
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); // or cancelling would wait for a name lookup to end
#endif
    if (*environment->token) { // libcurl drops it when a redirect changes the host, port or protocol
        curl_easy_setopt(easy, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, environment->token);
    }
    if (environment->ca_file)
        curl_easy_setopt(easy, CURLOPT_CAINFO, environment->ca_file);
    if (environment->ca_folder)
        curl_easy_setopt(easy, CURLOPT_CAPATH, environment->ca_folder);
    return set_url(http, address, err);
}

static CURLcode await_result(pen_http *http, double silence_seconds) {
    http->last_heard = pen_seconds();
    while (pen_hub_check_cancel(http->options, NULL) == PEN_OK) {
        int remaining;
        if (curl_multi_perform(http->multi, &remaining) != CURLM_OK)
            return CURLE_FAILED_INIT;
        const CURLMsg *message = curl_multi_info_read(http->multi, &remaining);
        if (message)
            return message->data.result;
        if (pen_seconds() - http->last_heard > silence_seconds) {
            snprintf(http->detail, sizeof http->detail, "the server was silent for %g s", silence_seconds);
            return CURLE_OPERATION_TIMEDOUT;
        }
        curl_multi_poll(http->multi, NULL, 0, PEN_HUB_POLL_MS, NULL);
    }
    return CURLE_ABORTED_BY_CALLBACK;
}

// Unless the result is CURLE_OK, `detail` says what went wrong.
static CURLcode perform(pen_http *http, double silence_seconds) {
    curl_multi_add_handle(http->multi, http->easy);
    CURLcode result = await_result(http, silence_seconds);
    curl_multi_remove_handle(http->multi, http->easy);
    curl_easy_getinfo(http->easy, CURLINFO_RESPONSE_CODE, &http->status);
    if (!http->detail[0])
        snprintf(http->detail, sizeof http->detail, "%s", curl_easy_strerror(result));
    return result;
}

// If `line` is the header `name`, copies its value without the quotes and the W/ of an entity tag.
static bool take_header(const char *line, const char *name, char value[PEN_HEADER_BYTES]) {
    if (strncasecmp(line, name, strlen(name)) != 0)
        return false;
    line += strlen(name);
    line += strspn(line, " \t");
    line += pen_has_prefix(line, "W/") ? 2 : 0;
    line += *line == '"';
    snprintf(value, PEN_HEADER_BYTES, "%.*s", (int)strcspn(line, "\"\r\n"), line);
    return true;
}

// Retrying

static bool may_pass(long status) {
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

// The Hub's own header is like `RateLimit: "resolvers";r=0;t=55`, with the requests and the seconds that remain.
static size_t note_pause(char *data, size_t size, size_t bytes, void *context) {
    (void)size; // always 1
    pen_http *http = context;
    char line[PEN_HEADER_BYTES], value[PEN_HEADER_BYTES], *end;
    snprintf(line, sizeof line, "%.*s", (int)bytes, data);
    const char *reset = strstr(line, "t=");
    if (take_header(line, "retry-after:", value)) {
        long seconds = strtol(value, &end, 10);
        seconds = end > value && !*end ? seconds : curl_getdate(value, NULL) - time(NULL);
        http->asked_seconds = PEN_MAX(http->asked_seconds, seconds);
    } else if (take_header(line, "ratelimit:", value) && strstr(line, "r=0") && reset) {
        http->asked_seconds = PEN_MAX(http->asked_seconds, strtol(reset + 2, NULL, 10));
    }
    return bytes;
}

// Waits for a second more than the server asked, or else for 1, 2, 4, 8 and 8 seconds.
static pen_status pause_before_retry(const pen_http *http, int failures, pen_error *err) {
    bool asked = may_pass(http->status) && http->asked_seconds >= 0;
    if (asked && http->asked_seconds > LONGEST_PAUSE_SECONDS)
        return pen_fail(err, PEN_ERR_TIMEOUT,
                        "the Hub answered HTTP %ld, and asks for a pause of %ld s; run again then", http->status,
                        http->asked_seconds);
    long seconds = asked ? http->asked_seconds + 1 : PEN_MIN(1L << (failures - 1), LONGEST_BACKOFF_SECONDS);
    for (long ms = 0; ms < seconds * 1000; ms += PEN_HUB_POLL_MS) {
        PEN_TRY(pen_hub_check_cancel(http->options, err));
        usleep(PEN_HUB_POLL_MS * 1000);
    }
    return PEN_OK;
}

// Looking up

typedef struct {
    pen_http *http;
    pen_remote_file remote;
    bool linked_etag, linked_size; // a redirect has described the file that it leads to
    bool finished;                 // with the headers of a redirect that did both, and so need not be followed
} lookup;

static size_t on_header(char *data, size_t size, size_t bytes, void *context) {
    lookup *state = context;
    note_pause(data, size, bytes, state->http);
    pen_remote_file *remote = &state->remote;
    char line[2 * PEN_HEADER_BYTES], number[PEN_HEADER_BYTES];
    snprintf(line, sizeof line, "%.*s", (int)bytes, data);
    take_header(line, "x-repo-commit:", remote->commit);
    take_header(line, "x-error-code:", remote->error_code);
    state->linked_etag |= take_header(line, "x-linked-etag:", remote->etag);
    if (!state->linked_etag)
        take_header(line, "etag:", remote->etag);
    if (take_header(line, "x-linked-size:", number)) {
        remote->bytes = strtoll(number, NULL, 10);
        state->linked_size = true;
    }
    state->finished = state->linked_etag && state->linked_size && (*line == '\r' || *line == '\n');
    return state->finished ? 0 : bytes;
}

pen_status pen_http_look_up(pen_http *http, const pen_hub_address *address, bool needed, pen_remote_file *remote,
                            pen_error *err) {
    for (int failures = 1;; failures++) {
        lookup state = {http};
        PEN_TRY(prepare(http, address, err));
        curl_easy_setopt(http->easy, CURLOPT_NOBODY, 1L);
        curl_easy_setopt(http->easy, CURLOPT_HEADERFUNCTION, on_header);
        curl_easy_setopt(http->easy, CURLOPT_HEADERDATA, &state);
        CURLcode result = perform(http, http->environment->lookup_seconds);
        PEN_TRY(pen_hub_check_cancel(http->options, err));
        bool answered = result == CURLE_OK || state.finished, last = failures > PEN_HUB_RETRIES;
        if (answered && !may_pass(http->status)) {
            state.remote.http_status = http->status;
            if (!state.linked_size)
                curl_easy_getinfo(http->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &state.remote.bytes);
            *remote = state.remote;
            return PEN_OK;
        }
        if (answered && last)
            return pen_fail(err, PEN_ERR_TIMEOUT, "the Hub answered HTTP %ld for %s of %s, %d times; run again later",
                            http->status, address->file, address->repository, failures);
        if (!answered && (last || !needed || result == CURLE_PEER_FAILED_VERIFICATION))
            return pen_fail(err, PEN_ERR_IO, "%s of %s is not in the cache, and the Hub cannot be reached: %s",
                            address->file, address->repository, http->detail);
        PEN_TRY(pause_before_retry(http, failures, err));
    }
}

// Downloading

typedef struct {
    pen_http *http;
    const pen_hub_address *address;
    int descriptor, write_error;
    uint64_t done, total;
    bool too_long;
} download;

static size_t on_data(char *data, size_t size, size_t bytes, void *context) {
    (void)size; // always 1
    download *state = context;
    state->too_long = bytes > state->total - state->done;
    if (state->too_long || pen_hub_check_cancel(state->http->options, NULL) != PEN_OK)
        return 0;
    for (size_t written = 0; written < bytes;) {
        ssize_t count = write(state->descriptor, data + written, bytes - written);
        if (count < 0 && errno != EINTR) {
            state->write_error = errno;
            return 0;
        }
        written += (size_t)PEN_MAX(count, 0);
    }
    state->done += bytes;
    pen_hub_report(state->http->options, state->address->file, state->done, state->total);
    state->http->last_heard = pen_seconds();
    return bytes;
}

static void start_over(download *state) {
    state->done = 0;
    if (ftruncate(state->descriptor, 0) != 0)
        state->write_error = errno;
}

// Fails only where another attempt could not help.
static pen_status attempt(download *state, const char *path, pen_error *err) {
    pen_http *http = state->http;
    PEN_TRY(prepare(http, state->address, err));
    curl_easy_setopt(http->easy, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(http->easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER_BYTES);
    curl_easy_setopt(http->easy, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)state->done);
    curl_easy_setopt(http->easy, CURLOPT_HEADERFUNCTION, note_pause);
    curl_easy_setopt(http->easy, CURLOPT_HEADERDATA, http);
    curl_easy_setopt(http->easy, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(http->easy, CURLOPT_WRITEDATA, state);
    state->too_long = false;
    CURLcode result = perform(http, http->environment->download_seconds);
    if (result == CURLE_OK)
        snprintf(http->detail, sizeof http->detail, "the server sent no more");
    if (result == CURLE_RANGE_ERROR || state->too_long) // the server cannot resume, or has sent some other file
        start_over(state);
    if (state->write_error)
        return pen_fail(err, PEN_ERR_IO, "cannot write %s: %s", path, strerror(state->write_error));
    if (state->too_long)
        snprintf(http->detail, sizeof http->detail, "the server sent more than that");
    if (result == CURLE_HTTP_RETURNED_ERROR && !may_pass(http->status))
        return pen_fail(err, PEN_ERR_IO, "the download of %s was refused with HTTP %ld", state->address->file,
                        http->status);
    return pen_hub_check_cancel(http->options, err);
}

pen_status pen_http_download(pen_http *http, const pen_hub_address *address, uint64_t bytes, int descriptor,
                             const char *path, pen_error *err) {
    download state = {.http = http, .address = address, .descriptor = descriptor, .total = bytes};
    state.done = (uint64_t)lseek(descriptor, 0, SEEK_END);
    if (state.done > bytes) {
        start_over(&state);
        if (state.write_error)
            return pen_fail(err, PEN_ERR_IO, "cannot write %s: %m", path);
    }
    uint64_t furthest = state.done;
    for (int fruitless = 0; state.done < bytes; furthest = PEN_MAX(furthest, state.done)) {
        if (fruitless > PEN_HUB_RETRIES)
            return pen_fail(err, PEN_ERR_IO,
                            "the download of %s stopped after %" PRIu64 " of %" PRIu64
                            " bytes (%s); run again to resume it",
                            address->file, state.done, bytes, http->detail);
        if (fruitless)
            PEN_TRY(pause_before_retry(http, fruitless, err));
        PEN_TRY(attempt(&state, path, err));
        fruitless = state.done > furthest ? 0 : fruitless + 1;
    }
    return PEN_OK;
}
