// Ctrl-C for a host whose own handler only takes note of it, as an interpreter's does.
#include <signal.h>

#include "runtime/device.h"

// A signal's handler belongs to the process.
static volatile sig_atomic_t interrupted;
static struct sigaction usual;

static void note_interrupt(int number, siginfo_t *info, void *context) {
    interrupted = 1;
    if (usual.sa_flags & SA_SIGINFO)
        usual.sa_sigaction(number, info, context);
    else
        usual.sa_handler(number);
}

void pen_device_cancel_on_interrupt(pen_device *device, bool on) {
    struct sigaction current;
    sigaction(SIGINT, NULL, &current);
    bool installed = current.sa_sigaction == note_interrupt;
    interrupted = 0;
    if (!on && installed)
        sigaction(SIGINT, &usual, NULL);
    if (on && !installed && current.sa_handler != SIG_DFL && current.sa_handler != SIG_IGN) {
        usual = current;
        current.sa_sigaction = note_interrupt;
        current.sa_flags |= SA_SIGINFO;
        sigaction(SIGINT, &current, NULL);
    }
    device->cancel = on ? &interrupted : NULL;
}
