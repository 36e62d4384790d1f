/* Many kinds of frames in a short run: the C library's, signals, longjmp, alloca and a thread. */
#include <alloca.h>
#include <math.h>
#include <pthread.h>
#include <regex.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile long sink;
static jmp_buf escape;

APART static void format(const char *pattern, ...) {
    char text[200];
    va_list values;
    va_start(values, pattern);
    sink += vsnprintf(text, sizeof text, pattern, values);
    va_end(values);
    sink += strtod(text, 0);
}

static int compare(const void *a, const void *b) { return strcmp(*(char **)a, *(char **)b); }

APART static void library(void) {
    char *words[] = {"pear", "fig", "apple", "quince", "lime", "date"};
    qsort(words, 6, sizeof *words, compare);
    format("%g %s %lld", sin(sink + 1.0), words[0], 1234567890123LL / (sink + 7));
    regex_t pattern;
    if (regcomp(&pattern, "(a|e)+p*", REG_EXTENDED) == 0) {
        sink += regexec(&pattern, words[0], 0, 0, 0);
        regfree(&pattern);
    }
    /* This one runs in the vDSO, where there is one. */
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    free(realloc(calloc(10, 30), 5000));
}

APART static void large_frame(int seed) {
    char buffer[70000];
    memset(buffer + 69000, seed, 100);
    buffer[69100] = 0;
    format("%.5s", buffer + 69000);
}

APART static void growing_frame(int size) {
    char *bytes = memset(alloca(size), 'x', size);
    for (int round = 1; round < 3; round++) {
        char more[size * round];
        sink += strnlen(memcpy(more, bytes, size), size);
    }
}

APART static int dispatch(int choice) {
    switch (choice) {
    case 0: return getpid();
    case 1: growing_frame(40 + (sink & 7)); return 1;
    case 2: large_frame('y'); return 2;
    case 3: return dispatch(choice + 1) * 3 + dispatch(choice + 2);
    case 4: return sink / (choice + sink % 5 + 5);
    case 5: return atoi("17");
    default: return -1;
    }
}

APART static void handler(int number) { format("%d", number); }

APART static void detailed_handler(int number, siginfo_t *info, void *context) {
    sink += number + info->si_code + !context;
    raise(SIGUSR1);
    sink++;
}

APART static void signals(void) {
    struct sigaction plain = {.sa_handler = handler};
    struct sigaction detailed = {.sa_sigaction = detailed_handler, .sa_flags = SA_SIGINFO};
    sigaction(SIGUSR1, &plain, 0);
    sigaction(SIGUSR2, &detailed, 0);
    raise(SIGUSR2);
    sink++;
}

APART _Noreturn static void descend(int depth) {
    if (depth == 0) longjmp(escape, 1);
    sink++;
    descend(depth - 1);
}

APART static void at_exit(void) { format("%x", 255); }

APART void *thread_main(void *unused) {
    library();
    sink += dispatch(3);
    return unused;
}

/* exceptions.cc, where it is linked in. It calls `back` from under a C++ frame. */
__attribute__((weak)) void through_cxx(void (*back)(void), int throws);

int main(int count, char **arguments) {
    if (count > 1 && strcmp(arguments[1], "thread") == 0) {
        pthread_t thread;
        return pthread_create(&thread, 0, thread_main, 0) || pthread_join(thread, 0);
    }
    if (count > 1 && strcmp(arguments[1], "throw") == 0) {
        through_cxx(at_exit, 1);
        return 0;
    }
    atexit(at_exit);
    signals();
    if (!setjmp(escape)) descend(1);
    for (int choice = 0; choice < 7; choice++) sink += dispatch(choice);
    if (through_cxx) through_cxx(library, 0);
    else library();
    exit(0);
}
