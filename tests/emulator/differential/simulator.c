#include "simulator.h"

#include <assert.h>
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { MAX_POLLS = 5000, PROGRAM_SECONDS = 60 };

// What a child leaves for its parent.
typedef struct {
    unsigned finished;
    uint64_t digests[MAX_BATCH];
    uint8_t observed[MAX_OBSERVED_BYTES];
} report;

struct simulator {
    player player;
    void (*init)(void);
    void (*exit)(void);
    report *report;
    int output; // a file that takes what the library prints
};

static void read_host(uint64_t address, void *data, uint32_t bytes) {
    if (!access_host_memory(address, data, NULL, bytes))
        errx(EXIT_FAILURE, "DMA read outside host memory");
}

static void write_host(uint64_t address, const void *data, uint32_t bytes) {
    if (!access_host_memory(address, NULL, data, bytes))
        errx(EXIT_FAILURE, "DMA write outside host memory");
}

static void *find(void *library, const char *name) {
    void *function = library ? dlsym(library, name) : NULL;
    if (!function)
        errx(EXIT_FAILURE, "%s", dlerror());
    return function;
}

simulator *open_simulator(const char *path) {
    static simulator simulators[2];
    static unsigned count;
    assert(count < PEN_COUNT(simulators));
    simulator *s = &simulators[count++];
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    s->player.read = find(library, "libttsim_pci_mem_rd_bytes");
    s->player.write = find(library, "libttsim_pci_mem_wr_bytes");
    s->player.read_config = find(library, "libttsim_pci_config_rd32");
    s->player.write_config = find(library, "libttsim_pci_config_wr32");
    s->player.clock = find(library, "libttsim_clock");
    s->init = find(library, "libttsim_init");
    s->exit = find(library, "libttsim_exit");
    s->report = mmap(NULL, sizeof(report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    s->output = memfd_create("output", 0);
    if (s->report == MAP_FAILED || s->output < 0)
        err(EXIT_FAILURE, "cannot share memory with children");
    s->player.observed = s->report->observed;
    s->player.max_polls = MAX_POLLS;

    void (*set_callbacks)(typeof(read_host), typeof(write_host)) = find(library, "libttsim_set_pci_dma_mem_callbacks");
    set_callbacks(read_host, write_host);
    return s;
}

static bool claim_tiles(bool used[TILES], const program *p) {
    bool clash = false;
    for (unsigned i = 0; i < TILES; i++) {
        clash |= used[i] && p->claimed[i];
        used[i] |= p->claimed[i];
    }
    return !clash;
}

// Exits with success once a program needs a fresh chip, or all have run.
static _Noreturn void run_child(simulator *s, const family *kind, uint64_t first, unsigned count, const bool *dropped) {
    dup2(s->output, STDOUT_FILENO);
    dup2(s->output, STDERR_FILENO);
    s->init(); // not before the fork: a host with less memory may refuse to copy ttsim's 32 GiB of mappings
    bool used[TILES] = {false};
    for (unsigned i = 0; i < count; i++) {
        const program *p = generate(kind, first + i, dropped, NULL);
        if (!claim_tiles(used, p))
            break;
        alarm(PROGRAM_SECONDS);
        const step *stuck = play(&s->player, p);
        if (stuck) {
            warnx("hung: (%d,%d) %#x never became %u", stuck->at.tile.x, stuck->at.tile.y, (uint32_t)stuck->at.address,
                  stuck->value);
            _exit(EXIT_FAILURE);
        }
        s->report->digests[s->report->finished++] = XXH3_64bits(s->player.observed, s->player.observed_bytes);
    }
    s->exit();
    _exit(EXIT_SUCCESS);
}

static outcome describe_failure(const simulator *s, int status) {
    outcome o = {.finished = false};
    ssize_t length = pread(s->output, o.failure, sizeof o.failure - 1, 0);
    if (length <= 0)
        snprintf(o.failure, sizeof o.failure, "%s",
                 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "exited silently");
    for (char *c = o.failure; (c = strchr(c, '\n'));)
        *c = ' ';
    return o;
}

// Returns how many outcomes the child gave: at least one.
static unsigned run_forked(simulator *s, const family *kind, uint64_t first, unsigned count, const bool *dropped,
                           outcome *outcomes) {
    s->report->finished = 0;
    fflush(NULL);
    pid_t child = ftruncate(s->output, 0) || lseek(s->output, 0, SEEK_SET) ? -1 : fork();
    if (child == 0)
        run_child(s, kind, first, count, dropped);
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        err(EXIT_FAILURE, "cannot run a child");
    unsigned done = s->report->finished;
    for (unsigned i = 0; i < done; i++)
        outcomes[i] = (outcome){.finished = true, .digest = s->report->digests[i]};
    if (status == 0 && done)
        return done;
    done = PEN_MIN(done, count - 1); // a failure on the way out is the last program's
    outcomes[done] = describe_failure(s, status);
    return done + 1;
}

void run_batch(simulator *s, const family *kind, uint64_t first, unsigned count, outcome *outcomes) {
    for (unsigned done = 0; done < count;)
        done += run_forked(s, kind, first + done, count - done, NULL, outcomes + done);
}

outcome run_alone(simulator *s, const family *kind, uint64_t seed, const bool *dropped) {
    outcome o;
    run_forked(s, kind, seed, 1, dropped, &o);
    return o;
}

const uint8_t *observed_bytes(const simulator *s) {
    return s->report->observed;
}
