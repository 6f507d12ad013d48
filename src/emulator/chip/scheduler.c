#include "emulator/chip/scheduler.h"

#include <signal.h>

#include "base/clock.h"

enum {
    RUNNING_SHIFT = 32,
    ALL_ROWS = (1 << PEN_GRID_ROWS) - 1,
    ROW_FUEL = 1 << 16,    // neighbours share data, so a thread stays with a row for this long
    REPORT_FUEL = 1 << 12, // how often a thread updates the shared count and looks for help
    COLD_FUEL = 1 << 13,   // after so much work on other tiles, a tile's state has left the nearest caches
    PAUSES_PER_LOOK = 8,   // each look at the rows takes their cache lines from the threads at work
    LOOKS_PER_CLOCK_READ = 64,
};

#define SPIN_SECONDS 200e-6 // a few times what waking a thread costs

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

// Rows.

static uint32_t ready_in(uint64_t tiles) {
    return (uint32_t)(tiles & ~(tiles >> RUNNING_SHIFT));
}

typedef struct {
    bool several;
    uint32_t last; // names the last ready tile; 0 if there is none
} backlog;

static backlog find_backlog(const pen_scheduler *scheduler) {
    backlog found = {0};
    for (unsigned row = 0; row < PEN_GRID_ROWS; row++) {
        uint32_t ready = ready_in(pen_shared_load(&scheduler->signals->rows[row].tiles));
        if (ready) {
            found.several |= found.last || (ready & (ready - 1));
            found.last = row << PEN_GRID_WIDTH | ready;
        }
    }
    return found;
}

// Takes the row's next ready tile after the worker's last one.
static bool claim_in_row(pen_scheduler *scheduler, pen_worker *worker, unsigned row) {
    uint64_t *tiles = &scheduler->signals->rows[row].tiles, seen = pen_shared_load(tiles);
    for (uint32_t ready; (ready = ready_in(seen)) != 0;) {
        uint32_t later = row == worker->row ? ready & ~1U << worker->x : 0;
        unsigned x = (unsigned)__builtin_ctz(later ? later : ready);
        uint64_t claimed = seen ^ (1ULL << x | 1ULL << (x + RUNNING_SHIFT));
        if (__atomic_compare_exchange_n(tiles, &seen, claimed, true, __ATOMIC_SEQ_CST, __ATOMIC_ACQUIRE)) {
            worker->row = row;
            worker->x = x;
            return true;
        }
    }
    return false;
}

static bool claim_among(pen_scheduler *scheduler, pen_worker *worker, uint32_t rows) {
    for (unsigned i = 0, row = worker->row; i < PEN_GRID_ROWS; i++) {
        row = row + 1 == PEN_GRID_ROWS ? 0 : row + 1;
        if (rows >> row & 1 && claim_in_row(scheduler, worker, row)) {
            worker->row_fuel = ROW_FUEL;
            return true;
        }
    }
    return false;
}

static bool claim(pen_scheduler *scheduler, pen_worker *worker) {
    uint32_t own = scheduler->signals->shared ? worker->own_rows : ALL_ROWS;
    // A row's turn ends with a lap, so that its first tiles are not favoured.
    bool mid_lap = ready_in(pen_shared_load(&scheduler->signals->rows[worker->row].tiles)) >> worker->x > 1;
    if (own >> worker->row & 1 && (worker->row_fuel > 0 || mid_lap) && claim_in_row(scheduler, worker, worker->row))
        return true;
    return claim_among(scheduler, worker, own) || (own != ALL_ROWS && claim_among(scheduler, worker, ~own));
}

static int64_t run_claimed(pen_worker *worker, unsigned row, unsigned x) {
    pen_scheduler *scheduler = worker->scheduler;
    pen_tile *tile = &scheduler->tiles[pen_tile_index(x, row)];
    if (worker->burnt - tile->last_turn > COLD_FUEL)
        pen_tile_prefetch(tile);
    pen_turn turn;
    int64_t fuel = 0;
    do {
        turn = pen_tile_run(tile);
        fuel += turn.fuel;
        pen_chip_time_count(&scheduler->time, tile, turn);
    } while (pen_chip_time_leads(&scheduler->time, tile, turn) && !pen_shared_load(&scheduler->signals->stop) &&
             pen_seconds() < scheduler->deadline);
    tile->last_turn = worker->burnt += (uint32_t)fuel;
    pen_signal_tiles(scheduler->signals, row, (uint32_t)turn.unfinished << x);
    __atomic_fetch_sub(&scheduler->signals->rows[row].tiles, 1ULL << (x + RUNNING_SHIFT), __ATOMIC_SEQ_CST);
    return fuel;
}

