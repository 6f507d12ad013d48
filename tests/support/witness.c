#include "tests/support/witness.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_TESTS = 128, NAME_BYTES = 128 };

typedef struct {
    char name[NAME_BYTES];
    uint64_t digest;
} record;

pen_device *test_device;

static record witnessed[MAX_TESTS];
static size_t witnessed_count;
static bool on_ttsim;
static uint64_t digest;

// FNV-1a.
void witness_bytes(const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        digest = (digest ^ ((const uint8_t *)data)[i]) * 0x100000001b3u;
}

static void run_witnessed(void **state) {
    const struct CMUnitTest *test = *state;
    void *inner_state = test->initial_state;
    digest = 0xcbf29ce484222325u;
    test->test_func(&inner_state);
    if (on_ttsim) {
        snprintf(witnessed[witnessed_count].name, NAME_BYTES, "%s", test->name);
        witnessed[witnessed_count++].digest = digest;
        return;
    }
    for (size_t i = 0; i < witnessed_count; i++)
        if (strcmp(witnessed[i].name, test->name) == 0) {
            if (witnessed[i].digest != digest)
                fail_msg("the results differ from ttsim's");
            return;
        }
    fail_msg("ttsim's digest is not recorded: run with TTSIM_LIB and PENROSE_RECORD=1");
}

static int run_on(const char *device, const struct CMUnitTest *tests, size_t count) {
    struct CMUnitTest wrapped[MAX_TESTS];
    for (size_t i = 0; i < count; i++)
        wrapped[i] = (struct CMUnitTest){tests[i].name, run_witnessed, .initial_state = (void *)&tests[i]};
    pen_error err;
    if (pen_device_open(device, &test_device, &err) != PEN_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    int failed = _cmocka_run_group_tests(device, wrapped, count, NULL, NULL);
    pen_device_close(test_device);
    return failed;
}

static void load_digests(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file)
        return;
    for (record *next = witnessed;
         witnessed_count < MAX_TESTS && fscanf(file, "%" SCNx64 " %127s", &next->digest, next->name) == 2; next++)
        witnessed_count++;
    fclose(file);
}

static int save_digests(const char *path) {
    FILE *file = fopen(path, "w");
    for (size_t i = 0; file && i < witnessed_count; i++)
        fprintf(file, "%016" PRIx64 " %s\n", witnessed[i].digest, witnessed[i].name);
    if (file && fclose(file) == 0)
        return 0;
    perror(path);
    return 1;
}

int witness_run(const char *digests_path, const struct CMUnitTest *tests, size_t count) {
    const char *library = getenv("TTSIM_LIB");
    if (count > MAX_TESTS)
        return 1;
    if (library && *library) {
        char name[4096];
        snprintf(name, sizeof name, "ttsim:%s", library);
        on_ttsim = true;
        if (run_on(name, tests, count) || (getenv("PENROSE_RECORD") && save_digests(digests_path)))
            return 1;
        on_ttsim = false;
    } else {
        load_digests(digests_path);
    }
    return run_on("emu", tests, count) != 0;
}
