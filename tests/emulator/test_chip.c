// Whole chips: boards, threads, fork, and the host's memory.
#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

// The sanitizers and qemu-user add memory and threads of their own, and lose track of threads that start after a fork.
static bool shares_process(void) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
    return true;
#else
    return getenv("PENROSE_UNDER_QEMU");
#endif
}

static void bad_options_are_refused(void **state) {
    (void)state;
    const char *boards[] = {"", "p200", "columns=0", "columns=0x4000", "banks=-1", "banks=0xff;", "columns=,banks=1"};
    pen_emu *emu = NULL;
    for (size_t i = 0; i < PEN_COUNT(boards); i++)
        EXPECT_ERROR(pen_emu_open(&(pen_emu_options){.board = boards[i], .threads = 1}, &emu, &err), PEN_ERR_ARGUMENT,
                     "there is no board");
    EXPECT_ERROR(pen_emu_open(&(pen_emu_options){.threads = 65}, &emu, &err), PEN_ERR_RANGE, "up to 64 threads");
    setenv("PENROSE_THREADS", "two", 1);
    EXPECT_ERROR(pen_emu_open(&(pen_emu_options){0}, &emu, &err), PEN_ERR_ARGUMENT, "PENROSE_THREADS");
    unsetenv("PENROSE_THREADS");
    assert_null(emu);
}

static void chips_open_together_share_nothing(void **state) {
    (void)state;
    pen_emu *chips[] = {open_chip("p100", 2), open_chip("p150", 2), open_chip("banks=0x0f,columns=7", 2)};
    for (uint32_t i = 0; i < PEN_COUNT(chips); i++) {
        program p = {0};
        emit_store_constant(&p, DATA, i + 1);
        emit_request(&p, (request){0, PEN_NOC_CMD_WRITE, FIRST, BANK, DATA, 0, 4});
        start(chips[i], FIRST, PEN_BRISC, &p);
    }
    for (uint32_t i = 0; i < PEN_COUNT(chips); i++) {
        assert_int_equal(peek(chips[i], BANK, 0), 0);
        settle(chips[i]);
        assert_int_equal(peek(chips[i], BANK, 0), i + 1);
        uint32_t word;
        EXPECT_ERROR(try_read(chips[i], PEN_NOC_XY(16, 2), 0, &word, 4, &err), PEN_ERR_DEVICE, "bad_address: the host");
        pen_emu_close(chips[i]);
    }
}

