/* Nests both kinds of signal frame, then prints the stack as the innermost handler finds it. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static _Alignas(4096) char thread_stack[1 << 18];
static char *stack_end;
static volatile int sink;

/* Prints pc and sp as they are once it returns, the page of that pc, and the stack. */
static void dump(int signal, siginfo_t *info, void *context) {
    char *pc = __builtin_return_address(0), *sp = __builtin_dwarf_cfa();
    printf("%llu %llu\n", (unsigned long long)(uintptr_t)pc, (unsigned long long)(uintptr_t)sp);
    fwrite(pc - (uintptr_t)pc % 4096, 1, 4096, stdout);
    fwrite(sp, 1, stack_end - sp, stdout);
    fflush(stdout);
    _exit(0);
}

KEEP void with_alloca(int signal) {
    memset(__builtin_alloca(signal * 8 + sink), 0, 8);
    char *volatile bytes = __builtin_alloca(signal + sink);
    raise(signal);
    sink = bytes[0];
}

KEEP void with_large_frame(int signal) {
    volatile char bytes[70000];
    bytes[sink] = 0;
    with_alloca(signal);
    sink = bytes[1];
}

KEEP void on_rt_signal(int signal, siginfo_t *info, void *context) {
    with_alloca(SIGHUP);
    sink++;
}

KEEP void on_plain_signal(int signal) {
    with_large_frame(SIGUSR2);
    sink++;
}

KEEP void *run(void *argument) {
    with_alloca(SIGUSR1);
    return argument;
}

int main(int count, char **arguments) {
    sigaction(SIGHUP, &(struct sigaction){.sa_sigaction = dump, .sa_flags = SA_SIGINFO}, 0);
    sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = on_rt_signal, .sa_flags = SA_SIGINFO}, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_plain_signal}, 0);
    if (count == 1) {
        stack_end = (char *)arguments;
        return run(0) != 0;
    }
    stack_end = thread_stack + sizeof thread_stack;
    if (!strcmp(arguments[1], "coroutine")) {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack = (stack_t){.ss_sp = thread_stack, .ss_size = sizeof thread_stack};
        makecontext(&context, (void (*)(void))run, 1, 0);
        return setcontext(&context);
    }
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, thread_stack, sizeof thread_stack);
    pthread_create(&thread, &attributes, run, 0);
    return pthread_join(thread, 0);
}
