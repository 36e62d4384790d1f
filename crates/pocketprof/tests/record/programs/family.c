/* Threads and children that work in the ratio 1:2:3. The argument names the arrangement. */
#define _GNU_SOURCE
#include "spin.h"
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

NOINLINE void *one(void *_) { pthread_setname_np(pthread_self(), "first"); SPIN(100); return _; }
NOINLINE void *two(void *_) { SPIN(200); return _; }
NOINLINE void *three(void *_) { SPIN(300); return _; }
static void *(*const workers[])(void *) = {one, two, three};

static int waits;
static void *gated(void *worker) {
    poll(&(struct pollfd){.events = POLLIN}, 1, waits ? -1 : 0);
    return ((void *(*)(void *))worker)(NULL);
}

static void *sleeper(void *kind) {
    int result = kind ? epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 300)
                      : nanosleep(&(struct timespec){.tv_nsec = 300000000}, NULL);
    if (result < 0 && errno == EINTR) puts("EINTR");
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[3];
    /* With a second argument, the workers exist but wait for input before they work. */
    waits = argc > 2;
    if (!strcmp(argv[1], "threads")) {
        for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, gated, workers[i]);
        puts("ready");
        fflush(stdout);
        pthread_exit(NULL);
    }
    if (!strcmp(argv[1], "sleepers")) {
        for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, sleeper, (void *)i);
        three(NULL);
        pthread_exit(NULL);
    }
    if (!strcmp(argv[1], "daemon") && (fork() || setsid() < 0 || fork())) _exit(0);
    for (int i = 0; i < 3; i++)
        if (fork() == 0) _exit(gated(workers[i]) != NULL);
    puts("ready");
    fflush(stdout);
    while (wait(NULL) > 0) {}
}