static size_t resident_bytes(void) {
    FILE *file = fopen("/proc/self/statm", "r");
    char line[128];
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    return strtoul(strchr(line, ' '), NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

static void an_idle_chip_is_small(void **state) {
    (void)state;
    if (shares_process())
        skip();
    size_t before = resident_bytes();
    pen_emu *emu = open_chip("p150-140", 0);
    settle(emu);
    assert_true(resident_bytes() - before < (size_t)20 << 20);
    pen_emu_close(emu);
}

// Every tile adds to a counter on the first, which multicasts the number of each round once all have.
static void start_barriers(pen_emu *emu, uint32_t rounds) {
    for (unsigned i = 0; i < TILES; i++) {
        uint32_t self = nth_tile(i), everyone = PEN_NOC_RECTANGLE(FIRST, nth_tile(TILES - 1));
        program p = {0};
        emit(&p, PEN_RV_ADDI, A0, A0, 0, 1);
        emit_request(&p, (request){1, PEN_NOC_CMD_ATOMIC, FIRST, self, DATA, 0, PEN_NOC_ATOMIC_ADD32, 1});
        if (self == FIRST) {
            emit(&p, PEN_RV_ADDI, A1, A1, 0, TILES);
            emit_await_at_least(&p, DATA, A1);
            emit_store(&p, FLAG, A0);
            emit_request(&p, (request){0, PEN_NOC_CMD_WRITE | PEN_NOC_CMD_MULTICAST, self, everyone, FLAG, FLAG, 4});
        }
        emit_await_at_least(&p, FLAG, A0);
        emit_constant(&p, A2, rounds);
        emit(&p, PEN_RV_BNE, 0, A0, A2, 0);
        poke(emu, self, FLAG, 0);
        poke(emu, self, DATA, 0);
        start(emu, self, PEN_BRISC, &p);
    }
}

static bool barriers_complete(pen_emu *emu, uint32_t rounds) {
    start_barriers(emu, rounds);
    settle(emu);
    return peek(emu, FIRST, DATA) == rounds * TILES && peek(emu, FAR, FLAG) == rounds;
}

static unsigned count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    unsigned count = 0;
    for (const struct dirent *entry; (entry = readdir(tasks)) != NULL;)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static void no_wake_up_is_lost_on_any_number_of_threads(void **state) {
    (void)state;
    const unsigned counts[] = {1, 2, 3, 16};
    for (size_t i = 0; i < PEN_COUNT(counts); i++) {
        pen_emu *emu = open_chip("p150-140", counts[i]);
        assert_true(barriers_complete(emu, shares_process() ? 100 : 2000));
        assert_true(counts[i] == 1 ? count_threads() == 1 || shares_process() : count_threads() >= counts[i]);
        pen_emu_close(emu);
    }
}

static void a_forked_child_has_its_own_chip_and_threads(void **state) {
    (void)state;
    if (shares_process())
        skip();
    pen_emu *emu = open_chip("p150-140", 2);
    assert_true(barriers_complete(emu, 100));
    pid_t child = fork();
    if (child == 0) {
        bool works = barriers_complete(emu, 200) && count_threads() == 2;
        pen_emu_close(emu);
        _exit(!works);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(peek(emu, FAR, FLAG), 100);
    assert_true(barriers_complete(emu, 50));
    pen_emu_close(emu);
}

typedef struct {
    pthread_t thread;
    uint32_t words[TILES][4];
} host_memory;

static bool write_host(void *context, uint64_t address, const void *data, uint32_t bytes) {
    host_memory *host = context;
    memcpy((uint8_t *)host->words + address, data, bytes);
    return pthread_equal(host->thread, pthread_self());
}

static void host_memory_is_reached_on_the_calling_thread(void **state) {
    (void)state;
    enum { ROUNDS = 20, DELAY = 5000 };
    host_memory host = {.thread = pthread_self()};
    pen_emu *emu = open_chip("p150-140", 4);
    pen_emu_set_host_memory(emu, (pen_emu_host_memory){.context = &host, .write = write_host});
    for (unsigned i = 0; i < TILES; i++) {
        program p = {0};
        emit_constant(&p, A1, DELAY);
        emit(&p, PEN_RV_ADDI, A1, A1, 0, -1U);
        emit(&p, PEN_RV_BNE, 0, A1, ZERO, p.count - 1);
        emit(&p, PEN_RV_ADDI, A0, A0, 0, 1);
        emit_store(&p, DATA, A0);
        emit_request(&p, (request){0, PEN_NOC_CMD_WRITE, nth_tile(i), PCIE, DATA, i * sizeof host.words[0], 4});
        emit_constant(&p, A2, ROUNDS);
        emit(&p, PEN_RV_BNE, 0, A0, A2, 0);
        start(emu, nth_tile(i), PEN_NCRISC, &p);
    }
    settle(emu);
    for (unsigned i = 0; i < TILES; i++)
        assert_int_equal(host.words[i][0], ROUNDS);
    pen_emu_close(emu);
}

// The vendor's runtime turns them off when it opens a chip.
static void an_ethernet_tiles_interrupts_can_only_be_off(void **state) {
    (void)state;
    const uint32_t tile = PEN_NOC_XY(20, 25), modes = 0xFFB14020, on = 1;
    pen_emu *emu = open_chip("p150-140", 1);
    for (uint32_t i = 0; i < 5; i++)
        poke(emu, tile, modes + 4 * i, 0);
    EXPECT_ERROR(try_write(emu, tile, modes, &on, sizeof on, &err), PEN_ERR_DEVICE, "interrupts are not emulated");
    pen_emu_close(emu);
}

static void dram_reads_as_zeros_and_keeps_what_crosses_its_chunks(void **state) {
    (void)state;
    enum { CHUNK_BYTES = 2 << 20 };
    pen_emu *emu = open_chip("p150-140", 1);
    pen_error error;
    poke(emu, FIRST, DATA + 60, 7);
    poke(emu, FIRST, DATA + 64, 8);
    assert_int_equal(peek(emu, BANK, CHUNK_BYTES), 0);
    request write = {0, PEN_NOC_CMD_WRITE, FIRST, BANK, DATA, CHUNK_BYTES - 64, 128};
    assert_int_equal(try_request(emu, FIRST, write, &error), PEN_OK);
    request read = {0, PEN_NOC_CMD_READ, BANK, SECOND, CHUNK_BYTES - 64, DATA, 128};
    assert_int_equal(try_request(emu, SECOND, read, &error), PEN_OK);
    assert_int_equal(peek(emu, BANK, CHUNK_BYTES), 8);
    assert_int_equal(peek(emu, SECOND, DATA + 60), 7);
    assert_int_equal(peek(emu, SECOND, DATA + 64), 8);
    pen_emu_close(emu);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(an_idle_chip_is_small),
        cmocka_unit_test(no_wake_up_is_lost_on_any_number_of_threads),
        cmocka_unit_test(chips_open_together_share_nothing),
        cmocka_unit_test(a_forked_child_has_its_own_chip_and_threads),
        cmocka_unit_test(host_memory_is_reached_on_the_calling_thread),
        cmocka_unit_test(an_ethernet_tiles_interrupts_can_only_be_off),
        cmocka_unit_test(dram_reads_as_zeros_and_keeps_what_crosses_its_chunks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