// Workers.

static void wake(pen_scheduler *scheduler, unsigned index) {
    uint64_t bit = 1ULL << index;
    if (__atomic_load_n(&scheduler->asleep, __ATOMIC_SEQ_CST) & bit &&
        __atomic_fetch_and(&scheduler->asleep, ~bit, __ATOMIC_SEQ_CST) & bit)
        sem_post(&scheduler->workers[index].alarm);
}

static void wake_one(pen_scheduler *scheduler) {
    uint64_t asleep = pen_shared_load(&scheduler->asleep);
    if (asleep)
        wake(scheduler, (unsigned)__builtin_ctzll(asleep));
}

static void burn(pen_scheduler *scheduler, int64_t fuel) {
    if (__atomic_sub_fetch(&scheduler->fuel, fuel, __ATOMIC_RELAXED) <= 0 ||
        (fuel >= REPORT_FUEL && pen_seconds() > scheduler->deadline))
        pen_shared_store(&scheduler->signals->stop, true);
}

// Runs tiles until there is none to take or the scheduler stops. Alone, it returns true as soon as it could use help.
static bool work(pen_worker *worker) {
    pen_scheduler *scheduler = worker->scheduler;
    int64_t burnt = 0;
    bool wants_help = false;
    while (!wants_help && !pen_shared_load(&scheduler->signals->stop) && claim(scheduler, worker)) {
        int64_t fuel = run_claimed(worker, worker->row, worker->x);
        worker->row_fuel -= fuel;
        burnt += fuel;
        if (scheduler->signals->shared && pen_shared_load(&scheduler->asleep) && find_backlog(scheduler).several)
            wake_one(scheduler);
        if (burnt < REPORT_FUEL)
            continue;
        burn(scheduler, burnt);
        burnt = 0;
        wants_help = !scheduler->signals->shared && scheduler->threads > 1 && find_backlog(scheduler).several;
    }
    burn(scheduler, burnt);
    return wants_help;
}

static bool join(pen_scheduler *scheduler) {
    unsigned active = pen_shared_load(&scheduler->active);
    while (active > 0)
        if (__atomic_compare_exchange_n(&scheduler->active, &active, active + 1, true, __ATOMIC_SEQ_CST,
                                        __ATOMIC_ACQUIRE))
            return true;
    return false;
}

// Only active workers signal tiles, and each looks for work afterwards. So no tile is left ready when the last leaves.
static void leave(pen_scheduler *scheduler) {
    if (__atomic_sub_fetch(&scheduler->active, 1, __ATOMIC_SEQ_CST) == 0)
        wake(scheduler, 0);
}

// The calling thread waits for the shared work to end, and helpers for the chip to close.
static bool is_released(const pen_worker *worker) {
    const pen_scheduler *scheduler = worker->scheduler;
    if (worker->index == 0)
        return __atomic_load_n(&scheduler->active, __ATOMIC_SEQ_CST) == 0;
    return __atomic_load_n(&scheduler->quit, __ATOMIC_SEQ_CST);
}

static void doze(pen_worker *worker) {
    pen_scheduler *scheduler = worker->scheduler;
    __atomic_fetch_or(&scheduler->asleep, 1ULL << worker->index, __ATOMIC_SEQ_CST);
    if (is_released(worker))
        wake(scheduler, worker->index);
    while (sem_wait(&worker->alarm) != 0) // interrupted by a signal
        ;
}

// Waits to join the shared work; false if released instead. A lone ready tile is left to the thread that signalled it,
// whose caches hold its data, unless it is still there at the next look.
static bool await_work(pen_worker *worker) {
    pen_scheduler *scheduler = worker->scheduler;
    double deadline = 0;
    backlog before = {0};
    for (unsigned looks = 1; !is_released(worker); looks++) {
        if (pen_shared_load(&scheduler->active) > 0 && !pen_shared_load(&scheduler->signals->stop)) {
            backlog now = find_backlog(scheduler);
            if ((now.several || (now.last && now.last == before.last)) && join(scheduler))
                return true;
            before = now;
        }
        for (unsigned i = 0; i < PAUSES_PER_LOOK; i++)
            relax();
        if (looks == LOOKS_PER_CLOCK_READ) {
            deadline = pen_seconds() + SPIN_SECONDS;
        } else if (looks % LOOKS_PER_CLOCK_READ == 0 && pen_seconds() > deadline) {
            doze(worker);
            looks = 0;
        }
    }
    return false;
}

