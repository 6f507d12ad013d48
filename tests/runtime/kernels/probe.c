// Each core reports its index, a variable and a letter that it finds through a pointer; or it misbehaves.
#include "tests/runtime/kernels/probe.h"
#include "device/lib/kernel.h"

static const char *const words[] = {"a", "b", "c", "d", "e"};

PEN_READER void probe_read(const probe_args *args) {
    if (args->action == PROBE_WAIT_FOREVER)
        pen_wait_at_least(pen_semaphore(0), 1);
    while (args->action == PROBE_SPIN_FOREVER && !PEN_WORD(pen_semaphore(0)))
        pen_fence();
    if (args->action == PROBE_FAIL && pen_core_index() == pen_core_count() - 1)
        pen_kernel_fail("the probe was told to fail on core", pen_core_index());
    pen_tile row = pen_cb_reserve(0);
    pen_zero_tiles(row, 1);
    PEN_WORD(row.address) = pen_core_index();
    PEN_WORD(row.address + 4) = pen_variable(PEN_VARIABLES - 1);
    PEN_WORD(row.address + 8) = *words[pen_core_index() % 5];
    pen_cb_push(0);
}

PEN_WRITER void probe_write(const probe_args *args) {
    pen_drain_page(0, &args->out, pen_core_index(), 0, 1);
}
