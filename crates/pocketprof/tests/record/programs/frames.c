/* Frames that are hard to unwind. The argument names one. */
#define _GNU_SOURCE
#include "spin.h"
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

NOINLINE void work(void) { SPIN(400); }

NOINLINE void recurse(int levels) {
    volatile char frame[120];
    frame[0] = 0;
    if (levels > 0) recurse(levels - 1); else work();
    frame[1] = frame[0];
}

NOINLINE void untouched_array(void) {
    char array[40000];
    __asm__ volatile("" : : "r"(array) : "memory");
    SPIN(1000);
}

NOINLINE void huge_array(void) {
    char array[100000];
    memset(array, 1, sizeof array);
    __asm__ volatile("" : : "r"(array) : "memory");
    work();
    NO_TAIL_CALL();
}

NOINLINE void realigned(int size) {
    _Alignas(64) volatile char aligned[64];
    volatile char *more = alloca(size);
    aligned[0] = more[0] = 0;
    work();
    more[0] = aligned[0];
}

static volatile int is_handled;
NOINLINE void handler(int signal) { work(); is_handled = signal; }
NOINLINE void interrupted(void) { ualarm(1000, 0); while (!is_handled) {} }

NOINLINE void clocks(void) {
    struct timespec now;
    for (long end = cpu_ms() + 400; cpu_ms() < end;)
        for (int turn = 0; turn < 10000; turn++) clock_gettime(CLOCK_MONOTONIC, &now);
}

NOINLINE void vforks(void) {
    for (long end = cpu_ms() + 200; cpu_ms() < end; wait(NULL))
        if (vfork() == 0) _exit(0);
}

NOINLINE void coroutine(void) { work(); NO_TAIL_CALL(); }

NOINLINE void switches(char *stack, size_t size) {
    ucontext_t own, other;
    getcontext(&other);
    other.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    other.uc_link = &own;
    makecontext(&other, coroutine, 0);
    swapcontext(&own, &other);
}

/* The call is the last instruction of `ends_in_call`, so it returns into the next function. */
NOINLINE _Noreturn void never_returns(void) { work(); _exit(0); }
NOINLINE void ends_in_call(void) { never_returns(); }

int main(int argc, char **argv) {
    static char other_stack[1 << 16];
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    sigaction(SIGALRM, &action, NULL);
    if (!strcmp(argv[1], "deep")) recurse(300);
    if (!strcmp(argv[1], "untouched")) untouched_array();
    if (!strcmp(argv[1], "huge")) huge_array();
    if (!strcmp(argv[1], "realigned")) realigned(argc * 100);
    if (!strcmp(argv[1], "altstack"))
        sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    if (!strcmp(argv[1], "signal") || !strcmp(argv[1], "altstack")) interrupted();
    if (!strcmp(argv[1], "coroutine")) switches(other_stack, sizeof other_stack);
    if (!strcmp(argv[1], "vdso")) clocks();
    if (!strcmp(argv[1], "vfork")) vforks();
    if (!strcmp(argv[1], "noreturn")) ends_in_call();
}
