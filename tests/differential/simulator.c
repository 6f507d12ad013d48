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

#include "hw/pcie.h"

enum { CLOCKS_PER_POLL = 100, MAX_POLLS = 5000, PROGRAM_SECONDS = 60, WINDOW_BYTES = 1 << PEN_SMALL_WINDOW_BITS };

// What a child leaves for its parent.
typedef struct {
    unsigned finished;
    uint64_t digests[MAX_BATCH];
    uint8_t observed[MAX_OBSERVED_BYTES];
} report;

struct simulator {
    void (*read)(uint64_t address, void *data, uint32_t bytes);
    void (*write)(uint64_t address, const void *data, uint32_t bytes);
    uint32_t (*read_config)(uint32_t device, uint32_t offset);
    void (*write_config)(uint32_t device, uint32_t offset, uint32_t value);
    void (*clock)(uint32_t cycles);
    void (*init)(void);
    void (*exit)(void);
    report *report;
    int output; // a file that takes what the library prints
    size_t observed;
};

static uint8_t host_memory[HOST_MEMORY_BYTES];

static uint8_t *host_bytes(uint64_t address, uint32_t bytes) {
    if (address > HOST_MEMORY_BYTES || bytes > HOST_MEMORY_BYTES - address)
        errx(EXIT_FAILURE, "DMA of %u bytes at %#llx, outside host memory", bytes, (unsigned long long)address);
    return host_memory + address;
}

static void read_host(uint64_t address, void *data, uint32_t bytes) {
    memcpy(data, host_bytes(address, bytes), bytes);
}

static void write_host(uint64_t address, const void *data, uint32_t bytes) {
    memcpy(host_bytes(address, bytes), data, bytes);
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
    s->read = find(library, "libttsim_pci_mem_rd_bytes");
    s->write = find(library, "libttsim_pci_mem_wr_bytes");
    s->read_config = find(library, "libttsim_pci_config_rd32");
    s->write_config = find(library, "libttsim_pci_config_wr32");
    s->clock = find(library, "libttsim_clock");
    s->init = find(library, "libttsim_init");
    s->exit = find(library, "libttsim_exit");
    s->report = mmap(NULL, sizeof(report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    s->output = memfd_create("output", 0);
    if (s->report == MAP_FAILED || s->output < 0)
        err(EXIT_FAILURE, "cannot share memory with children");

    void (*set_callbacks)(typeof(read_host), typeof(write_host)) = find(library, "libttsim_set_pci_dma_mem_callbacks");
    set_callbacks(read_host, write_host);
    return s;
}

// Points window 0 at the place and returns its bus address.
static uint64_t aim(simulator *s, place at) {
    uint32_t words[PEN_WINDOW_WORDS];
    pen_window_encode(0, &(pen_window_config){.address = at.address, .x = at.tile.x, .y = at.tile.y}, words);
    for (unsigned i = 0; i < PEN_WINDOW_WORDS; i++)
        s->write(PEN_SIM_BAR0 + pen_window_config_offset(0) + 4 * i, &words[i], 4);
    return PEN_SIM_BAR0 + at.address % WINDOW_BYTES;
}

// Reads into `in` or writes from `out`, whichever is set.
static void transfer(simulator *s, place at, uint8_t *in, const uint8_t *out, uint32_t bytes) {
    uint32_t word;
    if (at.tile.x == IN_HOST_MEMORY) {
        in ? read_host(at.address, in, bytes) : write_host(at.address, out, bytes);
    } else if (at.tile.x == IN_CONFIG_SPACE && in) {
        word = s->read_config(0, at.address);
        memcpy(in, &word, sizeof word);
    } else if (at.tile.x == IN_CONFIG_SPACE) {
        memcpy(&word, out, sizeof word);
        s->write_config(0, at.address, word);
    } else {
        for (uint32_t done = 0, length; done < bytes; done += length, at.address += length) {
            length = at.tile.x == ON_BUS ? bytes : PEN_MIN(bytes - done, WINDOW_BYTES - at.address % WINDOW_BYTES);
            uint64_t address = at.tile.x == ON_BUS ? at.address : aim(s, at);
            in ? s->read(address, in + done, length) : s->write(address, out + done, length);
        }
    }
}

static bool await(simulator *s, const step *wait) {
    for (unsigned polls = 0; polls < MAX_POLLS; polls++) {
        uint32_t word;
        transfer(s, wait->at, (uint8_t *)&word, NULL, sizeof word);
        if (word == wait->value)
            return true;
        s->clock(CLOCKS_PER_POLL);
    }
    warnx("hung: (%d,%d) %#x never became %u", wait->at.tile.x, wait->at.tile.y, (uint32_t)wait->at.address,
          wait->value);
    return false;
}

static bool take_step(const step *next, void *context) {
    simulator *s = context;
    if (next->verb == AWAIT)
        return await(s, next);
    if (next->verb == WRITE) {
        transfer(s, next->at, NULL, next->data, next->bytes);
        return true;
    }
    uint8_t *bytes = s->report->observed + s->observed;
    s->observed += next->bytes;
    assert(s->observed <= MAX_OBSERVED_BYTES);
    transfer(s, next->at, bytes, NULL, next->bytes);
    for (unsigned i = 0; next->value != UINT32_MAX && i < next->bytes; i++)
        bytes[i] &= next->value >> 8 * i;
    return true;
}

bool visit_steps(const program *p, bool (*visit)(const step *, void *), void *context) {
    for (unsigned time = 0; time < p->round * PHASES; time++)
        for (const step *s = p->steps; s < p->steps + p->step_count; s++)
            if (s->time == time && !visit(s, context))
                return false;
    return true;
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
        s->observed = 0;
        if (!visit_steps(p, take_step, s))
            _exit(EXIT_FAILURE);
        s->report->digests[s->report->finished++] = XXH3_64bits(s->report->observed, s->observed);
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
