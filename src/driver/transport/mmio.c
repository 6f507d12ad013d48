#include "driver/transport/mmio.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    uintptr_t device;
    size_t bytes;
    sigjmp_buf escape;
} guarded_copy;

// Initial-exec, because the other models may allocate on first use, which a signal handler must not.
static _Thread_local guarded_copy *volatile current_copy __attribute__((tls_model("initial-exec")));

static pthread_mutex_t guard_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned guard_users;
static bool guard_installed;
static struct sigaction previous_action;

static void on_bus_error(int number, siginfo_t *info, void *context) {
    guarded_copy *copy = current_copy;
    if (copy && (uintptr_t)info->si_addr - copy->device < copy->bytes) {
        // Restoring the signal mask here spares every copy the system call that would save it.
        pthread_sigmask(SIG_SETMASK, &((const ucontext_t *)context)->uc_sigmask, NULL);
        siglongjmp(copy->escape, 1);
    }
    if (previous_action.sa_handler == SIG_DFL || previous_action.sa_handler == SIG_IGN) {
        sigaction(number, &previous_action, NULL);
        raise(number);
    } else if (previous_action.sa_flags & SA_SIGINFO) {
        previous_action.sa_sigaction(number, info, context);
    } else {
        previous_action.sa_handler(number);
    }
}

void pen_mmio_guard(void) {
    pthread_mutex_lock(&guard_lock);
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    guard_users++;
    // Whoever installed the handler before ours may have put it back, or the default one.
    struct sigaction now;
    sigaction(SIGBUS, NULL, &now);
    if (!guard_installed || now.sa_handler == previous_action.sa_handler || now.sa_handler == SIG_DFL)
        guard_installed = sigaction(SIGBUS, &action, &previous_action) == 0;
    pthread_mutex_unlock(&guard_lock);
}

void pen_mmio_unguard(void) {
    pthread_mutex_lock(&guard_lock);
    // A handler that came after ours may pass signals to it, so then ours stays.
    struct sigaction now;
    if (--guard_users == 0 && sigaction(SIGBUS, NULL, &now) == 0 && now.sa_sigaction == on_bus_error)
        guard_installed = sigaction(SIGBUS, &previous_action, NULL) != 0;
    pthread_mutex_unlock(&guard_lock);
}

// C's fences order ordinary memory only; these also drain write-combining buffers and order device accesses.
static void device_fence(void) {
#if defined(__x86_64__)
    __asm__ volatile("mfence" ::: "memory");
#elif defined(__aarch64__)
    __asm__ volatile("dsb sy" ::: "memory");
#elif defined(__riscv)
    __asm__ volatile("fence iorw, iorw" ::: "memory");
#else
    __sync_synchronize();
#endif
}

typedef uint64_t block __attribute__((vector_size(16)));

// memcpy will not do: it may touch a byte twice, or make the unaligned accesses that device memory faults on.
static inline __attribute__((always_inline)) void move_all(uintptr_t device, char *host, size_t bytes, bool to_device) {
#define MOVE(type)                                                           \
    do {                                                                     \
        type value;                                                          \
        if (to_device) {                                                     \
            memcpy(&value, host, sizeof value);                              \
            *(volatile type *)device = value;                                \
        } else {                                                             \
            value = *(const volatile type *)device;                          \
            memcpy(host, &value, sizeof value);                              \
        }                                                                    \
        device += sizeof value, host += sizeof value, bytes -= sizeof value; \
    } while (0)
#define FITS(type) (bytes >= sizeof(type) && device % sizeof(type) == 0)
    while (bytes) {
        while (FITS(block))
            MOVE(block);
        if (FITS(uint32_t))
            MOVE(uint32_t);
        else if (bytes)
            MOVE(uint8_t);
    }
#undef FITS
#undef MOVE
}

static __attribute__((noinline)) void move_fenced(uintptr_t device, char *host, size_t bytes, bool to_device) {
    device_fence();
    if (to_device)
        move_all(device, host, bytes, true);
    else
        move_all(device, host, bytes, false);
    device_fence();
}

static bool move_guarded(uintptr_t device, char *host, size_t bytes, bool to_device) {
    guarded_copy copy;
    copy.device = device;
    copy.bytes = bytes;
    if (sigsetjmp(copy.escape, 0)) {
        current_copy = NULL;
        return false;
    }
    current_copy = &copy;
    move_fenced(device, host, bytes, to_device);
    current_copy = NULL;
    return true;
}

bool pen_mmio_read(const volatile void *device, void *data, size_t bytes) {
    return move_guarded((uintptr_t)device, data, bytes, false);
}

bool pen_mmio_write(volatile void *device, const void *data, size_t bytes) {
    return move_guarded((uintptr_t)device, (char *)data, bytes, true);
}