static void *help(void *argument) {
    pen_worker *worker = argument;
    while (await_work(worker)) {
        work(worker);
        leave(worker->scheduler);
    }
    return NULL;
}

// Threads. A forked child has none of its parent's, and starts its own.

static unsigned fork_generation;

static void note_fork(void) {
    fork_generation++;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

static void forget_helpers(pen_scheduler *scheduler) {
    scheduler->process = fork_generation;
    scheduler->started = 1;
    scheduler->asleep = 0;
    for (unsigned i = 0; i < scheduler->threads; i++)
        sem_init(&scheduler->workers[i].alarm, 0, 0);
}

// A helper that cannot be started is done without. Signals stay with the program's own threads.
static void start_helpers(pen_scheduler *scheduler) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (scheduler->started < scheduler->threads) {
        pen_worker *worker = &scheduler->workers[scheduler->started];
        if (pthread_create(&worker->thread, NULL, help, worker) == 0)
            scheduler->started++;
        else
            scheduler->threads = scheduler->started;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    // Rows are dealt in turn, so that work on the first few is spread too.
    for (unsigned i = 0; i < scheduler->threads; i++)
        scheduler->workers[i].own_rows = 0;
    for (unsigned i = 0; i < PEN_MAX(scheduler->threads, PEN_GRID_ROWS); i++)
        scheduler->workers[i % scheduler->threads].own_rows |= 1U << i % PEN_GRID_ROWS;
}

static void share_work(pen_scheduler *scheduler) {
    if (scheduler->process != fork_generation)
        forget_helpers(scheduler);
    if (scheduler->started < scheduler->threads)
        start_helpers(scheduler);
    scheduler->signals->shared = true;
    pen_shared_store(&scheduler->active, 1);
    wake_one(scheduler);
    pen_worker *caller = &scheduler->workers[0];
    work(caller);
    leave(scheduler);
    help(caller);
    scheduler->signals->shared = false;
}

void pen_scheduler_init(pen_scheduler *scheduler, pen_emu_bus *bus, pen_tile *tiles, unsigned threads) {
    scheduler->bus = bus;
    scheduler->signals = &bus->signals;
    scheduler->tiles = tiles;
    scheduler->threads = threads;
    for (unsigned i = 0; i < threads; i++)
        scheduler->workers[i] = (pen_worker){.scheduler = scheduler, .index = i};
    forget_helpers(scheduler);
}

void pen_scheduler_finish(pen_scheduler *scheduler) {
    if (scheduler->process != fork_generation)
        forget_helpers(scheduler);
    __atomic_store_n(&scheduler->quit, true, __ATOMIC_SEQ_CST);
    for (unsigned i = 1; i < scheduler->started; i++) {
        wake(scheduler, i);
        pthread_join(scheduler->workers[i].thread, NULL);
    }
}

// Clock calls.

static void run_waiting_tiles(pen_scheduler *scheduler) {
    for (unsigned row = 0; row < PEN_GRID_ROWS; row++) {
        pen_tile_row *masks = &scheduler->signals->rows[row];
        for (; masks->waiting; masks->waiting &= masks->waiting - 1) {
            unsigned x = (unsigned)__builtin_ctz(masks->waiting);
            __atomic_fetch_or(&masks->tiles, 1ULL << (x + RUNNING_SHIFT), __ATOMIC_RELAXED);
            burn(scheduler, run_claimed(&scheduler->workers[0], row, x));
        }
    }
}

void pen_scheduler_end_naps(pen_scheduler *scheduler) {
    for (unsigned row = 0; row < PEN_GRID_ROWS; row++) {
        pen_signal_tiles(scheduler->signals, row, scheduler->signals->rows[row].napping);
        scheduler->signals->rows[row].napping = 0;
    }
}

bool pen_scheduler_run(pen_scheduler *scheduler, pen_budget *budget) {
    scheduler->fuel = budget->fuel;
    scheduler->deadline = budget->deadline;
    for (bool first = true; find_backlog(scheduler).last; first = false) {
        budget->fuel = scheduler->fuel;
        budget->cut_short = !first && pen_seconds() > budget->deadline;
        if (budget->fuel <= 0 || budget->cut_short || scheduler->bus->finding_count > 0)
            return false;
        pen_shared_store(&scheduler->signals->stop, false);
        if (work(&scheduler->workers[0]) && !scheduler->signals->stop) {
            share_work(scheduler);
            run_waiting_tiles(scheduler);
        }
    }
    uint32_t napping = 0;
    for (unsigned row = 0; row < PEN_GRID_ROWS; row++)
        napping |= scheduler->signals->rows[row].napping;
    return napping == 0;
}
